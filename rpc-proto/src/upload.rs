//! The items that a caller sends, as its handler gets them.

use alloc::boxed::Box;
use core::fmt;
use core::pin::Pin;
use core::task::{self, Poll, ready};

use bytes::Bytes;
use futures_core::Stream;

use crate::body::{Budget, sharing};
use crate::method::UploadMethod;
use crate::serve::UploadSource;
use crate::wire::{Failure, Native, pack_lengths};
use crate::{Context, ErrorKind, Outcome, RpcError};

/// The items that the caller of a blocking handler sends: an iterator of `Result<T, RpcError>`, with the `std`
/// feature.
///
/// It ends cleanly only if the caller said that it had sent everything. If the caller cancels, leaves or runs out
/// of time, its last item is an error. Dropping it tells the caller to stop sending.
pub struct Upload<T>(AsyncUpload<T>);

/// An [`Upload`] for an async handler: a `Stream` of `Result<T, RpcError>`.
pub struct AsyncUpload<T> {
    /// `None` after the end or an error.
    source: Option<Box<dyn UploadSource>>,
    pack: Bytes,
    /// How many bytes of `pack` have been decoded.
    position: usize,
    /// [`decode_next`](Self::decode_next) for its method.
    next: fn(&mut Self) -> Next<T>,
    decode_limit: Option<usize>,
}

type Next<T> = Poll<Option<Result<T, RpcError>>>;

impl<T> Upload<T> {
    #[doc(hidden)]
    pub fn take<M: UploadMethod<Item = T>>(context: &Context<'_>) -> Result<Self, Failure<'static>> {
        AsyncUpload::take::<M>(context).map(Self)
    }
}

impl<T> AsyncUpload<T> {
    #[doc(hidden)]
    pub fn take<M: UploadMethod<Item = T>>(context: &Context<'_>) -> Result<Self, Failure<'static>> {
        let unsupported = Failure::not_run(ErrorKind::Unsupported, "this server takes no uploads");
        Ok(Self {
            source: Some(context.take_upload().ok_or(unsupported)?),
            pack: Bytes::new(),
            position: 0,
            next: Self::decode_next::<M>,
            decode_limit: context.decode_limit(),
        })
    }

    /// Decodes the next item of the pack. It gives the type of `poll_next`, so that the item is built in its place:
    /// moving it takes longer than decoding a short one.
    fn decode_next<M: UploadMethod<Item = T>>(&mut self) -> Next<T> {
        let len = pack_lengths(&self.pack[self.position..]).next().expect("a pack is whole items");
        let body = &self.pack[self.position + 4..][..len];
        self.position += 4 + len;
        let budget = &Budget::new(Native, self.decode_limit);
        let item = match sharing::is_worthwhile(len) {
            true => sharing::lend(&self.pack, || M::decode_item(budget, body)),
            false => M::decode_item(budget, body),
        };
        Poll::Ready(Some(
            item.map_err(|error| self.fail(RpcError::from(error).with_outcome(Outcome::Failed))),
        ))
    }

    /// What follows a used-up pack.
    #[cold]
    fn poll_next_pack(&mut self, cx: &mut task::Context<'_>) -> Next<T> {
        let follows_another = !self.pack.is_empty();
        (self.pack, self.position) = (Bytes::new(), 0);
        let Some(source) = &mut self.source else { return Poll::Ready(None) };
        match ready!(source.poll_pack(cx)) {
            Some(Ok(pack)) => self.pack = pack,
            Some(Err(error)) => return Poll::Ready(Some(Err(self.fail(error)))),
            None => {
                self.source = None;
                return Poll::Ready(None);
            }
        }
        if follows_another {
            // A whole window of items may be waiting, and must not keep the executor's other tasks from running.
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        (self.next)(self)
    }

    #[cold]
    fn fail(&mut self, error: RpcError) -> RpcError {
        (self.source, self.pack, self.position) = (None, Bytes::new(), 0);
        error
    }
}

#[cfg(feature = "std")]
impl<T> Iterator for Upload<T> {
    type Item = Result<T, RpcError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match Pin::new(&mut self.0).poll_next(&mut task::Context::from_waker(task::Waker::noop())) {
            Poll::Ready(next) => next,
            Poll::Pending => {
                pollster::block_on(core::future::poll_fn(|cx| Pin::new(&mut self.0).poll_next(cx)))
            }
        }
    }
}

impl<T> Stream for AsyncUpload<T> {
    type Item = Result<T, RpcError>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        if this.position < this.pack.len() { (this.next)(this) } else { this.poll_next_pack(cx) }
    }
}

/// For a blocking handler that passes its upload to async code.
impl<T> From<Upload<T>> for AsyncUpload<T> {
    fn from(upload: Upload<T>) -> Self {
        upload.0
    }
}

impl<T> fmt::Debug for Upload<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Upload")
    }
}

impl<T> fmt::Debug for AsyncUpload<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AsyncUpload")
    }
}
