//! The calls that a fallback handler gets.

use rpc_sans_io::Context;
use rpc_sans_io::pool::Answer;
use rpc_sans_io::wire::Target;

use super::Job;

/// A call that no service took, undecoded. Dropping it fails the call.
#[must_use = "dropping a `RawCall` fails it"]
pub struct RawCall(Box<Job>);

impl RawCall {
    pub(super) fn new(job: Box<Job>) -> Self {
        Self(job)
    }

    /// The method that it is for.
    pub fn target(&self) -> Target<'_> {
        self.0.facts.target()
    }

    /// Its arguments.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// Its user, ids and metadata.
    pub fn context(&self) -> &Context<'_> {
        &self.0.facts
    }

    /// Answers it, as with what a client's `raw` call gave.
    pub fn reply(mut self, answer: &Answer) {
        self.0.replay(answer);
    }
}

impl std::fmt::Debug for RawCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RawCall").field(&self.target()).finish()
    }
}
