//! Counts and times, cheap enough to be always on. Their labels come from the services, never from a peer.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::time::Duration;

use rpc_proto::ErrorKind;
use rpc_proto::method::MethodInfo;

use super::Shared;
use super::sync::Mutex;

/// Each power of two of nanoseconds has this many bits' worth of buckets.
const PRECISION: u32 = 3;
/// Enough for 18 minutes.
const BUCKETS: usize = 38 << PRECISION;

/// A server's counts at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerStats {
    /// The open connections.
    pub connections: usize,
    /// The connections that were closed at once, because there were too many.
    pub refused_connections: u64,
    /// The connections that were closed for garbage, bad credentials or stalling.
    pub dropped_connections: u64,
    /// The calls that wait for a handler.
    pub queue_len: usize,
    /// The calls that were answered or skipped without running.
    pub refused_calls: u64,
    /// The calls that nobody waits for any longer, and that have not ended.
    pub abandoned_calls: usize,
    /// The one-way calls that were accepted and then dropped unfinished, as at the end of a grace period.
    pub lost_calls: u64,
    /// All the bytes received.
    pub bytes_received: u64,
    /// All the bytes sent.
    pub bytes_sent: u64,
    /// The bytes of requests and replies that it holds, each connection's rounded down to 16 KiB.
    pub bytes_held: usize,
    /// The bytes in the retry cache.
    pub retry_cache_bytes: usize,
    /// The methods that have run. The fallback's names are `*`.
    pub methods: Vec<MethodStats>,
}

/// One method's counts since the server started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MethodStats {
    /// The protocol's name.
    pub protocol: &'static str,
    /// The protocol's version.
    pub version: u64,
    /// The method's name.
    pub method: &'static str,
    /// The calls that have run.
    pub calls: u64,
    /// Those of them that failed.
    pub failures: u64,
    /// The failures of each kind that has occurred.
    pub failures_by_kind: Vec<(ErrorKind, u64)>,
    /// The calls that were cut short because nobody waited for them any longer, such as a stream whose consumer
    /// has left. They are no failures.
    pub cancelled: u64,
    /// From being read to being run.
    pub queue_time: Percentiles,
    /// From being run to being answered.
    pub processing_time: Percentiles,
}

/// Times, each rounded up by at most an eighth.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Percentiles {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

/// Threads write these all the time, so they share no cache line with what they only read.
#[repr(align(64))]
pub(super) struct Counters {
    pub(super) connections: Gauge,
    pub(super) queue_len: Gauge,
    pub(super) abandoned_calls: Gauge,
    pub(super) lost_calls: Counter,
    pub(super) refused_connections: Counter,
    pub(super) dropped_connections: Counter,
    pub(super) refused_calls: Counter,
    pub(super) bytes_received: Counter,
    pub(super) bytes_sent: Counter,
}

impl Counters {
    pub(super) fn new() -> Self {
        Self {
            connections: Gauge::new("trunkline_connections"),
            queue_len: Gauge::new("trunkline_queue_length"),
            abandoned_calls: Gauge::new("trunkline_abandoned_calls"),
            lost_calls: Counter::new("trunkline_lost_calls_total"),
            refused_connections: Counter::new("trunkline_refused_connections_total"),
            dropped_connections: Counter::new("trunkline_dropped_connections_total"),
            refused_calls: Counter::new("trunkline_refused_calls_total"),
            bytes_received: Counter::new("trunkline_bytes_received_total"),
            bytes_sent: Counter::new("trunkline_bytes_sent_total"),
        }
    }
}

/// A total, here and in the `metrics` facade.
pub(super) struct Counter {
    total: AtomicU64,
    #[cfg(feature = "metrics")]
    facade: metrics::Counter,
}

impl Counter {
    fn new(_name: &'static str) -> Self {
        Self {
            total: AtomicU64::new(0),
            #[cfg(feature = "metrics")]
            facade: metrics::counter!(_name),
        }
    }

