//! A link's bytes: queued calls become frames as the socket takes them, and replies become answers.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use rpc_proto::method::{MethodKind, Repeat};
use rpc_proto::wire::{CallHeader, Dialect, Once, Target, Window};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::call::{Call, Payload, State};
use super::evolution::QUESTION;
use super::hedge::Silence;
use super::link::{Link, Phase};
use super::placement::BULK;
use super::retry::Memory;
use super::{Answer, Items, LinkId, Pool, Settings, Ticket, items};
use crate::Instant;
use crate::client::Event;
use crate::stream::Consumption;
use crate::transport::{Body, LARGE};

/// Calls are framed only this far ahead of the socket. Those behind can still be withdrawn as not run.
pub(super) const FRAMED_AHEAD: usize = 64 << 10;
/// How many places an empty queue keeps.
const KEPT_QUEUE: usize = 4096;

impl<X> Pool<X> {
    /// The next link that may have bytes to send. Leaving these for a moment lets one write carry more.
    #[inline]
    pub fn poll_unsent(&mut self) -> Option<LinkId> {
        let id = self.unsent.pop_front()?;
        self.links.get_mut(id.0).into_iter().for_each(|link| link.is_marked = false);
        Some(id)
    }

    /// Tells the pool that a link's socket has room again.
    pub fn handle_writable(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(id.0).filter(|link| link.pipe.unsent() > 0) {
            link.mark_unsent(&mut self.unsent);
        }
    }

    /// Whether a link has calls that it has not been able to write.
    #[inline]
    pub fn has_backlog(&mut self, id: LinkId) -> bool {
        self.links.get_mut(id.0).is_some_and(|link| link.queued > 0 || link.pipe.unsent() > 0)
    }

    /// A link's socket and the bytes to write to it, if there are any.
    pub fn poll_transmit(
        &mut self,
        id: LinkId,
        now: Instant,
    ) -> Option<(&mut X, impl Iterator<Item = &[u8]>)> {
        self.now = self.now.max(now);
        self.frame_calls(id);
        self.arm(id);
        match self.links.get_mut(id.0)?.pipe.poll_transmit().map(|mut chunks| chunks.next().is_some()) {
            Ok(has_bytes) => has_bytes.then_some(())?,
            Err(error) => {
                self.close_link(id, error);
                return None;
            }
        }
        let link = self.links.get_mut(id.0)?;
        Some((link.socket.as_mut()?, link.pipe.poll_transmit().ok()?))
    }

    /// Notes that a link's socket took `count` bytes.
    pub fn handle_sent(&mut self, id: LinkId, count: usize) {
        self.links.get_mut(id.0).into_iter().for_each(|link| link.pipe.handle_sent(count));
        while let Some(link) = self.links.get_mut(id.0)
            && let Some(&(_, ticket)) = link.one_ways.front().filter(|&&(end, _)| link.pipe.has_sent(end))
        {
            link.one_ways.pop_front();
            if !link.is_acknowledged() {
                self.give_up_delivery(ticket);
            }
            if self.calls.get_mut(ticket.0).is_some_and(|call| matches!(call.state, State::Framed(..))) {
                self.end(ticket, Ok(()).into());
            }
        }
        self.unblock_uploads(id);
    }

    /// A link's socket, and a buffer into whose spare capacity to read. Call
    /// [`handle_received`](Self::handle_received) next, whatever the read gave.
    pub fn read_buffer(&mut self, id: LinkId) -> Option<(&mut X, &mut Vec<u8>)> {
        let link = self.links.get_mut(id.0).filter(|link| link.phase > Phase::Connecting)?;
        if link.pipe.is_sealed() {
            self.sealed.reserve(BULK);
            return Some((link.socket.as_mut()?, &mut self.sealed));
        }
        Some((link.socket.as_mut()?, link.intake.reserve(&mut self.spare)))
    }

