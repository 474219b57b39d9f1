//! What looks on at a call: its span, the interceptors and the slow-call log.

use rpc_proto::method::MethodInfo;
use rpc_proto::wire::Failure;
use rpc_proto::{CallContext, ErrorKind, RpcError};

use super::Incoming;
use crate::endpoint::registry::Subject;
use crate::endpoint::stats::names;
use crate::endpoint::sync::catch_panic;
use crate::{CallInfo, Instant};

impl Incoming {
    #[inline]
    pub(super) fn span(&self) -> tracing::Span {
        let names = || names(self.state.method().info);
        tracing::debug_span!(
            "call",
            protocol = names().0,
            method = names().1,
            id = self.state.call_id(),
            connection = self.state.connection.id
        )
    }

    /// Asks the interceptors whether the call may run.
    pub(super) fn intercept(&mut self) -> Result<(), RpcError> {
        let refusal = |kind, cause| Err(Failure::not_run(kind, cause).into());
        let Some(config) = self.state.connection.endpoint.config.upgrade() else {
            return refusal(ErrorKind::Closing, "the server is shutting down");
        };
        match config.registry.subject(self.state.method(), &self.body) {
            // Only one who may call a method is shown its types, so they judge the question as such a call.
            Some(Subject::Changed(info)) => self.state.extras_mut().subject = Some(info),
            // These answers tell no more than the refusal of a wrong key does, which they are not asked about either.
            Some(Subject::Absent | Subject::Same) => return Ok(()),
            None => {}
        }
        let (mut metadata, mut asked) = (core::mem::take(&mut self.state.extras_mut().metadata), 0);
        // One at a time, so that the count outlives a panic.
        let allowed = catch_panic(|| {
            config.interceptors.chunks(1).try_for_each(|one| {
                asked += 1;
                self.call_info().run_before(one, &mut metadata).1
            })
        });
        let extras = self.state.extras_mut();
        extras.metadata = metadata;
        extras.interceptors_asked = asked;
        allowed.unwrap_or_else(|| refusal(ErrorKind::Panicked, "an interceptor panicked"))
    }

    /// Logs a slow call, and tells the interceptors how it has ended.
    #[cold]
    pub(super) fn report(&self, ended: Result<(), Failure<'_>>, started: Option<Instant>, now: Instant) {
        let (endpoint, method, elapsed) =
            (&self.state.connection.endpoint, self.state.method(), now - self.arrived);
        if let Some(started) =
            started.filter(|_| elapsed >= endpoint.log.slow_call && !method.kind().is_streaming())
            && endpoint.log.allows(now)
        {
            let ((protocol, method), user) = (names(method.info), self.state.user().claimed_name());
            let (queued, processed) = (started - self.arrived, now - started);
            tracing::warn!(protocol, method, ?user, ?queued, ?processed, "slow call");
        }
        let Some(config) = endpoint.config.upgrade() else { return };
        let unrun = self
            .subject()
            .map(|_| Failure::not_run(ErrorKind::ChangedTypes, "the client asked for its types"));
        let ended = ended.and(unrun.map_or(Ok(()), Err)).map_err(RpcError::from);
        for interceptor in config.interceptors[..self.state.interceptors_asked()].iter().rev() {
            catch_panic(|| interceptor.after(&self.call_info(), ended.as_ref().copied(), elapsed));
        }
    }

    fn subject(&self) -> Option<&'static MethodInfo> {
        self.state.extras()?.subject
    }

    fn call_info(&self) -> CallInfo<'_> {
        let (protocol, method) = match self.subject().or(self.state.method().info) {
            Some(info) => (info.protocol, info.name),
            None => self.target().names(),
        };
        CallInfo { protocol, method, user: self.state.user(), peer: self.state.peer() }
    }
}
