//! One connection as its host drives it.

mod closing;
mod input;
mod stall;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::{self, Display};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::time::Duration;

use closing::{Drain, Linger};
pub use input::ReadBuffers;
use rpc_proto::wire::{Dialect, Failure};
use rpc_proto::{ErrorKind, Outcome, RpcError};
use stall::{Observation, StallDetector, Verdict};

use super::state::{Abandonment, Awaited, ConnectionState, Socket, State};
use super::{Call, Config, Shared};
use crate::Instant;
use crate::server::Server;
use crate::transport::Intake;

/// How often a connection that waits for the server's budget asks again.
const BUDGET_RETRY: Duration = Duration::from_millis(20);
/// The least time between two window frames.
const WINDOW_INTERVAL: Duration = Duration::from_millis(1);

/// The server's end of one socket.
///
/// Give it a *turn* whenever its socket is ready, its timer is due or its [`Wakeup`](super::Wakeup) asks:
///
/// 1. Take [`poll_event`](Self::poll_event) until there is none. While it [`wants_read`](Self::wants_read)
///    and the socket has bytes, read into [`read_buffer`](Self::read_buffer) and start again.
/// 2. [`transmit`](Self::transmit), and then [`handle_timeout`](Self::handle_timeout).
/// 3. Sleep until [`poll_timeout`](Self::poll_timeout), or until the socket is readable and it `wants_read`,
///    or writable and it [`wants_write`](Self::wants_write).
///
/// A turn may stop step 1 early, to let other connections have theirs. It must not leave out `poll_timeout`:
/// until then the connection counts on the turn that it has, and does not use its `Wakeup`.
pub struct Connection {
    config: Arc<Config>,
    shared: Arc<ConnectionState>,
    phase: Phase,
    /// Made when the first bytes have shown the wire.
    machine: Option<Server<Dialect>>,
    intake: Intake,
    input: Input,
    /// Calls that [`read_ahead`](Self::read_ahead) has admitted.
    backlog: VecDeque<Call>,
    /// Whether there was room for another call when that was last asked.
    has_room: bool,
    is_heavy: bool,
    /// Whether received bytes pass through a security layer.
    is_sealed: bool,
    /// The bytes of an unfinished frame that a security layer keeps.
    wrapped: usize,
    has_eof: bool,
    /// Whether the client ended its stream between two frames, with no call that waits for an answer.
    has_closed_cleanly: bool,
    /// All the bytes ever received, and when the last came.
    received: u64,
    received_at: Instant,
    /// The latest deadline of any call so far.
    latest_deadline: Instant,
    /// Set after a long silence. A retry that comes until then may have been written before that silence, as
    /// by a machine that was suspended, and so after all the time for which the retry cache remembers.
    doubts_retries_until: Instant,
    stall: StallDetector,
    next_check: Instant,
}

enum Phase {
    /// Its hello has not been accepted.
    Opening,
    Open,
    /// The server is stopping. Calls that are open finish, and only one-way calls are admitted.
    Draining(Box<Drain>),
    /// The peer is gone. What it has left in the socket is read for its one-way calls, until this time.
    Disconnected(Instant),
    /// It has ended. Its last bytes are written, and what still comes is discarded.
    Lingering(Linger),
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    /// Every whole frame has been handled.
    Drained,
    /// There may be frames to handle.
    Pending,
    /// The next frame is a call, and there is no room for it.
    Paused,
    /// The rest of a frame must wait for the server's budget. It asks again at this time.
    OverBudget(Instant),
}

/// What a [`Connection`] needs its host to do.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// Run this call, as its [`placement`](Call::placement) says.
    Call(Call),
    /// All is written. Shut the socket down for writing, and go on.
    EndOfOutput,
    /// Close the socket, and drop the connection.
    Closed {
        /// Whether to reset the socket (`SO_LINGER` of zero). Replies were cut off, and Java's client would
        /// take a clean end as leave to send those calls again.
        reset: bool,
    },
}

