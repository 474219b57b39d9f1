//! What all connections may hold together, and what each one does hold.
//!
//! The counts are relaxed atomics: they bound memory, and order nothing. Nobody is told when the budget is
//! freed, so a connection that waits for it asks again on a timer.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::Limits;

/// What a connection may hold whatever the others do, and the unit in which the rest is counted.
pub(super) const GRANULE: usize = 16 << 10;
/// From this size a reply, or what a connection has unsent, matters when memory is short.
pub(super) const LARGE_REPLY: usize = 64 << 10;
/// How many streams of blocking services may be open, since each has a thread.
const STREAM_THREADS: usize = 1024;

/// The limits, and how much of each is used.
pub(super) struct Budget {
    limits: Limits,
    used: AtomicUsize,
    /// The part of `used` that is unsent replies.
    unsent: AtomicUsize,
    /// The part of `used` that is decoded arguments.
    arguments: AtomicUsize,
    /// One connection may finish its frame past the budget, or half frames could fill it for good.
    is_overdrawn: AtomicBool,
    connections: AtomicUsize,
    stream_threads: AtomicUsize,
}

impl Budget {
    pub(super) fn new(mut limits: Limits) -> Self {
        limits.connection_calls = limits.connection_calls.max(1);
        limits.connection_bytes = limits.connection_bytes.max(1);
        Self {
            limits,
            used: AtomicUsize::new(0),
            unsent: AtomicUsize::new(0),
            arguments: AtomicUsize::new(0),
            is_overdrawn: AtomicBool::new(false),
            connections: AtomicUsize::new(0),
            stream_threads: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(super) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The bytes of abandoned calls, and those of each connection rounded down to a granule.
    #[inline]
    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether only small calls go on.
    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.used() >= self.limits.server_bytes
    }

    /// Whether it is spent mostly on replies. Calls with large replies then wait. They must not wait while
    /// it is spent on requests, since only running the calls frees those.
    pub(super) fn is_spent_on_replies(&self) -> bool {
        self.is_spent() && self.unsent.load(Relaxed) > self.limits.server_bytes / 2
    }

    /// Whether it is so far overspent that no further large reply can be kept.
    pub(super) fn is_past_ceiling(&self) -> bool {
        let overdraft = (self.limits.max_frame as usize).saturating_mul(4);
        self.used() > self.limits.server_bytes.saturating_add(overdraft)
    }

    /// Counts bytes that belong to no connection.
    pub(super) fn charge(&self, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// Counts a call's decoded arguments, unless those of other calls have spent the budget by themselves. A short
    /// request can build much, so holding back long ones would not bound these.
    pub(super) fn charge_arguments(&self, bytes: usize) -> bool {
        let has_room = |held: usize| bytes < GRANULE || held < self.limits.server_bytes;
        let charged =
            self.arguments.try_update(Relaxed, Relaxed, |held| has_room(held).then(|| held + bytes));
        charged.map(|_| self.charge(bytes)).is_ok()
    }

    pub(super) fn refund_arguments(&self, bytes: usize) {
        self.arguments.fetch_sub(bytes, Relaxed);
        self.refund(bytes);
    }

    /// Counts a connection, unless there are too many.
    pub(super) fn take_connection(&self) -> bool {
        take(&self.connections, self.limits.connections)
    }

    pub(super) fn release_connection(&self) {
        self.connections.fetch_sub(1, Relaxed);
    }

    /// Counts a stream that needs a thread, unless there are too many.
    pub(super) fn take_stream_thread(&self) -> bool {
        take(&self.stream_threads, STREAM_THREADS)
    }

    pub(super) fn release_stream_thread(&self) {
        self.stream_threads.fetch_sub(1, Relaxed);
    }
}

fn take(count: &AtomicUsize, limit: usize) -> bool {
    count.try_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1)).is_ok()
}

/// The bytes that one connection holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Holdings {
    pub(super) requests: usize,
    /// Received bytes that are not yet a call.
    pub(super) inbox: usize,
    pub(super) unsent: usize,
}

/// One connection's part of the budget.
#[derive(Default)]
pub(super) struct Account {
    charged: usize,
    charged_as_unsent: usize,
    has_overdraft: bool,
}

