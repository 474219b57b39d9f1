//! A new client's settings.

use std::fmt::Display;
use std::io::{Read, Write};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use rpc_sans_io::pool::{Options, Settings};
use rpc_sans_io::security::Connector;
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{ErrorKind, Interceptor, Outcome, RpcError};

use super::{ClientOf, Mode};
use crate::engine::{Dialer, Engine};
use crate::line::bridge::bridge;
use crate::transport::{IntoSocket, Socket};

/// The settings of a new client.
#[must_use]
pub struct Builder<M> {
    settings: Settings,
    user: Option<String>,
    interceptors: Vec<Box<dyn Interceptor>>,
    dialer: Option<Arc<Dialer>>,
    busy_poll: Duration,
    #[cfg(feature = "hadoop-conf")]
    configuration: crate::hadoop::Source,
    mode: PhantomData<fn() -> M>,
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $ty:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $ty) -> Self {
            self.settings.$name = $name.into();
            #[cfg(feature = "hadoop-conf")]
            self.configuration.chosen.push(stringify!($name));
            self
        }
    )*};
}

impl<M: Mode> Builder<M> {
    pub(super) fn new() -> Self {
        Self {
            settings: Settings::default(),
            user: None,
            interceptors: Vec::new(),
            dialer: None,
            busy_poll: Duration::ZERO,
            #[cfg(feature = "hadoop-conf")]
            configuration: crate::hadoop::Source::default(),
            mode: PhantomData,
        }
    }

    /// Speaks Hadoop IPC, as an `hdfs://` address also makes it do.
    pub fn hadoop(self) -> Self {
        self.wire(Dialect::Hadoop)
    }

    /// Sets the user's name, which only a server with no authentication believes. A blank one is anonymous.
    /// If a credential proves another name, each call ends as `Denied`: see [`ClientOf::with_proxy_user`].
    ///
    /// On Hadoop's wire the default is Java's: `HADOOP_USER_NAME` or else the account's login name, acting
    /// for `HADOOP_PROXY_USER` if that is set. On the native wire it is `HADOOP_USER_NAME`, `USER`, `USERNAME`
    /// or else the login name.
    pub fn user(self, user: &str) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    settings! {
        /// Sets the wire: the native one by default.
        wire: Dialect,
        /// Sets how long a call may take, and a stream may take to open: 30 s by default.
        timeout: Duration,
        /// Sets how long one of several servers may be silent before a call tries the next as well: 5 s by
        /// default, or a third of the call's timeout if that is less.
        attempt_timeout: Duration,
        /// Sets the longest frame: 128 MiB by default.
        max_frame: u32,
        /// Sets how many more times a call tries each server that it cannot reach: 4 by default, which
        /// takes under a second if they refuse.
        connect_retries: u32,
        /// Sets how long each of looking a name up, connecting and the handshakes may take: 20 s by default.
        connect_timeout: Duration,
        /// Sets how many times a call moves on from a standby server: 15 by default.
        max_failovers: u32,
        /// Sets how many times a call is sent again for any other reason, where that is safe: 10 by default.
        max_retries: u32,
        /// Sets the silence after which a connection with waiting calls is pinged: 3 s by default.
        ping_interval: Duration,
        /// Sets the silence after which a native server is taken for dead: 10 s by default.
        dead_after: Duration,
        /// Sets how long an unused connection stays open: 60 s by default.
        idle_timeout: Duration,
        /// Says that the Hadoop servers share a retry cache that remembers for this long, as NameNodes do
        /// for 10 minutes. Only then is an at-most-once call sent again on Hadoop's wire.
        shared_retry_cache: Duration,
        /// Sends HDFS reads to an observer NameNode, if the list of servers has one. Such a read sees this client's
        /// own writes, and other clients' up to the last `msync`. It is off by default, and on a client that balances.
        observer_reads: bool,
        /// Sets how old the last `msync` may be when a read goes to an observer. Zero asks before every read. By
        /// default only the first read does.
        msync_interval: Duration,
    }

    /// Sets the most memory that one decoded reply or item may take. The default is 64 MiB plus 32 bytes for each
    /// byte received, up to 2 GiB.
    pub fn decode_limit(mut self, bytes: usize) -> Self {
        self.settings.decode_limit = Some(bytes);
        self
    }

    /// Reads Hadoop's site files from this directory, in place of `HADOOP_CONF_DIR` or `HADOOP_HOME`.
    #[cfg(feature = "hadoop-conf")]
    pub fn hadoop_conf_dir(mut self, directory: impl Into<std::path::PathBuf>) -> Self {
        self.configuration.directory = Some(directory.into());
        self
    }

    /// Sets a key of Hadoop's configuration, whatever the site files say, as `hadoop -D key=value` does.
    #[cfg(feature = "hadoop-conf")]
    pub fn hadoop_property(mut self, key: &str, value: &str) -> Self {
        self.configuration.overrides.push((key.into(), value.into()));
        self
    }

    /// Spreads calls over the listed servers and over all the addresses of their names. Without it, a list
    /// means failover.
    pub fn balance(mut self) -> Self {
        self.settings.balances = true;
        self
    }

