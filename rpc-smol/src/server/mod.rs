//! The server: threads around the core's `Endpoint`, which makes every decision.
//!
//! A listener deals sockets to readers. A reader moves its connections' bytes and polls their async handlers.
//! Blocking handlers run on a pool, and each blocking stream on a thread of its own.

mod builder;
mod in_process;
mod listener;
mod mailbox;
mod peer;
mod pool;
mod reader;
mod threads;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use builder::ServerBuilder;
use listener::Listener;
use mailbox::{Mailbox, Stop};
use parking_lot::Mutex;
use pool::HandlerPool;
use rpc_sans_io::endpoint::{ConnectionInfo, Monitor, ServerStats};
use rpc_sans_io::transport::Address;
use rpc_std::ClientOf;
use rpc_std::adapter::{Acceptor, Mode, Offer};
use rpc_std::clock::now;
use rpc_std::transport::{IntoSocket, Socket};
use smol::channel::Receiver;
use threads::Threads;

/// How long threads get to return once they have nothing left to wait for.
const LAST_CHANCE: Duration = Duration::from_millis(250);

/// A running server. Dropping it shuts it down.
#[must_use = "dropping a `Server` shuts it down"]
pub struct Server {
    shared: Arc<Shared>,
    address: Address,
    stage: Mutex<Stage>,
    /// One for each offer. They are dropped after the shutdown, which needs them to finish its calls.
    acceptors: Mutex<Vec<Acceptor>>,
}

enum Stage {
    Serving(#[expect(dead_code, reason = "dropping it closes the socket")] Listener),
    /// Its readers have been told.
    Stopping(Stop),
}

/// What a server's threads share. It does not own the endpoint: the threads do, so the services are dropped
/// when the last of them ends.
struct Shared {
    monitor: Monitor,
    mailboxes: Vec<Arc<Mailbox>>,
    next_reader: AtomicUsize,
    pool: HandlerPool,
    reader_threads: Threads,
    pool_threads: Threads,
    stream_threads: Threads,
    /// Whether other machines may call it.
    may_be_remote: bool,
    grace: Duration,
    busy_poll: Duration,
}

impl Server {
    /// Settings for a new server.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::new()
    }

    /// Where it listens, with the real port. A server with no listener gives `0.0.0.0:0`.
    pub fn local_addr(&self) -> &Address {
        &self.address
    }

    /// Serves one connection that was made elsewhere: a `TcpStream`, a `UnixStream` or any
    /// [`Transport`](crate::transport::Transport).
    pub fn adopt(&self, stream: impl IntoSocket) -> io::Result<()> {
        let socket = stream.into_socket()?;
        listener::check_reach(socket.peer(), self.shared.may_be_remote)?;
        // The lock is held until the socket is dealt, so that its reader gets it before the shutdown.
        let stage = self.stage.lock();
        if let Stage::Stopping(_) = *stage {
            return Err(io::Error::new(io::ErrorKind::ConnectionRefused, "the server has shut down"));
        }
        self.shared.deal(socket);
        Ok(())
    }

