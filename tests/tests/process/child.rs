//! Runs a part of a test in a forked child.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fork::Fork;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use trunkline_tests::wait::until;

/// Keeps the other tests waiting, so that no fork finds one of them in the middle of something.
pub(crate) fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child that has not been waited for. Dropping it kills it.
pub(crate) struct Child(Option<Pid>);

impl Child {
    /// Forks. Only the child runs `work`, and then it exits.
    pub(crate) fn fork(work: impl FnOnce()) -> Self {
        if let Fork::Parent(pid) = fork::fork().unwrap() {
            return Self(Pid::from_raw(pid));
        }
        // The harness would capture a panic's message in memory that the parent never sees.
        let ended = catch_unwind(AssertUnwindSafe(work)).inspect_err(|panic| {
            let _ = writeln!(std::io::stderr(), "the child panicked: {:?}", panic.downcast_ref::<String>());
        });
        std::process::exit(ended.is_err().into())
    }

    #[track_caller]
    pub(crate) fn succeeds(mut self) {
        let mut ended = None;
        until("the child ends", || {
            ended = waitpid(self.0, WaitOptions::NOHANG).unwrap();
            ended.is_some()
        });
        self.0 = None;
        assert_eq!(ended.unwrap().1.exit_status(), Some(0), "the child failed");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.0 {
            kill_process(pid, Signal::KILL).unwrap();
            waitpid(Some(pid), WaitOptions::empty()).unwrap();
        }
    }
}
