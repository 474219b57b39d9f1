//! The sending end of an upload.

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{self, Poll};

use rpc_sans_io::method::UploadMethod;
use rpc_sans_io::pool::{Item, SendError, Ticket};
use rpc_sans_io::{ErrorKind, Outcome, RpcError};

use super::Call;
use super::call::{Raw, inherited};
use crate::engine::{Engine, Gathered};

/// Turns what a caller sends into an upload's item.
pub trait EncodeItem: 'static {
    /// What the caller sends.
    type Item: ?Sized;

    /// Encodes it.
    fn encode_item(value: &Self::Item, item: &mut Item) -> Result<(), RpcError>;
}

impl<M: UploadMethod> EncodeItem for M {
    type Item = M::Item;

    #[inline]
    fn encode_item(value: &Self::Item, item: &mut Item) -> Result<(), RpcError> {
        item.encode::<M>(value)
    }
}

impl EncodeItem for Raw {
    type Item = [u8];

    fn encode_item(value: &[u8], item: &mut Item) -> Result<(), RpcError> {
        item.set_bytes(value);
        Ok(())
    }
}

/// Encodes an upload's items outside the pool's lock, and hands them over. Dropping it before its
/// [`end`](Self::end) fails the call.
pub struct ItemWriter<M> {
    engine: Arc<Engine>,
    /// The ticket of the call's sending half, or why nothing more can be sent.
    sender: Result<Ticket, SendError>,
    item: Item,
    gathered: Gathered,
    /// Whether its last poll left a waker.
    has_waited: bool,
    method: PhantomData<fn() -> M>,
}

impl<M: EncodeItem> ItemWriter<M> {
    /// Starts `call`.
    pub(super) fn new(call: &mut Call) -> Self {
        call.start(true);
        Self {
            engine: call.engine.clone(),
            sender: call.started().map(Ticket::sender).map_err(SendError::Failed),
            item: Item::default(),
            gathered: Gathered::default(),
            has_waited: false,
            method: PhantomData,
        }
    }

    /// Encodes the item that [`poll_send`](Self::poll_send) sends next.
    #[inline]
    pub fn prepare(&mut self, value: &M::Item) -> Result<(), SendError> {
        let sender = self.sender()?;
        M::encode_item(value, &mut self.item).map_err(|error| {
            let error =
                self.engine.close_upload(sender, self.has_waited, |pool| pool.fail_upload(sender, error));
            self.close(error)
        })
    }

    /// Sends the prepared item.
    #[inline]
    pub fn poll_send(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), SendError>> {
        let sender = self.sender()?;
        if self.gathered.try_push(&self.item) {
            return Poll::Ready(Ok(()));
        }
        let waiting = (Some(cx.waker()), self.has_waited);
        let sent = self.engine.poll_send(sender, waiting, &mut self.item, &self.gathered);
        self.has_waited = sent.is_pending();
        sent.map_err(|error| self.close(error))
    }

    /// Tells the handler that the upload is complete.
    pub fn end(mut self) {
        if let Ok(sender) = self.sender() {
            self.engine.close_upload(sender, self.has_waited, |pool| pool.end_upload(sender));
            self.close(SendError::Stopped);
        }
    }

    fn close(&mut self, error: SendError) -> SendError {
        self.sender = Err(error.clone());
        error
    }
}

impl<M> ItemWriter<M> {
    #[inline]
    fn sender(&self) -> Result<Ticket, SendError> {
        match self.engine.is_inherited() {
            true => Err(SendError::Failed(inherited(Outcome::Unknown))),
            false => self.sender.as_ref().copied().map_err(SendError::clone),
        }
    }
}

impl<M> Drop for ItemWriter<M> {
    fn drop(&mut self) {
        if let Ok(sender) = self.sender() {
            let error = RpcError::new(ErrorKind::Cancelled, Outcome::Unknown)
                .because("the upload's sender was dropped: call its `end` once all is sent");
            self.engine.close_upload(sender, self.has_waited, |pool| pool.fail_upload(sender, error));
        }
        self.engine.leak_if_inherited();
    }
}

/// Sends the items of an upload. Call [`end`](Self::end) once all are sent: dropping it before cancels the call, so
/// that a part never passes for the whole.
#[must_use = "dropping a `Sender` cancels its call"]
pub struct Sender<M>(pub(super) ItemWriter<M>);

impl<M: EncodeItem> Sender<M> {
    /// Sends an item. It blocks until the handler has begun to read, and while that is too far behind.
    #[inline]
    pub fn send(&mut self, item: &M::Item) -> Result<(), SendError> {
        let writer = &mut self.0;
        writer.prepare(item)?;
        if writer.gathered.try_push(&writer.item) {
            return Ok(());
        }
        let sender = writer.sender()?;
        loop {
            match writer.engine.poll_send(sender, (None, false), &mut writer.item, &writer.gathered) {
                Poll::Ready(sent) => return sent.map_err(|error| writer.close(error)),
                Poll::Pending => {
                    let unblocked = |is_ready| if is_ready { Poll::Ready(()) } else { Poll::Pending };
                    writer.engine.wait(sender, |pool| unblocked(pool.is_ready(sender)), false)
                }
            }
        }
    }

    /// Tells the handler that the upload is complete. It does not block.
    pub fn end(self) {
        self.0.end();
    }
}

impl<M> std::fmt::Debug for Sender<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sender").field(&self.0.sender).finish()
    }
}
