//! One connection as its reader sees it: reading, pausing, watching and closing.

use std::net::{Shutdown, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use rpc_sans_io::admission::{Lane, Observation, Verdict, Watch};
use rpc_sans_io::server::Server as Machine;
use rpc_sans_io::transport::{Intake, Pipe};
use rpc_sans_io::wire::{Dialect, Failure};
use rpc_sans_io::{ErrorKind, Instant, Outcome, RpcError};
use rpc_std::__adapter::{Socket, now, recent};

use super::connection::Outbound;
use super::reader::Desk;
use super::{Connection, Mailbox};
use crate::server::Shared;
use crate::server::stats::count;

/// How long a connection keeps its reader while others wait.
pub(in crate::server) const TIME_SLICE: Duration = Duration::from_micros(500);
/// How long the last bytes get to reach a peer. Closing with input unread would discard them.
const LINGER: Duration = Duration::from_secs(2);
/// How often a connection that waits for the server's budget asks again.
const BUDGET_RETRY: Duration = Duration::from_millis(20);
const SEALED_READ: usize = 128 << 10;

pub(super) struct Peer {
    pub(super) connection: Arc<Connection>,
    socket: Arc<Socket>,
    /// Made when the first bytes have shown the wire.
    pub(super) machine: Option<Machine<Dialect>>,
    pub(super) intake: Intake,
    pub(super) lane: Option<Lane>,
    /// Whether it is paused until the call queue has taken some of its calls.
    pub(super) fills_queue: bool,
    watch: Watch,
    next_watch: Instant,
    received: u64,
    is_readable: bool,
    is_writable: bool,
    may_have_ended: bool,
    /// A stopping server does not wait for clients that expect nothing of it.
    was_idle_at_stop: bool,
    ending: Option<Box<Ending>>,
    pub(super) timer: Instant,
    pub(super) is_enlisted: bool,
}

struct Ending {
    cause: RpcError,
    until: Instant,
}

pub(super) enum Next {
    Again,
    Wait(Instant),
    Close,
}

/// Why a connection's input was left.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Halt {
    Drained,
    OutOfTime,
    /// Its own calls or replies are in the way.
    Paused,
    /// The server's bytes are.
    OverBudget,
}

impl Peer {
    pub(super) fn new(
        socket: Socket,
        peer: Option<SocketAddr>,
        pipe: Pipe,
        shared: &Arc<Shared>,
        reader: &Arc<Mailbox>,
        place: usize,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let socket = Arc::new(socket);
        let connection = Connection {
            shared: shared.clone(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            peer,
            admitted: Default::default(),
            reader: reader.clone(),
            place,
            outbound: Mutex::new(Outbound { socket: Some(socket.clone()), pipe, ..Outbound::default() }),
            is_gone: false.into(),
            is_clogged: false.into(),
            has_cancels: false.into(),
        };
        Self {
            connection: Arc::new(connection),
            socket,
            machine: None,
            intake: Intake::default(),
            lane: None,
            fills_queue: false,
            watch: Watch::new(recent()),
            next_watch: Watch::soon(recent(), shared.budget.limits()),
            received: 0,
            is_readable: true,
            is_writable: false,
            may_have_ended: false,
            was_idle_at_stop: false,
            ending: None,
            timer: Instant::NEVER,
            is_enlisted: false,
        }
    }

    pub(super) fn note(&mut self, event: &mio::event::Event) {
        self.may_have_ended |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.may_have_ended;
        self.is_writable |= event.is_writable() || self.may_have_ended;
    }

    pub(super) fn serve(&mut self, desk: &mut Desk<'_, '_>) -> Next {
        if self.ending.is_none() {
            match self.take_input(desk).and_then(|halt| self.give_output(halt, desk)) {
                Ok(next) => return next,
                Err(cause) => self.end(cause, desk),
            }
        }
        self.linger(desk)
    }

    fn take_input(&mut self, desk: &mut Desk<'_, '_>) -> Result<Halt, RpcError> {
        let (budget, slice_ends) = (&desk.shared.budget, recent() + TIME_SLICE);
        let mut out = self.connection.outbound.lock();
        out.is_attended = true;
        let (mut takes_calls, is_sealed) = (out.flow.takes_calls(budget), out.pipe.is_sealed());
        drop(out);
        if let Some(lane) = self.lane.filter(|_| self.fills_queue) {
            self.fills_queue = desk.shared.handlers.is_pausing(lane);
            takes_calls &= !self.fills_queue;
        }
        if !takes_calls {
            // The calls that wait need not run for a client that has left.
            self.connection.is_gone.fetch_or(self.may_have_ended, Relaxed);
            return Ok(Halt::Paused);
        }
        loop {
            let halt = self.take_frames(desk, slice_ends)?;
            if halt != Halt::Drained || !self.is_readable {
                return Ok(halt);
            }
            if recent() > slice_ends {
                return Ok(Halt::OutOfTime);
            }
            if self.intake.inbox.wanted() > 0 && !self.takes_bytes(desk) {
                return Ok(Halt::OverBudget);
            }
            self.read(is_sealed, desk)?;
        }
    }

    fn takes_bytes(&mut self, desk: &mut Desk<'_, '_>) -> bool {
        self.intake.rest(&mut desk.spare);
        let mut out = self.connection.outbound.lock();
        out.flow.set_inbox(self.intake.held(), &desk.shared.budget);
        out.flow.takes_bytes(&desk.shared.budget)
    }

    fn read(&mut self, is_sealed: bool, desk: &mut Desk<'_, '_>) -> Result<(), RpcError> {
        let buffer = if is_sealed {
            desk.sealed.clear();
            desk.sealed.reserve(SEALED_READ);
            &mut desk.sealed
        } else {
            self.intake.reserve(&mut desk.spare)
        };
        let lost = |error| RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown).because(error);
        let received = self.socket.read(buffer).map_err(lost)?;
        self.is_readable = received.may_have_more || self.may_have_ended && received.count > 0;
        self.received += received.count as u64;
        count!(desk.shared, bytes_received, received.count);
        self.next_watch = self.next_watch.min(Watch::soon(now(), desk.shared.budget.limits()));
        if is_sealed && received.count > 0 {
            let mut out = self.connection.outbound.lock();
            // A layer has said why in its own way, so the machine must add nothing.
            out.pipe
                .unseal(&desk.sealed, self.intake.reserve(&mut desk.spare))
                .inspect_err(|_| self.machine = None)?;
        }
        Ok(())
    }

