//! Keeps peers from flooding the log.

use core::time::Duration;

use super::sync::Mutex;
use crate::Instant;

const EVENTS_PER_SECOND: u32 = 20;

pub(super) struct Log {
    /// From this time a call is logged as slow.
    pub(super) slow_call: Duration,
    throttle: Mutex<Throttle>,
}

impl Log {
    pub(super) fn new(slow_call: Duration) -> Self {
        Self { slow_call, throttle: Mutex::default() }
    }

    /// Whether an event that a peer has caused may be logged.
    pub(super) fn allows(&self, now: Instant) -> bool {
        let passed = self.throttle.lock().pass(now);
        if let Some(dropped @ 1..) = passed {
            tracing::warn!(dropped, "some events were left out of the log");
        }
        passed.is_some()
    }
}

/// Lets 20 events a second through, and counts the rest.
#[derive(Default)]
struct Throttle {
    second_ends: Instant,
    passed: u32,
    dropped: u64,
}

impl Throttle {
    /// If an event may be logged, gives how many were left out since the last one that was.
    fn pass(&mut self, now: Instant) -> Option<u64> {
        if now >= self.second_ends {
            self.second_ends = now + Duration::from_secs(1);
            self.passed = 0;
        }
        if self.passed == EVENTS_PER_SECOND {
            self.dropped += 1;
            return None;
        }
        self.passed += 1;
        Some(core::mem::take(&mut self.dropped))
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    #[test]
    fn a_throttle_passes_twenty_events_a_second_and_counts_the_rest() {
        let mut throttle = Throttle::default();
        let mut pass = |millis| throttle.pass(Instant::from_millis(millis));
        assert_eq!(Vec::from_iter((0..100).filter_map(&mut pass)), [0; 20]);
        assert_eq!([1_000, 1_001].map(pass), [Some(80), Some(0)]);
    }
}
