//! Makes a blocking stream look like a port that can be polled: two threads copy it to and from a socket.

use std::io::{self, Read, Write};
use std::net::Shutdown;
#[cfg(not(unix))]
use std::net::TcpStream as Far;
#[cfg(unix)]
use std::os::unix::net::UnixStream as Far;
use std::sync::{Arc, OnceLock, Weak};

use mio::event::Source;
#[cfg(not(unix))]
use mio::net::TcpStream as Near;
#[cfg(unix)]
use mio::net::UnixStream as Near;
use socket2::SockRef;

use super::patiently;
use super::port::{Duplex, Port};

/// About what a serial driver holds. Calls behind it stay in the client, which can still withdraw them.
const IN_TRANSIT: usize = 4096;

/// Why the stream ended. The threads hold it weakly, and so learn that the client is gone.
type Cause = OnceLock<String>;

pub(crate) fn bridge(
    reader: impl Read + Send + 'static,
    writer: impl Write + Send + 'static,
) -> io::Result<Port> {
    let (near, far) = pair()?;
    near.set_nonblocking(true)?;
    SockRef::from(&near).set_send_buffer_size(IN_TRANSIT)?;
    let cause = Arc::new(Cause::new());
    spawn("trunkline-reader", reader, far.try_clone()?, far.try_clone()?, Arc::downgrade(&cause))?;
    spawn("trunkline-writer", far.try_clone()?, writer, far, Arc::downgrade(&cause))?;
    Ok(Port::new(Bridge { socket: Near::from_std(near), cause }))
}

fn spawn(
    name: &str,
    from: impl Read + Send + 'static,
    to: impl Write + Send + 'static,
    far: Far,
    cause: Weak<Cause>,
) -> io::Result<()> {
    let run = move || {
        if let (Err(error), Some(cause)) = (copy(from, to, &cause), cause.upgrade()) {
            cause.get_or_init(|| error.to_string());
        }
        // It fails only if the other thread or the client has done this already.
        let _ = far.shutdown(Shutdown::Both);
    };
    std::thread::Builder::new().name(name.into()).spawn(run).map(drop)
}

/// Copies until an error, flushing each piece: a USB port holds a full packet back until then.
fn copy(mut from: impl Read, mut to: impl Write, client: &Weak<Cause>) -> io::Result<()> {
    let mut chunk = [0; IN_TRANSIT];
    // What a dropped client has sent still goes out, but the next time-out is the last.
    let give_up = |error| if client.strong_count() > 0 { error } else { io::ErrorKind::BrokenPipe.into() };
    loop {
        let count = patiently(|| from.read(&mut chunk).map_err(give_up))?;
        if count == 0 {
            return Err(io::Error::other("the stream has ended"));
        }
        let mut rest = &chunk[..count];
        while !rest.is_empty() {
            match patiently(|| to.write(rest).map_err(give_up))? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => rest = &rest[count..],
            }
        }
        patiently(|| to.flush().map_err(give_up))?;
    }
}

#[cfg(unix)]
fn pair() -> io::Result<(Far, Far)> {
    Far::pair()
}

#[cfg(not(unix))]
fn pair() -> io::Result<(Far, Far)> {
    let listener = std::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0))?;
    let near = Far::connect(listener.local_addr()?)?;
    let (far, peer) = listener.accept()?;
    if peer != near.local_addr()? {
        return Err(io::Error::other("another program connected to the bridge's socket"));
    }
    near.set_nodelay(true).and(far.set_nodelay(true)).map(|()| (near, far))
}

struct Bridge {
    socket: Near,
    cause: Arc<Cause>,
}

impl Bridge {
    /// Puts the stream's own error in place of the socket's end.
    fn explain(&self, moved: io::Result<usize>) -> io::Result<usize> {
        match (&moved, self.cause.get()) {
            (Ok(0) | Err(_), Some(cause)) => Err(io::Error::other(cause.clone())),
            _ => moved,
        }
    }
}

impl Read for Bridge {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.explain((&self.socket).read(bytes))
    }
}

impl Write for Bridge {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.explain((&self.socket).write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Duplex for Bridge {
    fn source(&mut self) -> &mut dyn Source {
        &mut self.socket
    }
}
