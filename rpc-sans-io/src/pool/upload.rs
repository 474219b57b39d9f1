//! The sending half of a call: its items go out within the server's credit.
//!
//! No item is kept once it is framed. So none is taken before the handler has granted credit, and until then the
//! call can be sent again like any other.

use alloc::borrow::ToOwned;
use alloc::vec::Vec;
use core::fmt;
use core::task::{Poll, Waker};

use bytes::Bytes;
use rpc_proto::body::sharing::{self, Withheld};
use rpc_proto::method::UploadMethod;
use rpc_proto::wire::Buffer;
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::call::{Call, State};
use super::link::Link;
use super::traffic::FRAMED_AHEAD;
use super::{LinkId, Pool, Ticket};
use crate::stream::{PackSize, SendHalf};
use crate::transport::LARGE;

/// Marks the ticket of a call's sending half.
const SENDER: u64 = 1 << 63;
/// The most bytes of items that share a frame, and the most that such a frame holds beside them.
const PACK: usize = 32 << 10;
const PACK_HEADER: usize = 21;
/// How far items are framed ahead of the socket while no other call waits.
const ITEMS_AHEAD: usize = 256 << 10;

/// One encoded item of an upload. Use it again for the next, and short items cost no allocation.
#[derive(Debug, Default)]
pub struct Item {
    bytes: Vec<u8>,
    withheld: Withheld,
}

/// Short items that will share a frame. They gather outside the pool, so that its owner need not lock it for each.
///
/// [Open](Pool::open_pack) it, push items, and [send](Pool::send_pack) it before anything else is done with its upload.
#[derive(Debug, Default)]
pub struct Pack {
    bytes: Vec<u8>,
    size: PackSize,
    /// The credit that its items may use, and the bytes that are left for more.
    credit: u64,
    room: usize,
}

/// Why an item of an upload was not sent. No later one will be.
#[derive(Clone, Debug)]
pub enum SendError {
    /// The handler has answered, or reads no more. The call's result says the rest.
    Stopped,
    /// The call has failed, and its result is this error too.
    Failed(RpcError),
}

pub(super) struct Upload {
    half: SendHalf,
    /// Whether the caller has sent everything. The end is framed once there has been credit.
    is_complete: bool,
    /// Whether nothing more is to be framed: the server reads no more, or has been sent the end.
    is_stopped: bool,
    /// Whether the caller has acted on this attempt, by sending or by stopping.
    has_begun: bool,
    /// Whether its last item is pending, and nothing has changed since.
    pub(super) is_blocked: bool,
    pub(super) waker: Option<Waker>,
}

impl Ticket {
    /// The ticket under which the sending half of this call waits, so that each half has a waker of its own.
    pub fn sender(self) -> Self {
        Self(self.0 | SENDER)
    }

    pub(super) fn call(self) -> Self {
        Self(self.0 & !SENDER)
    }
}

impl Item {
    /// Makes it an item of `M`.
    #[inline]
    pub fn encode<M: UploadMethod>(&mut self, item: &M::Item) -> Result<(), RpcError> {
        self.bytes.clear();
        if !self.withheld.is_empty() {
            self.withheld = Withheld::default();
        }
        Ok(sharing::withhold(&mut self.bytes.writer(), &mut self.withheld, |out| M::encode_item(item, out))?)
    }

    /// Makes it an item that is already bytes.
    pub fn set_bytes(&mut self, bytes: &[u8]) {
        bytes.clone_into(&mut self.bytes);
        self.withheld = Withheld::default();
    }

    #[inline]
    fn len(&self) -> usize {
        self.bytes.len() + self.withheld.len()
    }

    fn take_pieces(&mut self) -> Vec<Bytes> {
        core::mem::take(&mut self.withheld).interleave(core::mem::take(&mut self.bytes))
    }
}

