//! A new server's settings, and starting its threads.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rpc_sans_io::admission::{Budget, Limits, RetryCache};
use rpc_sans_io::security::{Acceptor, Gate};
use rpc_sans_io::serve::{AsyncService, Service};
use rpc_sans_io::wire::MetadataBuf;
use rpc_sans_io::{CallInfo, ErrorKind, Escaped, Interceptor, Outcome, RpcError};

use super::io::{Bound, Mailbox, Reader};
use super::log::Log;
use super::run::{Handlers, RawCall, Services};
use super::stats::Counters;
use super::threads::Threads;
use super::{App, ConnectionInfo, Hooks, Server, Shared};

/// The settings of a new [`Server`].
#[must_use]
pub struct ServerBuilder {
    services: Services,
    gate: Gate,
    hooks: Hooks,
    limits: Limits,
    readers: usize,
    handlers: usize,
    queue_size: usize,
    backlog: u32,
    grace: Duration,
    slow_call: Duration,
    busy_poll: Duration,
    refuse_when_busy: bool,
    reflection: bool,
    is_open_to_all: bool,
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $ty:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $name: $ty) -> Self {
            Self { $name, ..self }
        }
    )*};
}

impl ServerBuilder {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            services: Services::default(),
            gate: Gate::default(),
            hooks: Hooks::default(),
            limits: Limits::default(),
            readers: (cores / 2).clamp(1, 8),
            handlers: 10,
            queue_size: 100,
            backlog: 4096,
            grace: Duration::from_secs(10),
            slow_call: Duration::from_secs(1),
            busy_poll: Duration::ZERO,
            refuse_when_busy: false,
            reflection: true,
            is_open_to_all: false,
        }
    }

    /// Adds a service whose handlers run on the handler pool, and may block. Each of its open streams has
    /// a thread of its own.
    pub fn service(mut self, service: impl Service + Send + Sync + 'static) -> Self {
        self.services.add_blocking(service);
        self
    }

    /// Adds a service whose handlers run on the readers, and must not block. The readers are outside any
    /// tokio runtime: spawn work that needs one through its `Handle`.
    pub fn async_service(mut self, service: impl AsyncService + Send + Sync + 'static) -> Self {
        self.services.add_async(service);
        self
    }

    /// Gives every call of a protocol or method that is not served to `handler`, undecoded. It runs on the
    /// readers, and must not block. A server with only a fallback gives it the built-in protocols too.
    pub fn fallback<F>(mut self, handler: impl Fn(RawCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.services.set_fallback(handler);
        self
    }

    settings! {
        /// Sets how many threads read connections and run async handlers: by default half of the cores,
        /// from 1 to 8.
        readers: usize,
        /// Sets how many threads run blocking handlers: 10 by default.
        handlers: usize,
        /// Sets how many calls may wait for each handler: 100 by default.
        queue_size: usize,
        /// Sets whether a full queue refuses calls as too busy. By default it pauses their connections.
        refuse_when_busy: bool,
        /// Sets the limits of size, count and time.
        limits: Limits,
        /// Sets how many connections may wait to be accepted: 4,096 by default, if the system allows.
        backlog: u32,
        /// Sets how long a shutdown waits for the calls that were accepted: 10 s by default.
        grace: Duration,
        /// Sets from when a call is logged as slow: 1 s by default.
        slow_call: Duration,
        /// Makes a reader poll for this long before it sleeps, trading CPU for latency. 50 µs is enough
        /// for nearby clients. It is off by default.
        busy_poll: Duration,
        /// Sets whether native clients may ask which methods it serves. They may by default.
        reflection: bool,
    }

    /// Adds code that runs around every call.
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.hooks.interceptors.push(Box::new(interceptor));
        self
    }

    /// Adds code that a reader runs when it has accepted a client's hello. It must not block.
    pub fn on_connect(mut self, hook: impl Fn(&ConnectionInfo<'_>) + Send + Sync + 'static) -> Self {
        self.hooks.on_connect.push(Box::new(hook));
        self
    }

    /// Adds code that a reader runs when such a connection has ended, with the cause. It must not block.
    pub fn on_disconnect(
        mut self,
        hook: impl Fn(&ConnectionInfo<'_>, &RpcError) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.on_disconnect.push(Box::new(hook));
        self
    }

    /// Adds a security layer, such as TLS or SASL, to every connection.
    pub fn secure(mut self, acceptor: impl Acceptor) -> Self {
        self.gate.add(acceptor);
        self
    }

    /// Requires authentication, and takes bearer tokens on the native wire. `check` gives the user's name,
    /// or a reason that the client is told. It runs on a reader and must not block; it should compare
    /// secrets in constant time.
    pub fn authenticate(
        mut self,
        check: impl Fn(&[u8]) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        self.gate.set_authenticator(check);
        self
    }

    /// Refuses each call, built-in ones too, for which `allows` gives `false`. Judge by the user's
    /// `proven_name`.
    pub fn authorize(self, allows: impl Fn(&CallInfo<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.intercept(Authorizer(allows))
    }

    /// Lets a user (first) act for another (second) from an address, only where `allows` says so. Without
    /// this, a server with authentication refuses every proxy user, and one without it refuses none.
    pub fn allow_proxy_users(
        mut self,
        allows: impl Fn(&str, &str, Option<SocketAddr>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.gate.set_proxy_rule(allows);
        self
    }

    /// Lets a server with no authentication listen where other machines can reach it.
    pub fn allow_unauthenticated_remote(self) -> Self {
        Self { is_open_to_all: true, ..self }
    }

    /// Starts the server on an [`Address`](crate::Address): TCP, with port 0 for any, or a Unix socket.
    pub fn bind(self, address: impl Display) -> io::Result<Server> {
        let counts =
            [("readers", self.readers), ("handlers", self.handlers), ("queue_size", self.queue_size)];
        if let Some((name, _)) = counts.into_iter().find(|&(_, count)| count == 0) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("`{name}` must be at least 1")));
        }
        let (services, runners) = self
            .services
            .finish(self.reflection)
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        self.gate.check().map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        let may_be_remote = self.is_open_to_all || self.gate.authenticates();
        let bound = Bound::bind(&address.to_string(), self.backlog, may_be_remote)?;
        let handlers = if services.has_blocking() { self.handlers } else { 0 };
        let app = Arc::new(App { runners, gate: self.gate, hooks: self.hooks });
        let shared = Arc::new(Shared {
            services,
            handlers: Handlers::new(self.handlers.saturating_mul(self.queue_size), self.refuse_when_busy),
            cache: Mutex::new(RetryCache::new(self.limits.retry_cache_bytes, self.limits.retry_cache_time)),
            budget: Budget::new(self.limits),
            app: Arc::downgrade(&app),
            has_interceptors: !app.hooks.interceptors.is_empty(),
            counters: Counters::new(),
            log: Log::new(self.slow_call),
            producers: Threads::default(),
            incarnation: getrandom::u64().map_err(io::Error::other)?,
            busy_poll: self.busy_poll,
        });
        let mut server = Server {
            shared,
            address: bound.address().clone(),
            listener: None,
            mailboxes: Vec::new(),
            readers: Threads::default(),
            handlers: Threads::default(),
            grace: self.grace,
        };
        server.start(bound, &app, self.readers, handlers).map(|()| server)
    }
}

