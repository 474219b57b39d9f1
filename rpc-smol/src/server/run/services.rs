//! A server's services with their types erased, and how a call of each kind starts.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::task::{Context, Poll, Waker};

use rpc_sans_io::builtin::{AsyncHealthService, AsyncMetaInfoService, AsyncVersionedService, Catalog};
use rpc_sans_io::method::{MethodInfo, MethodKind};
use rpc_sans_io::serve::{AsyncService, Described, Service};
use rpc_sans_io::server::route;
use rpc_sans_io::wire::{CallHeader, Failure};
use rpc_sans_io::{ErrorKind, Outcome, RpcError};
use smol::Executor;

use super::{Job, RawCall, stream};
use crate::server::io::Connection;
use crate::server::stats::MethodCounters;

/// How many streams of blocking services may be open, since each has a thread.
const MAX_PRODUCERS: usize = 1024;

type Task<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

#[derive(Default)]
pub(in crate::server) struct Services {
    catalog: Catalog,
    entries: Vec<Entry>,
    /// Every method of every service, and then the fallback.
    pub(in crate::server) endpoints: Vec<Endpoint>,
    fallback: Option<Box<dyn Fn(RawCall) -> Task<'static> + Send + Sync>>,
    mistake: Option<RpcError>,
}

struct Entry {
    runner: Box<dyn Runner>,
    accepts: fn(usize, &mut [u8]) -> bool,
    first_endpoint: usize,
}

/// One method of one service, or the fallback.
pub(in crate::server) struct Endpoint {
    pub(super) index: u32,
    service: usize,
    method: usize,
    pub(in crate::server) kind: MethodKind,
    pub(in crate::server) place: Place,
    pub(in crate::server) counters: MethodCounters,
    /// How many microseconds its calls have held a handler lately.
    pub(super) cost: AtomicU32,
}

/// Where a method runs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::server) enum Place {
    Reader,
    Pool,
    OwnThread,
}

/// A service of either kind.
trait Runner: Send + Sync {
    /// Runs a call whose place is the pool. An async service has none.
    fn run(&self, _method: usize, _job: &mut Job) {}
    /// The task of any other call.
    fn start(&self, endpoint: &Endpoint, job: Job) -> Task<'_>;
}

struct Blocking<S>(S);

impl<S: Service + Send + Sync> Runner for Blocking<S> {
    fn run(&self, method: usize, job: &mut Job) {
        self.0.call(method, job);
    }

    fn start(&self, endpoint: &Endpoint, job: Job) -> Task<'_> {
        Box::pin(stream::produce(&self.0, endpoint.method, job, true))
    }
}

struct Async<S>(S);

impl<S: AsyncService + Send + Sync> Runner for Async<S> {
    fn start(&self, &Endpoint { method, kind, .. }: &Endpoint, mut job: Job) -> Task<'_> {
        match kind {
            MethodKind::Stream => Box::pin(stream::produce(&self.0, method, job, false)),
            MethodKind::Unary | MethodKind::OneWay => {
                Box::pin(async move { self.0.call(method, &mut job).await })
            }
        }
    }
}

