//! A pool and its sockets behind one lock. Whoever holds the lock moves bytes for every call.
//!
//! At most one thread, the *leader*, waits on the sockets and runs the timers. Other threads that wait for a
//! call are *followers*, and sleep. An async client's driver is the leader for good.
//!
//! Invariants, which hold whenever the lock is free. [`Engine::settle`] restores them, and `tests/models` checks
//! that no thread or call is left waiting.
//!
//! - If a follower sleeps, there is a leader or `woken > 0`. A woken thread that leads no further passes the duty
//!   on when it leaves.
//! - `woken` counts the threads whose wakers have been taken from the pool, and that have not taken the lock
//!   since. Those still in `to_wake` are woken by the others, as each leaves.
//! - If a write is owed (`owes_flush`), then `woken > 0`, and the last of those writes.
//! - A task may never be polled again, so only the driver counts tasks in `woken`, and it stops counting them
//!   after [`TASK_PATIENCE`]. Once a blocking client has tasks, as it does when it offers services, it wakes everybody
//!   at once and counts only heirs. `woken` may then be too low, which costs a write or a wake-up and loses none.
//! - The leader's wait ends no later than the pool's next timer, and at once when its own call is ready.
//!   Whoever makes either earlier wakes the poller, and sets `leader` to zero so that nobody does so again.
//!
//! A forked child must neither lock nor drop an engine that it has inherited: see [`Engine::is_inherited`].

mod io;
mod sending;
mod unattended;
mod waiting;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use mio::{Events, Registry, Token};
use rpc_sans_io::pool::{ClientStats, LinkId, Options, Pool, Request, Settings, Ticket};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{Instant, Interceptor, Outcome};
pub(crate) use sending::Gathered;
use slab::Slab;

use crate::clock;
use crate::fork::Process;
use crate::transport::{Socket, wait};

/// No link has this number.
const WAKE: Token = Token(0);
/// Sockets that nobody has looked at for this long may have been closed by their servers.
const STALE_AFTER: Duration = Duration::from_micros(500);
/// A poller's timeout stands still while the machine is suspended, so a leader that is this late may go on
/// sleeping past the deadlines of new calls.
const OVERDUE_AFTER: Duration = Duration::from_millis(10);
/// Gathered calls are written once they are half of all calls, so that the server works on one half while
/// the client makes the other; but never fewer or more than this.
const GATHERED: (usize, usize) = (32, 1024);
/// How many threads each one wakes. Passing the duty on keeps every core busy, and waking a thread costs
/// several times more when its core has gone idle.
const FAN_OUT: usize = 2;
/// How often a thread that finds a lock held lets others run before it sleeps. The lock is held briefly, so
/// with many threads on one client a few yields cost less than a sleep and a wake-up.
const YIELDS_BEFORE_SLEEP: usize = 8;
/// How often it first spins, twice as long each time, in case the holder is running on another core.
const SPINS_BEFORE_YIELD: usize = 3;
/// How long calls wait for woken tasks that may never be polled.
const TASK_PATIENCE: Duration = Duration::from_micros(500);

/// How long a task that has yielded before its call was written has to come back, before the driver writes it.
const YIELD_PATIENCE: Duration = Duration::from_millis(1);

/// Opens a connection in the user's own way. It may block.
pub(crate) type Dialer = dyn Fn(&Address) -> std::io::Result<Socket> + Send + Sync;

/// Interrupts the leader's wait.
struct Alarm {
    waker: mio::Waker,
    /// The links whose transports have become ready, and that no poller watches. A link is added before the
    /// waker is woken, and the leader takes them after each wait.
    ready: Mutex<Vec<LinkId>>,
}

