//! How a reader closes a connection.

use std::net::Shutdown;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use rpc_sans_io::transport::{Intake, Pipe};
use rpc_sans_io::wire::Failure;
use rpc_sans_io::{ErrorKind, Instant, Outcome, RpcError};
use rpc_std::__adapter::{now, recent};

use super::peer::{Next, Peer, SEALED_READ};
use super::reader::Desk;

/// How long the last bytes get to reach a peer. Closing with input unread would discard them.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Ending {
    cause: RpcError,
    until: Instant,
}

impl Peer {
    /// Tells the client why the connection ends, if it can still be told.
    pub(super) fn end(&mut self, cause: RpcError, desk: &mut Desk<'_, '_>) {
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
            desk.shared.counters.dropped_connections.add(1);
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
            for hook in &desk.app.hooks.on_disconnect {
                // The panic has been printed, and must not take the reader's other connections with it.
                let _ = catch_unwind(AssertUnwindSafe(|| hook(&info, &ending.cause)));
            }
        }
    }

    pub(super) fn linger(&mut self, desk: &mut Desk<'_, '_>) -> Next {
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
        desk.shared.counters.connections.add(-1);
    }
}
