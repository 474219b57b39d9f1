//! A whole client as one machine: connections to many servers, deadlines, retries and failover.
//!
//! The caller of a [`Pool`] owns the sockets' I/O and nothing else. After any step it carries out
//! [`poll_action`](Pool::poll_action) and [`poll_work`](Pool::poll_work), sends what
//! [`poll_unsent`](Pool::poll_unsent) points to, wakes [`take_wakers`](Pool::take_wakers), and sleeps until
//! [`poll_timeout`](Pool::poll_timeout).
//!
//! The pool's clock must keep counting while the machine is suspended, as Linux's `CLOCK_BOOTTIME` does: it
//! decides whether a server still remembers an at-most-once call. A pool belongs to one process, since a
//! forked copy would repeat its ids.

mod balance;
mod call;
mod connect;
mod delivery;
mod evolution;
mod forwarded;
mod given_ids;
mod hedge;
mod items;
mod link;
mod observers;
mod placement;
mod retry;
mod settings;
mod traffic;
mod upload;
mod window;

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Poll, Waker};

pub use call::{Answer, Request};
use call::{Call, Name, State};
pub use connect::Action;
pub use items::Items;
use link::{Link, LinkKey};
use rpc_proto::method::{MethodInfo, MethodKind, Repeat};
use rpc_proto::wire::{ClientId, Dialect, hadoop};
use rpc_proto::{ErrorKind, Outcome, RpcError};
pub use settings::{CallIds, Options, Settings};
pub use upload::{Item, Pack, SendError};

use crate::table::Table;
use crate::transport::Address;
use crate::{Growable, Instant};

/// Names a call in a [`Pool`], until its answer is taken or it is cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// Names a connection in a [`Pool`]. The number is never used again, and is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// A client's calls and connections. It keeps your socket `X` with each connection, and closes one by
/// dropping it.
pub struct Pool<X> {
    settings: Settings,
    random: fastrand::Rng,
    now: Instant,
    client: ClientId,
    next_call: u64,
    /// Counts tickets and links.
    serial: u64,
    calls: Table<Call, Growable>,
    links: Table<Box<Link<X>>, Growable>,
    /// The links that take new calls, and the one that took the last.
    index: BTreeMap<LinkKey, LinkId>,
    recent: LinkId,
    /// The ids of the at-most-once calls that may yet be sent.
    repeatable: BTreeSet<u64>,
    given_ids: given_ids::GivenIds,
    /// The methods whose last reply was long.
    bulky: Vec<&'static MethodInfo>,
    /// The highest state id from each list of servers, under its first.
    state_ids: BTreeMap<Arc<Address>, i64>,
    balancers: balance::Balancers,
    /// What is known about the observers in each list of servers, under its first.
    observers: BTreeMap<Arc<Address>, observers::Observers>,
    delivery: delivery::Delivery,
    /// The links whose servers count on another heartbeat.
    promised: BTreeSet<LinkId>,
    /// How many of the calls are answered with items.
    streams: usize,
    /// The sending half of each call that has one, until the call ends.
    uploads: BTreeMap<Ticket, upload::Upload>,
    actions: VecDeque<Action>,
    work: VecDeque<(LinkId, crate::security::Work)>,
    unsent: VecDeque<LinkId>,
    wakers: Vec<Waker>,
    spare: Vec<u8>,
    sealed: Vec<u8>,
    late_replies: u64,
}

impl<X> Pool<X> {
    /// A pool with no connection. `client` must be random; it also seeds the jitter.
    pub fn new(mut settings: Settings, client: ClientId) -> Self {
        settings.connectors.sort_by_key(|connector| connector.level());
        let seed = u128::from_le_bytes(client);
        Self {
            settings,
            random: fastrand::Rng::with_seed((seed ^ (seed >> 64)) as u64),
            now: Instant::ZERO,
            client,
            next_call: 1,
            serial: 0,
            calls: Table::new(),
            links: Table::new(),
            index: BTreeMap::new(),
            recent: LinkId(0),
            repeatable: BTreeSet::new(),
            given_ids: Default::default(),
            bulky: Vec::new(),
            state_ids: BTreeMap::new(),
            balancers: balance::Balancers::default(),
            observers: BTreeMap::new(),
            delivery: delivery::Delivery::default(),
            promised: BTreeSet::new(),
            streams: 0,
            uploads: BTreeMap::new(),
            actions: VecDeque::new(),
            work: VecDeque::new(),
            unsent: VecDeque::new(),
            wakers: Vec::new(),
            spare: Vec::new(),
            sealed: Vec::new(),
            late_replies: 0,
        }
    }

    /// Sets the next call's id.
    pub fn with_next_id(self, next_call: u64) -> Self {
        Self { next_call: next_call.max(1), ..self }
    }

