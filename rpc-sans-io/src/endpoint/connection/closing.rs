//! How a connection ends: by its peer's leaving, by a fault, by the program's choice or by the server's shutdown.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt::Display;
use core::time::Duration;

use rpc_proto::method::Repeat;
use rpc_proto::serve::Responder;
use rpc_proto::wire::{Dialect, Failure};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{Connection, Event, Input, Phase};
use crate::Instant;
use crate::endpoint::Shared;
use crate::endpoint::calls::Entry;
use crate::endpoint::state::{Abandonment, Slot, Socket, State, connection_lost};
use crate::endpoint::stats::names;
use crate::endpoint::sync::catch_panic;
use crate::transport::Intake;

/// How long the last bytes get to reach a peer. Closing with input unread would discard them.
const LINGER: Duration = Duration::from_secs(2);
/// How long a stopping server waits for one-way calls that were sent before the client knew.
const ONE_WAY_WAIT: Duration = Duration::from_millis(200);
/// The longest that a stopping server waits for a stream that sends nothing.
const STREAM_WAIT: Duration = Duration::from_secs(5);
/// How many times faster a stream is assumed to be able to become, when a shutdown judges whether it can end.
const SPEED_MARGIN: f64 = 4.0;

/// The times of a shutdown.
#[derive(Clone, Copy)]
pub(super) struct Drain {
    started: Instant,
    /// The end of the grace period.
    deadline: Instant,
    /// How long one-way calls may still be on their way: zero if there can be none.
    one_way_wait: Duration,
    /// A stream that sends nothing for this long is ended. The next look at them is at `next_look`.
    stream_wait: Duration,
    next_look: Instant,
    /// Halfway through the grace period: when streams with no known end are ended.
    endless_until: Instant,
    /// Whether it had nothing to do when the shutdown began. Its client then expects nothing of it.
    was_idle: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Linger {
    until: Instant,
    has_ended_output: bool,
    /// Whether the client is Java's, or speaks its wire.
    is_hadoop: bool,
}

impl Connection {
    /// Tells the connection that a read has found the end of the stream. If no call or frame is cut off by that,
    /// the cause that its hooks get is [`ErrorKind::Closed`].
    pub fn handle_end_of_stream(&mut self, now: Instant) {
        let is_between_frames = self.intake.inbox.unread().is_empty() && self.wrapped == 0;
        self.has_closed_cleanly = matches!(self.phase, Phase::Open | Phase::Draining(_))
            && is_between_frames
            && self.update(|state, _| state.calls.all.calls == state.calls.one_way.calls);
        self.handle_eof("the peer closed the connection", now);
    }

    /// Tells the connection that a read has failed, and that nothing more will come.
    pub fn handle_eof(&mut self, cause: impl Display, now: Instant) {
        self.has_eof = true;
        self.disconnect(connection_lost(cause), now);
    }

    /// Tells a connection that does not [want to read](Self::wants_read) that its peer has closed. Its
    /// calls are then cancelled without waiting until the end of the stream is read.
    pub fn handle_hangup(&mut self, now: Instant) {
        if matches!(self.input, Input::Paused | Input::OverBudget(_)) {
            self.disconnect(connection_lost("the peer closed the connection"), now);
        }
    }

    /// Starts to shut down. The connection closes when its calls have ended, or after `grace`.
    /// Give it a turn next.
    pub fn shutdown(&mut self, grace: Duration, now: Instant) {
        match &mut self.phase {
            Phase::Open => {}
            Phase::Opening => return self.end_at(shutting_down(), now, now),
            Phase::Disconnected(until) | Phase::Lingering(Linger { until, .. }) => {
                *until = (now + grace).min(*until);
                return;
            }
            Phase::Draining(_) | Phase::Closed => return,
        }
        let was_idle = self.update(|state, endpoint| {
            let was_idle = state.calls.all.calls + state.pipe.unsent() == 0;
            self.machine.iter().for_each(|machine| machine.go_away(state.pipe.frames()));
            end_streams(state, endpoint, |entry| {
                entry.stream.iter_mut().for_each(|stream| stream.sent_at_last_look = stream.progress().sent);
                endpoint.methods[entry.ticket.method].info.is_some_and(|info| info.cancellable)
            });
            was_idle
        });
        let stream_wait = (grace / 5).min(STREAM_WAIT);
        self.phase = Phase::Draining(Box::new(Drain {
            started: now,
            deadline: now + grace,
            one_way_wait: if self.may_get_one_way_calls() { ONE_WAY_WAIT } else { Duration::ZERO },
            stream_wait,
            next_look: now + stream_wait,
            endless_until: now + grace / 2,
            was_idle,
        }));
    }

