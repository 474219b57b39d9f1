//! A server's services and their open streams, as one value whose type lists them.

use core::task::{Context, Poll};

use rpc_proto::ErrorKind;
use rpc_proto::method::{MethodKind, Protocol};
use rpc_proto::serve::{AsyncService, Described, Exchange, Responder, Service, Source};
use rpc_proto::wire::{Buffer, Failure, Line};

use crate::server::{Call, Producer, Route};

/// What a [`Server`](super::Server) serves, with room for `STREAMS` open streams in all.
///
/// With `STREAMS` at zero no code for streams is linked, and a service that has one does not compile.
pub struct Services<const STREAMS: usize, L = ()> {
    pub(super) list: L,
    producers: [Option<Producer<Line>>; STREAMS],
    /// The stream that is asked for an item first.
    turn: usize,
}

impl<const STREAMS: usize> Services<STREAMS> {
    /// No services yet.
    #[allow(clippy::new_without_default, reason = "an empty list is only the start of a chain")]
    pub const fn new() -> Self {
        Self { list: (), producers: [const { None }; STREAMS], turn: 0 }
    }
}

impl<const STREAMS: usize, L: ServiceList> Services<STREAMS, L> {
    /// Adds a service with plain handlers: `CalcService(handler)` for a trait `Calc`.
    pub fn with<S: Service>(self, service: &S) -> Services<STREAMS, impl ServiceList> {
        self.push(service, Plain(service), S::open)
    }

    /// Adds a service with async handlers: `AsyncCalcService(handler)`. Under the blocking
    /// [`poll`](super::Server::poll) a handler is polled until it ends, and a stream once each time.
    pub fn with_async<S: AsyncService>(self, service: &S) -> Services<STREAMS, impl ServiceList> {
        self.push(service, Async(service), S::open)
    }

    fn push<'s, S: Described, H: Handlers, T: Source, F>(
        self,
        service: &'s S,
        handlers: H,
        open: F,
    ) -> Services<STREAMS, Entry<'s, L, S, H, F, T, STREAMS>>
    where
        F: Fn(&'s S, usize, &mut [u8], &rpc_proto::Context<'_>) -> Result<T, Failure<'static>>,
    {
        const {
            assert!(
                STREAMS > 0 || !has_streams(S::PROTOCOL),
                "this service has a stream: use `Services::<1>` or more"
            )
        };
        let list = Entry { before: self.list, service, handlers, open, sources: [const { None }; STREAMS] };
        Services { list, producers: self.producers, turn: 0 }
    }

    /// Starts the stream that `call` asks for, or refuses it.
    pub(super) fn open<const BUFFER: usize>(
        &mut self,
        route: Route,
        call: Call<'_, Line>,
        out: &mut heapless::Vec<u8, BUFFER>,
    ) {
        let Some(slot) = self.producers.iter().position(Option::is_none) else {
            // The line may have lost a cancel. A client repeats it when it hears of a stream that it dropped.
            for producer in self.producers.iter().flatten() {
                if out.len() < BUFFER / 3 {
                    let _ = producer.open(out);
                }
            }
            return call.exchange(out).fail(Failure::not_run(ErrorKind::Busy, ""));
        };
        let producer = Producer::new(call.replier(), call.header.credit);
        let mut exchange = call.exchange(out);
        if let Err(failure) = self.list.open(route, slot, &mut exchange) {
            return exchange.fail(Failure { message: "", ..failure });
        }
        drop(exchange);
        let _ = self.producers[slot].insert(producer).open(out);
    }

    /// Passes credit to a stream, and answers with its count. Gives whether there is such a stream.
    pub(super) fn grant(&mut self, id: u64, total: u64, out: &mut impl Buffer) -> bool {
        let producer = self.producers.iter_mut().flatten().find(|producer| producer.id() == id);
        producer.is_some_and(|producer| {
            producer.grant(total);
            producer.open(out).is_ok()
        })
    }

    /// Drops the streams whose ids `chosen` picks.
    pub(super) fn stop(&mut self, chosen: impl Fn(u64) -> bool) {
        for (slot, producer) in self.producers.iter_mut().enumerate() {
            if producer.take_if(|producer| chosen(producer.id())).is_some() {
                self.list.stop(slot);
            }
        }
    }

    /// Writes the next frame of one stream, in turn. Gives whether any had one.
    pub(super) fn produce(&mut self, cx: &mut Context<'_>, out: &mut impl Buffer) -> bool {
        for _ in 0..STREAMS {
            self.turn = (self.turn + 1) % STREAMS;
            let slot = &mut self.producers[self.turn];
            let Some(producer) = slot.as_mut().filter(|producer| producer.has_credit()) else { continue };
            if let Poll::Ready(goes_on) = self.list.produce(self.turn, producer, cx, out) {
                if !goes_on {
                    *slot = None;
                    self.list.stop(self.turn);
                }
                return true;
            }
        }
        false
    }
}

