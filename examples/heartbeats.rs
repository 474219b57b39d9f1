//! A master that hears 5,000 workers' heartbeats on time while another client floods it.
//!
//! Halfway, the master freezes for twenty intervals. A worker waits for each answer and then for an interval,
//! so it has one beat waiting when the master wakes, and not twenty.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, RwLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Parser;
use rpc_smol::{AsyncClient, RemoteError, Server, service};
use smol::{LocalExecutor, Timer};

const FROZEN_INTERVALS: u32 = 20;

#[derive(Parser)]
struct Options {
    /// How many workers there are, each with its own connection
    #[arg(long, default_value_t = 5_000)]
    workers: u32,
    /// The milliseconds between a worker's heartbeats
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(1..=1_000))]
    interval: u64,
}

#[service(name = "Master", version = 1)]
trait Master {
    #[idempotent]
    #[high_priority]
    fn heartbeat(&self, worker: u32) -> Result<(), RemoteError>;

    fn submit_job(&self) -> Result<(), RemoteError>;
}

/// Each worker's count of beats. Holding the lock for writing freezes the master.
struct Registry(Arc<RwLock<Vec<AtomicUsize>>>);

impl Master for Registry {
    fn heartbeat(&self, worker: u32) -> Result<(), RemoteError> {
        let beats = self.0.read().map_err(RemoteError::new)?;
        beats.get(worker as usize).ok_or_else(|| RemoteError::new("no such worker"))?.fetch_add(1, Relaxed);
        Ok(())
    }

    fn submit_job(&self) -> Result<(), RemoteError> {
        sleep(Duration::from_millis(2));
        Ok(())
    }
}

/// What the clients have seen since the last line was printed.
#[derive(Default)]
struct Seen {
    latencies: Mutex<Vec<Duration>>,
    jobs: AtomicUsize,
    failures: AtomicUsize,
}

fn main() -> Result<(), Box<dyn Error>> {
    let Options { workers, interval } = Options::parse();
    // Both ends of every connection are in this process.
    let (needed, interval) = (2 * u64::from(workers) + 100, Duration::from_millis(interval));
    let limit = rlimit::increase_nofile_limit(needed)?;
    if limit < needed {
        let advice = "raise `ulimit -Hn`, or pass a smaller --workers";
        return Err(format!(
            "{workers} workers need {needed} descriptors, and the limit is {limit}: {advice}"
        )
        .into());
    }
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let flag = is_interrupted.clone();
    ctrlc::set_handler(move || flag.store(true, Relaxed))?;

    let beats = Arc::new(RwLock::new((0..workers).map(|_| AtomicUsize::new(0)).collect::<Vec<_>>()));
    let server = Server::builder().service(MasterService(Registry(beats.clone()))).bind("127.0.0.1:0")?;
    let (client, seen) = (AsyncClient::connect(server.local_addr())?, Seen::default());
    let (stop, stopped) = smol::channel::bounded::<()>(1);
    std::thread::scope(|scope| {
        scope.spawn(|| run_clients(&client, workers, interval, &seen, stopped.recv()));
        let watch = |seconds| {
            (0..seconds)
                .take_while(|_| !is_interrupted.load(Relaxed))
                .for_each(|_| watch_a_second(&server, &seen))
        };
        watch(5);
        freeze(&beats, interval, &is_interrupted);
        watch(5);
        stop.close();
    });
    drop(client);
    server.shutdown();
    match seen.failures.into_inner() {
        0 => Ok(()),
        failures => Err(format!("{failures} heartbeats failed").into()),
    }
}

/// Runs the workers, and a client that keeps 2,000 jobs waiting, until `stop`.
fn run_clients(client: &AsyncClient, workers: u32, interval: Duration, seen: &Seen, stop: impl Future) {
    let tasks = LocalExecutor::new();
    for worker in 0..workers {
        let master = MasterProxy::new(client.with_user(&format!("worker-{worker}")));
        let beat = async move {
            Timer::after(interval * worker / workers).await;
            loop {
                let sent = Instant::now();
                match master.heartbeat(worker).await {
                    Ok(()) => seen.latencies.lock().unwrap().push(sent.elapsed()),
                    Err(_) => _ = seen.failures.fetch_add(1, Relaxed),
                }
                // The jitter spreads the workers out again after the master has answered all at once.
                Timer::after(interval.mul_f64(0.5 + fastrand::f64())).await;
            }
        };
        tasks.spawn(beat).detach();
    }
    let flooder = client.with_user("flooder");
    for _ in 0..2_000 {
        let master = MasterProxy::new(flooder.clone());
        let flood = async move {
            loop {
                seen.jobs.fetch_add(master.submit_job().await.is_ok().into(), Relaxed);
            }
        };
        tasks.spawn(flood).detach();
    }
    smol::block_on(tasks.run(stop));
}

fn watch_a_second(server: &Server, seen: &Seen) {
    sleep(Duration::from_secs(1));
    let (mut latencies, stats) = (std::mem::take(&mut *seen.latencies.lock().unwrap()), server.stats());
    latencies.sort();
    let [p50, p99] =
        [50, 99].map(|rank| latencies.get(latencies.len() * rank / 100).copied().unwrap_or_default());
    println!(
        "{:5} connections, {:5} heartbeats: p50 {p50:7.1?}, p99 {p99:7.1?}; flood: {:4} jobs done, {:4} calls queued",
        stats.connections,
        latencies.len(),
        seen.jobs.swap(0, Relaxed),
        stats.queue_len,
    );
}

/// Freezes the master, and prints how many beats the busiest worker sends for that time.
fn freeze(beats: &RwLock<Vec<AtomicUsize>>, interval: Duration, is_interrupted: &AtomicBool) {
    let frozen = beats.write().unwrap();
    println!("the master freezes for {FROZEN_INTERVALS} intervals");
    frozen.iter().for_each(|count| count.store(0, Relaxed));
    (0..FROZEN_INTERVALS).take_while(|_| !is_interrupted.load(Relaxed)).for_each(|_| sleep(interval));
    drop(frozen);
    // No worker's next beat is due sooner.
    sleep(interval * 2 / 5);
    let most = beats.read().unwrap().iter().map(|count| count.load(Relaxed)).max().unwrap_or(0);
    println!("the master wakes: the most beats from one worker is {most}");
}