impl Pack {
    /// Adds `item`, if the pack is open and has room for it.
    #[inline]
    pub fn try_push(&mut self, item: &Item) -> bool {
        let len = item.len();
        let fits = self.size.cost < self.credit && 4 + len <= self.room && len < LARGE;
        if fits {
            self.bytes.extend_from_slice(&(len as u32).to_le_bytes());
            self.bytes.extend_from_slice(&item.bytes);
            self.size.add(len);
            self.room -= 4 + len;
        }
        fits
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

impl<X> Pool<X> {
    /// Frames the next item of the upload that has this [`sender`](Ticket::sender). It is pending until the server
    /// has granted credit and the socket has taken earlier bytes. It gives how many bytes are then unsent.
    #[inline]
    pub fn poll_send(&mut self, sender: Ticket, item: &mut Item) -> Poll<Result<usize, SendError>> {
        let ticket = sender.call();
        let (Some(upload), Some(call)) = (self.uploads.get_mut(&ticket), self.calls.get_mut(ticket.0)) else {
            return Poll::Ready(Err(self.send_error(ticket)));
        };
        if upload.is_stopped || upload.is_complete {
            upload.has_begun = true;
            return Poll::Ready(Err(SendError::Stopped));
        }
        let was_blocked = core::mem::replace(&mut upload.is_blocked, true);
        let State::Framed(id, _) = call.state else { return Poll::Pending };
        let Some(link) = self.links.get_mut(id.0).filter(|_| upload.half.has_credit()) else {
            return Poll::Pending;
        };
        // Other calls are framed only below their mark, so they would otherwise wait behind a whole window of items.
        if link.pipe.unsent() >= if link.queued > 0 { FRAMED_AHEAD } else { ITEMS_AHEAD } {
            link.blocked_uploads.extend((!was_blocked).then_some(ticket));
            return Poll::Pending;
        }
        upload.is_blocked = false;
        link.mark_unsent(&mut self.unsent);
        Poll::Ready(match upload.frame(item, call, link) {
            Ok(()) => Ok(link.pipe.unsent()),
            Err(error) => Err(self.fail_upload(sender, error)),
        })
    }

    /// Gives an empty `pack` room for the items that may follow the one that has just been sent.
    pub fn open_pack(&mut self, sender: Ticket, pack: &mut Pack) {
        // A translated item may fail, and must then be the one that gets the error.
        if let Some((upload, Call { translation: None, .. }, link)) = self.flowing(sender.call()) {
            pack.credit = upload.half.credit_left();
            pack.room = PACK.min((link.machine.max_frame() as usize).saturating_sub(PACK_HEADER));
        }
    }

    /// Frames the items of `pack`, unless their upload has stopped meanwhile. It leaves the pack empty and closed.
    pub fn send_pack(&mut self, sender: Ticket, pack: &mut Pack) {
        if let Some((upload, call, link)) = self.flowing(sender.call()).filter(|_| !pack.is_empty()) {
            // Its room was within the longest frame.
            let _ = link
                .machine
                .send_pack(call.id, upload.half.count(), link.pipe.frames(), |out| out.put(&pack.bytes));
            upload.half.note_pack(pack.size);
            let id = link.id;
            self.handle_writable(id);
        }
        pack.bytes.clear();
        (pack.size, pack.credit, pack.room) = (PackSize::default(), 0, 0);
    }

    /// Says that an upload is complete. Without this its handler never sees a clean end.
    pub fn end_upload(&mut self, sender: Ticket) {
        if let Some(upload) = self.uploads.get_mut(&sender.call()) {
            upload.is_complete = true;
            self.frame_end(sender.call());
        }
    }

    /// Ends a call with `error` because its upload cannot be completed, unless the handler reads no more of it.
    pub fn fail_upload(&mut self, sender: Ticket, error: RpcError) -> SendError {
        let ticket = sender.call();
        match self.uploads.get_mut(&ticket) {
            Some(upload) if upload.is_stopped => upload.has_begun = true,
            Some(_) => {
                let outcome = self.abandon(ticket);
                let error = error.with_outcome(outcome);
                let call = self.calls.get_mut(ticket.0);
                let error = call.map_or(error.clone(), |call| call.attempts.conclude(error));
                self.end(ticket, Err(error).into());
            }
            None => {}
        }
        self.send_error(ticket)
    }

    /// Takes the `total` of a server's credit, or `None` if it reads no more. Either opens the call.
    pub(super) fn handle_upload_credit(&mut self, ticket: Ticket, total: Option<u64>) {
        let Some(upload) = self.uploads.get_mut(&ticket) else { return };
        match total {
            Some(total) => upload.half.grant(total),
            None => upload.is_stopped = true,
        }
        upload.unblock(&mut self.wakers);
        Self::note_item(&mut self.calls, &mut self.wakers, ticket, |_| {});
        self.frame_end(ticket);
    }

    /// Wakes the senders that wait for a link's pipe, if that has room.
    #[inline]
    pub(super) fn unblock_uploads(&mut self, id: LinkId) {
        if !self.uploads.is_empty()
            && let Some(link) = self.links.get_mut(id.0).filter(|link| link.pipe.unsent() < FRAMED_AHEAD)
        {
            for ticket in link.blocked_uploads.drain(..) {
                self.uploads.get_mut(&ticket).into_iter().for_each(|upload| upload.unblock(&mut self.wakers));
            }
        }
    }

    /// Frames the end of a complete upload, once its handler reads it.
    fn frame_end(&mut self, ticket: Ticket) {
        if let Some((upload, call, link)) = self.flowing(ticket)
            && upload.is_complete
            && (upload.has_begun || upload.half.has_credit())
        {
            (upload.is_stopped, upload.has_begun) = (true, true);
            // A vector has room for any frame, and this one is shorter than the call's was.
            let _ = link.machine.end_upload(call.id, upload.half.count(), link.pipe.frames());
            let id = link.id;
            self.handle_writable(id);
        }
    }

    /// An upload that has not stopped, with its call and the link that has that call.
    fn flowing(&mut self, ticket: Ticket) -> Option<(&mut Upload, &Call, &mut Link<X>)> {
        let (upload, call) = (self.uploads.get_mut(&ticket)?, self.calls.get_mut(ticket.0)?);
        let State::Framed(id, _) = call.state else { return None };
        let link = self.links.get_mut(id.0)?;
        (!upload.is_stopped).then_some((upload, call, link))
    }

    fn send_error(&mut self, ticket: Ticket) -> SendError {
        match self.calls.get_mut(ticket.0).map(|call| &call.state) {
            Some(State::Ended(answer)) => match &answer.ended {
                Err(error) if error.kind() != ErrorKind::Application => SendError::Failed(error.clone()),
                _ => SendError::Stopped,
            },
            _ => SendError::Stopped,
        }
    }
}

impl Upload {
    pub(super) fn new() -> Self {
        Self {
            half: SendHalf::new(0),
            is_complete: false,
            is_stopped: false,
            has_begun: false,
            is_blocked: false,
            waker: None,
        }
    }

    /// Readies it for another attempt of its call. Gives `false` if it is too late for one.
    pub(super) fn rewind(&mut self) -> bool {
        if !self.has_begun {
            (self.half, self.is_stopped) = (SendHalf::new(0), false);
        }
        !self.has_begun
    }

    fn unblock(&mut self, wakers: &mut Vec<Waker>) {
        self.is_blocked = false;
        wakers.extend(self.waker.take());
    }

    #[inline]
    fn frame<X>(&mut self, item: &mut Item, call: &Call, link: &mut Link<X>) -> Result<(), RpcError> {
        if let Some(translation) = &call.translation {
            item.bytes = translation.plan.item(&item.take_pieces().concat())?;
        }
        let len = item.len();
        link.machine.send_pack(call.id, self.half.count(), link.pipe.frames(), |out| {
            out.put(&u32::try_from(len).unwrap_or(u32::MAX).to_le_bytes());
            if len < LARGE { out.put(&item.bytes) } else { out.detach(len) }
        })?;
        if len >= LARGE {
            item.take_pieces().into_iter().for_each(|piece| link.pipe.push(piece));
        }
        self.half.note_item(len);
        self.has_begun = true;
        Ok(())
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => f.write_str("the call is over, or its handler reads no more: see its result"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl core::error::Error for SendError {}

impl From<SendError> for RpcError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Stopped => Self::new(ErrorKind::Cancelled, Outcome::Unknown).because(error),
            SendError::Failed(error) => error,
        }
    }
}
