//! The client's handles. Each is a view of one shared pool, with its own options and way of waiting.

mod builder;
mod call;
mod items;
mod modes;
mod offer;
mod sender;
mod tunnel;
mod user;

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

pub use builder::Builder;
pub use call::{Call, Decode};
use call::{OneWay, Probe, Raw};
pub use items::{DecodeItem, ItemReader, Items};
pub use modes::{Mode, Pending};
pub use offer::{Acceptor, Offer};
use rpc_sans_io::method::{Key, Method, MethodKind, UploadMethod};
use rpc_sans_io::pool::{CallIds, ClientStats, Options, Request};
use rpc_sans_io::proxy::{Caller, Shared, SharedCaller, UploadCaller};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::{Dialect, Target};
use rpc_sans_io::{Context, RpcError};
pub use sender::{EncodeItem, ItemWriter, Sender};

use crate::engine::Engine;

/// A client whose calls block until they end. Clones share its connections.
pub type Client = ClientOf<modes::Blocking>;
/// A client whose calls are sent at once, and return a [`Pending`] to collect later.
pub type Pipelined = ClientOf<modes::Sending>;
/// Like [`Pipelined`], but its calls gather so that one write carries many: until there are enough, the
/// client is [flushed](ClientOf::flush), or a wait has to block.
pub type Batch = ClientOf<modes::Gathering>;

/// What every kind of client can do. Name it by [`Client`], [`Pipelined`], [`Batch`] or `rpc-smol`'s
/// `AsyncClient`.
///
/// The `with_` methods are cheap: they give another handle to the same connections.
///
/// A client belongs to the process that made it. In a forked child its calls fail at once: make a new one.
pub struct ClientOf<M> {
    engine: Arc<Engine>,
    options: Arc<Options>,
    mode: PhantomData<fn() -> M>,
}

impl Client {
    /// A handle through which one thread can have many calls in flight.
    pub fn pipelined(&self) -> Pipelined {
        self.in_mode()
    }

    /// A handle that also gathers its calls into few writes.
    pub fn batch(&self) -> Batch {
        self.in_mode()
    }
}

impl<M: Mode> ClientOf<M> {
    /// A client with default settings. See [`Builder::connect`].
    pub fn connect(servers: impl Display) -> Result<Self, RpcError> {
        Self::builder().connect(servers)
    }

    /// Settings for a new client.
    pub fn builder() -> Builder<M> {
        Builder::new()
    }

    /// Calls other servers, on the same wire.
    pub fn with_servers(&self, servers: impl Display) -> Result<Self, RpcError> {
        let servers = builder::parse_for(self.engine.wire, servers)?;
        Ok(self.with(|options| options.set_servers(servers)))
    }

    /// Replaces the list that a [balancing](Builder::balance) client spreads its calls over, for this handle
    /// and all that have the same list. Calls that are open stay where they are.
    pub fn set_servers(&self, servers: impl Display) -> Result<(), RpcError> {
        if self.engine.replace_servers(&self.options, builder::parse_for(self.engine.wire, servers)?) {
            return Ok(());
        }
        Err(builder::unsupported(
            "only a client that was built with `balance` can replace its list: use `with_servers`",
        ))
    }

