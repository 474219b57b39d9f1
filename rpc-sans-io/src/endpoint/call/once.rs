//! An at-most-once call's way through the retry cache.

use alloc::sync::Arc;

use rpc_proto::method::Repeat;
use rpc_proto::wire::{Dialect, Failure};
use rpc_proto::{CallContext, ErrorKind, RpcError};

use super::{Call, Incoming};
use crate::Instant;
use crate::endpoint::retry_cache::{Attempt, CallKey, Lookup};
use crate::endpoint::sync::Cancellation;
use crate::pool::Answer;

impl Call {
    /// Gives the call back if the retry cache has not seen it.
    pub(super) fn look_up(mut self, now: Instant) -> Option<Self> {
        let Some(key) = self.0.cache_key() else { return Some(self) };
        let (connection, ticket) = (self.0.state.connection.clone(), self.ticket());
        let once = self.0.state.extras().and_then(|extras| extras.once);
        if once.is_some_and(|once| once.incarnation != connection.endpoint.incarnation) {
            self.refuse(Failure::not_run(
                ErrorKind::Other,
                "the call is for another incarnation of the server",
            ));
            return None;
        }
        let floor = once.map_or(0, |once| once.floor);
        let is_late_retry = self.0.state.extras().is_some_and(|extras| extras.is_late_retry);
        let attempt =
            Attempt { method: ticket.method, floor, deadline: self.0.state.deadline, is_late_retry };
        let next = connection.endpoint.with_retry_cache(|cache| match cache.begin(&key, attempt, now) {
            Lookup::Run(cancellation) => {
                self.0.state.extras_mut().cancellation = Some(cancellation.clone());
                Next::Share(cancellation, Some(self))
            }
            Lookup::Wait(cancellation, waiting) => {
                waiting.push(self);
                Next::Share(cancellation, None)
            }
            Lookup::Replay(answer) => Next::Answer(self, answer),
            Lookup::Refuse(failure) => Next::Answer(self, Arc::new(Err(failure.into()).into())),
        });
        match next {
            Next::Share(cancellation, call) => {
                connection.update_quietly(|state| {
                    if let Some(entry) = state.calls.get(ticket) {
                        cancellation.add_attempt();
                        entry.cancellation = Some(cancellation);
                        entry.is_cached = true;
                    }
                });
                call
            }
            Next::Answer(mut call, answer) => {
                call.0.replay(&answer);
                None
            }
        }
    }
}

/// What is left to do with an attempt once the cache's lock is free.
enum Next {
    /// Let a cancel of the attempt reach the call's handler, and run the attempt if it is the first.
    Share(Arc<Cancellation>, Option<Call>),
    Answer(Call, Arc<Answer>),
}

impl Incoming {
    #[inline]
    pub(super) fn is_at_most_once(&self) -> bool {
        let method = self.state.method();
        match self.state.replier.wire() {
            Dialect::Hadoop => method.info.is_some_and(|info| info.repeat == Repeat::AtMostOnce),
            _ => self.state.extras().is_some_and(|extras| extras.once.is_some()) && !method.is_stream(),
        }
    }

    /// Gives the retry cache the answer, whose body is the last `len` bytes of the frame.
    pub(super) fn remember(&mut self, ended: Result<(), Failure<'_>>, len: usize) {
        let Some(key) = self.cache_key() else { return };
        let (body, state_id) =
            (self.body[self.body.len() - len..].to_vec().into(), self.state.reply_state_id());
        let answer = Arc::new(Answer { ended: ended.map_err(RpcError::from), body, state_id });
        let (endpoint, now) = (&self.state.connection.endpoint, self.state.now());
        for mut attempt in endpoint.with_retry_cache(|cache| cache.finish(&key, &answer, now)) {
            attempt.0.replay(&answer);
        }
    }

    /// The real user is no part of the key, so that a retry is known through any gateway.
    fn cache_key(&self) -> Option<CallKey> {
        let user = self.state.connection.admitted.get()?.shared_name();
        Some(CallKey { user, client: self.state.client_id()?, call: self.state.call_id() })
    }
}
