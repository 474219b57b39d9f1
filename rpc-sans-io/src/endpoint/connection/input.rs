//! From a connection's received bytes to its calls.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::time::Duration;

use rpc_proto::serve::Responder;
use rpc_proto::wire::{Dialect, Extensions, Failure, Hello};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::stall::StallDetector;
use super::{BUDGET_RETRY, Connection, Input, Phase};
use crate::Instant;
use crate::endpoint::call::Request;
use crate::endpoint::calls::Arrival;
use crate::endpoint::state::{Abandonment, ConnectionState};
use crate::endpoint::sync::catch_panic;
use crate::endpoint::{Call, Config};
use crate::server::{self, Replier, Server};

/// How much one read takes of bytes that are sealed, or that will be discarded.
const SCRATCH: usize = 128 << 10;
/// The most open calls of a connection that is not heavy.
const LIGHT_CALLS: usize = 16;

/// Room to read into, which all the connections of one thread can share. An idle connection then holds none.
#[derive(Default)]
pub struct ReadBuffers {
    pub(super) spare: Vec<u8>,
    scratch: Vec<u8>,
}

impl core::fmt::Debug for ReadBuffers {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("ReadBuffers")
    }
}

impl Connection {
    /// Whether the socket should be read.
    #[inline]
    pub fn wants_read(&self) -> bool {
        self.input == Input::Drained && !self.has_eof && !matches!(self.phase, Phase::Closed)
    }

