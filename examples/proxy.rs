//! Stands in front of any Hadoop daemon, and passes its calls on undecoded. `docs/proxy.md` is its manual.
//!
//! ```sh
//! cargo run --release --example proxy -- --listen 127.0.0.1:9000 --upstream hdfs://prod-ns
//! ```

#[path = "hadoop/admission.rs"]
mod admission;
#[path = "hadoop/connection.rs"]
mod connection;
#[path = "hadoop/limiter.rs"]
mod limiter;
#[path = "hadoop/relay.rs"]
mod relay;
#[path = "hadoop/serve.rs"]
mod serve;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use admission::Admission;
use clap::Parser;
use connection::{Connection, configured};
use metrics_exporter_prometheus::PrometheusBuilder;
use relay::Relay;
use rpc_smol::{AsyncClient, Server};

/// A Hadoop call does not say how long its caller waits. This is Java's default.
const PATIENCE: Duration = Duration::from_secs(120);

/// Forwards every Hadoop call with its user, ids and address, and shares the daemon fairly among users.
#[derive(Parser)]
#[command(name = "proxy")]
struct Options {
    /// Where to listen; port 0 takes any
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// hdfs://NAMESERVICE or yarn:// from HADOOP_CONF_DIR, a daemon, or those of an HA cluster with commas between
    #[arg(long, value_name = "ADDR")]
    upstream: String,
    /// The most calls in flight upstream. About the daemon's number of handlers keeps it busy and its queue short
    #[arg(long, value_name = "N", default_value = "32")]
    max_in_flight: NonZeroUsize,
    /// Serves Prometheus metrics over HTTP at this IP address and port
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    admission: Admission,
    #[command(flatten, next_help_heading = "Upstream")]
    connection: Connection,
}

fn main() -> ExitCode {
    serve::report("proxy", run(Options::parse()))
}

fn run(options: Options) -> Result<(), Box<dyn std::error::Error>> {
    if let Some(address) = options.metrics {
        let exporter = PrometheusBuilder::new().with_http_listener(address);
        exporter.install().map_err(|error| format!("cannot serve metrics at {address}: {error}"))?;
    }
    let upstream = configured!(AsyncClient::builder(), options.connection)
        .timeout(PATIENCE)
        .connect(&options.upstream)?;
    let relay = Relay::new(upstream, options.max_in_flight.get());
    let closer = relay.clone();
    let server = Server::builder()
        .fallback(move |call| relay.clone().forward(call))
        .on_disconnect(move |connection, _| closer.disconnect(connection.id));
    let stopped = serve::until_stopped(options.admission.configure(server)?, &options.listen);
    stopped.map_err(admission::explain)
}
