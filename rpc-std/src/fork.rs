//! Tells a forked child from its parent, by a counter that `fork` raises. Asking makes no system call.

use std::sync::LazyLock;

/// The process in which something was made.
pub(crate) struct Process(forkguard::Guard);

impl Process {
    pub(crate) fn current() -> Self {
        LazyLock::force(&FIRST);
        Self(forkguard::new())
    }

    /// Whether this code runs in that process, and not in one that was forked from it.
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        !self.0.clone().detected_fork()
    }
}

static FIRST: LazyLock<Process> = LazyLock::new(|| Process(forkguard::new()));

/// Whether this process was forked from one that had made a client or called this function. If so, it may
/// share process-wide state, such as async-io's poller, with its parent.
pub fn is_forked_child() -> bool {
    !FIRST.is_current()
}
