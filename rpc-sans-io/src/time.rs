//! Time as the machines are told it.

use core::ops::{Add, Sub};
use core::time::Duration;

/// A moment on the caller's monotonic clock, counted from any origin. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);
    /// The deadline of something that has none.
    pub const NEVER: Self = Self(u64::MAX);

    /// The moment `millis` after the origin. A 32-bit tick must be widened so that it does not wrap.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    /// `None` for [`NEVER`](Self::NEVER).
    #[inline]
    pub fn finite(self) -> Option<Self> {
        (self != Self::NEVER).then_some(self)
    }

    /// The time until this deadline as a call states it: in milliseconds, rounded up, if that fits.
    #[inline]
    pub(crate) fn millis_from(self, now: Self) -> Option<u32> {
        self.finite()?.0.saturating_sub(now.0).div_ceil(1_000_000).try_into().ok()
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        let nanos = duration.as_secs().saturating_mul(1_000_000_000);
        Self(self.0.saturating_add(nanos).saturating_add(duration.subsec_nanos().into()))
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