    #[inline]
    pub(super) fn add(&self, amount: usize) {
        self.total.fetch_add(amount as u64, Relaxed);
        #[cfg(feature = "metrics")]
        self.facade.increment(amount as u64);
    }

    fn get(&self) -> u64 {
        self.total.load(Relaxed)
    }
}

/// A level, here and in the `metrics` facade, where those of all servers add up.
pub(super) struct Gauge {
    level: AtomicUsize,
    #[cfg(feature = "metrics")]
    facade: metrics::Gauge,
}

impl Gauge {
    pub(super) fn new(_name: &'static str) -> Self {
        Self {
            level: AtomicUsize::new(0),
            #[cfg(feature = "metrics")]
            facade: metrics::gauge!(_name),
        }
    }

    pub(super) fn add(&self, change: isize) {
        self.level.fetch_add(change as usize, Relaxed);
        #[cfg(feature = "metrics")]
        self.facade.increment(change as f64);
    }

    /// Only one thread at a time may set it.
    #[inline]
    pub(super) fn set(&self, level: usize) {
        #[cfg(feature = "metrics")]
        self.facade.increment(level as f64 - self.get() as f64);
        self.level.store(level, Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> usize {
        self.level.load(Relaxed)
    }
}

pub(super) struct MethodCounters {
    info: Option<&'static MethodInfo>,
    /// The calls that gave no value, by kind in the order of their first. It has at most one entry a kind.
    errors: Mutex<Vec<ErrorCount>>,
    queue: Histogram,
    processing: Histogram,
    #[cfg(feature = "metrics")]
    facade: std::sync::OnceLock<MethodSeries>,
}

struct ErrorCount {
    kind: ErrorKind,
    count: Counter,
}

/// A method's series in the `metrics` facade, but for those of its errors.
#[cfg(feature = "metrics")]
struct MethodSeries {
    calls: metrics::Counter,
    queue: metrics::Histogram,
    processing: metrics::Histogram,
}

impl MethodCounters {
    pub(super) fn new(info: Option<&'static MethodInfo>) -> Self {
        let counters = Self {
            info,
            errors: Mutex::default(),
            queue: Histogram::new(),
            processing: Histogram::new(),
            #[cfg(feature = "metrics")]
            facade: std::sync::OnceLock::new(),
        };
        // Every server has Hadoop's version protocols, and most are never asked. Their series start with a call.
        #[cfg(feature = "metrics")]
        if !names(info).0.starts_with("org.apache.hadoop.ipc.") {
            counters.series();
        }
        counters
    }

    #[inline]
    pub(super) fn record(&self, queued: Duration, processed: Duration, error: Option<ErrorKind>) {
        self.queue.record(queued);
        self.processing.record(processed);
        if let Some(kind) = error {
            self.count_error(kind);
        }
        #[cfg(feature = "metrics")]
        {
            let series = self.series();
            series.calls.increment(1);
            series.queue.record(queued);
            series.processing.record(processed);
        }
    }

    #[cold]
    fn count_error(&self, kind: ErrorKind) {
        let mut errors = self.errors.lock();
        let index = errors.iter().position(|error| error.kind == kind).unwrap_or_else(|| {
            let count = Counter {
                total: AtomicU64::new(0),
                #[cfg(feature = "metrics")]
                facade: self.error_series(kind),
            };
            errors.push(ErrorCount { kind, count });
            errors.len() - 1
        });
        errors[index].count.add(1);
    }

    #[cfg(feature = "metrics")]
    #[inline]
    fn series(&self) -> &MethodSeries {
        self.facade.get_or_init(|| {
            let labels = [("protocol", names(self.info).0), ("method", names(self.info).1)];
            MethodSeries {
                calls: metrics::counter!("trunkline_calls_total", &labels),
                queue: metrics::histogram!("trunkline_queue_seconds", &labels),
                processing: metrics::histogram!("trunkline_processing_seconds", &labels),
            }
        })
    }

    #[cfg(feature = "metrics")]
    fn error_series(&self, kind: ErrorKind) -> metrics::Counter {
        let (protocol, method) = names(self.info);
        if kind == ErrorKind::Cancelled {
            return metrics::counter!("trunkline_cancelled_total", "protocol" => protocol, "method" => method);
        }
        let kind = alloc::format!("{kind:?}");
        metrics::counter!("trunkline_failures_total", "protocol" => protocol, "method" => method, "kind" => kind)
    }

    fn snapshot(&self) -> Option<MethodStats> {
        let mut failures_by_kind: Vec<_> =
            self.errors.lock().iter().map(|error| (error.kind, error.count.get())).collect();
        let cancelled = failures_by_kind
            .extract_if(.., |(kind, _)| *kind == ErrorKind::Cancelled)
            .map(|(_, count)| count)
            .sum();
        let ((calls, processing_time), (protocol, method)) = (self.processing.summary()?, names(self.info));
        Some(MethodStats {
            protocol,
            version: self.info.map_or(0, |info| info.version),
            method,
            calls,
            failures: failures_by_kind.iter().map(|(_, count)| count).sum(),
            failures_by_kind,
            cancelled,
            queue_time: self.queue.summary()?.1,
            processing_time,
        })
    }
}

pub(super) fn names(info: Option<&'static MethodInfo>) -> (&'static str, &'static str) {
    info.map_or(("*", "*"), |info| (info.protocol, info.name))
}

struct Histogram(Box<[AtomicU64; BUCKETS]>);

impl Histogram {
    fn new() -> Self {
        Self(Box::new([const { AtomicU64::new(0) }; BUCKETS]))
    }

    #[inline]
    fn record(&self, time: Duration) {
        let nanos = time.as_nanos() as u64;
        let shift = (nanos | 1 << PRECISION).ilog2() - PRECISION;
        let bucket = ((shift as usize) << PRECISION) + (nanos >> shift) as usize;
        self.0[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    /// The count and the percentiles, unless it is empty.
    fn summary(&self) -> Option<(u64, Percentiles)> {
        let running = |total: &mut u64, bucket: &AtomicU64| {
            *total += bucket.load(Relaxed);
            Some(*total)
        };
        let totals: Vec<_> = self.0.iter().scan(0, running).collect();
        let count = *totals.last().filter(|&&count| count > 0)?;
        let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|share| {
            let bucket = totals.partition_point(|&total| (total as f64) < count as f64 * share);
            let shift = (bucket >> PRECISION).saturating_sub(1);
            Duration::from_nanos(((bucket - (shift << PRECISION) + 1) as u64) << shift)
        });
        Some((count, Percentiles { p50, p90, p99, max }))
    }
}

pub(super) fn snapshot(shared: &Shared) -> ServerStats {
    let counters = &shared.counters;
    ServerStats {
        connections: counters.connections.get(),
        refused_connections: counters.refused_connections.get(),
        dropped_connections: counters.dropped_connections.get(),
        queue_len: counters.queue_len.get(),
        abandoned_calls: counters.abandoned_calls.get(),
        lost_calls: counters.lost_calls.get(),
        refused_calls: counters.refused_calls.get(),
        bytes_received: counters.bytes_received.get(),
        bytes_sent: counters.bytes_sent.get(),
        bytes_held: shared.budget.used(),
        retry_cache_bytes: shared.retry_cache.lock().bytes(),
        methods: shared.methods.iter().filter_map(|method| method.counters.snapshot()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_at_most_an_eighth_too_high() {
        let histogram = Histogram::new();
        (1..=1000).for_each(|micros| histogram.record(Duration::from_micros(micros)));
        let (count, times) = histogram.summary().unwrap();
        assert_eq!(count, 1000);
        for (time, exact) in [(times.p50, 500), (times.p90, 900), (times.p99, 990), (times.max, 1000)] {
            assert!((exact..=exact * 9 / 8).contains(&time.as_micros()), "{time:?} for {exact} µs");
        }
    }
}
