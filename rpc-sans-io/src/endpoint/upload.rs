//! An upload on the server: its items wait in the call's entry until the handler takes them.
//!
//! The entry is changed only under its connection's lock. Its `waker` is woken when a pack or the end comes, and
//! when the call leaves the table. A handler that finds no entry gets an error, so only the end frame makes a clean end.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::task::{Context, Poll, Waker};

use bytes::Bytes;
use rpc_proto::serve::UploadSource;
use rpc_proto::wire::Failure;
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::Shared;
use super::budget::GRANULE;
use super::calls::Ticket;
use super::state::{Abandonment, ConnectionState, State};
use crate::Instant;
use crate::stream::{Consumption, PackSize, RecvHalf};
use crate::transport::{Body, LARGE};

pub(super) struct UploadEntry {
    half: RecvHalf,
    /// The packs that the handler has not taken, with their cost.
    packs: VecDeque<(Body, u64)>,
    /// The memory of those and of the one that the handler is reading, and the latter's part of it.
    bytes: usize,
    bytes_taken: usize,
    /// Zero until the client has been told to send, or to stop.
    window: u32,
    consumption: Consumption,
    /// Whether the client has sent the end.
    is_complete: bool,
    reader: Reader,
    /// How many packs have come or been taken.
    moves: u64,
    pub(super) waker: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Expected,
    Present,
    Gone,
}

/// The uploads of one connection.
#[derive(Default)]
pub(super) struct UploadLoad {
    count: usize,
    /// The memory of the items that wait.
    pub(super) bytes: usize,
}

impl UploadLoad {
    /// The largest window of one upload.
    fn share(&self, shared: &Shared) -> u32 {
        let all = if shared.budget.is_spent() { 0 } else { shared.budget.limits().connection_bytes };
        u32::try_from(all / self.count).unwrap_or(u32::MAX).max(Consumption::LEAST_WINDOW)
    }
}

impl UploadEntry {
    pub(super) fn new(load: &mut UploadLoad) -> Self {
        load.count += 1;
        Self {
            half: RecvHalf::new(0),
            packs: VecDeque::new(),
            bytes: 0,
            bytes_taken: 0,
            window: 0,
            consumption: Consumption::default(),
            is_complete: false,
            reader: Reader::Expected,
            moves: 0,
            waker: None,
        }
    }

    /// Takes it out of its connection's sum.
    pub(super) fn count_off(&self, load: &mut UploadLoad) {
        load.count -= 1;
        load.bytes -= self.bytes;
    }

    /// A count that rises while the upload makes progress.
    pub(super) fn moves(&self) -> u64 {
        self.moves
    }

    /// Whether its handler will not wait for the client again.
    pub(super) fn is_over(&self) -> bool {
        self.is_complete || self.reader == Reader::Gone
    }

    /// Takes a pack, or with `None` the end, after `count` items.
    fn receive(&mut self, count: u64, pack: Option<Body>, load: &mut UploadLoad) -> Result<(), &'static str> {
        if self.is_complete || self.half.check(count).is_err() {
            return Err("the upload's frames came out of order");
        }
        let Some(pack) = pack else {
            self.is_complete = true;
            return Ok(());
        };
        let size = PackSize::of(&pack).ok_or("a pack of the upload is malformed")?;
        self.half.take_pack(size).map_err(|_| "the client sent an item without credit")?;
        self.moves += 1;
        let before = self.bytes;
        match self.packs.back_mut() {
            _ if self.reader == Reader::Gone => {}
            // A buffer for each short pack would take several times the memory that its credit allows.
            Some((last, last_cost)) if last.len() + pack.len() < LARGE => {
                self.bytes -= last.held();
                last.storage().extend_from_slice(&pack);
                self.bytes += last.held();
                *last_cost += size.cost;
            }
            _ => {
                self.bytes += pack.held();
                self.packs.push_back((pack, size.cost));
            }
        }
        load.bytes += self.bytes - before;
        Ok(())
    }
}

