//! Streams that are fed through a handle, and the places that streams take.

use rpc_smol::{Error, ErrorKind, Feed, FeedError, Limits, Outcome, Server};
use trunkline_tests::wait::until;

use crate::rig::{Caller, HOUR, Items, Rig, Setup};
use crate::services::TopicsProxy;

/// How many blocking iterators a server runs at once.
const STREAM_THREADS: usize = 1_024;

fn subscribe(rig: &Rig, caller: &Caller) -> (Items<i32>, Feed<i32, u32>) {
    (caller.subscribe(), rig.state.feeds.lock().unwrap().pop().unwrap())
}

fn follow(caller: &Caller) -> Result<Items<i32>, Error<u32>> {
    let mut items = items!(caller, TopicsProxy::follow());
    items.next().unwrap().map(|_| items)
}

fn follow_all(caller: &Caller, count: usize) -> Vec<Items<i32>> {
    let mut all: Vec<_> = (0..count).map(|_| items!(caller, TopicsProxy::follow())).collect();
    all.iter_mut().for_each(|items| assert_eq!(items.next(), Some(Ok(0))));
    all
}

#[test]
fn a_feed_sends_from_any_thread_and_waits_for_its_consumer() {
    for setup in Setup::native_blocking() {
        let rig = setup.serve();
        let (items, mut feed) = subscribe(&rig, &rig.caller());
        let feeder = std::thread::spawn(move || {
            (1..20_000).for_each(|number| feed.send(number).unwrap());
            (20_000..40_000).for_each(|number| smol::block_on(feed.send_async(number)).unwrap());
            feed.end(Ok(()));
        });
        assert!(items.map(Result::unwrap).eq(1..40_000));
        feeder.join().unwrap();
        rig.await_no_calls();
    }
}

#[test]
fn a_full_feed_gives_its_item_back_and_can_still_end() {
    for setup in Setup::native_blocking() {
        for ending in [Ok(()), Err(9)] {
            let rig = setup.serve();
            let (items, mut feed) = subscribe(&rig, &rig.caller());
            let full = (1..10_000_000).find_map(|number| feed.try_send(number).err());
            let Some(FeedError::Full(unsent)) = full else { panic!("{full:?}") };
            feed.end(ending);
            assert!(
                items.eq((1..unsent).map(Ok).chain(ending.err().map(|code| Err(Error::Application(code)))))
            );
        }
    }
}

#[test]
fn dropping_a_feed_fails_its_stream_after_the_items_that_it_sent() {
    for setup in Setup::native_blocking() {
        let rig = setup.serve();
        let (mut items, mut feed) = subscribe(&rig, &rig.caller());
        feed.try_send(1).unwrap();
        drop(feed);
        assert_eq!(items.next(), Some(Ok(1)));
        assert_eq!(items.next().unwrap().unwrap_err().outcome(), Outcome::Failed);
        assert_eq!(items.next(), None);
    }
}

#[test]
fn a_quiet_feed_learns_that_its_consumer_has_left() {
    for setup in Setup::native_blocking() {
        for disconnects in [false, true] {
            let rig = setup.serve();
            let (caller, cutter) = rig.cuttable_caller();
            let (items, mut feed) = subscribe(&rig, &caller);
            assert!(!feed.is_cancelled());
            if disconnects {
                cutter.cut()
            } else {
                drop(items)
            }
            until("the feed knows", || feed.is_cancelled());
            assert_eq!(feed.try_send(1), Err(FeedError::Cancelled(1)));
            drop(feed);
            rig.await_no_calls();
        }
    }
}

#[test]
fn a_feed_that_waits_for_room_is_woken_when_its_consumer_leaves() {
    for setup in Setup::native_blocking() {
        let rig = setup.serve();
        let caller = rig.caller();
        let (items, mut feed) = subscribe(&rig, &caller);
        while feed.try_send(1).is_ok() {}
        let feeder =
            std::thread::spawn(move || std::iter::repeat_with(|| feed.send(2)).find_map(Result::err));
        drop(items);
        until("the feeder has ended", || feeder.is_finished());
        assert_eq!(feeder.join().unwrap(), Some(FeedError::Cancelled(2)));
    }
}

#[test]
fn subscriptions_need_no_thread_and_so_outnumber_the_blocking_iterators() {
    for setup in Setup::native() {
        let rig = setup.serve_with(Server::builder().handlers(1));
        let caller = rig.caller();
        let subscriptions: Vec<_> = (0..STREAM_THREADS + 50).map(|_| caller.subscribe()).collect();
        assert_eq!(rig.state.awaited(), subscriptions.len());
        drop(subscriptions);
        until("every handler knows", || rig.state.awaited() == 0);
    }
}

#[test]
fn iterators_that_wait_for_consumers_who_have_left_hold_up_neither_new_streams_nor_a_shutdown() {
    for setup in Setup::native_blocking() {
        let mut rig = setup.serve_with(Server::builder().grace(HOUR));
        let caller = rig.caller();
        // An iterator that is not yet waiting when its consumer leaves ends at once.
        while rig.state.awaited() < STREAM_THREADS + 50 {
            drop(follow_all(&caller, 100));
        }
        assert_eq!(items!(caller, TopicsProxy::count(3, 0)).map(Result::unwrap).count(), 3);
        drop(caller);
        assert!(!rig.stop().result());
        rig.state.release();
        until("their threads have ended", || rig.state.awaited() == 0);
    }
}

fn assert_refuses_as_busy_after(rig: &Rig, count: usize) {
    let caller = connect!(rig.setup, &rig.address, max_retries(1));
    let mut open = follow_all(&caller, count);
    let error = follow(&caller).err().unwrap();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Busy, Outcome::NotRun));
    assert_eq!(rig.stats().refused_calls, 2);
    open.pop();
    open.push(follow(&caller).unwrap());
}

#[test]
fn a_stream_past_the_limit_of_threads_is_busy_each_time_and_keeps_no_place() {
    Setup::native_blocking().for_each(|setup| assert_refuses_as_busy_after(&setup.serve(), STREAM_THREADS));
}

#[test]
fn a_stream_past_its_connections_limit_is_busy_each_time_and_keeps_no_place() {
    for setup in Setup::native() {
        assert_refuses_as_busy_after(
            &setup.serve_within(Limits { connection_calls: 4, ..Limits::default() }),
            3,
        );
    }
}
