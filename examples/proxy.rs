//! Stands in front of any Hadoop daemon, and passes its calls on undecoded.
//!
//! ```sh
//! cargo run --release --example proxy -- --listen 127.0.0.1:9000 --upstream namenode:8020
//! ```

#[path = "hadoop/serve.rs"]
mod serve;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use rpc_smol::{AsyncClient, RawCall, Server};

/// Forwards every Hadoop call with its user, ids and context, and every answer with its exception class.
#[derive(Parser)]
#[command(name = "proxy")]
struct Options {
    /// Where to listen; port 0 takes any
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// The daemon, or those of an HA cluster with commas between
    #[arg(long, value_name = "ADDR")]
    upstream: String,
}

fn main() -> ExitCode {
    serve::report("proxy", run(Options::parse()))
}

fn run(options: Options) -> Result<(), Box<dyn std::error::Error>> {
    // A Hadoop call does not say how long its caller waits. This is Java's default.
    let patience = Duration::from_secs(120);
    let upstream = AsyncClient::builder().hadoop().timeout(patience).connect(&options.upstream)?;

    // A call that waits for its answer is a future on a reader, and holds no thread.
    let server = Server::builder().fallback(move |call: RawCall| {
        let answer = upstream.forwarding(call.context()).raw(call.target(), call.body().to_vec());
        async move { call.reply(&answer.await) }
    });
    serve::until_stopped(server, &options.listen)
}
