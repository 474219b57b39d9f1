//! A non-blocking serial port, or what stands for one, as the client's engine uses it.

use std::io::{self, IoSlice, Read, Write};
use std::sync::Arc;

use mio::event::Source;
use parking_lot::Mutex;

use crate::transport::{Registration, Transport};

/// A clone is the same port, so one that cannot be opened again can outlive a link.
#[derive(Clone)]
pub(crate) struct Port(Arc<Mutex<Inner<dyn Duplex>>>);

struct Inner<D: ?Sized> {
    is_registered: bool,
    duplex: D,
}

pub(super) trait Duplex: Read + Write + Send + 'static {
    fn source(&mut self) -> &mut dyn Source;
}

#[cfg(feature = "serial")]
impl Duplex for mio_serial::SerialStream {
    fn source(&mut self) -> &mut dyn Source {
        self
    }
}

impl Port {
    pub(super) fn new(duplex: impl Duplex) -> Self {
        Self(Arc::new(Mutex::new(Inner { is_registered: false, duplex })))
    }

    /// Opens a serial port for this process alone: raw, 8N1, with no flow control.
    #[cfg(feature = "serial")]
    pub(crate) fn open(path: &str, baud: u32) -> io::Result<Self> {
        Ok(Self::new(mio_serial::SerialStream::open(&mio_serial::new(path, baud))?))
    }

    #[cfg(not(feature = "serial"))]
    pub(crate) fn open(_: &str, _: u32) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "a serial port needs rpc-std's feature `serial`"))
    }
}

impl Transport for Port {
    fn register(&mut self, registration: &Registration<'_>) -> io::Result<()> {
        let inner = &mut *self.0.lock();
        match std::mem::replace(&mut inner.is_registered, true) {
            false => registration.watch(inner.duplex.source()),
            true => registration.watch_again(inner.duplex.source()),
        }
    }

    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let mut chunk = [0; 4096];
        let count = self.0.lock().duplex.read(&mut chunk)?;
        buffer.extend_from_slice(&chunk[..count]);
        Ok(count)
    }

    fn write(&self, chunks: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.lock().duplex.write(&chunks[0])
    }
}

impl std::fmt::Debug for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Port")
    }
}
