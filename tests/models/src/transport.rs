//! Stands for `rpc_std::transport`: every socket leads to the model's one [`NETWORK`].

use std::io;

use rpc_sans_io::transport::Address;

pub(crate) use crate::poller::wait;
use crate::{Registry, Token, Waker, Watched};

shuttle::lazy_static! {
    pub(crate) static ref NETWORK: Watched<Network> = Watched::default();
}

/// The bytes under way between the client and its server.
#[derive(Default)]
pub(crate) struct Network {
    pub(crate) requests: Vec<u8>,
    pub(crate) replies: Vec<u8>,
    /// How many bytes of requests it holds, if that is limited.
    pub(crate) capacity: Option<usize>,
    /// Whether the model is over, so that the server's thread should end.
    pub(crate) is_closed: bool,
    client: Option<Waker>,
}

impl Network {
    /// Tells the client's poller that its socket is ready.
    pub(crate) fn report(&self) {
        self.client.iter().for_each(|waker| waker.wake().unwrap());
    }
}

pub(crate) struct Registration(Waker);

impl Registration {
    pub(crate) fn new(registry: &Registry, token: Token, _: &dyn Fn() -> std::task::Waker) -> Self {
        Self(Waker::new(registry, token).unwrap())
    }
}

pub(crate) struct Received {
    pub(crate) count: usize,
    pub(crate) may_have_more: bool,
}

pub(crate) struct Socket;

impl Socket {
    pub(crate) fn connect(_: &Address) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn is_connected(&self) -> io::Result<bool> {
        Ok(true)
    }

    pub(crate) fn register(&mut self, registration: &Registration) -> io::Result<()> {
        NETWORK.change(|network| {
            assert!(network.client.replace(registration.0.clone()).is_none(), "a second connection");
            network.report();
        });
        Ok(())
    }

    pub(crate) fn read(&self, buffer: &mut Vec<u8>) -> io::Result<Received> {
        let bytes = NETWORK.change(|network| std::mem::take(&mut network.replies));
        buffer.extend(&bytes);
        Ok(Received { count: bytes.len(), may_have_more: false })
    }

    pub(crate) fn write<'a>(&self, chunks: impl IntoIterator<Item = &'a [u8]>) -> io::Result<usize> {
        Ok(NETWORK.change(|Network { requests, capacity, .. }| {
            let before = requests.len();
            requests.extend(chunks.into_iter().flatten().take(capacity.unwrap_or(usize::MAX) - before));
            requests.len() - before
        }))
    }
}
