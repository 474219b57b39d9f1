//! What is known of a call, as its handler sees it.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::net::SocketAddr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI64, AtomicUsize};
use core::task::{self, Poll};
use core::time::Duration;

use bytes::Bytes;
use rpc_proto::method::MethodInfo;
use rpc_proto::serve::UploadSource;
use rpc_proto::wire::{CallHeader, ClientId, Dialect, Metadata, MetadataBuf, Once};
use rpc_proto::{CallContext, User};

use crate::Instant;
use crate::endpoint::calls::Ticket;
use crate::endpoint::registry::Method;
use crate::endpoint::state::ConnectionState;
use crate::endpoint::sync::Cancellation;
use crate::endpoint::upload::Receiver;
use crate::server::{self, Replier};
use crate::target::TargetBuf;

const NO_STATE_ID: i64 = i64::MIN;

/// What is kept of a call's header, once its frame is gone.
pub(in crate::endpoint) struct Request {
    pub(in crate::endpoint) replier: Replier<Dialect>,
    pub(in crate::endpoint) timeout_ms: Option<u32>,
    pub(in crate::endpoint) credit: u32,
    pub(in crate::endpoint) has_upload: bool,
    pub(in crate::endpoint) body_len: usize,
    /// The bytes of metadata and names that are kept.
    pub(in crate::endpoint) header_len: usize,
    extras: Option<Box<Extras>>,
}

pub(super) struct CallState {
    pub(super) connection: Arc<ConnectionState>,
    pub(super) ticket: Ticket,
    pub(super) replier: Replier<Dialect>,
    pub(super) deadline: Instant,
    /// When it was answered, if it has been.
    pub(super) ended_at: Instant,
    pub(super) first_credit: u32,
    /// The connection's count of abandoned calls when this one was admitted. While that has not moved, this
    /// one has not been abandoned.
    abandon_count: usize,
    state_id: StateId,
    /// The memory of its decoded arguments, which the budget counts until this is dropped.
    pub(super) argument_bytes: AtomicUsize,
    extras: Option<Box<Extras>>,
}

/// What few calls have.
#[derive(Clone, Default)]
pub(super) struct Extras {
    pub(super) metadata: MetadataBuf,
    pub(super) once: Option<Once>,
    /// Whether it is a retry that may be older than what the retry cache remembers.
    pub(super) is_late_retry: bool,
    /// What a call for the fallback is for.
    pub(super) target: Option<TargetBuf>,
    pub(super) interceptors_asked: usize,
    /// For a question about a method's changed types: that method, as which the interceptors see it.
    pub(super) subject: Option<&'static MethodInfo>,
    /// The request's body, once its arguments may share it.
    pub(super) shared_request: Bytes,
    /// For the attempt that runs an at-most-once call: what all attempts share. The retry cache then waits
    /// for its answer.
    pub(super) cancellation: Option<Arc<Cancellation>>,
    /// Where a deferred call's handler puts the state id, which its `Reply` must see.
    deferred_state_id: Option<Arc<StateId>>,
}

struct StateId(AtomicI64);

impl Default for StateId {
    fn default() -> Self {
        Self(AtomicI64::new(NO_STATE_ID))
    }
}

impl Request {
    #[inline]
    pub(in crate::endpoint) fn new(call: &server::Call<'_, Dialect>, keeps_target: bool) -> Self {
        let header = &call.header;
        let mut header_len = header.metadata.0.len();
        let extras = (header_len > 0 || keeps_target).then(|| {
            let target = keeps_target.then(|| TargetBuf::from(header.target));
            header_len += target.as_ref().map_or(0, |target| target.names().0.len() + target.names().1.len());
            Box::new(Extras {
                metadata: header.metadata.into(),
                once: header.once,
                target,
                ..Extras::default()
            })
        });
        let (replier, body_len) = (call.replier(), call.body.len());
        let CallHeader { timeout_ms, credit, has_upload, .. } = *header;
        Self { replier, timeout_ms, credit, has_upload, body_len, header_len, extras }
    }

    pub(in crate::endpoint) fn mark_as_late_retry(&mut self) {
        self.extras.get_or_insert_default().is_late_retry = true;
    }
}

impl CallState {
    /// Only the connection's host abandons calls, and it is the one that calls this.
    #[inline]
    pub(super) fn new(
        connection: Arc<ConnectionState>,
        ticket: Ticket,
        request: Request,
        deadline: Instant,
    ) -> Self {
        Self {
            abandon_count: connection.abandon_count.load(Relaxed),
            connection,
            ticket,
            replier: request.replier,
            deadline,
            ended_at: Instant::NEVER,
            first_credit: request.credit,
            state_id: StateId::default(),
            argument_bytes: AtomicUsize::new(0),
            extras: request.extras,
        }
    }