    fn give_output(&mut self, halt: Halt, desk: &mut Desk<'_, '_>) -> Result<Next, RpcError> {
        self.intake.rest(&mut desk.spare);
        let (connection, budget) = (&*self.connection, &desk.shared.budget);
        let (mut out, mut wakers) = (connection.outbound.lock(), Vec::new());
        out.flow.set_inbox(self.intake.held(), budget);
        if desk.stop.is_some() && !std::mem::replace(&mut out.is_draining, true) {
            self.machine.iter().for_each(|machine| machine.go_away(&mut desk.signals));
            wakers = out.stream_wakers();
            self.was_idle_at_stop = out.flow.calls() + out.pipe.unsent() == 0;
        }
        if recent() >= self.next_watch {
            let seen = Observation {
                is_open: self.machine.as_ref().is_some_and(Machine::is_open),
                is_paused: halt == Halt::Paused,
                calls: out.flow.calls(),
                unread: self.intake.inbox.unread().len(),
                unsent: out.pipe.unsent(),
                received: self.received,
                sent: out.sent,
            };
            match self.watch.check(seen, budget.limits(), recent()) {
                Verdict::Close(failure) => return Err(failure.into()),
                Verdict::Keep { until, pong } => {
                    self.next_watch = until;
                    self.machine.iter().filter(|_| pong).for_each(|machine| machine.pong(&mut desk.signals));
                }
            }
        }
        connection.queue(&mut out, &mut desk.signals);
        out.is_blocked &= !std::mem::take(&mut self.is_writable);
        connection.write(&mut out);
        if let Some(lane) =
            self.lane.filter(|_| !out.parked.is_empty() && !connection.is_clogged.load(Relaxed))
        {
            std::mem::take(&mut out.parked).into_iter().for_each(|job| desk.batch.push(lane, job));
        }
        if !connection.is_clogged.load(Relaxed) {
            wakers.append(&mut std::mem::take(&mut out.parked_tasks));
        }
        let takes_calls = out.flow.takes_calls(budget);
        (out.is_attended, out.is_paused) = (false, halt == Halt::Paused && !takes_calls);
        let has_more = halt == Halt::OutOfTime
            || halt == Halt::Paused && takes_calls && !self.fills_queue
            || out.pipe.unsent() > 0 && !out.is_blocked;
        let (failure, is_done) =
            (out.failure.clone(), out.is_draining && out.flow.calls() + out.pipe.unsent() == 0);
        let waits_for_budget =
            halt == Halt::OverBudget || (out.is_paused || out.has_parked()) && budget.is_spent();
        drop(out);
        wakers.into_iter().for_each(Waker::wake);
        match failure {
            Some(failure) => Err(*failure),
            None if is_done => {
                Err(Failure::not_run(ErrorKind::Closing, "the server is shutting down").into())
            }
            None if has_more => Ok(Next::Again),
            None if waits_for_budget => Ok(Next::Wait(self.next_watch.min(recent() + BUDGET_RETRY))),
            None => Ok(Next::Wait(self.next_watch)),
        }
    }

