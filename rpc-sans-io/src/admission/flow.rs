//! What each connection makes a server hold, against its own limits and the server's budget.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::time::Duration;

use rpc_proto::ErrorKind;
use rpc_proto::wire::{Failure, MAX_FRAME};

/// What a connection may hold whatever the others do, and the unit in which the rest is counted.
pub(super) const GRANULE: usize = 16 << 10;
/// What a call is taken to cost beside its bytes.
const CALL_BYTES: usize = 512;
/// The most unanswered calls of a connection that is not heavy.
const LIGHT_CALLS: usize = 16;

/// A server's limits. `docs/server.md` says what a peer sees past each.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The longest frame: 128 MiB.
    pub max_frame: u32,
    /// The calls and streams that one connection may have unanswered: 10,000.
    pub connection_calls: usize,
    /// The bytes of requests and unsent replies at which a connection is no longer read: 8 MiB.
    pub connection_bytes: usize,
    /// The bytes of all connections at which only small calls go on: 512 MiB.
    pub server_bytes: usize,
    /// The connections that are open, or have closed and left calls behind: 50,000.
    pub connections: usize,
    /// The bytes of the retry cache: 256 MiB.
    pub retry_cache_bytes: usize,
    /// How long the retry cache remembers a call: 10 minutes.
    pub retry_cache_time: Duration,
    /// How long a connection may take until its hello is accepted: 10 s.
    pub handshake_time: Duration,
    /// How long a peer may take over each 16 KiB of a frame, sending or receiving: 30 s. A stream's consumer
    /// may rest for longer, until `server_bytes` is reached.
    pub stall_time: Duration,
    /// How long a connection may stay open with no call and no ping: 5 minutes.
    pub idle_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_frame: MAX_FRAME,
            connection_calls: 10_000,
            connection_bytes: 8 << 20,
            server_bytes: 512 << 20,
            connections: 50_000,
            retry_cache_bytes: 256 << 20,
            retry_cache_time: Duration::from_secs(600),
            handshake_time: Duration::from_secs(10),
            stall_time: Duration::from_secs(30),
            idle_time: Duration::from_secs(300),
        }
    }
}

/// The limits, and the bytes that all connections hold.
#[derive(Debug)]
pub struct Budget {
    limits: Limits,
    used: AtomicUsize,
    /// One connection may finish its frame past the budget, or half frames could fill it for good.
    is_overdrawn: AtomicBool,
}

impl Budget {
    /// A budget of which nothing is used.
    pub fn new(limits: Limits) -> Self {
        Self { limits, used: AtomicUsize::new(0), is_overdrawn: AtomicBool::new(false) }
    }

    /// The limits.
    #[inline]
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The bytes that connections hold, each rounded down to 16 KiB.
    #[inline]
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether only small calls go on.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.used() >= self.limits.server_bytes
    }
}

/// What one connection holds.
#[derive(Debug, Default)]
pub struct Flow {
    calls: usize,
    request_bytes: usize,
    /// The part of those two that is open streams.
    streams: usize,
    stream_bytes: usize,
    /// Whether a stream has been open since it last had no call and nothing unsent.
    is_streaming: bool,
    inbox: usize,
    unsent: usize,
    /// How much of that the budget counts.
    charged: usize,
    has_overdraft: bool,
}

impl Flow {
    /// Counts a call that holds `bytes`.
    #[inline]
    pub fn admit(&mut self, bytes: usize, budget: &Budget) {
        self.calls += 1;
        self.request_bytes += bytes + CALL_BYTES;
        self.settle(budget);
    }

    /// Counts off a call that was admitted with `bytes`.
    #[inline]
    pub fn release(&mut self, bytes: usize, budget: &Budget) {
        self.calls -= 1;
        self.request_bytes -= bytes + CALL_BYTES;
        self.settle(budget);
    }

