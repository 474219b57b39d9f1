//! The command line of a system's binary.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum};

/// One end of one benchmark run.
#[derive(Parser)]
pub(crate) enum Role {
    /// Print `listening on ADDR`, then serve until stdin closes.
    Server(Setup),
    /// Warm up, print `measuring`, measure, and print one line of JSON.
    Client {
        /// The server's address.
        address: SocketAddr,
        #[command(flatten)]
        setup: Setup,
        /// Seconds of calls that do not count.
        #[arg(long, default_value = "0.3", value_parser = duration)]
        warmup: Duration,
        /// Seconds of calls that count.
        #[arg(long, default_value = "1", value_parser = duration)]
        seconds: Duration,
    },
}

/// What both ends know about a run.
#[derive(Args)]
pub struct Setup {
    /// Which of the system's configurations to use.
    #[arg(long, default_value = "")]
    pub variant: String,
    /// The calls to make.
    #[command(flatten)]
    pub load: Load,
    /// Use TLS, with the cert.pem and key.pem of this directory.
    #[arg(long, value_name = "DIR", value_parser = |dir: &str| Ok::<_, String>(Tls(dir.into())))]
    pub tls: Option<Tls>,
}

/// The calls that a client makes.
#[derive(Args, Clone, Copy)]
pub struct Load {
    /// How the calls are made.
    #[arg(long, default_value = "calls")]
    pub shape: Shape,
    /// How many connections to open.
    #[arg(long, default_value_t = 1)]
    pub connections: usize,
    /// How many calls to keep in flight on each connection.
    #[arg(long, default_value_t = 1)]
    pub in_flight: usize,
    /// Bytes in each request and in each reply.
    #[arg(long, default_value_t = 32)]
    pub size: usize,
}

/// How a client makes its calls.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    /// Echo calls, made in whatever way suits the system.
    Calls,
    /// Echo calls, each call in flight made by a blocking thread of its own.
    Threads,
    /// One call, whose request the server repeats as an endless stream.
    Stream,
    /// One call, which sends its request again and again. The server answers with the sum of their lengths.
    Upload,
    /// The same, but the server sends each item back.
    TwoWay,
}

/// A directory with a self-signed certificate and its key.
#[derive(Clone)]
pub struct Tls(pub PathBuf);

impl Tls {
    /// The name in the certificate.
    pub const NAME: &str = "localhost";

    /// The PEM file that the server presents and the client trusts.
    pub fn certificate(&self) -> PathBuf {
        self.0.join("cert.pem")
    }

    /// The PEM file of the server's PKCS #8 key.
    pub fn key(&self) -> PathBuf {
        self.0.join("key.pem")
    }
}

/// Parses a number of seconds, which may have a fraction.
pub fn duration(seconds: &str) -> crate::Result<Duration> {
    Ok(Duration::try_from_secs_f64(seconds.parse()?)?)
}
