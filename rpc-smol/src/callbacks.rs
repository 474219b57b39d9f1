//! A server's handles to the services that its clients offer.

use std::io::{self, ErrorKind, IoSlice};
use std::task::{self, Poll, Waker};

use rpc_sans_io::callback::{Offers, Tunnel};
use rpc_sans_io::endpoint::ConnectionInfo;
use rpc_sans_io::wire::ClientId;
use rpc_std::adapter::derive;
use rpc_std::transport::{Registration, Transport};
use rpc_std::{Builder, Client, ClientOf, Context, RpcError, User};

use crate::AsyncClient;
use crate::client::Async;

/// Calls the services that a server's clients [offer](crate::Server::offer). Give it to
/// [`ServerBuilder::callbacks`](crate::ServerBuilder::callbacks), and clones of it to handlers and hooks.
#[derive(Clone, Debug)]
pub struct Callbacks {
    pub(crate) offers: Offers,
    /// One engine has the connections to all clients.
    client: AsyncClient,
}

/// One client and its user: from a handler's `&Context`, or from a hook's `&ConnectionInfo`.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    id: ClientId,
    user: User<'a>,
}

impl Callbacks {
    /// With a client's default settings.
    pub fn new() -> Result<Self, RpcError> {
        Self::with_settings(AsyncClient::builder().user(""))
    }

    /// With the timeout, retries, limits and interceptors of `builder`. It needs no security layer, since the calls
    /// travel within their clients' connections.
    pub fn with_settings(builder: Builder<Async>) -> Result<Self, RpcError> {
        let offers = Offers::default();
        let own = offers.clone();
        let dial = move |address: &_| match own.dial(address) {
            Some(tunnel) => Ok(TunnelTransport { tunnel, waker: Waker::noop().clone() }),
            None => Err(io::Error::other("the client is not connected, or offers no services")),
        };
        // Each handle has an address of its own in place of this one.
        Ok(Self { client: builder.dial(dial).connect("client:1")?, offers })
    }

    /// A blocking client of the services that `caller` offers. It follows that client from one connection to the next.
    pub fn client<'a>(&self, caller: impl Into<Caller<'a>>) -> Client {
        self.route(caller.into())
    }

    /// Like [`client`](Self::client), for async code.
    pub fn async_client<'a>(&self, caller: impl Into<Caller<'a>>) -> AsyncClient {
        self.route(caller.into())
    }

    fn route<M>(&self, Caller { id, user }: Caller<'_>) -> ClientOf<M> {
        derive(&self.client, |options| self.offers.route(id, user, options))
    }
}

impl<'a> From<&'a Context<'_>> for Caller<'a> {
    fn from(context: &'a Context<'_>) -> Self {
        Self { id: context.client_id().unwrap_or_default(), user: context.user() }
    }
}

impl<'a> From<&ConnectionInfo<'a>> for Caller<'a> {
    fn from(connection: &ConnectionInfo<'a>) -> Self {
        Self { id: connection.client_id, user: connection.user }
    }
}

struct TunnelTransport {
    tunnel: Tunnel,
    waker: Waker,
}

impl Transport for TunnelTransport {
    fn register(&mut self, registration: &Registration<'_>) -> io::Result<()> {
        self.waker = registration.waker();
        Ok(())
    }

    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        match self.tunnel.poll_read(&mut task::Context::from_waker(&self.waker), buffer) {
            Poll::Ready(count) => Ok(count),
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn write(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let pieces = pieces.iter().map(|piece| &**piece);
        match self.tunnel.poll_write(&mut task::Context::from_waker(&self.waker), pieces) {
            Poll::Ready(count) => count.ok_or(ErrorKind::BrokenPipe.into()),
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
        }
    }
}
