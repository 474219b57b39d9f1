//! The course of a client's run. A thread of its own keeps the time, and lanes only read a flag.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{mem, process};

use serde::{Deserialize, Serialize};

use crate::samples::{Samples, percentile};
use crate::{Lane, Load, MEASURING, Result, cpu_time};

/// A client's last line.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// Calls that ended while measuring.
    pub calls: usize,
    /// How long the measuring took.
    pub seconds: f64,
    /// Median latency.
    pub p50_us: f64,
    /// 99th percentile of latency.
    pub p99_us: f64,
    /// 99.9th percentile of latency.
    pub p999_us: f64,
    /// All CPU time that the client used while measuring.
    pub cpu_us: f64,
}

pub(crate) struct Meter {
    shared: Arc<Shared>,
    timer: JoinHandle<Result<Window>>,
}

/// The measured part of a run.
struct Window {
    elapsed: Duration,
    cpu: Duration,
}

impl Meter {
    pub(crate) fn new(load: &Load, warmup: Duration, length: Duration) -> (Self, Vec<Vec<Lane>>) {
        let shared = Arc::<Shared>::default();
        let lane = |index| {
            let limit = (SAMPLES / (load.connections * load.in_flight)).max(16);
            Lane::new(shared.clone(), index, load.size, Samples::new(limit))
        };
        let connection = |n| (n * load.in_flight..).take(load.in_flight).map(lane).collect();
        let lanes = (0..load.connections).map(connection).collect();
        let timer = thread::spawn({
            let shared = shared.clone();
            move || {
                let window = shared.keep_time(warmup, length);
                shared.enter(Phase::Over);
                window
            }
        });
        (Self { shared, timer }, lanes)
    }

    pub(crate) fn print_report(self) -> Result {
        if self.shared.phase() != Phase::Over {
            return Err("the client returned before the run was over".into());
        }
        let window = self.timer.join().map_err(|_| "the timer panicked")??;
        if Arc::strong_count(&self.shared) > 1 {
            return Err("the client returned without dropping every lane".into());
        }
        let mut totals = mem::take(&mut *self.shared.totals.lock().unwrap());
        totals.latencies.sort_unstable();
        let report = Report {
            calls: totals.calls,
            seconds: window.elapsed.as_secs_f64(),
            p50_us: percentile(&totals.latencies, 0.5),
            p99_us: percentile(&totals.latencies, 0.99),
            p999_us: percentile(&totals.latencies, 0.999),
            cpu_us: window.cpu.as_micros() as f64,
        };
        println!("{}", serde_json::to_string(&report)?);
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Connecting,
    WarmingUp,
    Measuring,
    Over,
}

/// What the lanes and the timer share. Only the timer changes the phase.
#[derive(Default)]
pub(crate) struct Shared {
    phase: AtomicU8,
    begun: OnceLock<()>,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    calls: usize,
    latencies: Vec<(Duration, usize)>,
}

impl Shared {
    #[inline]
    pub(crate) fn phase(&self) -> Phase {
        match self.phase.load(Relaxed) {
            0 => Phase::Connecting,
            1 => Phase::WarmingUp,
            2 => Phase::Measuring,
            _ => Phase::Over,
        }
    }

    /// Lets the warm-up begin.
    #[cold]
    pub(crate) fn begin(&self) {
        let _ = self.begun.set(());
    }

    pub(crate) fn add(&self, calls: usize, samples: &Samples) {
        let mut totals = self.totals.lock().unwrap();
        totals.calls += calls;
        totals.latencies.extend(samples.weighted());
    }

    fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
    }

    fn keep_time(&self, warmup: Duration, length: Duration) -> Result<Window> {
        self.begun.wait();
        self.enter(Phase::WarmingUp);
        // Some clients connect only when they call.
        thread::sleep(warmup / 2);
        crate::congestion::use_reno()?;
        thread::sleep(warmup / 2);
        println!("{MEASURING}");
        let cpu_before = cpu_time(process::id())?;
        let start = Instant::now();
        self.enter(Phase::Measuring);
        thread::sleep(length);
        self.enter(Phase::Over);
        Ok(Window { elapsed: start.elapsed(), cpu: cpu_time(process::id())? - cpu_before })
    }
}

/// The most latencies that all lanes together keep.
const SAMPLES: usize = 1 << 15;
