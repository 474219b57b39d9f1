//! What decides whether an event is logged.

use std::time::Duration;

use parking_lot::Mutex;
use rpc_sans_io::admission::Throttle;
use rpc_std::__adapter::now;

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
    pub(super) fn allows(&self) -> bool {
        let passed = self.throttle.lock().pass(now());
        if let Some(dropped @ 1..) = passed {
            tracing::warn!(dropped, "some events were left out of the log");
        }
        passed.is_some()
    }
}