impl Account {
    /// Makes the budget agree with what the connection holds now.
    #[inline]
    pub(super) fn settle(&mut self, held: Holdings, budget: &Budget) {
        let adjust = |total: &AtomicUsize, charged: &mut usize, bytes: usize| {
            let charge = bytes / GRANULE * GRANULE;
            if charge != *charged {
                total.fetch_add(charge.wrapping_sub(*charged), Relaxed);
                *charged = charge;
            }
        };
        adjust(&budget.used, &mut self.charged, held.requests + held.inbox + held.unsent);
        adjust(&budget.unsent, &mut self.charged_as_unsent, held.unsent);
        // The overdraft passes on once the frame that needed it has been dealt with.
        if self.has_overdraft && held.inbox < GRANULE && (held.requests < GRANULE || !budget.is_spent()) {
            self.has_overdraft = false;
            budget.is_overdrawn.store(false, Relaxed);
        }
    }

    /// Whether a connection with `inbox` bytes of an unfinished frame may receive more of it.
    pub(super) fn takes_bytes(&mut self, inbox: usize, budget: &Budget) -> bool {
        if inbox < GRANULE || self.has_overdraft || !budget.is_spent() {
            return true;
        }
        self.has_overdraft = !budget.is_overdrawn.swap(true, Relaxed);
        self.has_overdraft
    }

    /// Whether this is the connection that may finish its frame past the budget.
    #[inline]
    pub(super) fn has_overdraft(&self) -> bool {
        self.has_overdraft
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    const NOTHING: Holdings = Holdings { requests: 0, inbox: 0, unsent: 0 };

    fn holding(held: Holdings, budget: &Budget) -> Account {
        let mut account = Account::default();
        account.settle(held, budget);
        account
    }

    #[test]
    fn only_a_budget_that_is_spent_mostly_on_replies_holds_large_replies_back() {
        let budget = Budget::new(Limits::default());
        let mut account = holding(Holdings { unsent: 511 * MIB, ..NOTHING }, &budget);
        assert!(!budget.is_spent() && !budget.is_spent_on_replies());
        account.settle(Holdings { requests: 256 * MIB, unsent: 256 * MIB, ..NOTHING }, &budget);
        assert!(budget.is_spent() && !budget.is_spent_on_replies());
        account.settle(Holdings { requests: 255 * MIB, unsent: 257 * MIB, ..NOTHING }, &budget);
        assert!(budget.is_spent_on_replies());
    }

    #[test]
    fn the_ceiling_is_four_frames_above_the_budget() {
        let budget = Budget::new(Limits::default());
        budget.charge(1024 * MIB);
        assert!(!budget.is_past_ceiling());
        budget.charge(1);
        assert!(budget.is_past_ceiling());
    }

    #[test]
    fn one_frame_at_a_time_may_finish_past_the_budget() {
        let budget = Budget::new(Limits { server_bytes: MIB, ..Limits::default() });
        let [mut first, mut second] = [(); 2].map(|()| holding(Holdings { inbox: MIB, ..NOTHING }, &budget));
        assert!(first.takes_bytes(MIB, &budget) && !second.takes_bytes(MIB, &budget));
        assert!(Account::default().takes_bytes(GRANULE - 1, &budget), "a small frame must not wait");
        first.settle(Holdings { requests: MIB, ..NOTHING }, &budget);
        assert!(!second.takes_bytes(MIB, &budget));
        first.settle(NOTHING, &budget);
        assert!(second.takes_bytes(MIB, &budget));
    }

    #[test]
    fn the_budget_follows_what_is_held_and_ends_empty_with_its_overdraft_free() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let budget = Budget::new(Limits { server_bytes: 4 * MIB, ..Limits::default() });
            let mut peers: [(Account, Holdings); 5] = Default::default();
            for _ in 0..1_000 {
                let (account, held) = &mut peers[random.usize(..5)];
                let bytes = random.usize(..2 * MIB) >> random.u8(..12);
                match random.u8(..3) {
                    0 if account.takes_bytes(held.inbox, &budget) => held.inbox = bytes,
                    1 => held.unsent = bytes,
                    _ => held.requests = bytes,
                }
                account.settle(*held, &budget);
                let held: usize =
                    peers.iter().map(|(_, held)| held.requests + held.inbox + held.unsent).sum();
                assert!(held - budget.used() < 5 * GRANULE, "seed {seed}");
                assert!(
                    peers.iter().filter(|(account, _)| account.has_overdraft()).count() <= 1,
                    "seed {seed}"
                );
            }
            peers.iter_mut().for_each(|(account, _)| account.settle(NOTHING, &budget));
            assert_eq!((budget.used(), budget.unsent.load(Relaxed)), (0, 0), "seed {seed}");
            assert!(holding(Holdings { inbox: 5 * MIB, ..NOTHING }, &budget).takes_bytes(5 * MIB, &budget));
        }
    }
}
