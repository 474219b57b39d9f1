//! A server for each wire and kind of handler, and a client of each kind behind one blocking interface.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rpc_smol::wire::Dialect;
use rpc_smol::{Address, AsyncClient, Limits, RpcError, Server, ServerBuilder};
use rpc_std::Client;
use trunkline_tests::wait::until;

use crate::raw::Raw;
use crate::services::*;

/// Longer than any test waits.
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Blocking,
    Async,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) wire: Dialect,
    pub(crate) handlers: Kind,
    pub(crate) client: Kind,
}

#[derive(Clone)]
pub(crate) enum Caller {
    Blocking(Client),
    Async(AsyncClient),
}

/// A call that has started. Calling it waits for its end, and dropping it cancels it.
pub(crate) type Started<T> = Box<dyn FnOnce() -> T + Send>;
pub(crate) type Items<T> = Box<dyn Iterator<Item = Result<T, rpc_smol::Error<u32>>> + Send>;

/// `connect!(rig.setup, address, settings...)` makes a [`Caller`].
macro_rules! connect {
    ($setup:expr, $address:expr $(, $setting:ident($value:expr))*) => {
        match $setup.client {
            $crate::rig::Kind::Blocking => $crate::rig::Caller::Blocking(
                rpc_std::Client::builder().wire($setup.wire)$(.$setting($value))*.connect($address).unwrap(),
            ),
            $crate::rig::Kind::Async => $crate::rig::Caller::Async(
                rpc_smol::AsyncClient::builder().wire($setup.wire)$(.$setting($value))*.connect($address).unwrap(),
            ),
        }
    };
}

/// `call!(caller, Proxy::method(arguments))` makes a call and waits for it.
macro_rules! call {
    ($caller:expr, $proxy:ident::$method:ident($($argument:expr),*)) => {
        match &$caller {
            $crate::rig::Caller::Blocking(client) => $proxy::new(client).$method($($argument),*),
            $crate::rig::Caller::Async(client) => smol::block_on($proxy::new(client).$method($($argument),*)),
        }
    };
}

/// Like `call!`, but gives a [`Started`]: a pipelined call, or a future that has been polled once.
macro_rules! start {
    ($caller:expr, $proxy:ident::$method:ident($($argument:expr),*)) => {
        match &$caller {
            $crate::rig::Caller::Blocking(client) => {
                let call = $proxy::new(client.pipelined()).$method($($argument),*);
                Box::new(move || call.wait()) as $crate::rig::Started<_>
            }
            $crate::rig::Caller::Async(client) => {
                let mut call = $proxy::new(client).$method($($argument),*);
                let ended = smol::future::block_on(smol::future::poll_once(&mut call));
                Box::new(move || ended.unwrap_or_else(|| smol::block_on(call)))
            }
        }
    };
}

/// Like `call!`, but gives the [`Items`] of a stream.
macro_rules! items {
    ($caller:expr, $proxy:ident::$method:ident($($argument:expr),*)) => {
        match &$caller {
            $crate::rig::Caller::Blocking(client) => {
                Box::new($proxy::new(client).$method($($argument),*)) as $crate::rig::Items<_>
            }
            $crate::rig::Caller::Async(client) => {
                Box::new(smol::stream::block_on($proxy::new(client).$method($($argument),*)))
            }
        }
    };
}

impl Caller {
    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        match self {
            Self::Blocking(client) => Self::Blocking(client.with_timeout(timeout)),
            Self::Async(client) => Self::Async(client.with_timeout(timeout)),
        }
    }

    pub(crate) fn delivered(&self) -> Result<(), RpcError> {
        match self {
            Self::Blocking(client) => client.delivered(),
            Self::Async(client) => smol::block_on(client.delivered()),
        }
    }

    pub(crate) fn stats(&self) -> rpc_std::ClientStats {
        match self {
            Self::Blocking(client) => client.stats(),
            Self::Async(client) => client.stats(),
        }
    }

    #[track_caller]
    pub(crate) fn assert_is_served(&self) {
        assert_eq!(call!(self, BoardProxy::double(21)), Ok(42));
    }

    /// A subscription whose first item has come.
    #[track_caller]
    pub(crate) fn subscribe(&self) -> Items<i32> {
        let mut items = items!(self, TopicsProxy::subscribe());
        assert_eq!(items.next(), Some(Ok(0)));
        items
    }
}

