//! How a call is answered.

use alloc::boxed::Box;
use core::sync::atomic::Ordering::Relaxed;

use rpc_proto::body::CodecError;
use rpc_proto::body::sharing::{self, Withheld};
use rpc_proto::method::Method;
use rpc_proto::serve::{Deferred, Exchange, Responder};
use rpc_proto::wire::{Dialect, Failure, Wire, Writer, hadoop};
use rpc_proto::{CallContext, Context, ErrorKind, Feed, Outcome, Reply, RpcError};

use super::stream::StreamSender;
use super::{Incoming, Stage};
use crate::endpoint::budget::LARGE_REPLY;
use crate::endpoint::state::State;
use crate::pool::Answer;
use crate::transport::Body;

impl Incoming {
    /// Ends the call with the frames in its body's buffer, and counts it.
    #[inline]
    pub(super) fn conclude(&mut self, ended: Result<(), Failure<'_>>) {
        self.conclude_with(ended, Withheld::default());
    }

    /// The same, where that buffer lacks what was `withheld`.
    #[inline]
    fn conclude_with(&mut self, ended: Result<(), Failure<'_>>, withheld: Withheld) {
        let now = self.state.now();
        if now >= self.state.deadline && !ended.is_err_and(|failure| failure.outcome == Outcome::NotRun) {
            self.answer_as_timed_out();
        }
        let (connection, ticket) = (&*self.state.connection, self.state.ticket);
        let endpoint = &*connection.endpoint;
        let started = if let Stage::Started(started) = self.stage { Some(started) } else { None };
        match started {
            Some(started) => self.state.method().counters.record(
                started - self.arrived,
                now - started,
                ended.err().map(|failure| failure.kind),
            ),
            None => endpoint.counters.refused_calls.add(1),
        }
        if now - self.arrived >= endpoint.log.slow_call || self.state.interceptors_asked() > 0 {
            self.report(ended, started, now);
        }
        let fatal = match &ended {
            Err(failure) if self.state.is_fatal(failure) => Some(failure.message),
            _ => None,
        };
        let frames = self.body.storage();
        let finish = |state: &mut State| {
            let pieces = (!withheld.is_empty()).then(|| withheld.interleave(core::mem::take(frames)));
            let was_open = state.finish(ticket, frames, endpoint);
            if let Some(pieces) = pieces.filter(|_| was_open) {
                state.queue_pieces(pieces);
            }
            if let Some(cause) = fatal.filter(|_| was_open) {
                // The client has been told why, and its other calls may have run.
                state.fault.get_or_insert(RpcError::new(ErrorKind::Closing, Outcome::Unknown).because(cause));
            }
            was_open
        };
        let was_open =
            if self.is_on_pool { connection.update_quietly(finish) } else { connection.update(finish) };
        let was_awaited =
            now < self.state.deadline && self.state.shared_cancellation().map_or(was_open, |it| !it.is_set());
        self.stage = Stage::Ended { was_awaited };
        self.state.ended_at = now;
    }

    /// Replaces the answer of a call that ends between its deadline and its connection's timer. Its handler has
    /// been told that nobody waits, so the client must get neither its result nor its `Cancelled`.
    #[cold]
    fn answer_as_timed_out(&mut self) {
        let failure = Failure::new(ErrorKind::TimedOut, Outcome::Unknown, "");
        self.state.replier.responder(self.body.reuse()).fail(failure);
    }

    /// Answers with what another run of the call, or another server, has answered.
    pub(super) fn replay(&mut self, answer: &Answer) {
        answer.state_id.into_iter().for_each(|state_id| self.state.set_state_id(state_id));
        let ended = answer.ended.as_ref().map(drop).map_err(|error| not_fatal(error.as_failure()));
        let written = self.respond(ended, |out| {
            out.put(&answer.body);
            Ok(())
        });
        if let Err(error) = written {
            self.fail(error.in_reply());
        }
    }

    /// Moves the duty to answer into a new value.
    fn hand_over(&mut self) -> Self {
        let stage = core::mem::replace(&mut self.stage, Stage::Deferred);
        Self {
            state: self.state.split(),
            body: Body::default(),
            arrived: self.arrived,
            stage,
            is_on_pool: false,
        }
    }

    /// Gives whether the server has memory to keep the large reply that has just been encoded.
    ///
    /// A pool's replies always are kept: its threads are few, and while memory is short their next calls
    /// wait. But any number of deferred and async calls may have started before memory ran short.
    #[cold]
    fn keeps_large_reply(&self, len: usize) -> bool {
        let connection = &self.state.connection;
        self.state.method().has_large_replies.store(true, Relaxed);
        self.is_on_pool
            || connection.update_quietly(|state| state.takes_large_reply(len, &connection.endpoint))
    }

