//! Serves `ClientProtocol` on both wires, until Ctrl-C or SIGTERM.

mod protocol;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use protocol::{Calc, CalcService};
use rpc_smol::{Context, RemoteError, Server};

/// Serves ClientProtocol (echo, add, fail, sleep) on the native wire and on Hadoop's.
#[derive(Parser)]
struct Arguments {
    /// host:port, with port 0 for any, or the path of a Unix socket
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// Threads that read connections
    #[arg(long, value_name = "N", default_value_t = 1)]
    readers: usize,
    /// Threads that run calls
    #[arg(long, value_name = "N", default_value_t = 10)]
    handlers: usize,
    /// Calls that may wait for each handler
    #[arg(long, value_name = "N", default_value_t = 100)]
    queue_size: usize,
    /// Listen where other machines can call, although nobody is authenticated
    #[arg(long)]
    allow_unauthenticated_remote: bool,
}

struct Calculator;

impl Calc for Calculator {
    fn echo(&self, value: &str) -> Result<String, RemoteError> {
        Ok(value.into())
    }

    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Ok(a.wrapping_add(b))
    }

    fn fail(&self, context: &Context, message: &str) -> Result<(), RemoteError> {
        Err(match message.split_once(':') {
            Some(("runtime", _)) => RemoteError::with_class("java.lang.IllegalStateException", message),
            Some(("standby", _)) => RemoteError::standby(message),
            Some(("retriable", _)) if context.retry_count() < 2 => RemoteError::retriable(message),
            Some(("retriable", _)) => return Ok(()),
            _ => RemoteError::new(message),
        })
    }

    fn sleep(&self, millis: i32) -> Result<i32, RemoteError> {
        let negative =
            |_| RemoteError::with_class("java.lang.IllegalArgumentException", "the time is negative");
        std::thread::sleep(Duration::from_millis(millis.try_into().map_err(negative)?));
        Ok(millis)
    }
}

fn serve(arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let (stop, stopped) = std::sync::mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(()))?;

    let mut builder = Server::builder()
        .service(CalcService(Calculator))
        .readers(arguments.readers)
        .handlers(arguments.handlers)
        .queue_size(arguments.queue_size);
    if arguments.allow_unauthenticated_remote {
        builder = builder.allow_unauthenticated_remote();
    }
    let server = builder.bind(arguments.listen)?;
    println!("listening on {}", server.local_addr());

    stopped.recv()?;
    server.shutdown();
    Ok(())
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let served = serve(Arguments::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
