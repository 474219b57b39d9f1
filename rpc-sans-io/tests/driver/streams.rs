//! Streams, in fixed memory at both ends.

use rpc_sans_io::{Error, ErrorKind, Outcome};

use crate::calls::failure;
use crate::device::{CalcProxy, FeedProxy};
use crate::line::{Bench, TIMEOUT_MS};

const NEVER: u32 = u32::MAX;

#[test]
fn a_stream_gives_its_items_and_then_its_end_or_its_error() {
    let bench = Bench::new();
    let mut feed = FeedProxy::new(bench.client());
    assert!(feed.count(1000, NEVER).unwrap().eq((0..1000).map(Ok)));
    assert_eq!(feed.count(0, NEVER).unwrap().count(), 0);
    assert!(feed.count(9, 2).unwrap().eq([Ok(0), Ok(1), Err(Error::Application(2))]));
    assert!(feed.count(9, 0).unwrap().eq([Err(Error::Application(0))]));
    assert_eq!((bench.device.open_streams(), bench.now.get()), (0, 0));
}

#[test]
fn a_slow_consumer_holds_its_producer_back_for_longer_than_the_timeout() {
    let bench = Bench::new();
    let mut feed = FeedProxy::new(bench.client());
    for (number, item) in (0..5).zip(feed.count(NEVER, NEVER).unwrap()) {
        bench.now.set(bench.now.get() + 10 * TIMEOUT_MS);
        bench.settle();
        assert_eq!((item, bench.device.produced()), (Ok(number), number + 1));
    }
}

#[test]
fn dropping_a_stream_or_restarting_its_client_drops_the_producer() {
    let bench = Bench::new();
    let mut feed = FeedProxy::new(bench.client());
    assert_eq!(feed.count(NEVER, NEVER).unwrap().next(), Some(Ok(0)));
    bench.settle();
    assert_eq!(bench.device.open_streams(), 0);

    std::mem::forget(feed.count(NEVER, NEVER));
    assert_eq!(bench.device.open_streams(), 1);
    assert_eq!(CalcProxy::new(bench.client()).add(2, 3), Ok(5));
    assert_eq!(bench.device.open_streams(), 0);
}

#[test]
fn a_lost_cancel_does_not_keep_the_only_slot() {
    let bench = Bench::new();
    let mut feed = FeedProxy::new(bench.client());
    let stream = feed.count(NEVER, NEVER).unwrap();
    bench.port.tx.borrow_mut().damage_once(0, Vec::clear);
    drop(stream);
    assert!(feed.count(3, NEVER).unwrap().eq((0..3).map(Ok)));
}

#[test]
fn whichever_frame_is_lost_a_stream_is_whole_or_ends_in_an_error() {
    let mut broken = 0;
    for (lost, is_request) in (0..12).flat_map(|lost| [(lost, true), (lost, false)]) {
        let bench = Bench::new();
        let pipe = if is_request { &bench.port.tx } else { &bench.port.rx };
        pipe.borrow_mut().damage_once(lost, Vec::clear);
        let mut feed = FeedProxy::new(bench.client());
        let mut items: Vec<_> =
            feed.count(4, NEVER).map_or_else(|error| vec![Err(error.into())], Vec::from_iter);
        match items.pop_if(|item| item.is_err()) {
            Some(error) => {
                assert_eq!(failure(error), (ErrorKind::ConnectionLost, Outcome::Unknown));
                broken += 1;
            }
            None => assert_eq!(items.len(), 4),
        }
        assert!(items.iter().cloned().eq((0..items.len() as u32).map(Ok)));
        pipe.borrow_mut().damage = None;
        assert!(feed.count(4, NEVER).unwrap().eq((0..4).map(Ok)));
    }
    assert_eq!(broken, 6, "the call, the four items and the end");
}

#[test]
fn a_dead_line_or_a_restart_is_an_error_and_no_quiet_end() {
    for (restart_at, kind) in [(None, ErrorKind::TimedOut), (Some(1), ErrorKind::ConnectionLost)] {
        let bench = Bench::new();
        let mut feed = FeedProxy::new(bench.client());
        let mut stream = feed.count(NEVER, NEVER).unwrap();
        assert_eq!(stream.next(), Some(Ok(0)));
        bench.is_frozen.set(true);
        bench.restart_at.set(restart_at);
        assert_eq!(failure(stream.next().unwrap()), (kind, Outcome::Unknown));
        assert_eq!(stream.next(), None);
    }
}
