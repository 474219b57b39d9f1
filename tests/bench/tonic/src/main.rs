//! tonic with large windows, `Bytes` bodies and no router; TLS by rustls and ring.

use std::fs;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::stream;
use harness::on_tokio::{self, Peer};
use harness::{Lane, Result, Setup, Tls};
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status, Streaming};

use proto::echo_client::EchoClient;
use proto::echo_server::{Echo, EchoServer};
use proto::{Payload, Total};

mod proto {
    tonic::include_proto!("echo");
}

const WINDOW: u32 = 16 << 20;
/// Lets the largest body travel as one HTTP/2 frame.
const FRAME: u32 = 2 << 20;

fn main() -> ExitCode {
    on_tokio::main::<Client>()
}

struct Handler;

type Reply<T> = std::result::Result<T, Status>;

#[tonic::async_trait]
impl Echo for Handler {
    type RepeatStream = stream::Repeat<Reply<Payload>>;
    type RelayStream = Streaming<Payload>;

    async fn echo(&self, request: Request<Payload>) -> Reply<Response<Payload>> {
        Ok(Response::new(request.into_inner()))
    }

    async fn repeat(&self, request: Request<Payload>) -> Reply<Response<Self::RepeatStream>> {
        Ok(Response::new(stream::repeat(Ok(request.into_inner()))))
    }

    async fn store(&self, request: Request<Streaming<Payload>>) -> Reply<Response<Total>> {
        let (mut items, mut bytes) = (request.into_inner(), 0);
        while let Some(item) = items.message().await? {
            bytes += item.body.len() as u64;
        }
        Ok(Response::new(Total { bytes }))
    }

    async fn relay(&self, request: Request<Streaming<Payload>>) -> Reply<Response<Self::RelayStream>> {
        Ok(Response::new(request.into_inner()))
    }
}

#[derive(Clone)]
struct Client(EchoClient<Channel>);

impl Peer for Client {
    async fn serve(setup: &Setup, listener: TcpListener) -> Result {
        let mut server = Server::builder()
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(frame_size(setup));
        if let Some(tls) = &setup.tls {
            let identity = Identity::from_pem(fs::read(tls.certificate())?, fs::read(tls.key())?);
            server = server.tls_config(ServerTlsConfig::new().identity(identity))?;
        }
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        Ok(server.serve_with_incoming(EchoServer::new(Handler), incoming).await?)
    }

    async fn connect(setup: &Setup, address: SocketAddr) -> Result<Self> {
        let scheme = if setup.tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))?
            .tcp_nodelay(true)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(frame_size(setup));
        if let Some(tls) = &setup.tls {
            let root = Certificate::from_pem(fs::read(tls.certificate())?);
            let config = ClientTlsConfig::new().ca_certificate(root).domain_name(Tls::NAME);
            endpoint = endpoint.tls_config(config)?;
        }
        Ok(Self(EchoClient::new(endpoint.connect().await?)))
    }

    async fn echo(&mut self, body: Bytes) -> Result<Bytes> {
        Ok(self.0.echo(Payload { body }).await?.into_inner().body)
    }

    async fn stream(mut self, lane: Lane) -> Result {
        let body = lane.request().clone();
        read(self.0.repeat(Payload { body }).await?.into_inner(), lane).await
    }

    async fn upload(mut self, mut lane: Lane) -> Result {
        let sent = Arc::new(AtomicU64::new(0));
        let counted = sent.clone();
        let items = std::iter::from_fn(move || {
            lane.count();
            let body = lane.start().then(|| lane.request().clone())?;
            counted.fetch_add(body.len() as u64, Relaxed);
            Some(Payload { body })
        });
        let total = self.0.store(stream::iter(items)).await?.into_inner().bytes;
        if total == sent.load(Relaxed) { Ok(()) } else { Err("a part of the upload is missing".into()) }
    }

    async fn two_way(mut self, lane: Lane) -> Result {
        let body = lane.request().clone();
        read(self.0.relay(stream::repeat(Payload { body })).await?.into_inner(), lane).await
    }
}

async fn read(mut items: Streaming<Payload>, mut lane: Lane) -> Result {
    while lane.start() {
        lane.finish(&items.message().await?.ok_or("the stream ended")?.body)?;
    }
    Ok(())
}

fn frame_size(setup: &Setup) -> Option<u32> {
    setup.variant.contains("large-frames").then_some(FRAME)
}
