//! The handle through which a `#[deferred]` stream gets its items.

use alloc::boxed::Box;
use core::fmt;
use core::future::poll_fn;
use core::marker::PhantomData;
use core::task::{Context, Poll};

use crate::method::Method;
use crate::serve::{DeferredStream, Responder, Source};
use crate::wire::Failure;

/// The sending end of one open stream. Send it to any thread: the stream has none of its own.
///
/// End the stream with [`end`](Self::end). Dropping the handle fails it, so that a feeder that has
/// panicked never looks like one that has finished.
#[must_use = "dropping a `Feed` fails its stream"]
pub struct Feed<T, E>(Box<dyn AnyDeferredStream<T, E>>);

/// An item that a [`Feed`] did not send.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FeedError<T> {
    /// The consumer is too far behind. Try again later.
    #[error("the stream's consumer is too far behind")]
    Full(T),
    /// The stream is over: its consumer has left, its time has run out or the server has stopped.
    #[error("the stream is over")]
    Cancelled(T),
}

impl<T, E> Feed<T, E> {
    /// Sends an item if the consumer has room for it. It never blocks.
    pub fn try_send(&mut self, item: T) -> Result<(), FeedError<T>> {
        let item = Ok(item);
        match (self.0.push(Some(&item)), item) {
            (Poll::Pending, Ok(item)) => Err(FeedError::Full(item)),
            (Poll::Ready(false), Ok(item)) => Err(FeedError::Cancelled(item)),
            _ => Ok(()),
        }
    }

    /// Sends an item, blocking while the consumer has no room for it. It fails only as `Cancelled`.
    #[cfg(feature = "std")]
    pub fn send(&mut self, item: T) -> Result<(), FeedError<T>> {
        pollster::block_on(self.send_async(item))
    }

    /// Sends an item, waiting while the consumer has no room for it. It fails only as `Cancelled`.
    pub async fn send_async(&mut self, mut item: T) -> Result<(), FeedError<T>> {
        loop {
            match self.try_send(item) {
                Err(FeedError::Full(unsent)) => item = unsent,
                done => return done,
            }
            poll_fn(|cx| self.0.poll_ready(cx)).await;
        }
    }

    /// Ends the stream, cleanly or with an error as its last item. It never blocks.
    pub fn end(mut self, result: Result<(), E>) {
        let _ = self.0.push(result.err().map(Err).as_ref());
    }

    /// Whether the stream is over: its consumer has left, its time has run out or the server has stopped.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// For servers: a handle that sends through `stream`.
    pub fn through<M: Method<Ok = T, Err = E>>(stream: impl DeferredStream) -> Self {
        Self(Box::new(Typed(stream, PhantomData::<fn(M)>)))
    }

    #[doc(hidden)]
    pub fn fail(mut self, failure: Failure<'static>) {
        self.0.fail(failure);
    }
}

impl<T, E> fmt::Debug for Feed<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Feed")
    }
}

impl<T> fmt::Debug for FeedError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Full(_)) { "Full" } else { "Cancelled" })
    }
}

/// A [`DeferredStream`] as a trait object, for one method's types.
trait AnyDeferredStream<T, E>: Send {
    fn is_cancelled(&self) -> bool;
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()>;
    /// Sends an item, an error or the end. An item is pending while there is no room for it. Gives `false`
    /// if the stream was over.
    fn push(&mut self, next: Option<&Result<T, E>>) -> Poll<bool>;
    fn fail(&mut self, failure: Failure<'static>);
}

struct Typed<S, M>(S, PhantomData<fn(M)>);

impl<S: DeferredStream, M: Method> AnyDeferredStream<M::Ok, M::Err> for Typed<S, M> {
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_ready(cx)
    }

    fn push(&mut self, next: Option<&Result<M::Ok, M::Err>>) -> Poll<bool> {
        if matches!(next, Some(Ok(_))) && !self.0.is_ready() {
            return Poll::Pending;
        }
        Poll::Ready(self.0.send(&mut Next::<M>(next)))
    }

    fn fail(&mut self, failure: Failure<'static>) {
        self.0.fail(failure);
    }
}

/// A source of one item, one error or the end.
struct Next<'a, M: Method>(Option<&'a Result<M::Ok, M::Err>>);

impl<M: Method> Source for Next<'_, M> {
    fn poll_item(&mut self, _: &mut Context<'_>, sink: &mut impl Responder) -> Poll<bool> {
        Poll::Ready(self.0.map(|item| sink.finish::<M>(item)).is_some())
    }
}
