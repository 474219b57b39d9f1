//! A service with uploads, with handlers of both kinds, and either client behind one blocking interface.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rpc_smol::method::{Method, UploadMethod};
use rpc_smol::{AsyncClient, AsyncUpload, Error, ErrorKind, Feed, RemoteError, Reply, RpcError, SendError};
use rpc_smol::{Server, ServerBuilder, Stream, Upload, service};
use rpc_std::Client;
use smol::channel::{Receiver, Sender};
use smol::future::block_on;
use smol::stream::{self, StreamExt};

#[service]
pub(crate) trait Store {
    /// Gives the sum of all bytes. It answers after `most` chunks, and reads each only if the gate lets it.
    fn put(&self, most: u32, chunks: Upload<Bytes>) -> Result<u64, RemoteError>;
    /// The same, from another thread.
    #[deferred]
    fn put_later(&self, chunks: Upload<Bytes>, most: u32) -> Result<u64, RemoteError>;
    /// Doubles the first `most` numbers, stops reading, and ends with a zero once the gate lets it.
    fn double(&self, most: u32, numbers: Upload<u64>) -> impl Iterator<Item = Result<u64, RemoteError>>;
    /// Gives what [`Handler::publish`] is given after this has started.
    #[deferred]
    #[cancellable]
    fn subscribe(&self) -> impl Iterator<Item = Result<u64, RemoteError>>;
    fn ping(&self) -> Result<(), RemoteError>;
}

pub(crate) const ALL: u32 = u32::MAX;

#[derive(Clone)]
pub(crate) struct Handler {
    pub(crate) is_standby: bool,
    /// How many items have been read.
    pub(crate) read: Arc<AtomicU32>,
    /// How each upload has ended that was read to its end.
    pub(crate) endings: Arc<Mutex<Vec<Result<(), ErrorKind>>>>,
    pub(crate) subscribers: Arc<Mutex<Vec<Sender<u64>>>>,
    /// Closing it opens the gate.
    pub(crate) gate: (Sender<()>, Receiver<()>),
}

impl Handler {
    pub(crate) fn new() -> Self {
        let handler = Self::gated();
        handler.gate.0.close();
        handler
    }

    pub(crate) fn gated() -> Self {
        let (read, endings, subscribers) = Default::default();
        Self { is_standby: false, read, endings, subscribers, gate: smol::channel::unbounded() }
    }

    pub(crate) fn publish(&self, number: u64) {
        self.subscribers.lock().unwrap().retain(|subscriber| subscriber.try_send(number).is_ok());
    }

    fn follow(&self) -> Receiver<u64> {
        let (sender, receiver) = smol::channel::unbounded();
        self.subscribers.lock().unwrap().push(sender);
        receiver
    }

    fn note<T>(&self, next: Option<Result<T, RpcError>>) -> Option<Result<T, RemoteError>> {
        match &next {
            Some(Ok(_)) => _ = self.read.fetch_add(1, SeqCst),
            Some(Err(error)) => self.endings.lock().unwrap().push(Err(error.kind())),
            None => self.endings.lock().unwrap().push(Ok(())),
        }
        next.map(|item| Ok(item?))
    }

    async fn sum(
        &self,
        most: u32,
        mut chunks: impl Stream<Item = Result<Bytes, RpcError>> + Unpin,
    ) -> Result<u64, RemoteError> {
        if self.is_standby {
            return Err(RemoteError::standby("not here"));
        }
        let mut sum = 0;
        for _ in 0..most {
            let Some(chunk) = self.note(chunks.next().await) else { break };
            sum += chunk?.iter().map(|&byte| u64::from(byte)).sum::<u64>();
            let _ = self.gate.1.recv().await;
        }
        Ok(sum)
    }

    /// The stream is not `Unpin`.
    fn doubled<S>(&self, most: u32, numbers: S) -> impl Stream<Item = Result<u64, RemoteError>> + use<'_, S>
    where
        S: Stream<Item = Result<u64, RpcError>> + Unpin,
    {
        stream::unfold(Some((most, numbers)), async |state| {
            let (left, mut numbers) = state?;
            if left > 0
                && let Some(number) = self.note(numbers.next().await)
            {
                return Some((number.map(|number| 2 * number), Some((left - 1, numbers))));
            }
            drop(numbers);
            let _ = self.gate.1.recv().await;
            Some((Ok(0), None))
        })
    }
}

impl Store for Handler {
    fn put(&self, most: u32, chunks: Upload<Bytes>) -> Result<u64, RemoteError> {
        block_on(self.sum(most, stream::iter(chunks)))
    }

    fn put_later(&self, chunks: Upload<Bytes>, most: u32, reply: Reply<u64, RemoteError>) {
        let handler = self.clone();
        std::thread::spawn(move || reply.send(Store::put(&handler, most, chunks)));
    }

    fn double(&self, most: u32, numbers: Upload<u64>) -> impl Iterator<Item = Result<u64, RemoteError>> {
        stream::block_on(Box::pin(self.doubled(most, stream::iter(numbers))))
    }

