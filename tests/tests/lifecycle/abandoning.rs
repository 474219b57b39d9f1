//! Calls whose callers have left.

use std::time::Duration;

use rpc_smol::wire::Dialect;
use rpc_smol::{Error, ErrorKind, Limits, Outcome, RawCall, RemoteError, RpcError, Server, service};
use trunkline_tests::wait::until;

use crate::rig::{Caller, Rig, Setup, Started};
use crate::services::{BoardProxy, TopicsProxy};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Leaving {
    Timeout,
    Cancel,
    Disconnect,
}

type Start<T> = fn(&Caller) -> Started<Result<T, Error<RemoteError>>>;

/// Hadoop's wire carries no cancel.
fn ways_to_leave() -> impl Iterator<Item = (Setup, Leaving)> {
    let on_both = Setup::all().flat_map(|setup| [(setup, Leaving::Timeout), (setup, Leaving::Disconnect)]);
    on_both.chain(Setup::native().map(|setup| (setup, Leaving::Cancel)))
}

/// Starts a call, and leaves it once its handler runs. Gives the client, which stays.
fn leave<T: std::fmt::Debug>(rig: &Rig, how: Leaving, start: Start<T>) -> Caller {
    println!("{how:?}");
    let ((cuttable, cutter), before) = (rig.cuttable_caller(), rig.state.started().len());
    // The cutter keeps sockets open that their client has closed.
    let caller = if how == Leaving::Disconnect { cuttable } else { rig.caller() };
    caller.assert_is_served();
    let timeout = Duration::from_millis(if how == Leaving::Timeout { 250 } else { 60_000 });
    let call = start(&caller.with_timeout(timeout));
    rig.state.await_started(before + 1);
    match how {
        Leaving::Timeout => assert_eq!(call().unwrap_err().kind(), ErrorKind::TimedOut),
        Leaving::Cancel => drop(call),
        Leaving::Disconnect => {
            cutter.cut();
            assert_eq!(call().unwrap_err().kind(), ErrorKind::ConnectionLost);
        }
    }
    caller
}

fn assert_no_job_is_lost(setup: Setup, how: Leaving, start: Start<i32>) {
    let rig = setup.serve();
    let caller = leave(&rig, how, start);
    until("the handler knows", || rig.state.awaited() == 0);
    rig.state.post(7);
    assert_eq!(start(&caller)(), Ok(7));
    let waiting = start(&caller);
    until("the next poll waits", || rig.state.awaited() == 1);
    rig.state.post(8);
    assert_eq!(waiting(), Ok(8));
    rig.await_no_calls();
}

#[test]
fn a_poll_whose_caller_has_left_swallows_no_job() {
    for (setup, how) in ways_to_leave() {
        assert_no_job_is_lost(setup, how, |caller| start!(caller, BoardProxy::poll()));
    }
}

#[test]
fn a_cancellable_handler_is_dropped_when_its_caller_leaves() {
    for (setup, how) in ways_to_leave() {
        assert_no_job_is_lost(setup, how, |caller| start!(caller, BoardProxy::take()));
    }
}

#[test]
fn an_at_most_once_call_is_cancelled_by_a_cancel_or_its_deadline() {
    for (setup, how) in
        ways_to_leave().filter(|&(setup, how)| setup.wire == Dialect::Native && how != Leaving::Disconnect)
    {
        assert_no_job_is_lost(setup, how, |caller| start!(caller, BoardProxy::claim()));
    }
}

#[test]
fn an_at_most_once_call_runs_on_through_a_reconnect_and_its_retry_gets_the_result() {
    for setup in Setup::all() {
        for answers_first in [false, true] {
            let rig = setup.serve();
            let (caller, cutter) = rig.cuttable_caller();
            let call = start!(caller, BoardProxy::claim());
            rig.state.await_started(1);
            cutter.cut();
            until("the first attempt is abandoned", || rig.stats().abandoned_calls == 1);
            assert_eq!(rig.state.awaited(), 1);
            if answers_first {
                rig.state.post(7);
                assert_eq!(call(), Ok(7));
            } else {
                let waiting = std::thread::spawn(call);
                until("the client is back", || rig.stats().connections == 1);
                caller.assert_is_served();
                rig.state.post(7);
                assert_eq!(waiting.join().unwrap(), Ok(7));
            }
            assert_eq!(rig.state.started().len(), 1);
            rig.await_no_calls();
        }
    }
}

