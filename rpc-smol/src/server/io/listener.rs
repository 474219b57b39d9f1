//! Accepts connections and deals them to the readers in turn.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use async_io::{Async, Timer};
use rpc_sans_io::transport::Address;
use rpc_std::__adapter::Socket;
use smol::channel::{Sender, bounded};
use smol::future::{self, FutureExt};
use socket2::{Domain, SockAddr, TcpKeepalive, Type};

use super::Mailbox;
use crate::server::Shared;

/// The pause after accepting has failed, as it does while the process has no descriptor to spare.
const PAUSE: Duration = Duration::from_millis(50);
/// The silence after which the system probes a peer. Nothing else finds one that vanished with a call open.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// A listening socket that nobody accepts from yet.
pub(in crate::server) struct Bound {
    socket: Async<socket2::Socket>,
    address: Address,
}

/// The listener's thread. Dropping this closes the socket.
pub(in crate::server) struct Listener {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Bound {
    pub(in crate::server) fn bind(text: &str, backlog: u32, may_be_remote: bool) -> io::Result<Self> {
        let address: Address =
            text.parse().map_err(|error| io::Error::new(ErrorKind::InvalidInput, error))?;
        let bound = match &address {
            Address::Ip(address) => Self::bind_tcp(*address, backlog, may_be_remote),
            Address::Name { host, port } => (&**host, *port).to_socket_addrs().and_then(|found| {
                let none = Err(io::Error::new(ErrorKind::NotFound, "the name has no address"));
                // A taken port is an error: on the name's next address, clients would reach the other server.
                found.fold(none, |bound, address| match bound {
                    Err(error) if error.kind() != ErrorKind::AddrInUse => {
                        Self::bind_tcp(address, backlog, may_be_remote)
                    }
                    settled => settled,
                })
            }),
            #[cfg(unix)]
            Address::Unix(path) => Self::bind_unix(path, backlog),
            _ => Err(io::Error::new(ErrorKind::Unsupported, "this server cannot listen on such an address")),
        };
        bound.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))
    }

    fn bind_tcp(address: SocketAddr, backlog: u32, may_be_remote: bool) -> io::Result<Self> {
        if !may_be_remote && !Address::Ip(address).is_local() {
            let cause = "other machines could call a server that has no authentication; \
                         add `authenticate`, or `secure` with SASL or client certificates, or call `allow_unauthenticated_remote`";
            return Err(io::Error::new(ErrorKind::PermissionDenied, cause));
        }
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // On Windows this option would let another program take the port.
        socket.set_reuse_address(cfg!(unix))?;
        socket.bind(&address.into())?;
        socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
        let address = Address::Ip(socket.local_addr()?.as_socket().unwrap_or(address));
        Ok(Self { socket: Async::new(socket)?, address })
    }

    #[cfg(unix)]
    fn bind_unix(path: &str, backlog: u32) -> io::Result<Self> {
        use std::os::unix::fs::FileTypeExt;
        use std::os::unix::net::UnixStream;

        // A server that was killed has left its socket's file behind.
        if std::fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
            && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            std::fs::remove_file(path)?;
        }
        let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
        Ok(Self { socket: Async::new(socket)?, address: Address::Unix(path.into()) })
    }

    pub(in crate::server) fn address(&self) -> &Address {
        &self.address
    }

    pub(in crate::server) fn listen(
        self,
        shared: Arc<Shared>,
        readers: Vec<Arc<Mailbox>>,
    ) -> io::Result<Listener> {
        let (stop, stopped) = bounded(1);
        let run = move || {
            future::block_on(async { stopped.recv().await.unwrap_or(()) }.or(self.accept(&shared, &readers)))
        };
        let thread = std::thread::Builder::new().name("rpc-listener".into()).spawn(run)?;
        Ok(Listener { stop, thread: Some(thread) })
    }

    async fn accept(&self, shared: &Shared, readers: &[Arc<Mailbox>]) {
        for reader in readers.iter().cycle() {
            match self.socket.read_with(socket2::Socket::accept).await {
                Ok(_) if shared.counters.places.load(Relaxed) >= shared.budget.limits().connections => {
                    shared.counters.refused_connections.add(1);
                    if shared.log.allows() {
                        tracing::warn!("refused a connection: there are too many");
                    }
                }
                // A connection that cannot be set up is closed.
                Ok((socket, peer)) => set_up(socket, &peer).into_iter().for_each(|socket| {
                    shared.counters.places.fetch_add(1, Relaxed);
                    shared.counters.connections.add(1);
                    reader.deliver(socket, peer.as_socket());
                }),
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    if shared.log.allows() {
                        tracing::warn!(%error, "cannot accept a connection");
                    }
                    Timer::after(PAUSE).await;
                }
            }
            future::yield_now().await;
        }
    }
}

fn set_up(socket: socket2::Socket, peer: &SockAddr) -> io::Result<Socket> {
    socket.set_nonblocking(true)?;
    match peer.as_socket() {
        #[cfg(unix)]
        None => Ok(Socket::Unix(mio::net::UnixStream::from_std(socket.into()))),
        #[cfg(not(unix))]
        None => Err(ErrorKind::Unsupported.into()),
        Some(peer) => {
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
            Socket::tcp(mio::net::TcpStream::from_std(socket.into()), peer)
        }
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            // A file that stays is removed by the next server on this path.
            let _ = std::fs::remove_file(path);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.close();
        self.thread.take().map(JoinHandle::join);
    }
}
