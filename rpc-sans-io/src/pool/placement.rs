//! Puts calls on links, takes them off again, and carries out the retry policy.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use rpc_proto::method::MethodKind;
use rpc_proto::wire::Dialect;
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::balance::{InFlight, Replica};
use super::call::{Call, Name, State};
use super::link::{Link, LinkKey, Phase};
use super::retry::Retry;
use super::{Answer, LinkId, Pool, Ticket};
use crate::Instant;

/// From this size a message goes on a connection of its own.
pub(super) const BULK: usize = 128 << 10;
/// How long a call waits for one server's connection before it tries the next server's as well.
const HOP_AFTER: Duration = Duration::from_millis(250);

impl<X> Pool<X> {
    /// Queues a resting call on the link to its server.
    #[inline]
    pub(super) fn place(&mut self, ticket: Ticket) {
        let Some(call) = self.calls.get_mut(ticket.0) else { return };
        let (request, options) = (&call.request, &*call.request.options);
        let Some(address) = options.servers.list.get(call.attempts.server) else {
            let error = RpcError::new(ErrorKind::Unreachable, Outcome::NotRun)
                .because("the list of servers is empty");
            return self.end(ticket, Err(error).into());
        };
        let is_bulk = match request.kind {
            _ if self.settings.wire == Dialect::Line => false,
            MethodKind::Unary => {
                request.body.len() >= BULK
                    || request
                        .info()
                        .is_some_and(|info| self.bulky.iter().any(|&bulky| core::ptr::eq(info, bulky)))
            }
            MethodKind::OneWay => self.delivery.is_bulk(ticket),
            MethodKind::Stream | MethodKind::Upload | MethodKind::TwoWay => false,
        };
        let ip = call.replica().and_then(|replica| replica.ip);
        let fits = |key: &LinkKey| {
            (key.lane, key.is_bulk, &key.client, &key.address)
                == (options.lane, is_bulk, &call.client, address)
                && (&key.user, &key.real_user, &key.protocol)
                    == (&options.user, &options.real_user, &options.protocol)
                && key.ip == ip
                && key.requires_user == options.requires_user()
        };
        if !self.links.get_mut(self.recent.0).is_some_and(|link| fits(&link.key)) {
            let mut key = LinkKey {
                lane: options.lane,
                is_bulk,
                client: call.client,
                address: address.clone(),
                ip,
                user: options.user.clone(),
                requires_user: options.requires_user(),
                real_user: options.real_user.clone(),
                protocol: options.protocol.clone(),
            };
            if self.settings.wire == Dialect::Line {
                key = LinkKey {
                    lane: 0,
                    client: self.client,
                    user: None,
                    requires_user: false,
                    real_user: None,
                    protocol: None,
                    ..key
                };
            }
            self.recent = match self.index.get(&key) {
                Some(&link) => link,
                None => {
                    let protocol = options.protocol.as_deref().unwrap_or(request.names().0).into();
                    self.open_link(key, protocol)
                }
            };
        }
        self.enqueue(ticket, self.recent);
    }

    #[inline]
    fn enqueue(&mut self, ticket: Ticket, id: LinkId) {
        let (Some(call), Some(link)) = (self.calls.get_mut(ticket.0), self.links.get_mut(id.0)) else {
            return;
        };
        call.state = State::Queued(id);
        call.attempts.placed_at = self.now;
        call.attempts.in_flight = call.replica().map(InFlight::new);
        link.queue.push_back(ticket);
        link.queued += 1;
        link.last_used = self.now;
        if call.request.kind != MethodKind::OneWay || link.is_acknowledged() {
            link.silent_since = link.silent_since.min(self.now);
        }
        link.mark_unsent(&mut self.unsent);
        if call.has_choice() {
            let is_proven = link.is_proven(self.settings.wire);
            let patience = if is_proven { call.attempt_limit(&self.settings) / 2 } else { HOP_AFTER };
            let due = call.deadline.min(self.now + patience.max(Duration::from_millis(1)));
            self.calls.set_timer(ticket.0, due);
        }
    }