const fn has_streams(protocol: &Protocol) -> bool {
    let mut methods = protocol.methods;
    while let [method, rest @ ..] = methods {
        if matches!(method.kind, MethodKind::Stream) {
            return true;
        }
        methods = rest;
    }
    false
}

/// The list inside [`Services`]. Name it only as a bound: `Services<1, impl ServiceList>`.
pub trait ServiceList: List {}

impl<L: List> ServiceList for L {}

use sealed::List;

mod sealed {
    use super::*;

    /// Each method finds its service by `route`, or by the `slot` of its stream.
    pub trait List {
        const LEN: usize;

        fn protocols() -> impl Iterator<Item = &'static Protocol>;

        fn call(&self, _: Route, _: &mut (impl Exchange + Send)) {}

        fn call_async(&self, _: Route, _: &mut (impl Exchange + Send)) -> impl Future<Output = ()> {
            async {}
        }

        fn open(&mut self, _: Route, _slot: usize, _: &mut impl Exchange) -> Result<(), Failure<'static>> {
            Err(Failure::not_run(ErrorKind::UnknownProtocol, ""))
        }

        fn produce(
            &mut self,
            _slot: usize,
            _: &mut Producer<Line>,
            _: &mut Context<'_>,
            _: &mut impl Buffer,
        ) -> Poll<bool> {
            Poll::Ready(false)
        }

        fn stop(&mut self, _slot: usize) {}
    }
}

/// The empty list, which no route leads to.
impl List for () {
    const LEN: usize = 0;

    fn protocols() -> impl Iterator<Item = &'static Protocol> {
        core::iter::empty()
    }
}

/// One service after the list `L`. `open` gives a name, `T`, to the type of its streams.
struct Entry<'s, L, S, H, F, T, const STREAMS: usize> {
    before: L,
    service: &'s S,
    handlers: H,
    open: F,
    sources: [Option<T>; STREAMS],
}

impl<'s, L: List, S: Described, H: Handlers, F, T: Source, const STREAMS: usize> List
    for Entry<'s, L, S, H, F, T, STREAMS>
where
    F: Fn(&'s S, usize, &mut [u8], &rpc_proto::Context<'_>) -> Result<T, Failure<'static>>,
{
    const LEN: usize = L::LEN + 1;

    fn protocols() -> impl Iterator<Item = &'static Protocol> {
        L::protocols().chain([S::PROTOCOL])
    }

    #[inline]
    fn call(&self, route: Route, exchange: &mut (impl Exchange + Send)) {
        match route.service < L::LEN {
            true => self.before.call(route, exchange),
            false => self.handlers.call(route.method, exchange),
        }
    }

    async fn call_async(&self, route: Route, exchange: &mut (impl Exchange + Send)) {
        match route.service < L::LEN {
            true => self.before.call_async(route, exchange).await,
            false => self.handlers.call_async(route.method, exchange).await,
        }
    }

    fn open(
        &mut self,
        route: Route,
        slot: usize,
        exchange: &mut impl Exchange,
    ) -> Result<(), Failure<'static>> {
        if route.service < L::LEN {
            return self.before.open(route, slot, exchange);
        }
        let (body, context) = exchange.request();
        self.sources[slot] = Some((self.open)(self.service, route.method, body, context)?);
        Ok(())
    }

    fn produce(
        &mut self,
        slot: usize,
        producer: &mut Producer<Line>,
        cx: &mut Context<'_>,
        out: &mut impl Buffer,
    ) -> Poll<bool> {
        match &mut self.sources[slot] {
            Some(source) => producer.poll(source, cx, out),
            None => self.before.produce(slot, producer, cx, out),
        }
    }

    fn stop(&mut self, slot: usize) {
        self.sources[slot] = None;
        self.before.stop(slot);
    }
}

/// Runs either kind of handler under either loop.
trait Handlers {
    fn call(&self, method: usize, exchange: &mut (impl Exchange + Send));
    async fn call_async(&self, method: usize, exchange: &mut (impl Exchange + Send));
}

struct Plain<'s, S>(&'s S);

impl<S: Service> Handlers for Plain<'_, S> {
    #[inline]
    fn call(&self, method: usize, exchange: &mut (impl Exchange + Send)) {
        self.0.call(method, exchange);
    }

    async fn call_async(&self, method: usize, exchange: &mut (impl Exchange + Send)) {
        self.0.call(method, exchange);
    }
}

struct Async<'s, S>(&'s S);

impl<S: AsyncService> Handlers for Async<'_, S> {
    fn call(&self, method: usize, exchange: &mut (impl Exchange + Send)) {
        embassy_futures::block_on(self.0.call(method, exchange));
    }

    async fn call_async(&self, method: usize, exchange: &mut (impl Exchange + Send)) {
        self.0.call(method, exchange).await;
    }
}
