//! What the client still owes when no caller is there to run it: calls that have started and are not yet
//! written, and one-way calls that no server has acknowledged.

use std::sync::Weak;
use std::time::Duration;

use super::{Engine, State, lock};
use crate::clock;

/// The first and the longest pause of the thread that writes for absent callers.
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(16)];
/// How long dropping an async client, which may hold up an executor, waits for the next acknowledgement.
const ASYNC_LINGER: Duration = Duration::from_secs(1);

impl Engine {
    /// Sees that the calls of a caller who is not going to wait get written.
    #[inline]
    pub(super) fn ensure_written(&self, state: &mut State) {
        let has_backlog = !state.backlogged.is_empty() || !state.gathering.is_empty();
        if has_backlog && !state.has_writer && self.driver.get().is_none() {
            let engine = self.this.clone();
            let spawned = std::thread::Builder::new()
                .name("trunkline-writer".into())
                .spawn(move || write_backlog(&engine));
            // Without the thread, the calls go on when their caller next uses the client.
            state.has_writer = spawned.is_ok();
        }
    }
}

/// Takes turns while nobody else does, until all is written. It sleeps without the engine, so that it neither
/// keeps that alive nor stands between callers and their sockets.
fn write_backlog(engine: &Weak<Engine>) {
    let [mut pause, longest] = PAUSES;
    loop {
        std::thread::sleep(pause);
        let Some(engine) = engine.upgrade() else { return };
        let mut state = lock(&engine.state);
        let (written, had_items) = (state.written, !state.gathering.is_empty());
        if state.leader.is_none() {
            state = engine.lead(state, None, Duration::ZERO);
        }
        engine.transmit_all(&mut state);
        pause = if state.written == written { longest.min(pause * 2) } else { PAUSES[0] };
        let State { backlogged, pool, .. } = &mut *state;
        backlogged.retain(|&link| pool.has_backlog(link));
        let goes_on = !state.backlogged.is_empty() || had_items;
        state.has_writer = goes_on;
        engine.leave(state);
        if !goes_on {
            return;
        }
    }
}

/// Closing a socket with input unread resets it, which discards what it has not sent. So the client stays
/// until its one-way calls are acknowledged, for as long as acknowledgements keep coming.
impl Drop for Engine {
    fn drop(&mut self) {
        let patience =
            if self.driver.get().is_some() { self.dead_after.min(ASYNC_LINGER) } else { self.dead_after };
        let mut state = lock(&self.state);
        let (mut left, mut give_up) = (usize::MAX, clock::since_boot());
        while state.pool.undelivered() > 0 {
            let now = clock::since_boot();
            if state.pool.undelivered() < left {
                left = state.pool.undelivered();
                give_up = now + patience;
            } else if now >= give_up {
                return tracing::warn!(
                    calls = left,
                    "the client was dropped before its one-way calls were acknowledged"
                );
            }
            state.woken = 0;
            self.transmit_all(&mut state);
            if state.pool.undelivered() > 0 {
                state = self.lead(state, None, give_up - now);
            }
        }
    }
}
