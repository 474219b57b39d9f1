//! Keeps peers from flooding the log.

use std::time::Duration;

use parking_lot::Mutex;
use rpc_sans_io::Instant;
use rpc_std::__adapter::now;

const EVENTS_PER_SECOND: u32 = 20;

pub(super) struct Log {
    /// From this time a call is logged as slow.
    pub(super) slow_call: Duration,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    ends: Instant,
    events: u32,
    dropped: u64,
}

impl Log {
    pub(super) fn new(slow_call: Duration) -> Self {
        Self { slow_call, window: Mutex::default() }
    }

    /// Whether an event that a peer has caused may be logged.
    pub(super) fn allows(&self) -> bool {
        let (mut window, now) = (self.window.lock(), now());
        if now >= window.ends {
            let ends = now + Duration::from_secs(1);
            let dropped = std::mem::replace(&mut *window, Window { ends, ..Window::default() }).dropped;
            if dropped > 0 {
                tracing::warn!(dropped, "some events were left out of the log");
            }
        }
        window.events = window.events.saturating_add(1);
        window.dropped += u64::from(window.events > EVENTS_PER_SECOND);
        window.events <= EVENTS_PER_SECOND
    }
}
