//! A server whose one client reaches it through memory.

use std::io::{self, ErrorKind, IoSlice};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use rpc_std::adapter::Mode;
use rpc_std::transport::{Registration, Transport};
use rpc_std::{Address, Builder, Client, ClientOf};

use super::{Server, ServerBuilder};
use crate::AsyncClient;

/// What errors call the server. It is a local address, to which a client sends a bearer token without TLS.
const ADDRESS: &str = "unix:(in-process)";
/// The bytes that may be on their way in each direction. A writer then waits, as it does for a socket.
const CAPACITY: usize = 64 << 10;

impl ServerBuilder {
    /// Starts the server with no socket, and gives a blocking client of it, as for a unit test or a mock. Calls
    /// are encoded, queued and intercepted as over a network.
    ///
    /// The server shuts down in the background when the client's last handle is dropped.
    pub fn into_client(self) -> io::Result<Client> {
        self.into_client_with(Client::builder())
    }

    /// Like [`into_client`](Self::into_client), for async code.
    pub fn into_async_client(self) -> io::Result<AsyncClient> {
        self.into_client_with(AsyncClient::builder())
    }

    /// Like [`into_client`](Self::into_client), for either kind of client and with its settings, such as the user,
    /// the wire or credentials. Any `dial` of theirs is replaced.
    pub fn into_client_with<M: Mode>(self, client: Builder<M>) -> io::Result<ClientOf<M>> {
        let server = OwnServer(self.start()?);
        let client = client.dial(move |_: &Address| server.connect());
        client.connect(ADDRESS).map_err(|error| io::Error::new(ErrorKind::InvalidInput, error))
    }
}

/// A server that its client owns.
struct OwnServer(Server);

impl OwnServer {
    fn connect(&self) -> io::Result<MemoryStream> {
        let ((requests, to_server), (replies, to_client)) = (piper::pipe(CAPACITY), piper::pipe(CAPACITY));
        self.0.adopt(MemoryStream::new(requests, to_client))?;
        Ok(MemoryStream::new(replies, to_server))
    }
}

/// It must not wait: an async client may be dropped on the reactor's thread, which the last calls may need.
impl Drop for OwnServer {
    fn drop(&mut self) {
        // A failure has been logged, and the server's threads then end by themselves.
        let _ = self.0.shared.join_aside(self.0.stop());
    }
}

/// One end of a connection.
struct MemoryStream {
    input: Mutex<piper::Reader>,
    /// `None` once the output has been ended.
    output: Mutex<Option<piper::Writer>>,
    /// A pipe keeps it whenever it makes a read or a write wait, and wakes it when that can go on.
    waker: Waker,
}

impl MemoryStream {
    fn new(input: piper::Reader, output: piper::Writer) -> Self {
        Self { input: input.into(), output: Some(output).into(), waker: Waker::noop().clone() }
    }
}

impl Transport for MemoryStream {
    fn register(&mut self, registration: &Registration<'_>) -> io::Result<()> {
        self.waker = registration.waker();
        Ok(())
    }

    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let mut input = self.input.lock();
        if input.poll(&mut Context::from_waker(&self.waker)).is_pending() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let count = input.peek_buf().len().min(buffer.capacity() - buffer.len());
        buffer.extend_from_slice(&input.peek_buf()[..count]);
        input.consume(count);
        Ok(count)
    }

    fn write(&self, chunks: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut output = self.output.lock();
        let output = output.as_mut().ok_or(ErrorKind::BrokenPipe)?;
        match output.poll(&mut Context::from_waker(&self.waker)) {
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
            Poll::Ready(false) => Err(ErrorKind::BrokenPipe.into()),
            Poll::Ready(true) => {
                let bytes = chunks.iter().find(|chunk| !chunk.is_empty()).map_or(&[][..], |chunk| chunk);
                let room = output.write_buf(bytes.len());
                let count = room.len();
                room.copy_from_slice(&bytes[..count]);
                output.produced(count);
                Ok(count)
            }
        }
    }

    fn end_output(&self) {
        *self.output.lock() = None;
    }
}
