//! What a shutdown does to streams and open calls.

use std::sync::Arc;
use std::time::Duration;

use rpc_smol::{ErrorKind, Outcome, Server};
use trunkline_tests::wait::until;

use crate::rig::{HOUR, Items, Kind, Setup};
use crate::services::board_methods::{Hold, Later};
use crate::services::{BoardProxy, TopicsProxy, bytes};

/// Reads a stream to the error with which a shutdown ends it. Gives how many items came first.
#[track_caller]
fn count_until_cut<T>(mut items: Items<T>) -> usize {
    let (count, error) = items.by_ref().enumerate().find_map(|(at, item)| Some((at, item.err()?))).unwrap();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Closing, Outcome::Failed), "{error}");
    assert!(items.next().is_none());
    count
}

#[test]
fn a_download_that_can_end_in_time_does() {
    for setup in Setup::native() {
        let mut rig = setup.serve_with(Server::builder().grace(HOUR));
        let caller = rig.caller();
        let (mut slow, mut large) =
            (items!(caller, TopicsProxy::ticks(Some(50))), items!(caller, TopicsProxy::count(100, 100_000)));
        assert!(slow.next().unwrap().is_ok() && large.next().unwrap().is_ok());
        let stopping = rig.stop();
        assert!(!stopping.is_over());
        assert!(slow.map(Result::unwrap).eq(1..50));
        assert!(large.map(|item| item.unwrap().0).eq(1..100));
        drop(caller);
        assert!(stopping.result());
    }
}

#[test]
fn a_cancellable_stream_ends_at_once() {
    for setup in Setup::native() {
        let mut rig = setup.serve_with(Server::builder().grace(HOUR));
        let items = rig.caller().subscribe();
        let stopping = rig.stop();
        assert_eq!(count_until_cut(items), 0);
        assert!(stopping.result());
        assert_eq!(rig.state.awaited(), 0);
    }
}

#[test]
fn a_stream_with_no_known_end_goes_on_for_a_while_and_ends_before_the_grace_period() {
    for setup in Setup::native() {
        let mut rig = setup.serve_with(Server::builder().grace(Duration::from_millis(1_200)));
        let mut items = items!(rig.caller(), TopicsProxy::ticks(None));
        assert_eq!(items.next(), Some(Ok(0)));
        let stopping = rig.stop();
        // At the end of the grace period the outcome would be unknown.
        assert!(count_until_cut(items) > 15);
        assert!(stopping.result());
    }
}

#[test]
fn a_stream_whose_consumer_does_not_read_ends_before_the_grace_period() {
    for setup in Setup::native() {
        let (ended, causes) = std::sync::mpsc::channel();
        let builder = Server::builder().on_disconnect(move |_, cause| ended.send(cause.to_string()).unwrap());
        let mut rig = setup.serve_with(builder.grace(Duration::from_secs(1)));
        let mut items = items!(rig.caller(), TopicsProxy::count(1_000, 10_000));
        assert!(items.next().unwrap().is_ok());
        assert!(rig.stop().result());
        let cause = causes.recv().unwrap();
        assert!(cause.contains("shutting down") && !cause.contains("grace period"), "{cause}");
        assert!(items.last().unwrap().is_err());
    }
}

#[test]
fn a_handler_that_shuts_its_own_server_down_is_answered_and_waits_for_no_grace_period() {
    for setup in Setup::all() {
        let mut rig = setup.serve_with(Server::builder().grace(HOUR));
        *rig.state.own_server.lock().unwrap() = rig.server.take();
        assert_eq!(call!(rig.caller(), BoardProxy::stop()), Ok(true));
        until("the services are dropped", || Arc::strong_count(&rig.state) == 1);
    }
}

#[test]
fn a_panic_value_whose_drop_panics_spares_its_thread() {
    for setup in Setup::all() {
        let mut rig = setup.serve_with(Server::builder().readers(1).handlers(1));
        let caller = rig.caller();
        assert_eq!(call!(caller, BoardProxy::crash()).unwrap_err().kind(), ErrorKind::Panicked);
        caller.assert_is_served();
        drop(caller);
        assert!(rig.stop().result());
    }
}

#[test]
fn a_call_that_is_open_at_the_end_of_the_grace_period_has_an_unknown_outcome_and_goes_nowhere_else() {
    for setup in Setup::all() {
        let (mut rig, spare) = (setup.serve_with(Server::builder().grace(Duration::ZERO)), setup.serve());
        let caller = connect!(setup, format!("{},{}", rig.address, spare.address));
        let call = start!(caller, BoardProxy::later(1));
        rig.state.await_started(1);
        let stopping = rig.stop();
        assert_eq!(call().unwrap_err().outcome(), Outcome::Unknown);
        assert_eq!(spare.state.started(), []);
        assert!(stopping.result());
    }
}

#[test]
fn open_calls_are_answered_before_their_connection_closes() {
    for setup in Setup::all().filter(|setup| setup.client == Kind::Blocking) {
        let mut rig = setup.serve_with(Server::builder().grace(Duration::from_millis(50)));
        let mut raw = rig.raw();
        raw.send::<Later>([(1,); 3]);
        raw.send::<Hold>([(1, bytes(0))]);
        rig.state.await_started(4);
        let stopping = rig.stop();
        (0..4).for_each(|_| assert_eq!(raw.reply().unwrap_err().outcome(), Outcome::Unknown));
        assert_eq!(stopping.result(), setup.handlers == Kind::Async);
    }
}