    /// Starts a call. It stays in the pool until you take its answer or cancel it.
    #[inline]
    pub fn start(&mut self, mut request: Request, now: Instant) -> Ticket {
        self.now = self.now.max(now);
        let options = &request.options;
        let deadline = self.now + options.timeout.unwrap_or(self.settings.timeout);
        let (client, id) = options.ids.map_or_else(|| self.take_id(), |ids| (ids.client, ids.call));
        if request.repeat() == Repeat::AtMostOnce && options.ids.is_none() {
            self.repeatable.insert(id);
        }
        let claimed = options
            .ids
            .filter(|_| request.is_call())
            .map_or(Ok(()), |_| self.given_ids.claim(&request, self.settings.wire));
        let server = options.servers.active.load(Relaxed);
        self.serial += 1;
        let ticket = Ticket(self.serial);
        match request.kind {
            MethodKind::Unary => {}
            MethodKind::OneWay => {
                self.delivery.start(ticket, options.servers.list.first(), request.body.len())
            }
            kind => {
                self.streams += usize::from(kind.returns_items());
                self.uploads.extend(kind.has_upload().then(|| (ticket, upload::Upload::new())));
            }
        }
        let awaits_delivery = matches!(request.name, Name::Delivery);
        let is_balanced = self.settings.balances && !awaits_delivery && !request.options.is_pinned;
        let server = if is_balanced { self.balance(&mut request) } else { server };
        let call = Call::new(request, client, id, deadline, server);
        self.calls.reserve();
        self.calls.insert(ticket.0, deadline, call);
        if self.settings.observer_reads && !self.settings.balances {
            self.begin_detour(ticket);
        }
        match claimed {
            Ok(()) if awaits_delivery => self.await_delivery(ticket),
            Ok(()) => self.place(ticket),
            Err(error) => self.end(ticket, Err(error).into()),
        }
        ticket
    }

    /// Takes a call's answer, if it has ended. The ticket is then spent.
    #[inline]
    pub fn poll_answer(&mut self, ticket: Ticket) -> Poll<Answer> {
        if self.calls.get_mut(ticket.0).is_some_and(|call| !matches!(call.state, State::Ended(_))) {
            return Poll::Pending;
        }
        Poll::Ready(match self.remove(ticket, |call| core::mem::replace(&mut call.state, State::Resting)) {
            Some(State::Ended(answer)) => answer,
            _ => Err(RpcError::new(ErrorKind::Cancelled, Outcome::Unknown)).into(),
        })
    }

    /// Refills a stream's used-up batch and gives `None`, or takes the answer that ends the stream.
    pub fn poll_items(&mut self, ticket: Ticket, batch: &mut Items) -> Poll<Option<Answer>> {
        let share = items::share(&self.settings, self.streams);
        self.calls.get_mut(ticket.0).into_iter().for_each(|call| call.awaits_opening = false);
        if let Some(Call { items: Some(arrived), state, id, window, translation, .. }) =
            self.calls.get_mut(ticket.0)
        {
            batch.refill(arrived, *window);
            batch.plan = translation.as_ref().map(|sent| sent.plan.clone());
            if let State::Framed(link_id, _) = *state
                && let Some(link) = self.links.get_mut(link_id.0)
                && let Some(credit) = batch.consumption.take_credit(window, share)
            {
                let _ = link.machine.grant(*id, credit, link.pipe.frames());
                link.mark_unsent(&mut self.unsent);
            }
        }
        if batch.is_empty() { self.poll_answer(ticket).map(Some) } else { Poll::Ready(None) }
    }

    /// Ready once a stream's handler has started it, or with the error that has ended the call before.
    pub fn poll_opened(&mut self, ticket: Ticket) -> Poll<Result<(), RpcError>> {
        let Some(call) = self.calls.get_mut(ticket.0) else { return Poll::Ready(Ok(())) };
        let opened = match (&mut call.items, &call.state) {
            (Some(items), _) => {
                items.has_begun = true;
                Poll::Ready(Ok(()))
            }
            (None, State::Ended(answer)) => Poll::Ready(answer.ended.clone()),
            _ => Poll::Pending,
        };
        call.awaits_opening = opened.is_pending();
        opened
    }

    /// Whether what was last pending for `ticket` may now be ready, or its call has ended or has items.
    pub fn is_ready(&mut self, ticket: Ticket) -> bool {
        match self.calls.get_mut(ticket.0) {
            Some(call) => matches!(call.state, State::Ended(_)) || call.has_news(),
            None => self.uploads.get(&ticket.call()).is_none_or(|upload| !upload.is_blocked),
        }
    }