impl Connection {
    pub(super) fn new(config: Arc<Config>, shared: ConnectionState, now: Instant) -> Self {
        shared.endpoint.counters.connections.add(1);
        Self {
            next_check: StallDetector::soon(now, &config.limits),
            is_sealed: shared.update_quietly(|state| state.pipe.is_sealed()),
            config,
            shared: Arc::new(shared),
            phase: Phase::Opening,
            machine: None,
            intake: Intake::default(),
            input: Input::Drained,
            backlog: VecDeque::new(),
            has_room: true,
            is_heavy: false,
            wrapped: 0,
            has_eof: false,
            has_closed_cleanly: false,
            received: 0,
            received_at: now,
            latest_deadline: Instant::ZERO,
            doubts_retries_until: Instant::ZERO,
            stall: StallDetector::new(now),
        }
    }

    /// The next thing to do.
    #[inline]
    pub fn poll_event(&mut self, now: Instant) -> Option<Event> {
        let waiting = self.backlog.pop_front().or_else(|| self.take_held_call());
        match waiting.or_else(|| self.next_call(now)) {
            Some(call) => Some(Event::Call(call)),
            None => self.poll_closing(now),
        }
    }

    /// Whether it had so many calls open when it last admitted one that a host should not let the tasks of
    /// other connections queue behind them.
    #[inline]
    pub fn is_heavy(&self) -> bool {
        self.is_heavy
    }

    /// Hands unsent bytes to `write`, which must not block. It gives how many the socket took: 0 if it is
    /// full.
    #[inline]
    pub fn transmit<E: Display>(&mut self, write: impl FnMut(&[&[u8]]) -> Result<usize, E>) {
        self.update(|state, endpoint| {
            if state.socket == Socket::Full {
                state.socket = Socket::Writable;
            }
            // The client sends no more calls until its first window has come, so that goes with the welcome.
            if state.window.as_ref().is_some_and(|window| window.told.is_none())
                && self.backlog.is_empty()
                && self.machine.as_ref().is_some_and(Server::is_open)
            {
                self.tell_window(state, self.received_at);
            }
            state.transmit(write, endpoint);
        });
    }

    /// Whether bytes wait for room in the socket. The connection then needs a turn when it is writable.
    pub fn wants_write(&self) -> bool {
        self.shared.update_quietly(|state| state.socket == Socket::Full)
    }

