//! The server's process.

use std::io::Read;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use rpc_smol::writable::Text;
use rpc_smol::{RemoteError, Reply, Server, service};

const WORK: Duration = Duration::from_millis(2);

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
        Kind::Blocking => Server::builder().service(StressService(Handler(sender))),
        Kind::Async => Server::builder().async_service(AsyncStressService(Handler(sender))),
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
}