    /// Gives each call, or the whole of each stream, this long. `Duration::MAX` means for ever.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        self.with(|options| options.timeout = Some(timeout))
    }

    /// Gives each call no more time than the call that a handler is running has left now.
    pub fn within(&self, context: &Context<'_>) -> Self {
        self.with(|options| options.limit_to(context))
    }

    /// Calls as `user`. A server believes it only if it has no authentication. If a credential proves
    /// another name, each call ends as `Denied`: see [`with_proxy_user`](Self::with_proxy_user).
    pub fn with_user(&self, user: &str) -> Self {
        self.with(|options| options.set_user(user))
    }

    /// Calls on behalf of `user`, with this handle's user as the real one. With a blank name, each call
    /// ends as `Denied`.
    pub fn with_proxy_user(&self, user: &str) -> Self {
        self.with(|options| options.set_proxy_user(Some(user)))
    }

    /// Sends Hadoop's caller context, a label for audit logs.
    pub fn with_caller_context(&self, context: &str) -> Self {
        self.with(|options| options.metadata.set_caller_context(context))
    }

    /// Sends a state id with each call: this one, or the highest that the servers have answered this client
    /// with. Other handles send none. An observer NameNode may then answer a read from a state that old.
    pub fn with_state_id(&self, state_id: i64) -> Self {
        self.with(|options| options.metadata.set_state_id(state_id))
    }

    /// Sends an entry that handlers and interceptors can read, in place of any earlier one with this key.
    pub fn with_metadata(&self, key: &str, value: &[u8]) -> Self {
        self.with(|options| options.metadata.insert(key, value))
    }

    /// Sends these ids, for one call whose retries are up to you. A call with another method or other
    /// arguments ends as `Unsupported`.
    pub fn with_ids(&self, ids: CallIds) -> Self {
        self.with(|options| options.set_ids(ids))
    }

    /// Uses connections of its own, shared only with handles in the same lane. The default lane is 0.
    pub fn with_lane(&self, lane: u32) -> Self {
        self.with(|options| options.lane = lane)
    }

    /// Uses Hadoop connections that were opened for `protocol`. By default a connection names the protocol
    /// of its first call.
    pub fn with_connection_protocol(&self, protocol: &str) -> Self {
        self.with(|options| options.protocol = Some(protocol.into()))
    }

    /// Passes on the call that a handler is running: with its user, ids, metadata and remaining time.
    /// A client with credentials sends that user as a proxy user, and refuses one who is not proven.
    ///
    /// The ids name one call, which may be repeated until it succeeds. Any other ends as `Unsupported`: make
    /// it through [`within`](Self::within).
    pub fn forwarding(&self, context: &Context<'_>) -> Self {
        self.with(|options| options.forward(context))
    }

    /// Calls any method with arguments that are already bytes, and gives its [`Answer`](crate::Answer).
    pub fn raw(&self, target: Target<'_>, body: Vec<u8>) -> M::Returns<Raw> {
        M::unary(self.untyped(target, MethodKind::Unary, body))
    }

    /// Like [`raw`](Self::raw), for a one-way method.
    pub fn raw_one_way(&self, key: Key, body: Vec<u8>) -> M::Returns<OneWay> {
        M::unary(self.untyped(Target::Key(key), MethodKind::OneWay, body))
    }

    /// Like [`raw`](Self::raw), for a stream. Each item is a `Result<Vec<u8>, Error<Vec<u8>>>`: the bytes of
    /// an item, or of the handler's error.
    pub fn raw_stream(&self, key: Key, body: Vec<u8>) -> M::Stream<Raw> {
        M::stream(ItemReader::new(self.untyped(Target::Key(key), MethodKind::Stream, body)))
    }

    /// Like [`raw`](Self::raw), for a method with an upload and one reply. The sender takes each item's bytes.
    pub fn raw_upload(&self, key: Key, body: Vec<u8>) -> (M::Sender<Raw>, M::Started<Raw>) {
        let mut call = self.untyped(Target::Key(key), MethodKind::Upload, body);
        (M::sender(ItemWriter::new(&mut call)), M::started(call))
    }

    /// Like [`raw_upload`](Self::raw_upload) and [`raw_stream`](Self::raw_stream), for a two-way stream.
    pub fn raw_two_way(&self, key: Key, body: Vec<u8>) -> (M::Sender<Raw>, M::Stream<Raw>) {
        let mut call = self.untyped(Target::Key(key), MethodKind::TwoWay, body);
        (M::sender(ItemWriter::new(&mut call)), M::stream(ItemReader::new(call)))
    }

    /// Waits until a server answers, trying again and again for up to `timeout`.
    pub fn wait_for(&self, timeout: Duration) -> M::Returns<Probe> {
        let waiting = self.with(|options| (options.timeout, options.waits) = (Some(timeout), true));
        M::unary(self.call(Request::probe(self.engine.wire, waiting.options.clone())))
    }

    /// Waits until servers have accepted every one-way call that this client has started so far. They then run
    /// whatever becomes of the client. It fails if a call that had succeeded may not have arrived; each such
    /// loss is reported once, to whichever handle asks first.
    pub fn delivered(&self) -> M::Returns<OneWay> {
        M::unary(self.call(Ok(Request::delivery(self.options.clone()))))
    }

    /// Sends the calls that have gathered.
    pub fn flush(&self) {
        self.engine.flush();
    }

    /// Closes this handle's lane's connections, each once the calls that it has sent are answered. The calls that
    /// it has not sent end as cancelled. A later call opens a new connection.
    pub fn close_lane(&self) {
        self.engine.close_lane(self.options.lane);
    }

    /// The servers that this handle calls.
    pub fn servers(&self) -> Vec<Address> {
        self.options.servers().cloned().collect()
    }

    /// The counts of calls and connections, over all handles.
    pub fn stats(&self) -> ClientStats {
        self.engine.stats()
    }

    fn with(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::clone(&self.options);
        change(&mut options);
        Self { engine: self.engine.clone(), options: Arc::new(options), mode: PhantomData }
    }

    fn in_mode<N>(&self) -> ClientOf<N> {
        ClientOf { engine: self.engine.clone(), options: self.options.clone(), mode: PhantomData }
    }

    #[inline]
    fn typed<T: Method>(&self, args: T::Args<'_>) -> Call {
        self.call(Request::new::<T>(self.engine.wire, &args, self.options.clone()))
    }

    fn untyped(&self, target: Target<'_>, kind: MethodKind, body: Vec<u8>) -> Call {
        self.call(Ok(Request::raw(target, kind, body, self.options.clone())))
    }

    #[inline]
    fn call(&self, request: Result<Request, RpcError>) -> Call {
        Call::new(self.engine.clone(), request)
    }
}

