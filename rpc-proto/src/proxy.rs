//! What a client implements so that generated proxies can call through it.
//!
//! A proxy's second type parameter, which users never write, picks one of three sets of methods.

use core::future::Future;

use crate::method::{Method, UploadMethod};
use crate::{Error, RpcError};

/// Anything that a proxy can wrap.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a client",
    note = "pass a `Client` or a reference to one"
)]
pub trait Caller {
    /// [`Shared`], [`Exclusive`] or [`ExclusiveAsync`].
    type Mode;
}

/// The mode of a [`SharedCaller`].
#[derive(Clone, Copy, Debug)]
pub enum Shared {}

/// The mode of an [`ExclusiveCaller`].
#[derive(Clone, Copy, Debug)]
pub enum Exclusive {}

/// The mode of an [`ExclusiveAsyncCaller`].
#[derive(Clone, Copy, Debug)]
pub enum ExclusiveAsync {}

/// What a call of `M` gives in the end.
pub type CallResult<M> = Result<<M as Method>::Ok, Error<<M as Method>::Err>>;

/// A client that takes calls through `&self`, and chooses what they return: a result, a handle or a future.
pub trait SharedCaller {
    /// What an ordinary call returns.
    type Unary<M: Method>;
    /// What a one-way call returns.
    type OneWay;
    /// What a call of a stream returns.
    type Stream<M: Method>;

    /// Makes an ordinary call.
    fn unary<M: Method>(&self, args: M::Args<'_>) -> Self::Unary<M>;
    /// Makes a one-way call.
    fn one_way<M: Method>(&self, args: M::Args<'_>) -> Self::OneWay;
    /// Opens a stream.
    fn stream<M: Method>(&self, args: M::Args<'_>) -> Self::Stream<M>;
}

/// A [`SharedCaller`] that can send items.
pub trait UploadCaller: SharedCaller {
    /// What sends a call's items.
    type Sender<M: UploadMethod>;
    /// What gives the result of a call that has started.
    type Started<M: Method>;

    /// Starts a call that sends items and gets one reply.
    fn upload<M: UploadMethod>(&self, args: M::Args<'_>) -> (Self::Sender<M>, Self::Started<M>);
    /// Starts a call that sends and gets items.
    fn two_way<M: UploadMethod>(&self, args: M::Args<'_>) -> (Self::Sender<M>, Self::Stream<M>);
}

/// A blocking client that takes one call at a time.
pub trait ExclusiveCaller {
    /// An open stream, which holds the client until it is dropped.
    type Stream<'a, M: Method>
    where
        Self: 'a;

    /// Makes an ordinary call.
    fn unary<M: Method>(&mut self, args: M::Args<'_>) -> CallResult<M>;
    /// Makes a one-way call.
    fn one_way<M: Method>(&mut self, args: M::Args<'_>) -> Result<(), RpcError>;
    /// Opens a stream.
    fn stream<M: Method>(&mut self, args: M::Args<'_>) -> Result<Self::Stream<'_, M>, RpcError>;
}

/// An async client that takes one call at a time.
pub trait ExclusiveAsyncCaller {
    /// An open stream, which holds the client until it is dropped.
    type Stream<'a, M: Method>
    where
        Self: 'a;

    /// Makes an ordinary call.
    fn unary<M: Method>(&mut self, args: M::Args<'_>) -> impl Future<Output = CallResult<M>>;
    /// Makes a one-way call.
    fn one_way<M: Method>(&mut self, args: M::Args<'_>) -> impl Future<Output = Result<(), RpcError>>;
    /// Opens a stream.
    fn stream<M: Method>(
        &mut self,
        args: M::Args<'_>,
    ) -> impl Future<Output = Result<Self::Stream<'_, M>, RpcError>>;
}

impl<C: SharedCaller> Caller for &C {
    type Mode = Shared;
}

impl<C: SharedCaller> SharedCaller for &C {
    type Unary<M: Method> = C::Unary<M>;
    type OneWay = C::OneWay;
    type Stream<M: Method> = C::Stream<M>;

    fn unary<M: Method>(&self, args: M::Args<'_>) -> Self::Unary<M> {
        C::unary::<M>(self, args)
    }

    fn one_way<M: Method>(&self, args: M::Args<'_>) -> Self::OneWay {
        C::one_way::<M>(self, args)
    }

    fn stream<M: Method>(&self, args: M::Args<'_>) -> Self::Stream<M> {
        C::stream::<M>(self, args)
    }
}

impl<C: UploadCaller> UploadCaller for &C {
    type Sender<M: UploadMethod> = C::Sender<M>;
    type Started<M: Method> = C::Started<M>;

    fn upload<M: UploadMethod>(&self, args: M::Args<'_>) -> (Self::Sender<M>, Self::Started<M>) {
        C::upload::<M>(self, args)
    }

    fn two_way<M: UploadMethod>(&self, args: M::Args<'_>) -> (Self::Sender<M>, Self::Stream<M>) {
        C::two_way::<M>(self, args)
    }
}