/// What all the handles of one client share.
pub struct Engine {
    pub(crate) wire: Dialect,
    pub(crate) decode_limit: Option<usize>,
    pub(crate) interceptors: Vec<Box<dyn Interceptor>>,
    dialer: Option<Arc<Dialer>>,
    dead_after: Duration,
    busy_poll: Duration,
    owner: Process,
    /// Shows a server that an offer of services comes from this client.
    pub(crate) secret: [u8; 16],
    /// The locks are `std`'s, which share nothing. `parking_lot`'s share a table with locks of its own, and a
    /// fork can leave one of those held for ever, to hang a client that the child makes.
    state: Mutex<State>,
    /// Held by the leader.
    poller: Mutex<(mio::Poll, Events)>,
    registry: Registry,
    alarm: Arc<Alarm>,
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
    /// How many threads or tasks have calls that are ready, and have not run yet. The last of them writes
    /// for all.
    woken: usize,
    /// Whether a task may be among those who wait. Only a driver then counts any in `woken`.
    has_tasks: bool,
    /// Those of the threads that nobody has woken yet.
    to_wake: VecDeque<Waker>,
    /// When a driver stops waiting for woken tasks, and how many have not run in all the time until then.
    patience: (Instant, usize),
    owes_flush: bool,
    /// The calls that have started since the last write.
    gathered: usize,
    /// Whether a task has yielded since the driver's last turn, leaving its call unwritten.
    has_yielded: bool,
    /// The links that could not write all that they have.
    backlogged: BTreeSet<LinkId>,
    /// The senders whose items have gathered since the last write.
    gathering: BTreeMap<Ticket, Gathered>,
    /// Whether a thread is writing for callers who do not wait.
    has_writer: bool,
    /// All the bytes ever written.
    written: u64,
}

