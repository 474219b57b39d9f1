//! The handle through which a `#[deferred]` method answers.

use alloc::boxed::Box;
use core::fmt;

use crate::method::Method;
use crate::serve::Responder;
use crate::wire::Failure;

type Answer<T, E> = Result<Result<T, E>, Failure<'static>>;

/// The duty to answer one call. Send it to any thread; dropping it fails the call.
#[must_use = "dropping a `Reply` fails its call"]
pub struct Reply<T, E>(Box<dyn FnOnce(Answer<T, E>) + Send>);

impl<T, E> Reply<T, E> {
    /// Answers the call.
    pub fn send(self, result: Result<T, E>) {
        (self.0)(Ok(result));
    }

    /// For servers: a handle that answers through `responder`, and then drops it.
    pub fn through<M: Method<Ok = T, Err = E>>(mut responder: impl Responder + Send + 'static) -> Self {
        Self(Box::new(move |answer| match answer {
            Ok(result) => responder.finish::<M>(&result),
            Err(failure) => responder.fail(failure),
        }))
    }

    #[doc(hidden)]
    pub fn fail(self, failure: Failure<'static>) {
        (self.0)(Err(failure));
    }
}

impl<T, E> fmt::Debug for Reply<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}
