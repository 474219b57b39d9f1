//! What every system's binary shares: the command line, the allocator and the measuring loop.
//!
//! A binary passes its server and its client to [`main`]. The server binds [`LISTEN`], calls
//! [`announce`] and serves for ever. The client connects, then runs each [`Lane`] to its end.

mod congestion;
mod cpu;
mod lane;
mod meter;
#[cfg(feature = "tokio")]
pub mod on_tokio;
mod samples;
mod setup;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::{self, ExitCode};
use std::{io, thread};

use clap::Parser;

pub use cpu::cpu_time;
pub use lane::{Lane, on_threads};
pub use meter::Report;
pub use setup::{Load, Setup, Shape, Tls, duration};

use meter::Meter;
use setup::Role;

/// Any failure; it ends the process with a message.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
/// The result of every fallible step of the benchmark.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Where servers listen: any free port of the loopback interface.
pub const LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// The start of a server's first line, which ends with its address.
pub const LISTENING: &str = "listening on ";
/// The line that a client prints when its warm-up ends.
pub const MEASURING: &str = "measuring";

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs `server` or `client`, as the command line says.
///
/// The client gets one list of lanes for each connection that it must open, and returns when all
/// have ended. The warm-up begins with the first call, so connecting is not timed.
pub fn main(
    server: impl FnOnce(&Setup) -> Result,
    client: impl FnOnce(&Setup, SocketAddr, Vec<Vec<Lane>>) -> Result,
) -> ExitCode {
    exit_code(match Role::parse() {
        Role::Server(setup) => {
            thread::spawn(exit_when_stdin_closes);
            server(&setup)
        }
        Role::Client { address, setup, warmup, seconds } => {
            let (meter, lanes) = Meter::new(&setup.load, warmup, seconds);
            client(&setup, address, lanes).and_then(|()| meter.print_report())
        }
    })
}

/// Tells the driver that the server accepts connections at `address`.
pub fn announce(address: SocketAddr) {
    congestion::use_reno().expect("cannot list the sockets");
    println!("{LISTENING}{address}");
}

/// Prints a failure, if any, and gives the matching status.
pub fn exit_code(result: Result) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn exit_when_stdin_closes() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(0);
}
