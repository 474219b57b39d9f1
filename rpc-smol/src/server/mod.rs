//! The server: a listener, readers, a fair queue, handlers and a responder.

#![allow(clippy::boxed_local, clippy::vec_box, reason = "a job stays in one box for its whole life")]

mod builder;
mod io;
mod log;
mod run;
mod stats;
mod threads;

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use builder::ServerBuilder;
use io::{Listener, Mailbox};
use parking_lot::Mutex;
use rpc_sans_io::admission::{Budget, RetryCache};
use rpc_sans_io::security::Gate;
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::ClientId;
use rpc_sans_io::{Interceptor, RpcError, User};
use rpc_std::__adapter::now;
pub use run::RawCall;
use run::{Handlers, Job, Runners, Services};
pub use stats::{MethodStats, Percentiles, ServerStats};
use threads::Threads;

/// How long threads get to return once the grace period is over.
const LAST_CHANCE: Duration = Duration::from_millis(250);

/// A running server. Dropping it shuts it down.
#[must_use = "dropping a `Server` shuts it down"]
pub struct Server {
    shared: Arc<Shared>,
    address: Address,
    listener: Option<Listener>,
    mailboxes: Vec<Arc<Mailbox>>,
    readers: Threads,
    handlers: Threads,
    grace: Duration,
}

/// What all of a server's threads and calls use.
struct Shared {
    services: Services,
    handlers: Handlers,
    budget: Budget,
    cache: Mutex<RetryCache<Box<Job>>>,
    app: Weak<App>,
    has_interceptors: bool,
    counters: stats::Counters,
    log: log::Log,
    /// The threads of blocking streams.
    producers: Threads,
    incarnation: u64,
    busy_poll: Duration,
}

/// The user's code. Only the server's threads own it: it may keep deferred calls, which would keep it in turn.
struct App {
    runners: Runners,
    gate: Gate,
    hooks: Hooks,
}

type OnConnect = dyn Fn(&ConnectionInfo<'_>) + Send + Sync;
type OnDisconnect = dyn Fn(&ConnectionInfo<'_>, &RpcError) + Send + Sync;

#[derive(Default)]
struct Hooks {
    interceptors: Vec<Box<dyn Interceptor>>,
    on_connect: Vec<Box<OnConnect>>,
    on_disconnect: Vec<Box<OnDisconnect>>,
}

/// A connection whose hello was accepted.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ConnectionInfo<'a> {
    /// The number that its calls' contexts give as `connection_id`.
    pub id: u64,
    /// The client's id, which its other connections share.
    pub client_id: ClientId,
    /// Who it is.
    pub user: User<'a>,
    /// Its TCP address.
    pub peer: Option<SocketAddr>,
}

impl Server {
    /// Settings for a new server.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::new()
    }

    /// Where it listens, with the real port.
    pub fn local_addr(&self) -> &Address {
        &self.address
    }

    /// Its counts and times so far.
    pub fn stats(&self) -> ServerStats {
        stats::snapshot(&self.shared)
    }

    /// Stops accepting, tells native clients to go elsewhere, finishes the calls that it has within the
    /// grace period, and joins its threads. Gives `false` if a handler is still running after that; its
    /// thread is then left to end by itself.
    pub fn shutdown(mut self) -> bool {
        self.stop()
    }

    fn stop(&mut self) -> bool {
        let deadline = now() + self.grace;
        drop(self.listener.take());
        self.mailboxes.drain(..).for_each(|mailbox| mailbox.stop(deadline));
        let readers_ended = self.readers.join(deadline + LAST_CHANCE);
        self.shared.handlers.close(deadline);
        let last = deadline.max(now()) + LAST_CHANCE;
        let ended = readers_ended & self.handlers.join(last) & self.shared.producers.join(last);
        self.shared.handlers.clear();
        if !ended {
            tracing::warn!(
                connections = self.shared.counters.connections.get(),
                "a handler outlasted the grace period"
            );
        }
        ended
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !self.mailboxes.is_empty() {
            self.stop();
        }
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Server({})", self.address)
    }
}
