//! A server's services with their types erased, and how a call of each kind starts.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rpc_sans_io::ErrorKind;
use rpc_sans_io::method::MethodKind;
use rpc_sans_io::serve::{AsyncService, Service};
use rpc_sans_io::wire::Failure;
use smol::Executor;

use super::services::{Endpoint, Place};
use super::{Job, RawCall, stream};
use crate::server::io::Connection;

/// How many streams of blocking services may be open, since each has a thread.
const MAX_PRODUCERS: usize = 1024;

pub(super) type Task<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

#[derive(Default)]
pub(in crate::server) struct Runners {
    pub(super) services: Vec<Box<dyn Runner>>,
    pub(super) fallback: Option<Box<dyn Fn(RawCall) -> Task<'static> + Send + Sync>>,
}

/// A service of either kind.
pub(super) trait Runner: Send + Sync {
    /// Runs a call whose place is the pool. An async service has none.
    fn run(&self, _method: usize, _job: &mut Job) {}
    /// The task of any other call.
    fn start(&self, endpoint: &Endpoint, job: Box<Job>) -> Task<'_>;
}

pub(super) struct Blocking<S>(pub(super) S);

impl<S: Service + Send + Sync> Runner for Blocking<S> {
    fn run(&self, method: usize, job: &mut Job) {
        self.0.call(method, job);
    }

    fn start(&self, endpoint: &Endpoint, job: Box<Job>) -> Task<'_> {
        Box::pin(stream::produce(&self.0, endpoint.method, job, true))
    }
}

pub(super) struct Async<S>(pub(super) S);

impl<S: AsyncService + Send + Sync> Runner for Async<S> {
    fn start(&self, &Endpoint { method, kind, .. }: &Endpoint, mut job: Box<Job>) -> Task<'_> {
        match kind {
            MethodKind::Stream => Box::pin(stream::produce(&self.0, method, job, false)),
            MethodKind::Unary | MethodKind::OneWay => {
                Box::pin(async move { self.0.call(method, &mut *job).await })
            }
        }
    }
}

impl Runners {
    /// Runs a call on this thread of the handler pool.
    #[inline]
    pub(super) fn run(&self, endpoint: &Endpoint, job: &mut Job) {
        // The job answers for a handler that has panicked when it is dropped.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let _span = job.span().entered();
            self.services[endpoint.service].run(endpoint.method, job);
        }));
    }

    /// Starts a call that is not the pool's. An async one is polled here, and spawned only if it must wait.
    #[inline]
    pub(in crate::server) fn start<'a>(
        &'a self,
        job: Box<Job>,
        endpoint: &Endpoint,
        connection: &Arc<Connection>,
        executor: &Executor<'a>,
    ) {
        let Some(job) = job.begin() else { return };
        let span = job.span();
        if endpoint.place == Place::OwnThread {
            return Self::start_thread(job);
        }
        let mut task = None;
        let is_done = poll_guarded(&span, || {
            let started = task.insert(match (self.services.get(endpoint.service), &self.fallback) {
                (Some(runner), _) => runner.start(endpoint, job),
                (None, Some(fallback)) => fallback(RawCall::new(job)),
                (None, None) => return Poll::Ready(()),
            });
            started.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        });
        if let Some(mut task) = task.filter(|_| is_done.is_pending()) {
            let connection = connection.clone();
            let resumed = std::future::poll_fn(move |cx| match connection.park_task(cx.waker()) {
                true => Poll::Pending,
                false => poll_guarded(&span, || task.as_mut().poll(cx)),
            });
            executor.spawn(resumed).detach();
        }
    }

    fn start_thread(job: Box<Job>) {
        let shared = job.connection().shared.clone();
        if shared.producers.running() >= MAX_PRODUCERS {
            return job.refuse(Failure::not_run(ErrorKind::Busy, "too many blocking streams are open"));
        }
        let Some(app) = shared.app.upgrade() else { return };
        // If the thread cannot start, dropping the job fails its call.
        let _ = shared.clone().producers.spawn("rpc-stream", move || {
            let (endpoint, span) = (job.endpoint(&shared.services), job.span());
            let mut task = app.runners.services[endpoint.service].start(endpoint, job);
            smol::future::block_on(std::future::poll_fn(|cx| poll_guarded(&span, || task.as_mut().poll(cx))));
        });
    }
}

/// A task that panics is over, and its job answers when it is dropped.
#[inline]
fn poll_guarded(span: &tracing::Span, poll: impl FnOnce() -> Poll<()>) -> Poll<()> {
    catch_unwind(AssertUnwindSafe(|| span.in_scope(poll))).unwrap_or(Poll::Ready(()))
}
