//! The handler pool around the call queue, and the responder.
//!
//! Waking a thread and writing to a socket cost far more than a short call. So a handler that is working
//! through calls of methods that have been quick wakes no other, and leaves their replies for one write.
//! If such a call is slow after all, the responder does both within about a millisecond.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rpc_sans_io::admission::{FairQueue, Lane};
use rpc_sans_io::wire::Failure;
use rpc_sans_io::{ErrorKind, Instant};
use rpc_std::__adapter::{now, recent};

use super::{Job, Runners};
use crate::server::Shared;
use crate::server::io::Connection;
use crate::server::stats::Gauge;

/// A call that takes longer than this is slow.
const QUICK: Duration = Duration::from_micros(20);
/// What a slow call adds to its method's slowness, from which each quick one takes 1. A method is quick up to
/// this much, since any call may lose its core once.
const SLOW_CALL: u32 = 8;
/// How long replies gather while a handler goes from one quick call to the next.
const GATHERING: Duration = Duration::from_micros(200);
/// Writing to this many connections takes as long as a slow call.
const MANY_WRITES: usize = 4;
const TICK: Duration = Duration::from_millis(1);

pub(in crate::server) struct Handlers {
    state: Mutex<State>,
    needs_watching: Condvar,
    /// The queue's length, for readers to go by without the lock.
    len: Gauge,
    capacity: usize,
    refuses: bool,
}

struct State {
    queue: FairQueue<Box<Job>>,
    /// How many handlers are in a quick call or about to look at the queue.
    brisk: usize,
    /// Counts the times that all of those have turned out to be slow, and were counted off.
    write_offs: u64,
    /// Those that sleep and have not been woken. The last to sleep is woken first, as its caches are warm.
    idle: Vec<Arc<Condvar>>,
    /// How many have been woken and have not run yet.
    woken: usize,
    /// The connections with replies that nobody has written, and since when.
    unflushed: Vec<Arc<Connection>>,
    unflushed_since: Instant,
    /// Counts the times that a handler has found the queue empty, and that any has come back for more.
    drains: u64,
    visits: u64,
    is_watched: bool,
    /// Once the server stops: until when the calls that remain are run.
    closes_at: Option<Instant>,
}

/// Calls that a reader hands over together, under one lock and with one wake-up.
#[derive(Default)]
pub(in crate::server) struct Batch(Vec<(Lane, Box<Job>)>);

impl Batch {
    pub(in crate::server) fn push(&mut self, lane: Lane, job: Box<Job>) {
        self.0.push((lane, job));
    }

