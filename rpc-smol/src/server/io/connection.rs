//! The part of a connection that its reader shares with whoever answers its calls.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use rpc_sans_io::admission::Flow;
use rpc_sans_io::security::Admitted;
use rpc_sans_io::transport::Pipe;
use rpc_sans_io::{ErrorKind, Outcome, RpcError};
use rpc_std::__adapter::Socket;

use super::Mailbox;
use crate::server::run::Job;
use crate::server::{ConnectionInfo, Shared};

/// How much one flush writes before it lets others have the lock.
const FLUSHED_AT_ONCE: usize = 2 << 20;

/// How much a stream produces before that is written, so that its consumer works meanwhile.
const STREAMED_AT_ONCE: usize = 48 << 10;

pub(in crate::server) struct Connection {
    pub(in crate::server) shared: Arc<Shared>,
    pub(in crate::server) id: u64,
    pub(in crate::server) peer: Option<SocketAddr>,
    pub(in crate::server) admitted: OnceLock<Admitted>,
    pub(super) reader: Arc<Mailbox>,
    /// Its place among its reader's connections.
    pub(super) place: usize,
    pub(super) outbound: Mutex<Outbound>,
    // These three can be read without the lock, which is then taken only if they are set.
    pub(super) is_gone: AtomicBool,
    pub(super) is_clogged: AtomicBool,
    pub(super) has_cancels: AtomicBool,
}

#[derive(Default)]
pub(super) struct Outbound {
    /// Taken when the connection closes, so that calls still running hold no descriptor.
    pub(super) socket: Option<Arc<Socket>>,
    pub(super) pipe: Pipe,
    pub(super) flow: Flow,
    pub(super) sent: u64,
    /// Whether the reader will flush without being told again.
    pub(super) is_attended: bool,
    /// Whether the socket is full, so that its reader will get an event when it is not.
    pub(super) is_blocked: bool,
    /// Whether the reader wants to know when it may take calls again.
    pub(super) is_paused: bool,
    /// Whether the reader wants to know when every call is answered.
    pub(super) is_draining: bool,
    pub(super) failure: Option<Box<RpcError>>,
    pub(super) cancelled: BTreeSet<u64>,
    pub(super) streams: BTreeMap<u64, StreamState>,
    /// The calls and tasks that wait until the connection is not clogged.
    pub(super) parked: Vec<Box<Job>>,
    pub(super) parked_tasks: Vec<Waker>,
}

#[derive(Default)]
pub(in crate::server) struct StreamState {
    pub(in crate::server) credit: u64,
    pub(super) charged: usize,
    pub(in crate::server) is_cancelled: bool,
    pub(in crate::server) waker: Option<Waker>,
}

/// What a stream's producer may do next.
pub(in crate::server) enum Clearance {
    /// Send, up to this credit.
    Credit(u64),
    Clogged,
    Cancelled,
    /// The server is stopping.
    Closing,
}