#[test]
fn a_handler_can_wait_until_its_caller_has_left() {
    for (setup, how) in ways_to_leave() {
        let rig = setup.serve();
        let _caller = leave(&rig, how, |caller| start!(caller, BoardProxy::watch()));
        until("the handler has ended", || rig.state.awaited() == 0);
        rig.await_no_calls();
    }
}

#[test]
fn any_other_handler_runs_to_its_end_and_is_counted_until_then() {
    for (setup, how) in ways_to_leave() {
        let rig = setup.serve();
        let caller = leave(&rig, how, |caller| start!(caller, BoardProxy::later(1)));
        until("it is abandoned", || rig.stats().abandoned_calls == 1);
        caller.assert_is_served();
        let stats = rig.stats();
        assert!(stats.abandoned_calls == 1 && stats.bytes_held > 0, "{stats:?}");
        rig.state.open();
        rig.await_no_calls();
        let later = rig.stats().methods.into_iter().find(|method| method.method == "later").unwrap();
        assert_eq!((later.calls, later.failures), (1, 0));
    }
}

#[test]
fn polls_that_timed_out_leave_room_for_their_clients_other_calls() {
    for setup in Setup::all() {
        let rig = setup.serve_within(Limits { connection_calls: 8, ..Limits::default() });
        let caller = rig.caller();
        let hasty = caller.with_timeout(Duration::from_millis(50));
        while rig.state.started().len() < 24 {
            let polls: Vec<_> = (0..8).map(|_| start!(hasty, BoardProxy::later(1))).collect();
            polls.into_iter().for_each(|poll| assert_eq!(poll().unwrap_err().kind(), ErrorKind::TimedOut));
            caller.with_timeout(Duration::from_secs(5)).assert_is_served();
        }
        until("all are counted", || rig.stats().abandoned_calls == rig.state.started().len());
        rig.state.open();
        rig.await_no_calls();
    }
}

#[test]
fn clients_that_left_calls_behind_keep_no_other_client_out() {
    for setup in Setup::all() {
        let rig = setup.serve_within(Limits { connections: 8, ..Limits::default() });
        for _ in 0..8 {
            leave(&rig, Leaving::Disconnect, |caller| start!(caller, BoardProxy::later(1)));
        }
        until("they have left", || rig.stats().connections == 0);
        rig.caller().assert_is_served();
        assert_eq!((rig.stats().abandoned_calls, rig.stats().refused_connections), (8, 0));
    }
}

#[service(wires(native, writable))]
trait Forwarded {
    fn pass(&self) -> Result<i32, RemoteError>;
}

#[test]
fn a_protocol_error_that_a_fallback_passes_on_ends_no_other_call() {
    for setup in Setup::all() {
        for outcome in [Outcome::NotRun, Outcome::Unknown, Outcome::Failed] {
            let rig = setup.serve_with(Server::builder().fallback(move |call: RawCall| async move {
                call.reply(&Err(RpcError::new(ErrorKind::Protocol, outcome).because("upstream")).into());
            }));
            let caller = rig.caller();
            let other = start!(caller, BoardProxy::take());
            rig.state.await_started(1);
            let error = call!(caller, ForwardedProxy::pass()).unwrap_err();
            assert!(error.to_string().contains("upstream"), "{error}");
            assert!(error.outcome() != Outcome::NotRun || outcome == Outcome::NotRun, "{error}");
            rig.state.post(7);
            assert_eq!((other(), rig.stats().dropped_connections), (Ok(7), 0));
        }
    }
}

#[test]
fn a_consumer_that_leaves_a_stream_is_counted_as_no_failure() {
    for setup in Setup::native() {
        let rig = setup.serve();
        let caller = rig.caller();
        let mut items = items!(caller, TopicsProxy::ticks(None));
        items.next().unwrap().unwrap();
        drop(items);
        until("the stream has ended", || rig.stats().methods.iter().any(|method| method.cancelled == 1));
        assert!(rig.stats().methods.iter().all(|method| method.failures == 0));
    }
}
