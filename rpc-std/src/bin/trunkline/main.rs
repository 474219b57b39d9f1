//! The `trunkline` command, which lists, checks, calls, pings and loads any Trunkline server. `docs/cli.md` is its manual.

mod call;
mod cbor;
mod check;
mod description;
mod failure;
mod from_json;
mod hadoop;
mod input;
mod list;
mod load;
mod ping;
mod server;
mod to_json;
mod types;

use std::process::ExitCode;

use clap::Parser;

/// Talks to any Trunkline server, by the methods and types that the server describes.
#[derive(Parser)]
#[command(name = "trunkline", version, after_help = AFTER_HELP, max_term_width = 100)]
enum Command {
    /// Prints a server's methods as Rust signatures
    List(list::List),
    /// Prints what would fail between the clients and servers of two releases
    Check(check::Check),
    /// Calls a method with JSON arguments, and prints its result as JSON
    #[command(after_help = call::AFTER_HELP)]
    Call(call::Call),
    /// Checks that a server answers
    Ping(ping::Ping),
    /// Prints whether each of a Hadoop cluster's daemons is active, on standby or an observer
    HaState(hadoop::HaState),
    /// Calls a method many times, and prints the rate and a latency histogram
    Load(load::Load),
}

const AFTER_HELP: &str = "\
Examples:
  trunkline list 127.0.0.1:8020
  trunkline call 127.0.0.1:8020 ClientProtocol.add 5 6
  trunkline check deployed.json 127.0.0.1:8020
  trunkline ping unix:/run/app.sock
  trunkline ha-state hdfs://prod-ns
  trunkline call hdfs://prod-ns getFileInfo '{\"src\": \"/\"}' --descriptors hadoop.binpb
  trunkline load 127.0.0.1:8020 ClientProtocol.add 5 6 --duration 10s

Exit status:
  0  success, or the output's reader has left
  1  the handler returned an error, some calls of a load failed, or a check found a break
  2  the command line is wrong, and the method was not called
  3  anything else, such as no connection or a timeout";

fn main() -> ExitCode {
    let done = match Command::parse_from(std::env::args_os().map(call::shield)) {
        Command::List(list) => list.run(),
        Command::Check(check) => check.run(),
        Command::Call(call) => call.run(),
        Command::Ping(ping) => ping.run(),
        Command::HaState(state) => state.run(),
        Command::Load(load) => load.run(),
    };
    done.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
