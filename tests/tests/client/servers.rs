//! The two servers that the tests run against: `rpc-smol`'s, and the one in `examples/tokio_server.rs`.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use rpc_sans_io::endpoint::{Config, Endpoint, Limits, Monitor, ServerStats};
use rpc_sans_io::serve::Service;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::tokio_server;

/// With this in the environment, the tests run against the example.
pub(crate) const ON_TOKIO: &str = "TRUNKLINE_TEST_ON_TOKIO";
const GRACE: Duration = Duration::from_millis(100);

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

type Authenticator = fn(&[u8]) -> Result<String, String>;

/// Each is named after a method of `rpc_smol::ServerBuilder`.
pub(crate) struct Settings {
    pub(crate) handlers: usize,
    pub(crate) queue_size: usize,
    pub(crate) refuse_when_busy: bool,
    pub(crate) limits: Limits,
    pub(crate) authenticate: Option<Authenticator>,
}

impl Default for Settings {
    fn default() -> Self {
        let limits = Limits::default();
        Self { handlers: 3, queue_size: 100, refuse_when_busy: false, limits, authenticate: None }
    }
}

/// A running server. Dropping it shuts it down.
pub(crate) enum AnyServer {
    Smol(rpc_smol::Server),
    Tokio { monitor: Monitor, running: Option<(oneshot::Sender<()>, tokio::task::JoinHandle<bool>)> },
}

impl AnyServer {
    /// Also gives where it listens.
    pub(crate) fn start(
        address: &str,
        settings: Settings,
        first: impl Service + Send + Sync + 'static,
        second: impl Service + Send + Sync + 'static,
    ) -> io::Result<(Self, String)> {
        let Settings { handlers, queue_size, refuse_when_busy, limits, authenticate } = settings;
        if std::env::var_os(ON_TOKIO).is_none() {
            let mut builder = rpc_smol::Server::builder().service(first).service(second).limits(limits);
            if let Some(check) = authenticate {
                builder = builder.authenticate(check);
            }
            let builder = builder.readers(1).handlers(handlers).queue_size(queue_size);
            let server = builder.refuse_when_busy(refuse_when_busy).grace(GRACE).bind(address)?;
            let address = server.local_addr().to_string();
            return Ok((Self::Smol(server), address));
        }

        let mut config = Config::default();
        config.service(first);
        config.service(second);
        config.limits = limits;
        if let Some(check) = authenticate {
            config.gate.set_authenticator(check);
        }
        let endpoint = Endpoint::new(config, fastrand::u64(..), tokio_server::now).unwrap();
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind(address))?;
        let (address, monitor) = (listener.local_addr()?.to_string(), endpoint.monitor());
        let queue_capacity = handlers * queue_size;
        let settings = tokio_server::Settings { handlers, queue_capacity, refuse_when_busy, grace: GRACE };
        let (stop, stopped) = oneshot::channel();
        let task =
            RUNTIME.spawn(tokio_server::serve(listener, endpoint, settings, async { _ = stopped.await }));
        Ok((Self::Tokio { monitor, running: Some((stop, task)) }, address))
    }

    pub(crate) fn stats(&self) -> ServerStats {
        match self {
            Self::Smol(server) => server.stats(),
            Self::Tokio { monitor, .. } => monitor.stats(),
        }
    }
}

impl Drop for AnyServer {
    fn drop(&mut self) {
        if let Self::Tokio { running, .. } = self
            && let Some((stop, task)) = running.take()
        {
            drop(stop);
            RUNTIME.block_on(task).unwrap();
        }
    }
}