    /// Counts a call that was admitted with `bytes` as a stream, or refuses it. Streams alone must never pause
    /// a connection, since their credit and their cancels could then not be read.
    pub fn open_stream(&mut self, bytes: usize, budget: &Budget) -> Result<(), Failure<'static>> {
        let (bytes, room) = (bytes + CALL_BYTES, budget.limits.connection_bytes / 4 * 3);
        if bytes > room {
            return Err(Failure::not_run(
                ErrorKind::TooLarge,
                "the stream's arguments would fill its connection",
            ));
        }
        if self.streams + 1 >= budget.limits.connection_calls || self.stream_bytes + bytes > room {
            return Err(Failure::not_run(ErrorKind::Busy, "too many streams are open on this connection"));
        }
        self.is_streaming = true;
        self.streams += 1;
        self.stream_bytes += bytes;
        Ok(())
    }

    /// Counts off a stream that was opened with `bytes`.
    pub fn close_stream(&mut self, bytes: usize) {
        self.streams -= 1;
        self.stream_bytes -= bytes + CALL_BYTES;
    }

    /// Whether the client may leave what it is sent unread for as long as it likes. A stream's consumer may,
    /// while the server has memory to spare.
    pub fn may_rest(&self, budget: &Budget) -> bool {
        self.is_streaming && !budget.is_spent()
    }

    /// Sets the memory that holds received bytes.
    pub fn set_inbox(&mut self, bytes: usize, budget: &Budget) {
        self.inbox = bytes;
        self.settle(budget);
    }

    /// Sets the bytes that wait to be sent.
    #[inline]
    pub fn set_unsent(&mut self, bytes: usize, budget: &Budget) {
        self.unsent = bytes;
        self.is_streaming &= bytes > 0 || self.calls > 0;
        self.settle(budget);
    }

    /// How many calls are unanswered.
    #[inline]
    pub fn calls(&self) -> usize {
        self.calls
    }

    /// Whether it has so many calls that the work of other connections should not queue behind them.
    #[inline]
    pub fn is_heavy(&self) -> bool {
        self.calls > LIGHT_CALLS
    }

    /// Whether another call may be taken. If not, that changes when a call ends or a reply leaves.
    #[inline]
    pub fn takes_calls(&self, budget: &Budget) -> bool {
        let (held, limits) = (self.request_bytes + self.unsent, &budget.limits);
        self.calls < limits.connection_calls.max(1)
            && held < limits.connection_bytes.max(1)
            && (held < GRANULE || !budget.is_spent())
    }

    /// Whether a connection that takes calls may also receive more of a frame. If not, that depends on
    /// the other connections, so ask again shortly.
    pub fn takes_bytes(&mut self, budget: &Budget) -> bool {
        if self.inbox < GRANULE || self.has_overdraft || !budget.is_spent() {
            return true;
        }
        self.has_overdraft = !budget.is_overdrawn.swap(true, Relaxed);
        self.has_overdraft
    }

    /// Whether so much is unsent that the connection's calls must not produce more yet.
    #[inline]
    pub fn is_clogged(&self, budget: &Budget) -> bool {
        self.unsent >= budget.limits.connection_bytes.max(1) || self.unsent >= GRANULE && budget.is_spent()
    }

    /// Whether replies that nothing could hold back have piled up so far that the connection must close.
    #[inline]
    pub fn is_ruinous(&self, budget: &Budget) -> bool {
        let limits = &budget.limits;
        let frame = limits.max_frame as usize;
        // A small call may draw a large reply, so many connections that hold one each can pass the budget too.
        self.unsent > 4 * GRANULE
            && budget.is_spent()
            && (self.unsent > limits.connection_bytes.saturating_add(frame)
                || budget.used() > limits.server_bytes.saturating_add(frame.saturating_mul(4)))
    }

    #[inline]
    fn settle(&mut self, budget: &Budget) {
        let charge = (self.request_bytes + self.inbox + self.unsent) / GRANULE * GRANULE;
        if charge != self.charged {
            budget.used.fetch_add(charge.wrapping_sub(self.charged), Relaxed);
            self.charged = charge;
        }
        if self.has_overdraft
            && self.inbox < GRANULE
            && (charge == 0 || !budget.is_spent() || self.calls == 0)
        {
            self.has_overdraft = false;
            budget.is_overdrawn.store(false, Relaxed);
        }
    }
}
