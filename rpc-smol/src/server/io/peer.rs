//! One connection as its reader sees it: its state, and when it is read.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rpc_sans_io::admission::{Lane, Watch};
use rpc_sans_io::server::Server as Machine;
use rpc_sans_io::transport::{Intake, Pipe};
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{Instant, RpcError};
use rpc_std::__adapter::{Socket, now, recent};

use super::connection::{Outbound, lost};
use super::ending::Ending;
use super::reader::Desk;
use super::{Connection, Mailbox};
use crate::server::Shared;

/// How long a connection keeps its reader while others wait.
pub(in crate::server) const TIME_SLICE: Duration = Duration::from_micros(500);
pub(super) const SEALED_READ: usize = 128 << 10;

pub(super) struct Peer {
    pub(super) connection: Arc<Connection>,
    pub(super) socket: Arc<Socket>,
    /// Made when the first bytes have shown the wire.
    pub(super) machine: Option<Machine<Dialect>>,
    pub(super) intake: Intake,
    pub(super) lane: Option<Lane>,
    /// Whether it is paused until the call queue has taken some of its calls.
    pub(super) fills_queue: bool,
    pub(super) watch: Watch,
    pub(super) next_watch: Instant,
    pub(super) received: u64,
    /// The bytes of an unfinished frame that a security layer keeps.
    pub(super) wrapped: usize,
    pub(super) is_readable: bool,
    pub(super) is_writable: bool,
    pub(super) may_have_ended: bool,
    /// A stopping server does not wait for clients that expect nothing of it.
    pub(super) was_idle_at_stop: bool,
    pub(super) ending: Option<Box<Ending>>,
    pub(super) timer: Instant,
    pub(super) is_enlisted: bool,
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
            wrapped: 0,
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
            if self.may_have_ended && !self.may_hold_one_way_calls() {
                return Err(lost("the peer closed the connection"));
            }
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
            if (self.intake.inbox.wanted() > 0 || self.wrapped > 0) && !self.takes_bytes(desk) {
                return Ok(Halt::OverBudget);
            }
            self.read(is_sealed, desk)?;
        }
    }

    /// Only those are worth reading after their client has left.
    fn may_hold_one_way_calls(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.wire() == Dialect::Native)
            && self.connection.shared.services.takes_one_way_calls()
    }

    fn takes_bytes(&mut self, desk: &mut Desk<'_, '_>) -> bool {
        if desk.shared.budget.is_spent() {
            self.intake.economize();
        }
        self.intake.rest(&mut desk.spare);
        let mut out = self.connection.outbound.lock();
        out.flow.set_inbox(self.intake.held() + self.wrapped, &desk.shared.budget);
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
        let received = self.socket.read(buffer).map_err(lost)?;
        self.is_readable = received.may_have_more || self.may_have_ended && received.count > 0;
        self.received += received.count as u64;
        desk.shared.counters.bytes_received.add(received.count);
        self.next_watch = self.next_watch.min(Watch::soon(now(), desk.shared.budget.limits()));
        if is_sealed && received.count > 0 {
            let mut out = self.connection.outbound.lock();
            // A layer has said why in its own way, so the machine must add nothing.
            out.pipe
                .unseal(&desk.sealed, self.intake.reserve(&mut desk.spare))
                .inspect_err(|_| self.machine = None)?;
            self.wrapped = out.pipe.held();
        }
        Ok(())
    }
}
