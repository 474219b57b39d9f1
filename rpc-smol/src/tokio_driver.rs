//! The driver of an async client that is made inside a tokio runtime: a task on that runtime's reactor and timers.

use std::future::pending;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_std::adapter::Engine;
use rpc_std::clock::since_boot;
use smol::future::FutureExt;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::client::spawn_driver_thread;

/// The engine keeps this, and so ends the task when it is dropped.
pub(crate) struct TokioDriver(AbortHandle);

/// The task's duty to drive an engine.
///
/// Invariant: an engine that lives has a driver, or its calls would not even time out. A client may outlive its
/// runtime, as one in a `static` does, so dropping this passes the duty to a thread.
struct Duty(Weak<Engine>);

impl TokioDriver {
    pub(crate) fn spawn(runtime: &Handle, engine: &Arc<Engine>) -> io::Result<Self> {
        let poller = engine.registry().as_fd().try_clone_to_owned()?;
        Ok(Self(runtime.spawn(Duty(Arc::downgrade(engine)).drive(poller)).abort_handle()))
    }
}

impl Drop for TokioDriver {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Duty {
    /// Runs until the engine is gone, or the runtime can no longer watch its `poller`.
    async fn drive(self, poller: OwnedFd) -> io::Result<()> {
        #[allow(
            deprecated,
            reason = "its successor is unsafe, for a promise that an `OwnedFd` keeps by itself"
        )]
        let poller = AsyncFd::with_interest(poller, Interest::READABLE)?;
        let (mut timer, mut armed) = (pin!(None), Instant::NEVER);
        while let Some(due) = self.0.upgrade().map(|engine| engine.drive(Duration::ZERO)) {
            if due == Instant::ZERO {
                tokio::task::yield_now().await;
                continue;
            }
            if due != armed {
                timer.set(due.finite().map(|due| tokio::time::sleep(due - since_boot())));
                armed = due;
            }
            // Readiness is cleared before the next turn, so an event that comes during that turn is not lost.
            let readable = async { poller.readable().await.map(|mut ready| ready.clear_ready()) };
            let expired = async {
                match timer.as_mut().as_pin_mut() {
                    Some(timer) => timer.await,
                    None => pending().await,
                }
                timer.set(None);
                armed = Instant::NEVER;
                Ok(())
            };
            readable.or(expired).await?;
        }
        Ok(())
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if self.0.strong_count() > 0
            && let Err(error) = spawn_driver_thread(self.0.clone())
        {
            tracing::error!(%error, "a client has outlived its tokio runtime, and no thread can drive it");
        }
    }
}
