//! Finds the peers that stall or sit idle.

use core::time::Duration;

use rpc_proto::wire::Failure;
use rpc_proto::{ErrorKind, Outcome};

use super::Limits;
use super::flow::GRANULE;
use crate::Instant;

/// How often a connection with work in hand is looked at. It is shorter than a client's ping interval.
const TICK: Duration = Duration::from_secs(2);

/// A connection's state at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    /// Whether its hello has been accepted.
    pub is_open: bool,
    /// Whether the server has chosen not to read it, for its own calls' sake.
    pub is_paused: bool,
    /// Its unanswered calls.
    pub calls: usize,
    /// The bytes of an unfinished frame.
    pub unread: usize,
    /// The bytes that wait to be sent.
    pub unsent: usize,
    /// All the bytes ever received.
    pub received: u64,
    /// All the bytes ever sent.
    pub sent: u64,
}

/// What to do about a connection.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// Leave it open.
    Keep {
        /// When to look again. After new input, look by [`Watch::soon`].
        until: Instant,
        /// Whether to send a pong, because its pings cannot get through.
        pong: bool,
    },
    /// Close it, for this reason.
    Close(Failure<'static>),
}

/// Remembers when a connection last made progress.
#[derive(Debug)]
pub struct Watch {
    accepted: Instant,
    reading: Mark,
    writing: Mark,
    active: Mark,
}

/// When there was last progress, and the count of bytes by which the next is known.
#[derive(Clone, Copy, Debug)]
struct Mark {
    at: Instant,
    count: u64,
}

impl Watch {
    /// For a connection accepted `now`.
    pub fn new(now: Instant) -> Self {
        let mark = Mark { at: now, count: 0 };
        Self { accepted: now, reading: mark, writing: mark, active: mark }
    }

    /// When to look at a connection that has just had input.
    #[inline]
    pub fn soon(now: Instant, limits: &Limits) -> Instant {
        let shortest = limits.handshake_time.min(limits.stall_time).min(limits.idle_time);
        now + (shortest / 4).clamp(Duration::from_millis(1), TICK)
    }

    /// Does not hold the time until `now` against a client that reads nothing.
    pub fn excuse(&mut self, now: Instant) {
        self.writing.at = now;
    }

    /// Judges the connection.
    pub fn check(&mut self, seen: Observation, limits: &Limits, now: Instant) -> Verdict {
        let step = GRANULE as u64;
        let frame_start = seen.received.saturating_sub(seen.unread as u64);
        if seen.unread == 0
            || seen.is_paused
            || frame_start >= self.reading.count
            || seen.received >= self.reading.count + step
        {
            self.reading = Mark { at: now, count: seen.received };
        }
        if seen.unsent == 0 || seen.sent >= self.writing.count {
            self.writing = Mark { at: now, count: seen.sent + step.min(seen.unsent as u64) };
        }
        let has_work = seen.calls + seen.unread + seen.unsent > 0;
        if has_work || seen.received + seen.sent != self.active.count {
            self.active = Mark { at: now, count: seen.received + seen.sent };
        }
        let stalled = |message| Verdict::Close(Failure::new(ErrorKind::Closing, Outcome::Unknown, message));
        match () {
            _ if !seen.is_open && now >= self.accepted + limits.handshake_time => {
                Verdict::Close(Failure::not_run(ErrorKind::Closing, "the handshake took too long"))
            }
            _ if now > self.reading.at + limits.stall_time => {
                stalled("the client stalled in the middle of a frame")
            }
            _ if now > self.writing.at + limits.stall_time => stalled("the client does not read its replies"),
            _ if has_work || !seen.is_open => Verdict::Keep {
                until: Self::soon(now, limits),
                pong: seen.unsent == 0 && (seen.is_paused || seen.unread > 0),
            },
            _ if now >= self.active.at + limits.idle_time => {
                Verdict::Close(Failure::not_run(ErrorKind::Closing, "the connection was idle"))
            }
            _ => Verdict::Keep { until: self.active.at + limits.idle_time, pong: false },
        }
    }
}
