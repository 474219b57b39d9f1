//! A server's methods, and which of them a call is for.

use std::sync::atomic::AtomicU32;

use rpc_sans_io::builtin::{AsyncHealthService, AsyncMetaInfoService, AsyncVersionedService, Catalog};
use rpc_sans_io::method::{MethodInfo, MethodKind};
use rpc_sans_io::serve::{AsyncService, Described, Service};
use rpc_sans_io::server::route;
use rpc_sans_io::wire::CallHeader;
use rpc_sans_io::{ErrorKind, Outcome, RpcError};

use super::RawCall;
use super::runners::{Async, Blocking, Runner, Runners};
use crate::server::stats::MethodCounters;

#[derive(Default)]
pub(in crate::server) struct Services {
    catalog: Catalog,
    entries: Vec<Entry>,
    /// Every method of every service, and then the fallback.
    pub(in crate::server) endpoints: Vec<Endpoint>,
    /// Empty once [`finish`](Self::finish) has handed them on.
    runners: Runners,
    mistake: Option<RpcError>,
}

struct Entry {
    accepts: fn(usize, &mut [u8]) -> bool,
    first_endpoint: usize,
}

/// One method of one service, or the fallback.
pub(in crate::server) struct Endpoint {
    pub(super) index: u32,
    pub(super) service: usize,
    pub(super) method: usize,
    pub(in crate::server) kind: MethodKind,
    pub(in crate::server) place: Place,
    pub(in crate::server) counters: MethodCounters,
    /// How much its calls have lately held a handler up.
    pub(super) slowness: AtomicU32,
}

/// Where a method runs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::server) enum Place {
    Reader,
    Pool,
    OwnThread,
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
        self.runners.fallback = Some(Box::new(move |call| Box::pin(handler(call))));
    }

    /// Adds the built-in services and the fallback, or gives what is wrong with the user's.
    pub(in crate::server) fn finish(mut self, reflection: bool) -> Result<(Self, Runners), String> {
        if let Some(mistake) = self.mistake {
            return Err(mistake.detail().to_string());
        }
        if !self.entries.is_empty() || self.runners.fallback.is_none() {
            // A service of the user's own with a built-in's name stands in its place.
            let catalog = self.catalog.clone();
            self.add_async(AsyncHealthService(()));
            if reflection {
                self.add_async(self.catalog.description());
            }
            self.add_async(AsyncVersionedService(catalog.clone()));
            self.add_async(AsyncMetaInfoService(catalog));
        }
        if self.runners.fallback.is_some() {
            self.push_endpoint(usize::MAX, 0, None, Place::Reader);
        }
        let runners = std::mem::take(&mut self.runners);
        Ok((self, runners))
    }

    pub(in crate::server) fn has_blocking(&self) -> bool {
        self.endpoints.iter().any(|endpoint| endpoint.place == Place::Pool)
    }

    pub(in crate::server) fn takes_one_way_calls(&self) -> bool {
        let mut methods = self.endpoints.iter().map(|endpoint| endpoint.counters.info);
        methods.any(|info| info.is_none_or(|info| info.kind == MethodKind::OneWay))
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
            (Err(kind), Some(last)) if last.counters.info.is_none() && kind != ErrorKind::ChangedTypes => {
                last
            }
            (Err(kind), _) => return Err(refuse(kind).because(self.catalog.explain(&header.target, kind))),
        };
        if (endpoint.kind == MethodKind::Stream) != (header.credit > 0) {
            return Err(refuse(ErrorKind::Unsupported)
                .because("only the call of a stream, and every such call, gives credit"));
        }
        Ok(endpoint)
    }

    fn add<S: Described>(&mut self, runner: Box<dyn Runner>, place: fn(MethodKind) -> Place) {
        if let Err(mistake) = self.catalog.add::<S>() {
            self.mistake = Some(mistake);
            return;
        }
        let (service, first_endpoint) = (self.entries.len(), self.endpoints.len());
        self.runners.services.push(runner);
        self.entries.push(Entry { accepts: S::accepts, first_endpoint });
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
        let (counters, slowness) = (MethodCounters::new(info), AtomicU32::new(u32::MAX));
        self.endpoints.push(Endpoint { index, service, method, kind, place, counters, slowness });
    }
}