    /// Runs the timers that are due.
    #[inline]
    pub fn handle_timeout(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Lingering(_) | Phase::Closed) {
            return;
        }
        if matches!(self.input, Input::OverBudget(retry) if retry <= now) {
            self.input = Input::Drained;
        }
        let fault = self.update(|state, endpoint| {
            while let Some(ticket) = state.calls.expired(now) {
                let failure = Failure::new(ErrorKind::TimedOut, Outcome::Unknown, "");
                state.abandon(ticket, Abandonment::Failed(failure), endpoint);
            }
            // An acknowledgement lets the client go on over another connection, ahead of any backlog.
            if self.backlog.is_empty() && state.window.as_ref().is_some_and(|window| window.next_frame <= now)
            {
                self.tell_window(state, now);
            }
            state.fault.take()
        });
        match fault {
            Some(fault) if fault.kind() == ErrorKind::ConnectionLost => self.disconnect(fault, now),
            Some(fault) => self.end(fault, now),
            None if now >= self.next_check => self.check_progress(now),
            None => {}
        }
        self.handle_stop_timers(now);
    }

    /// Ends a turn, and gives when the next is due at the latest. That may be at once.
    #[inline]
    pub fn poll_timeout(&mut self, buffers: &mut ReadBuffers, now: Instant) -> Instant {
        self.intake.rest(&mut buffers.spare);
        let inbox = self.intake.held() + self.wrapped;
        let is_paused = self.input == Input::Paused;
        let waits_for_queue = is_paused && self.shared.fills_queue.load(SeqCst);
        let (room, quiet) = (is_paused && !waits_for_queue, self.awaits_quiet(now));
        let own = match self.input {
            _ if !self.backlog.is_empty() => Instant::ZERO,
            Input::Pending => Instant::ZERO,
            Input::OverBudget(retry) => retry,
            Input::Drained | Input::Paused => Instant::NEVER,
        };
        // Asked before the state as well as after, since nobody says when the budget is freed.
        let was_spent = self.shared.endpoint.budget.is_spent();
        self.update(|state, endpoint| {
            state.inbox = inbox;
            let mut due = own.min(state.calls.next_deadline()).min(self.phase_timeout(state, now));
            let is_window_changed = state.changed_window(endpoint).is_some();
            if let Some(window) = &mut state.window {
                window.is_scheduled = is_window_changed;
                due = if is_window_changed { due.min(window.next_frame) } else { due };
            }
            let may_wait_for_budget = is_paused || state.calls.all.calls > 0 || !state.held.is_empty();
            let budget = may_wait_for_budget && (was_spent || endpoint.budget.is_spent());
            if budget {
                due = due.min(now + BUDGET_RETRY);
            }
            state.awaited = Awaited { room, quiet, budget };
            state.is_attended = state.needs_turn(endpoint);
            if state.is_attended { Instant::ZERO } else { due }
        })
    }

    /// Changes the shared state during a turn, at whose end [`poll_timeout`](Self::poll_timeout) looks at it.
    #[inline]
    fn update<T>(&self, change: impl FnOnce(&mut State, &Shared) -> T) -> T {
        self.shared.update_quietly(|state| {
            state.is_attended = true;
            change(state, &self.shared.endpoint)
        })
    }

    #[inline]
    fn take_held_call(&self) -> Option<Call> {
        if !self.shared.has_held_calls.load(Relaxed) {
            return None;
        }
        self.update(|state, endpoint| {
            let may_start = !state.holds_back(state.held.front()?.method(), endpoint);
            may_start.then(|| state.held.pop_front())?
        })
    }

    /// Writes a window frame, if the client has a window and that has changed.
    #[inline]
    fn tell_window(&self, state: &mut State, now: Instant) {
        if let Some(changed) = state.changed_window(&self.shared.endpoint)
            && let (Some(window), Some(machine)) = (&mut state.window, &self.machine)
        {
            window.told = Some(changed);
            window.next_frame = now + WINDOW_INTERVAL;
            machine.window(changed, state.pipe.frames());
        }
    }

    /// Ends the connection if its peer has stalled or sat idle for too long, and frees what it does not need.
    #[cold]
    fn check_progress(&mut self, now: Instant) {
        let mut abandoned = Vec::new();
        let seen = self.update(|state, endpoint| {
            for call in core::mem::take(&mut state.held) {
                match state.calls.get(call.ticket()) {
                    Some(_) => state.held.push_back(call),
                    None => abandoned.push(call),
                }
            }
            state.calls.shrink();
            let heartbeat = self.machine.as_ref().and_then(Server::heartbeat);
            Observation {
                is_open: !matches!(self.phase, Phase::Opening),
                is_paused: self.input == Input::Paused || self.input == Input::Pending,
                is_full: !state.has_room(endpoint),
                is_memory_short: endpoint.budget.is_spent(),
                has_window: state.window.is_some(),
                latest_deadline: self.latest_deadline,
                heartbeat: heartbeat.filter(|_| state.calls.streams.calls > 0),
                calls: state.calls.all.calls,
                unread: self.intake.inbox.unread().len() + self.wrapped,
                unsent: state.pipe.unsent(),
                received: self.received,
                received_at: self.received_at,
                sent: state.sent,
            }
        });
        drop(abandoned);
        self.backlog.shrink_to_fit();
        match self.stall.check(seen, &self.config.limits, now) {
            Verdict::Close(failure) => self.end(RpcError::from(failure), now),
            Verdict::Keep { until, pong } => {
                self.next_check = until;
                if let Some(machine) = self.machine.as_ref().filter(|_| pong) {
                    let mut frame = Vec::new();
                    machine.pong(&mut frame);
                    self.update(|state, _| state.queue(&mut frame));
                }
            }
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("id", &self.shared.id).field("peer", &self.shared.peer).finish()
    }
}
