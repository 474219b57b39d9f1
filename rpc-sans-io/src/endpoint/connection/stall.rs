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

#[cfg(test)]
mod tests {
    use super::*;

    const STALLED: &str = "the client stalled in the middle of a frame";
    const NOT_READING: &str = "the client does not read its replies";

    fn quiet() -> Observation {
        Observation { is_open: true, received: 50, sent: 50, ..Observation::default() }
    }

    /// Looks whenever the detector asks to, for up to an hour. Gives the second at which it closes, and why.
    fn fate(mut seen_at: impl FnMut(u64) -> Observation) -> Option<(u64, &'static str)> {
        let (mut detector, mut now) = (StallDetector::new(Instant::ZERO), Instant::ZERO);
        while now - Instant::ZERO < Duration::from_secs(3_600) {
            let second = (now - Instant::ZERO).as_secs();
            match detector.check(seen_at(second), &Limits::default(), now) {
                Verdict::Close(failure) => return Some((second, failure.message)),
                Verdict::Keep { until, .. } => {
                    assert!(until > now);
                    now = until;
                }
            }
        }
        None
    }

    #[test]
    fn a_handshake_gets_ten_seconds_however_much_it_sends() {
        let seen = |second| Observation { is_open: false, received: second << 20, ..quiet() };
        assert_eq!(fate(seen), Some((10, "the handshake took too long")));
    }

    #[test]
    fn an_idle_connection_is_looked_at_once_more_and_closed_after_five_minutes() {
        let mut looks = 0;
        let seen = |_| {
            looks += 1;
            quiet()
        };
        assert_eq!(fate(seen), Some((300, "the connection was idle")));
        assert_eq!(looks, 2);
    }

    #[test]
    fn pings_long_calls_and_a_pause_keep_a_connection_open() {
        assert_eq!(fate(|second| Observation { received: second, ..quiet() }), None);
        assert_eq!(fate(|_| Observation { calls: 1, ..quiet() }), None);
        assert_eq!(fate(|_| Observation { calls: 1, is_paused: true, unread: 10, ..quiet() }), None);
    }

    #[test]
    fn a_client_whose_pings_or_calls_cannot_get_through_gets_pongs() {
        let pongs = |seen| {
            let verdict = StallDetector::new(Instant::ZERO).check(seen, &Limits::default(), Instant::ZERO);
            matches!(verdict, Verdict::Keep { pong: true, .. })
        };
        let busy = Observation { calls: 1, ..quiet() };
        let paused = Observation { is_paused: true, ..busy };
        let stuck = [paused, Observation { is_full: true, ..busy }, Observation { unread: 1, ..quiet() }];
        assert_eq!(stuck.map(pongs), [true; 3]);
        assert_eq!([Observation { unsent: 1, ..paused }, busy, quiet()].map(pongs), [false; 3]);
    }

    #[test]
    fn a_peer_lives_if_it_moves_16_kib_in_time_and_is_dropped_if_it_trickles() {
        for (rate, lives) in [(0, false), (40, false), (500, false), (600, true), (100_000, true)] {
            let sending = |second| {
                let unread = 4 + second * rate;
                Observation { unread: unread as usize, received: 50 + unread, ..quiet() }
            };
            assert_eq!(fate(sending), (!lives).then_some((32, STALLED)));
            let reading = |second| Observation { unsent: 1 << 20, sent: second * rate / 10, ..quiet() };
            assert_eq!(fate(reading), (!lives).then_some((302, NOT_READING)));
        }
    }

    #[test]
    fn a_peer_that_is_always_in_the_middle_of_another_small_frame_has_not_stalled() {
        assert_eq!(fate(|second| Observation { unread: 5, received: 50 + 20 * second, ..quiet() }), None);
        assert_eq!(fate(|second| Observation { unsent: 5, sent: 50 + 20 * second, ..quiet() }), None);
    }

    #[test]
    fn a_client_with_a_window_may_rest_until_memory_is_short() {
        let resting = Observation { has_window: true, ..quiet() };
        let [sending, reading] = [Observation { unread: 5, ..resting }, Observation { unsent: 5, ..resting }];
        assert_eq!([sending, reading].map(|seen| fate(|_| seen)), [None; 2]);
        let short = |seen| fate(|second| Observation { is_memory_short: second >= 100, ..seen });
        assert_eq!([sending, reading].map(short), [Some((100, STALLED)), Some((100, NOT_READING))]);
    }

    #[test]
    fn a_client_without_a_window_may_leave_its_replies_until_its_latest_deadline() {
        let seen = Observation { unsent: 5, latest_deadline: Instant::from_millis(999_000), ..quiet() };
        assert_eq!(fate(|_| seen), Some((1_000, NOT_READING)));
    }

    #[test]
    fn when_memory_is_short_a_client_that_leaves_large_replies_goes_first() {
        let short = Observation { is_memory_short: true, has_window: true, ..quiet() };
        let fates = [LARGE_REPLY, LARGE_REPLY - 1].map(|unsent| fate(|_| Observation { unsent, ..short }));
        assert_eq!(fates, [Some((4, NOT_READING)), Some((32, NOT_READING))]);
    }

    #[test]
    fn silence_closes_a_connection_only_after_a_promise_that_could_be_heard() {
        let promised = Observation { calls: 1, heartbeat: Some(Duration::from_secs(3)), ..quiet() };
        assert_eq!(fate(|_| promised), Some((32, "the client has gone silent")));
        let seldom = Observation { heartbeat: Some(Duration::from_secs(60)), ..promised };
        assert_eq!(fate(|_| seldom), Some((182, "the client has gone silent")));
        let heard = |second| Observation { received_at: Instant::from_millis(second * 1_000), ..promised };
        assert_eq!(fate(heard), None);
        assert_eq!(fate(|_| Observation { is_paused: true, ..promised }), None);
        assert_eq!(fate(|_| Observation { heartbeat: None, ..promised }), None);
    }
}