    /// The waker that goes to [`take_wakers`](Self::take_wakers) when the call is next ready.
    #[inline]
    pub fn waker_of(&mut self, ticket: Ticket) -> Option<&mut Option<Waker>> {
        match self.calls.get_mut(ticket.0) {
            Some(call) => Some(&mut call.waker),
            None => self.uploads.get_mut(&ticket.call()).map(|upload| &mut upload.waker),
        }
    }

    /// Forgets a call, and tells a native server that has it. Gives whether the call may have run.
    pub fn cancel(&mut self, ticket: Ticket) -> Outcome {
        self.calls.get_mut(ticket.0).into_iter().for_each(|call| call.detour = None);
        let outcome = self.abandon(ticket);
        if self.calls.get_mut(ticket.0).is_some_and(|call| !matches!(call.state, State::Ended(_))) {
            self.end(ticket, Err(RpcError::new(ErrorKind::Cancelled, outcome)).into());
        }
        if self.remove(ticket, |call| !call.attempts.may_have_run) == Some(true) {
            outcome
        } else {
            Outcome::Unknown
        }
    }

    /// Runs the timers that are due. Hand over what the sockets have received first.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = self.now.max(now);
        while let Some((_, link)) = self.links.next_timer().filter(|&(due, _)| due <= self.now) {
            self.handle_link_timer(LinkId(link));
        }
        while let Some((_, ticket)) = self.calls.next_timer().filter(|&(due, _)| due <= self.now) {
            self.handle_call_timer(Ticket(ticket));
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) next has work.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.calls.next_due().min(self.links.next_due()).finite()
    }

    /// The wakers of the calls that have become ready.
    #[inline]
    pub fn take_wakers(&mut self) -> Vec<Waker> {
        core::mem::take(&mut self.wakers)
    }

    /// How many calls and connections there are now.
    #[inline]
    pub fn stats(&self) -> ClientStats {
        ClientStats {
            calls: self.calls.len(),
            connections: self.links.len(),
            late_replies: self.late_replies,
            lost_calls: self.delivery.lost,
        }
    }

    /// An id never repeats under one client id, or a retry cache would answer for another call.
    #[inline]
    fn take_id(&mut self) -> (ClientId, u64) {
        let last = if self.settings.wire == Dialect::Hadoop { hadoop::MAX_CALL_ID } else { u64::MAX - 1 };
        if self.next_call > last {
            self.random.fill(&mut self.client);
            self.next_call = 1;
        }
        self.next_call += 1;
        (self.client, self.next_call - 1)
    }

    /// Ends a call that is on no link.
    #[inline]
    fn end(&mut self, ticket: Ticket, answer: Answer) {
        let Some(call) = self.calls.get_mut(ticket.0) else { return };
        if call.attempts.is_probe {
            return self.end_probe(ticket, &answer);
        }
        if call.hedge.is_some() {
            return self.end_hedged(ticket, answer).map_or((), |answer| self.end(ticket, answer));
        }
        if let Some(detour) = call.detour.take() {
            return self.end_step(ticket, detour, answer);
        }
        if call.request.repeat() == Repeat::AtMostOnce && call.request.options.ids.is_none() {
            self.repeatable.remove(&call.id);
        }
        call.request.body.recycle();
        call.translation.iter_mut().for_each(|translation| drop(translation.body.recycle()));
        let has_failed_to_send = call.request.kind == MethodKind::OneWay && answer.ended.is_err();
        if call.request.kind.has_upload() {
            self.wakers.extend(self.uploads.remove(&ticket).and_then(|upload| upload.waker));
        }
        call.state = State::Ended(answer);
        call.attempts.in_flight = None;
        self.wakers.extend(call.waker.take());
        self.calls.set_timer(ticket.0, Instant::NEVER);
        if has_failed_to_send {
            self.settle_delivery(ticket);
        }
    }

    /// Enters a call that is on no link yet.
    #[inline]
    fn insert(&mut self, call: Call) -> Ticket {
        self.serial += 1;
        self.calls.reserve();
        self.calls.insert(self.serial, call.deadline, call);
        Ticket(self.serial)
    }

    /// Forgets a call that has ended, and gives what `take` takes from it.
    #[inline]
    fn remove<T>(&mut self, ticket: Ticket, take: impl FnOnce(&mut Call) -> T) -> Option<T> {
        let taken = self.calls.remove_with(ticket.0, |call| {
            let call = call.as_mut()?;
            self.streams -= usize::from(call.request.kind.returns_items());
            Some(take(call))
        });
        self.calls.shrink_if_sparse();
        taken?
    }
}

/// A client's counts at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientStats {
    /// The calls that have started and whose answers have not been taken, with the pool's own probes and copies.
    pub calls: usize,
    /// The connections that are open or opening.
    pub connections: usize,
    /// How many replies have come for calls that had ended.
    pub late_replies: u64,
    /// How many one-way calls succeeded, and then lost their connection before they were acknowledged.
    pub lost_calls: u64,
}