    /// Withdraws a call that is given up. Calls shorter than the pings' patience would never find a dead
    /// server, and Hadoop's servers answer no pings, so a link that has been silent for long goes too.
    pub(super) fn abandon(&mut self, ticket: Ticket) -> Outcome {
        let id = self.calls.get_mut(ticket.0).and_then(|call| call.link());
        let outcome = self.withdraw(ticket);
        if let Some(link) = id.and_then(|id| self.links.get_mut(id.0))
            && matches!(link.phase, Phase::Greeting | Phase::Open)
            && link.silent_since + self.settings.dead_after <= self.now
            && self.settings.wire != Dialect::Line
        {
            let error = RpcError::new(ErrorKind::ConnectionLost, Outcome::NotRun)
                .because(format_args!("{}: the server does not answer", link.key.address));
            let id = link.id;
            self.calls.get_mut(ticket.0).into_iter().for_each(|call| call.move_on(self.now));
            self.drain(id, &error);
        }
        outcome
    }

    /// Hadoop's wire has no deadline and no cancel: only the end of the connection tells the server that a
    /// call was given up. So the link closes once its other calls have ended, and new calls take a new one.
    fn leave_after_timeout(&mut self, id: LinkId) {
        let is_in_use = |link: &Link<X>| matches!(link.phase, Phase::Greeting | Phase::Open);
        let closing = RpcError::new(ErrorKind::Closing, Outcome::NotRun);
        // Queued calls would each lose a retry, and a server that does not read would only get more connections.
        if self
            .links
            .get_mut(id.0)
            .is_some_and(|link| is_in_use(link) && link.queued + link.pipe.unsent() == 0)
        {
            self.drain(id, &closing);
        }
        // A blocking caller may not run the link's timer for a long time.
        if self.links.get_mut(id.0).is_some_and(|link| link.is_drained()) {
            self.close_link(id, closing);
        }
    }

    /// Takes a call off its link. Gives whether this attempt may have run.
    fn withdraw(&mut self, ticket: Ticket) -> Outcome {
        let Some(call) = self.calls.get_mut(ticket.0) else { return Outcome::Unknown };
        let (id, position) = match call.state {
            State::Resting => return Outcome::NotRun,
            State::Ended(_) => return Outcome::Unknown,
            State::Queued(id) => (id, None),
            State::Framed(id, position) => (id, Some(position)),
        };
        call.state = State::Resting;
        let Some(link) = self.links.get_mut(id.0) else { return Outcome::Unknown };
        if position.is_some() {
            // The frame is sent in any case, or the ones behind it would make no sense.
            if call.request.kind == MethodKind::OneWay {
                link.one_ways.retain(|&(_, one_way)| one_way != ticket);
            } else if link.machine.cancel(call.id, link.pipe.frames()).is_some() {
                link.usage.remove(call.request.kind, call.cost.into());
            }
            link.mark_unsent(&mut self.unsent);
            return Outcome::Unknown;
        }
        link.queued -= 1;
        if link.queued > 0 {
            // The calls behind it may have waited only for it.
            link.mark_unsent(&mut self.unsent);
        }
        if link.queue.len() > 2 * link.queued + 32 {
            link.queue
                .retain(|ticket| self.calls.get_mut(ticket.0).is_some_and(|call| call.is_queued_on(id)));
        }
        Outcome::NotRun
    }

    pub(super) fn handle_call_timer(&mut self, ticket: Ticket) {
        let Some(call) = self.calls.get_mut(ticket.0) else { return };
        let deadline = call.deadline;
        let id = call.link();
        let link = id.and_then(|id| self.links.get_mut(id.0));
        let is_queued = matches!(call.state, State::Queued(_));
        let is_connecting =
            is_queued && link.as_ref().is_some_and(|link| !link.is_proven(self.settings.wire));
        let address = link.map(|link| link.key.address.clone());
        self.calls.set_timer(ticket.0, deadline);
        if deadline <= self.now {
            let outcome = self.abandon(ticket);
            if let Some(id) = id.filter(|_| !is_queued && self.settings.wire == Dialect::Hadoop) {
                self.leave_after_timeout(id);
            }
            let Some(call) = self.calls.get_mut(ticket.0) else { return };
            if matches!(call.request.name, Name::Delivery) {
                let error = RpcError::new(ErrorKind::TimedOut, Outcome::Unknown);
                return self.end(ticket, Err(error.because("one-way calls are not yet acknowledged")).into());
            }
            let doing = match (is_connecting, is_queued) {
                (true, _) => "still connecting to",
                (_, true) => "still waiting to write to",
                _ => "waiting for",
            };
            let error = call.attempts.timed_out(outcome, doing, address.as_deref());
            self.end(ticket, Err(error).into());
        } else if address.is_none() {
            self.place(ticket);
        } else if is_connecting {
            self.hop(ticket);
        } else if let Some(id) = id {
            self.check_attempt(ticket, id);
        }
    }