    /// Tells the client why the connection ends, if it can still be told.
    fn end(&mut self, cause: RpcError, desk: &mut Desk<'_, '_>) {
        let is_fault = match cause.kind() {
            ErrorKind::ConnectionLost => false,
            ErrorKind::Closing => {
                cause.outcome() != Outcome::NotRun
                    || self.connection.admitted.get().is_none() && desk.stop.is_none()
            }
            _ => true,
        };
        let peer = self.connection.peer.map(tracing::field::display);
        if !is_fault {
            tracing::debug!(peer, cause = %cause.detail(), "a connection has ended");
        } else {
            count!(desk.shared, dropped_connections, 1);
            if desk.shared.log.allows() {
                tracing::warn!(peer, cause = %cause.detail(), "closing a connection: {}", cause.kind());
            }
        }
        let is_lost = cause.kind() == ErrorKind::ConnectionLost;
        self.machine
            .iter_mut()
            .filter(|_| !is_lost)
            .for_each(|machine| machine.close(cause.as_failure(), &mut desk.signals));
        let mut out = self.connection.outbound.lock();
        self.connection.queue(&mut out, &mut desk.signals);
        self.connection.write(&mut out);
        let lingers = !is_lost && !self.was_idle_at_stop && out.pipe.unsent() == 0;
        drop(out);
        self.socket.shutdown(Shutdown::Write);
        self.ending =
            Some(Box::new(Ending { cause, until: if lingers { recent() + LINGER } else { Instant::ZERO } }));
        self.detach(desk);
    }

    /// Frees all that the connection holds, and lets its calls know.
    fn detach(&mut self, desk: &mut Desk<'_, '_>) {
        self.connection.is_gone.store(true, Relaxed);
        self.intake = Intake::default();
        let mut out = self.connection.outbound.lock();
        (out.socket, out.pipe) = (None, Pipe::default());
        out.flow.set_inbox(0, &desk.shared.budget);
        self.connection.account(&mut out);
        let (parked, mut wakers) = (std::mem::take(&mut out.parked), out.stream_wakers());
        wakers.append(&mut out.parked_tasks);
        drop(out);
        wakers.into_iter().for_each(Waker::wake);
        parked.into_iter().for_each(|job| job.skip());
        if let Some(lane) = self.lane.take() {
            desk.shared.handlers.leave(lane, &mut desk.batch);
        }
        if let Some((info, ending)) = self.connection.info().zip(self.ending.as_ref()) {
            for hook in &desk.shared.hooks.on_disconnect {
                // The panic has been printed, and must not take the reader's other connections with it.
                let _ = catch_unwind(AssertUnwindSafe(|| hook(&info, &ending.cause)));
            }
        }
    }

    fn linger(&mut self, desk: &mut Desk<'_, '_>) -> Next {
        let Some(until) = self.ending.as_ref().map(|ending| ending.until).filter(|&until| until > now())
        else {
            return Next::Close;
        };
        desk.sealed.clear();
        desk.sealed.reserve(SEALED_READ);
        match self.socket.read(&mut desk.sealed) {
            Ok(received) if received.count > 0 => Next::Again,
            Ok(_) => Next::Wait(until),
            Err(_) => Next::Close,
        }
    }

    pub(super) fn close(mut self: Box<Self>, desk: &mut Desk<'_, '_>) {
        if self.ending.is_none() {
            self.end(
                Failure::new(ErrorKind::Closing, Outcome::Unknown, "the server's grace period is over")
                    .into(),
                desk,
            );
        }
        desk.shared.counters.add_connections(-1);
    }
}