impl Connection {
    pub(in crate::server) fn info(&self) -> Option<ConnectionInfo<'_>> {
        let admitted = self.admitted.get()?;
        Some(ConnectionInfo {
            id: self.id,
            client_id: admitted.client,
            user: admitted.user(),
            peer: self.peer,
        })
    }

    /// Queues the frame, if any, that ends a call which was admitted with `charged` bytes. Unless the caller
    /// `will_flush`, the reader does.
    #[inline]
    pub(in crate::server) fn finish(&self, id: u64, frame: &mut Vec<u8>, charged: usize, will_flush: bool) {
        let mut out = self.outbound.lock();
        out.flow.release(charged, &self.shared.budget);
        if !out.cancelled.is_empty() {
            out.cancelled.remove(&id);
            if out.flow.calls() == 0 {
                out.cancelled.clear();
            }
            self.has_cancels.store(!out.cancelled.is_empty(), Relaxed);
        }
        self.queue(&mut out, frame);
        if !will_flush {
            self.call_reader(out);
        }
    }

    /// Queues a stream's frames, for the reader to flush, and says what its producer may do next. `waker`
    /// is woken when that changes.
    pub(in crate::server) fn produce(&self, id: u64, frames: &mut Vec<u8>, waker: &Waker) -> Clearance {
        let mut out = self.outbound.lock();
        let has_frames = !frames.is_empty();
        self.queue(&mut out, frames);
        if out.pipe.unsent() >= STREAMED_AT_ONCE {
            self.write(&mut out);
        }
        let (is_clogged, is_draining) = (self.is_clogged.load(Relaxed), out.is_draining);
        let clearance = match out.streams.get_mut(&id) {
            Some(stream) if !stream.is_cancelled && !self.is_gone.load(Relaxed) => {
                if !stream.waker.as_ref().is_some_and(|old| old.will_wake(waker)) {
                    stream.waker = Some(waker.clone());
                }
                match () {
                    _ if is_draining => Clearance::Closing,
                    _ if is_clogged => Clearance::Clogged,
                    _ => Clearance::Credit(stream.credit),
                }
            }
            _ => Clearance::Cancelled,
        };
        if matches!(clearance, Clearance::Clogged)
            && !out.parked_tasks.last().is_some_and(|last| last.will_wake(waker))
        {
            out.parked_tasks.push(waker.clone());
        }
        if has_frames {
            self.call_reader(out);
        }
        clearance
    }

    pub(in crate::server) fn forget_stream(&self, id: u64) {
        let mut out = self.outbound.lock();
        let stream = out.streams.remove(&id).inspect(|stream| out.flow.close_stream(stream.charged));
        drop(out);
        drop(stream);
    }

    /// Whether the client has cancelled the call, or left.
    #[inline]
    pub(in crate::server) fn has_cancelled(&self, id: u64) -> bool {
        self.is_gone.load(Relaxed)
            || self.has_cancels.load(Relaxed) && self.outbound.lock().cancelled.contains(&id)
    }

    /// Keeps `job` for later if the connection is clogged, and otherwise gives it back.
    #[inline]
    pub(in crate::server) fn park(&self, job: Box<Job>) -> Option<Box<Job>> {
        match self.lock_if_clogged() {
            Some(mut out) => {
                out.parked.push(job);
                None
            }
            None => Some(job),
        }
    }

    /// Whether the connection is clogged. If so, `waker` is woken when it is not.
    pub(in crate::server) fn park_task(&self, waker: &Waker) -> bool {
        self.lock_if_clogged().map(|mut out| out.parked_tasks.push(waker.clone())).is_some()
    }

    /// Writes what the socket takes, and tells the reader if that gives it something to do.
    pub(in crate::server) fn flush(&self) {
        let mut out = self.outbound.lock();
        self.write(&mut out);
        let budget = &self.shared.budget;
        if out.failure.is_some()
            || out.is_draining && out.flow.calls() == 0
            || out.is_paused && out.flow.takes_calls(budget)
            || out.pipe.unsent() > 0 && !out.is_blocked
            || out.has_parked() && !out.flow.is_clogged(budget)
        {
            self.call_reader(out);
        }
    }

    /// Has the reader close the connection, after writing what is queued.
    pub(in crate::server) fn abort(&self, cause: RpcError) {
        let mut out = self.outbound.lock();
        self.write(&mut out);
        out.failure.get_or_insert(Box::new(cause));
        self.call_reader(out);
    }

    /// Has the reader look again even if it is looking now, for a change that this lock does not guard.
    pub(in crate::server) fn wake_reader(&self) {
        self.reader.attend(self.place);
    }

    pub(super) fn write(&self, out: &mut Outbound) {
        let mut total = 0;
        while let Some(socket) = &out.socket
            && out.pipe.unsent() > 0
            && !out.is_blocked
            && out.failure.is_none()
            && total < FLUSHED_AT_ONCE
        {
            match out.pipe.poll_transmit().and_then(|chunks| socket.write(chunks).map_err(lost)) {
                Ok(0) => out.is_blocked = true,
                Ok(count) => {
                    out.pipe.handle_sent(count);
                    total += count;
                }
                Err(error) => {
                    out.failure = Some(Box::new(error));
                    self.is_gone.store(true, Relaxed);
                }
            }
        }
        if total > 0 {
            out.sent += total as u64;
            self.shared.counters.bytes_sent.add(total);
        }
        self.account(out);
    }

    #[inline]
    pub(super) fn queue(&self, out: &mut Outbound, frames: &mut Vec<u8>) {
        if frames.is_empty() || out.socket.is_none() || out.failure.is_some() {
            return frames.clear();
        }
        out.pipe.append(frames);
        self.account(out);
        if out.flow.is_ruinous(&self.shared.budget) {
            let error = RpcError::new(ErrorKind::Closing, Outcome::Unknown);
            out.failure = Some(Box::new(error.because("the client does not read its replies")));
        }
    }

    #[inline]
    pub(super) fn account(&self, out: &mut Outbound) {
        out.flow.set_unsent(out.pipe.kept(), &self.shared.budget);
        let is_clogged = out.flow.is_clogged(&self.shared.budget);
        if is_clogged != self.is_clogged.load(Relaxed) {
            self.is_clogged.store(is_clogged, Relaxed);
        }
    }

    #[inline]
    fn lock_if_clogged(&self) -> Option<MutexGuard<'_, Outbound>> {
        self.is_clogged.load(Relaxed).then(|| self.outbound.lock()).filter(|_| self.is_clogged.load(Relaxed))
    }

    #[inline]
    fn call_reader(&self, mut out: MutexGuard<'_, Outbound>) {
        if !std::mem::replace(&mut out.is_attended, true) {
            drop(out);
            self.reader.attend(self.place);
        }
    }
}

pub(super) fn lost(cause: impl std::fmt::Display) -> RpcError {
    RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown).because(cause)
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.counters.places.fetch_sub(1, Relaxed);
    }
}

impl Outbound {
    pub(super) fn has_parked(&self) -> bool {
        !self.parked.is_empty() || !self.parked_tasks.is_empty()
    }

    /// The wakers of the streams, which then look at their clearance again.
    pub(super) fn stream_wakers(&mut self) -> Vec<Waker> {
        self.streams.values_mut().filter_map(|stream| stream.waker.take()).collect()
    }
}
