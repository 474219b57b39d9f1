//! One type for every kind of client, so that each test runs through all of them.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rpc_sans_io::proxy::{CallResult, Caller, Shared, SharedCaller};
use rpc_smol::AsyncClient;
use rpc_std::method::Method;
use rpc_std::wire::Dialect;
use rpc_std::{Client, ClientStats, Error, ErrorKind, Outcome, RpcError};
use smol::stream::StreamExt;

/// Longer than any test waits, so a call that takes a good part of it has hung.
pub(crate) const LONG: Duration = Duration::from_secs(60);
/// What "at once" means on a busy machine.
pub(crate) const PROMPT: Duration = Duration::from_secs(5);
pub(crate) const SHORT: Duration = Duration::from_millis(200);

/// How many times [`each`] runs a test.
pub(crate) const SETUPS: usize = 8;

pub(crate) static TOKIO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
});

#[derive(Clone, Copy, Debug)]
pub(crate) enum Executor {
    Smol,
    /// The client is made outside the runtime, so async-io drives it.
    Tokio,
    /// The client is made inside the runtime, which drives it.
    WithinTokio,
}

impl Executor {
    pub(crate) fn block_on<T>(self, future: impl Future<Output = T>) -> T {
        match self {
            Self::Smol => smol::block_on(future),
            Self::Tokio | Self::WithinTokio => TOKIO.block_on(future),
        }
    }
}

/// A wire, and the executor of an async client or none for the blocking one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) wire: Dialect,
    pub(crate) executor: Option<Executor>,
}

/// Runs `test` with every client on both wires, side by side.
pub(crate) fn each(test: impl Fn(Setup) + Sync) {
    each_on(&[Dialect::Native, Dialect::Hadoop], test);
}

/// Runs `test` with every client on the native wire.
pub(crate) fn each_native(test: impl Fn(Setup) + Sync) {
    each_on(&[Dialect::Native], test);
}

fn each_on(wires: &[Dialect], test: impl Fn(Setup) + Sync) {
    std::thread::scope(|scope| {
        for &wire in wires {
            for executor in [None, Some(Executor::Smol), Some(Executor::Tokio), Some(Executor::WithinTokio)] {
                let (setup, test) = (Setup { wire, executor }, &test);
                std::thread::Builder::new()
                    .name(format!("{setup:?}"))
                    .spawn_scoped(scope, move || {
                        let _context = matches!(executor, Some(Executor::WithinTokio)).then(|| TOKIO.enter());
                        test(setup)
                    })
                    .unwrap();
            }
        }
    });
}

/// A client whose calls block, whichever kind it is.
#[derive(Clone)]
pub(crate) enum AnyClient {
    Blocking(Client),
    Async(AsyncClient, Executor),
}

/// A proxy for `Lab` through a new client, with any further settings of its builder.
macro_rules! connect {
    ($setup:expr, $servers:expr $(, $setting:ident $arguments:tt)*) => {
        $crate::lab::LabProxy::new(match $setup.executor {
            None => $crate::clients::AnyClient::Blocking(
                rpc_std::Client::builder().wire($setup.wire)$(.$setting $arguments)*.connect($servers).unwrap(),
            ),
            Some(executor) => $crate::clients::AnyClient::Async(
                rpc_smol::AsyncClient::builder().wire($setup.wire)$(.$setting $arguments)*.connect($servers).unwrap(),
                executor,
            ),
        })
    };
}

/// A proxy for `Lab` through another handle of a proxy's client.
macro_rules! handle {
    ($proxy:expr, $($with:tt)*) => {
        $crate::lab::LabProxy::new(match &$proxy.client {
            $crate::clients::AnyClient::Blocking(client) => $crate::clients::AnyClient::Blocking(client.$($with)*),
            $crate::clients::AnyClient::Async(client, executor) => $crate::clients::AnyClient::Async(client.$($with)*, *executor),
        })
    };
}

impl AnyClient {
    pub(crate) fn stats(&self) -> ClientStats {
        match self {
            Self::Blocking(client) => client.stats(),
            Self::Async(client, _) => client.stats(),
        }
    }

    pub(crate) fn wait_for(&self, timeout: Duration) -> Result<(), RpcError> {
        match self {
            Self::Blocking(client) => client.wait_for(timeout),
            Self::Async(client, executor) => executor.block_on(client.wait_for(timeout)),
        }
    }

    /// Starts a call, and drops it once `is_time` holds.
    pub(crate) fn abandon<M: Method>(&self, args: M::Args<'_>, is_time: impl Fn() -> bool) {
        let what = "it is time to drop the call";
        match self {
            Self::Blocking(client) => {
                let call = client.pipelined().unary::<M>(args);
                trunkline_tests::wait::until(what, || !call.is_ready() && is_time());
            }
            Self::Async(client, executor) => {
                let mut call = client.unary::<M>(args);
                trunkline_tests::wait::until(what, || {
                    executor.block_on(smol::future::poll_once(&mut call)).is_none() && is_time()
                });
            }
        }
    }
}

impl Caller for AnyClient {
    type Mode = Shared;
}

impl SharedCaller for AnyClient {
    type Unary<M: Method> = CallResult<M>;
    type OneWay = Result<(), RpcError>;
    type Stream<M: Method> = Box<dyn Iterator<Item = CallResult<M>>>;

    fn unary<M: Method>(&self, args: M::Args<'_>) -> CallResult<M> {
        match self {
            Self::Blocking(client) => client.unary::<M>(args),
            Self::Async(client, executor) => executor.block_on(client.unary::<M>(args)),
        }
    }

    fn one_way<M: Method>(&self, args: M::Args<'_>) -> Self::OneWay {
        match self {
            Self::Blocking(client) => client.one_way::<M>(args),
            Self::Async(client, executor) => executor.block_on(client.one_way::<M>(args)),
        }
    }

    fn stream<M: Method>(&self, args: M::Args<'_>) -> Self::Stream<M> {
        match *self {
            Self::Blocking(ref client) => Box::new(client.stream::<M>(args)),
            Self::Async(ref client, executor) => {
                let mut items = client.stream::<M>(args);
                Box::new(std::iter::from_fn(move || executor.block_on(items.next())))
            }
        }
    }
}

/// Checks how a call has failed, and gives the error's words.
#[track_caller]
pub(crate) fn fails<T>(
    result: Result<T, impl Into<Error> + Debug>,
    kind: ErrorKind,
    outcome: Outcome,
) -> String {
    let error: Error = result.map(drop).unwrap_err().into();
    assert_eq!((error.kind(), error.outcome()), (kind, outcome), "{error}");
    error.to_string()
}

/// Checks that `work` does not hang.
#[track_caller]
pub(crate) fn promptly<T>(work: impl FnOnce() -> T) -> T {
    let (start, result) = (Instant::now(), work());
    assert!(start.elapsed() < PROMPT, "it took {:?}", start.elapsed());
    result
}
