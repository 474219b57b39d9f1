//! A new server's settings, and starting its threads.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rpc_sans_io::callback::AsyncTunnelsService;
use rpc_sans_io::endpoint::{Config, ConnectionInfo, Endpoint, Limits, RawCall};
use rpc_sans_io::security::Acceptor;
use rpc_sans_io::serve::{AsyncService, Service};
use rpc_sans_io::{CallInfo, Interceptor, RpcError};

use super::listener::Bound;
use super::reader::Reader;
use super::{HandlerPool, Mailbox, Server, Shared, Stage, Stop, Threads};
use crate::Callbacks;

/// The settings of a new [`Server`].
#[must_use]
pub struct ServerBuilder {
    config: Config,
    readers: usize,
    handlers: usize,
    queue_size: usize,
    backlog: u32,
    grace: Duration,
    busy_poll: Duration,
    refuse_when_busy: bool,
    is_open_to_all: bool,
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $ty:ty $(, in $part:ident)?;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $ty) -> Self {
            self$(.$part)?.$name = $name;
            self
        }
    )*};
}

impl ServerBuilder {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            config: Config::default(),
            readers: (cores / 2).clamp(1, 8),
            handlers: 10,
            queue_size: 100,
            backlog: 4096,
            grace: Duration::from_secs(10),
            busy_poll: Duration::ZERO,
            refuse_when_busy: false,
            is_open_to_all: false,
        }
    }

    /// Adds a service whose handlers run on the handler pool, and may block. Each of its open streams has
    /// a thread of its own, unless its method is `#[deferred]`.
    pub fn service(mut self, service: impl Service + Send + Sync + 'static) -> Self {
        self.config.service(service);
        self
    }

    /// Adds a service whose handlers run on the readers, and must not block. With the feature `tokio`, they
    /// can use the tokio runtime in which the server is started.
    pub fn async_service(mut self, service: impl AsyncService + Send + Sync + 'static) -> Self {
        self.config.async_service(service);
        self
    }

    /// Takes the offers of clients, so that `callbacks` can call their services.
    pub fn callbacks(self, callbacks: &Callbacks) -> Self {
        self.async_service(AsyncTunnelsService(callbacks.offers.clone()))
    }

    /// Gives every call of a protocol or method that is not served to `handler`, undecoded. It runs on the
    /// readers, and must not block. A server with only a fallback gives it the built-in protocols too.
    pub fn fallback<F>(mut self, handler: impl Fn(RawCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.config.fallback(handler);
        self
    }

    settings! {
        /// Sets how many threads read connections and run async handlers: by default half of the cores,
        /// from 1 to 8.
        readers: usize;
        /// Sets how many threads run blocking handlers: 10 by default.
        handlers: usize;
        /// Sets at how many waiting calls for each handler the queue is full: 100 by default.
        queue_size: usize;
        /// Sets whether a full queue refuses calls as too busy. By default they wait.
        refuse_when_busy: bool;
        /// Sets the limits of size, count and time.
        limits: Limits, in config;
        /// Sets how many connections may wait to be accepted: 4,096 by default, if the system allows.
        backlog: u32;
        /// Sets how long a shutdown waits for the calls that were accepted: 10 s by default.
        grace: Duration;
        /// Sets from when a call is logged as slow: 1 s by default.
        slow_call: Duration, in config;
        /// Makes a reader poll for this long before it sleeps, trading CPU for latency. 50 µs is enough
        /// for nearby clients. It is off by default.
        busy_poll: Duration;
        /// Sets whether native clients may ask which methods it serves. They may by default.
        reflection: bool, in config;
    }

    /// Adds code that runs around every call.
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.config.intercept(interceptor);
        self
    }

    /// Adds code that a reader runs when it has accepted a client's hello. It must not block.
    pub fn on_connect(mut self, hook: impl Fn(&ConnectionInfo<'_>) + Send + Sync + 'static) -> Self {
        self.config.on_connect(hook);
        self
    }

    /// Adds code that a reader runs when such a connection has ended, with the cause. It must not block.
    pub fn on_disconnect(
        mut self,
        hook: impl Fn(&ConnectionInfo<'_>, &RpcError) + Send + Sync + 'static,
    ) -> Self {
        self.config.on_disconnect(hook);
        self
    }

    /// Adds a security layer, such as TLS or SASL, to every connection.
    pub fn secure(mut self, acceptor: impl Acceptor) -> Self {
        self.config.gate.add(acceptor);
        self
    }

    /// Requires authentication, and takes bearer tokens on the native wire. `check` gives the user's name,
    /// or a reason that the client is told. It runs on a reader and must not block; it should compare
    /// secrets in constant time.
    pub fn authenticate(
        mut self,
        check: impl Fn(&[u8]) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        self.config.gate.set_authenticator(check);
        self
    }

    /// Refuses each call, built-in ones too, for which `allows` gives `false`. Judge by the user's
    /// `proven_name`.
    pub fn authorize(mut self, allows: impl Fn(&CallInfo<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.config.authorize(allows);
        self
    }

    /// Lets a user (first) act for another (second) from an address, only where `allows` says so. Without
    /// this, a server with authentication refuses every proxy user, and one without it refuses none.
    pub fn allow_proxy_users(
        mut self,
        allows: impl Fn(&str, &str, Option<SocketAddr>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.config.gate.set_proxy_rule(allows);
        self
    }

    /// Lets a server with no authentication listen where other machines can reach it.
    pub fn allow_unauthenticated_remote(self) -> Self {
        Self { is_open_to_all: true, ..self }
    }

    /// Starts the server on an [`Address`](crate::Address): TCP, with port 0 for any, or a Unix socket.
    pub fn bind(self, address: impl Display) -> io::Result<Server> {
        let backlog = self.backlog;
        self.start_with(|may_be_remote| Bound::bind(&address.to_string(), backlog, may_be_remote))
    }

    /// Starts the server on a socket that listens already: a `TcpListener`, a `UnixListener`, or on Unix an
    /// inherited `OwnedFd`. A Unix socket's file is left in place.
    pub fn listen(self, listener: impl Into<socket2::Socket>) -> io::Result<Server> {
        self.start_with(|may_be_remote| Bound::adopt(listener.into(), may_be_remote))
    }

    /// Starts a server with no listener, for connections that it [adopts](Server::adopt).
    pub fn start(self) -> io::Result<Server> {
        self.start_with(|_| Ok(Bound::None))
    }

    /// `bind` is told whether other machines may call the server.
    fn start_with(self, bind: impl FnOnce(bool) -> io::Result<Bound>) -> io::Result<Server> {
        let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidInput, cause);
        let counts =
            [("readers", self.readers), ("handlers", self.handlers), ("queue_size", self.queue_size)];
        if let Some((name, _)) = counts.into_iter().find(|&(_, count)| count == 0) {
            return Err(invalid(format!("`{name}` must be at least 1")));
        }
        // Handlers may start async-io's reactor, which a child that is forked later must know not to use.
        rpc_std::adapter::is_forked_child();
        let incarnation = getrandom::u64().map_err(io::Error::other)?;
        let endpoint = Endpoint::new(self.config, incarnation, rpc_std::clock::now)
            .map_err(|error| invalid(error.detail().to_string()))?;
        let may_be_remote = self.is_open_to_all || endpoint.authenticates();
        let bound = bind(may_be_remote)?;
        let address = bound.address()?;
        let pollers = (0..self.readers).map(|_| mio::Poll::new()).collect::<io::Result<Vec<_>>>()?;
        let mailboxes = pollers.iter().map(|poll| Mailbox::new(poll.registry()).map(Arc::new));
        let shared = Arc::new(Shared {
            monitor: endpoint.monitor(),
            mailboxes: mailboxes.collect::<io::Result<_>>()?,
            next_reader: 0.into(),
            pool: HandlerPool::new(
                &endpoint,
                self.handlers.saturating_mul(self.queue_size),
                self.refuse_when_busy,
            ),
            reader_threads: Threads::default(),
            pool_threads: Threads::default(),
            stream_threads: Threads::default(),
            may_be_remote,
            grace: self.grace,
            busy_poll: self.busy_poll,
        });
        let handlers = if endpoint.needs_pool() { self.handlers } else { 0 };
        let listener = spawn_threads(&shared, &endpoint, pollers, handlers)
            .and_then(|()| bound.listen(shared.clone(), endpoint))
            .inspect_err(|_| {
                shared.finish(shared.stop(Stop { started: rpc_std::clock::now(), grace: Duration::ZERO }));
            })?;
        tracing::info!(%address, "listening");
        Ok(Server { shared, address, stage: Stage::Serving(listener).into(), acceptors: Default::default() })
    }
}

fn spawn_threads(
    shared: &Arc<Shared>,
    endpoint: &Endpoint,
    pollers: Vec<mio::Poll>,
    handlers: usize,
) -> io::Result<()> {
    for (index, poll) in pollers.into_iter().enumerate() {
        let (own, endpoint) = (shared.clone(), endpoint.clone());
        shared
            .reader_threads
            .spawn("rpc-reader", move || Reader::run(&own, &endpoint, poll, &own.mailboxes[index]))?;
    }
    for _ in 0..handlers {
        let (own, endpoint) = (shared.clone(), endpoint.clone());
        shared.pool_threads.spawn("rpc-handler", move || own.pool.work(&endpoint))?;
    }
    if handlers > 0 {
        let own = shared.clone();
        shared.pool_threads.spawn("rpc-responder", move || own.pool.respond())?;
    }
    Ok(())
}