    /// Adds a security layer, such as TLS or SASL, to every connection.
    pub fn secure(mut self, connector: impl Connector) -> Self {
        self.settings.connectors.push(Box::new(connector));
        self
    }

    /// Sends a token in each native hello. It goes to another machine only over TLS.
    pub fn bearer_token(mut self, token: impl Into<Vec<u8>>) -> Self {
        self.settings.bearer_token = Some(token.into());
        self
    }

    /// Adds code that runs around every call.
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.interceptors.push(Box::new(interceptor));
        self
    }

    /// Opens each connection with `dial`, as through a tunnel or within the process. It gives a `TcpStream`,
    /// a `UnixStream` or any [`Transport`](crate::transport::Transport). It gets the server's address as it
    /// was written, with no name looked up, and runs on a thread of its own, so it may block.
    pub fn dial<S: IntoSocket>(
        mut self,
        dial: impl Fn(&Address) -> std::io::Result<S> + Send + Sync + 'static,
    ) -> Self {
        self.settings.resolves_names = false;
        self.dialer = Some(Arc::new(move |address| dial(address)?.into_socket()));
        self
    }

    /// Makes a blocked caller poll for this long before it sleeps, trading CPU for latency. 50 µs is enough
    /// for a nearby server. It is off by default, and an async client never polls.
    pub fn busy_poll(self, busy_poll: Duration) -> Self {
        Self { busy_poll, ..self }
    }

    /// Makes the client. `servers` is an [`Address`], or several with commas between that stand in for each
    /// other. The first call opens the connection.
    ///
    /// With the `hadoop-conf` feature it may also be `hdfs://NAMESERVICE` or `yarn://`, and the cluster's
    /// configuration supplies every setting that this builder was not given.
    pub fn connect(mut self, servers: impl Display) -> Result<ClientOf<M>, RpcError> {
        let mut options = Options::new(self.resolve(&servers.to_string())?);
        options.has_credentials = self.settings.has_credentials();
        match self.user {
            Some(user) => options.set_user(&user),
            None => super::user::set_default(&mut options, self.settings.wire)?,
        }
        if self.settings.bearer_token.is_some() && self.settings.wire != Dialect::Native {
            return Err(unsupported("only the native wire, on a socket, carries a bearer token"));
        }
        let engine = Engine::new(self.settings, self.interceptors, self.dialer, self.busy_poll)
            .and_then(|engine| M::prepare(&engine).map(|()| engine))
            .map_err(|error| RpcError::new(ErrorKind::Unreachable, Outcome::NotRun).because(error))?;
        Ok(ClientOf { engine, options: Arc::new(options), mode: PhantomData })
    }

    /// The servers that `text` stands for. It also settles the wire.
    fn resolve(&mut self, text: &str) -> Result<Vec<Address>, RpcError> {
        #[cfg(feature = "hadoop-conf")]
        if let Some(servers) = self.configuration.configure(text, &mut self.settings)? {
            return Ok(servers);
        }
        if cfg!(not(feature = "hadoop-conf")) && text.trim().starts_with("yarn://") {
            return Err(unsupported("a yarn:// address needs the `hadoop-conf` feature"));
        }
        let (list, is_hdfs) = Address::parse_list(text)?;
        if self.settings.wire == Dialect::Native {
            self.settings.wire = super::implied_wire(&list, is_hdfs).unwrap_or(Dialect::Native);
        }
        parse_for(self.settings.wire, text)
    }

    /// Makes a client for a device at the far end of any byte stream, on the wire of a serial line.
    ///
    /// Each half gets a thread, so it should block, and deadlines hold however long it does. The threads end
    /// with the client, once their last read or write returns. Time-outs of the stream's own are harmless.
    pub fn connect_stream(
        self,
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
    ) -> Result<ClientOf<M>, RpcError> {
        let address = Address::Serial { path: "(stream)".into(), baud: 115_200 };
        let port = bridge(reader, writer)
            .map_err(|error| RpcError::new(ErrorKind::Unreachable, Outcome::NotRun).because(error))?;
        let own = address.clone();
        let dial =
            move |to: &Address| if *to == own { port.clone().into_socket() } else { Socket::connect(to) };
        Self { dialer: Some(Arc::new(dial)), ..self }.connect(address)
    }
}

/// Parses a list of servers for a client that speaks `wire`.
pub(super) fn parse_for(wire: Dialect, servers: impl Display) -> Result<Vec<Address>, RpcError> {
    let (list, is_hdfs) = Address::parse_list(&servers.to_string())?;
    match super::implied_wire(&list, is_hdfs) {
        Some(Dialect::Hadoop) if wire != Dialect::Hadoop => {
            Err(unsupported("an hdfs:// address needs Hadoop's wire"))
        }
        Some(Dialect::Line) if wire != Dialect::Line => {
            Err(unsupported("a serial port needs a client of its own"))
        }
        _ => Ok(list),
    }
}

pub(super) fn unsupported(cause: &str) -> RpcError {
    RpcError::new(ErrorKind::Unsupported, Outcome::NotRun).because(cause)
}
