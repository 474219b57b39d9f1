//! Locks, panics and cancellation, with `std` and without.

use alloc::vec::Vec;
use core::task::{Poll, Waker};

#[cfg(feature = "std")]
pub(crate) use parking_lot::Mutex;
use slab::Slab;
#[cfg(not(feature = "std"))]
pub(crate) use spin::Mutex;
// `std` cannot take back a dependency of `alloc`, and Cargo would warn that it is unused.
#[cfg(feature = "std")]
use spin as _;

/// Keeps a value that threads write for every call off the cache lines of the fields that they only read.
#[repr(align(64))]
pub(super) struct OwnCacheLines<T>(pub(super) T);

/// Runs the user's code, and gives `None` if it panics. The panic hook has reported the panic by then.
#[inline]
pub(super) fn catch_panic<T>(code: impl FnOnce() -> T) -> Option<T> {
    catch_with_advice(code).ok()
}

/// Like [`catch_panic`], and gives advice on a panic that comes from how the server was set up. A panic's own
/// text may hold secrets, so that is never passed on.
#[cfg(feature = "std")]
#[inline]
pub(super) fn catch_with_advice<T>(code: impl FnOnce() -> T) -> Result<T, Option<&'static str>> {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    catch_unwind(AssertUnwindSafe(code)).map_err(|value| {
        let advice = advice_on(&*value);
        // Dropping a panic's value may panic too. The second value is leaked, since it might do the same.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(value))).map_err(core::mem::forget);
        advice
    })
}

/// Runs the user's code. Without `std` a panic cannot be caught.
#[cfg(not(feature = "std"))]
pub(super) fn catch_with_advice<T>(code: impl FnOnce() -> T) -> Result<T, Option<&'static str>> {
    Ok(code())
}

/// Logs the advice too, since not every panic has a caller who can be told.
#[cfg(feature = "std")]
#[cold]
fn advice_on(panic: &dyn core::any::Any) -> Option<&'static str> {
    const ADVICE: &str = "it used tokio outside a runtime: turn on the feature `tokio` of rpc-smol, and start the \
                          server inside the runtime";
    let owned = panic.downcast_ref::<alloc::string::String>().map(|text| &**text);
    let text = owned.or_else(|| panic.downcast_ref::<&str>().copied())?;
    text.contains("context of a Tokio 1.x runtime").then(|| {
        tracing::error!("a handler has panicked, because {ADVICE}");
        ADVICE
    })
}

/// Tells a handler that nobody waits for its call. All attempts of an at-most-once call share one.
///
/// Its lock is the innermost: nothing else is locked, and no waker is woken, while it is held.
#[derive(Debug, Default)]
pub(super) struct Cancellation(Mutex<CancellationState>);

#[derive(Debug, Default)]
struct CancellationState {
    is_set: bool,
    /// How many attempts of the call are open on a connection.
    attempts: usize,
    wakers: Slab<Waker>,
}

impl Cancellation {
    pub(super) fn is_set(&self) -> bool {
        self.0.lock().is_set
    }

    /// Cancels the call, and adds those who wait for that to `to_wake`.
    pub(super) fn set(&self, to_wake: &mut Vec<Waker>) {
        let mut state = self.0.lock();
        state.is_set = true;
        to_wake.extend(state.wakers.drain());
    }

    /// Ready once it is set. Until then `waker` is kept under `key`.
    pub(super) fn poll(&self, key: &mut Option<usize>, waker: &Waker) -> Poll<()> {
        let mut state = self.0.lock();
        if state.is_set {
            return Poll::Ready(());
        }
        match key.and_then(|key| state.wakers.get_mut(key)) {
            Some(kept) => kept.clone_from(waker),
            None => *key = Some(state.wakers.insert(waker.clone())),
        }
        Poll::Pending
    }

    pub(super) fn forget(&self, key: usize) {
        let waker = self.0.lock().wakers.try_remove(key);
        drop(waker);
    }

    pub(super) fn add_attempt(&self) {
        self.0.lock().attempts += 1;
    }

    pub(super) fn remove_attempt(&self) {
        self.0.lock().attempts -= 1;
    }

    pub(super) fn has_attempts(&self) -> bool {
        self.0.lock().attempts > 0
    }
}
