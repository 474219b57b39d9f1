//! What a pool is told once, and what it is told with each call.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;
use core::time::Duration;

use rpc_proto::Context;
use rpc_proto::wire::{ClientId, Dialect, MAX_FRAME, MetadataBuf};

use super::balance::Replica;
use super::given_ids::IdsUse;
use crate::client::{DEAD_AFTER, DEFAULT_TIMEOUT, PING_INTERVAL};
use crate::security::Connector;
use crate::transport::Address;

/// A [`Pool`](super::Pool)'s settings.
#[non_exhaustive]
pub struct Settings {
    /// The wire.
    pub wire: Dialect,
    /// How long a call may take, and a stream may take to open.
    pub timeout: Duration,
    /// How long a server may be silent before a call tries the next. A third of its timeout counts if that is less.
    pub attempt_timeout: Duration,
    /// The longest frame.
    pub max_frame: u32,
    /// The most memory that one decoded reply or item may take, for a [`Budget`](crate::body::Budget).
    pub decode_limit: Option<usize>,
    /// How many more times a call tries each server that it cannot reach.
    pub connect_retries: u32,
    /// How long looking a name up, connecting and the handshakes may take.
    pub connect_timeout: Duration,
    /// How many times a call moves on from a standby server.
    pub max_failovers: u32,
    /// How many times a call is sent again for any other reason.
    pub max_retries: u32,
    /// The silence after which a connection with waiting calls is pinged.
    pub ping_interval: Duration,
    /// The silence after which a native server is taken for dead.
    pub dead_after: Duration,
    /// How long an unused connection stays open.
    pub idle_timeout: Duration,
    /// On Hadoop's wire: for how long the servers all remember at-most-once calls, if they do.
    pub shared_retry_cache: Option<Duration>,
    /// Whether calls are spread over a list's servers. Otherwise they go to the first that takes them.
    pub balances: bool,
    /// Whether the pool asks for names to be looked up, or leaves them to whoever connects.
    pub resolves_names: bool,
    /// On Hadoop's wire: whether reads go to an observer NameNode, if the list of servers has one.
    pub observer_reads: bool,
    /// How old the last `msync` may be when a read goes to an observer.
    pub msync_interval: Duration,
    /// The token in a native hello.
    pub bearer_token: Option<Vec<u8>>,
    /// The security layers of each connection.
    pub connectors: Vec<Box<dyn Connector>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            wire: Dialect::Native,
            timeout: DEFAULT_TIMEOUT,
            attempt_timeout: Duration::from_secs(5),
            max_frame: MAX_FRAME,
            decode_limit: None,
            connect_retries: 4,
            connect_timeout: Duration::from_secs(20),
            max_failovers: 15,
            max_retries: 10,
            ping_interval: PING_INTERVAL,
            dead_after: DEAD_AFTER,
            idle_timeout: Duration::from_secs(60),
            shared_retry_cache: None,
            balances: false,
            resolves_names: true,
            observer_reads: false,
            msync_interval: Duration::MAX,
            bearer_token: None,
            connectors: Vec::new(),
        }
    }
}

impl Settings {
    /// Whether a server may learn who the client is from a credential, whatever name it claims.
    pub fn has_credentials(&self) -> bool {
        self.bearer_token.is_some() || self.connectors.iter().any(|connector| connector.authenticates())
    }
}

/// Servers that stand in for each other, and which of them to try first.
#[derive(Debug)]
pub(super) struct Servers {
    pub(super) list: Vec<Arc<Address>>,
    pub(super) active: AtomicUsize,
    /// In a balancer's snapshot, what is known of each entry of `list`. Otherwise empty.
    pub(super) replicas: Vec<Arc<Replica>>,
}

/// Where a call goes, for whom, and what goes with it.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) servers: Arc<Servers>,
    /// The user that the call is for.
    pub user: Option<Arc<str>>,
    /// Whether `user` is only a default, such as the login name, in whose place a credential may name anyone.
    /// Otherwise a call is refused if its credential is another user's.
    pub is_user_default: bool,
    /// Who acts for that user, if it is a proxy user.
    pub real_user: Option<Arc<str>>,
    /// What [`Settings::has_credentials`] says. A forwarded call then goes as a proxy user's, since it would
    /// otherwise run with the forwarder's own rights.
    pub has_credentials: bool,
    /// How long the call may take, or the whole of a stream. It replaces [`Settings::timeout`].
    pub timeout: Option<Duration>,
    /// Whether the call keeps trying to reach a server until its time is up.
    pub waits: bool,
    /// Calls in different lanes use different connections.
    pub lane: u32,
    /// On Hadoop's wire, the protocol that the connection must have been opened for.
    pub protocol: Option<Arc<str>>,
    /// The caller context, state id and entries. If there is a state id, the pool raises it to the highest
    /// that the servers have answered with.
    pub metadata: MetadataBuf,
    /// Whether its list means failover although the pool balances.
    pub(super) is_pinned: bool,
    pub(super) ids: Option<CallIds>,
    pub(super) ids_use: Option<Arc<IdsUse>>,
}

