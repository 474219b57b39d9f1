//! The [`Source`]s that `#[service]` builds from what stream handlers return.

use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::Stream;

use crate::method::{Method, UNKNOWN_METHOD};
use crate::serve::{Responder, Source};
use crate::wire::Failure;

/// The items of `M`, from an iterator.
pub struct Items<M, I>(I, PhantomData<fn(M)>);

impl<M, I> Items<M, I> {
    /// Wraps what a handler returned.
    pub fn new(iterator: I) -> Self {
        Self(iterator, PhantomData)
    }
}

impl<M: Method, I: Iterator<Item = Result<M::Ok, M::Err>>> Source for Items<M, I> {
    fn poll_item(&mut self, _: &mut Context<'_>, sink: &mut impl Responder) -> Poll<bool> {
        Poll::Ready(self.0.next().as_ref().map(|item| sink.finish::<M>(item)).is_some())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

/// Any type if there is an allocator, since a stream is then pinned in a box.
#[cfg(feature = "alloc")]
pub trait UnpinUnlessAlloc {}

#[cfg(feature = "alloc")]
impl<S> UnpinUnlessAlloc for S {}

/// `Unpin`, since with no allocator a server moves its streams.
#[cfg(not(feature = "alloc"))]
pub use core::marker::Unpin as UnpinUnlessAlloc;

#[cfg(feature = "alloc")]
type Pinned<S> = Pin<alloc::boxed::Box<S>>;
#[cfg(not(feature = "alloc"))]
type Pinned<S> = S;

/// The items of `M`, from an async stream.
pub struct AsyncItems<M, S>(Pinned<S>, PhantomData<fn(M)>);

impl<M, S> AsyncItems<M, S> {
    /// Wraps what a handler returned.
    pub fn new(stream: S) -> Self {
        #[cfg(feature = "alloc")]
        let stream = alloc::boxed::Box::pin(stream);
        Self(stream, PhantomData)
    }
}

impl<M: Method, S: Stream<Item = Result<M::Ok, M::Err>> + UnpinUnlessAlloc> Source for AsyncItems<M, S> {
    fn poll_item(&mut self, cx: &mut Context<'_>, sink: &mut impl Responder) -> Poll<bool> {
        let Poll::Ready(item) = &Pin::new(&mut self.0).poll_next(cx) else { return Poll::Pending };
        Poll::Ready(item.as_ref().map(|item| sink.finish::<M>(item)).is_some())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

/// One type for the streams of a whole service, so that a server can hold them with no allocator.
pub enum Either<A, B> {
    /// The first method's stream.
    First(A),
    /// A later method's.
    Rest(B),
}

impl<A: Source, B: Source> Source for Either<A, B> {
    fn poll_item(&mut self, cx: &mut Context<'_>, sink: &mut impl Responder) -> Poll<bool> {
        match self {
            Self::First(source) => source.poll_item(cx, sink),
            Self::Rest(source) => source.poll_item(cx, sink),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::First(source) => source.size_hint(),
            Self::Rest(source) => source.size_hint(),
        }
    }
}

/// The end of a chain of [`Either`].
pub enum NoStreams {}

impl NoStreams {
    /// What opening a method that is no stream gives.
    pub const UNKNOWN: Result<Self, Failure<'static>> = Err(UNKNOWN_METHOD);
}

impl Source for NoStreams {
    fn poll_item(&mut self, _: &mut Context<'_>, _: &mut impl Responder) -> Poll<bool> {
        match *self {}
    }
}
