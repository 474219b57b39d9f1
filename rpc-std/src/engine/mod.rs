//! A pool and its sockets behind one lock. Whoever holds the lock moves bytes for every call.

mod io;
mod waiting;

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use mio::{Events, Registry, Token};
use parking_lot::{Mutex, MutexGuard};
use rpc_sans_io::pool::{ClientStats, LinkId, Pool, Request, Settings, Ticket};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{Instant, Interceptor, Outcome};
use slab::Slab;

use crate::clock;
use crate::line::port::Port;
use crate::socket::Socket;

/// No link has this number.
const WAKE: Token = Token(0);
/// Sockets that nobody has looked at for this long may have been closed by their servers.
const STALE_AFTER: Duration = Duration::from_micros(500);

/// What all the handles of one client share.
pub struct Engine {
    pub(crate) wire: Dialect,
    pub(crate) interceptors: Vec<Box<dyn Interceptor>>,
    /// The stream that the user has supplied, and the address that stands for it.
    pub(crate) supplied: OnceLock<(Address, Port)>,
    busy_poll: Duration,
    state: Mutex<State>,
    /// Held by the leader.
    poller: Mutex<(mio::Poll, Events)>,
    registry: Registry,
    alarm: mio::Waker,
    this: Weak<Self>,
    /// The task that leads an async client for good. It ends with the engine.
    driver: OnceLock<Box<dyn Any + Send + Sync>>,
}

struct State {
    pool: Pool<Socket>,
    /// While somebody waits on the sockets for everybody: when they will stop.
    leader: Option<Instant>,
    /// The call of a leader that sleeps. Another thread may end it, by a write or a failed look-up.
    leaders_call: Option<Ticket>,
    last_turn: Instant,
    /// The links that have more to read, and whether their stream may have ended.
    unread: Vec<(LinkId, bool)>,
    /// The calls whose threads sleep behind the leader.
    parked: Slab<Ticket>,
    /// How many threads have been woken and have not run yet. The last of them writes for all.
    woken: usize,
    owes_flush: bool,
}

impl Engine {
    pub(crate) fn new(
        settings: Settings,
        interceptors: Vec<Box<dyn Interceptor>>,
        busy_poll: Duration,
    ) -> std::io::Result<Arc<Self>> {
        let mut client = [0; 16];
        getrandom::fill(&mut client).map_err(std::io::Error::other)?;
        let poll = mio::Poll::new()?;
        let (registry, alarm) = (poll.registry().try_clone()?, mio::Waker::new(poll.registry(), WAKE)?);
        let wire = settings.wire;
        let state = State {
            pool: Pool::new(settings, client),
            leader: None,
            leaders_call: None,
            last_turn: Instant::ZERO,
            unread: Vec::new(),
            parked: Slab::new(),
            woken: 0,
            owes_flush: false,
        };
        Ok(Arc::new_cyclic(|this| Self {
            wire,
            interceptors,
            supplied: OnceLock::new(),
            busy_poll,
            state: Mutex::new(state),
            poller: Mutex::new((poll, Events::with_capacity(1024))),
            registry,
            alarm,
            this: this.clone(),
            driver: OnceLock::new(),
        }))
    }

    /// Starts a call, and if `sends` sees that it is written. Also gives whether it is the only one.
    #[inline]
    pub(crate) fn start(&self, request: Request, sends: bool) -> (Ticket, bool) {
        let now = clock::now();
        let mut state = self.state.lock();
        if state.leader.is_none() && now - state.last_turn > STALE_AFTER {
            self.lead(&mut state, None);
        }
        let ticket = state.pool.start(request, now);
        let is_alone = state.pool.stats().calls == 1;
        state.owes_flush |= sends;
        if sends && state.leader.is_none() && self.open_links(&mut state) {
            // A nearby server has accepted by now, and the call need not wait for somebody to wait.
            self.lead(&mut state, None);
        }
        self.leave(state);
        (ticket, is_alone)
    }

