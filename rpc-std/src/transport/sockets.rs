//! TCP and Unix sockets as transports.

use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use mio::net::TcpStream;
#[cfg(unix)]
use mio::net::UnixStream;
use rpc_sans_io::transport::Address;
use rustix::net::RecvFlags;
use socket2::SockRef;

use super::{IntoSocket, Registration, Socket, Transport};
use crate::line::port::Port;

/// A write to a closed connection must not kill a program that has restored SIGPIPE's default.
#[cfg(target_os = "linux")]
const NO_SIGNAL: i32 = rustix::net::SendFlags::NOSIGNAL.bits() as i32;
#[cfg(not(target_os = "linux"))]
const NO_SIGNAL: i32 = 0;

impl Socket {
    /// Starts to connect.
    pub(crate) fn connect(address: &Address) -> io::Result<Self> {
        match address {
            Address::Ip(address) => tune(TcpStream::connect(*address)?, *address),
            #[cfg(unix)]
            Address::Unix(path) => UnixStream::connect(path)?.into_socket(),
            Address::Serial { path, baud } => Port::open(path, *baud)?.into_socket(),
            _ => Err(io::Error::new(io::ErrorKind::Unsupported, "this build cannot open such an address")),
        }
    }
}

impl IntoSocket for std::net::TcpStream {
    fn into_socket(self) -> io::Result<Socket> {
        let peer = self.peer_addr()?;
        self.set_nonblocking(true)?;
        tune(TcpStream::from_std(self), peer)
    }
}

#[cfg(unix)]
impl IntoSocket for std::os::unix::net::UnixStream {
    fn into_socket(self) -> io::Result<Socket> {
        self.set_nonblocking(true)?;
        UnixStream::from_std(self).into_socket()
    }
}

fn tune(stream: TcpStream, peer: SocketAddr) -> io::Result<Socket> {
    // Loopback has no congestion, and BBR's pacing there costs a third of the speed of long messages.
    // Any user may choose Reno, and the connection works without it.
    if Address::Ip(peer).is_local() {
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&stream).set_tcp_congestion(b"reno");
    }
    stream.set_nodelay(true)?;
    Tcp { stream, peer }.into_socket()
}

/// It keeps its peer's address, which the system no longer gives once the connection has been reset.
struct Tcp {
    stream: TcpStream,
    peer: SocketAddr,
}

/// The methods that both kinds of socket have alike. `$stream` gives the mio stream of `$this`.
macro_rules! socket_methods {
    ($this:ident => $stream:expr) => {
        fn register(&mut self, registration: &Registration<'_>) -> io::Result<()> {
            let $this = self;
            registration.watch(&mut $stream)
        }

        fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
            let $this = self;
            $stream.try_io(|| {
                Ok(rustix::net::recv(&$stream, rustix::buffer::spare_capacity(buffer), RecvFlags::empty())?.0)
            })
        }

        fn write(&self, chunks: &[IoSlice<'_>]) -> io::Result<usize> {
            let $this = self;
            $stream.try_io(|| match chunks {
                [only] => SockRef::from(&$stream).send_with_flags(only, NO_SIGNAL),
                several => SockRef::from(&$stream).send_vectored_with_flags(several, NO_SIGNAL),
            })
        }

        fn end_output(&self) {
            let $this = self;
            // It fails only if the connection has ended already.
            let _ = $stream.shutdown(Shutdown::Write);
        }

        fn is_connected(&self) -> io::Result<bool> {
            let $this = self;
            $stream.take_error()?.map_or_else(|| Ok($stream.peer_addr().is_ok()), Err)
        }

        /// Windows reports new bytes only after a read has found none.
        fn reports_after_short_read(&self) -> bool {
            !cfg!(windows)
        }
    };
}

impl Transport for Tcp {
    socket_methods!(this => this.stream);

    fn reset_on_close(&self) {
        // It fails only if the connection has ended already.
        let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
    }

    fn peer(&self) -> Option<SocketAddr> {
        Some(self.peer)
    }
}

#[cfg(unix)]
impl Transport for UnixStream {
    socket_methods!(this => *this);
}
