//! Every way in which a stream ends.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use rpc_smol::{Error, ErrorKind, Outcome};
use trunkline_tests::wait;

use crate::rig::{ENDLESS, Plan, Rig, Settings, each, plain, until_error};

#[test]
fn items_come_in_order_and_then_the_end() {
    each(plain, |rig| {
        let client = rig.client();
        for end in [0, 1, 50_000] {
            let mut items = client.numbers(Plan { end, ..ENDLESS });
            assert!(items.by_ref().map(Result::unwrap).eq(0..end));
            assert!(items.next().is_none());
            assert_eq!(client.calls(), 0);
        }
        rig.probe.wait_until_producers_are_dropped();
    });
}

#[test]
fn an_error_follows_the_earlier_items_and_is_the_last() {
    each(plain, |rig| {
        for fail_at in [0, 3, 20_000] {
            let items = rig.client().numbers(Plan { fail_at, ..ENDLESS });
            assert_eq!(until_error(items, 0), (fail_at, Error::Application(fail_at)));
        }
        assert_eq!(rig.probe.produced(), 1 + 4 + 20_001);
    });
}

#[test]
fn a_panic_follows_the_earlier_items_and_spares_the_connection() {
    each(plain, |rig| {
        let client = rig.client();
        for panic_at in [0, 3, 2_000] {
            let (count, error) = until_error(client.numbers(Plan { panic_at, ..ENDLESS }), 0);
            assert_eq!(
                (count, error.kind(), error.outcome()),
                (panic_at, ErrorKind::Panicked, Outcome::Failed)
            );
        }
        assert_eq!(until_error(client.subscribe("panic"), 0).1.kind(), ErrorKind::Panicked);
        assert_eq!((client.add(5, 6), rig.server.stats().connections), (Ok(11), 1));
        rig.probe.wait_until_producers_are_dropped();
    });
}

#[test]
fn dropping_a_stream_stops_its_producer() {
    each(plain, |rig| {
        let client = rig.client();
        let mut items = client.numbers(ENDLESS);
        assert_eq!(items.next(), Some(Ok(0)));
        drop(items);
        rig.probe.wait_until_producers_are_dropped();
        assert_eq!((client.calls(), client.add(5, 6)), (0, Ok(11)));
    });
}

#[test]
fn dropping_a_quiet_subscription_stops_its_producer_by_its_next_item() {
    each(plain, |rig| {
        let client = rig.client();
        rig.publish(0);
        assert_eq!(client.subscribe("").next(), Some(Ok(0)));
        // The server reads this call after the cancel.
        assert_eq!(client.add(5, 6), Ok(11));
        if rig.flavour == crate::rig::Flavour::Blocking {
            rig.publish(1);
        }
        rig.probe.wait_until_producers_are_dropped();
    });
}

/// Passes on the bytes of every connection, and gives each client's socket to be cut.
fn relay(rig: &Rig) -> (String, mpsc::Receiver<TcpStream>) {
    let (listener, (sender, sockets)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (address, target) = (listener.local_addr().unwrap().to_string(), rig.server.local_addr().to_string());
    thread::spawn(move || {
        for near in listener.incoming().map(Result::unwrap) {
            let far = TcpStream::connect(&target).unwrap();
            for ends in [[&near, &far], [&far, &near]] {
                let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
            sender.send(near).unwrap();
        }
    });
    (address, sockets)
}

#[test]
fn a_broken_link_is_an_error_and_the_stream_does_not_start_again() {
    each(plain, |rig| {
        let (address, sockets) = relay(&rig);
        let mut items =
            rig.client_with(Settings { address: Some(address), ..Settings::default() }).numbers(ENDLESS);
        assert_eq!(items.next(), Some(Ok(0)));
        sockets.recv().unwrap().shutdown(Shutdown::Both).unwrap();
        assert_eq!(until_error(items, 1).1.kind(), ErrorKind::ConnectionLost);
        rig.probe.wait_until_producers_are_dropped();
        assert_eq!(rig.probe.opened(), 1);
    });
}

#[test]
fn a_shutdown_ends_a_stream_that_cannot_finish_in_time_before_the_grace_is_over() {
    each(
        |server| server.grace(Duration::from_secs(2)),
        |rig| {
            let mut items = rig.client().numbers(ENDLESS);
            assert_eq!(items.next(), Some(Ok(0)));
            let stopping = thread::spawn(|| rig.server.shutdown());
            let (_, error) = until_error(items, 1);
            assert_eq!((error.kind(), error.outcome()), (ErrorKind::Closing, Outcome::Failed));
            assert!(stopping.join().unwrap());
        },
    );
}

#[test]
fn a_shutdown_is_an_error_for_a_quiet_subscription() {
    each(
        |server| server.grace(Duration::from_millis(50)),
        |rig| {
            let mut items = rig.client().subscribe("");
            rig.publish(0);
            assert_eq!(items.next(), Some(Ok(0)));
            let stopping = thread::spawn(|| rig.server.shutdown());
            let (count, error) = until_error(items, 1);
            assert_eq!((count, error.kind()), (1, ErrorKind::Closing));
            assert_ne!(error.outcome(), Outcome::NotRun);
            stopping.join().unwrap();
        },
    );
}

#[test]
fn a_quiet_subscription_outlives_the_default_deadline_and_the_ping_limit() {
    let limit = Duration::from_millis(600);
    each(plain, |rig| {
        let client = rig.client_with(Settings {
            default_timeout: Some(limit),
            dead_after: Some(limit),
            ..Settings::default()
        });
        let (items, Rig { publisher, probe, server: _server, .. }) = (client.subscribe(""), rig);
        let consumer = thread::spawn(|| items.collect::<Vec<_>>());
        wait::until("it is open", || probe.opened() == 1);
        thread::sleep(limit * 3 / 2);
        publisher.try_send(7).unwrap();
        publisher.close();
        assert_eq!(consumer.join().unwrap(), [Ok(7)]);
    });
}

#[test]
fn a_stream_that_is_first_read_after_the_default_deadline_is_whole() {
    let limit = Duration::from_millis(400);
    each(plain, |rig| {
        let client = rig.client_with(Settings {
            default_timeout: Some(limit),
            dead_after: Some(limit),
            ..Settings::default()
        });
        let items = client.numbers(Plan { end: 1_000, padding: 1_000, ..ENDLESS });
        thread::sleep(limit * 3 / 2);
        assert!(items.map(Result::unwrap).eq(0..1_000));
    });
}

#[test]
fn an_explicit_timeout_covers_the_whole_stream() {
    each(plain, |rig| {
        let timeout = Duration::from_millis(200);
        let client = rig.client_with(Settings { timeout: Some(timeout), ..Settings::default() });
        for open in [&(|| client.numbers(ENDLESS)) as &dyn Fn() -> _, &|| client.subscribe("")] {
            let started = Instant::now();
            assert_eq!(until_error(open(), 0).1.kind(), ErrorKind::TimedOut);
            assert!(started.elapsed() >= timeout - Duration::from_millis(5));
        }
        rig.publisher.close();
        rig.probe.wait_until_producers_are_dropped();
    });
}

#[test]
fn an_item_over_the_clients_limit_is_an_error() {
    each(plain, |rig| {
        let client = rig.client_with(Settings { max_frame: Some(1 << 16), ..Settings::default() });
        let (count, error) = until_error(client.numbers(Plan { padding: 1 << 17, ..ENDLESS }), 0);
        assert_eq!((count, error.kind()), (0, ErrorKind::TooLarge));
        rig.probe.wait_until_producers_are_dropped();
    });
}