    /// A buffer into whose spare capacity to read, unless it wants no read after all. Call
    /// [`handle_received`](Self::handle_received) next, with the same `buffers`, unless the read finds the
    /// [end of the stream](Self::handle_end_of_stream) or [fails](Self::handle_eof).
    #[inline]
    pub fn read_buffer<'a>(
        &'a mut self,
        buffers: &'a mut ReadBuffers,
        now: Instant,
    ) -> Option<&'a mut Vec<u8>> {
        if !self.wants_read() {
            return None;
        }
        if (self.intake.inbox.wanted() > 0 || self.wrapped > 0) && !self.takes_bytes(buffers) {
            self.input = Input::OverBudget(now + BUDGET_RETRY);
            return None;
        }
        if self.is_sealed || matches!(self.phase, Phase::Lingering(_)) {
            buffers.scratch.clear();
            buffers.scratch.reserve(SCRATCH);
            return Some(&mut buffers.scratch);
        }
        Some(self.intake.reserve(&mut buffers.spare))
    }

    /// Takes in the `count` bytes that were read into the [`read_buffer`](Self::read_buffer).
    ///
    /// A `count` of 0 means that nothing has come yet, and not the [end of the stream](Self::handle_end_of_stream).
    #[inline]
    pub fn handle_received(&mut self, count: usize, buffers: &mut ReadBuffers, now: Instant) {
        if count == 0 || matches!(self.phase, Phase::Lingering(_) | Phase::Closed) {
            return;
        }
        self.input = Input::Pending;
        self.received += count as u64;
        if now - self.received_at > self.config.limits.retry_cache_time / 2 {
            self.doubts_retries_until = now + self.config.limits.stall_time;
        }
        self.received_at = now;
        self.next_check = self.next_check.min(StallDetector::soon(now, &self.config.limits));
        self.shared.endpoint.counters.bytes_received.add(count);
        if self.is_sealed {
            let plain = self.intake.reserve(&mut buffers.spare);
            let unsealed = self.shared.update_quietly(|state| {
                let unsealed = state.pipe.unseal(&buffers.scratch, plain);
                self.wrapped = state.pipe.held();
                self.is_sealed = state.pipe.is_sealed();
                unsealed
            });
            if let Err(error) = unsealed {
                // The layer has said why in its own way, so the machine must add nothing.
                self.machine = None;
                self.end(error, now);
            }
        }
    }

    /// Handles the frames that have come, and keeps their calls for [`poll_event`](Self::poll_event). Gives
    /// whether the host should read and call this again.
    ///
    /// A host that has no time to run more calls can still do this, so that cancels, credit and pings are
    /// not stuck behind them, and their deadlines count from now.
    pub fn read_ahead(&mut self, now: Instant) -> bool {
        if !self.shared.has_window.load(Relaxed) {
            return false;
        }
        while let Some(call) = self.next_call(now) {
            self.backlog.push_back(call);
        }
        self.wants_read()
    }

    /// Handles frames up to the next call that is admitted.
    #[inline]
    pub(super) fn next_call(&mut self, now: Instant) -> Option<Call> {
        while matches!(self.input, Input::Pending | Input::Paused) {
            match self.next_frame(now) {
                Ok(None) => {}
                Ok(call) => return call,
                Err(cause) => self.end(cause, now),
            }
            if self.input == Input::Paused {
                break;
            }
        }
        None
    }

    #[inline]
    fn next_frame(&mut self, now: Instant) -> Result<Option<Call>, RpcError> {
        if self.must_pause() {
            self.input = Input::Paused;
            return Ok(None);
        }
        if self.input == Input::Paused {
            // Nothing was read meanwhile, and that time is not the peer's silence.
            self.stall.resume(now);
        }
        self.input = Input::Pending;
        if self.machine.is_none() {
            self.machine = self.machine_for_opening();
        }
        let Some(machine) = &mut self.machine else {
            self.input = Input::Drained;
            return Ok(None);
        };
        let (shared, was_open, mut signals) = (&self.shared, machine.is_open(), Vec::new());
        let event = machine.handle_input(&mut self.intake.inbox, &mut signals);
        // A pong adds nothing to a clogged connection's output, which is itself a sign of life.
        if !signals.is_empty() && (event.is_err() || !was_open || !shared.is_clogged.load(Relaxed)) {
            shared.update_quietly(|state| state.queue(&mut signals));
        }
        match event? {
            Some(server::Event::Call(call)) => {
                let found = self.config.registry.find(&shared.endpoint.methods, &call.header, call.body);
                let is_fallback =
                    found.as_ref().is_ok_and(|&found| shared.endpoint.methods[found].info.is_none());
                let request = Request::new(&call, is_fallback);
                return Ok(self.admit(request, found));
            }
            Some(server::Event::Hello(hello)) => {
                greet(shared, &self.config, &hello)?;
                self.phase = Phase::Open;
            }
            Some(server::Event::Cancel(id)) => self.update(|state, endpoint| {
                if let Some(ticket) = state.calls.named(id).map(|entry| entry.ticket) {
                    state.abandon(ticket, Abandonment::Cancelled, endpoint);
                }
            }),
            Some(server::Event::Credit { id, total }) => self.update(|state, _| {
                if let Some(stream) = state.calls.named(id).and_then(|entry| entry.stream.as_mut()) {
                    stream.credit = stream.credit.max(total);
                    state.to_wake.extend(stream.waker.take());
                }
            }),
            Some(server::Event::Pack { id, index, body }) => {
                let len = body.len();
                let pack = self.intake.take_body(len);
                self.update(|state, endpoint| state.receive_upload(id, index, Some(pack), endpoint));
            }
            Some(server::Event::End { id, count }) => {
                self.update(|state, endpoint| state.receive_upload(id, count, None, endpoint))
            }
            None => self.input = Input::Drained,
        }
        Ok(None)
    }

    /// Only a call can pause a connection. The frames before it are handled whatever the connection holds.
    #[inline]
    fn must_pause(&mut self) -> bool {
        let fills_queue = self.shared.fills_queue.load(SeqCst);
        if self.has_room && !fills_queue {
            return false;
        }
        let unread = self.intake.inbox.unread();
        if !self.machine.as_ref().is_some_and(|machine| machine.is_call_next(unread)) {
            return false;
        }
        self.has_room = self.update(|state, endpoint| state.has_room(endpoint));
        !self.has_room || fills_queue
    }

    #[cold]
    fn machine_for_opening(&self) -> Option<Server<Dialect>> {
        let limits = &self.config.limits;
        let machine = Server::for_opening(self.intake.inbox.unread(), self.shared.endpoint.incarnation)?;
        let machine = machine.with_max_frame(limits.max_frame).with_retention(limits.retry_cache_time);
        Some(machine.with_extensions(Extensions::ALL))
    }

    /// Enters a call in the table, or answers that it is refused.
    #[inline]
    fn admit(&mut self, mut request: Request, found: Result<usize, RpcError>) -> Option<Call> {
        if self.received_at < self.doubts_retries_until && request.replier.to().retry > 0 {
            request.mark_as_late_retry();
        }
        let body = self.intake.take_body(request.body_len);
        let timeout = request.timeout_ms.map(|millis| Duration::from_millis(millis.into()));
        let deadline = timeout.map_or(Instant::NEVER, |timeout| self.received_at + timeout);
        if timeout.is_some() || request.credit > 0 || request.has_upload {
            self.latest_deadline = self.latest_deadline.max(deadline);
        }
        let (replier, shared) = (request.replier, &self.shared);
        let is_one_way = replier.is_one_way();
        let found = match self.phase {
            Phase::Draining(_) | Phase::Disconnected(_) if !is_one_way => {
                Err(Failure::not_run(ErrorKind::Closing, "the server is shutting down"))
            }
            _ => found.as_ref().copied().map_err(RpcError::as_failure),
        };
        let (ticket, has_room, open_calls) = self.update(|state, endpoint| {
            if shared.is_dismissed.load(Relaxed) {
                // Neither answered nor acknowledged: the connection's last frame says that it was not run.
                return (None, true, 0);
            }
            match &mut state.window {
                Some(window) if is_one_way => window.acknowledged += 1,
                _ => {
                    state.admitted_while_clogged +=
                        usize::from(!is_one_way && shared.is_clogged.load(Relaxed))
                }
            }
            let (len, bytes) = (request.body_len + request.header_len, body.held() + request.header_len);
            let ticket = found.and_then(|method| {
                let Request { credit, has_upload, .. } = request;
                let arrival = Arrival { replier, method, deadline, len, bytes, credit, has_upload };
                state.calls.admit(arrival, endpoint)
            });
            if let Err(failure) = ticket {
                state.queue(&mut refusal(replier, failure));
                endpoint.counters.refused_calls.add(1);
            }
            (ticket.ok(), state.has_room(endpoint), state.calls.all.calls)
        });
        self.has_room = has_room;
        self.is_heavy = open_calls > LIGHT_CALLS;
        Some(Call::new(shared.clone(), ticket?, request, body, self.received_at, deadline))
    }

    fn takes_bytes(&mut self, buffers: &mut ReadBuffers) -> bool {
        if self.shared.endpoint.budget.is_spent() {
            self.intake.economize();
        }
        self.intake.rest(&mut buffers.spare);
        let inbox = self.intake.held() + self.wrapped;
        self.update(|state, endpoint| {
            state.inbox = inbox;
            state.account.takes_bytes(inbox, &endpoint.budget)
        })
    }
}

#[cold]
fn refusal(replier: Replier<Dialect>, failure: Failure<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    replier.responder(&mut frame).fail(failure);
    frame
}

/// Accepts a hello, or gives why not.
fn greet(shared: &Arc<ConnectionState>, config: &Config, hello: &Hello<'_>) -> Result<(), RpcError> {
    let has_window = hello.extensions.contains(Extensions::WINDOW);
    let proven = shared.update_quietly(|state| state.pipe.identity().cloned());
    let greeted = catch_panic(|| {
        let admitted = config.gate.admit(hello, proven, shared.peer)?;
        shared.admitted.get_or_init(|| Box::new(admitted));
        shared.endpoint.roster.open(shared);
        if let Some(info) = shared.info() {
            let user = info.user.claimed_name();
            tracing::debug!(id = info.id, peer = ?info.peer, ?user, "a client has connected");
            config.on_connect.iter().for_each(|hook| hook(&info));
        }
        Ok(())
    });
    greeted.unwrap_or_else(|| {
        Err(RpcError::new(ErrorKind::Panicked, Outcome::NotRun).because("a hook panicked"))
    })?;
    shared.has_window.store(has_window, Relaxed);
    shared.update_quietly(|state| state.window = has_window.then(Box::default));
    Ok(())
}
