//! What the endpoint and the handler pool use of `parking_lot`, on shuttle's locks.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use shuttle::sync;

#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    /// `None` only while one of this crate's functions has released the lock.
    held: Option<sync::MutexGuard<'a, T>>,
}

#[derive(Default)]
pub struct Condvar(sync::Condvar);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, held: Some(self.0.lock().unwrap()) }
    }
}

impl<T> MutexGuard<'_, T> {
    pub fn unlocked<U>(guard: &mut Self, work: impl FnOnce() -> U) -> U {
        guard.held = None;
        let result = work();
        *guard = guard.mutex.lock();
        result
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_ref().unwrap()
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.as_mut().unwrap()
    }
}

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        guard.held = Some(self.0.wait(guard.held.take().unwrap()).unwrap());
    }

    /// Ends whenever the scheduler likes. Shuttle's own timed wait never times out.
    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) {
        clock::spend(timeout);
        MutexGuard::unlocked(guard, shuttle::thread::yield_now);
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// The models' time, which timed waits advance. Shuttle runs all the threads of a model on one real thread.
pub mod clock {
    use std::cell::Cell;
    use std::time::Duration;

    thread_local!(static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) });

    pub fn reset() {
        ELAPSED.set(Duration::ZERO);
    }

    pub fn elapsed() -> Duration {
        ELAPSED.get()
    }

    pub fn spend(time: Duration) {
        ELAPSED.set(elapsed() + time);
    }
}
