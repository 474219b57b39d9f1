//! A whole server as one machine: both wires, security, limits, streams, the retry cache and shutdown.
//!
//! The *host* of an [`Endpoint`] owns the sockets, threads and timers, and nothing else. It makes a
//! [`Connection`] for each socket, moves its bytes, and runs the [`Call`]s that come out of it.
//! `docs/embedding.md` teaches the loop, and `examples/tokio_server.rs` is a whole host.

mod budget;
mod call;
mod call_queue;
mod calls;
mod config;
mod connection;
mod fair_queue;
mod limits;
mod log;
mod registry;
mod retry_cache;
mod roster;
mod state;
mod stats;
pub(crate) mod sync;
mod upload;

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;

use budget::Budget;
pub use call::{Call, Placement, RawCall, Task};
pub use call_queue::CallQueue;
pub use config::{Config, ConnectionInfo};
pub use connection::{Connection, Event, ReadBuffers};
pub use limits::Limits;
use log::Log;
use registry::Method;
use retry_cache::RetryCache;
use roster::Roster;
use rpc_proto::{ErrorKind, Outcome, RpcError};
pub use state::{Output, Wakeup};
use stats::Counters;
pub use stats::{MethodStats, Percentiles, ServerStats};
use sync::Mutex;

use crate::Instant;

/// A server's services, limits and counts. Clones are the same server, and any thread may use it.
#[derive(Clone)]
pub struct Endpoint {
    shared: Arc<Shared>,
    config: Arc<Config>,
}

/// What every call refers to. It must not own the user's code, which may keep deferred calls.
struct Shared {
    /// Every method of every service, and then the fallback.
    methods: Vec<Method>,
    budget: Budget,
    retry_cache: Mutex<RetryCache<Call>>,
    counters: Counters,
    log: Log,
    config: alloc::sync::Weak<Config>,
    has_interceptors: bool,
    /// The lanes of connections that are gone, until the call queue removes them.
    departed_lanes: Mutex<Vec<fair_queue::Lane>>,
    roster: Roster,
    next_connection: AtomicU64,
    incarnation: u64,
    clock: Box<dyn Fn() -> Instant + Send + Sync>,
}

impl Endpoint {
    /// An endpoint with no connection, or what is wrong with `config`.
    ///
    /// `incarnation` must be random. Calls end on any thread and at any time, so they read `clock`; it must
    /// agree with the times that you pass to the other methods.
    pub fn new(
        mut config: Config,
        incarnation: u64,
        clock: impl Fn() -> Instant + Send + Sync + 'static,
    ) -> Result<Self, RpcError> {
        let invalid = |cause| RpcError::new(ErrorKind::Unsupported, Outcome::NotRun).because(cause);
        config.gate.check().map_err(invalid)?;
        let methods = config.registry.finish(config.reflection)?;
        let config = Arc::new(config);
        let limits = &config.limits;
        let shared = Shared {
            methods,
            budget: Budget::new(limits.clone()),
            retry_cache: Mutex::new(RetryCache::new(limits.retry_cache_bytes, limits.retry_cache_time)),
            counters: Counters::new(),
            log: Log::new(config.slow_call),
            config: Arc::downgrade(&config),
            has_interceptors: !config.interceptors.is_empty(),
            departed_lanes: Mutex::default(),
            roster: Roster::default(),
            next_connection: AtomicU64::new(1),
            incarnation,
            clock: Box::new(clock),
        };
        Ok(Self { shared: Arc::new(shared), config })
    }

    /// A connection for a socket that was accepted `now`. After an error, close the socket.
    pub fn accept(
        &self,
        peer: Option<SocketAddr>,
        wakeup: impl Wakeup,
        now: Instant,
    ) -> Result<Connection, RpcError> {
        let Shared { counters, budget, log, roster, .. } = &*self.shared;
        let id = self.shared.next_connection.fetch_add(1, Relaxed);
        // Before the layers take their settings, so that closing all who had older ones cannot miss this one.
        roster.add(id);
        let pipe = self.config.gate.pipe().inspect_err(|error| {
            roster.remove(id);
            if log.allows(now) {
                tracing::warn!(%error, "cannot set a connection up");
            }
        })?;
        if !budget.take_connection() {
            roster.remove(id);
            counters.refused_connections.add(1);
            if log.allows(now) {
                tracing::warn!("refused a connection: there are too many");
            }
            return Err(RpcError::new(ErrorKind::Busy, Outcome::NotRun).because("too many connections"));
        }
        let shared = state::ConnectionState::new(self.shared.clone(), id, peer, pipe, Box::new(wakeup));
        Ok(Connection::new(self.config.clone(), shared, now))
    }

    /// When [`handle_timeout`](Self::handle_timeout) next has work. `waker` is woken if that becomes earlier.
    pub fn poll_timeout(&self, waker: &Waker) -> Option<Instant> {
        self.shared.retry_cache.lock().poll_timeout(waker)
    }

    /// Expires the retry cache's entries.
    pub fn handle_timeout(&self, now: Instant) {
        self.shared.with_retry_cache(|cache| cache.handle_timeout(now));
    }

    /// Whether any method's calls have [`Placement::Pool`].
    pub fn needs_pool(&self) -> bool {
        self.shared.methods.iter().any(|method| method.placement == Placement::Pool)
    }

    /// Whether every client must prove who it is. If not, a host should listen only where other machines
    /// cannot reach it.
    pub fn authenticates(&self) -> bool {
        self.config.gate.authenticates()
    }

    /// A handle to its counts and connections that does not keep its services alive.
    pub fn monitor(&self) -> Monitor {
        Monitor(self.shared.clone())
    }
}

/// Reads an [`Endpoint`]'s counts, and closes its connections.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

impl Monitor {
    /// The counts and times so far.
    pub fn stats(&self) -> ServerStats {
        stats::snapshot(&self.0)
    }

    /// Closes each connection for which `choose` gives `true`, and gives how many. One that is still in its
    /// handshake is not counted: `choose` is asked about it when its hello is accepted, and must not block.
    ///
    /// No call that is read from such a connection afterwards runs. Its open calls are abandoned, and end with
    /// an unknown outcome. One-way calls that were accepted still run.
    pub fn close_connections(
        &self,
        choose: impl Fn(&ConnectionInfo<'_>) -> bool + Send + Sync + 'static,
    ) -> usize {
        self.0.roster.close(Arc::new(choose))
    }

    /// How many calls wait in the endpoint's [`CallQueue`]. It takes no lock.
    #[inline]
    pub fn queue_len(&self) -> usize {
        self.0.counters.queue_len.get()
    }

    /// Whether the host may log an event that a peer can cause. It shares the endpoint's 20 a second.
    pub fn may_log(&self, now: Instant) -> bool {
        self.0.log.allows(now)
    }
}

impl Shared {
    /// Wakes those whom `change` has left to wake only once the cache's lock is free again.
    fn with_retry_cache<T>(&self, change: impl FnOnce(&mut RetryCache<Call>) -> T) -> T {
        let mut cache = self.retry_cache.lock();
        let result = change(&mut cache);
        let wakers = cache.take_wakers();
        drop(cache);
        wakers.into_iter().for_each(Waker::wake);
        result
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("limits", self.shared.budget.limits()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Monitor").field(&self.stats()).finish()
    }
}