    /// Closes each connection for which `choose` gives `true`, and gives how many. One that is still in its
    /// handshake is not counted: a reader asks `choose` about it when its hello is accepted, so it must not block.
    ///
    /// No call that is read from such a connection afterwards runs. Its open calls are abandoned, and end with
    /// an unknown outcome. Clients connect again, so withdraw a credential before you close its connections.
    pub fn close_connections(
        &self,
        choose: impl Fn(&ConnectionInfo<'_>) -> bool + Send + Sync + 'static,
    ) -> usize {
        self.shared.monitor.close_connections(choose)
    }

    /// Offers its services to the server that `client` calls, over a connection that `client` opens. That server
    /// calls them through its [`Callbacks`](crate::Callbacks). The client stays connected, and reconnects by itself,
    /// until this server shuts down.
    pub fn offer<M: Mode>(&self, client: &ClientOf<M>) -> io::Result<Offer> {
        let (stage, shared) = (self.stage.lock(), self.shared.clone());
        if matches!(*stage, Stage::Stopping(_)) {
            return Err(io::Error::other("the server has shut down"));
        }
        let acceptor = Acceptor::spawn(client, move |socket| shared.deal(socket))?;
        let offer = acceptor.offer();
        self.acceptors.lock().push(acceptor);
        Ok(offer)
    }

    /// Its counts and times so far.
    pub fn stats(&self) -> ServerStats {
        self.shared.monitor.stats()
    }

    /// Stops accepting, tells native clients to go elsewhere, finishes the calls that it has within the
    /// grace period, and joins its threads. Gives `false` if a one-way call was left unfinished, or if a
    /// handler is still running; its thread is then left to end by itself.
    ///
    /// One of the server's own handlers cannot wait for that. There it starts the shutdown and gives `true`.
    pub fn shutdown(self) -> bool {
        self.shared.finish(self.stop())
    }

    /// Serves until `signal` ends, and then does what [`shutdown`](Self::shutdown) does without blocking the
    /// executor, which may be any.
    ///
    /// If this future is dropped before `signal` ends, the server goes on. If later, so does the shutdown.
    pub async fn serve_until(&self, signal: impl IntoFuture) -> bool {
        signal.await;
        match self.shared.join_aside(self.stop()) {
            Ok(_) if self.shared.has_current_thread() => true,
            Ok(ended) => ended.recv().await.unwrap_or(false),
            Err(_) => false,
        }
    }

    /// Blocks this thread until `signal` ends, and then does what [`shutdown`](Self::shutdown) does.
    pub fn serve_until_blocking(&self, signal: impl IntoFuture) -> bool {
        smol::future::block_on(signal.into_future());
        self.shared.finish(self.stop())
    }

    /// Starts the shutdown, unless that has been done. The caller must see that the threads are joined.
    fn stop(&self) -> Stop {
        let mut stage = self.stage.lock();
        if let Stage::Stopping(stop) = *stage {
            return stop;
        }
        let stop = Stop { started: now(), grace: self.shared.grace };
        // This ends the listener first, so no socket is dealt to a reader that has been told to stop.
        *stage = Stage::Stopping(stop);
        self.acceptors.lock().iter().for_each(Acceptor::withdraw);
        self.shared.stop(stop)
    }
}

impl Shared {
    /// Gives a socket to the readers in turn.
    fn deal(&self, socket: Socket) {
        self.mailboxes[self.next_reader.fetch_add(1, Relaxed) % self.mailboxes.len()].deliver(socket);
    }

    fn stop(&self, stop: Stop) -> Stop {
        self.mailboxes.iter().for_each(|mailbox| mailbox.stop(stop));
        stop
    }

    /// Joins the threads, or leaves that to another if this is one of them.
    fn finish(self: &Arc<Self>, stop: Stop) -> bool {
        if self.has_current_thread() { self.join_aside(stop).is_ok() } else { self.join(stop) }
    }

    fn has_current_thread(&self) -> bool {
        [&self.reader_threads, &self.pool_threads, &self.stream_threads].into_iter().any(Threads::has_current)
    }

    /// Has a new thread [`join`](Self::join) the others, and send whether all went well.
    fn join_aside(self: &Arc<Self>, stop: Stop) -> io::Result<Receiver<bool>> {
        let (shared, (sender, ended)) = (self.clone(), smol::channel::bounded(1));
        let join = move || _ = sender.try_send(shared.join(stop));
        std::thread::Builder::new().name("rpc-shutdown".into()).spawn(join).map(|_| ended).inspect_err(
            |error| {
                tracing::warn!(%error, "cannot wait for the server's threads");
                self.pool.close(stop.deadline());
            },
        )
    }

    /// Waits for the threads of a server that has been told to stop. Gives whether all went well.
    fn join(&self, stop: Stop) -> bool {
        let mut have_ended = self.reader_threads.join(stop.deadline() + LAST_CHANCE);
        self.pool.close(stop.deadline());
        have_ended &= self.pool_threads.join(stop.deadline().max(now()) + LAST_CHANCE);
        // Every stream is over by now. One whose iterator waits for good must not hold the shutdown up.
        have_ended &= self.stream_threads.join(now() + LAST_CHANCE);
        self.pool.clear();
        if !have_ended {
            tracing::warn!("a handler is still running after the shutdown");
        }
        let lost = self.monitor.stats().lost_calls;
        if lost > 0 {
            tracing::warn!(lost, "the grace period was too short for the one-way calls that were accepted");
        }
        have_ended && lost == 0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Stage::Serving(_) = self.stage.get_mut() {
            self.shared.finish(self.stop());
        }
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Server({})", self.address)
    }
}
