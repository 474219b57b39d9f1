//! Keeps peers from flooding a log.

use core::time::Duration;

use crate::Instant;

const EVENTS_PER_SECOND: u32 = 20;

/// Lets 20 events a second through, and counts the rest.
#[derive(Debug, Default)]
pub struct Throttle {
    second_ends: Instant,
    passed: u32,
    dropped: u64,
}

impl Throttle {
    /// If an event may be logged, gives how many were left out since the last one that was.
    pub fn pass(&mut self, now: Instant) -> Option<u64> {
        if now >= self.second_ends {
            (self.second_ends, self.passed) = (now + Duration::from_secs(1), 0);
        }
        if self.passed == EVENTS_PER_SECOND {
            self.dropped += 1;
            return None;
        }
        self.passed += 1;
        Some(core::mem::take(&mut self.dropped))
    }
}
