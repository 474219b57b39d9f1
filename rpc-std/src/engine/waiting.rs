//! How threads wait: one leads, reading for all and running the timers, and the others sleep behind it.

use std::sync::{Arc, MutexGuard};
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_sans_io::pool::{Pool, Ticket};

use super::{Engine, State, lock};
use crate::clock;
use crate::transport::{self, Socket};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn unpark_this_thread() -> Waker {
    let new = || Waker::from(Arc::new(Unpark(thread::current())));
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
    // A call may be made while the thread's locals are being dropped.
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| new())
}

impl Engine {
    /// Blocks until `take` is ready. With `flushes`, what `take` has written is then sent.
    #[inline]
    pub(crate) fn wait<T>(
        &self,
        ticket: Ticket,
        mut take: impl FnMut(&mut Pool<Socket>) -> Poll<T>,
        flushes: bool,
    ) -> T {
        let mut state = lock(&self.state);
        loop {
            if let Poll::Ready(taken) = take(&mut state.pool) {
                state.owes_flush |= flushes;
                self.leave(state);
                return taken;
            }
            if state.woken == 0 {
                self.transmit_all(&mut state);
                if state.pool.is_ready(ticket) {
                    continue;
                }
            }
            state.owes_flush = state.woken > 0;
            if state.leader.is_none() {
                state = self.lead(state, Some(ticket), Duration::MAX);
            } else {
                state = self.follow(state, ticket);
            }
        }
    }

    /// Whether a call is ready, after doing what needs no waiting.
    pub(crate) fn is_ready(&self, ticket: Ticket) -> bool {
        let mut state = lock(&self.state);
        if state.leader.is_none() && !state.pool.is_ready(ticket) {
            state = self.lead(state, None, Duration::ZERO);
        }
        let is_ready = state.pool.is_ready(ticket);
        state.owes_flush |= !is_ready;
        self.leave(state);
        is_ready
    }

    /// Sees for up to `patience` that the sockets are read, for tasks that cannot lead.
    pub(crate) fn attend(&self, patience: Duration) {
        let mut state = lock(&self.state);
        if state.leader.is_some() {
            drop(state);
            return thread::sleep(patience);
        }
        state = self.lead(state, None, patience);
        self.leave(state);
    }

    /// Takes one turn as the leader, sleeping for up to `patience` or until the call that it `waits_for` is
    /// ready. The lock is released meanwhile.
    pub(super) fn lead<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        waits_for: Option<Ticket>,
        patience: Duration,
    ) -> MutexGuard<'a, State> {
        let sleeps = !patience.is_zero();
        let until = if sleeps { state.next_duty() } else { Instant::ZERO };
        (state.leader, state.leaders_call) = (Some(until), waits_for);
        self.leave(state);
        let mut poller = lock(&self.poller);
        let (poll, events) = &mut *poller;
        let (timeout, spin) = match sleeps {
            true => (
                Some(until.finite().map_or(patience, |until| patience.min(until - clock::since_boot())))
                    .filter(|&timeout| timeout != Duration::MAX),
                self.busy_poll,
            ),
            false => (Some(Duration::ZERO), Duration::ZERO),
        };
        transport::wait(poll, events, timeout, spin);
        let mut state = lock(&self.state);
        self.turn(&mut state, events);
        (state.leader, state.leaders_call) = (None, None);
        state
    }

    /// Sleeps behind the leader until the thread is woken. The lock is released meanwhile.
    fn follow<'a>(&'a self, mut state: MutexGuard<'a, State>, ticket: Ticket) -> MutexGuard<'a, State> {
        let Some(slot) = state.pool.waker_of(ticket) else { return state };
        *slot = Some(unpark_this_thread());
        let place = state.parked.insert(ticket);
        self.leave(state);
        thread::park();
        let mut state = lock(&self.state);
        state.parked.remove(place);
        if state.pool.waker_of(ticket).and_then(Option::take).is_none() {
            // Where there are tasks, not every waker is counted.
            state.woken = state.woken.saturating_sub(1);
        }
        state
    }
}
