//! volo-thrift with the framed codec and no timeouts, multiplexed or ping-pong.

use std::net::SocketAddr;
use std::process::ExitCode;

use bytes::Bytes;
use harness::on_tokio::{self, Peer};
use harness::{Result, Setup};
use tokio::net::TcpListener;
use volo::net::incoming::DefaultIncoming;
use volo_thrift::ServerError;
use volo_thrift::codec::DefaultMakeCodec;

use volo_gen::echo::{Echo, EchoClient, EchoClientBuilder, EchoServer};

include!(concat!(env!("OUT_DIR"), "/volo_gen.rs"));

fn main() -> ExitCode {
    on_tokio::main::<Client>()
}

struct Handler;

impl Echo for Handler {
    async fn echo(&self, body: Bytes) -> std::result::Result<Bytes, ServerError> {
        Ok(body)
    }
}

#[derive(Clone)]
struct Client(EchoClient);

impl Peer for Client {
    async fn serve(setup: &Setup, listener: TcpListener) -> Result {
        EchoServer::new(Handler)
            .make_codec(DefaultMakeCodec::framed())
            .multiplex(multiplex(setup))
            .run(DefaultIncoming::from(listener))
            .await
    }

    async fn connect(setup: &Setup, address: SocketAddr) -> Result<Self> {
        let builder = EchoClientBuilder::new("echo")
            .address(address)
            .make_codec(DefaultMakeCodec::framed())
            .multiplex(multiplex(setup))
            .rpc_timeout(None)
            .read_write_timeout(None)
            .disable_timeout_layer();
        Ok(Self(builder.build()))
    }

    async fn echo(&mut self, request: Bytes) -> Result<Bytes> {
        loop {
            match self.0.echo(request.clone()).await {
                // On several threads the pool now and then drops a waiter, whose call was not sent.
                Err(error) if error.to_string().contains("wait a idle connection") => {}
                reply => return Ok(reply?),
            }
        }
    }
}

/// Otherwise ping-pong, which takes a pooled connection for each call in flight.
fn multiplex(setup: &Setup) -> bool {
    setup.variant.contains("multiplex")
}
