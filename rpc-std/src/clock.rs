//! The two monotonic clocks, as the machines count them. Their readings cannot be compared.
//!
//! An at-most-once call is safe only if its client overestimates its age and the server underestimates it.
//! So a client reads [`since_boot`], which counts the time that the machine was suspended. A server reads
//! [`now`], which on Linux and macOS does not: a retry may have waited in a socket for all of that time.

use std::cell::Cell;
use std::sync::LazyLock;

use rpc_sans_io::Instant;

static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

thread_local! {
    static RECENT: Cell<Instant> = const { Cell::new(Instant::ZERO) };
}

/// Reads the client's clock, which keeps counting while the machine is suspended.
#[cfg(unix)]
#[inline]
pub fn since_boot() -> Instant {
    use rustix::time::{ClockId, clock_gettime};

    #[cfg(any(target_os = "linux", target_os = "android"))]
    const CLOCK: ClockId = ClockId::Boottime;
    // On macOS this one counts sleep, and the one behind `std::time::Instant` does not.
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    const CLOCK: ClockId = ClockId::Monotonic;

    let time = clock_gettime(CLOCK);
    Instant::ZERO + std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Reads the client's clock. Windows's performance counter keeps counting while the machine is suspended.
#[cfg(not(unix))]
#[inline]
pub fn since_boot() -> Instant {
    Instant::ZERO + ORIGIN.elapsed()
}

/// Reads the server's clock.
#[inline]
pub fn now() -> Instant {
    let now = Instant::ZERO + ORIGIN.elapsed();
    RECENT.set(now);
    now
}

/// What [`now`] last gave on this thread.
#[inline]
pub fn recent() -> Instant {
    RECENT.get()
}

/// A moment of [`now`]'s clock for `std`, unless it never comes.
pub fn to_std(instant: Instant) -> Option<std::time::Instant> {
    ORIGIN.checked_add(instant.finite()? - Instant::ZERO)
}
