//! Items from the client: how they flow, and each way in which they end.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use rpc_smol::{ErrorKind, Limits, Outcome, RawCall, SendError, Server};
use rpc_std::Client;
use trunkline_tests::wait;

use crate::relay::{Relay, refusing};
use crate::store::{ALL, Handler, StoreProxy, on_all_sides};

fn ones(len: usize) -> Bytes {
    vec![1; len].into()
}

impl Handler {
    #[track_caller]
    fn ends_with(&self, ending: Result<(), ErrorKind>) {
        wait::until("the upload has ended", || !self.endings.lock().unwrap().is_empty());
        assert_eq!(std::mem::take(&mut *self.endings.lock().unwrap()), [ending]);
    }

    fn has_read(&self, count: u32) {
        wait::until("the items are read", || self.read.load(SeqCst) == count);
    }
}

#[test]
fn items_of_every_size_arrive_whole_and_end_cleanly() {
    on_all_sides(|sides| {
        let handler = Handler::new();
        let server = sides.serve(&handler);
        let client = sides.connect(server.local_addr());
        let mixed = [0, 1, 8_180, 8_190, 16_383, 3, 16_384, 65_536, 2, 3 << 20];
        for lengths in [&[][..], &mixed, &[40; 12_000]] {
            let (mut sender, sum) = client.put(ALL);
            lengths.iter().for_each(|&len| sender.send(&ones(len)).unwrap());
            sender.end();
            assert_eq!(sum().unwrap(), lengths.iter().sum::<usize>() as u64);
            handler.ends_with(Ok(()));
        }
        wait::until("nothing is held", || server.stats().bytes_held == 0);
    });
}

#[test]
fn a_deferred_handler_reads_on_another_thread() {
    on_all_sides(|sides| {
        let server = sides.serve(&Handler::new());
        let (mut sender, sum) = StoreProxy::new(Client::connect(server.local_addr()).unwrap()).put_later(ALL);
        (0..100).for_each(|_| sender.send(&ones(20_000)).unwrap());
        sender.end();
        assert_eq!(sum.wait().unwrap(), 2_000_000);
    });
}

#[test]
fn a_burst_of_items_arrives_although_its_sender_does_nothing_more() {
    on_all_sides(|sides| {
        let handler = Handler::new();
        let server = sides.serve(&handler);
        let (mut sender, _sum) = sides.connect(server.local_addr()).put(ALL);
        for round in 1..=20 {
            (0..50).for_each(|_| sender.send(&Bytes::new()).unwrap());
            handler.has_read(round * 50);
        }
    });
}

#[test]
fn an_upload_that_is_dropped_cancelled_or_cut_is_an_error_to_its_handler() {
    on_all_sides(|sides| {
        let handler = Handler::new();
        let server = sides.serve(&handler);
        let relay = Relay::to(&server.local_addr().to_string());
        let (client, mut count) = (sides.connect(&relay.address), 0);
        let mut begin = || {
            let (mut sender, sum) = client.put(ALL);
            sender.send(&ones(1)).unwrap();
            count += 1;
            handler.has_read(count);
            (sender, sum)
        };

        let (sender, sum) = begin();
        drop(sender);
        handler.ends_with(Err(ErrorKind::Cancelled));
        let error = sum().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Cancelled, Outcome::Unknown));
        assert!(error.to_string().contains("call its `end`"), "{error}");

        let (sender, sum) = begin();
        drop(sum);
        sender.end();
        handler.ends_with(Err(ErrorKind::Cancelled));

        let (mut sender, sum) = begin();
        relay.cut();
        handler.ends_with(Err(ErrorKind::Cancelled));
        let error = std::iter::repeat_with(|| sender.send(&ones(1))).find_map(Result::err).unwrap();
        assert!(matches!(error, SendError::Failed(error) if error.kind() == ErrorKind::ConnectionLost));
        assert_eq!(sum().unwrap_err().outcome(), Outcome::Unknown);
        assert_eq!(relay.accepted(), 1, "an upload that had begun was sent again");
    });
}