    /// Cancels the calls of a peer that is gone. The connection ends once no one-way call can be unread.
    pub(super) fn disconnect(&mut self, cause: RpcError, now: Instant) {
        let until = match &self.phase {
            Phase::Lingering(_) | Phase::Closed => return,
            Phase::Disconnected(until) => *until,
            Phase::Draining(drain) => drain.deadline,
            Phase::Opening | Phase::Open => Instant::NEVER,
        };
        let is_read = self.has_eof && self.input == Input::Drained;
        if is_read || !self.may_get_one_way_calls() || matches!(self.phase, Phase::Opening) {
            return self.end(cause, now);
        }
        // A host reports a hang-up at every turn, and the table must not be searched each time.
        if matches!(core::mem::replace(&mut self.phase, Phase::Disconnected(until)), Phase::Disconnected(_)) {
            return;
        }
        let held = self.update(|state, endpoint| {
            state.break_socket();
            abandon_all(state, endpoint, |_| Abandonment::Disconnected);
            core::mem::take(&mut state.held)
        });
        drop(held);
    }

    /// Ends the connection, and tells the client why if it can still be told.
    pub(super) fn end(&mut self, cause: RpcError, now: Instant) {
        let until = match &self.phase {
            Phase::Draining(drain) if drain.was_idle => now,
            Phase::Draining(drain) => drain.deadline.min(now + LINGER),
            _ => now + LINGER,
        };
        self.log_end(&cause, now);
        self.end_at(cause, until, now);
    }

    /// Ends streams and the connection itself, as far as a shutdown has come.
    #[inline]
    pub(super) fn handle_stop_timers(&mut self, now: Instant) {
        match &mut self.phase {
            Phase::Draining(drain) if now < drain.deadline => self.drain(now),
            Phase::Disconnected(until) if now < *until => {}
            Phase::Draining(_) | Phase::Disconnected(_) => {
                let cause = "the server's grace period is over";
                self.end(Failure::new(ErrorKind::Closing, Outcome::Unknown, cause).into(), now);
            }
            _ => {}
        }
    }

    /// The events of a connection's end.
    #[inline]
    pub(super) fn poll_closing(&mut self, now: Instant) -> Option<Event> {
        if matches!(self.phase, Phase::Disconnected(_)) && self.has_eof && self.input == Input::Drained {
            self.end(connection_lost("the peer closed the connection"), now);
        }
        let Phase::Lingering(linger) = self.phase else { return None };
        let event = self.update(|state, _| self.closing_event(linger, state, now))?;
        match event {
            Event::EndOfOutput => self.phase = Phase::Lingering(Linger { has_ended_output: true, ..linger }),
            _ => self.close(),
        }
        Some(event)
    }

    /// Whether a shutdown waits only for the connection's calls and output.
    pub(super) fn awaits_quiet(&self, now: Instant) -> bool {
        match &self.phase {
            Phase::Draining(drain) => self.quiet_from(drain) <= now,
            _ => false,
        }
    }

    /// When the present phase next has something to do.
    #[inline]
    pub(super) fn phase_timeout(&self, state: &State, now: Instant) -> Instant {
        match &self.phase {
            Phase::Opening | Phase::Open => self.next_check,
            Phase::Draining(drain) => {
                let quiet_from = Some(self.quiet_from(drain)).filter(|&from| from > now);
                let streams =
                    (state.calls.streams.calls > 0).then(|| drain.next_look.min(drain.endless_until));
                quiet_from.into_iter().chain(streams).fold(drain.deadline.min(self.next_check), Instant::min)
            }
            Phase::Disconnected(_) if self.has_eof && self.input == Input::Drained => Instant::ZERO,
            Phase::Disconnected(until) => self.next_check.min(*until),
            Phase::Lingering(linger) if self.closing_event(*linger, state, now).is_some() => Instant::ZERO,
            Phase::Lingering(linger) => linger.until,
            Phase::Closed => Instant::NEVER,
        }
    }

    fn may_get_one_way_calls(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.wire() == Dialect::Native)
            && self.shared.endpoint.methods.iter().any(|method| method.may_be_one_way())
    }