    /// Takes in what was read into the link's [`read_buffer`](Self::read_buffer).
    pub fn handle_received(&mut self, id: LinkId, count: usize, now: Instant) {
        self.now = self.now.max(now);
        let mut unsealed = Ok(());
        if let Some(link) = self.links.get_mut(id.0).filter(|_| !self.sealed.is_empty()) {
            unsealed = link.pipe.unseal(&self.sealed, link.intake.reserve(&mut self.spare));
            link.mark_unsent(&mut self.unsent);
        }
        self.sealed.clear();
        let unsealed = unsealed.and_then(|()| self.greet(id));
        while count > 0 && self.handle_frame(id) {}
        let Some(link) = self.links.get_mut(id.0) else { return };
        link.intake.rest(&mut self.spare);
        if count > 0 {
            link.silent_since = Instant::NEVER;
            link.silence = Silence::since(self.now);
        }
        if link.queued > 0 || link.pipe.unsent() > 0 {
            link.mark_unsent(&mut self.unsent);
        }
        match link.machine.error().cloned().map_or(unsealed, Err) {
            Ok(()) => self.arm(id),
            Err(error) => self.close_link(id, error),
        }
    }

    /// Gives whether there was an event.
    #[inline]
    fn handle_frame(&mut self, id: LinkId) -> bool {
        let Some(link) = self.links.get_mut(id.0) else { return false };
        // What is left of a failed connection's calls is told apart by `close_link`. A line goes on.
        if link.machine.error().is_some() && self.settings.wire != Dialect::Line {
            return false;
        }
        link.machine.shrink_if_sparse();
        let late_before = link.machine.late_replies();
        let event = link.machine.handle_input(self.now, &mut link.intake.inbox, link.pipe.frames());
        self.late_replies += link.machine.late_replies() - late_before;
        let Some(event) = event else { return false };
        if link.phase == Phase::Greeting && link.machine.error().is_none() {
            link.phase = Phase::Open;
        }
        // A window can come at any time, and must not keep an idle connection open.
        if !matches!(event, Event::Window(_)) {
            link.last_used = self.now;
        }
        match event {
            Event::Ended { waiter: QUESTION, ended, body, .. } => {
                link.peer_types.handle_answer(ended, body, &mut link.usage, self.now)
            }
            Event::Ended { waiter, ended, body, state_id } => {
                let Some(call) = self.calls.get_mut(waiter.0) else { return true };
                link.usage.remove(call.request.kind, call.cost.into());
                let body = if body.len() < LARGE && ended.is_ok() {
                    let mut bytes = call.request.body.recycle();
                    bytes.extend_from_slice(body);
                    Body::from(bytes)
                } else {
                    let len = body.len();
                    link.intake.take_body(len)
                };
                let mut answer = Answer { ended, body, state_id };
                let is_plain = call.translation.is_none() && answer.ended.is_ok();
                if is_plain || !self.adapt_answer(id, waiter, &mut answer) {
                    self.handle_answer(waiter, answer);
                }
            }
            Event::Opened(waiter) => Self::note_item(&mut self.calls, &mut self.wakers, waiter, |_| {}),
            Event::Item { waiter, body } => {
                Self::note_item(&mut self.calls, &mut self.wakers, waiter, |items| items.push(body))
            }
            Event::Pack { waiter, body } => {
                Self::note_item(&mut self.calls, &mut self.wakers, waiter, |items| items.push_pack(body))
            }
            Event::Credit { waiter, total } => self.handle_upload_credit(waiter, Some(total)),
            Event::Stopped(waiter) => self.handle_upload_credit(waiter, None),
            Event::Welcome(_) => {}
            Event::Window(window) => {
                link.usage.update(window).into_iter().for_each(|ticket| self.settle_delivery(ticket))
            }
            Event::GoAway => self.drain(id, &RpcError::new(ErrorKind::Closing, Outcome::NotRun)),
        }
        true
    }

    #[inline]
    pub(super) fn note_item(
        calls: &mut crate::table::Table<Call, crate::Growable>,
        wakers: &mut Vec<core::task::Waker>,
        ticket: Ticket,
        add: impl FnOnce(&mut Items),
    ) {
        let Some(call) = calls.get_mut(ticket.0) else { return };
        let is_new = call.items.is_none();
        add(call.items.get_or_insert_with(Box::default));
        if call.has_news() {
            wakers.extend(call.waker.take());
        }
        if is_new {
            let deadline = call.final_deadline();
            call.deadline = deadline;
            calls.set_timer(ticket.0, deadline);
        }
    }

