//! A non-blocking connection of any kind.

use std::io::{self, IoSlice};
use std::time::Duration;

use mio::net::TcpStream;
#[cfg(unix)]
use mio::net::UnixStream;
use mio::{Events, Interest, Poll, Registry, Token};
use rpc_sans_io::transport::Address;
use rustix::net::RecvFlags;

use crate::clock;
use crate::line::port::Port;

const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);
/// How many pieces one write gathers.
const GATHERED: usize = 32;

/// A connection.
#[derive(Debug)]
pub enum Socket {
    /// TCP.
    Tcp(TcpStream),
    /// A Unix socket.
    #[cfg(unix)]
    Unix(UnixStream),
    /// A serial port, or a stream that stands for one.
    Line(Port),
}

/// What a read gave.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    /// How many bytes.
    pub count: usize,
    /// Whether more may be there. An end of stream may be there in any case.
    pub may_have_more: bool,
}

macro_rules! each {
    ($socket:expr, $stream:ident => $action:expr, $port:pat => $on_line:expr) => {
        match $socket {
            Socket::Tcp($stream) => $action,
            #[cfg(unix)]
            Socket::Unix($stream) => $action,
            Socket::Line($port) => $on_line,
        }
    };
}

impl Socket {
    /// Starts to connect.
    pub(crate) fn connect(address: &Address) -> io::Result<Self> {
        match address {
            Address::Ip(address) => Self::tcp(TcpStream::connect(*address)?, *address),
            #[cfg(unix)]
            Address::Unix(path) => UnixStream::connect(path).map(Self::Unix),
            Address::Serial { path, baud } => Port::open(path, *baud).map(Self::Line),
            _ => Err(io::Error::new(io::ErrorKind::Unsupported, "this build cannot open such an address")),
        }
    }

    /// Sets a TCP connection up.
    pub fn tcp(stream: TcpStream, peer: std::net::SocketAddr) -> io::Result<Self> {
        // Loopback has no congestion, and BBR's pacing there costs a third of the speed of long messages.
        // Any user may choose Reno, and the connection works without it.
        if Address::Ip(peer).is_local() {
            #[cfg(target_os = "linux")]
            let _ = socket2::SockRef::from(&stream).set_tcp_congestion(b"reno");
        }
        stream.set_nodelay(true).map(|()| Self::Tcp(stream))
    }

    /// Asks for an event each time that it becomes readable or writable.
    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        each!(self, stream => registry.register(stream, token, INTEREST), port => port.register(registry, token, INTEREST))
    }

    /// Whether connecting has succeeded yet.
    pub(crate) fn is_connected(&self) -> io::Result<bool> {
        each!(self, stream => match stream.take_error()? {
            Some(error) => Err(error),
            None => Ok(stream.peer_addr().is_ok()),
        }, _ => Ok(true))
    }

    /// Reads into the spare capacity of `buffer`. The end of the stream is an error.
    pub fn read(&self, buffer: &mut Vec<u8>) -> io::Result<Received> {
        let read = each!(self, stream => stream.try_io(|| {
            Ok(rustix::net::recv(stream, rustix::buffer::spare_capacity(buffer), RecvFlags::empty())?.0)
        }), port => port.read(buffer));
        match read {
            Ok(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed the connection")),
            // Windows and terminals report new bytes only after a read has found none.
            Ok(count) if matches!(self, Self::Line(_)) => Ok(Received { count, may_have_more: true }),
            Ok(count) => {
                Ok(Received { count, may_have_more: buffer.len() == buffer.capacity() || cfg!(windows) })
            }
            Err(error) if is_passing(&error) => {
                Ok(Received { count: 0, may_have_more: error.kind() == io::ErrorKind::Interrupted })
            }
            Err(error) => Err(error),
        }
    }

    /// Writes as much of `chunks` as there is room for. With none, an event will tell when there is.
    pub fn write<'a>(&self, chunks: impl Iterator<Item = &'a [u8]>) -> io::Result<usize> {
        let mut slices = [IoSlice::new(&[]); GATHERED];
        let count = slices.iter_mut().zip(chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count();
        let written = each!(self, stream => stream.try_io(|| {
            let socket = socket2::SockRef::from(stream);
            match &slices[..count] {
                [only] => socket.send_with_flags(only, NO_SIGNAL),
                several => socket.send_vectored_with_flags(several, NO_SIGNAL),
            }
        }), port => port.write(&slices[0]));
        written.or_else(|error| if error.kind() == io::ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
    }

    /// Ends the stream towards the peer, or both ways.
    pub fn shutdown(&self, how: std::net::Shutdown) {
        // It fails only if the connection has ended already.
        let _ = each!(self, stream => stream.shutdown(how), _ => Ok(()));
    }

    /// Waits up to `timeout` for events, and for up to `spin` of that without sleeping.
    pub fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>, spin: Duration) {
        let mut once = |timeout| {
            if let Err(error) = poll.poll(events, timeout) {
                assert!(is_passing(&error), "cannot poll sockets: {error}");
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
}

/// A write to a closed connection must not kill a program that has restored SIGPIPE's default.
#[cfg(target_os = "linux")]
const NO_SIGNAL: i32 = rustix::net::SendFlags::NOSIGNAL.bits() as i32;
#[cfg(not(target_os = "linux"))]
const NO_SIGNAL: i32 = 0;

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
