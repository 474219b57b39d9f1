//! An endpoint's services and methods, and which of them a call is for.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use rpc_proto::method::{Method as _, MethodInfo, MethodKind};
use rpc_proto::serve::{AsyncService, Described, Service};
use rpc_proto::wire::{CallHeader, Native};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::call::{Incoming, produce_stream};
use super::stats::MethodCounters;
use super::sync::catch_with_advice;
use super::{Placement, RawCall};
use crate::builtin::{
    AsyncEvolutionService, AsyncHealthService, AsyncMetaInfoService, AsyncSchemasService,
    AsyncVersionedService, Catalog, evolution_methods,
};
use crate::server::route;

pub(super) type BoxFuture<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;
type Fallback = Box<dyn Fn(RawCall) -> BoxFuture<'static> + Send + Sync>;

#[derive(Default)]
pub(super) struct Registry {
    /// The services' descriptions, for reflection and for the words of a refusal.
    catalog: Catalog,
    services: Vec<Box<dyn AnyService>>,
    /// For each service, the index of its first method among all.
    first_methods: Vec<usize>,
    fallback: Option<Fallback>,
    /// The index of the built-in `trunkline.Evolution`.
    evolution: Option<usize>,
    /// The first service that could not be added.
    mistake: Option<RpcError>,
}

/// One method of one service, or the fallback, with what its calls have shown so far.
pub(super) struct Method {
    /// `None` for the fallback.
    pub(super) info: Option<&'static MethodInfo>,
    service: usize,
    /// Its place in its service.
    index: usize,
    pub(super) placement: Placement,
    pub(super) counters: MethodCounters,
    /// Rises with each call that holds a pool's thread for long, and falls with each that does not.
    pub(super) slowness: AtomicU32,
    /// Whether it has ever given a large reply or item.
    pub(super) has_large_replies: AtomicBool,
    /// The bytes of its calls that nobody waits for, and that have not ended.
    pub(super) abandoned_bytes: AtomicUsize,
}

/// The method that a client's question is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Absent,
    Same,
    /// The answer will show its types.
    Changed(&'static MethodInfo),
}

impl Method {
    fn new(info: Option<&'static MethodInfo>, service: usize, index: usize, placement: Placement) -> Self {
        Self {
            info,
            service,
            index,
            placement,
            counters: MethodCounters::new(info),
            slowness: AtomicU32::new(u32::MAX),
            has_large_replies: AtomicBool::new(false),
            abandoned_bytes: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(super) fn is_stream(&self) -> bool {
        self.kind().returns_items()
    }

    /// The fallback answers each call once.
    #[inline]
    pub(super) fn kind(&self) -> MethodKind {
        self.info.map_or(MethodKind::Unary, |info| info.kind)
    }

    /// The fallback may be given any kind of call.
    pub(super) fn may_be_one_way(&self) -> bool {
        self.info.is_none_or(|info| info.kind == MethodKind::OneWay)
    }
}

impl Registry {
    pub(super) fn add_blocking<S: Service + Send + Sync + 'static>(&mut self, service: S) {
        self.add::<S>(Box::new(Blocking(service)));
    }

    pub(super) fn add_async<S: AsyncService + Send + Sync + 'static>(&mut self, service: S) {
        self.add::<S>(Box::new(Async(service)));
    }

    pub(super) fn set_fallback(&mut self, fallback: Fallback) {
        self.fallback = Some(fallback);
    }

    /// Adds the built-in services, and lists every method and then the fallback.
    pub(super) fn finish(&mut self, reflection: bool) -> Result<Vec<Method>, RpcError> {
        if let Some(mistake) = self.mistake.take() {
            return Err(mistake);
        }
        if !self.services.is_empty() || self.fallback.is_none() {
            // A service of the user's own with a built-in's name stands in its place.
            let catalog = self.catalog.clone();
            self.add_async(AsyncHealthService(()));
            let (described, count) = (self.catalog.clone(), self.services.len());
            if reflection {
                self.add_async(described.description());
            }
            // A user's own description may leave things out on purpose, so version 2 is not served beside it.
            if self.services.len() > count {
                self.add_async(AsyncSchemasService(described.clone()));
            }
            let index = self.services.len();
            self.add_async(AsyncEvolutionService(described));
            self.evolution = (self.services.len() > index).then_some(index);
            self.add_async(AsyncVersionedService(catalog.clone()));
            self.add_async(AsyncMetaInfoService(catalog));
        }
        let mut methods = Vec::new();
        for (service, protocol) in self.catalog.protocols().enumerate() {
            self.first_methods.push(methods.len());
            for (index, &info) in protocol.methods.iter().enumerate() {
                methods.push(Method::new(Some(info), service, index, self.services[service].placement(info)));
            }
        }
        if self.fallback.is_some() {
            methods.push(Method::new(None, usize::MAX, 0, Placement::Async));
        }
        Ok(methods)
    }

