//! Measures the `proxy` example in front of a real NameNode. `tests/bench/run --proxy` builds and runs it, on Linux.

use std::collections::VecDeque;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rpc_std::Client;
use rpc_std::method::Engine;
use rpc_std::wire::Target;
use trunkline_tests::hadoop::{Daemon, peer};

const MEASURED: Duration = Duration::from_secs(8);
/// How many listings the heavy user keeps in flight, and the time between the light user's calls.
const FLOOD: usize = 500;
const PACE: Duration = Duration::from_millis(10);

/// A method with its encoded request: the status of `/tmp`, and the first 1,000 entries of `/big`.
type Call = (&'static str, &'static [u8]);
const STATUS: Call = ("getFileInfo", b"\x06\x0a\x04/tmp");
const LISTING: Call = ("getListing", b"\x0a\x0a\x04/big\x12\x00\x18\x00");

fn main() {
    let namenode = Daemon::start(&mut peer(&["bench-namenode"]));
    let program = std::env::current_exe().unwrap().with_file_name("examples/proxy");
    let proxy = |limit| {
        Daemon::start(Command::new(&program).args([
            "--upstream",
            &namenode.address,
            "--max-in-flight",
            limit,
        ]))
    };
    let (default, tight) = (proxy("32"), proxy("4"));
    for call in [STATUS, LISTING] {
        let started = Instant::now();
        keep_in_flight(&namenode.address, call, 16, || started.elapsed() > MEASURED);
    }

    println!(
        "| In front of a flooded NameNode | Light user's p50 | p99 | Heavy user's listings/s |\n|---|--:|--:|--:|"
    );
    for (name, server) in
        [("No proxy", &namenode), ("`proxy`", &default), ("`proxy --max-in-flight 4`", &tight)]
    {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let flood =
                scope.spawn(|| keep_in_flight(&server.address, LISTING, FLOOD, || is_over.load(Relaxed)));
            thread::sleep(Duration::from_secs(1));
            let times = paced_calls(&server.address);
            is_over.store(true, Relaxed);
            let (p50, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
            println!("| {name} | {p50:.1?} | {p99:.1?} | {:.0} |", flood.join().unwrap());
        });
    }

    println!(
        "\n| `getFileInfo` calls in flight | Time per call, direct | By proxy | The proxy's CPU per call |\n|---|--:|--:|--:|"
    );
    for in_flight in [1, 32] {
        let time = MEASURED / 2;
        let rate = |server: &Daemon| {
            let started = Instant::now();
            keep_in_flight(&server.address, STATUS, in_flight, || started.elapsed() > time)
        };
        let (direct, cpu_before) = (rate(&namenode), cpu_time(&default));
        let proxied = rate(&default);
        let cpu = (cpu_time(&default) - cpu_before).div_f64(proxied * time.as_secs_f64());
        let [direct, proxied] = [direct, proxied].map(|rate| Duration::from_secs_f64(1.0 / rate));
        println!("| {in_flight} | {direct:.0?} | {proxied:.0?} | {cpu:.0?} |");
    }
}

fn client(address: &str, user: &str) -> Client {
    Client::builder().hadoop().user(user).connect(address).unwrap()
}

fn target(method: &str) -> Target<'_> {
    let protocol = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
    Target::Named { engine: Engine::Protobuf, protocol, version: 1, method, methods_hash: 0 }
}

/// Keeps `count` calls in flight until `is_over`, and gives how many ended each second.
fn keep_in_flight(address: &str, (method, body): Call, count: usize, is_over: impl Fn() -> bool) -> f64 {
    let (client, started) = (client(address, "heavy").pipelined(), Instant::now());
    let (mut pending, mut ended) = (VecDeque::new(), 0);
    loop {
        while pending.len() < count && !is_over() {
            pending.push_back(client.raw(target(method), body.into()));
        }
        let Some(call) = pending.pop_front() else {
            return f64::from(ended) / started.elapsed().as_secs_f64();
        };
        call.wait().ended.unwrap();
        ended += 1;
    }
}

/// Starts a call at every `PACE`, whether or not the last has ended, and gives their times in order of length.
fn paced_calls(address: &str) -> Vec<Duration> {
    let client = client(address, "light");
    let call = || {
        let started = Instant::now();
        client.raw(target(STATUS.0), STATUS.1.into()).ended.unwrap();
        started.elapsed()
    };
    let mut times: Vec<_> = thread::scope(|scope| {
        let start = |_| {
            thread::sleep(PACE);
            scope.spawn(call)
        };
        let calls: Vec<_> = (0..MEASURED.as_millis() / PACE.as_millis()).map(start).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    times.sort();
    times
}

/// The user and system time of a process, which Linux counts in hundredths of a second.
fn cpu_time(daemon: &Daemon) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", daemon.id())).unwrap();
    let ticks = stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap());
    Duration::from_millis(10 * ticks.sum::<u64>())
}
