//! A server whose calls end when a test lets them.

use std::sync::{Arc, Mutex};

use rpc_smol::wire::Dialect;
use rpc_smol::writable::Text;
use rpc_smol::{Limits, RemoteError, Reply, Server, ServerBuilder, service};
use rpc_std::Client;
use smol::channel::{Receiver, Sender, unbounded};
use trunkline_tests::wait::until;

use crate::raw::{Raw, last_words};

pub(crate) const WIRES: [Dialect; 2] = [Dialect::Native, Dialect::Hadoop];

#[service(name = "Lab", version = 1, wires(native, writable))]
pub(crate) trait Lab {
    fn echo(&self, data: Text) -> Result<Text, RemoteError>;
    fn blob(&self, len: i32) -> Result<Text, RemoteError>;
    /// Waits for a permit, unless the ticket is negative.
    fn hold(&self, ticket: i32) -> Result<i32, RemoteError>;
    /// Gives `len` bytes after a permit, and holds no thread until then.
    #[deferred]
    fn later(&self, len: i32) -> Result<Text, RemoteError>;
    #[high_priority]
    fn beat(&self, ticket: i32) -> Result<i32, RemoteError>;
    fn crash(&self) -> Result<i32, RemoteError>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Blocking,
    Async,
}

pub(crate) struct State {
    /// The arguments of the calls that have started, but for `echo`.
    started: Mutex<Vec<i32>>,
    deferred: Mutex<Vec<(i32, Reply<Text, RemoteError>)>>,
    permits: (Sender<()>, Receiver<()>),
}

impl State {
    pub(crate) fn started(&self) -> Vec<i32> {
        self.started.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn await_started(&self, count: usize) {
        until("the calls have started", || self.started().len() >= count);
    }

    pub(crate) fn permit_one(&self) {
        self.permits.0.try_send(()).unwrap();
    }

    /// Lets every call go on, now and later.
    pub(crate) fn open(&self) {
        self.permits.0.close();
        let deferred = std::mem::take(&mut *self.deferred.lock().unwrap());
        deferred.into_iter().for_each(|(len, reply)| reply.send(Ok(bytes(len as usize))));
    }

    fn start(&self, argument: i32) -> i32 {
        self.started.lock().unwrap().push(argument);
        argument
    }
}

pub(crate) fn bytes(len: usize) -> Text {
    Text("x".repeat(len))
}

struct Handler(Arc<State>);

impl Lab for Handler {
    fn echo(&self, data: Text) -> Result<Text, RemoteError> {
        Ok(data)
    }

    fn blob(&self, len: i32) -> Result<Text, RemoteError> {
        usize::try_from(self.0.start(len)).map(bytes).map_err(RemoteError::new)
    }

    fn hold(&self, ticket: i32) -> Result<i32, RemoteError> {
        smol::future::block_on(AsyncLab::hold(self, ticket))
    }

    fn later(&self, len: i32, reply: Reply<Text, RemoteError>) {
        let mut deferred = self.0.deferred.lock().unwrap();
        self.0.start(len);
        match self.0.permits.0.is_closed() {
            true => reply.send(Ok(bytes(len as usize))),
            false => deferred.push((len, reply)),
        }
    }

    fn beat(&self, ticket: i32) -> Result<i32, RemoteError> {
        Ok(self.0.start(ticket))
    }

    fn crash(&self) -> Result<i32, RemoteError> {
        panic!("a handler's panic, on purpose")
    }
}

impl AsyncLab for Handler {
    async fn echo(&self, data: Text) -> Result<Text, RemoteError> {
        Ok(data)
    }

    async fn blob(&self, len: i32) -> Result<Text, RemoteError> {
        Lab::blob(self, len)
    }

    async fn hold(&self, ticket: i32) -> Result<i32, RemoteError> {
        if self.0.start(ticket) >= 0 {
            let _ = self.0.permits.1.recv().await;
        }
        Ok(ticket)
    }

    async fn later(&self, len: i32) -> Result<Text, RemoteError> {
        AsyncLab::hold(self, len).await.map(|len| bytes(len as usize))
    }

    async fn beat(&self, ticket: i32) -> Result<i32, RemoteError> {
        Lab::beat(self, ticket)
    }

    async fn crash(&self) -> Result<i32, RemoteError> {
        Lab::crash(self)
    }
}

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) state: Arc<State>,
    pub(crate) wire: Dialect,
    pub(crate) kind: Kind,
}

impl Rig {
    pub(crate) fn new(wire: Dialect, kind: Kind, builder: ServerBuilder) -> Self {
        println!("{wire:?} wire, {kind:?} handlers");
        let (started, deferred) = Default::default();
        let state = Arc::new(State { started, deferred, permits: unbounded() });
        let builder = match kind {
            Kind::Blocking => builder.service(LabService(Handler(state.clone()))),
            Kind::Async => builder.async_service(AsyncLabService(Handler(state.clone()))),
        };
        Self { server: builder.bind("127.0.0.1:0").unwrap(), state, wire, kind }
    }

    /// A server for each wire and each kind of handler, one after the other.
    pub(crate) fn each(builder: impl Fn() -> ServerBuilder) -> impl Iterator<Item = Self> {
        let all = WIRES.into_iter().flat_map(|wire| [(wire, Kind::Blocking), (wire, Kind::Async)]);
        all.map(move |(wire, kind)| Self::new(wire, kind, builder()))
    }

    pub(crate) fn each_within(limits: Limits) -> impl Iterator<Item = Self> {
        Self::each(move || Server::builder().limits(limits.clone()))
    }

    pub(crate) fn each_blocking(builder: impl Fn() -> ServerBuilder) -> impl Iterator<Item = Self> {
        WIRES.into_iter().map(move |wire| Self::new(wire, Kind::Blocking, builder()))
    }

    pub(crate) fn client(&self) -> Client {
        Client::builder().wire(self.wire).user("tester").connect(self.server.local_addr()).unwrap()
    }

    pub(crate) fn proxy(&self) -> LabProxy<Client> {
        LabProxy::new(self.client())
    }

    pub(crate) fn raw(&self, user: &str) -> Raw {
        Raw::open(self.socket(), self.wire, user)
    }

    pub(crate) fn socket(&self) -> std::net::TcpStream {
        std::net::TcpStream::connect(self.server.local_addr().to_string()).unwrap()
    }

    /// How many calls of `method` have run to their end.
    pub(crate) fn ended(&self, method: &str) -> u64 {
        self.server.stats().methods.iter().find(|stats| stats.method == method).map_or(0, |stats| stats.calls)
    }

    #[track_caller]
    pub(crate) fn assert_serves(&self) {
        assert_eq!(self.proxy().echo(bytes(32)).unwrap(), bytes(32));
    }

    /// Hadoop's wire has no word for most causes: there the connection just closes, as Java's does.
    #[track_caller]
    pub(crate) fn assert_closes(&self, socket: &std::net::TcpStream, cause: &str) {
        assert_eq!(last_words(socket).contains(cause), self.wire == Dialect::Native);
    }

    #[track_caller]
    pub(crate) fn await_empty(&self) {
        until("the server holds nothing", || {
            let stats = self.server.stats();
            stats.connections + stats.bytes_held + stats.queue_len == 0
        });
    }
}

/// Waits until `value` has stayed the same for a while, and gives it.
#[track_caller]
pub(crate) fn settled<T: PartialEq>(mut value: impl FnMut() -> T) -> T {
    let mut last = value();
    until("a value has settled", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::mem::replace(&mut last, value()) == last
    });
    last
}
