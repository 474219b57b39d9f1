//! tarpc with bincode, bytes sent as bytes, raised limits, and handlers polled inline.

use std::net::SocketAddr;
use std::process::ExitCode;

use bytes::Bytes;
use futures::StreamExt;
use harness::on_tokio::{self, Peer};
use harness::{Result, Setup};
use tarpc::serde_transport::Transport;
use tarpc::server::Channel;
use tarpc::tokio_serde::formats::Bincode;
use tarpc::{client, context, server};
use tokio::net::{TcpListener, TcpStream};

/// Above what any workload keeps in flight.
const QUEUE: usize = 4096;

fn main() -> ExitCode {
    on_tokio::main::<EchoClient>()
}

#[tarpc::service]
trait Echo {
    async fn echo(body: Bytes) -> Bytes;
}

#[derive(Clone)]
struct Handler;

impl Echo for Handler {
    async fn echo(self, _: context::Context, body: Bytes) -> Bytes {
        body
    }
}

impl Peer for EchoClient {
    async fn serve(_: &Setup, listener: TcpListener) -> Result {
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            let config = server::Config { pending_response_buffer: QUEUE };
            let channel = config.channel(Transport::from((stream, Bincode::default())));
            tokio::spawn(channel.execute(Handler.serve()).for_each(|call| call));
        }
    }

    async fn connect(_: &Setup, address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut config = client::Config::default();
        config.max_in_flight_requests = QUEUE;
        config.pending_request_buffer = QUEUE;
        Ok(Self::new(config, Transport::from((stream, Bincode::default()))).spawn())
    }

    async fn echo(&mut self, request: Bytes) -> Result<Bytes> {
        Ok(EchoClient::echo(self, context::current(), request).await?)
    }
}