impl<M: Mode> Caller for ClientOf<M> {
    type Mode = Shared;
}

impl<M: Mode> SharedCaller for ClientOf<M> {
    type Unary<T: Method> = M::Returns<T>;
    type OneWay = M::Returns<OneWay>;
    type Stream<T: Method> = M::Stream<T>;

    #[inline]
    fn unary<T: Method>(&self, args: T::Args<'_>) -> Self::Unary<T> {
        M::unary(self.typed::<T>(args))
    }

    #[inline]
    fn one_way<T: Method>(&self, args: T::Args<'_>) -> Self::OneWay {
        M::unary(self.typed::<T>(args))
    }

    fn stream<T: Method>(&self, args: T::Args<'_>) -> Self::Stream<T> {
        M::stream(ItemReader::new(self.typed::<T>(args)))
    }
}

impl<M: Mode> UploadCaller for ClientOf<M> {
    type Sender<T: UploadMethod> = M::Sender<T>;
    type Started<T: Method> = M::Started<T>;

    fn upload<T: UploadMethod>(&self, args: T::Args<'_>) -> (Self::Sender<T>, Self::Started<T>) {
        let mut call = self.typed::<T>(args);
        (M::sender(ItemWriter::new(&mut call)), M::started(call))
    }

    fn two_way<T: UploadMethod>(&self, args: T::Args<'_>) -> (Self::Sender<T>, Self::Stream<T>) {
        let mut call = self.typed::<T>(args);
        (M::sender(ItemWriter::new(&mut call)), M::stream(ItemReader::new(call)))
    }
}

impl<M: Mode> Clone for ClientOf<M> {
    fn clone(&self) -> Self {
        self.in_mode()
    }
}

impl<M> Drop for ClientOf<M> {
    fn drop(&mut self) {
        self.engine.leak_if_inherited();
    }
}

impl<M> fmt::Debug for ClientOf<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("wire", &self.engine.wire).field("options", &self.options).finish()
    }
}

/// Another handle to `client`'s connections, with other options. Its mode must be a blocking one, or `client`'s own.
pub fn derive<M: Mode, N>(client: &ClientOf<M>, change: impl FnOnce(&mut Options)) -> ClientOf<N> {
    client.with(change).in_mode()
}

/// The wire that a list of addresses implies, if it implies one.
fn implied_wire(servers: &[Address], is_hdfs: bool) -> Option<Dialect> {
    match servers {
        _ if servers.iter().any(|server| matches!(server, Address::Serial { .. })) => Some(Dialect::Line),
        _ => is_hdfs.then_some(Dialect::Hadoop),
    }
}