    /// The index among `methods` of the one that a call is for, or the error that refuses the call.
    #[inline]
    pub(super) fn find(
        &self,
        methods: &[Method],
        header: &CallHeader<'_>,
        body: &mut [u8],
    ) -> Result<usize, RpcError> {
        let accepts = |service: usize, method| self.services[service].accepts(method, body);
        let refusal = |kind| RpcError::new(kind, Outcome::NotRun);
        let mut index = match route(self.catalog.protocols(), &header.target, accepts) {
            Ok(found) => self.first_methods[found.service] + found.method,
            Err(kind) if self.fallback.is_some() && kind != ErrorKind::ChangedTypes => methods.len() - 1,
            Err(kind) => return Err(refusal(kind).because(self.catalog.explain(&header.target, kind))),
        };
        if self.fallback.is_some() && self.subject(&methods[index], body) == Some(Subject::Absent) {
            index = methods.len() - 1;
        }
        let kind = methods[index].kind();
        if kind.returns_items() != (header.credit > 0) || header.one_way && header.credit > 0 {
            return Err(refusal(ErrorKind::Unsupported)
                .because("only the call of a stream, and every such call, gives credit"));
        }
        if kind.has_upload() != header.has_upload {
            return Err(refusal(ErrorKind::Unsupported)
                .because("the call has an upload and its handler takes none, or the other way round"));
        }
        Ok(index)
    }

    /// What a call of `method` asks about, if it is a call of the built-in `trunkline.Evolution`.
    #[inline]
    pub(super) fn subject(&self, method: &Method, body: &[u8]) -> Option<Subject> {
        self.evolution.filter(|&service| service == method.service)?;
        let (name, key) = evolution_methods::Compare::decode_args_in(Native, body).ok()?;
        Some(match self.catalog.counterpart(name, key) {
            None => Subject::Absent,
            Some((info, _)) if info.key == Some(key) => Subject::Same,
            Some((info, _)) => Subject::Changed(info),
        })
    }

    /// Runs a call of a method with [`Placement::Pool`].
    #[inline]
    pub(super) fn run(&self, method: &Method, call: &mut Incoming) {
        self.services[method.service].run(method.index, call);
    }

    /// The future that runs a call of any method.
    #[inline]
    pub(super) fn start(&self, method: &Method, call: Box<Incoming>) -> Option<BoxFuture<'_>> {
        match self.services.get(method.service) {
            Some(service) => Some(service.start(method, call)),
            None => self.fallback.as_ref().map(|fallback| fallback(RawCall::new(call)) as BoxFuture<'_>),
        }
    }

    fn add<S: Described>(&mut self, service: Box<dyn AnyService>) {
        match self.catalog.add::<S>() {
            Ok(()) => self.services.push(service),
            Err(mistake) => drop(self.mistake.get_or_insert(mistake)),
        }
    }
}

/// A service of either kind, as a trait object.
trait AnyService: Send + Sync {
    fn placement(&self, info: &MethodInfo) -> Placement;
    fn accepts(&self, method: usize, body: &mut [u8]) -> bool;
    /// An async service has no method that this is called for.
    fn run(&self, _method: usize, _call: &mut Incoming) {}
    fn start(&self, method: &Method, call: Box<Incoming>) -> BoxFuture<'_>;
}

struct Blocking<S>(S);

impl<S: Service + Send + Sync> AnyService for Blocking<S> {
    fn placement(&self, info: &MethodInfo) -> Placement {
        if info.kind.is_streaming() && !info.deferred { Placement::Thread } else { Placement::Pool }
    }

    fn accepts(&self, method: usize, body: &mut [u8]) -> bool {
        S::accepts(method, body)
    }

    fn run(&self, method: usize, call: &mut Incoming) {
        self.0.call(method, call);
    }

    fn start(&self, method: &Method, mut call: Box<Incoming>) -> BoxFuture<'_> {
        let index = method.index;
        match method.placement {
            Placement::Thread if method.is_stream() => Box::pin(produce_stream(&self.0, index, call)),
            _ => Box::pin(async move { self.run(index, &mut call) }),
        }
    }
}

struct Async<S>(S);

impl<S: AsyncService + Send + Sync> AnyService for Async<S> {
    fn placement(&self, _: &MethodInfo) -> Placement {
        Placement::Async
    }

    fn accepts(&self, method: usize, body: &mut [u8]) -> bool {
        S::accepts(method, body)
    }

    fn start(&self, method: &Method, mut call: Box<Incoming>) -> BoxFuture<'_> {
        let index = method.index;
        match method.is_stream() {
            true => Box::pin(produce_stream(&self.0, index, call)),
            false => Box::pin(async move {
                let ran = {
                    let mut handler = pin!(self.0.call(index, &mut *call));
                    poll_fn(|cx| catch_with_advice(|| handler.as_mut().poll(cx))?.map(Ok)).await
                };
                call.pass_advice_on(ran);
            }),
        }
    }
}
