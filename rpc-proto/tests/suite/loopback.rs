//! A client and a server with nothing between them but the bodies' bytes.

use std::pin::pin;
use std::sync::mpsc::{Sender, channel};
use std::task::{self, Poll, Waker};

use rpc_proto::body::CodecError;
use rpc_proto::method::Method;
use rpc_proto::proxy::{self, CallResult};
use rpc_proto::serve::{AsyncService, Described, Exchange, Responder, Service, Source};
use rpc_proto::wire::{Buffer, ClientId, Dialect, Failure, Metadata, Target, Wire, Writer};
use rpc_proto::{CallContext, Context, ErrorKind, Reply, RpcError};

pub(crate) const CALL_ID: u64 = 77;

pub(crate) type Answer = (Result<(), RpcError>, Vec<u8>);

#[derive(Clone)]
pub(crate) struct Call {
    wire: Dialect,
    body: Vec<u8>,
    answers: Sender<Answer>,
}

impl Responder for Call {
    fn wire(&self) -> impl Wire + use<> {
        self.wire
    }

    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        let bytes = written(body)?;
        self.answers.send((ended.map_err(RpcError::from), bytes)).unwrap();
        Ok(())
    }
}

impl rpc_proto::serve::Deferred for Call {
    fn is_cancelled(&self) -> bool {
        false
    }

    fn was_awaited(&self) -> bool {
        true
    }
}

impl Exchange for Call {
    fn request(&mut self) -> (&mut [u8], &Context<'_>) {
        (&mut self.body, &Anonymous)
    }

    fn defer<M: Method>(&mut self) -> Result<Reply<M::Ok, M::Err>, Failure<'static>> {
        Ok(Reply::through::<M>(self.clone()))
    }
}

struct Anonymous;

impl CallContext for Anonymous {
    fn call_id(&self) -> u64 {
        CALL_ID
    }

    fn client_id(&self) -> Option<ClientId> {
        None
    }

    fn retry_count(&self) -> u32 {
        0
    }

    fn metadata(&self) -> Metadata<'_> {
        Metadata::default()
    }
}

pub(crate) fn written(
    write: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    write(&mut bytes.writer()).map(|()| bytes)
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            return value;
        }
    }
}

/// A service, how to run one of its calls, and the wire that its clients speak.
pub(crate) struct Loopback<S> {
    service: S,
    run: fn(&S, usize, &mut Call),
    wire: Dialect,
}

pub(crate) fn blocking<S: Service>(service: S, wire: Dialect) -> Loopback<S> {
    Loopback { service, run: |service, method, call| service.call(method, call), wire }
}

pub(crate) fn asynchronous<S: AsyncService>(service: S, wire: Dialect) -> Loopback<S> {
    Loopback { service, run: |service, method, call| block_on(service.call(method, call)), wire }
}

impl<S: Described> Loopback<S> {
    /// Everything that the service answers to one call.
    pub(crate) fn answers(&self, target: Target<'_>, body: Vec<u8>) -> Vec<Answer> {
        let (answers, received) = channel();
        let mut call = Call { wire: self.wire, body, answers };
        let methods = S::PROTOCOL.methods;
        let found = (0..methods.len()).find(|&at| match target {
            Target::Key(key) => methods[at].key == Some(key),
            Target::Named { method, .. } => {
                methods[at].java.is_some_and(|java| java.name == method) && S::accepts(at, &mut call.body)
            }
        });
        match found {
            None => call.unknown(),
            Some(at) if methods[at].kind == rpc_proto::method::MethodKind::Stream => {
                self.drain(at, &mut call)
            }
            Some(at) => (self.run)(&self.service, at, &mut call),
        }
        drop(call);
        received.iter().collect()
    }

    fn drain(&self, method: usize, call: &mut Call) {
        // The request is gone before the first item is asked for.
        let opened = self.service.open(method, &mut std::mem::take(&mut call.body), &Anonymous);
        match opened {
            Ok(mut source) => while block_on(std::future::poll_fn(|cx| source.poll_item(cx, call))) {},
            Err(failure) => call.fail(failure),
        }
    }
}

impl<S> proxy::Caller for Loopback<S> {
    type Mode = proxy::Shared;
}

impl<S: Described> proxy::SharedCaller for Loopback<S> {
    type Unary<M: Method> = CallResult<M>;
    type OneWay = ();
    type Stream<M: Method> = Vec<CallResult<M>>;

    fn unary<M: Method>(&self, args: M::Args<'_>) -> CallResult<M> {
        let mut results = self.stream::<M>(args);
        assert!(results.len() <= 1, "a call was answered twice");
        results.pop().unwrap_or(Err(RpcError::new(ErrorKind::Panicked, rpc_proto::Outcome::Failed).into()))
    }

    fn one_way<M: Method>(&self, args: M::Args<'_>) {
        assert!(self.unary::<M>(args).is_ok());
    }

    fn stream<M: Method>(&self, args: M::Args<'_>) -> Vec<CallResult<M>> {
        let body = written(|out| M::encode_args(self.wire, &args, out));
        match M::INFO.target(self.wire).and_then(|target| Ok(self.answers(target, body?))) {
            Ok(answers) => (answers.into_iter())
                .map(|(ended, mut body)| M::decode_reply(self.wire, ended, &mut body))
                .collect(),
            Err(error) => vec![Err(RpcError::from(error).into())],
        }
    }
}

/// The same client, taking one call at a time in the mode `Mode`.
pub(crate) struct OneAtATime<S, Mode>(pub(crate) Loopback<S>, pub(crate) std::marker::PhantomData<Mode>);

impl<S, Mode> proxy::Caller for OneAtATime<S, Mode> {
    type Mode = Mode;
}

impl<S: Described> proxy::ExclusiveCaller for OneAtATime<S, proxy::Exclusive> {
    type Stream<'a, M: Method>
        = Vec<CallResult<M>>
    where
        Self: 'a;

    fn unary<M: Method>(&mut self, args: M::Args<'_>) -> CallResult<M> {
        proxy::SharedCaller::unary::<M>(&self.0, args)
    }

    fn one_way<M: Method>(&mut self, args: M::Args<'_>) -> Result<(), RpcError> {
        proxy::SharedCaller::one_way::<M>(&self.0, args);
        Ok(())
    }

    fn stream<M: Method>(&mut self, args: M::Args<'_>) -> Result<Vec<CallResult<M>>, RpcError> {
        Ok(proxy::SharedCaller::stream::<M>(&self.0, args))
    }
}

impl<S: Described> proxy::ExclusiveAsyncCaller for OneAtATime<S, proxy::ExclusiveAsync> {
    type Stream<'a, M: Method>
        = Vec<CallResult<M>>
    where
        Self: 'a;

    async fn unary<M: Method>(&mut self, args: M::Args<'_>) -> CallResult<M> {
        proxy::SharedCaller::unary::<M>(&self.0, args)
    }

    async fn one_way<M: Method>(&mut self, args: M::Args<'_>) -> Result<(), RpcError> {
        proxy::SharedCaller::one_way::<M>(&self.0, args);
        Ok(())
    }

    async fn stream<M: Method>(&mut self, args: M::Args<'_>) -> Result<Vec<CallResult<M>>, RpcError> {
        Ok(proxy::SharedCaller::stream::<M>(&self.0, args))
    }
}
