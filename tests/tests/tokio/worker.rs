//! A service whose handlers need a tokio runtime, and the runtimes.

use std::sync::Arc;
use std::time::Duration;

use rpc_smol::{Context, RemoteError, Server, ServerBuilder, Stream, service};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::time::sleep;

const MOMENT: Duration = Duration::from_millis(1);

#[service]
pub(crate) trait Worker {
    /// Passes `text` through a timer, a file, a socket and a task, and adds the caller's name.
    fn relay(&self, context: &Context, text: &str) -> Result<String, RemoteError>;
    /// The numbers below `end`, with a timer before each.
    fn ticks(&self, end: u32) -> impl Iterator<Item = Result<u32, RemoteError>>;
    /// Waits for the gate, and then for a timer.
    fn hold(&self) -> Result<(), RemoteError>;
}

#[service]
pub(crate) trait Plain {
    fn echo(&self, bytes: Vec<u8>) -> Result<Vec<u8>, RemoteError>;
    fn never(&self) -> Result<(), RemoteError>;
}

#[derive(Clone)]
pub(crate) struct Handler {
    /// Gets a permit when a `hold` starts.
    pub(crate) started: Arc<Semaphore>,
    /// It opens by closing.
    pub(crate) gate: Arc<Semaphore>,
}

impl Handler {
    pub(crate) fn new() -> Self {
        Self { started: Semaphore::new(0).into(), gate: Semaphore::new(0).into() }
    }

    /// A server with its async handlers, and one with its blocking ones.
    pub(crate) fn builders(&self) -> [ServerBuilder; 2] {
        [
            Server::builder().async_service(AsyncWorkerService(self.clone())),
            Server::builder().service(WorkerService(self.clone())),
        ]
    }
}

impl AsyncWorker for Handler {
    async fn relay(&self, context: &Context<'_>, text: &str) -> Result<String, RemoteError> {
        sleep(MOMENT).await;
        let file = tempfile::NamedTempFile::new()?;
        tokio::fs::write(&file, text).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut sender = TcpStream::connect(listener.local_addr()?).await?;
        tokio::spawn(async move { sender.write_all(&tokio::fs::read(file).await?).await });
        let mut relayed = String::new();
        listener.accept().await?.0.read_to_string(&mut relayed).await?;
        Ok(format!("{text} {relayed} {}", context.user().claimed_name().unwrap_or_default()))
    }

    fn ticks(&self, end: u32) -> impl Stream<Item = Result<u32, RemoteError>> {
        use smol::stream::StreamExt;
        Box::pin(smol::stream::iter(0..end).then(|tick| async move {
            sleep(MOMENT).await;
            Ok(tick)
        }))
    }

    async fn hold(&self) -> Result<(), RemoteError> {
        self.started.add_permits(1);
        let _ = self.gate.acquire().await;
        sleep(MOMENT).await;
        Ok(())
    }
}

impl Worker for Handler {
    fn relay(&self, context: &Context, text: &str) -> Result<String, RemoteError> {
        Handle::current().block_on(AsyncWorker::relay(self, context, text))
    }

    fn ticks(&self, end: u32) -> impl Iterator<Item = Result<u32, RemoteError>> {
        (0..end).inspect(|_| Handle::current().block_on(sleep(MOMENT))).map(Ok)
    }

    fn hold(&self) -> Result<(), RemoteError> {
        Handle::current().block_on(AsyncWorker::hold(self))
    }
}

impl AsyncPlain for Handler {
    async fn echo(&self, bytes: Vec<u8>) -> Result<Vec<u8>, RemoteError> {
        Ok(bytes)
    }

    async fn never(&self) -> Result<(), RemoteError> {
        std::future::pending().await
    }
}

/// A server that needs no runtime, and does not wait for its calls when it is dropped.
pub(crate) fn plain_server() -> Server {
    let builder = Server::builder().async_service(AsyncPlainService(Handler::new()));
    builder.grace(Duration::ZERO).bind("127.0.0.1:0").unwrap()
}

pub(crate) fn runtimes() -> [Runtime; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()]
        .map(|mut builder| builder.worker_threads(2).enable_all().build().unwrap())
}
