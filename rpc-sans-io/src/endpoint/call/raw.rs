//! The calls that a fallback handler gets.

use alloc::boxed::Box;
use core::fmt;

use rpc_proto::Context;
use rpc_proto::wire::Target;

use super::Incoming;
use crate::pool::Answer;
use crate::target::TargetBuf;

/// A call that no service took, undecoded. Dropping it fails the call.
#[must_use = "dropping a `RawCall` fails it"]
pub struct RawCall(Box<Incoming>);

impl RawCall {
    pub(in crate::endpoint) fn new(call: Box<Incoming>) -> Self {
        Self(call)
    }

    /// The method that it is for.
    pub fn target(&self) -> Target<'_> {
        self.0.target().view()
    }

    /// Its arguments.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// Its user, ids and metadata.
    pub fn context(&self) -> &Context<'_> {
        &self.0.state
    }

    /// Answers it, as with what a client's `raw` call gave.
    pub fn reply(mut self, answer: &Answer) {
        self.0.replay(answer);
    }
}

impl Incoming {
    /// What a call for the fallback is for.
    pub(super) fn target(&self) -> &TargetBuf {
        self.state
            .extras()
            .and_then(|extras| extras.target.as_ref())
            .expect("the fallback's calls keep their targets")
    }
}

impl fmt::Debug for RawCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawCall").field(&self.target()).finish()
    }
}
