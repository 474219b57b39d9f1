//! Streams and one-way calls, from the client's side.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use rpc_std::{ErrorKind, Outcome};
use trunkline_tests::wait::until;

use crate::clients::{LONG, SHORT, each, each_native, fails, promptly};
use crate::lab::{FeedProxy, Host};
use crate::relay::Relay;
use crate::servers::Settings;

#[test]
fn a_stream_gives_all_its_items_and_may_outlive_the_default_timeout() {
    let host = Host::start();
    each_native(|setup| {
        let feed = FeedProxy::new(connect!(setup, &host.address, timeout(10 * SHORT)).client);
        let mut items = feed.count(40_000).map(Result::unwrap);
        assert_eq!(items.next(), Some(0));
        thread::sleep(11 * SHORT);
        assert!(items.eq(1..40_000));
        assert_eq!(feed.count(0).count(), 0);
    });
}

#[test]
fn a_slow_consumer_holds_back_its_producer_and_no_other_call() {
    each_native(|setup| {
        let host = Host::start();
        let lab = connect!(setup, &host.address);
        let mut items = FeedProxy::new(&lab.client).count(i32::MAX);
        assert_eq!(items.next(), Some(Ok(0)));
        until("the producer rests", || {
            let before = host.counter();
            assert_eq!(lab.add(5, 6), Ok(11));
            thread::sleep(SHORT);
            host.counter() == before
        });
        assert!(host.counter() < 40_000);
        drop(items);
        assert_eq!(lab.client.stats().calls, 0);
    });
}

#[test]
fn a_broken_connection_or_a_timeout_ends_a_stream_with_an_error() {
    let host = Host::start();
    each_native(|setup| {
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address);
        let mut items = FeedProxy::new(&lab.client).count(i32::MAX);
        assert_eq!(items.next(), Some(Ok(0)));
        relay.cut();
        fails(items.last().unwrap(), ErrorKind::ConnectionLost, Outcome::Unknown);

        let last = FeedProxy::new(handle!(lab, with_timeout(SHORT)).client).count(i32::MAX).last();
        assert_eq!(last.unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_stream_fails_over_from_a_standby_server_before_its_first_item() {
    let (standby, active) = (Host::start(), Host::start());
    standby.is_standby.store(true, SeqCst);
    each_native(|setup| {
        let feed = FeedProxy::new(connect!(setup, format!("{},{}", standby.address, active.address)).client);
        assert_eq!(Vec::from_iter(feed.count(2)), [Ok(0), Ok(1)]);
    });
}

#[test]
fn each_threads_one_way_calls_arrive_in_order() {
    each_native(|setup| {
        let host = Host::with(Settings { handlers: 1, ..Default::default() });
        let lab = connect!(setup, &host.address, timeout(LONG), ping_interval(LONG));
        let (lab, feed) = (&lab, &FeedProxy::new(&lab.client));
        thread::scope(|scope| {
            for first in [0, 1000, 2000, 3000] {
                scope.spawn(move || {
                    for value in first..first + 200 {
                        promptly(|| feed.note(value, &vec![0; value as usize % 50 * 500])).unwrap();
                        assert!(value % 3 > 0 || lab.add(5, 6) == Ok(11));
                    }
                });
            }
        });
        until("all have run", || host.notes.lock().unwrap().len() == 800);
        let mut notes = host.notes.lock().unwrap();
        notes.sort_by_key(|value| value / 1000);
        assert!(notes.is_sorted());
    });
}

#[test]
fn a_native_only_method_is_refused_on_hadoops_wire() {
    let host = Host::start();
    each(|setup| {
        if setup.wire == rpc_std::wire::Dialect::Hadoop {
            let feed = FeedProxy::new(connect!(setup, &host.address).client);
            fails(feed.note(1, b""), ErrorKind::Unsupported, Outcome::NotRun);
            fails(feed.count(1).last().unwrap(), ErrorKind::Unsupported, Outcome::NotRun);
        }
    });
}