    #[inline]
    pub(super) fn method(&self) -> &Method {
        &self.connection.endpoint.methods[self.ticket.method]
    }

    #[inline]
    pub(super) fn now(&self) -> Instant {
        (self.connection.endpoint.clock)()
    }

    /// Whether the call has left its connection's table.
    #[inline]
    pub(super) fn is_abandoned(&self) -> bool {
        self.connection.abandon_count.load(Relaxed) != self.abandon_count
            && self.connection.update_quietly(|state| state.calls.get(self.ticket).is_none())
    }

    #[inline]
    pub(super) fn extras(&self) -> Option<&Extras> {
        self.extras.as_deref()
    }

    pub(super) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub(super) fn interceptors_asked(&self) -> usize {
        self.extras().map_or(0, |extras| extras.interceptors_asked)
    }

    #[inline]
    pub(super) fn shared_cancellation(&self) -> Option<&Arc<Cancellation>> {
        self.extras()?.cancellation.as_ref()
    }

    #[inline]
    pub(super) fn owns_cache_entry(&self) -> bool {
        self.shared_cancellation().is_some()
    }

    #[inline]
    pub(super) fn reply_state_id(&self) -> Option<i64> {
        Some(self.state_id().load(Relaxed)).filter(|&state_id| state_id != NO_STATE_ID)
    }

    /// A copy for a deferred reply, which shares the state id.
    pub(super) fn split(&mut self) -> Self {
        self.extras_mut().deferred_state_id.get_or_insert_default();
        let (connection, extras) = (self.connection.clone(), self.extras.clone());
        Self {
            connection,
            extras,
            state_id: StateId::default(),
            argument_bytes: AtomicUsize::new(0),
            ..*self
        }
    }

    #[inline]
    fn state_id(&self) -> &AtomicI64 {
        &self.extras().and_then(|extras| extras.deferred_state_id.as_deref()).unwrap_or(&self.state_id).0
    }

    /// What tells the handler that nobody waits, unless that has happened already.
    fn cancellation(&self) -> Option<Arc<Cancellation>> {
        self.shared_cancellation().cloned().or_else(|| {
            self.connection.update_quietly(|state| {
                Some(state.calls.get(self.ticket)?.cancellation.get_or_insert_default().clone())
            })
        })
    }
}

impl CallContext for CallState {
    fn call_id(&self) -> u64 {
        self.replier.to().id
    }

    fn client_id(&self) -> Option<ClientId> {
        self.replier.to().client
    }

    fn retry_count(&self) -> u32 {
        self.replier.to().retry
    }

    fn metadata(&self) -> Metadata<'_> {
        self.extras().map(|extras| extras.metadata.view()).unwrap_or_default()
    }

    fn user(&self) -> User<'_> {
        self.connection.admitted.get().map(|admitted| admitted.user()).unwrap_or_default()
    }

    fn peer(&self) -> Option<SocketAddr> {
        self.connection.peer
    }

    fn connection_id(&self) -> u64 {
        self.connection.id
    }

    fn connection_protocol(&self) -> Option<&str> {
        self.connection.admitted.get()?.protocol.as_deref()
    }

    fn remaining(&self) -> Option<Duration> {
        self.deadline.finite().map(|deadline| deadline - self.now())
    }

    fn is_cancelled(&self) -> bool {
        self.shared_cancellation().map_or_else(|| self.is_abandoned(), |shared| shared.is_set())
            || self.remaining() == Some(Duration::ZERO)
    }

    fn set_state_id(&self, state_id: i64) {
        self.state_id().store(state_id, Relaxed);
    }

    fn poll_cancelled(&self, key: &mut Option<usize>, cx: &mut task::Context<'_>) -> Poll<()> {
        match self.cancellation() {
            Some(cancellation) if self.remaining() != Some(Duration::ZERO) => {
                cancellation.poll(key, cx.waker())
            }
            _ => Poll::Ready(()),
        }
    }

    fn decode_limit(&self) -> Option<usize> {
        self.connection.endpoint.budget.limits().decode_limit
    }

    fn hold_arguments(&self, bytes: usize) -> bool {
        self.charge_arguments(bytes)
    }

    fn take_upload(&self) -> Option<Box<dyn UploadSource>> {
        let receiver = Receiver::take(&self.connection, self.ticket, self.deadline)?;
        Some(Box::new(receiver))
    }

    fn forget_waker(&self, key: usize) {
        if let Some(cancellation) = self.cancellation() {
            cancellation.forget(key);
        }
    }
}
