//! The threads that run blocking handlers, and the responder.
//!
//! Waking a thread and writing to a socket cost far more than a short call. So a handler that is working
//! through quick calls wakes no other, and leaves their replies for one write. If such a call is slow after
//! all, the responder does both within about a millisecond.
//!
//! Invariants, which hold whenever the lock is free:
//!
//! - If a call is queued and a handler is idle, then a handler has been woken, or the responder is watching.
//! - If a reply is unflushed, the responder is watching, or the handler that left it has not let go of the lock.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rpc_sans_io::Instant;
use rpc_sans_io::endpoint::{Call, CallQueue, Endpoint, Monitor, Output};
use rpc_std::clock::{now, recent};

/// How long replies gather while a handler goes from one quick call to the next.
const GATHERING: Duration = Duration::from_micros(200);
/// Writing to this many connections takes as long as a slow call.
const MANY_WRITES: usize = 4;
const TICK: Duration = Duration::from_millis(1);

pub(super) struct HandlerPool {
    state: Mutex<State>,
    needs_watching: Condvar,
    monitor: Monitor,
    capacity: usize,
}

struct State {
    queue: CallQueue,
    /// How many handlers are doing quick work, and so will be back at the queue at once.
    quick: usize,
    /// Raised when the responder resets `quick`. A handler from an older epoch must not decrement that count.
    epoch: u64,
    /// The handlers that sleep and have not been woken. The last to sleep is woken first: its caches are warm.
    idle: Vec<Arc<Condvar>>,
    /// How many have been woken and have not run yet.
    woken: usize,
    /// The connections with replies that nobody has written, and since when.
    unflushed: Vec<Output>,
    unflushed_since: Instant,
    /// How often a handler has looked at the queue, and how often it has found it empty.
    visits: u64,
    drains: u64,
    is_watched: bool,
    /// Once the server stops: until when the calls that remain are run.
    closes_at: Option<Instant>,
}

impl HandlerPool {
    pub(super) fn new(endpoint: &Endpoint, capacity: usize, refuses_when_full: bool) -> Self {
        let state = State {
            queue: CallQueue::new(endpoint, capacity, refuses_when_full),
            quick: 0,
            epoch: 0,
            idle: Vec::new(),
            woken: 0,
            unflushed: Vec::new(),
            unflushed_since: Instant::ZERO,
            visits: 0,
            drains: 0,
            is_watched: false,
            closes_at: None,
        };
        Self {
            state: Mutex::new(state),
            needs_watching: Condvar::new(),
            monitor: endpoint.monitor(),
            capacity,
        }
    }

    /// Whether the queue would not be overfull with this many more calls.
    #[inline]
    pub(super) fn has_room_for(&self, calls: usize) -> bool {
        self.monitor.queue_len() + calls <= self.capacity
    }

    /// Queues calls under one lock, with one wake-up.
    pub(super) fn submit(&self, calls: impl Iterator<Item = Call>) {
        let mut state = self.state.lock();
        calls.for_each(|call| state.queue.push(call));
        self.restore_invariants(&mut state);
    }

    /// Lets the threads end once the queue is empty, or at `deadline`.
    pub(super) fn close(&self, deadline: Instant) {
        let mut state = self.state.lock();
        state.closes_at = Some(deadline);
        (0..state.idle.len()).for_each(|_| state.wake_one());
        self.needs_watching.notify_all();
    }

    /// Refuses the calls that wait.
    pub(super) fn clear(&self) {
        let mut state = self.state.lock();
        let calls: Vec<_> = std::iter::from_fn(|| state.queue.pop()).collect();
        let mut unflushed = std::mem::take(&mut state.unflushed);
        drop(state);
        drop(calls);
        flush(&mut unflushed);
    }

    /// A handler's thread.
    pub(super) fn work(&self, endpoint: &Endpoint) {
        let (mut state, mut flushing) = (self.state.lock(), Vec::new());
        let (has_work, mut previous) = (Arc::new(Condvar::new()), None);
        while state.closes_at.is_none_or(|deadline| recent() < deadline) {
            state.visits += 1;
            let Some(call) = state.queue.pop() else {
                state.drains += 1;
                previous = None;
                if !state.unflushed.is_empty() {
                    std::mem::swap(&mut state.unflushed, &mut flushing);
                    self.unlocked(&mut state, flushing.len() < MANY_WRITES, || flush(&mut flushing));
                } else if state.closes_at.is_some() {
                    return;
                } else {
                    state.idle.push(has_work.clone());
                    has_work.wait(&mut state);
                    state.woken -= 1;
                    now();
                }
                continue;
            };
            let is_quick = call.is_quick();
            if !is_quick || recent() - state.unflushed_since > GATHERING {
                std::mem::swap(&mut state.unflushed, &mut flushing);
            }
            let (output, spent) = self.unlocked(&mut state, is_quick && flushing.len() < MANY_WRITES, || {
                flush(&mut flushing);
                endpoint.run_after(previous.take(), call, recent())
            });
            state.queue.charge(&output, spent, recent());
            if state.unflushed.is_empty() {
                state.unflushed_since = recent();
            }
            if state.unflushed.last() != Some(&output) {
                state.unflushed.push(output.clone());
            }
            previous = Some(output);
        }
        drop(state);
        self.clear();
    }

    /// The responder's thread.
    pub(super) fn respond(&self) {
        let (mut state, mut flushing) = (self.state.lock(), Vec::new());
        while state.closes_at.is_none() {
            if !state.is_watched {
                self.needs_watching.wait(&mut state);
                continue;
            }
            let (drains, visits) = (state.drains, state.visits);
            self.needs_watching.wait_for(&mut state, TICK);
            if state.visits == visits {
                // No handler has come back for a whole tick, so none of them is doing quick work.
                state.quick = 0;
                state.epoch += 1;
            }
            if state.drains == drains && !state.queue.is_empty() {
                state.wake_one();
            }
            let can_help = !state.unflushed.is_empty() || !state.queue.is_empty() && !state.idle.is_empty();
            state.is_watched = can_help || state.visits != visits;
            if now() - state.unflushed_since > TICK / 2 {
                std::mem::swap(&mut state.unflushed, &mut flushing);
                MutexGuard::unlocked(&mut state, || flush(&mut flushing));
            }
        }
    }

    /// Does `work` without the lock. If it `is_quick`, calls and replies may be left to wait for it.
    #[inline]
    fn unlocked<T>(&self, state: &mut MutexGuard<'_, State>, is_quick: bool, work: impl FnOnce() -> T) -> T {
        state.quick += usize::from(is_quick);
        self.restore_invariants(state);
        let epoch = state.epoch;
        let result = MutexGuard::unlocked(state, work);
        state.quick -= usize::from(is_quick && state.epoch == epoch);
        result
    }

    #[inline]
    fn restore_invariants(&self, state: &mut State) {
        let has_calls = !state.queue.is_empty() && state.woken == 0 && !state.idle.is_empty();
        if has_calls && state.quick == 0 {
            state.wake_one();
        }
        let counts_on_handler = state.quick > 0 && (has_calls || !state.unflushed.is_empty());
        if counts_on_handler && !std::mem::replace(&mut state.is_watched, true) {
            self.needs_watching.notify_one();
        }
    }
}

impl State {
    fn wake_one(&mut self) {
        if let Some(has_work) = self.idle.pop() {
            self.woken += 1;
            has_work.notify_one();
        }
    }
}

#[inline]
fn flush(outputs: &mut Vec<Output>) {
    if !outputs.is_empty() {
        outputs.drain(..).for_each(|output| output.flush());
        now();
    }
}
