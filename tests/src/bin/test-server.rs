//! Serves the protocols of `tests/captures/README.md`, for Java's clients to call.

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::sync::mpsc;

use clap::Parser;

/// Serves ClientProtocol, TypesProtocol and EchoProtocol until SIGTERM or Ctrl-C.
#[derive(Parser)]
#[command(name = "test-server")]
struct Options {
    /// Where to listen; port 0 takes any
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
}

fn main() -> ExitCode {
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("test-server: {error}");
    ExitCode::FAILURE
}

fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let (stop, stopped) = mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(()))?;
    let server = trunkline_tests::hadoop::server().bind(&options.listen)?;
    // It serves whether or not anyone reads its output.
    let _ = writeln!(std::io::stdout(), "listening on {}", server.local_addr());
    stopped.recv()?;
    server.shutdown();
    Ok(())
}
