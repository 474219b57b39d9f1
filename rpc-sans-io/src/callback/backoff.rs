//! When a client offers again.

use core::time::Duration;

use rpc_proto::{Error, ErrorKind};

use super::Refusal;

const FIRST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A server that refuses may yet be upgraded, or told to let the user in.
const WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(5);

/// The waits between a client's offers to one server.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Whether `error` comes from the network or from a server's restart, and so may soon pass.
    pub fn is_passing(error: &Error<Refusal>) -> bool {
        use ErrorKind::{Busy, Closing, ConnectionLost, Retriable, Standby, TimedOut, Unreachable};
        matches!(error.kind(), Busy | Closing | ConnectionLost | Retriable | Standby | TimedOut | Unreachable)
    }

    /// How long to wait after an offer that `lasted` so long has ended with `error`, or `None` to stop. Offers
    /// that fail together should not come back together, so `jitter` is random, from 0 to 1.
    pub fn after(&mut self, error: &Error<Refusal>, lasted: Duration, jitter: f32) -> Option<Duration> {
        self.failures = if lasted > WAIT_AFTER_REFUSAL { 0 } else { self.failures.saturating_add(1) };
        let wait = match error {
            Error::Application(Refusal::Replaced) => return None,
            _ if Self::is_passing(error) => (FIRST_WAIT * (1 << self.failures.min(8))).min(LONGEST_WAIT),
            _ => WAIT_AFTER_REFUSAL,
        };
        Some(wait.mul_f32(0.5 + jitter))
    }
}
