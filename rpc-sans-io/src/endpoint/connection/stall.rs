//! Finds the peers that stall, go silent or sit idle.
//!
//! A blocking client has no thread of its own, so while its program does something else it neither reads its
//! replies nor finishes a request. Such a rest is no stall for as long as the server has memory to spare.

use core::time::Duration;

use rpc_proto::wire::Failure;
use rpc_proto::{ErrorKind, Outcome};

use crate::Instant;
use crate::endpoint::Limits;
use crate::endpoint::budget::{GRANULE, LARGE_REPLY};

/// How often a connection with work in hand is looked at. It is shorter than a client's ping interval.
const TICK: Duration = Duration::from_secs(2);

/// A connection's state at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct Observation {
    /// Whether its hello has been accepted.
    pub(super) is_open: bool,
    /// Whether the server has frames of it that it has not handled, and so has not read on.
    pub(super) is_paused: bool,
    /// Whether its window is used up, so that the client may have calls that it cannot send.
    pub(super) is_full: bool,
    pub(super) is_memory_short: bool,
    /// Whether the client keeps to a window.
    pub(super) has_window: bool,
    /// The latest deadline that any of its calls has stated. A stream with none counts as for ever.
    pub(super) latest_deadline: Instant,
    /// If it has open streams, the interval at which it has promised to be heard.
    pub(super) heartbeat: Option<Duration>,
    pub(super) calls: usize,
    /// The bytes of an unfinished frame.
    pub(super) unread: usize,
    pub(super) unsent: usize,
    /// All the bytes ever received, and when the last came.
    pub(super) received: u64,
    pub(super) received_at: Instant,
    /// All the bytes ever sent.
    pub(super) sent: u64,
}

/// What to do about a connection.
pub(super) enum Verdict {
    Keep {
        /// When to look again. After new input, look by [`StallDetector::soon`].
        until: Instant,
        /// Whether to send a pong, because its pings or its calls cannot get through.
        pong: bool,
    },
    Close(Failure<'static>),
}

/// Remembers when a connection last made progress.
pub(super) struct StallDetector {
    /// When the connection was accepted, or last went on after a pause.
    reading_since: Instant,
    reading: Mark,
    writing: Mark,
    active: Mark,
}

/// When there was last progress, and the count of bytes by which the next is known.
#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    count: u64,
}

impl StallDetector {
    pub(super) fn new(now: Instant) -> Self {
        let mark = Mark { at: now, count: 0 };
        Self { reading_since: now, reading: mark, writing: mark, active: mark }
    }

    /// When to look at a connection that has just had input.
    #[inline]
    pub(super) fn soon(now: Instant, limits: &Limits) -> Instant {
        let shortest = limits.handshake_time.min(limits.stall_time).min(limits.idle_time);
        now + (shortest / 4).clamp(Duration::from_millis(1), TICK)
    }

    /// Notes that the connection is read again after a pause.
    pub(super) fn resume(&mut self, now: Instant) {
        self.reading_since = now;
    }

    pub(super) fn check(&mut self, seen: Observation, limits: &Limits, now: Instant) -> Verdict {
        let has_work = seen.calls + seen.unread + seen.unsent > 0;
        self.note_progress(&seen, has_work, now);
        let stalled = |cause| Verdict::Close(Failure::new(ErrorKind::Closing, Outcome::Unknown, cause));
        let unused = |cause| Verdict::Close(Failure::not_run(ErrorKind::Closing, cause));
        if !seen.is_open && now >= self.reading_since + limits.handshake_time {
            unused("the handshake took too long")
        } else if now > self.reading.at + limits.stall_time && (!seen.has_window || seen.is_memory_short) {
            stalled("the client stalled in the middle of a frame")
        } else if now > self.must_read_by(&seen, limits) {
            stalled("the client does not read its replies")
        } else if now > self.must_be_heard_by(&seen, limits) {
            stalled("the client has gone silent")
        } else if has_work || !seen.is_open {
            let pong = seen.unsent == 0 && (seen.is_paused || seen.is_full || seen.unread > 0);
            Verdict::Keep { until: Self::soon(now, limits), pong }
        } else if now >= self.active.at + limits.idle_time {
            unused("the connection was idle")
        } else {
            Verdict::Keep { until: self.active.at + limits.idle_time, pong: false }
        }
    }

    fn note_progress(&mut self, seen: &Observation, has_work: bool, now: Instant) {
        let step = GRANULE as u64;
        let is_in_new_frame = seen.received.saturating_sub(seen.unread as u64) >= self.reading.count;
        if seen.unread == 0 || seen.is_paused || is_in_new_frame || seen.received >= self.reading.count + step
        {
            self.reading = Mark { at: now, count: seen.received };
        }
        if seen.unsent == 0 || seen.sent >= self.writing.count {
            self.writing = Mark { at: now, count: seen.sent + step.min(seen.unsent as u64) };
        }
        if has_work || seen.received + seen.sent != self.active.count {
            self.active = Mark { at: now, count: seen.received + seen.sent };
        }
    }

    /// By when the client must have read another 16 KiB. When memory is short, this drops first the
    /// connections that have read nothing for longest.
    fn must_read_by(&self, seen: &Observation, limits: &Limits) -> Instant {
        if seen.is_memory_short && seen.unsent >= LARGE_REPLY {
            self.writing.at + limits.stall_time / 10
        } else if seen.is_memory_short {
            self.writing.at + limits.stall_time
        } else if seen.has_window {
            Instant::NEVER
        } else {
            seen.latest_deadline.max(self.writing.at + limits.stall_time.saturating_mul(10))
        }
    }

    /// A heartbeat that waits behind a part of a frame, or behind a pause, is not missed.
    fn must_be_heard_by(&self, seen: &Observation, limits: &Limits) -> Instant {
        match seen.heartbeat.filter(|_| !seen.is_paused && seen.unread == 0) {
            Some(interval) => seen.received_at.max(self.reading_since) + limits.stall_time.max(interval * 3),
            None => Instant::NEVER,
        }
    }
}
