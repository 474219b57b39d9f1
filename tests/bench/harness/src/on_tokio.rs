//! The part that the tokio peers share: the choice of runtime, the listener and the callers.

use std::net::SocketAddr;
use std::process::ExitCode;

use bytes::Bytes;
use futures::future::try_join_all;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{self, JoinHandle};

use crate::{LISTEN, Lane, Result, Setup, Shape, announce};

/// An RPC system on tokio. A value is a client, whose clones share its connection.
pub trait Peer: Clone + Send + 'static {
    /// Serves for ever.
    fn serve(setup: &Setup, listener: TcpListener) -> impl Future<Output = Result>;

    /// Opens one connection.
    fn connect(setup: &Setup, address: SocketAddr) -> impl Future<Output = Result<Self>>;

    /// Makes one call.
    fn echo(&mut self, request: Bytes) -> impl Future<Output = Result<Bytes>> + Send;

    /// Opens a stream and passes its items through the lane.
    fn stream(self, _lane: Lane) -> impl Future<Output = Result> + Send {
        async { Err("this system has no streams".into()) }
    }

    /// Uploads the lane's request until the run is over, and checks that all has arrived.
    fn upload(self, _lane: Lane) -> impl Future<Output = Result> + Send {
        async { Err("this system has no uploads".into()) }
    }

    /// Sends the lane's request as fast as it is taken, and passes what comes back through the lane.
    fn two_way(self, _lane: Lane) -> impl Future<Output = Result> + Send {
        async { Err("this system has no two-way streams".into()) }
    }
}

/// Runs one end of a peer, on the multi-thread runtime if the variant names `multi-thread`. With
/// `mixed`, only the server does.
pub fn main<P: Peer>() -> ExitCode {
    crate::main(
        |setup| runtime(setup, setup.variant.contains("mixed"))?.block_on(serve::<P>(setup)),
        |setup, address, lanes| runtime(setup, false)?.block_on(call::<P>(setup, address, lanes)),
    )
}

fn runtime(setup: &Setup, is_threaded: bool) -> Result<Runtime> {
    let mut builder = if is_threaded || setup.variant.contains("multi-thread") {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    Ok(builder.enable_all().build()?)
}

async fn serve<P: Peer>(setup: &Setup) -> Result {
    let listener = TcpListener::bind(LISTEN).await?;
    announce(listener.local_addr()?);
    P::serve(setup, listener).await
}

async fn call<P: Peer>(setup: &Setup, address: SocketAddr, lanes: Vec<Vec<Lane>>) -> Result {
    let clients = try_join_all(lanes.iter().map(|_| P::connect(setup, address))).await?;
    let callers = clients.iter().zip(lanes).flat_map(|(client, lanes)| {
        lanes.into_iter().map(|lane| spawn(setup.load.shape, client.clone(), lane))
    });
    try_join_all(callers).await?.into_iter().collect()
}

fn spawn(shape: Shape, client: impl Peer, lane: Lane) -> JoinHandle<Result> {
    match shape {
        Shape::Calls => task::spawn(echo(client, lane)),
        Shape::Threads => task::spawn_blocking(|| Handle::current().block_on(echo(client, lane))),
        Shape::Stream => task::spawn(client.stream(lane)),
        Shape::Upload => task::spawn(client.upload(lane)),
        Shape::TwoWay => task::spawn(client.two_way(lane)),
    }
}

async fn echo(mut client: impl Peer, mut lane: Lane) -> Result {
    while lane.start() {
        let reply = client.echo(lane.request().clone()).await?;
        lane.finish(&reply)?;
    }
    Ok(())
}
