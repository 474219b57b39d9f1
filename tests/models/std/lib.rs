//! The standard library, with shuttle's locks, atomics and threads.

pub use std::*;

pub mod thread {
    pub use shuttle::thread::*;

    /// Shuttle's own lets PCT run a thread that sleeps in a loop for ever, and no other.
    pub fn sleep(_: std::time::Duration) {
        yield_now();
    }
}

pub mod sync {
    pub use std::sync::{Arc, OnceLock, PoisonError, Weak};

    pub use shuttle::sync::{Condvar, Mutex, MutexGuard, atomic, mpsc};
}