impl Engine {
    pub(crate) fn new(
        settings: Settings,
        interceptors: Vec<Box<dyn Interceptor>>,
        dialer: Option<Arc<Dialer>>,
        busy_poll: Duration,
    ) -> std::io::Result<Arc<Self>> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(std::io::Error::other)?;
        let poll = mio::Poll::new()?;
        let registry = poll.registry().try_clone()?;
        let alarm = Arc::new(Alarm { waker: mio::Waker::new(&registry, WAKE)?, ready: Mutex::default() });
        let Settings { wire, decode_limit, dead_after, .. } = settings;
        let state = State {
            pool: Pool::new(settings, rpc_sans_io::callback::client_id(&secret)),
            leader: None,
            leaders_call: None,
            last_turn: Instant::ZERO,
            unread: Vec::new(),
            parked: Slab::new(),
            woken: 0,
            has_tasks: false,
            to_wake: VecDeque::new(),
            patience: (Instant::ZERO, 0),
            owes_flush: false,
            gathered: 0,
            has_yielded: false,
            backlogged: BTreeSet::new(),
            gathering: BTreeMap::new(),
            has_writer: false,
            written: 0,
        };
        Ok(Arc::new_cyclic(|this| Self {
            wire,
            decode_limit,
            interceptors,
            dialer,
            dead_after,
            busy_poll,
            owner: Process::current(),
            secret,
            state: Mutex::new(state),
            poller: Mutex::new((poll, Events::with_capacity(1024))),
            registry,
            alarm,
            this: this.clone(),
            driver: OnceLock::new(),
        }))
    }

    /// Whether this process was forked from the one that made the engine. The ids, the sockets and the poller
    /// are then the parent's, and a thread that does not exist here may hold the lock.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        !self.owner.is_current()
    }

    /// Keeps an inherited engine from ever being dropped, which would take its driver off the parent's poller
    /// and release the parent's serial port. Whatever holds an engine calls this when it is dropped.
    #[inline]
    pub(crate) fn leak_if_inherited(self: &Arc<Self>) {
        if self.is_inherited() {
            std::mem::forget(self.clone());
        }
    }

    /// Starts a call, and if `sends` sees that it is written. Also gives whether others may be about to
    /// start, with nobody bound to write for them.
    #[inline]
    pub(crate) fn start(&self, request: Request, sends: bool) -> (Ticket, bool) {
        let now = clock::since_boot();
        let mut state = self.lock_fresh(now);
        let ticket = state.pool.start(request, now);
        let calls = state.pool.stats().calls;
        state.gathered += 1;
        if state.gathered >= (calls / 2).clamp(GATHERED.0, GATHERED.1) {
            self.transmit_all(&mut state);
        }
        let may_have_company = calls > 1 && state.woken == 0;
        state.owes_flush |= sends;
        if sends && state.leader.is_none() && self.open_links(&mut state) {
            // A nearby server has accepted by now, and the call need not wait for somebody to wait.
            state = self.lead(state, None, Duration::ZERO);
        }
        if sends {
            self.leave_for_good(state);
        } else {
            if may_have_company && self.driver.get().is_some() {
                self.expect_yield(&mut state, now);
            }
            self.leave(state);
        }
        (ticket, may_have_company)
    }

    /// Takes the lock, and first looks at the sockets if nobody has for a while.
    #[inline]
    fn lock_fresh(&self, now: Instant) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        if state.leader.is_none() && now - state.last_turn > STALE_AFTER {
            state = self.lead(state, None, Duration::ZERO);
        } else if state.leader.is_some_and(|until| until != Instant::ZERO && now - until > OVERDUE_AFTER) {
            self.wake_leader(&mut state);
        }
        state
    }

    /// Runs `take` on the pool. If that is pending, `waker` is woken when the call is next ready.
    pub(crate) fn poll<T>(
        &self,
        ticket: Ticket,
        (waker, has_waited): (&Waker, bool),
        take: impl FnOnce(&mut Pool<Socket>) -> Poll<T>,
        flushes: bool,
    ) -> Poll<T> {
        let mut state = lock(&self.state);
        state.has_tasks = true;
        state.count_off(ticket, has_waited);
        let taken = take(&mut state.pool);
        if let Some(slot) = state.pool.waker_of(ticket).filter(|_| taken.is_pending()) {
            *slot = Some(slot.take().filter(|old| old.will_wake(waker)).unwrap_or_else(|| waker.clone()));
        }
        state.owes_flush |= flushes || taken.is_pending();
        self.leave(state);
        taken
    }

    pub(crate) fn cancel(&self, ticket: Ticket, has_waited: bool) -> Outcome {
        let mut state = lock(&self.state);
        state.count_off(ticket, has_waited);
        let outcome = state.pool.cancel(ticket);
        state.owes_flush = true;
        self.leave(state);
        outcome
    }

    pub(crate) fn flush(&self) {
        if self.is_inherited() {
            return;
        }
        let mut state = lock(&self.state);
        state.owes_flush = true;
        self.leave_for_good(state);
    }

    pub(crate) fn replace_servers(&self, options: &Options, servers: Vec<Address>) -> bool {
        // An inherited client makes no call, whatever its list is.
        self.is_inherited() || lock(&self.state).pool.replace_servers(options, servers)
    }

    pub(crate) fn close_lane(&self, lane: u32) {
        if self.is_inherited() {
            return;
        }
        let (now, mut state) = (clock::since_boot(), lock(&self.state));
        state.pool.close_lane(lane, now);
        self.leave(state);
    }

    pub(crate) fn stats(&self) -> ClientStats {
        if self.is_inherited() { ClientStats::default() } else { lock(&self.state).pool.stats() }
    }

    /// What becomes readable when a driver has work.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Makes `driver` the leader for good. It must call [`drive`](Self::drive).
    pub fn set_driver(&self, driver: impl FnOnce() -> Box<dyn Any + Send + Sync>) {
        let mut state = lock(&self.state);
        (state.leader, state.has_tasks) = (Some(Instant::NEVER), true);
        drop(state);
        self.driver.get_or_init(driver);
    }

    /// Does a driver's work, after waiting up to `patience` for some. Gives when to call it again.
    pub fn drive(&self, patience: Duration) -> Instant {
        let mut poller = lock(&self.poller);
        let (poll, events) = &mut *poller;
        wait(poll, events, Some(patience), Duration::ZERO);
        let mut state = lock(&self.state);
        self.turn(&mut state, events);
        let now = state.last_turn;
        if now >= state.patience.0 {
            state.woken -= state.patience.1.min(state.woken);
            state.patience = (now + TASK_PATIENCE, state.woken);
            self.transmit_all(&mut state);
        } else if state.woken == 0 {
            self.transmit_all(&mut state);
        }
        let wakers = state.pool.take_wakers();
        // A lone task is not waited for, which spares one call at a time the alarm.
        if state.woken + wakers.len() > 1 {
            state.woken += wakers.len();
        }
        // An alarm that is set too early costs less than setting it for every call.
        let pending = state.leader.filter(|&at| at > now).unwrap_or(Instant::NEVER);
        let pending =
            if std::mem::take(&mut state.has_yielded) { pending.min(now + YIELD_PATIENCE) } else { pending };
        let due = match events.iter().count() == events.capacity() {
            true => Instant::ZERO,
            false if state.woken > 0 => pending.min(state.next_duty()).min(state.patience.0),
            false => pending.min(state.next_duty()),
        };
        state.leader = Some(due);
        drop((poller, state));
        wakers.into_iter().for_each(Waker::wake);
        due
    }

    /// Gives up the lock, leaving no duty without somebody to do it.
    #[inline]
    fn leave(&self, mut state: MutexGuard<'_, State>) {
        let wakers = self.settle(&mut state);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Like [`leave`](Self::leave), for a caller who may not be back soon.
    #[inline]
    fn leave_for_good(&self, mut state: MutexGuard<'_, State>) {
        let wakers = self.settle(&mut state);
        self.ensure_written(&mut state);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Has the driver take a turn soon, in case a task that is about to yield is never polled again. While
    /// tasks keep yielding the driver keeps its own timer that short, so that this costs no system call.
    fn expect_yield(&self, state: &mut State, now: Instant) {
        state.has_yielded = true;
        if state.leader.is_some_and(|until| until > now + YIELD_PATIENCE) {
            self.wake_leader(state);
        }
    }

    /// Writes what is owed, and gives those who must be woken.
    #[inline]
    fn settle(&self, state: &mut State) -> Vec<Waker> {
        self.collect_woken(state);
        if state.leader.is_none() && state.parked.is_empty() {
            state.owes_flush |= state.pool.rest();
        }
        if state.woken == 0 && std::mem::take(&mut state.owes_flush) {
            self.transmit_all(state);
            self.collect_woken(state);
        }
        let is_leader_done = state.leaders_call.is_some_and(|ticket| state.pool.is_ready(ticket));
        let due = if is_leader_done { Instant::ZERO } else { state.next_duty() };
        match state.leader {
            Some(until) if due < until => self.wake_leader(state),
            None if state.woken == 0 && !state.parked.is_empty() => {
                let heir =
                    state.parked.iter().next().and_then(|(_, &ticket)| state.pool.waker_of(ticket)?.take());
                state.woken += usize::from(heir.is_some());
                state.to_wake.extend(heir);
            }
            _ => {}
        }
        match state.to_wake.len() {
            0 => Vec::new(),
            _ if state.has_tasks => state.to_wake.drain(..).collect(),
            waiting => state.to_wake.drain(..waiting.min(FAN_OUT)).collect(),
        }
    }

    fn wake_leader(&self, state: &mut State) {
        state.leader = Some(Instant::ZERO);
        self.alarm.waker.wake().expect("cannot wake the client's poller");
    }

    /// Only a driver counts tasks as woken, since only it can limit the wait for them.
    #[inline]
    fn collect_woken(&self, state: &mut State) {
        let wakers = state.pool.take_wakers();
        if !wakers.is_empty() {
            state.woken += if state.has_tasks { 0 } else { wakers.len() };
            state.to_wake.extend(wakers);
        }
    }
}

/// Takes a lock even if a thread has panicked under it, so that one call's panic does not spread to all.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // The error of a poisoned lock holds its guard, so it must be dropped before the next try.
    mutex.try_lock().ok().unwrap_or_else(|| lock_contended(mutex))
}

#[cold]
fn lock_contended<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    for round in 0..SPINS_BEFORE_YIELD + YIELDS_BEFORE_SLEEP {
        match round < SPINS_BEFORE_YIELD {
            true => (0..4 << round).for_each(|_| std::hint::spin_loop()),
            false => std::thread::yield_now(),
        }
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    /// Notes that a call's task has run, if it was woken.
    #[inline]
    fn count_off(&mut self, ticket: Ticket, has_waited: bool) {
        if has_waited && self.pool.is_ready(ticket) {
            self.woken = self.woken.saturating_sub(1);
            self.patience.1 = self.patience.1.min(self.woken);
        }
    }

    #[inline]
    fn next_duty(&self) -> Instant {
        if self.unread.is_empty() {
            self.pool.poll_timeout().unwrap_or(Instant::NEVER)
        } else {
            Instant::ZERO
        }
    }
}