    /// From when no one-way call is expected any longer.
    fn quiet_from(&self, drain: &Drain) -> Instant {
        match self.input {
            _ if drain.one_way_wait.is_zero() => Instant::ZERO,
            Input::Drained => drain.started.max(self.received_at) + drain.one_way_wait,
            _ => Instant::NEVER,
        }
    }

    /// Ends the streams that a shutdown no longer waits for, and the connection once it is quiet.
    #[cold]
    fn drain(&mut self, now: Instant) {
        let Phase::Draining(drain) = &mut self.phase else { return };
        let (due, looks, is_halfway) = (**drain, now >= drain.next_look, now >= drain.endless_until);
        if looks {
            drain.next_look = now + drain.stream_wait;
        }
        if is_halfway {
            drain.endless_until = Instant::NEVER;
        }
        let is_quiet = self.update(|state, endpoint| {
            if looks || is_halfway {
                end_streams(state, endpoint, |entry| due.gives_up(entry, endpoint, now));
            }
            state.calls.all.calls + state.pipe.unsent() == 0
        });
        if is_quiet && self.awaits_quiet(now) {
            self.end(shutting_down(), now);
        }
    }

    fn end_at(&mut self, cause: RpcError, until: Instant, now: Instant) {
        if matches!(self.phase, Phase::Lingering(_) | Phase::Closed) {
            return;
        }
        self.shared.endpoint.roster.remove(self.shared.id);
        let is_hadoop = self.machine.as_ref().is_some_and(|machine| machine.wire() == Dialect::Hadoop);
        let mut last_words = Vec::new();
        self.machine.iter_mut().for_each(|machine| machine.close(cause.as_failure(), &mut last_words));
        let (held, reads_nothing) = self.update(|state, endpoint| {
            let reads_nothing = state.socket == Socket::Full && endpoint.budget.is_spent();
            match state.socket {
                _ if cause.kind() == ErrorKind::ConnectionLost => state.break_socket(),
                Socket::Full => state.socket = Socket::Writable,
                Socket::Writable | Socket::Broken => {}
            }
            if !is_hadoop && cause.outcome() == Outcome::NotRun && state.socket != Socket::Broken {
                answer_open_calls(state);
            }
            let tells_each_call = is_hadoop && state.socket != Socket::Broken;
            abandon_all(state, endpoint, |entry| {
                // Java's client takes a bare end of stream as leave to send any call to the next server.
                let info = endpoint.methods[entry.ticket.method].info;
                match tells_each_call && info.is_none_or(|info| info.repeat != Repeat::Idempotent) {
                    true => Abandonment::Failed(cut_off(Outcome::Unknown)),
                    false => Abandonment::Disconnected,
                }
            });
            self.tell_window(state, now);
            state.window = None;
            state.fault = None;
            state.queue(&mut last_words);
            (core::mem::take(&mut state.held), reads_nothing)
        });
        drop(held);
        let until = if reads_nothing { now } else { until };
        self.phase = Phase::Lingering(Linger { until, has_ended_output: false, is_hadoop });
        self.intake = Intake::default();
        self.wrapped = 0;
        self.input = Input::Drained;
        if let Some(info) = self.shared.info() {
            let cause = if self.has_closed_cleanly {
                RpcError::new(ErrorKind::Closed, Outcome::NotRun)
            } else {
                cause
            };
            for hook in &self.config.on_disconnect {
                catch_panic(|| hook(&info, &cause));
            }
        }
    }

    fn closing_event(&self, linger: Linger, state: &State, now: Instant) -> Option<Event> {
        let is_over = self.has_eof || now >= linger.until;
        match state.socket {
            Socket::Broken => Some(Event::Closed { reset: false }),
            _ if linger.has_ended_output => is_over.then_some(Event::Closed { reset: false }),
            _ if state.pipe.unsent() == 0 => Some(Event::EndOfOutput),
            Socket::Full => is_over.then_some(Event::Closed { reset: linger.is_hadoop }),
            Socket::Writable => None,
        }
    }

    fn close(&mut self) {
        self.phase = Phase::Closed;
        self.update(|state, endpoint| {
            state.break_socket();
            // Abandoned calls keep the state alive, and must not keep a security layer's buffers with it.
            state.pipe = Default::default();
            state.calls.shrink();
            state.inbox = 0;
            state.slot = Slot::Closed;
            endpoint.counters.connections.add(-1);
        });
    }

