//! A call from being read to being answered. However it ends, it is answered and counted exactly once.

use std::sync::Arc;
use std::time::Duration;

use rpc_sans_io::body::CodecError;
use rpc_sans_io::method::{Method, MethodInfo, MethodKind};
use rpc_sans_io::pool::Answer;
use rpc_sans_io::serve::{Exchange, Responder};
use rpc_sans_io::server::Call;
use rpc_sans_io::transport::Body;
use rpc_sans_io::wire::{Dialect, Failure, Target, Wire, Writer};
use rpc_sans_io::{CallContext, Context, ErrorKind, Instant, Outcome, Reply, RpcError};
use rpc_std::__adapter::{now, recent};

use super::context::Facts;
use super::services::{Endpoint, Services};
use crate::server::io::Connection;

const NO_ENDPOINT: u32 = u32::MAX;

/// It passes through many hands, and so lives in a box.
pub(in crate::server) struct Job {
    pub(super) facts: Facts,
    pub(super) body: Body,
    pub(super) endpoint: u32,
    /// The bytes that its connection is charged for it.
    charged: usize,
    pub(super) arrived: Instant,
    /// When its handler started, if it has.
    pub(super) started: Instant,
    is_answered: bool,
    /// Whether the thread that runs it will flush its connection afterwards.
    pub(super) will_flush: bool,
}

impl Job {
    #[inline]
    pub(in crate::server) fn new(
        connection: Arc<Connection>,
        call: &Call<'_, Dialect>,
        found: &Result<&Endpoint, RpcError>,
    ) -> Box<Self> {
        let (header, arrived) = (&call.header, recent());
        let deadline =
            header.timeout_ms.map_or(Instant::NEVER, |millis| arrived + Duration::from_millis(millis.into()));
        let (replier, is_one_way) = (call.replier(), header.one_way);
        let mut job = Box::new(Self {
            facts: Facts {
                connection,
                replier,
                deadline,
                is_one_way,
                first_credit: header.credit,
                state_id: Default::default(),
                extras: None,
            },
            body: Body::default(),
            endpoint: found.as_ref().map_or(NO_ENDPOINT, |endpoint| endpoint.index),
            charged: header.metadata.0.len(),
            arrived,
            started: Instant::NEVER,
            is_answered: false,
            will_flush: false,
        });
        if job.charged > 0 {
            (job.facts.extras().metadata, job.facts.extras().once) = (header.metadata.into(), header.once);
        }
        if found.as_ref().is_ok_and(|endpoint| endpoint.counters.info.is_none()) {
            job.facts.keep_target(header.target);
            if let Target::Named { protocol, method, .. } = header.target {
                job.charged += protocol.len() + method.len();
            }
        }
        job
    }

    #[inline]
    pub(in crate::server) fn set_body(&mut self, body: Body) {
        self.charged += body.held();
        self.body = body;
    }

    #[inline]
    pub(in crate::server) fn charge(&self) -> usize {
        self.charged
    }

    #[inline]
    pub(in crate::server) fn id(&self) -> u64 {
        self.facts.call_id()
    }

    #[inline]
    pub(super) fn connection(&self) -> &Arc<Connection> {
        &self.facts.connection
    }