impl Server {
    fn start(&mut self, bound: Bound, app: &Arc<App>, readers: usize, handlers: usize) -> io::Result<()> {
        for _ in 0..readers {
            let (poll, shared, app) = (mio::Poll::new()?, self.shared.clone(), app.clone());
            let mailbox = Arc::new(Mailbox::new(poll.registry())?);
            self.mailboxes.push(mailbox.clone());
            self.readers.spawn("rpc-reader", move || Reader::run(&shared, &app, poll, &mailbox))?;
        }
        for _ in 0..handlers {
            let (shared, app) = (self.shared.clone(), app.clone());
            self.handlers.spawn("rpc-handler", move || shared.handlers.work(&shared, &app.runners))?;
        }
        if handlers > 0 {
            let shared = self.shared.clone();
            self.handlers.spawn("rpc-responder", move || shared.handlers.respond())?;
        }
        self.listener = Some(bound.listen(self.shared.clone(), self.mailboxes.clone())?);
        tracing::info!(address = %self.address, "listening");
        Ok(())
    }
}

struct Authorizer<F>(F);

impl<F: Fn(&CallInfo<'_>) -> bool + Send + Sync + 'static> Interceptor for Authorizer<F> {
    fn before(&self, call: &CallInfo<'_>, _: &mut MetadataBuf) -> Result<(), RpcError> {
        if (self.0)(call) {
            return Ok(());
        }
        let [user, protocol, method] =
            [call.user.claimed_name().unwrap_or("an anonymous user"), call.protocol, call.method]
                .map(Escaped);
        Err(RpcError::new(ErrorKind::Denied, Outcome::NotRun)
            .because(format_args!("{user} may not call {protocol}.{method}")))
    }
}