    /// Fails the call with the advice on its handler's panic, if there is any.
    #[inline]
    pub(in crate::endpoint) fn pass_advice_on(&mut self, ran: Result<(), Option<&'static str>>) {
        if let Err(Some(advice)) = ran {
            self.fail(Failure::new(ErrorKind::Panicked, Outcome::Failed, advice));
        }
    }

    /// Answers a call that is dropped with no answer.
    #[cold]
    fn fail_unanswered(&mut self) {
        let failure = match self.stage {
            Stage::Waiting => Failure::not_run(ErrorKind::Closing, "the server is shutting down"),
            _ if self.state.is_cancelled() => Failure::new(ErrorKind::Cancelled, Outcome::Failed, ""),
            _ => Failure::new(ErrorKind::Panicked, Outcome::Failed, ""),
        };
        if self.state.replier.is_one_way() && self.stage == Stage::Waiting {
            self.state.connection.endpoint.counters.lost_calls.add(1);
        }
        self.is_on_pool = false;
        self.fail(failure);
        if self.must_answer() {
            self.body.reuse();
            self.conclude(Err(failure));
        }
    }

    #[inline]
    pub(super) fn must_answer(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Started(_))
    }
}

/// A failure that this server did not find in the call's own bytes must end no other call.
pub(super) fn not_fatal(failure: Failure<'_>) -> Failure<'_> {
    if hadoop::is_fatal(&failure) { Failure { kind: ErrorKind::BadRequest, ..failure } } else { failure }
}

impl Responder for Incoming {
    #[inline]
    fn wire(&self) -> impl Wire + use<> {
        self.state.replier.wire()
    }

    #[inline]
    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        if !self.must_answer() {
            return Ok(());
        }
        self.reclaim_request();
        // The retry cache needs the reply in one piece.
        let may_withhold = self.state.replier.wire() == Dialect::Native && !self.state.owns_cache_entry();
        let (mut len, mut withheld) = (0, Withheld::default());
        self.state.replier.reply(ended, self.state.reply_state_id(), self.body.reuse(), |out| {
            let start = out.position();
            match may_withhold {
                true => sharing::withhold(out, &mut withheld, body)?,
                false => body(out)?,
            }
            len = out.position() - start + withheld.len();
            Ok(())
        })?;
        if self.state.owns_cache_entry() {
            self.remember(ended, len);
        }
        if len >= LARGE_REPLY && !self.keeps_large_reply(len) {
            let cause = "the server has no memory left for replies that wait to be read";
            let failure = Failure::new(ErrorKind::TooLarge, Outcome::Failed, cause);
            self.body = Body::default();
            self.state.replier.responder(self.body.reuse()).fail(failure);
            self.conclude(Err(failure));
        } else {
            self.conclude_with(ended, withheld);
        }
        Ok(())
    }
}

impl Exchange for Incoming {
    #[inline]
    fn request(&mut self) -> (&mut [u8], &Context<'_>) {
        (&mut self.body, &self.state)
    }

    #[inline]
    fn args<M: Method>(&mut self) -> Result<(M::Args<'_>, &Context<'_>), Failure<'static>> {
        self.read_args::<M>().map(|(args, state)| (args, state as &Context<'_>))
    }

    fn defer<M: Method>(&mut self) -> Result<Reply<M::Ok, M::Err>, Failure<'static>> {
        Ok(Reply::through::<M>(self.hand_over()))
    }

    fn defer_stream<M: Method>(&mut self) -> Result<Feed<M::Ok, M::Err>, Failure<'static>> {
        Ok(Feed::through::<M>(StreamSender::new(Box::new(self.hand_over()))))
    }
}

impl Deferred for Incoming {
    fn is_cancelled(&self) -> bool {
        self.state.is_cancelled()
    }

    fn was_awaited(&self) -> bool {
        self.stage == Stage::Ended { was_awaited: true }
    }
}

impl Drop for Incoming {
    #[inline]
    fn drop(&mut self) {
        if self.must_answer() {
            self.fail_unanswered();
        } else if self.stage == Stage::Deferred && self.state.method().is_stream() {
            // The handler has put its feed in place, so a client that sees the stream open misses no item.
            let connection = &self.state.connection;
            connection.update(|state| state.open_stream(self.state.ticket, &connection.endpoint).is_some());
        }
    }
}

impl super::CallState {
    #[inline]
    fn is_fatal(&self, failure: &Failure<'_>) -> bool {
        self.replier.wire() == Dialect::Hadoop && hadoop::is_fatal(failure)
    }
}
