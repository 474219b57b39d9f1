//! `trunkline load`: callers that each make one call after another, and what they measured.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressStyle};
use rpc_std::method::MethodKind;
use rpc_std::{Client, Error, ErrorKind};

use crate::call::{Call, Prepared};
use crate::failure::Failure;
use crate::server::duration;

const DEFAULT_CALLS: u64 = 10_000;
const DEFAULT_CALLERS: u32 = 16;
const BAR_WIDTH: u64 = 40;

#[derive(Args)]
pub(crate) struct Load {
    #[command(flatten)]
    call: Call,
    /// Stops after this many calls [default: 10000, unless there is a --duration]
    #[arg(long, short = 'n', value_name = "COUNT", value_parser = value_parser!(u64).range(1..))]
    calls: Option<u64>,
    /// Starts no call after this long, and leaves open streams at their next item
    #[arg(long, short, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Keeps this many calls in flight, up to 1024 [default: 16, or 1 on a serial port]
    #[arg(long, short, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=1024))]
    concurrency: Option<u32>,
    /// Spreads the calls in flight over this many connections
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    connections: u32,
}

/// What the callers share.
struct Run {
    call: Prepared,
    started: Instant,
    calls: u64,
    duration: Duration,
    begun: AtomicU64,
    is_stopped: AtomicBool,
}

struct Tally {
    /// Of the calls that succeeded, in nanoseconds.
    latencies: Histogram<u64>,
    items: u64,
    failed: u64,
    an_error: Option<Error<Vec<u8>>>,
}

impl Load {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let is_serial = self.call.server.is_serial();
        let callers =
            self.concurrency.unwrap_or(if is_serial { 1 } else { DEFAULT_CALLERS.max(self.connections) });
        if self.connections > if is_serial { 1 } else { callers } {
            return Err(Failure::Usage(
                "--connections is at most --concurrency, and 1 on a serial port".into(),
            ));
        }
        let client = self.call.server.client()?;
        let call = self.call.prepare(&client)?;
        if call.method.kind.has_upload() {
            return Err(Failure::Usage("a method with an upload cannot be repeated: use `call`".into()));
        }
        let run = Run {
            call,
            started: Instant::now(),
            calls: self.calls.unwrap_or(if self.duration.is_some() { u64::MAX } else { DEFAULT_CALLS }),
            duration: self.duration.unwrap_or(Duration::MAX),
            begun: 0.into(),
            is_stopped: false.into(),
        };
        let tally = run.measure((0..callers).map(|caller| client.with_lane(caller % self.connections)))?;
        tally.print(run.started.elapsed(), run.call.method.kind, &mut io::stdout().lock())?;
        let Some(error) = tally.an_error else { return Ok(()) };
        Err(match run.call.explain(error) {
            Failure::Handler(cause) | Failure::Server(cause) => {
                Failure::Verdict(format!("{} of the calls failed, one with: {cause}", tally.failed))
            }
            other => other,
        })
    }
}

impl Run {
    /// Runs a caller for each client, and shows their progress if standard error is a terminal.
    fn measure(&self, clients: impl Iterator<Item = Client>) -> Result<Tally, Failure> {
        let style =
            ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}").expect("the template is valid");
        let (bar, (sender, tallies)) = (ProgressBar::new(1000).with_style(style), mpsc::channel());
        thread::scope(|scope| {
            for (client, sender) in clients.zip(std::iter::repeat(sender)) {
                if let Err(error) =
                    thread::Builder::new().spawn_scoped(scope, move || _ = sender.send(self.repeat(&client)))
                {
                    self.is_stopped.store(true, Relaxed);
                    return Err(Failure::Usage(format!(
                        "cannot start a thread for each of --concurrency: {error}"
                    )));
                }
            }
            let mut total = Tally::new();
            loop {
                match tallies.recv_timeout(Duration::from_millis(100)) {
                    Ok(tally) => total.add(tally),
                    Err(RecvTimeoutError::Timeout) => self.show(&bar),
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
            bar.finish_and_clear();
            Ok(total)
        })
    }

    fn show(&self, bar: &ProgressBar) {
        let (begun, elapsed) = (self.begun.load(Relaxed).min(self.calls) as f64, self.started.elapsed());
        let done = elapsed.div_duration_f64(self.duration).max(begun / self.calls as f64);
        bar.set_message(format!("{begun} calls, {:.0}/s", begun / elapsed.as_secs_f64()));
        bar.set_position((done * 1000.0) as u64);
    }

    fn repeat(&self, client: &Client) -> Tally {
        let mut tally = Tally::new();
        while self.goes_on() && self.begun.fetch_add(1, Relaxed) < self.calls {
            let (started, mut error) = (Instant::now(), None);
            for reply in self.call.send(client) {
                tally.items += u64::from(reply.is_ok());
                error = reply.err();
                if !self.goes_on() {
                    break;
                }
            }
            let Some(error) = error else {
                tally.latencies += started.elapsed().as_nanos() as u64;
                continue;
            };
            // Every further call would wait only to fail in the same way.
            self.is_stopped.fetch_or(error.kind() == ErrorKind::Unreachable, Relaxed);
            tally.failed += 1;
            tally.an_error.get_or_insert(error);
        }
        tally
    }

    fn goes_on(&self) -> bool {
        self.started.elapsed() < self.duration && !self.is_stopped.load(Relaxed)
    }
}

impl Tally {
    fn new() -> Self {
        Self {
            latencies: Histogram::new(2).expect("two digits are allowed"),
            items: 0,
            failed: 0,
            an_error: None,
        }
    }

    fn add(&mut self, other: Self) {
        self.latencies += other.latencies;
        self.items += other.items;
        self.failed += other.failed;
        self.an_error = self.an_error.take().or(other.an_error);
    }

    fn print(&self, elapsed: Duration, kind: MethodKind, out: &mut impl Write) -> io::Result<()> {
        let (succeeded, rate) = (self.latencies.len(), |count| count as f64 / elapsed.as_secs_f64());
        let verb = if kind == MethodKind::OneWay { "sent" } else { "succeeded" };
        writeln!(out, "calls    {succeeded} {verb}, {} failed, in {elapsed:.2?}", self.failed)?;
        writeln!(out, "rate     {:.0} calls/s", rate(succeeded))?;
        if kind == MethodKind::Stream {
            writeln!(out, "items    {}, {:.0} items/s", self.items, rate(self.items))?;
        }
        if succeeded == 0 {
            return Ok(());
        }
        let quantiles =
            [("min", 0.0), ("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)].map(
                |(name, quantile)| {
                    format!("{name} {:.1?}", Duration::from_nanos(self.latencies.value_at_quantile(quantile)))
                },
            );
        writeln!(out, "latency  {}\n", quantiles.join(", "))?;
        self.print_histogram(out)
    }

    /// A row for each of 1, 2, 5, 10, 20 and so on microseconds, from the fastest call's to the slowest's.
    fn print_histogram(&self, out: &mut impl Write) -> io::Result<()> {
        let bounds = (3..18).flat_map(|power| [1, 2, 5].map(|step| step * 10_u64.pow(power)));
        let mut counted = 0;
        for bound in bounds {
            let so_far = self.latencies.count_between(0, bound);
            if so_far > 0 && counted < self.latencies.len() {
                let count = so_far - counted;
                let bar = "#".repeat((count * BAR_WIDTH).div_ceil(self.latencies.len()) as usize);
                let row = format!("<= {:>6?} {count:>10} {bar}", Duration::from_nanos(bound));
                writeln!(out, "{}", row.trim_end())?;
            }
            counted = so_far;
        }
        Ok(())
    }
}