    pub(in crate::server) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Handlers {
    pub(in crate::server) fn new(capacity: usize, refuses: bool) -> Self {
        let state = State {
            queue: FairQueue::new(capacity),
            brisk: 0,
            write_offs: 0,
            idle: Vec::new(),
            woken: 0,
            unflushed: Vec::new(),
            unflushed_since: Instant::ZERO,
            drains: 0,
            visits: 0,
            is_watched: false,
            closes_at: None,
        };
        Self {
            state: Mutex::new(state),
            needs_watching: Condvar::new(),
            len: Gauge::new("trunkline_queue_length"),
            capacity,
            refuses,
        }
    }

    pub(in crate::server) fn queue_len(&self) -> usize {
        self.len.get()
    }

    pub(in crate::server) fn join(&self, user: &str) -> Lane {
        self.state.lock().queue.join(user)
    }

    pub(in crate::server) fn leave(&self, lane: Lane, batch: &mut Batch) {
        self.submit(batch);
        self.state.lock().queue.leave(lane);
    }

    pub(in crate::server) fn is_pausing(&self, lane: Lane) -> bool {
        self.state.lock().queue.is_paused(lane)
    }

    /// Adds a call to the batch, or refuses it. Gives whether its connection must pause.
    #[inline]
    pub(in crate::server) fn offer(&self, lane: Lane, job: Box<Job>, batch: &mut Batch) -> bool {
        if self.queue_len() + batch.0.len() < self.capacity
            || job.info().is_some_and(|info| info.high_priority)
        {
            batch.push(lane, job);
            return false;
        }
        let mut state = self.state.lock();
        self.take(&mut state, batch);
        let fills = state.queue.is_filled_by(lane);
        if fills && self.refuses {
            drop(state);
            job.refuse(Failure::not_run(ErrorKind::Busy, "Server too busy"));
            return false;
        }
        batch.push(lane, job);
        self.take(&mut state, batch);
        if fills {
            state.queue.pause(lane);
        }
        fills
    }

    #[inline]
    pub(in crate::server) fn submit(&self, batch: &mut Batch) {
        if !batch.is_empty() {
            self.take(&mut self.state.lock(), batch);
        }
    }

    /// Lets the threads end once the queue is empty, or at `deadline`.
    pub(in crate::server) fn close(&self, deadline: Instant) {
        let mut state = self.state.lock();
        state.closes_at = Some(deadline);
        (0..state.idle.len()).for_each(|_| state.wake_one());
        self.needs_watching.notify_all();
    }

    /// Drops what is left, which would otherwise keep the server's state alive.
    pub(in crate::server) fn clear(&self) {
        let mut state = self.state.lock();
        let left: (Vec<_>, _) =
            (std::iter::from_fn(|| state.queue.pop()).collect(), std::mem::take(&mut state.unflushed));
        self.len.set(0);
        drop(state);
        drop(left);
    }

    /// A handler's thread.
    pub(in crate::server) fn work(&self, shared: &Shared, runners: &Runners) {
        let (mut state, mut flushing) = (self.state.lock(), Vec::new());
        let has_work = Arc::new(Condvar::new());
        while state.closes_at.is_none_or(|deadline| recent() < deadline) {
            state.visits += 1;
            let Some((job, lane, resumes)) = state.queue.pop() else {
                state.drains += 1;
                if !state.unflushed.is_empty() {
                    std::mem::swap(&mut state.unflushed, &mut flushing);
                    self.briskly(&mut state, flushing.len() < MANY_WRITES, || flush(&mut flushing));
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
            self.len.set(state.queue.len());
            let is_quick = job.endpoint(&shared.services).slowness.load(Relaxed) <= SLOW_CALL;
            if !is_quick || recent() - state.unflushed_since > GATHERING {
                std::mem::swap(&mut state.unflushed, &mut flushing);
            }
            let (answered, spent) =
                self.briskly(&mut state, is_quick && flushing.len() < MANY_WRITES, || {
                    flush(&mut flushing);
                    run(shared, runners, job, resumes)
                });
            state.queue.charge(lane, spent, recent());
            if state.unflushed.is_empty() {
                state.unflushed_since = recent();
            }
            if let Some(connection) =
                answered.filter(|new| !state.unflushed.last().is_some_and(|last| Arc::ptr_eq(last, new)))
            {
                state.unflushed.push(connection);
            }
        }
        drop(state);
        self.clear();
    }

    /// The responder's thread.
    pub(in crate::server) fn respond(&self) {
        let (mut state, mut flushing) = (self.state.lock(), Vec::new());
        while state.closes_at.is_none() {
            let (drains, visits) = (state.drains, state.visits);
            match state.is_watched {
                true => drop(self.needs_watching.wait_for(&mut state, TICK)),
                false => {
                    self.needs_watching.wait(&mut state);
                    continue;
                }
            }
            if state.visits == visits {
                (state.brisk, state.write_offs) = (0, state.write_offs + 1);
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

    fn take(&self, state: &mut State, batch: &mut Batch) {
        for (lane, job) in batch.0.drain(..) {
            let is_urgent = job.info().is_some_and(|info| info.high_priority);
            state.queue.push(lane, job, is_urgent);
        }
        self.len.set(state.queue.len());
        self.cover(state);
    }

    /// Does `work` without the lock, having seen that nothing waits for it for long.
    #[inline]
    fn briskly<T>(&self, state: &mut MutexGuard<'_, State>, is_brisk: bool, work: impl FnOnce() -> T) -> T {
        state.brisk += usize::from(is_brisk);
        self.cover(state);
        let write_offs = state.write_offs;
        let result = MutexGuard::unlocked(state, work);
        state.brisk -= usize::from(is_brisk && state.write_offs == write_offs);
        result
    }

    /// Sees that somebody will soon take the calls that wait, and write the replies that do.
    #[inline]
    fn cover(&self, state: &mut State) {
        let has_calls = !state.queue.is_empty() && state.woken == 0 && !state.idle.is_empty();
        if has_calls && state.brisk == 0 {
            state.wake_one();
        }
        let counts_on_handler = state.brisk > 0 && (has_calls || !state.unflushed.is_empty());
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
fn flush(connections: &mut Vec<Arc<Connection>>) {
    if !connections.is_empty() {
        connections.drain(..).for_each(|connection| connection.flush());
        now();
    }
}

/// Gives the connection that may have a reply to write, and how long the call held this thread.
#[inline]
fn run(
    shared: &Shared,
    runners: &Runners,
    job: Box<Job>,
    resumes: bool,
) -> (Option<Arc<Connection>>, Duration) {
    let (connection, endpoint, started) =
        (job.connection().clone(), job.endpoint(&shared.services), recent());
    if resumes {
        connection.wake_reader();
    }
    let job = if job.facts.is_one_way { Some(job) } else { connection.park(job) };
    let Some(mut job) = job.and_then(Job::begin) else { return (None, now() - started) };
    job.will_flush = true;
    runners.run(endpoint, &mut job);
    // Answering has just read the clock, unless the handler has handed its reply on.
    let spent = if job.facts.extras.is_none() { recent() } else { now() } - started;
    drop(job);
    let old = endpoint.slowness.load(Relaxed);
    let new =
        if spent > QUICK { old.saturating_add(SLOW_CALL) } else { old.saturating_sub(1) }.min(3 * SLOW_CALL);
    if new != old {
        endpoint.slowness.store(new, Relaxed);
    }
    (Some(connection), spent)
}