#[test]
fn a_timeout_covers_the_whole_upload_on_both_sides() {
    on_all_sides(|sides| {
        let handler = Handler::new();
        let server = sides.serve(&handler);
        let client = Client::connect(server.local_addr()).unwrap().with_timeout(Duration::from_millis(500));
        let (mut sender, sum) = StoreProxy::new(client).put(ALL);
        sender.send(&ones(1)).unwrap();
        handler.ends_with(Err(ErrorKind::TimedOut));
        assert_eq!(sum.wait().unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn an_early_answer_stops_the_sender() {
    on_all_sides(|sides| {
        let server = sides.serve(&Handler::new());
        let client = sides.connect(server.local_addr());
        for most in [0, 3] {
            let (mut sender, sum) = client.put(most);
            let error = std::iter::repeat_with(|| sender.send(&ones(1000))).find_map(Result::err).unwrap();
            assert!(matches!(error, SendError::Stopped), "{error}");
            drop(sender);
            assert_eq!(sum().unwrap(), u64::from(most) * 1000);
        }
    });
}

#[test]
fn a_sender_waits_for_a_slow_handler_and_other_calls_go_on() {
    on_all_sides(|sides| {
        let handler = Handler::gated();
        let server = sides.serve(&handler);
        let (client, sent) = (sides.connect(server.local_addr()), AtomicUsize::new(0));
        let (mut sender, sum) = client.put(ALL);
        thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..200 {
                    sender.send(&ones(64 << 10)).unwrap();
                    sent.fetch_add(1, SeqCst);
                }
                sender.end();
            });
            wait::until("the first window is used", || sent.load(SeqCst) >= 8);
            (0..100).for_each(|_| client.ping().unwrap());
            assert_eq!(sent.load(SeqCst), 8);
            wait::until("the items count against the budget", || server.stats().bytes_held >= 7 << 16);
            handler.gate.0.close();
        });
        assert_eq!(sum().unwrap(), 200 << 16);
    });
}

#[test]
fn a_two_way_stream_takes_turns_or_flows_both_ways_at_once() {
    on_all_sides(|sides| {
        let server = sides.serve(&Handler::new());
        let (mut sender, mut items) = sides.connect(server.local_addr()).double(ALL);
        for number in 1..50 {
            sender.send(&number).unwrap();
            assert_eq!(items.next().unwrap().unwrap(), 2 * number);
        }
        thread::spawn(move || {
            (1..=40_000).for_each(|number| sender.send(&number).unwrap());
            sender.end();
        });
        assert!(items.map(Result::unwrap).eq((1..=40_000).map(|number| 2 * number).chain([0])));
    });
}

#[test]
fn a_handler_that_stops_reading_goes_on_with_its_own_items() {
    on_all_sides(|sides| {
        let handler = Handler::gated();
        let server = sides.serve(&handler);
        let (mut sender, items) = sides.connect(server.local_addr()).double(2);
        let error = (1..).find_map(|number| sender.send(&number).err()).unwrap();
        assert!(matches!(error, SendError::Stopped), "{error}");
        drop(sender);
        handler.gate.0.close();
        assert_eq!(items.collect::<Result<Vec<_>, _>>().unwrap(), [2, 4, 0]);
    });
}

#[test]
fn a_stream_that_has_opened_misses_nothing() {
    on_all_sides(|sides| {
        let handler = Handler::new();
        let server = sides.serve(&handler);
        let client = sides.connect(server.local_addr());
        for number in 0..20 {
            let mut items = client.subscribe();
            items.opened().unwrap();
            handler.publish(number);
            assert_eq!(items.next().unwrap().unwrap(), number);
        }
        let (_port, address) = refusing();
        let mut items = sides.connect(address).subscribe();
        assert_eq!(items.opened().unwrap_err().kind(), ErrorKind::Unreachable);
        assert_eq!(items.next().unwrap().unwrap_err().outcome(), Outcome::NotRun);
    });
}

