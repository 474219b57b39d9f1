//! When an upload's items are written.
//!
//! An item is written at once, unless it follows the one before so closely that a write for each would slow its
//! sender down. Its sender's pack then opens, and takes further items without the engine's lock.
//!
//! Invariants:
//!
//! - An open pack is in `State::gathering`. While that is not empty, the driver's timer is due within a millisecond or
//!   the writer thread runs. Every write sends those packs first, and so does any other step of an upload.
//! - The engine's lock is never taken under a pack's.

use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_sans_io::pool::{Item, Pack, Pool, SendError, Ticket};

use super::{Engine, State, lock};
use crate::clock;
use crate::transport::Socket;

/// The least and the most that a write is taken to cost.
const WRITE_TIME: (Duration, Duration) = (Duration::from_micros(5), Duration::from_micros(200));
/// How many framed bytes may wait for more.
const GATHERED_BYTES: usize = 128 << 10;

/// One sender's gathered items, which any thread may send for it.
#[derive(Clone, Default)]
pub(crate) struct Gathered(Arc<Mutex<Burst>>);

#[derive(Default)]
struct Burst {
    pack: Pack,
    last_sent: Instant,
    /// How long the sender's last write took. An item that follows sooner than that gathers.
    write_time: Duration,
}

impl Gathered {
    /// Takes `item`, if items are gathering and there is room.
    #[inline]
    pub(crate) fn try_push(&self, item: &Item) -> bool {
        lock(&self.0).pack.try_push(item)
    }
}

impl Engine {
    /// Sends an item that has not gathered. If that is pending, `waker` is woken when it may not be.
    pub(crate) fn poll_send(
        &self,
        sender: Ticket,
        (waker, has_waited): (Option<&Waker>, bool),
        item: &mut Item,
        gathered: &Gathered,
    ) -> Poll<Result<(), SendError>> {
        let now = clock::since_boot();
        let mut state = self.lock_fresh(now);
        state.has_tasks |= waker.is_some();
        state.count_off(sender, has_waited);
        let was_listed = state.gathering.contains_key(&sender);
        let mut burst = lock(&gathered.0);
        let is_burst = !burst.pack.is_empty() || now - burst.last_sent < burst.write_time;
        state.pool.send_pack(sender, &mut burst.pack);
        let sent = state.pool.poll_send(sender, item);
        if is_burst && matches!(sent, Poll::Ready(Ok(unsent)) if unsent < GATHERED_BYTES) {
            state.pool.open_pack(sender, &mut burst.pack);
            burst.last_sent = now;
            drop(burst);
            if !was_listed {
                state.gathering.insert(sender, gathered.clone());
                self.driver.get().into_iter().for_each(|_| self.expect_yield(&mut state, now));
            }
            self.leave_for_good(state);
        } else {
            drop(burst);
            if let Some(slot) = state.pool.waker_of(sender).filter(|_| sent.is_pending()) {
                *slot = waker.cloned();
            }
            state.owes_flush = true;
            self.leave_for_good(state);
            let mut burst = lock(&gathered.0);
            burst.last_sent = clock::since_boot();
            burst.write_time = (burst.last_sent - now).clamp(WRITE_TIME.0, WRITE_TIME.1);
        }
        sent.map_ok(drop)
    }

    /// Ends an upload by `end`, and sees that the server is told.
    pub(crate) fn close_upload<T>(
        &self,
        sender: Ticket,
        has_waited: bool,
        end: impl FnOnce(&mut Pool<Socket>) -> T,
    ) -> T {
        let mut state = lock(&self.state);
        state.count_off(sender, has_waited);
        state.pool.waker_of(sender).map(Option::take);
        state.send_packs();
        let ended = end(&mut state.pool);
        state.owes_flush = true;
        self.leave_for_good(state);
        ended
    }
}

impl State {
    #[inline]
    pub(super) fn send_packs(&mut self) {
        while let Some((sender, gathered)) = self.gathering.pop_first() {
            let mut burst = lock(&gathered.0);
            if !burst.pack.is_empty() {
                burst.last_sent = clock::since_boot();
            }
            self.pool.send_pack(sender, &mut burst.pack);
        }
    }
}
