//! What carries a connection's bytes: a socket, or anything else that implements [`Transport`].
//!
//! A client dials through one with [`Builder::dial`](crate::Builder::dial), and `rpc-smol`'s server adopts one
//! with `Server::adopt`.

mod sockets;

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::task::Waker;
use std::time::Duration;

pub use mio;
use mio::{Events, Interest, Poll, Registry, Token};

use crate::clock;

/// How many pieces one write gathers.
pub(crate) const GATHERED: usize = 32;

/// A reliable byte stream that never blocks. One thread may read while another writes.
pub trait Transport: Send + Sync + 'static {
    /// Arranges for a report whenever a read or a write that gave `WouldBlock` can go on.
    fn register(&mut self, registration: &Registration<'_>) -> io::Result<()>;

    /// Appends to `buffer`, within its spare capacity. Gives how many bytes: 0 at the end of the stream, and
    /// `WouldBlock` if there are none yet.
    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize>;

    /// Writes some of `chunks`, in order, or gives `WouldBlock`.
    fn write(&self, chunks: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Ends the stream towards the peer, who can still write.
    fn end_output(&self) {}

    /// Makes dropping it look to the peer like a broken connection, not like a clean end.
    fn reset_on_close(&self) {}

    /// The peer's IP address, if it has one. A server takes a transport with none for a local one.
    fn peer(&self) -> Option<SocketAddr> {
        None
    }

    /// Whether connecting has succeeded yet. It is asked again at each report.
    fn is_connected(&self) -> io::Result<bool> {
        Ok(true)
    }

    /// Whether more bytes are sure to be reported after a read that left spare capacity. That saves a read.
    fn reports_after_short_read(&self) -> bool {
        false
    }
}

/// The two ways in which a [`Transport`] can report that it is ready.
pub struct Registration<'a> {
    registry: &'a Registry,
    token: Token,
    waker: &'a dyn Fn() -> Waker,
}

impl<'a> Registration<'a> {
    /// For adapters: reports go to `registry` under `token`, or to what `waker` makes.
    pub fn new(registry: &'a Registry, token: Token, waker: &'a dyn Fn() -> Waker) -> Self {
        Self { registry, token, waker }
    }

    /// Has the system watch a descriptor.
    pub fn watch(&self, source: &mut (impl mio::event::Source + ?Sized)) -> io::Result<()> {
        self.registry.register(source, self.token, Interest::READABLE | Interest::WRITABLE)
    }

    /// A waker for the transport to wake by itself, from any thread and any number of times.
    pub fn waker(&self) -> Waker {
        (self.waker)()
    }

    /// Like [`watch`](Self::watch), for a descriptor that was watched for an earlier connection.
    pub(crate) fn watch_again(&self, source: &mut (impl mio::event::Source + ?Sized)) -> io::Result<()> {
        self.registry.reregister(source, self.token, Interest::READABLE | Interest::WRITABLE)
    }
}

impl std::fmt::Debug for Registration<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Registration").field(&self.token).finish()
    }
}

/// A [`Transport`], or one of `std`'s connected `TcpStream` and `UnixStream`.
pub trait IntoSocket {
    /// Sets it up.
    fn into_socket(self) -> io::Result<Socket>;
}

impl<T: Transport> IntoSocket for T {
    fn into_socket(self) -> io::Result<Socket> {
        Ok(Socket(Box::new(self)))
    }
}

/// Any [`Transport`], as adapters use it.
pub struct Socket(Box<dyn Transport>);

/// What a read gave.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    /// How many bytes.
    pub count: usize,
    /// Whether more may be there with no report. An end of stream may be there in any case.
    pub may_have_more: bool,
}

impl Socket {
    /// See [`Transport::register`].
    pub fn register(&mut self, registration: &Registration<'_>) -> io::Result<()> {
        self.0.register(registration)
    }

    /// Reads into the spare capacity of `buffer`. The end of the stream is an error.
    #[inline]
    pub fn read(&self, buffer: &mut Vec<u8>) -> io::Result<Received> {
        match self.0.read(buffer) {
            Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection")),
            Ok(count) => {
                let may_have_more = buffer.len() == buffer.capacity() || !self.0.reports_after_short_read();
                Ok(Received { count, may_have_more })
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Ok(Received { count: 0, may_have_more: false })
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                Ok(Received { count: 0, may_have_more: true })
            }
            Err(error) => Err(error),
        }
    }

    /// Writes as much of `chunks` as there is room for. After 0, a report will tell when there is.
    #[inline]
    pub fn write<'a>(&self, chunks: impl IntoIterator<Item = &'a [u8]>) -> io::Result<usize> {
        let mut slices = [IoSlice::new(&[]); GATHERED];
        let count = slices.iter_mut().zip(chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count();
        self.0.write(&slices[..count]).or_else(|error| match error.kind() {
            ErrorKind::WouldBlock => Ok(0),
            _ => Err(error),
        })
    }

    /// See [`Transport::end_output`].
    pub fn end_output(&self) {
        self.0.end_output();
    }

    /// See [`Transport::reset_on_close`].
    pub fn reset_on_close(&self) {
        self.0.reset_on_close();
    }

    /// See [`Transport::peer`].
    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer()
    }

    pub(crate) fn is_connected(&self) -> io::Result<bool> {
        self.0.is_connected()
    }
}

impl std::fmt::Debug for Socket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Socket").field(&self.peer()).finish()
    }
}

/// For adapters: waits up to `timeout` for events, and for up to `spin` of that without sleeping.
pub fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>, spin: Duration) {
    let mut once = |timeout| {
        if let Err(error) = poll.poll(events, timeout) {
            assert!(error.kind() == ErrorKind::Interrupted, "cannot poll sockets: {error}");
        }
        !events.is_empty()
    };
    if !spin.is_zero() {
        let until = clock::now() + timeout.map_or(spin, |timeout| timeout.min(spin));
        while clock::now() < until {
            if once(Some(Duration::ZERO)) {
                return;
            }
            std::thread::yield_now();
        }
    }
    once(timeout);
}
