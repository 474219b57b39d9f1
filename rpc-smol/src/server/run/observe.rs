//! What looks on at a call: its span, the interceptors and the slow-call log.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rpc_sans_io::wire::{Failure, Target};
use rpc_sans_io::{CallContext, CallInfo, ErrorKind, Instant, RpcError};

use super::Job;
use crate::server::stats::names;

impl Job {
    #[inline]
    pub(super) fn span(&self) -> tracing::Span {
        let (protocol, method) = (|| names(self.info()).0, || names(self.info()).1);
        tracing::debug_span!(
            "call",
            protocol = protocol(),
            method = method(),
            id = self.id(),
            connection = self.connection().id
        )
    }

    fn call_info(&self) -> CallInfo<'_> {
        let (protocol, method) = match (self.info(), self.facts.target()) {
            (Some(info), _) => (info.protocol, info.name),
            (None, Target::Named { protocol, method, .. }) => (protocol, method),
            (None, Target::Key(_)) => ("", ""),
        };
        CallInfo { protocol, method, user: self.facts.user(), peer: self.facts.peer() }
    }

    pub(super) fn intercept(&mut self) -> Result<(), RpcError> {
        let Some(app) = self.connection().shared.app.upgrade() else {
            return Err(Failure::not_run(ErrorKind::Closing, "the server is shutting down").into());
        };
        let (mut metadata, mut asked) = (std::mem::take(&mut self.facts.extras().metadata), 0);
        // One at a time, so that the count outlives a panic.
        let ask = || {
            app.hooks.interceptors.chunks(1).try_for_each(|one| {
                asked += 1;
                self.call_info().run_before(one, &mut metadata).1
            })
        };
        let allowed = catch_unwind(AssertUnwindSafe(ask))
            .unwrap_or_else(|_| Err(Failure::not_run(ErrorKind::Panicked, "an interceptor panicked").into()));
        (self.facts.extras().metadata, self.facts.extras().asked) = (metadata, asked);
        allowed
    }

    #[cold]
    pub(super) fn report(&self, ended: Result<(), Failure<'_>>, now: Instant) {
        let (shared, elapsed) = (&self.connection().shared, now - self.arrived);
        if elapsed >= shared.log.slow_call
            && !self.is_stream()
            && self.started != Instant::NEVER
            && shared.log.allows()
        {
            let ((protocol, method), user) = (names(self.info()), self.facts.user().claimed_name());
            let (queued, processed) = (self.started - self.arrived, now - self.started);
            tracing::warn!(protocol, method, ?user, ?queued, ?processed, "slow call");
        }
        let (asked, ended) =
            (self.facts.extras.as_ref().map_or(0, |extras| extras.asked), ended.map_err(RpcError::from));
        let Some(app) = shared.app.upgrade() else { return };
        for interceptor in app.hooks.interceptors[..asked].iter().rev() {
            // The call must be answered whatever an interceptor does.
            let _ = catch_unwind(AssertUnwindSafe(|| {
                interceptor.after(&self.call_info(), ended.as_ref().copied(), elapsed)
            }));
        }
    }
}