    fn subscribe(&self, mut feed: Feed<u64, RemoteError>) {
        let numbers = self.follow();
        std::thread::spawn(move || while numbers.recv_blocking().is_ok_and(|it| feed.send(it).is_ok()) {});
    }

    fn ping(&self) -> Result<(), RemoteError> {
        Ok(())
    }
}

impl AsyncStore for Handler {
    async fn put(&self, most: u32, chunks: AsyncUpload<Bytes>) -> Result<u64, RemoteError> {
        self.sum(most, chunks).await
    }

    async fn put_later(&self, chunks: AsyncUpload<Bytes>, most: u32) -> Result<u64, RemoteError> {
        self.sum(most, chunks).await
    }

    fn double(&self, most: u32, numbers: AsyncUpload<u64>) -> impl Stream<Item = Result<u64, RemoteError>> {
        self.doubled(most, numbers)
    }

    fn subscribe(&self) -> impl Stream<Item = Result<u64, RemoteError>> {
        self.follow().map(Ok)
    }

    async fn ping(&self) -> Result<(), RemoteError> {
        Ok(())
    }
}

/// Whether the handlers and the client are async.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sides {
    handlers: bool,
    client: bool,
}

/// Runs a test with each kind of handler and client.
pub(crate) fn on_all_sides(test: impl Fn(Sides)) {
    for (handlers, client) in [(false, false), (false, true), (true, false), (true, true)] {
        println!("{:?}", Sides { handlers, client });
        test(Sides { handlers, client });
    }
}

impl Sides {
    pub(crate) fn builder(self, handler: &Handler) -> ServerBuilder {
        match self.handlers {
            true => Server::builder().async_service(AsyncStoreService(handler.clone())),
            false => Server::builder().service(StoreService(handler.clone())),
        }
    }

    pub(crate) fn serve(self, handler: &Handler) -> Server {
        self.builder(handler).bind("127.0.0.1:0").unwrap()
    }

    pub(crate) fn connect(self, address: impl std::fmt::Display) -> AnyClient {
        match self.client {
            true => AnyClient::Async(StoreProxy::new(AsyncClient::connect(address).unwrap())),
            false => AnyClient::Blocking(StoreProxy::new(Client::connect(address).unwrap())),
        }
    }
}

pub(crate) enum AnyClient {
    Blocking(StoreProxy<Client>),
    Async(StoreProxy<AsyncClient>),
}

pub(crate) enum AnySender<M> {
    Blocking(rpc_std::Sender<M>),
    Async(rpc_smol::AsyncSender<M>),
}

pub(crate) enum AnyItems<M> {
    Blocking(rpc_std::Items<M>),
    Async(rpc_smol::ItemStream<M>),
}

type Sum = Box<dyn FnOnce() -> Result<u64, Error> + Send>;

impl AnyClient {
    pub(crate) fn put(&self, most: u32) -> (AnySender<store_methods::Put>, Sum) {
        match self {
            Self::Blocking(proxy) => {
                let (sender, sum) = proxy.put(most);
                (AnySender::Blocking(sender), Box::new(|| sum.wait()))
            }
            Self::Async(proxy) => {
                let (sender, sum) = proxy.put(most);
                (AnySender::Async(sender), Box::new(|| block_on(sum)))
            }
        }
    }

    pub(crate) fn double(
        &self,
        most: u32,
    ) -> (AnySender<store_methods::Double>, AnyItems<store_methods::Double>) {
        match self {
            Self::Blocking(proxy) => {
                let (sender, items) = proxy.double(most);
                (AnySender::Blocking(sender), AnyItems::Blocking(items))
            }
            Self::Async(proxy) => {
                let (sender, items) = proxy.double(most);
                (AnySender::Async(sender), AnyItems::Async(items))
            }
        }
    }

    pub(crate) fn subscribe(&self) -> AnyItems<store_methods::Subscribe> {
        match self {
            Self::Blocking(proxy) => AnyItems::Blocking(proxy.subscribe()),
            Self::Async(proxy) => AnyItems::Async(proxy.subscribe()),
        }
    }

    pub(crate) fn ping(&self) -> Result<(), Error> {
        match self {
            Self::Blocking(proxy) => proxy.ping(),
            Self::Async(proxy) => block_on(proxy.ping()),
        }
    }
}

impl<M: UploadMethod> AnySender<M> {
    pub(crate) fn send(&mut self, item: &M::Item) -> Result<(), SendError> {
        match self {
            Self::Blocking(sender) => sender.send(item),
            Self::Async(sender) => block_on(sender.send(item)),
        }
    }

    pub(crate) fn end(self) {
        match self {
            Self::Blocking(sender) => sender.end(),
            Self::Async(sender) => sender.end(),
        }
    }
}

impl<M: Method> AnyItems<M> {
    pub(crate) fn opened(&mut self) -> Result<(), RpcError> {
        match self {
            Self::Blocking(items) => items.opened(),
            Self::Async(items) => block_on(items.opened()),
        }
    }
}

impl<M: Method> Iterator for AnyItems<M> {
    type Item = Result<M::Ok, Error<M::Err>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Blocking(items) => Iterator::next(items),
            Self::Async(items) => block_on(items.next()),
        }
    }
}
