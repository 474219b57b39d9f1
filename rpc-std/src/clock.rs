//! The process's monotonic clock, as the machines count it.

use std::cell::Cell;
use std::sync::LazyLock;

use rpc_sans_io::Instant;

static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

thread_local! {
    static RECENT: Cell<Instant> = const { Cell::new(Instant::ZERO) };
}

/// Reads the clock.
#[inline]
pub fn now() -> Instant {
    let now = Instant::ZERO + ORIGIN.elapsed();
    RECENT.set(now);
    now
}

/// What this thread last read.
#[inline]
pub fn recent() -> Instant {
    RECENT.get()
}

/// The same moment for `std`, unless it never comes.
pub fn to_std(instant: Instant) -> Option<std::time::Instant> {
    ORIGIN.checked_add(instant.finite()? - Instant::ZERO)
}