    /// Moves a call that has not been framed to the next server.
    pub(super) fn hop(&mut self, ticket: Ticket) {
        self.withdraw(ticket);
        self.calls.get_mut(ticket.0).into_iter().for_each(|call| call.move_on(self.now));
        self.place(ticket);
    }

    /// Sends a call that has left its link again, or ends it. Calls that fail together share a `jitter`,
    /// so that they come back together and open one connection.
    pub(super) fn retry(&mut self, ticket: Ticket, mut answer: Answer, jitter: f32) {
        self.cancel_copy(ticket);
        let Some(call) = self.calls.get_mut(ticket.0) else { return };
        let Err(error) = answer.ended else { return self.end(ticket, answer) };
        call.state = State::Resting;
        call.attempts.in_flight = None;
        // A stream whose handler declined it before any item has not begun.
        let is_declined = matches!(error.kind(), ErrorKind::Standby | ErrorKind::Retriable)
            && self.uploads.get_mut(&ticket).is_none_or(|upload| upload.rewind());
        if call.items.take_if(|items| is_declined && !items.has_begun).is_some()
            && call.request.options.timeout.is_none()
        {
            call.deadline = self.now + self.settings.timeout;
        }
        let is_busy = error.kind() == ErrorKind::Busy;
        let verdict = match call.items {
            // Items may be with the consumer already.
            Some(_) if error.outcome() == Outcome::NotRun => Err(error.with_outcome(Outcome::Unknown)),
            Some(_) => Err(error),
            None if call.detour.as_ref().is_some_and(|detour| detour.is_single_attempt()) => Err(error),
            None if call.has_choice()
                && call.request.info().is_some()
                && call.attempts.tries_another_release(&error, &self.settings) =>
            {
                // The server works, so other calls stay with it.
                call.attempts.server = call.next_server();
                Ok(Retry { moves_on: false, delay: Duration::ZERO })
            }
            None => call.attempts.judge(error, &call.request, &self.settings, self.now, jitter),
        };
        match verdict {
            Err(error) => {
                answer.ended = Err(error);
                self.end(ticket, answer);
            }
            Ok(retry) => {
                if retry.moves_on {
                    call.move_on(self.now);
                } else if is_busy && call.replica().is_some() && call.has_choice() {
                    // A busy replica works, so later calls may still choose it.
                    call.attempts.server = call.next_server();
                }
                let due = call.deadline.min(self.now + retry.delay);
                self.calls.set_timer(ticket.0, due);
            }
        }
    }

    pub(super) fn jitter(&mut self) -> f32 {
        0.5 + self.random.f32()
    }
}

impl Call {
    fn link(&self) -> Option<LinkId> {
        if let State::Queued(id) | State::Framed(id, _) = self.state { Some(id) } else { None }
    }

    pub(super) fn is_queued_on(&self, link: LinkId) -> bool {
        matches!(self.state, State::Queued(id) if id == link)
    }

    /// What a balancer knows of the server that it is trying.
    #[inline]
    pub(super) fn replica(&self) -> Option<&Arc<Replica>> {
        self.request.options.servers.replicas.get(self.attempts.server)
    }

    /// Whether another server could take the call.
    #[inline]
    pub(super) fn has_choice(&self) -> bool {
        self.request.options.servers.list.len() > 1 && !self.attempts.is_pinned()
    }

    /// The next server of its list that has no other copy of it: if there is one, a replica that works.
    pub(super) fn next_server(&self) -> usize {
        let (len, own) = (self.request.options.servers.list.len(), self.attempts.server);
        let is_free =
            |server: &usize| self.hedge.as_ref().is_none_or(|hedge| !hedge.occupied.contains(server));
        let mut others = (1..len).map(|step| (own + step) % len).filter(is_free);
        let works = |&server: &usize| {
            self.request.options.servers.replicas.get(server).is_none_or(|it| !it.has_failed())
        };
        others.clone().find(works).or_else(|| others.next()).unwrap_or(own)
    }

    /// Turns to the next server, and spares later calls the one that it leaves.
    fn move_on(&mut self, now: Instant) {
        self.replica().into_iter().for_each(|replica| replica.note_failure(now));
        let (servers, next) = (&self.request.options.servers, self.next_server());
        let _ = servers.active.compare_exchange(self.attempts.server, next, Relaxed, Relaxed);
        self.attempts.server = next;
    }
}
