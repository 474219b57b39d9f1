//! The call table: matching replies, timeouts, and the end of a connection.

use std::time::Duration;

use rpc_sans_io::client::Client;
use rpc_sans_io::wire::{Dialect, Failure, hadoop};
use rpc_sans_io::{Error, ErrorKind, Fixed, Growable, Instant, Outcome, RemoteError};

use crate::pair::calc_methods::Add;
use crate::pair::{Kit, Pair, SECOND, SLOTS, scenarios};

const HOUR: Duration = Duration::from_secs(3600);
const LOST: (ErrorKind, Outcome) = (ErrorKind::ConnectionLost, Outcome::Unknown);
const TIMED_OUT: (ErrorKind, Outcome) = (ErrorKind::TimedOut, Outcome::Unknown);

scenarios! {
    fn replies_find_their_calls_in_any_order(pair) {
        (0..5).for_each(|value| _ = pair.hold(value, SECOND).unwrap());
        pair.exchange();
        for value in [3, 0, 4, 2, 1] {
            pair.answer(value);
            pair.exchange();
            assert_eq!(std::mem::take(&mut pair.ended), [(value, Ok(value))].into());
        }
        assert_eq!(pair.client.poll_timeout(), None);
    }

    fn an_error_fails_only_its_call(pair) {
        pair.call::<Add>(1, (i32::MAX, 1), SECOND).unwrap();
        pair.call::<Add>(2, (5, 6), SECOND).unwrap();
        pair.exchange();
        assert_eq!(pair.ended[&1], Err(Error::Application(RemoteError::new("the sum overflows"))));
        assert_eq!(pair.ended[&2], Ok(11));
    }

    fn a_fatal_reply_fails_every_call(pair) {
        (0..3).for_each(|value| _ = pair.hold(value, HOUR).unwrap());
        pair.exchange();
        pair.server.close(Failure::garbage("enough"), &mut pair.down.sent);
        pair.exchange();
        (0..3).for_each(|value| assert_eq!(pair.failure(value), (ErrorKind::Protocol, Outcome::Unknown)));
        assert!(pair.client.error().unwrap().to_string().contains("enough"));
    }

    fn waiting_calls_fail_at_once_when_the_server_dies(pair) {
        (0..10).for_each(|value| _ = pair.hold(value, HOUR).unwrap());
        pair.exchange();
        pair.cut();
        pair.pass(Duration::ZERO);
        (0..10).for_each(|value| assert_eq!(pair.failure(value), LOST));
    }

    fn a_dead_table_takes_no_call(pair) {
        pair.hold(1, HOUR).unwrap();
        pair.cut();
        for _ in 0..2 {
            assert_eq!(pair.hold(2, HOUR).unwrap_err().outcome(), Outcome::NotRun);
            pair.run_timers();
        }
        assert_eq!((pair.failure(1), pair.ended.len(), pair.client.in_flight()), (LOST, 0, 0));
    }

    fn a_call_is_in_the_table_before_its_bytes_can_leave(pair) {
        pair.call::<Add>(1, (5, 6), SECOND).unwrap();
        assert_eq!(pair.client.in_flight(), 1);
        pair.exchange();
        assert_eq!((&pair.ended[&1], pair.client.late_replies()), (&Ok(11), 0));
    }

    fn ids_wrap_around_a_parked_call(pair) {
        let last = if pair.wire == Dialect::Hadoop { hadoop::MAX_CALL_ID } else { u64::MAX - 1 };
        let parked = pair.hold(-1, HOUR).unwrap();
        let client = std::mem::replace(&mut pair.client, Client::new(pair.wire, [0; 16]));
        pair.client = client.with_next_id(last - 1);
        let ids = [0, 1, 2, 3].map(|value| pair.call::<Add>(value, (value, 0), SECOND).unwrap());
        assert_eq!((parked, ids), (1, [last - 1, last, 2, 3]));
        pair.exchange();
        pair.answer(-1);
        pair.exchange();
        assert_eq!(pair.ended, (-1..4).map(|value| (value, Ok(value))).collect());
    }

    fn a_late_reply_is_counted_and_dropped(pair) {
        let id = pair.hold(1, SECOND).unwrap();
        pair.pass(SECOND);
        assert_eq!(pair.failure(1), TIMED_OUT);
        assert_eq!(pair.cancels, Vec::from_iter((pair.wire == Dialect::Native).then_some(id)));
        pair.hold(2, SECOND).unwrap();
        pair.answer(1);
        pair.exchange();
        assert_eq!((pair.ended.len(), pair.client.late_replies()), (0, 1));
        pair.answer(2);
        pair.exchange();
        assert_eq!(pair.ended[&2], Ok(2));
    }

    fn a_deadline_travels_as_the_time_remaining(pair) {
        pair.now = Instant::ZERO + HOUR;
        pair.hold(1, SECOND).unwrap();
        pair.pass(SECOND - Duration::from_nanos(1));
        assert_eq!(pair.held[&1].timeout_ms, (pair.wire == Dialect::Native).then_some(1000));
        assert!(pair.ended.is_empty());
        pair.pass(Duration::from_nanos(1));
        assert_eq!(pair.failure(1), TIMED_OUT);
    }

    fn long_timeouts_neither_overflow_nor_expire_across_a_tick_wrap(pair) {
        pair.now = Instant::from_millis(u64::from(u32::MAX) - 5);
        let longest_stated = Duration::from_millis(u32::MAX.into());
        let timeouts = [Duration::MAX, Duration::from_secs(u64::MAX / 7), longest_stated + SECOND, longest_stated];
        for (value, timeout) in (0..).zip(timeouts) {
            pair.hold(value, timeout).unwrap();
        }
        pair.pass(HOUR / 10);
        let stated = Vec::from_iter(pair.held.values().map(|held| held.timeout_ms));
        assert_eq!(stated, [None, None, None, (pair.wire == Dialect::Native).then_some(u32::MAX)]);
        (0..4).for_each(|value| pair.answer(value));
        pair.exchange();
        assert_eq!(pair.ended, (0..4).map(|value| (value, Ok(value))).collect());
    }

    fn replies_cut_short_at_any_byte_give_the_right_value_or_none(pair) {
        for length in 0.. {
            pair.connect(Client::new(pair.wire, [7; 16]));
            (0..3).for_each(|value| _ = pair.call::<Add>(value, (value, 1000), SECOND).unwrap());
            pair.feed_server(usize::MAX);
            let is_whole = length == pair.down.sent.len();
            pair.feed_client(length);
            pair.cut();
            pair.run_timers();
            for value in 0..3 {
                match pair.ended.remove(&value).unwrap() {
                    Ok(sum) => assert_eq!(sum, value + 1000),
                    Err(error) => assert_eq!((error.kind(), error.outcome(), is_whole), (LOST.0, LOST.1, false)),
                }
            }
            if is_whole {
                break;
            }
        }
    }

    fn a_request_cut_short_at_any_byte_does_not_run(pair) {
        for length in 0.. {
            pair.connect(Client::new(pair.wire, [7; 16]));
            let id = pair.hold(1, SECOND).unwrap();
            let is_whole = length == pair.up.sent.len();
            pair.feed_server(length);
            assert_eq!((pair.held.get(&1).map(|held| held.id), pair.server_failure), (is_whole.then_some(id), None));
            if is_whole {
                break;
            }
        }
    }
}

