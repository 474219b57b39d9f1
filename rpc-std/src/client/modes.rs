//! The ways in which a handle's calls return.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Call, Decode, DecodeItem, EncodeItem, ItemReader, ItemWriter, Items, Sender};
use crate::engine::Engine;

/// What a handle's calls return.
pub trait Mode: 'static {
    /// What a call returns.
    type Returns<D: Decode>;
    /// What a call of a stream returns.
    type Stream<M: DecodeItem>;
    /// What sends an upload's items.
    type Sender<M: EncodeItem>;
    /// What gives the result of an upload.
    type Started<D: Decode>;

    /// Readies a new engine.
    fn prepare(_engine: &Arc<Engine>) -> std::io::Result<()> {
        Ok(())
    }

    /// Takes over a call that has not started.
    fn unary<D: Decode>(call: Call) -> Self::Returns<D>;
    /// Takes over a stream.
    fn stream<M: DecodeItem>(reader: ItemReader<M>) -> Self::Stream<M>;
    /// Takes over the sending half of a call.
    fn sender<M: EncodeItem>(writer: ItemWriter<M>) -> Self::Sender<M>;
    /// Takes over a call that has started.
    fn started<D: Decode>(call: Call) -> Self::Started<D>;
}

/// The mode of [`Client`](super::Client).
#[derive(Debug)]
pub enum Blocking {}

impl Mode for Blocking {
    type Returns<D: Decode> = D::Output;
    type Stream<M: DecodeItem> = Items<M>;
    type Sender<M: EncodeItem> = Sender<M>;
    type Started<D: Decode> = Pending<D>;

    #[inline]
    fn unary<D: Decode>(call: Call) -> D::Output {
        call.wait::<D>()
    }

    fn stream<M: DecodeItem>(reader: ItemReader<M>) -> Items<M> {
        Items(reader)
    }

    fn sender<M: EncodeItem>(writer: ItemWriter<M>) -> Sender<M> {
        Sender(writer)
    }

    fn started<D: Decode>(call: Call) -> Pending<D> {
        Pending { call, output: PhantomData }
    }
}

/// The mode of handles whose calls are collected later.
#[derive(Debug)]
pub enum Later<const SENDS: bool> {}

pub(super) type Sending = Later<true>;
pub(super) type Gathering = Later<false>;

impl<const SENDS: bool> Mode for Later<SENDS> {
    type Returns<D: Decode> = Pending<D>;
    type Stream<M: DecodeItem> = Items<M>;
    type Sender<M: EncodeItem> = Sender<M>;
    type Started<D: Decode> = Pending<D>;

    #[inline]
    fn unary<D: Decode>(mut call: Call) -> Pending<D> {
        call.start(SENDS);
        Pending { call, output: PhantomData }
    }

    fn stream<M: DecodeItem>(reader: ItemReader<M>) -> Items<M> {
        Items(reader)
    }

    fn sender<M: EncodeItem>(writer: ItemWriter<M>) -> Sender<M> {
        Sender(writer)
    }

    fn started<D: Decode>(call: Call) -> Pending<D> {
        Pending { call, output: PhantomData }
    }
}

/// A call that has started. Dropping it cancels it.
///
/// It is written whether or not anybody waits. Its reply is read, and it is tried again, only while some
/// thread starts, waits for or asks about a call.
#[must_use = "dropping a `Pending` cancels its call"]
pub struct Pending<D> {
    call: Call,
    output: PhantomData<fn() -> D>,
}

impl<D: Decode> Pending<D> {
    /// Blocks until the call ends, and gives its result.
    #[inline]
    pub fn wait(self) -> D::Output {
        self.call.wait::<D>()
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        self.call.ticket().is_none_or(|ticket| self.call.engine.is_ready(ticket))
    }
}

impl<D> std::fmt::Debug for Pending<D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pending").field(&self.call.ticket()).finish()
    }
}
