//! A call from being admitted to being answered. However it ends, it is answered and counted exactly once.

mod answer;
mod context;
mod memory;
mod observe;
mod once;
mod raw;
mod stream;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::task::{self, Poll};
use core::time::Duration;

use context::CallState;
pub(super) use context::Request;
pub use raw::RawCall;
use rpc_proto::ErrorKind;
use rpc_proto::serve::Responder;
use rpc_proto::wire::Failure;
pub(super) use stream::produce_stream;

use super::calls::Ticket;
use super::registry::BoxFuture;
use super::state::ConnectionState;
use super::stats::Counter;
use super::sync::{catch_panic, catch_with_advice};
use super::{Endpoint, Output};
use crate::Instant;
use crate::transport::Body;

/// A call that holds a pool's thread for longer than this is slow.
const QUICK: Duration = Duration::from_micros(20);
/// What a slow call adds to its method's slowness, from which each quick one takes 1. A method is quick up to
/// this much, since any call may lose its core once.
const SLOW_CALL: u32 = 8;

/// A call that has been admitted. Give it to [`Endpoint::start`] or [`Endpoint::run`]. Dropping it answers
/// that it was not run.
#[must_use = "dropping a `Call` refuses it"]
pub struct Call(Box<Incoming>);

/// Where a call should run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Its handler does not block: poll its [`Task`] on any executor.
    Async,
    /// Its handler may block: [`run`](Endpoint::run) it on a thread of a pool.
    Pool,
    /// It is a stream or an upload that may block for good: block on its [`Task`] on a thread of its own.
    Thread,
}

/// A running call. A panic in its handler ends the task and fails the call, and so does dropping the task.
#[must_use = "dropping a `Task` fails its call"]
pub struct Task<'a> {
    future: Option<BoxFuture<'a>>,
    span: tracing::Span,
    /// For a one-way call: what counts it if it is dropped unfinished.
    lost_calls: Option<&'a Counter>,
}

/// A call as its service sees it.
pub(super) struct Incoming {
    state: CallState,
    /// The request, and then the reply.
    body: Body,
    arrived: Instant,
    stage: Stage,
    /// Whether a pool's thread is running it, which will flush its connection afterwards.
    is_on_pool: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    /// Its handler started at this time.
    Started(Instant),
    /// A `Reply` or a `Feed` has taken over the duty to answer.
    Deferred,
    /// It has been answered, to a caller who still waited or not.
    Ended {
        was_awaited: bool,
    },
}

impl Call {
    #[inline]
    pub(super) fn new(
        connection: Arc<ConnectionState>,
        ticket: Ticket,
        request: Request,
        body: Body,
        arrived: Instant,
        deadline: Instant,
    ) -> Self {
        let state = CallState::new(connection, ticket, request, deadline);
        Self(Box::new(Incoming { state, body, arrived, stage: Stage::Waiting, is_on_pool: false }))
    }

    /// Where it should run.
    #[inline]
    pub fn placement(&self) -> Placement {
        self.0.state.method().placement
    }

    /// Whether its method's calls have lately taken less than waking another thread does.
    #[inline]
    pub fn is_quick(&self) -> bool {
        self.0.state.method().slowness.load(Relaxed) <= SLOW_CALL
    }

    #[inline]
    pub(super) fn is_high_priority(&self) -> bool {
        self.0.state.method().info.is_some_and(|info| info.high_priority)
    }

    pub(super) fn is_one_way(&self) -> bool {
        self.0.state.replier.is_one_way()
    }

    #[inline]
    pub(super) fn connection(&self) -> &Arc<ConnectionState> {
        &self.0.state.connection
    }

    pub(super) fn ticket(&self) -> Ticket {
        self.0.state.ticket
    }

    pub(super) fn method(&self) -> usize {
        self.ticket().method
    }

    /// Answers that the call was not run.
    pub(super) fn refuse(mut self, failure: Failure<'_>) {
        self.0.fail(answer::not_fatal(failure));
    }

    /// Gives the call back if its handler should run now. Otherwise it has been dealt with.
    #[inline]
    fn begin(self, now: Instant) -> Option<Box<Incoming>> {
        if self.0.state.is_abandoned() {
            self.refuse(Failure::not_run(ErrorKind::Cancelled, ""));
            return None;
        }
        if self.connection().is_dismissed.load(SeqCst) && !self.is_one_way() {
            self.refuse(Failure::not_run(ErrorKind::Closing, "its program chose to close it"));
            return None;
        }
        if self.0.state.deadline <= now {
            self.refuse(Failure::not_run(
                ErrorKind::TimedOut,
                "the call's time ran out in the server's queue",
            ));
            return None;
        }
        let mut call = self.unless_held()?;
        let mut now = now;
        if call.connection().endpoint.has_interceptors {
            if let Err(error) = call.0.intercept() {
                call.refuse(error.as_failure());
                return None;
            }
            now = call.0.state.now();
        }
        let mut call = if call.0.is_at_most_once() { call.look_up(now)? } else { call }.0;
        call.stage = Stage::Started(now);
        Some(call)
    }