    /// Runs `take` on the pool. If that is pending, `waker` is woken when the call is next ready.
    pub(crate) fn poll<T>(
        &self,
        ticket: Ticket,
        waker: &Waker,
        take: impl FnOnce(&mut Pool<Socket>) -> Poll<T>,
        flushes: bool,
    ) -> Poll<T> {
        let mut state = self.state.lock();
        let taken = take(&mut state.pool);
        if let Some(slot) = state.pool.waker_of(ticket).filter(|_| taken.is_pending()) {
            *slot = Some(slot.take().filter(|old| old.will_wake(waker)).unwrap_or_else(|| waker.clone()));
        }
        state.owes_flush |= flushes || taken.is_pending();
        self.leave(state);
        taken
    }

    pub(crate) fn cancel(&self, ticket: Ticket) -> Outcome {
        let mut state = self.state.lock();
        let outcome = state.pool.cancel(ticket);
        state.owes_flush = true;
        self.leave(state);
        outcome
    }

    pub(crate) fn flush(&self) {
        let mut state = self.state.lock();
        state.owes_flush = true;
        self.leave(state);
    }

    pub(crate) fn stats(&self) -> ClientStats {
        self.state.lock().pool.stats()
    }

    /// What becomes readable when a driver has work.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Makes `driver` the leader for good. It must call [`drive`](Self::drive).
    pub fn set_driver(&self, driver: impl FnOnce() -> Box<dyn Any + Send + Sync>) {
        self.state.lock().leader = Some(Instant::NEVER);
        self.driver.get_or_init(driver);
    }

    /// Does a driver's work, after waiting up to `patience` for some. Gives when to call it again.
    pub fn drive(&self, patience: Duration) -> Instant {
        let mut poller = self.poller.lock();
        let (poll, events) = &mut *poller;
        Socket::wait(poll, events, Some(patience), Duration::ZERO);
        let mut state = self.state.lock();
        self.turn(&mut state, events);
        self.transmit_all(&mut state);
        // An alarm that is set too early costs less than setting it for every call.
        let pending = state.leader.filter(|&at| at > clock::recent()).unwrap_or(Instant::NEVER);
        let is_busy = events.iter().count() == events.capacity();
        let due = if is_busy { Instant::ZERO } else { pending.min(state.next_duty()) };
        state.leader = Some(due);
        drop(poller);
        self.leave(state);
        due
    }

    /// Gives up the lock, leaving no duty without somebody to do it.
    #[inline]
    fn leave(&self, mut state: MutexGuard<'_, State>) {
        let wakers = self.settle(&mut state);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Writes what is owed, and gives those who must be woken.
    #[inline]
    fn settle(&self, state: &mut State) -> Vec<Waker> {
        let mut wakers = state.pool.take_wakers();
        let counts = |wakers: &Vec<Waker>| if self.driver.get().is_some() { 0 } else { wakers.len() };
        if state.woken + counts(&wakers) == 0 && std::mem::take(&mut state.owes_flush) {
            self.transmit_all(state);
            wakers.append(&mut state.pool.take_wakers());
        }
        let is_leader_done = state.leaders_call.is_some_and(|ticket| state.pool.is_ready(ticket));
        let due = if is_leader_done { Instant::ZERO } else { state.next_duty() };
        match &mut state.leader {
            Some(until) if due < *until => {
                *until = Instant::ZERO;
                self.alarm.wake().expect("cannot wake the client's poller");
            }
            None if state.woken + wakers.len() == 0 => {
                let heir =
                    state.parked.iter().next().and_then(|(_, &ticket)| state.pool.waker_of(ticket)?.take());
                wakers.extend(heir);
            }
            _ => {}
        }
        state.woken += counts(&wakers);
        wakers
    }
}

impl State {
    #[inline]
    fn next_duty(&self) -> Instant {
        if self.unread.is_empty() {
            self.pool.poll_timeout().unwrap_or(Instant::NEVER)
        } else {
            Instant::ZERO
        }
    }
}