    fn log_end(&self, cause: &RpcError, now: Instant) {
        let is_fault = match (cause.kind(), &self.phase) {
            (_, Phase::Lingering(_) | Phase::Closed) => return,
            (ErrorKind::ConnectionLost, _) => false,
            (ErrorKind::Closing, phase) => {
                cause.outcome() != Outcome::NotRun || matches!(phase, Phase::Opening)
            }
            _ => true,
        };
        let (endpoint, peer) = (&self.shared.endpoint, self.shared.peer.map(tracing::field::display));
        if !is_fault {
            return tracing::debug!(peer, cause = %cause.detail(), "a connection has ended");
        }
        endpoint.counters.dropped_connections.add(1);
        if endpoint.log.allows(now) {
            tracing::warn!(peer, cause = %cause.detail(), "closing a connection: {}", cause.kind());
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !matches!(self.phase, Phase::Closed) {
            let now = (self.shared.endpoint.clock)();
            self.end(connection_lost("the host dropped the connection"), now);
            self.close();
        }
    }
}

fn shutting_down() -> RpcError {
    Failure::not_run(ErrorKind::Closing, "the server is shutting down").into()
}

fn cut_off(outcome: Outcome) -> Failure<'static> {
    Failure::new(ErrorKind::Closing, outcome, "the server closed the connection before the call had ended")
}

/// Tells the client that its open calls may have run. It takes a last frame that says "not run" for the answer to
/// every call that has had no other.
fn answer_open_calls(state: &mut State) {
    for ticket in state.calls.select(|entry| !entry.replier.is_one_way()) {
        if let Some(entry) = state.calls.get(ticket) {
            entry.replier.responder(state.pipe.frames()).fail(cut_off(outcome_if_ended(entry)));
        }
    }
}

/// Only the handler of a stream that is open is known to have started.
fn outcome_if_ended(entry: &Entry) -> Outcome {
    if entry.stream.as_ref().is_some_and(|stream| stream.is_open) {
        Outcome::Failed
    } else {
        Outcome::Unknown
    }
}

/// Abandons every call but the one-way calls, which run whether or not their client is there.
fn abandon_all(state: &mut State, endpoint: &Shared, why: impl Fn(&Entry) -> Abandonment) {
    for ticket in state.calls.select(|entry| !entry.replier.is_one_way()) {
        if let Some(why) = state.calls.get(ticket).map(|entry| why(entry)) {
            state.abandon(ticket, why, endpoint);
        }
    }
}

fn end_streams(state: &mut State, endpoint: &Shared, mut choose: impl FnMut(&mut Entry) -> bool) {
    for ticket in state.calls.select(|entry| entry.stream.is_some() && choose(entry)) {
        let outcome = state.calls.get(ticket).map_or(Outcome::Unknown, |entry| outcome_if_ended(entry));
        let failure = Failure::new(ErrorKind::Closing, outcome, "the server is shutting down");
        state.abandon(ticket, Abandonment::Failed(failure), endpoint);
    }
}

impl Drain {
    /// Whether the shutdown stops waiting for a stream: because it stands still, because it has far more items
    /// left than it could send in time, or because half of the time is gone and it has no known end.
    fn gives_up(&self, entry: &mut Entry, endpoint: &Shared, now: Instant) -> bool {
        let Some(stream) = &mut entry.stream else { return false };
        let progress = stream.progress();
        if now >= self.next_look {
            let sent = progress.sent - core::mem::replace(&mut stream.sent_at_last_look, progress.sent);
            let looks_left = (self.deadline - now).div_duration_f64(self.stream_wait);
            // A source with a known end that has credit is merely slow.
            let stands_still = sent == 0 && !(progress.is_finite && progress.has_credit);
            if stands_still || progress.least_left as f64 > (sent + 1) as f64 * looks_left * SPEED_MARGIN {
                return true;
            }
        }
        let is_endless = now >= self.endless_until && !progress.is_finite;
        if is_endless && endpoint.log.allows(now) {
            let (protocol, method) = names(endpoint.methods[entry.ticket.method].info);
            tracing::warn!(
                protocol,
                method,
                "the shutdown has waited half of its grace period for a stream with no known end: mark the method \
                 `#[cancellable]` to end it at once, or give the stream a `size_hint` to let it finish"
            );
        }
        is_endless
    }
}
