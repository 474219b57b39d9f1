//! Makes one call of `ClientProtocol`, on our server or on Java's.

mod protocol;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use protocol::CalcProxy;
use rpc_std::{Client, Escaped};

/// Calls one method of ClientProtocol, and prints its result.
#[derive(Parser)]
#[command(subcommand_value_name = "METHOD", subcommand_help_heading = "Methods")]
struct Arguments {
    /// host:port or the path of a Unix socket; several with commas between fail over
    #[arg(value_name = "ADDR")]
    servers: String,
    /// Speak Hadoop IPC
    #[arg(long, global = true)]
    hadoop: bool,
    /// How long the call may take, and how long --wait waits
    #[arg(long, global = true, value_name = "N", default_value_t = 30_000)]
    timeout_ms: u64,
    /// First wait until a server answers
    #[arg(long, global = true)]
    wait: bool,
    #[command(subcommand)]
    method: Method,
}

#[derive(Subcommand)]
enum Method {
    /// Print the text as the server sends it back
    Echo {
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Add two 32-bit integers
    #[command(allow_negative_numbers = true)]
    Add { a: i32, b: i32 },
    /// Make the handler fail with this message
    Fail {
        #[arg(allow_hyphen_values = true)]
        message: String,
    },
    /// Block a handler for this long
    #[command(allow_negative_numbers = true)]
    Sleep { millis: i32 },
}

fn call(arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let timeout = Duration::from_millis(arguments.timeout_ms);
    let builder = Client::builder().timeout(timeout);
    let client = if arguments.hadoop { builder.hadoop() } else { builder }.connect(arguments.servers)?;
    if arguments.wait {
        client.wait_for(timeout)?;
    }

    let (calc, mut out) = (CalcProxy::new(client), std::io::stdout());
    match arguments.method {
        // A terminal would obey control characters in the server's text.
        Method::Echo { text } if out.is_terminal() => writeln!(out, "{}", Escaped(&calc.echo(&text)?))?,
        Method::Echo { text } => writeln!(out, "{}", calc.echo(&text)?)?,
        Method::Add { a, b } => writeln!(out, "{}", calc.add(a, b)?)?,
        Method::Fail { message } => calc.fail(&message)?,
        Method::Sleep { millis } => writeln!(out, "{}", calc.sleep(millis)?)?,
    }
    Ok(())
}

fn main() -> ExitCode {
    let called = call(Arguments::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if called.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
