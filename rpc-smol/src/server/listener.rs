//! The listening socket, and the thread that accepts from it and runs the endpoint's own timer.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use mio::{Events, Interest, Poll, Token};
use rpc_sans_io::Instant;
use rpc_sans_io::endpoint::Endpoint;
use rpc_sans_io::transport::Address;
use rpc_std::clock::now;
use rpc_std::transport::{IntoSocket, Socket, wait};
use socket2::{Domain, SockRef, TcpKeepalive, Type};

use super::Shared;

/// The pause after accepting has failed, as it does while the process has no descriptor to spare.
const PAUSE: Duration = Duration::from_millis(50);
/// How many sockets are accepted between two looks at whether the server stops.
const ACCEPTED_AT_ONCE: usize = 64;
/// The system's probes find a machine that has vanished. That of a client that merely rests answers them.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));

/// A listening socket that nobody accepts from yet, or none.
pub(super) enum Bound {
    None,
    Tcp(mio::net::TcpListener),
    #[cfg(unix)]
    Unix(
        mio::net::UnixListener,
        #[expect(dead_code, reason = "dropping it removes the file")] Option<socket_file::SocketFile>,
    ),
}

/// The listener's thread. Dropping this ends it, and closes the socket.
pub(super) struct Listener {
    alarm: Arc<Alarm>,
    thread: Option<JoinHandle<()>>,
}

struct Alarm {
    waker: mio::Waker,
    is_stopped: AtomicBool,
}

/// Refuses an address of another machine, or one that they can reach, unless the server `may_be_remote`.
pub(super) fn check_reach(address: Option<SocketAddr>, may_be_remote: bool) -> io::Result<()> {
    if may_be_remote || address.is_none_or(|address| Address::Ip(address).is_local()) {
        return Ok(());
    }
    let cause = "other machines could call a server that has no authentication; \
                 add `authenticate`, or `secure` with SASL or client certificates, or call `allow_unauthenticated_remote`";
    Err(io::Error::new(ErrorKind::PermissionDenied, cause))
}

/// Refuses an inherited descriptor from which no connection could ever be accepted.
fn check_listens(socket: &socket2::Socket) -> io::Result<()> {
    let cause = match socket.r#type() {
        Err(error) => format!("it is not a socket: {error}"),
        Ok(kind) if kind != Type::STREAM => "it is not a stream socket".into(),
        #[cfg(target_os = "linux")]
        Ok(_) if !socket.is_listener()? => {
            "it does not listen. Give a connected socket to `Server::adopt`".into()
        }
        Ok(_) => return Ok(()),
    };
    Err(io::Error::new(ErrorKind::InvalidInput, format!("cannot accept from this descriptor: {cause}")))
}