    #[inline]
    fn handle_answer(&mut self, ticket: Ticket, answer: Answer) {
        let Some(call) = self.calls.get_mut(ticket.0) else { return };
        let servers = &call.request.options.servers;
        // A server that refused the call has shown the caller nothing of its state.
        let was_refused = answer.ended.as_ref().is_err_and(|error| error.outcome() == Outcome::NotRun);
        if let Some(state_id) = answer.state_id.filter(|_| !was_refused) {
            let highest = self.state_ids.entry(servers.list[0].clone()).or_insert(state_id);
            *highest = state_id.max(*highest);
        }
        // A handler's error shows as well as a result that its server is the active one.
        let has_run = answer.ended.as_ref().err().is_none_or(|error| error.outcome() == Outcome::Failed);
        if let Some(replica) = call.replica().filter(|_| has_run) {
            let took = (call.request.kind == MethodKind::Unary).then(|| self.now - call.attempts.placed_at);
            replica.note_success(took, self.now);
        } else if has_run && servers.list.len() > 1 {
            servers.active.store(call.attempts.server, Relaxed);
        }
        if answer.ended.is_err() {
            let jitter = self.jitter();
            return self.retry(ticket, answer, jitter);
        }
        call.request.options.ids_use.iter().for_each(|used| used.note_success());
        if let Some(info) = call.request.info() {
            self.bulky.retain(|&bulky| !core::ptr::eq(bulky, info));
            // A long request finds the bulk lane by itself, and says nothing of the method's short ones.
            self.bulky.extend((answer.body.len() >= BULK && call.request.body.len() < BULK).then_some(info));
        }
        self.end(ticket, answer);
    }

    fn frame_calls(&mut self, id: LinkId) {
        let wire = self.settings.wire;
        while let Some(link) = self.links.get_mut(id.0)
            && link.phase >= Phase::Greeting
            && link.pipe.unsent() < FRAMED_AHEAD
            && let Some(&ticket) = link.queue.front()
        {
            let Some(call) = self.calls.get_mut(ticket.0).filter(|call| call.is_queued_on(id)) else {
                link.queue.pop_front();
                continue;
            };
            if call.deadline <= self.now {
                self.handle_call_timer(ticket);
                continue;
            }
            let is_one_way = call.request.kind == MethodKind::OneWay;
            if !link.has_room()
                || !link.is_proven(wire) && call.needs_welcome()
                || is_one_way && link.key.is_bulk && self.delivery.must_wait(ticket)
            {
                return;
            }
            let (link, call, adapted) = if call.may_need_adapting(&link.peer_types) {
                let Some(adapted) = self.adapt(id, ticket) else { return };
                let Some((link, call)) = self.links.get_mut(id.0).zip(self.calls.get_mut(ticket.0)) else {
                    return;
                };
                (link, call, adapted)
            } else {
                (link, call, Ok(()))
            };
            link.queue.pop_front();
            link.queued -= 1;
            if link.queue.is_empty() {
                link.queue.shrink_to(KEPT_QUEUE);
            }
            if call.request.kind.returns_items() {
                call.window = items::share(&self.settings, self.streams).min(Consumption::FIRST_WINDOW);
            }
            let floor = self.repeatable.first().filter(|_| call.request.options.ids.is_none());
            let framed = adapted
                .and_then(|()| {
                    call.once(link, floor.map_or(0, |&id| id), self.settings.shared_retry_cache, self.now)
                })
                .and_then(|once| {
                    let seen = call
                        .request
                        .options
                        .ids
                        .map_or_else(|| self.state_ids.get(&call.request.options.servers.list[0]), |_| None);
                    call.frame(ticket, link, &self.settings, once, seen.copied(), self.now)
                });
            if let Err(error) = framed {
                let jitter = self.jitter();
                self.retry(ticket, Err(error).into(), jitter);
            }
        }
    }
}