    /// Leaves the call with its connection if there is no room for its reply yet.
    #[inline]
    fn unless_held(self) -> Option<Self> {
        let state = &self.0.state;
        let may_be_held = state.connection.is_clogged.load(Relaxed)
            || state.method().has_large_replies.load(Relaxed) && state.connection.endpoint.budget.is_spent();
        if !may_be_held || self.is_one_way() {
            return Some(self);
        }
        let connection = state.connection.clone();
        connection.update(|state| {
            if !state.holds_back(self.method(), &connection.endpoint)
                || state.calls.get(self.ticket()).is_none()
            {
                return Some(self);
            }
            state.held.push_back(self);
            None
        })
    }
}

impl Endpoint {
    /// Starts a call of any placement. It gives no task if the call must not run now: that has then been
    /// answered, or will come out of its connection again. This runs the interceptors, and the task the handler.
    ///
    /// The task borrows the endpoint. To spawn it, call this inside a future that owns a clone of the endpoint.
    #[inline]
    pub fn start(&self, call: Call, now: Instant) -> Option<Task<'_>> {
        let call = call.begin(now)?;
        let (method, span) = (&self.shared.methods[call.state.ticket.method], call.span());
        let lost_calls = call.state.replier.is_one_way().then_some(&self.shared.counters.lost_calls);
        let future = catch_panic(|| span.in_scope(|| self.config.registry.start(method, call)))?;
        Some(Task { future, span, lost_calls })
    }

    /// Runs a call with [`Placement::Pool`] on this thread. Its reply is left unwritten, so that one write
    /// can carry many: [`flush`](Output::flush) what this gives. It also gives how long the call took.
    ///
    /// A call with another placement is refused as not run.
    #[inline]
    #[must_use = "the reply is not written until the `Output` is flushed"]
    pub fn run(&self, call: Call, now: Instant) -> (Output, Duration) {
        self.run_after(None, call, now)
    }

    /// Like [`run`](Self::run), for a thread that still has the output of its `previous` call. If this call is on
    /// the same connection it gives that back, which costs less than another.
    #[inline]
    #[must_use = "the reply is not written until the `Output` is flushed"]
    pub fn run_after(&self, previous: Option<Output>, call: Call, now: Instant) -> (Output, Duration) {
        let (connection, method) = (&call.0.state.connection, &self.shared.methods[call.method()]);
        let previous = previous.filter(|output| Arc::ptr_eq(&output.0, connection));
        let output = previous.unwrap_or_else(|| Output(connection.clone()));
        if method.placement != Placement::Pool {
            let cause = "the server's host gave this call to `Endpoint::run`, and it needs `Endpoint::start`";
            call.refuse(Failure::not_run(ErrorKind::Unsupported, cause));
            return (output, Duration::ZERO);
        }
        let Some(mut call) = call.begin(now) else { return (output, (self.shared.clock)() - now) };
        call.is_on_pool = true;
        let ran = catch_with_advice(|| call.span().in_scope(|| self.config.registry.run(method, &mut call)));
        call.pass_advice_on(ran);
        let ended = call.state.ended_at.finite();
        drop(call);
        let spent = ended.unwrap_or_else(|| (self.shared.clock)()) - now;
        let old = method.slowness.load(Relaxed);
        let new = if spent > QUICK { old.saturating_add(SLOW_CALL) } else { old.saturating_sub(1) };
        if new.min(3 * SLOW_CALL) != old {
            method.slowness.store(new.min(3 * SLOW_CALL), Relaxed);
        }
        (output, spent)
    }
}

impl Future for Task<'_> {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        let Self { future: Some(future), span, .. } = &mut *self else { return Poll::Ready(()) };
        let polled = catch_panic(|| span.in_scope(|| future.as_mut().poll(cx))).unwrap_or(Poll::Ready(()));
        polled.map(|()| self.end())
    }
}

impl Task<'_> {
    /// Drops the handler's future, which may panic too.
    #[inline]
    fn end(&mut self) {
        if let Some(future) = self.future.take() {
            catch_panic(|| drop(future));
        }
    }
}

impl Drop for Task<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(lost_calls) = self.lost_calls.filter(|_| self.future.is_some()) {
            lost_calls.add(1);
        }
        self.end();
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (protocol, method) = super::stats::names(self.0.state.method().info);
        write!(f, "Call({protocol}.{method}, {})", self.0.state.replier.to().id)
    }
}

impl fmt::Debug for Task<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Task")
    }
}
