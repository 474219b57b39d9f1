//! The queue in front of a pool of handler threads, and what happens when it is full.

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::time::Duration;

use rpc_proto::ErrorKind;
use rpc_proto::wire::{ClientId, Failure};

use super::fair_queue::{FairQueue, Lane, Popped};
use super::state::ConnectionState;
use super::{Call, Endpoint, Output, Shared};
use crate::Instant;

/// Calls that wait for a thread of the host's pool. Users take turns by what they have cost lately, and a
/// user's connections take equal turns. An endpoint can have one such queue.
pub struct CallQueue {
    queue: FairQueue<Call>,
    refuses_when_full: bool,
    endpoint: Arc<Shared>,
    /// The clients that have one-way calls in the queue.
    senders: BTreeMap<SenderKey, Sender>,
}

/// A client's id and user.
type SenderKey = (ClientId, Option<Arc<str>>);

/// A client moves its one-way calls to another connection once they are long. They keep their order because
/// they all wait in the lane of the first.
struct Sender {
    first_connection: Arc<ConnectionState>,
    queued: usize,
}

impl CallQueue {
    /// A queue that is full at `capacity` calls. A connection that has its share of a full queue then has
    /// its calls refused as busy if it `refuses_when_full`, and is otherwise paused, unless it has a window.
    pub fn new(endpoint: &Endpoint, capacity: usize, refuses_when_full: bool) -> Self {
        let (queue, endpoint) = (FairQueue::new(capacity), endpoint.shared.clone());
        Self { queue, refuses_when_full, endpoint, senders: BTreeMap::new() }
    }

    /// Adds a call, or refuses it.
    #[inline]
    pub fn push(&mut self, call: Call) {
        let (connection, is_urgent) = (call.connection(), call.is_high_priority());
        let lane = match sender_of(&call) {
            Some(key) => self.lane_of_sender(key, connection),
            None => self.lane_of(connection),
        };
        if is_urgent || !self.queue.is_filled_by(lane) {
            self.queue.push(lane, call, is_urgent);
        } else if self.refuses_when_full && !call.is_one_way() {
            call.refuse(Failure::not_run(ErrorKind::Busy, "Server too busy"));
        } else if connection.has_window.load(Relaxed) {
            // Its window bounds its calls, and pausing it would leave its cancels and credit unread.
            self.queue.push(lane, call, false);
        } else {
            connection.fills_queue.store(true, SeqCst);
            self.queue.push(lane, call, false);
            self.queue.pause(lane);
        }
        self.endpoint.counters.queue_len.set(self.queue.len());
    }

    /// Takes the call that is next to run.
    #[inline]
    pub fn pop(&mut self) -> Option<Call> {
        let Popped { call, ends_pause } = self.queue.pop()?;
        self.endpoint.counters.queue_len.set(self.queue.len());
        if let Some(Entry::Occupied(mut sender)) = sender_of(&call).map(|key| self.senders.entry(key)) {
            sender.get_mut().queued -= 1;
            if sender.get().queued == 0 {
                sender.remove();
            }
        }
        if ends_pause {
            call.connection().fills_queue.store(false, SeqCst);
            call.connection().wakeup.wake();
        }
        Some(call)
    }

    /// Counts the time that a thread has spent on a call of this connection against its user.
    #[inline]
    pub fn charge(&mut self, connection: &Output, spent: Duration, now: Instant) {
        let lane = self.lane_of(&connection.0);
        self.queue.charge(lane, spent, now);
    }

    /// How many calls wait.
    #[inline]
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Whether no call waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Counts a one-way call that is about to be queued, and gives its lane.
    fn lane_of_sender(&mut self, key: SenderKey, connection: &Arc<ConnectionState>) -> Lane {
        let first = || Sender { first_connection: connection.clone(), queued: 0 };
        let sender = self.senders.entry(key).or_insert_with(first);
        sender.queued += 1;
        let connection = sender.first_connection.clone();
        self.lane_of(&connection)
    }

    /// A lane lasts as long as its connection's state, which its queued calls or their [`Sender`] keep alive.
    #[inline]
    fn lane_of(&mut self, connection: &ConnectionState) -> Lane {
        if let Some(lane) = connection.lane.load(Relaxed).checked_sub(1) {
            return Lane(lane);
        }
        let user = connection.admitted.get().and_then(|admitted| admitted.user().claimed_name());
        let lane = self.queue.join(user.unwrap_or_default());
        connection.lane.store(lane.0 + 1, Relaxed);
        let departed = core::mem::take(&mut *self.endpoint.departed_lanes.lock());
        departed.into_iter().for_each(|lane| self.queue.leave(lane));
        lane
    }
}

/// Who sent a one-way call, if that is a client with a window. Such a call is never refused, and never pauses
/// its connection.
#[inline]
fn sender_of(call: &Call) -> Option<SenderKey> {
    let connection = call.connection();
    if !call.is_one_way() || !connection.has_window.load(Relaxed) {
        return None;
    }
    connection.admitted.get().map(|admitted| (admitted.client, admitted.shared_name()))
}

impl fmt::Debug for CallQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallQueue").field("len", &self.len()).finish_non_exhaustive()
    }
}