impl Services {
    pub(in crate::server) fn add_blocking<S: Service + Send + Sync + 'static>(&mut self, service: S) {
        let place = |kind| if kind == MethodKind::Stream { Place::OwnThread } else { Place::Pool };
        self.add::<S>(Box::new(Blocking(service)), place);
    }

    pub(in crate::server) fn add_async<S: AsyncService + Send + Sync + 'static>(&mut self, service: S) {
        self.add::<S>(Box::new(Async(service)), |_| Place::Reader);
    }

    pub(in crate::server) fn set_fallback<F>(
        &mut self,
        handler: impl Fn(RawCall) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        self.fallback = Some(Box::new(move |call| Box::pin(handler(call))));
    }

    /// Adds the built-in services and the fallback, or gives what is wrong with the user's.
    pub(in crate::server) fn finish(mut self, reflection: bool) -> Result<Self, String> {
        if let Some(mistake) = self.mistake {
            return Err(mistake.detail().to_string());
        }
        if !self.entries.is_empty() || self.fallback.is_none() {
            // A service of the user's own with a built-in's name stands in its place.
            let catalog = self.catalog.clone();
            self.add_async(AsyncHealthService(()));
            if reflection {
                self.add_async(self.catalog.description());
            }
            self.add_async(AsyncVersionedService(catalog.clone()));
            self.add_async(AsyncMetaInfoService(catalog));
        }
        if self.fallback.is_some() {
            self.push_endpoint(usize::MAX, 0, None, Place::Reader);
        }
        Ok(self)
    }

    pub(in crate::server) fn has_blocking(&self) -> bool {
        self.endpoints.iter().any(|endpoint| endpoint.place == Place::Pool)
    }

    /// The endpoint of a call, or the error that refuses it.
    #[inline]
    pub(in crate::server) fn find(
        &self,
        header: &CallHeader<'_>,
        body: &mut [u8],
    ) -> Result<&Endpoint, RpcError> {
        let accepts = |service: usize, method| (self.entries[service].accepts)(method, body);
        let refuse = |kind| RpcError::new(kind, Outcome::NotRun);
        let endpoint = match (route(self.catalog.protocols(), &header.target, accepts), self.endpoints.last())
        {
            (Ok(found), _) => &self.endpoints[self.entries[found.service].first_endpoint + found.method],
            (Err(kind), Some(last)) if self.fallback.is_some() && kind != ErrorKind::ChangedTypes => last,
            (Err(kind), _) => return Err(refuse(kind).because(self.catalog.explain(&header.target, kind))),
        };
        if (endpoint.kind == MethodKind::Stream) != (header.credit > 0) {
            return Err(refuse(ErrorKind::Unsupported)
                .because("only the call of a stream, and every such call, gives credit"));
        }
        Ok(endpoint)
    }

    /// Runs a call on this thread of the handler pool.
    #[inline]
    pub(super) fn run(&self, endpoint: &Endpoint, job: &mut Job) {
        // The job answers for a handler that has panicked when it is dropped.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let _span = job.span().entered();
            self.entries[endpoint.service].runner.run(endpoint.method, job);
        }));
    }

    /// Starts a call that is not the pool's. An async one is polled here, and spawned only if it must wait.
    #[inline]
    pub(in crate::server) fn start<'a>(
        &'a self,
        job: Job,
        connection: &Arc<Connection>,
        executor: &Executor<'a>,
    ) {
        let Some(job) = job.begin() else { return };
        let (endpoint, span) = (job.endpoint(self), job.span());
        if endpoint.place == Place::OwnThread {
            return self.start_thread(job);
        }
        let mut task = None;
        let is_done = poll_guarded(&span, || {
            let started = task.insert(match (self.entries.get(endpoint.service), &self.fallback) {
                (Some(entry), _) => entry.runner.start(endpoint, job),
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

    fn start_thread(&self, job: Job) {
        let shared = job.connection().shared.clone();
        if shared.producers.running() >= MAX_PRODUCERS {
            return job.refuse(Failure::not_run(ErrorKind::Busy, "too many blocking streams are open"));
        }
        // If the thread cannot start, dropping the job fails its call.
        let _ = shared.clone().producers.spawn("rpc-stream", move || {
            let (services, span) = (&shared.services, job.span());
            let endpoint = job.endpoint(services);
            let mut task = services.entries[endpoint.service].runner.start(endpoint, job);
            smol::future::block_on(std::future::poll_fn(|cx| poll_guarded(&span, || task.as_mut().poll(cx))));
        });
    }

    fn add<S: Described>(&mut self, runner: Box<dyn Runner>, place: fn(MethodKind) -> Place) {
        if let Err(mistake) = self.catalog.add::<S>() {
            self.mistake = Some(mistake);
            return;
        }
        let (service, first_endpoint) = (self.entries.len(), self.endpoints.len());
        self.entries.push(Entry { runner, accepts: S::accepts, first_endpoint });
        for (method, &info) in S::PROTOCOL.methods.iter().enumerate() {
            self.push_endpoint(service, method, Some(info), place(info.kind));
        }
    }

    fn push_endpoint(
        &mut self,
        service: usize,
        method: usize,
        info: Option<&'static MethodInfo>,
        place: Place,
    ) {
        let (index, kind) = (self.endpoints.len() as u32, info.map_or(MethodKind::Unary, |info| info.kind));
        let (counters, cost) = (MethodCounters::new(info), AtomicU32::new(u32::MAX));
        self.endpoints.push(Endpoint { index, service, method, kind, place, counters, cost });
    }
}

/// A task that panics is over, and its job answers when it is dropped.
#[inline]
fn poll_guarded(span: &tracing::Span, poll: impl FnOnce() -> Poll<()>) -> Poll<()> {
    catch_unwind(AssertUnwindSafe(|| span.in_scope(poll))).unwrap_or(Poll::Ready(()))
}
