//! An at-most-once call's way through the retry cache.

use std::sync::Arc;

use rpc_sans_io::admission::{CacheKey, Lookup};
use rpc_sans_io::method::Repeat;
use rpc_sans_io::pool::Answer;
use rpc_sans_io::wire::{Dialect, Failure};
use rpc_sans_io::{CallContext, ErrorKind, RpcError};
use rpc_std::__adapter::{now, recent};

use super::Job;

impl Job {
    #[inline]
    pub(super) fn is_once(&self) -> bool {
        match self.facts.replier.wire() {
            Dialect::Hadoop => self.info().is_some_and(|info| info.repeat == Repeat::AtMostOnce),
            _ => self.facts.extras.as_ref().is_some_and(|extras| extras.once.is_some()) && !self.is_stream(),
        }
    }

    fn cache_key(&self) -> Option<CacheKey> {
        Some(self.connection().admitted.get()?.cache_key(self.facts.client_id()?, self.id()))
    }

    /// Gives the job back if the retry cache has not seen the call.
    pub(super) fn look_up(mut self: Box<Self>) -> Option<Box<Self>> {
        let Some(key) = self.cache_key() else { return Some(self) };
        let (shared, once) = (self.connection().shared.clone(), self.facts.extras().once);
        if once.is_some_and(|once| once.incarnation != shared.incarnation) {
            self.refuse(Failure::not_run(
                ErrorKind::Other,
                "the call is for another incarnation of the server",
            ));
            return None;
        }
        let mut cache = shared.cache.lock();
        let answer =
            match cache.begin(&key, self.endpoint as usize, once.map_or(0, |once| once.floor), recent()) {
                Lookup::Run => {
                    self.facts.extras().is_cached = true;
                    return Some(self);
                }
                Lookup::Wait(waiting) => {
                    self.will_flush = false;
                    waiting.push(self);
                    return None;
                }
                Lookup::Replay(answer) => answer,
                Lookup::Refuse(failure) => Arc::new(Err(failure.into()).into()),
            };
        drop(cache);
        self.will_flush = false;
        self.replay(&answer);
        None
    }

    /// Gives the retry cache the answer, whose body is the last `len` bytes of the frame.
    pub(super) fn remember(&mut self, ended: Result<(), Failure<'_>>, len: usize) {
        let Some(key) = self.cache_key() else { return };
        let (body, state_id) =
            (self.body[self.body.len() - len..].to_vec().into(), self.facts.reply_state_id());
        let answer = Arc::new(Answer { ended: ended.map_err(RpcError::from), body, state_id });
        let waiting = self.connection().shared.cache.lock().finish(&key, &answer, now());
        waiting.into_iter().for_each(|mut copy| copy.replay(&answer));
    }
}
