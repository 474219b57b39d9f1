//! The handle through which a `#[deferred]` method answers.

use alloc::boxed::Box;
use core::fmt;
use core::marker::PhantomData;

use crate::method::Method;
use crate::serve::Deferred;
use crate::wire::Failure;

/// The duty to answer one call. Send it to any thread; dropping it fails the call.
#[must_use = "dropping a `Reply` fails its call"]
pub struct Reply<T, E>(Box<dyn AnyDeferred<T, E>>);

impl<T, E> Reply<T, E> {
    /// Answers the call. It never blocks.
    pub fn send(self, result: Result<T, E>) {
        self.0.finish(&result);
    }

    /// Answers the call, or gives `result` back if nobody waits for it any longer.
    pub fn try_send(self, result: Result<T, E>) -> Result<(), Result<T, E>> {
        if self.0.finish(&result) { Ok(()) } else { Err(result) }
    }

    /// Whether nobody waits any longer: the caller cancelled, left or ran out of time.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// For servers: a handle that answers through `call`, and then drops it.
    pub fn through<M: Method<Ok = T, Err = E>>(call: impl Deferred) -> Self {
        Self(Box::new(Typed(call, PhantomData::<fn(M)>)))
    }

    #[doc(hidden)]
    pub fn fail(self, failure: Failure<'static>) {
        self.0.fail(failure);
    }
}

impl<T, E> fmt::Debug for Reply<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}

/// A [`Deferred`] call as a trait object, for one method's types.
trait AnyDeferred<T, E>: Send {
    fn is_cancelled(&self) -> bool;
    /// Gives whether the caller still waited.
    fn finish(self: Box<Self>, result: &Result<T, E>) -> bool;
    fn fail(self: Box<Self>, failure: Failure<'static>);
}

struct Typed<D, M>(D, PhantomData<fn(M)>);

impl<D: Deferred, M: Method> AnyDeferred<M::Ok, M::Err> for Typed<D, M> {
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    fn finish(mut self: Box<Self>, result: &Result<M::Ok, M::Err>) -> bool {
        self.0.finish::<M>(result);
        self.0.was_awaited()
    }

    fn fail(mut self: Box<Self>, failure: Failure<'static>) {
        self.0.fail(failure);
    }
}
