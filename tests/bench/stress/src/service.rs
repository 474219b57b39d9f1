//! The server's process.

use std::io::Read;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use rpc_smol::writable::Text;
use rpc_smol::{AsyncUpload, RemoteError, Reply, Server, Stream, Upload, service};
use smol::stream::StreamExt;

/// The length of each item of a download or an upload.
pub const CHUNK: usize = 64 << 10;
const WORK: Duration = Duration::from_millis(2);

static COUNTED: AtomicI32 = AtomicI32::new(0);

type Bytes = Result<Text, RemoteError>;

#[service(name = "Stress", version = 1, wires(native, writable))]
pub trait Stress {
    fn echo(&self, data: Text) -> Result<Text, RemoteError>;
    fn blob(&self, len: i32) -> Result<Text, RemoteError>;
    /// Gives `data` padded to `len`, from another thread or after a wait.
    #[deferred]
    fn pad(&self, data: Text, len: i32) -> Result<Text, RemoteError>;
    /// Takes 2 ms.
    fn work(&self) -> Result<i32, RemoteError>;
    /// Never answers, and never asks whether its caller has left.
    #[deferred]
    fn poll(&self) -> Result<i32, RemoteError>;
    /// How many polls have started, and one-way calls have ended.
    fn counted(&self) -> Result<i32, RemoteError>;
    /// Gives the length of `data`.
    fn upload(&self, data: Text) -> Result<i32, RemoteError>;
}

/// What only the native wire has.
#[service]
pub trait Native {
    /// Computes for 1 ms an item, without end.
    fn compute(&self) -> impl Iterator<Item = Result<u32, u32>>;
    /// Takes longer than sending it does.
    #[one_way]
    fn note(&self);
    fn download(&self, chunks: usize) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>>;
    /// Gives how many bytes have come.
    fn store(&self, chunks: Upload<Vec<u8>>) -> Result<usize, RemoteError>;
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Kind {
    Blocking,
    Async,
}

/// Prints its address, and serves until its input ends.
pub fn serve(kind: Kind, handlers: Option<usize>) -> crate::Result<()> {
    let (sender, deferred) = channel::<Box<dyn FnOnce() + Send>>();
    std::thread::spawn(move || deferred.into_iter().for_each(|answer| answer()));
    let builder = match kind {
        Kind::Blocking => {
            Server::builder().service(StressService(Handler(sender))).service(NativeService(NativeHandler))
        }
        Kind::Async => Server::builder()
            .async_service(AsyncStressService(Handler(sender)))
            .async_service(AsyncNativeService(NativeHandler)),
    };
    let server =
        handlers.into_iter().fold(builder, |builder, count| builder.handlers(count)).bind("127.0.0.1:0")?;
    println!("{}", server.local_addr());
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}

pub fn bytes(len: usize) -> Text {
    Text("x".repeat(len))
}

fn padded(mut data: Text, len: i32) -> Bytes {
    let len = usize::try_from(len).map_err(RemoteError::new)?;
    data.0 += &"x".repeat(len.saturating_sub(data.0.len()));
    Ok(data)
}

struct Handler(Sender<Box<dyn FnOnce() + Send>>);

impl Stress for Handler {
    fn echo(&self, data: Text) -> Bytes {
        Ok(data)
    }

    fn blob(&self, len: i32) -> Bytes {
        len.try_into().map(bytes).map_err(RemoteError::new)
    }

    fn pad(&self, data: Text, len: i32, reply: Reply<Text, RemoteError>) {
        self.0.send(Box::new(move || reply.send(padded(data, len)))).expect("the answering thread has ended");
    }

    fn work(&self) -> Result<i32, RemoteError> {
        std::thread::sleep(WORK);
        Ok(0)
    }

    fn poll(&self, reply: Reply<i32, RemoteError>) {
        COUNTED.fetch_add(1, Relaxed);
        std::mem::forget(reply);
    }

    fn counted(&self) -> Result<i32, RemoteError> {
        Ok(COUNTED.load(Relaxed))
    }

    fn upload(&self, data: Text) -> Result<i32, RemoteError> {
        data.0.len().try_into().map_err(RemoteError::new)
    }
}

impl AsyncStress for Handler {
    async fn echo(&self, data: Text) -> Bytes {
        Ok(data)
    }

    async fn blob(&self, len: i32) -> Bytes {
        len.try_into().map(bytes).map_err(RemoteError::new)
    }

    async fn pad(&self, data: Text, len: i32) -> Bytes {
        smol::Timer::after(WORK).await;
        padded(data, len)
    }

    async fn work(&self) -> Result<i32, RemoteError> {
        smol::Timer::after(WORK).await;
        Ok(0)
    }

    async fn poll(&self) -> Result<i32, RemoteError> {
        COUNTED.fetch_add(1, Relaxed);
        // A task that nothing can wake would be dropped.
        smol::Timer::after(Duration::from_secs(3_600)).await;
        Ok(0)
    }

    async fn counted(&self) -> Result<i32, RemoteError> {
        Stress::counted(self)
    }

    async fn upload(&self, data: Text) -> Result<i32, RemoteError> {
        Stress::upload(self, data)
    }
}

fn spin(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

struct NativeHandler;

impl Native for NativeHandler {
    fn compute(&self) -> impl Iterator<Item = Result<u32, u32>> {
        std::iter::repeat(Ok(0)).inspect(|_| spin(Duration::from_millis(1)))
    }

    fn note(&self) {
        spin(Duration::from_micros(3));
        COUNTED.fetch_add(1, Relaxed);
    }

    fn download(&self, chunks: usize) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>> {
        std::iter::repeat_n(Ok(vec![1; CHUNK]), chunks)
    }

    fn store(&self, chunks: Upload<Vec<u8>>) -> Result<usize, RemoteError> {
        chunks.map(|chunk| Ok(chunk?.len())).sum()
    }
}

impl AsyncNative for NativeHandler {
    fn compute(&self) -> impl Stream<Item = Result<u32, u32>> {
        smol::stream::iter(Native::compute(self))
    }

    async fn note(&self) {
        smol::Timer::after(WORK).await;
        Native::note(self);
    }

    fn download(&self, chunks: usize) -> impl Stream<Item = Result<Vec<u8>, RemoteError>> {
        smol::stream::iter(Native::download(self, chunks))
    }

    async fn store(&self, mut chunks: AsyncUpload<Vec<u8>>) -> Result<usize, RemoteError> {
        Ok(chunks.try_fold(0, |total, chunk| Ok(total + chunk.len())).await?)
    }
}
