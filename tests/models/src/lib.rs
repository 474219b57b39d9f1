//! Models of the wake-up protocols. Each runs the shipped source files under many thread schedules.
//!
//! Those files are compiled here unchanged, but the names that they import are stand-ins: `std` and
//! `parking_lot` are the crates beside this one, `mio` is [`poller`], and the clock and the sockets are
//! simulated. No long timer ever fires, so a lost wake-up is a deadlock, which shuttle reports with a schedule
//! that replays it.
//!
//! Shuttle treats every atomic as sequentially consistent, so the models do not check memory orderings.
#![cfg(test)]

extern crate self as getrandom;
extern crate self as mio;
extern crate self as rpc_std;

macro_rules! thread_local {
    ($($item:tt)*) => { shuttle::thread_local!($($item)*) };
}

#[path = "../../../rpc-std/src/engine/mod.rs"]
#[allow(dead_code)]
mod engine;
#[path = "../../../rpc-smol/src/server/mailbox.rs"]
#[allow(dead_code)]
mod mailbox;
#[path = "../../../rpc-smol/src/server/pool.rs"]
#[allow(dead_code)]
mod pool;

mod client;
mod poller;
mod server;
mod transport;

use std::sync::{Condvar, Mutex};

use poller::{Events, Poll, Registry, Token, Waker};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, MaxSteps, Runner};

/// Runs `model` under random schedules, and under those of PCT, which finds bugs that need a thread to stall.
fn check(model: fn()) {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (seed, schedules) = (number("MODEL_SEED", 1) as u64, number("MODEL_SCHEDULES", 500));
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.max_steps = MaxSteps::FailAfter(100_000);
    config.silence_warnings = true;
    let model = move || {
        parking_lot::clock::reset();
        model();
    };
    Runner::new(RandomScheduler::new_from_seed(seed, schedules), config.clone()).run(model);
    Runner::new(PctScheduler::new_from_seed(seed, 3, schedules), config).run(model);
}

/// A value that threads can wait for.
#[derive(Default)]
struct Watched<T>(Mutex<T>, Condvar);

impl<T> Watched<T> {
    fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        self.when(|_| true, change)
    }

    /// Waits until `is_ready` holds, and then makes the change.
    fn when<R>(&self, is_ready: impl Fn(&T) -> bool, change: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.1.wait_while(self.0.lock().unwrap(), |value| !is_ready(value)).unwrap();
        self.1.notify_all();
        change(&mut value)
    }

    fn wait(&self, is_ready: impl Fn(&T) -> bool) {
        drop(self.1.wait_while(self.0.lock().unwrap(), |value| !is_ready(value)));
    }
}

/// Stands for `getrandom::fill`.
fn fill(bytes: &mut [u8]) -> Result<(), &'static str> {
    bytes.fill(7);
    Ok(())
}

/// One clock for all threads. It moves only when a thread spends time.
mod clock {
    pub(crate) use parking_lot::clock::spend;
    use rpc_sans_io::Instant;

    pub(crate) use self::{now as recent, now as since_boot};

    pub(crate) fn now() -> Instant {
        Instant::from_millis(1000) + parking_lot::clock::elapsed()
    }
}

mod fork {
    pub(crate) struct Process;

    impl Process {
        pub(crate) fn current() -> Self {
            Self
        }

        pub(crate) fn is_current(&self) -> bool {
            true
        }
    }
}
