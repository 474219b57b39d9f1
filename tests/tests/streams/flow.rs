//! Credit: who waits for whom, and how much is held meanwhile.

use std::thread;

use rpc_smol::{ErrorKind, Limits, Outcome};

use crate::rig::{ENDLESS, Plan, each, plain, settled, until_error};

const WINDOW: u32 = 512 << 10;
const WIDEST_WINDOW: u32 = 8 << 20;

#[test]
fn a_slow_consumer_slows_its_producer_and_no_other_call() {
    each(
        |server| server.handlers(1).readers(1),
        |rig| {
            let (client, padding) = (rig.client(), 1_000);
            let mut slow = client.numbers(Plan { padding, ..ENDLESS });
            for taken in [0..1, 1..400] {
                assert!(slow.by_ref().take(taken.len()).map(Result::unwrap).eq(taken.clone()));
                let ahead = settled(|| rig.probe.produced()) - taken.end;
                assert!(ahead <= WINDOW / padding, "the producer is {ahead} items ahead");
                assert!(rig.server.stats().bytes_held <= WINDOW as usize);
            }
            let before = rig.probe.produced();
            assert_eq!(client.add(5, 6), Ok(11));
            assert!(client.numbers(Plan { end: 2_000, padding, ..ENDLESS }).map(Result::unwrap).eq(0..2_000));
            assert_eq!((rig.probe.produced() - before, rig.server.stats().connections), (2_000, 1));
            assert_eq!(slow.next(), Some(Ok(400)));

            // A consumer that has kept up has a wider window, and the server still holds little of it.
            assert!(slow.by_ref().take(20_000).map(Result::unwrap).eq(401..20_401));
            let ahead = settled(|| rig.probe.produced()) - 22_401;
            assert!(ahead <= WIDEST_WINDOW / padding, "the producer is {ahead} items ahead");
            assert!(rig.server.stats().bytes_held <= 2 * WINDOW as usize);
        },
    );
}

#[test]
fn a_blocked_producers_earlier_items_arrive() {
    each(plain, |rig| {
        let mut items = rig.client().subscribe("");
        for number in 0..20 {
            rig.publish(number);
            assert_eq!(items.next(), Some(Ok(number)));
        }
        rig.publisher.close();
        assert_eq!(items.next(), None);
    });
}

#[test]
fn items_larger_than_the_window_and_the_connections_budget_arrive_whole() {
    each(plain, |rig| {
        for padding in [WINDOW + 1, 9 << 20] {
            let items: Vec<_> =
                rig.client().count(Plan { end: 3, padding, ..ENDLESS }).map(Result::unwrap).collect();
            assert!(
                items.into_iter().eq((0..3).map(|number| (number, vec![number as u8; padding as usize])))
            );
        }
    });
}

#[test]
fn many_threads_read_their_own_streams_of_one_connection() {
    each(plain, |rig| {
        let client = rig.client();
        thread::scope(|scope| {
            for end in 1_000..1_016 {
                let items = client.numbers(Plan { end, padding: 700, ..ENDLESS });
                scope.spawn(move || assert!(items.map(Result::unwrap).eq(0..end)));
            }
        });
        assert_eq!(client.calls(), 0);
    });
}

#[test]
fn streams_never_fill_the_connection_that_their_credit_must_cross() {
    each(
        |server| server.limits(Limits { connection_calls: 4, ..Limits::default() }),
        |rig| {
            let (client, plan) = (rig.client(), Plan { padding: 1_000, ..ENDLESS });
            let mut open = [(); 3].map(|()| client.numbers(plan));
            let refused = client.numbers(plan).next().unwrap().unwrap_err();
            assert_eq!((refused.kind(), refused.outcome()), (ErrorKind::Busy, Outcome::NotRun));
            open.iter_mut().for_each(|items| assert!(items.take(1_000).map(Result::unwrap).eq(0..1_000)));
            assert_eq!(client.add(5, 6), Ok(11));
            drop(open);
            rig.probe.wait_until_producers_are_dropped();
            assert_eq!(client.numbers(plan).next(), Some(Ok(0)));
        },
    );
}

#[test]
fn a_stream_whose_arguments_would_fill_its_connection_is_refused() {
    each(
        |server| server.limits(Limits { connection_bytes: 1 << 16, ..Limits::default() }),
        |rig| {
            let client = rig.client();
            let (_, refused) = until_error(client.subscribe(&"x".repeat(1 << 16)), 0);
            assert_eq!((refused.kind(), refused.outcome()), (ErrorKind::TooLarge, Outcome::NotRun));
            assert_eq!(client.add(5, 6), Ok(11));
        },
    );
}

/// A blocking client reads only while it is waited on, and a Unix socket holds less than the window.
#[cfg(unix)]
#[test]
fn a_resting_consumer_is_not_taken_for_a_stalled_client() {
    let stall_time = std::time::Duration::from_millis(100);
    let path = std::env::temp_dir().join(format!("trunkline-resting-{}.sock", std::process::id()));
    crate::rig::each_on(
        &format!("unix:{}", path.display()),
        |server| server.limits(Limits { stall_time, ..Limits::default() }),
        |rig| {
            // The first stream is still open during the rest, and the second has ended on the server.
            for (end, padding) in [(3, 1 << 20), (1, WINDOW - 100)] {
                let client = rig.client();
                assert_eq!(client.add(5, 6), Ok(11));
                let items = client.numbers(Plan { end, padding, ..ENDLESS });
                thread::sleep(stall_time * 3);
                assert!(items.map(Result::unwrap).eq(0..end));
            }
        },
    );
}