impl State {
    /// Takes a pack of the upload that the client calls `id`, or with `None` its end, after `count` items.
    pub(super) fn receive_upload(&mut self, id: u64, count: u64, pack: Option<Body>, shared: &Shared) {
        // The client may have sent it before it learned that the call had ended.
        let Some(ticket) = self.calls.named(id).map(|entry| entry.ticket) else { return };
        let failure = match self.calls.upload(ticket) {
            None => Failure::garbage("items came for a call that has no upload"),
            Some((upload, ..))
                if upload.bytes + pack.as_ref().map_or(0, Body::held) >= GRANULE
                    && shared.budget.is_past_ceiling() =>
            {
                let cause = "the server has no memory left for items that wait to be read";
                Failure::new(ErrorKind::TooLarge, Outcome::Unknown, cause)
            }
            Some((upload, _, load)) => match upload.receive(count, pack, load) {
                Ok(()) => return self.to_wake.extend(upload.waker.take()),
                Err(cause) => Failure::garbage(cause),
            },
        };
        self.abandon(ticket, Abandonment::Failed(failure), shared);
    }

    /// Gives a call's upload its first credit, or stops it if nobody will read it. It does so only once.
    pub(super) fn open_upload(&mut self, ticket: Ticket, shared: &Shared) {
        if let Some((upload, replier, load)) = self.calls.upload(ticket).filter(|found| found.0.window == 0) {
            upload.window = load.share(shared).min(Consumption::FIRST_WINDOW);
            // These frames are too short to pass any limit that a call has.
            let _ = match upload.reader {
                Reader::Gone => replier.stop_upload(self.pipe.frames()),
                _ => {
                    upload.half.grant(upload.window.into());
                    replier.grant(upload.half.credit(), self.pipe.frames())
                }
            };
        }
    }
}

/// The handler's end of an upload.
pub(super) struct Receiver {
    connection: Arc<ConnectionState>,
    ticket: Ticket,
    deadline: Instant,
}

impl Receiver {
    /// Gives `None` if the call has no upload, or that has been taken.
    pub(super) fn take(connection: &Arc<ConnectionState>, ticket: Ticket, deadline: Instant) -> Option<Self> {
        let is_first = connection.update_quietly(|state| match state.calls.upload(ticket) {
            Some((upload, ..)) if upload.reader != Reader::Expected => false,
            Some((upload, ..)) => {
                upload.reader = Reader::Present;
                true
            }
            None => connection.endpoint.methods[ticket.method].kind().has_upload(),
        });
        is_first.then(|| Self { connection: connection.clone(), ticket, deadline })
    }

    #[cold]
    fn why_cut(&self) -> RpcError {
        let (kind, cause) = match (self.connection.endpoint.clock)() >= self.deadline {
            true => (ErrorKind::TimedOut, "the call's time ran out before its upload was read to the end"),
            false => (
                ErrorKind::Cancelled,
                "the call was cancelled, cut or answered before its upload was read to the end",
            ),
        };
        RpcError::new(kind, Outcome::Failed).because(cause)
    }
}

impl UploadSource for Receiver {
    fn poll_pack(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, RpcError>>> {
        let shared = &*self.connection.endpoint;
        let polled = self.connection.update(|state| {
            state.open_upload(self.ticket, shared);
            let (upload, replier, load) = state.calls.upload(self.ticket)?;
            let freed = core::mem::take(&mut upload.bytes_taken);
            upload.bytes -= freed;
            load.bytes -= freed;
            let Some((pack, cost)) = upload.packs.pop_front() else {
                if upload.is_complete {
                    return Some(Poll::Ready(None));
                }
                upload.consumption.note_wait();
                upload.waker = Some(cx.waker().clone());
                return Some(Poll::Pending);
            };
            upload.bytes_taken = pack.held();
            upload.moves += 1;
            upload.consumption.cost += cost;
            if !upload.is_complete
                && let Some(credit) = upload.consumption.take_credit(&mut upload.window, load.share(shared))
            {
                upload.half.grant(credit);
                let _ = replier.grant(upload.half.credit(), state.pipe.frames());
            }
            Some(Poll::Ready(Some(pack)))
        });
        match polled {
            Some(polled) => polled.map(|pack| pack.map(|pack| Ok(pack.into()))),
            None => Poll::Ready(Some(Err(self.why_cut()))),
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.connection.update(|state| {
            let Some((upload, replier, load)) = state.calls.upload(self.ticket) else { return };
            upload.reader = Reader::Gone;
            upload.packs.clear();
            load.bytes -= core::mem::take(&mut upload.bytes);
            // A client that has had no credit is told nothing yet, so that it can take a refused call elsewhere.
            if upload.window > 0 && !upload.is_complete {
                let _ = replier.stop_upload(state.pipe.frames());
            }
        });
    }
}
