//! A host's end of a serial line to a device.
//!
//! To call a device, give a [`Client`](crate::Client) its port's name (feature `serial`), or any byte
//! stream through [`Builder::connect_stream`](crate::Builder::connect_stream). To be called by one,
//! [`serve`] it. `docs/embedding.md` is the guide.

pub(crate) mod bridge;
pub(crate) mod port;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

use rpc_sans_io::driver::Server;
pub use rpc_sans_io::driver::{ServiceList, Services};

/// The size of each of a host server's two buffers.
const BUFFER: usize = 16 << 10;

/// Serves the device at the far end of a blocking stream, on this thread, until the stream ends or fails.
///
/// Calls run one at a time, and a frame may be nearly 16 KiB long. The device may restart at any moment.
pub fn serve<const STREAMS: usize>(
    stream: impl Read + Write,
    mut services: Services<STREAMS, impl ServiceList>,
) -> io::Result<()> {
    let mut server = Server::<BUFFER>::new(getrandom::u64().map_err(io::Error::other)?);
    let mut port = Buffered(BufReader::new(stream));
    loop {
        if !server.poll(&mut port, &mut services)? && patiently(|| port.0.fill_buf().map(<[u8]>::is_empty))? {
            return Ok(());
        }
    }
}

/// Opens a serial port for [`serve`]. `address` is as for a client: `/dev/ttyACM0`, or `COM3@9600`.
#[cfg(feature = "serial")]
pub fn open(address: &str) -> io::Result<impl Read + Write + Send + use<>> {
    let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidInput, cause);
    match address.parse().map_err(|error| invalid(format!("{error}")))? {
        crate::Address::Serial { path, baud } => {
            mio_serial::new(&path, baud).timeout(Duration::from_secs(3600)).open().map_err(|error| {
                let error = io::Error::from(error);
                io::Error::new(error.kind(), format!("{path}: {error}"))
            })
        }
        other => Err(invalid(format!("{other} is not a serial port: write serial:PATH"))),
    }
}

/// Repeats a blocking operation through its stream's own time-outs.
fn patiently<T>(mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    loop {
        match operation() {
            // A stream whose time-out is zero must not keep a processor busy.
            Err(error) if matches!(error.kind(), Interrupted | TimedOut | WouldBlock) => {
                std::thread::sleep(Duration::from_millis(1))
            }
            result => return result,
        }
    }
}

/// A stream that is ready while its buffer holds bytes.
struct Buffered<S>(BufReader<S>);

impl<S> embedded_io::ErrorType for Buffered<S> {
    type Error = io::Error;
}

impl<S: Read> embedded_io::ReadReady for Buffered<S> {
    fn read_ready(&mut self) -> io::Result<bool> {
        Ok(!self.0.buffer().is_empty())
    }
}

impl<S: Read> embedded_io::Read for Buffered<S> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl<S: Write> embedded_io::Write for Buffered<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match patiently(|| self.0.get_mut().write(bytes))? {
            0 => Err(io::ErrorKind::WriteZero.into()),
            count => Ok(count),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        patiently(|| self.0.get_mut().flush())
    }
}