fn abandon_calls<K: Kit>(wire: Dialect) {
    let mut pair = Pair::<K>::new(wire, usize::MAX);
    for value in 0..100_000 {
        let id = pair.hold(value, Duration::from_millis(1)).unwrap();
        if value % 2 == 0 {
            assert_eq!(pair.client.cancel(id, &mut pair.up.sent), Some(value));
        }
        if value % 10 == 9 {
            pair.now = pair.now + Duration::from_millis(1);
            pair.run_timers();
            assert_eq!(std::mem::take(&mut pair.ended).len(), 5);
            pair.up.sent = Default::default();
        }
    }
    assert_eq!((pair.client.in_flight(), pair.client.poll_timeout()), (0, None));
}

#[test]
fn abandoned_calls_leave_nothing_behind() {
    for wire in [Dialect::Native, Dialect::Hadoop] {
        abandon_calls::<Fixed<SLOTS>>(wire);
        abandon_calls::<Growable>(wire);
    }
}

#[test]
fn a_full_table_refuses_a_call_as_not_run() {
    let mut pair = Pair::<Fixed<SLOTS>>::new(Dialect::Native, usize::MAX);
    (0..SLOTS as i32).for_each(|value| _ = pair.hold(value, SECOND).unwrap());
    let error = pair.hold(-1, SECOND).unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Full, Outcome::NotRun));
    pair.exchange();
    assert_eq!(pair.held.len(), SLOTS);
}

#[test]
fn a_hundred_thousand_calls_can_be_in_flight() {
    let mut pair = Pair::<Growable>::new(Dialect::Native, usize::MAX);
    let mut values = Vec::from_iter(0..100_000);
    for &value in &values {
        pair.hold(value, HOUR + SECOND * (value as u32 % 97)).unwrap();
    }
    pair.exchange();
    fastrand::Rng::with_seed(1).shuffle(&mut values);
    values.iter().for_each(|&value| pair.answer(value));
    pair.exchange();
    assert!(values.iter().all(|value| pair.ended[value] == Ok(*value)));
}

#[test]
fn a_reply_from_before_the_hosts_restart_reaches_no_call_on_a_line() {
    let mut pair = Pair::<Fixed<SLOTS>>::new(Dialect::Line, 1);
    let old = pair.hold(1, SECOND).unwrap();
    pair.exchange();
    pair.connect(Client::new(Dialect::Line, *b"the next client!"));
    assert_eq!(pair.hold(2, SECOND).unwrap(), old);
    pair.answer(1);
    pair.exchange();
    assert!(pair.ended.is_empty());
    pair.answer(2);
    pair.exchange();
    assert_eq!(pair.ended[&2], Ok(2));
}

#[test]
fn unanswered_pings_end_a_long_call_and_answered_ones_do_not() {
    let mut pair = Pair::<Growable>::new(Dialect::Native, usize::MAX);
    pair.hold(1, HOUR).unwrap();
    pair.pass(60 * SECOND);
    assert!(pair.ended.is_empty());
    pair.piece = 0;
    pair.pass(10 * SECOND);
    assert_eq!(pair.failure(1), LOST);
}
