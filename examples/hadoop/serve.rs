//! The life of `namenode` and `proxy`: listen, say where, and stop on a signal.

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::sync::mpsc;

use rpc_smol::ServerBuilder;
use tracing_subscriber::filter::LevelFilter;

/// Serves until SIGTERM or Ctrl-C, and then finishes the calls that were accepted.
pub(crate) fn until_stopped(server: ServerBuilder, address: &str) -> Result<(), Box<dyn Error>> {
    let log = tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_writer(std::io::stderr);
    log.log_internal_errors(false).init();
    let (stop, stopped) = mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(()))?;
    let server = server.bind(address)?;
    // It serves whether or not anyone reads its output.
    let _ = writeln!(std::io::stdout(), "listening on {}", server.local_addr());
    stopped.recv()?;
    server.shutdown();
    Ok(())
}

/// Shows a failure, and gives the exit status.
pub(crate) fn report(program: &str, ended: Result<(), Box<dyn Error>>) -> ExitCode {
    let Err(error) = ended else { return ExitCode::SUCCESS };
    eprintln!("{program}: {error}");
    ExitCode::FAILURE
}