#[test]
fn an_upload_fails_over_until_its_handler_begins_to_read() {
    on_all_sides(|sides| {
        let standby = sides.serve(&Handler { is_standby: true, ..Handler::new() });
        let (active, (_port, dead)) = (sides.serve(&Handler::new()), refusing());
        let list = format!("{dead},{},{}", standby.local_addr(), active.local_addr());
        for count in [0, 3] {
            let (mut sender, sum) = sides.connect(&list).put(ALL);
            (0..count).for_each(|_| sender.send(&ones(1)).unwrap());
            sender.end();
            assert_eq!(sum().unwrap(), count);
        }
    });
}

#[test]
fn an_item_that_is_too_long_fails_the_call_and_leaves_no_gap() {
    on_all_sides(|sides| {
        let handler = Handler::new();
        let limits = Limits { max_frame: 1000, ..Limits::default() };
        let server = sides.builder(&handler).limits(limits).bind("127.0.0.1:0").unwrap();
        let client = sides.connect(server.local_addr());
        let (mut sender, sum) = client.put(ALL);
        (0..100).for_each(|_| sender.send(&ones(100)).unwrap());
        let error = sender.send(&ones(1000)).unwrap_err();
        assert!(matches!(&error, SendError::Failed(error) if error.kind() == ErrorKind::TooLarge), "{error}");
        sender.end();
        assert_eq!(sum().unwrap_err().kind(), ErrorKind::TooLarge);
        handler.ends_with(Err(ErrorKind::Cancelled));
        client.ping().unwrap();
    });
}

#[test]
fn long_items_that_wait_count_against_the_budget_and_fail_past_its_ceiling() {
    on_all_sides(|sides| {
        let handler = Handler::gated();
        let limits = Limits { server_bytes: 1 << 20, max_frame: 1 << 20, ..Limits::default() };
        let server = sides.builder(&handler).limits(limits).bind("127.0.0.1:0").unwrap();
        let client = sides.connect(server.local_addr());
        let mut uploads = Vec::from_iter((0..12).map(|_| client.put(ALL)));
        // Each handler reads one item, and then waits at the gate.
        uploads.iter_mut().for_each(|(sender, _)| sender.send(&ones(1)).unwrap());
        handler.has_read(12);
        uploads.iter_mut().for_each(|(sender, _)| sender.send(&ones(1_000_000)).unwrap());
        let (_sender, sum) = uploads.pop().unwrap();
        assert_eq!(sum().unwrap_err().kind(), ErrorKind::TooLarge);
        assert!((4 << 20..7 << 20).contains(&server.stats().bytes_held));
        drop(uploads);
        handler.gate.0.close();
        wait::until("nothing is held", || server.stats().bytes_held == 0);
    });
}

#[test]
fn a_shutdown_lets_an_upload_finish() {
    on_all_sides(|sides| {
        let server = sides.serve(&Handler::new());
        let (mut sender, sum) = sides.connect(server.local_addr()).put(ALL);
        sender.send(&ones(1)).unwrap();
        let address = server.local_addr().to_string();
        let stopping = thread::spawn(|| server.shutdown());
        wait::until("the server has stopped listening", || std::net::TcpStream::connect(&address).is_err());
        (0..40).for_each(|_| sender.send(&ones(50_000)).unwrap());
        sender.end();
        assert_eq!(sum().unwrap(), 2_000_001);
        assert!(stopping.join().unwrap());
    });
}

#[test]
fn a_fallback_is_given_no_upload() {
    let server = Server::builder().fallback(async |call: RawCall| drop(call)).bind("127.0.0.1:0").unwrap();
    let (mut sender, sum) = StoreProxy::new(Client::connect(server.local_addr()).unwrap()).put(ALL);
    assert!(matches!(sender.send(&ones(1)), Err(SendError::Failed(_))));
    let error = sum.wait().unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unsupported, Outcome::NotRun));
}