    #[inline]
    pub(super) fn endpoint<'a>(&self, services: &'a Services) -> &'a Endpoint {
        &services.endpoints[self.endpoint as usize]
    }

    #[inline]
    pub(super) fn info(&self) -> Option<&'static MethodInfo> {
        self.connection().shared.services.endpoints.get(self.endpoint as usize)?.counters.info
    }

    /// Answers that the call was not run.
    pub(in crate::server) fn refuse(mut self: Box<Self>, failure: Failure<'_>) {
        (self.started, self.will_flush) = (Instant::NEVER, false);
        self.fail(failure);
    }

    /// Ends a call that nobody waits for.
    pub(in crate::server) fn skip(mut self: Box<Self>) {
        self.body.reuse();
        self.will_flush = false;
        self.conclude(Err(Failure::not_run(ErrorKind::Cancelled, "")));
    }

    /// Gives the job back if its handler should run now. Otherwise it has been dealt with.
    #[inline]
    pub(super) fn begin(mut self: Box<Self>) -> Option<Box<Self>> {
        if !self.facts.is_one_way && self.connection().has_cancelled(self.id()) {
            self.forget_stream();
            self.skip();
            return None;
        }
        let allowed = match self.facts.deadline <= recent() {
            true => {
                Err(Failure::not_run(ErrorKind::TimedOut, "the call's time ran out in the server's queue")
                    .into())
            }
            false if !self.connection().shared.has_interceptors => Ok(()),
            false => self.intercept(),
        };
        if let Err(error) = allowed {
            self.forget_stream();
            self.refuse(error.as_failure());
            return None;
        }
        let mut job = if self.is_once() { self.look_up()? } else { self };
        job.started = recent();
        Some(job)
    }

    /// Queues the frame in the body's buffer, and counts the call.
    #[inline]
    pub(super) fn conclude(&mut self, ended: Result<(), Failure<'_>>) {
        self.is_answered = true;
        let (now, shared) = (now(), &self.facts.connection.shared);
        match shared.services.endpoints.get(self.endpoint as usize).zip(self.started.finite()) {
            Some((endpoint, started)) => {
                endpoint.counters.record(started - self.arrived, now - started, ended.is_err())
            }
            None => shared.counters.refused_calls.add(1),
        }
        if now - self.arrived >= shared.log.slow_call
            || self.facts.extras.as_ref().is_some_and(|extras| extras.asked > 0)
        {
            self.report(ended, now);
        }
        self.facts.connection.finish(
            self.facts.call_id(),
            self.body.storage(),
            self.charged,
            self.will_flush,
        );
    }

    /// Answers with what another run of the call, or another server, has answered.
    pub(super) fn replay(&mut self, answer: &Answer) {
        answer.state_id.into_iter().for_each(|state_id| self.facts.set_state_id(state_id));
        let ended = answer.ended.as_ref().map(drop).map_err(RpcError::as_failure);
        let written = self.respond(ended, |out| {
            out.put(&answer.body);
            Ok(())
        });
        if let Err(error) = written {
            self.fail(error.in_reply());
        }
    }

    pub(super) fn forget_stream(&self) {
        if self.is_stream() {
            self.connection().forget_stream(self.id());
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.info().is_some_and(|info| info.kind == MethodKind::Stream)
    }

    #[cold]
    fn abandon(&mut self) {
        self.forget_stream();
        let failure = match self.started {
            Instant::NEVER => Failure::not_run(ErrorKind::Closing, "the server is shutting down"),
            _ => Failure::new(ErrorKind::Panicked, Outcome::Failed, ""),
        };
        self.will_flush = false;
        self.fail(failure);
        if !self.is_answered {
            self.body.reuse();
            self.conclude(Err(failure));
        }
    }
}

impl Responder for Job {
    #[inline]
    fn wire(&self) -> impl Wire + use<> {
        self.facts.replier.wire()
    }

    #[inline]
    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        if self.is_answered {
            return Ok(());
        }
        let mut len = 0;
        self.facts.replier.reply(ended, self.facts.reply_state_id(), self.body.reuse(), |out| {
            let start = out.position();
            body(out).map(|()| len = out.position() - start)
        })?;
        if self.facts.extras.as_ref().is_some_and(|extras| extras.is_cached) {
            self.remember(ended, len);
        }
        self.conclude(ended);
        // Hadoop's wire has written such a failure as FATAL.
        if ended.is_err_and(|failure| failure.kind == ErrorKind::Protocol)
            && self.facts.replier.wire() == Dialect::Hadoop
        {
            self.connection().abort(ended.unwrap_err().into());
        }
        Ok(())
    }
}

impl rpc_sans_io::serve::Deferred for Job {
    fn is_cancelled(&self) -> bool {
        self.facts.is_cancelled()
    }

    fn was_awaited(&self) -> bool {
        !self.facts.is_cancelled()
    }
}

impl Exchange for Job {
    #[inline]
    fn request(&mut self) -> (&mut [u8], &Context<'_>) {
        (&mut self.body, &self.facts)
    }

    fn defer<M: Method>(&mut self) -> Result<Reply<M::Ok, M::Err>, Failure<'static>> {
        let heir = Self { facts: self.facts.split(), body: Body::default(), will_flush: false, ..*self };
        self.is_answered = true;
        Ok(Reply::through::<M>(heir))
    }
}

impl Drop for Job {
    #[inline]
    fn drop(&mut self) {
        if !self.is_answered {
            self.abandon();
        }
    }
}
