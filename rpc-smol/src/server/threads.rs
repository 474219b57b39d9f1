//! A set of threads that can be joined with a deadline.

use std::io;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use parking_lot::{Condvar, Mutex};
use rpc_sans_io::Instant;
use rpc_std::clock::to_std;

#[derive(Default)]
pub(super) struct Threads {
    handles: Mutex<Vec<JoinHandle<()>>>,
    running: Arc<(Mutex<usize>, Condvar)>,
}

/// Counts a thread off, even one that panics or never starts.
struct Running(Arc<(Mutex<usize>, Condvar)>);

impl Drop for Running {
    fn drop(&mut self) {
        *self.0.0.lock() -= 1;
        self.0.1.notify_all();
    }
}

impl Threads {
    /// With the feature `tokio`, the new thread is in the context of the runtime that this one is in.
    pub(super) fn spawn(&self, name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
        // Held until the handle is stored, so that the new thread finds itself there.
        let mut handles = self.handles.lock();
        *self.running.0.lock() += 1;
        let running = Running(self.running.clone());
        #[cfg(feature = "tokio")]
        let runtime = tokio::runtime::Handle::try_current().ok();
        let handle = Builder::new().name(name.into()).spawn(move || {
            let _running = running;
            #[cfg(feature = "tokio")]
            let _context = runtime.as_ref().map(tokio::runtime::Handle::enter);
            body();
        })?;
        handles.retain(|handle| !handle.is_finished());
        handles.push(handle);
        Ok(())
    }

    /// Whether this code runs on one of them.
    pub(super) fn has_current(&self) -> bool {
        self.handles.lock().iter().any(|handle| handle.thread().id() == std::thread::current().id())
    }

    /// Gives whether all have ended by `deadline`.
    pub(super) fn join(&self, deadline: Instant) -> bool {
        let (mut running, ended) = (self.running.0.lock(), &self.running.1);
        match to_std(deadline) {
            Some(deadline) => drop(ended.wait_while_until(&mut running, |running| *running > 0, deadline)),
            None => ended.wait_while(&mut running, |running| *running > 0),
        }
        let have_ended = *running == 0;
        drop(running);
        have_ended && self.handles.lock().drain(..).fold(true, |clean, handle| handle.join().is_ok() & clean)
    }
}
