//! Latencies of evenly spaced calls, so that a fast system is not slowed by reading the clock.

use std::time::Duration;

/// Times every call at first. Each time it fills, it drops every second sample and times half as
/// many calls from then on, so that all parts of a run weigh the same.
pub(crate) struct Samples {
    latencies: Vec<Duration>,
    limit: usize,
    /// One call in this many is timed; a power of two.
    stride: usize,
}

impl Samples {
    pub(crate) fn new(limit: usize) -> Self {
        Self { latencies: Vec::with_capacity(limit), limit, stride: 1 }
    }

    #[inline]
    pub(crate) fn wants(&self, call: usize) -> bool {
        call & (self.stride - 1) == 0
    }

    pub(crate) fn push(&mut self, latency: Duration) {
        self.latencies.push(latency);
        if self.latencies.len() >= self.limit {
            self.latencies = self.latencies.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
    }

    /// Each sample, with the number of calls that it stands for.
    pub(crate) fn weighted(&self) -> impl Iterator<Item = (Duration, usize)> {
        self.latencies.iter().map(|&latency| (latency, self.stride))
    }
}

/// The latency, in microseconds, that `fraction` of the calls did not exceed.
pub(crate) fn percentile(sorted: &[(Duration, usize)], fraction: f64) -> f64 {
    let calls: usize = sorted.iter().map(|(_, weight)| weight).sum();
    let mut seen = 0;
    let sample = sorted.iter().find(|(_, weight)| {
        seen += weight;
        seen as f64 >= fraction * calls as f64
    });
    sample.map_or(0.0, |(latency, _)| latency.as_nanos() as f64 / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_distribution() {
        let mut samples = Samples::new(1024);
        for call in 0..100_000 {
            if samples.wants(call) {
                samples.push(Duration::from_micros(call as u64));
            }
        }
        let sorted: Vec<_> = samples.weighted().collect();
        assert!(sorted.len() < 1024);
        assert!((percentile(&sorted, 0.5) - 50_000.0).abs() < 500.0);
        assert!((percentile(&sorted, 0.99) - 99_000.0).abs() < 500.0);
    }
}