impl Bound {
    pub(super) fn bind(text: &str, backlog: u32, may_be_remote: bool) -> io::Result<Self> {
        let address: Address =
            text.parse().map_err(|error| io::Error::new(ErrorKind::InvalidInput, error))?;
        let backlog = backlog.try_into().unwrap_or(i32::MAX);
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
            Address::Unix(path) => socket_file::bind(path, backlog).and_then(|(socket, file)| {
                socket.set_nonblocking(true)?;
                Ok(Self::Unix(mio::net::UnixListener::from_std(socket.into()), Some(file)))
            }),
            _ => Err(io::Error::new(ErrorKind::Unsupported, "this server cannot listen on such an address")),
        };
        bound.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))
    }

    fn bind_tcp(address: SocketAddr, backlog: i32, may_be_remote: bool) -> io::Result<Self> {
        check_reach(Some(address), may_be_remote)?;
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // On Windows this option would let another program take the port.
        socket.set_reuse_address(cfg!(unix))?;
        socket.bind(&address.into())?;
        socket.listen(backlog)?;
        Self::adopt(socket, may_be_remote)
    }

    /// Takes over a socket that listens already.
    pub(super) fn adopt(socket: socket2::Socket, may_be_remote: bool) -> io::Result<Self> {
        check_listens(&socket)?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        #[cfg(unix)]
        if address.is_unix() {
            return Ok(Self::Unix(mio::net::UnixListener::from_std(socket.into()), None));
        }
        check_reach(address.as_socket(), may_be_remote)?;
        Ok(Self::Tcp(mio::net::TcpListener::from_std(socket.into())))
    }

    pub(super) fn address(&self) -> io::Result<Address> {
        match self {
            Self::None => Ok(Address::Ip((Ipv4Addr::UNSPECIFIED, 0).into())),
            Self::Tcp(listener) => listener.local_addr().map(Address::Ip),
            #[cfg(unix)]
            Self::Unix(listener, _) => {
                let address = listener.local_addr()?;
                Ok(Address::Unix(address.as_pathname().unwrap_or("".as_ref()).to_string_lossy().into()))
            }
        }
    }

    pub(super) fn listen(mut self, shared: Arc<Shared>, endpoint: Endpoint) -> io::Result<Listener> {
        let poll = Poll::new()?;
        match &mut self {
            Self::None => {}
            Self::Tcp(listener) => poll.registry().register(listener, Token(0), Interest::READABLE)?,
            #[cfg(unix)]
            Self::Unix(listener, _) => poll.registry().register(listener, Token(0), Interest::READABLE)?,
        }
        let alarm =
            Arc::new(Alarm { waker: mio::Waker::new(poll.registry(), Token(1))?, is_stopped: false.into() });
        let run = {
            let alarm = alarm.clone();
            move || self.run(poll, &alarm, &shared, &endpoint)
        };
        let thread = std::thread::Builder::new().name("rpc-listener".into()).spawn(run)?;
        Ok(Listener { alarm, thread: Some(thread) })
    }

    fn run(self, mut poll: Poll, alarm: &Arc<Alarm>, shared: &Shared, endpoint: &Endpoint) {
        let (mut events, waker) = (Events::with_capacity(2), Waker::from(alarm.clone()));
        while !alarm.is_stopped.load(SeqCst) {
            endpoint.handle_timeout(now());
            let due =
                self.accept_waiting(shared).min(endpoint.poll_timeout(&waker).unwrap_or(Instant::NEVER));
            wait(&mut poll, &mut events, due.finite().map(|due| due - now()), Duration::ZERO);
        }
    }

    /// Deals the sockets that wait to the readers. Gives when to try again if the listener reports nothing.
    fn accept_waiting(&self, shared: &Shared) -> Instant {
        for _ in 0..ACCEPTED_AT_ONCE {
            match self.accept() {
                // A connection that cannot be set up is closed.
                Ok(socket) => socket.into_iter().for_each(|socket| shared.deal(socket)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Instant::NEVER,
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    if shared.monitor.may_log(now()) {
                        tracing::warn!(%error, "cannot accept a connection");
                    }
                    return now() + PAUSE;
                }
            }
        }
        Instant::ZERO
    }

    /// The outer error is the listener's, and the inner one the new socket's.
    fn accept(&self) -> io::Result<io::Result<Socket>> {
        match self {
            Self::None => Err(ErrorKind::WouldBlock.into()),
            Self::Tcp(listener) => listener.accept().map(|(stream, _)| {
                SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
                std::net::TcpStream::from(stream).into_socket()
            }),
            #[cfg(unix)]
            Self::Unix(listener, _) => listener.accept().map(|(stream, _)| stream.into_socket()),
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.waker.wake().expect("cannot wake the listener");
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.alarm.is_stopped.store(true, SeqCst);
        self.alarm.wake_by_ref();
        self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(unix)]
mod socket_file {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    use std::os::unix::net::UnixStream;
    use std::path::{Path, PathBuf};
    use std::{fs, io};

    use socket2::{Domain, SockAddr, Socket, Type};

    /// The file of a Unix socket. Dropping it removes that file, but none that has taken its place.
    pub(in crate::server) struct SocketFile {
        /// Absolute, since the process may change its directory.
        path: PathBuf,
        identity: Identity,
    }

    /// A socket file's device, inode and time of creation. A new file may be given a deleted one's inode.
    type Identity = (u64, u64, i64, i64);

    pub(super) fn bind(path: &str, backlog: i32) -> io::Result<(Socket, SocketFile)> {
        // A server that was killed has left its socket's file behind.
        if identity(path.as_ref()).is_ok()
            && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        let file = SocketFile { path: std::path::absolute(path)?, identity: identity(path.as_ref())? };
        socket.listen(backlog)?;
        Ok((socket, file))
    }

    fn identity(path: &Path) -> io::Result<Identity> {
        let file = fs::symlink_metadata(path)?;
        match file.file_type().is_socket() {
            true => Ok((file.dev(), file.ino(), file.mtime(), file.mtime_nsec())),
            false => Err(io::Error::other("the socket's file has been replaced")),
        }
    }

    impl Drop for SocketFile {
        fn drop(&mut self) {
            if identity(&self.path).is_ok_and(|found| found == self.identity) {
                // A file that stays is removed by the next server on this path.
                let _ = fs::remove_file(&self.path);
            }
        }
    }
}