impl Setup {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let kinds = [Kind::Blocking, Kind::Async];
        let pairs = kinds.into_iter().flat_map(move |handlers| kinds.map(|client| (handlers, client)));
        pairs.flat_map(|(handlers, client)| {
            [Dialect::Native, Dialect::Hadoop].map(|wire| Self { wire, handlers, client })
        })
    }

    pub(crate) fn on(wire: Dialect) -> impl Iterator<Item = Self> {
        Self::all().filter(move |setup| setup.wire == wire)
    }

    pub(crate) fn native() -> impl Iterator<Item = Self> {
        Self::on(Dialect::Native)
    }

    pub(crate) fn native_blocking() -> impl Iterator<Item = Self> {
        Self::native().filter(|setup| setup.handlers == Kind::Blocking)
    }

    pub(crate) fn serve(self) -> Rig {
        self.serve_with(Server::builder())
    }

    pub(crate) fn serve_within(self, limits: Limits) -> Rig {
        self.serve_with(Server::builder().limits(limits))
    }

    pub(crate) fn serve_with(self, builder: ServerBuilder) -> Rig {
        self.serve_by(builder, |builder| builder.bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn serve_by(self, builder: ServerBuilder, start: impl FnOnce(ServerBuilder) -> Server) -> Rig {
        let (builder, state) = self.add_services(builder);
        let server = start(builder);
        Rig { address: server.local_addr().to_string(), server: Some(server), state, setup: self }
    }

    pub(crate) fn add_services(self, builder: ServerBuilder) -> (ServerBuilder, Arc<State>) {
        println!("{self:?}");
        let state = Arc::new(State::new());
        let handler = Handler(state.clone());
        let builder = match self.handlers {
            Kind::Blocking => builder.service(BoardService(handler.clone())).service(TopicsService(handler)),
            Kind::Async => builder
                .async_service(AsyncBoardService(handler.clone()))
                .async_service(AsyncTopicsService(handler)),
        };
        (builder, state)
    }
}

pub(crate) struct Rig {
    pub(crate) server: Option<Server>,
    pub(crate) address: String,
    pub(crate) state: Arc<State>,
    pub(crate) setup: Setup,
}

/// Breaks the connections that a client has made so far.
#[derive(Clone, Default)]
pub(crate) struct Cutter(Arc<Mutex<Vec<TcpStream>>>);

/// A shutdown on another thread.
pub(crate) struct Stopping(JoinHandle<bool>);

impl Rig {
    pub(crate) fn stats(&self) -> rpc_smol::ServerStats {
        self.server.as_ref().unwrap().stats()
    }

    pub(crate) fn caller(&self) -> Caller {
        connect!(self.setup, &self.address)
    }

    pub(crate) fn cuttable_caller(&self) -> (Caller, Cutter) {
        let cutter = Cutter::default();
        let sockets = cutter.0.clone();
        let dial = move |address: &Address| {
            let socket = TcpStream::connect(address.to_string())?;
            sockets.lock().unwrap().push(socket.try_clone()?);
            Ok(socket)
        };
        (connect!(self.setup, &self.address, dial(dial), shared_retry_cache(HOUR)), cutter)
    }

    pub(crate) fn raw(&self) -> Raw {
        Raw::open(TcpStream::connect(&self.address).unwrap(), self.setup.wire, "raw")
    }

    /// Starts to shut down, and gives the readers a moment to learn of it.
    pub(crate) fn stop(&mut self) -> Stopping {
        let server = self.server.take().unwrap();
        let stopping = Stopping(std::thread::spawn(move || server.shutdown()));
        std::thread::sleep(Duration::from_millis(50));
        stopping
    }

    #[track_caller]
    pub(crate) fn await_no_calls(&self) {
        until("the server holds no call", || {
            let stats = self.stats();
            stats.abandoned_calls + stats.bytes_held + stats.queue_len == 0
        });
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.state.release();
    }
}

impl Cutter {
    pub(crate) fn cut(&self) {
        self.0.lock().unwrap().drain(..).for_each(|socket| socket.shutdown(Shutdown::Both).unwrap());
    }
}

impl Stopping {
    pub(crate) fn is_over(&self) -> bool {
        self.0.is_finished()
    }

    /// What `shutdown` gave. It fails rather than wait out a long grace period.
    #[track_caller]
    pub(crate) fn result(self) -> bool {
        until("the shutdown is over", || self.is_over());
        self.0.join().unwrap()
    }
}
