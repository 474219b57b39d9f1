use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_sans_io::admission::{Limits, Observation, Verdict, Watch};

use super::seeded;

const QUIET: Observation =
    Observation { is_open: true, is_paused: false, calls: 0, unread: 0, unsent: 0, received: 50, sent: 50 };

/// Looks whenever the watch asks to, for up to an hour. Gives the second at which it closes, and why.
fn fate(mut seen_at: impl FnMut(u64) -> Observation) -> Option<(u64, &'static str)> {
    let (mut watch, mut now) = (Watch::new(Instant::ZERO), Instant::ZERO);
    while now - Instant::ZERO < Duration::from_secs(3_600) {
        let second = (now - Instant::ZERO).as_secs();
        match watch.check(seen_at(second), &Limits::default(), now) {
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
    let seen = |second| Observation { is_open: false, received: second << 20, ..QUIET };
    assert_eq!(fate(seen), Some((10, "the handshake took too long")));
}

#[test]
fn an_idle_connection_is_looked_at_once_more_and_closed_after_five_minutes() {
    let mut looks = 0;
    let seen = |_| {
        looks += 1;
        QUIET
    };
    assert_eq!(fate(seen), Some((300, "the connection was idle")));
    assert_eq!(looks, 2);
}

#[test]
fn pings_long_calls_and_a_pause_keep_a_connection_open() {
    assert_eq!(fate(|second| Observation { received: second, ..QUIET }), None);
    assert_eq!(fate(|_| Observation { calls: 1, ..QUIET }), None);
    assert_eq!(fate(|_| Observation { calls: 1, is_paused: true, unread: 10, ..QUIET }), None);
}

#[test]
fn a_client_whose_pings_cannot_be_read_gets_pongs() {
    let pongs = |seen| {
        let verdict = Watch::new(Instant::ZERO).check(seen, &Limits::default(), Instant::ZERO);
        matches!(verdict, Verdict::Keep { pong: true, .. })
    };
    let paused = Observation { calls: 1, is_paused: true, ..QUIET };
    let all = [paused, Observation { unread: 1, ..QUIET }, Observation { unsent: 1, ..paused }, QUIET];
    assert_eq!(all.map(pongs), [true, true, false, false]);
}

#[test]
fn a_peer_lives_if_it_moves_16_kib_in_thirty_seconds_and_is_dropped_if_it_trickles() {
    seeded(|random| {
        for (rate, lives) in [(random.u64(..500), false), (random.u64(600..100_000), true)] {
            let sending = |second| {
                let unread = 4 + second * rate;
                Observation { unread: unread as usize, received: 50 + unread, ..QUIET }
            };
            let reading = |second| Observation { unsent: 1 << 20, sent: second * rate, ..QUIET };
            let dropped = |cause| (!lives).then_some((32, cause));
            assert_eq!(fate(sending), dropped("the client stalled in the middle of a frame"));
            assert_eq!(fate(reading), dropped("the client does not read its replies"));
        }
    });
}

#[test]
fn a_peer_that_is_always_in_the_middle_of_another_small_frame_has_not_stalled() {
    assert_eq!(fate(|second| Observation { unread: 5, received: 50 + 20 * second, ..QUIET }), None);
    assert_eq!(fate(|second| Observation { unsent: 5, sent: 50 + 20 * second, ..QUIET }), None);
}