impl Call {
    /// Whether the call must know that the server is there, takes its size or an upload, or has a retry cache.
    fn needs_welcome(&self) -> bool {
        self.has_choice()
            || self.request.kind == MethodKind::OneWay
            || self.request.kind.has_upload()
            || self.request.repeat() == Repeat::AtMostOnce
            || self.request.body.len() >= LARGE
    }

    /// Notes which retry cache will remember an at-most-once call, or checks that this is the same one.
    #[inline]
    fn once<X>(
        &mut self,
        link: &Link<X>,
        floor: u64,
        shared_cache: Option<Duration>,
        now: Instant,
    ) -> Result<Option<Once>, RpcError> {
        if self.request.repeat() != Repeat::AtMostOnce {
            return Ok(None);
        }
        let (incarnation, retention) = match link.machine.welcome() {
            Some(welcome) => (Some(welcome.incarnation), Duration::from_millis(welcome.retention_ms.into())),
            None => (None, shared_cache.unwrap_or_default()),
        };
        let generation = link.pipe.generation();
        if !self.attempts.may_have_run {
            // Half of the time is left for the retry's way to the server's handler.
            self.attempts.memory = (!retention.is_zero()).then(|| Memory {
                incarnation,
                generation,
                until: now + retention / 2,
            });
        } else if !self.attempts.memory.is_some_and(|memory| {
            (memory.incarnation, memory.generation) == (incarnation, generation) && now < memory.until
        }) {
            self.attempts.memory = None;
            let error = RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown);
            return Err(error.because("the server has restarted since, or may have forgotten the call, or the client has a new certificate"));
        }
        Ok(self.attempts.memory.and(incarnation).map(|incarnation| Once { incarnation, floor }))
    }

    #[inline]
    fn frame<X>(
        &mut self,
        ticket: Ticket,
        link: &mut Link<X>,
        settings: &Settings,
        once: Option<Once>,
        seen_state: Option<i64>,
        now: Instant,
    ) -> Result<(), RpcError> {
        let (request, options, wire) = (&self.request, &self.request.options, settings.wire);
        let (target, body) = match &self.translation {
            Some(translation) => (Target::Key(translation.plan.key()), &translation.body),
            None => (request.target(wire)?, &request.body),
        };
        let mut header = CallHeader::new(self.id, target);
        let mut extended;
        header.metadata = options.metadata.view();
        // Only a call that was given a state id carries one. An observer NameNode takes any state id as
        // consent to an answer that old, and refuses a read that has none.
        if let Some(seen) = seen_state
            && header.metadata.state_id().is_some_and(|given| given < seen)
        {
            extended = options.metadata.clone();
            extended.set_state_id(seen);
            header.metadata = extended.view();
        }
        (header.once, header.one_way) = (once, request.kind == MethodKind::OneWay);
        header.retry = options.ids.map_or(self.attempts.sent, |ids| ids.retry);
        header.credit = self.window;
        header.has_upload = request.kind.has_upload();
        if wire == Dialect::Native && !header.one_way {
            header.timeout_ms = self.final_deadline().millis_from(now);
        }
        let position = link.pipe.position();
        let tail = match body {
            Payload::Large(pieces) if wire != Dialect::Line => &pieces[..],
            _ => &[],
        };
        link.machine.send(header, now, Instant::NEVER, ticket, link.pipe.frames(), |out| {
            match tail {
                [] => out.put(&body.bytes()),
                _ => out.detach(body.len()),
            }
            Ok(())
        })?;
        tail.iter().for_each(|piece| link.pipe.push(piece.clone()));
        self.cost = Window::cost((link.pipe.position() - position) as usize) as u32;
        if header.one_way {
            link.one_ways.push_back((link.pipe.position(), ticket));
        }
        if !header.one_way || link.is_acknowledged() {
            link.usage.add(ticket, request.kind, self.cost.into());
        }
        self.attempts.sent += 1;
        self.state = State::Framed(link.id, position);
        Ok(())
    }
}