/// What names one attempt at one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallIds {
    /// The client's id.
    pub client: ClientId,
    /// The call's id.
    pub call: u64,
    /// How many times the call was sent before.
    pub retry: u32,
}

impl Options {
    /// Anonymous calls to the first of `servers` that takes them.
    pub fn new(servers: Vec<Address>) -> Self {
        Self {
            servers: Servers::new(servers),
            user: None,
            is_user_default: false,
            real_user: None,
            has_credentials: false,
            timeout: None,
            waits: false,
            lane: 0,
            protocol: None,
            metadata: MetadataBuf::default(),
            is_pinned: false,
            ids: None,
            ids_use: None,
        }
    }

    /// Options for a call of the pool's own, which shares the connections of these and nothing else.
    pub(super) fn for_same_connection(&self) -> Self {
        Self { timeout: None, waits: false, metadata: MetadataBuf::default(), ids: None, ..self.clone() }
    }

    /// The servers that the calls go to.
    pub fn servers(&self) -> impl Iterator<Item = &Address> {
        self.servers.list.iter().map(|server| &**server)
    }

    /// Sends the calls to other servers.
    pub fn set_servers(&mut self, servers: Vec<Address>) {
        self.servers = Servers::new(servers);
    }

    /// Keeps the calls with the first server that takes them until that fails, wherever other calls go.
    pub fn pin(&mut self) {
        self.set_servers(self.servers().cloned().collect());
        self.is_pinned = true;
    }

    /// Sends the calls to the same list as `other`'s.
    pub(crate) fn share_servers(&mut self, other: &Self) {
        self.servers = other.servers.clone();
    }

    /// Whether any other options, or any call's, have this very list of servers.
    pub(crate) fn are_servers_shared(&self) -> bool {
        Arc::strong_count(&self.servers) > 1
    }

    /// Makes the calls as `user` and nobody else.
    pub fn set_user(&mut self, user: &str) {
        (self.user, self.is_user_default, self.real_user) = (Some(user.into()), false, None);
    }

    /// Makes the calls on behalf of `user`, and keeps the real user. Without a name, they are refused.
    pub fn set_proxy_user(&mut self, user: Option<&str>) {
        let own = core::mem::replace(&mut self.user, user.map(Arc::from));
        self.real_user = self.real_user.take().or(own).or_else(|| Some("".into()));
    }

    /// Uses `ids` in place of the pool's own, for one call and its retries. Any other call is refused.
    /// Their owner retries the call, so the pool sends it again only to get past a standby server.
    pub fn set_ids(&mut self, ids: CallIds) {
        (self.ids, self.ids_use) = (Some(ids), Some(IdsUse::new(false)));
    }

    /// Whether a credential must be that of `user`. A proxy user needs no such check.
    #[inline]
    pub(super) fn requires_user(&self) -> bool {
        !self.is_user_default && self.user.is_some() && self.real_user.is_none()
    }

    /// Ends the calls no later than the one that `context` belongs to.
    pub fn limit_to(&mut self, context: &Context<'_>) {
        self.timeout = self.timeout.into_iter().chain(context.remaining()).min();
    }

    /// Makes the call a copy of the one that `context` belongs to: its user, ids, metadata and time.
    pub fn forward(&mut self, context: &Context<'_>) {
        self.limit_to(context);
        let user = context.user();
        if self.has_credentials {
            // The next server takes the name as proven by this client's credential.
            self.set_proxy_user(user.proven_name());
        } else {
            (self.user, self.real_user) =
                (user.claimed_name().map(Arc::from), user.real_user().map(Arc::from));
        }
        self.protocol = context.connection_protocol().map(Arc::from);
        self.metadata = context.metadata().into();
        let (call, retry) = (context.call_id(), context.retry_count());
        self.ids = context.client_id().map(|client| CallIds { client, call, retry });
        self.ids_use = self.ids.map(|_| IdsUse::new(true));
    }
}

impl Servers {
    pub(super) fn new(list: Vec<Address>) -> Arc<Self> {
        Arc::new(Self {
            list: list.into_iter().map(Arc::new).collect(),
            active: AtomicUsize::new(0),
            replicas: Vec::new(),
        })
    }
}
