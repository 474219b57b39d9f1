//! One-way calls that returned `Ok` are run, in order, or somebody is told.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rpc_smol::{ErrorKind, Limits, Outcome, Server};
use trunkline_tests::wait::until;

use crate::rig::{Caller, HOUR, Kind, Setup};
use crate::services::TopicsProxy;

fn send(caller: &Caller, tickets: std::ops::Range<i32>) {
    tickets.for_each(|ticket| call!(caller, TopicsProxy::note(ticket, vec![0; 100])).unwrap());
}

#[test]
fn none_is_lost_when_a_client_outruns_its_server_and_is_dropped() {
    for setup in Setup::native() {
        let rig = setup.serve_within(Limits { connection_calls: 100, ..Limits::default() });
        rig.state.note_time.set(Duration::from_millis(2)).unwrap();
        rig.state.open();
        send(&rig.caller(), 0..2_000);
        until("all have run", || rig.state.notes_ended.load(SeqCst) == 2_000);
        rig.await_no_calls();
    }
}

#[test]
fn a_shutdown_runs_all_that_were_sent() {
    for setup in Setup::native() {
        for client_stays in [true, false] {
            let mut rig = setup.serve_with(Server::builder().grace(HOUR));
            let caller = rig.caller();
            send(&caller, 0..5_000);
            let caller = client_stays.then_some(caller);
            let stopping = rig.stop();
            assert!(!stopping.is_over());
            rig.state.open();
            until("all have run", || rig.state.notes_ended.load(SeqCst) == 5_000);
            drop(caller);
            assert!(stopping.result());
        }
    }
}

#[test]
fn a_shutdown_that_drops_some_does_not_report_success() {
    for setup in Setup::native() {
        let mut rig = setup.serve_with(Server::builder().handlers(1).grace(Duration::from_millis(50)));
        rig.state.note_time.set(Duration::from_millis(20)).unwrap();
        if setup.handlers == Kind::Blocking {
            // No handler is then still running, which would be another reason for `false`.
            rig.state.open();
        }
        let caller = rig.caller();
        send(&caller, 0..1_000);
        caller.delivered().unwrap();
        assert!(!rig.stop().result());
        assert!(rig.state.notes_ended.load(SeqCst) < 1_000);
    }
}

#[test]
fn a_sender_that_goes_on_through_a_shutdown_is_told_of_every_call_that_does_not_run() {
    for setup in Setup::native() {
        let mut rig = setup.serve_with(Server::builder().grace(HOUR));
        rig.state.open();
        let caller = connect!(setup, &rig.address, connect_retries(0), max_retries(0));
        let sender = std::thread::spawn(move || {
            let sent =
                (0..).take_while(|&ticket| call!(caller, TopicsProxy::note(ticket, vec![])).is_ok()).count();
            (sent, caller.delivered())
        });
        rig.state.await_started(500);
        assert!(rig.stop().result());
        assert_eq!(sender.join().unwrap(), (rig.state.notes_ended.load(SeqCst), Ok(())));
    }
}

#[test]
fn they_start_in_the_order_of_sending_whatever_their_sizes() {
    for setup in Setup::native() {
        let rig = setup.serve_with(Server::builder().handlers(1).readers(2));
        rig.state.open();
        let caller = rig.caller();
        for ticket in 0..1_000 {
            let len = if ticket % 200 == 199 { 200 << 10 } else { 10 };
            call!(caller, TopicsProxy::note(ticket, vec![0; len])).unwrap();
        }
        rig.state.await_started(1_000);
        assert!(rig.state.started().into_iter().eq(0..1_000));
    }
}

#[test]
fn they_keep_their_order_when_the_first_long_one_follows_a_queue_of_short_ones() {
    for setup in Setup::native() {
        let rig = setup.serve_with(Server::builder().handlers(1));
        let caller = rig.caller();
        send(&caller, 0..100);
        call!(caller, TopicsProxy::note(100, vec![0; 200 << 10])).unwrap();
        send(&caller, 101..200);
        caller.delivered().unwrap();
        rig.state.open();
        rig.state.await_started(200);
        assert_eq!(rig.state.started(), Vec::from_iter(0..200));
    }
}

#[test]
fn delivered_waits_for_the_server_and_fails_for_calls_that_never_reached_it() {
    for setup in Setup::native() {
        let (rig, caller, ends) = crate::pipe::serve(setup, Server::builder(), HOUR);
        assert_eq!(caller.delivered(), Ok(()));
        send(&caller, 0..3);
        assert_eq!(caller.delivered(), Ok(()));
        let link = ends.recv().unwrap();
        link.lose_requests();
        send(&caller, 3..5);
        let error = caller.with_timeout(Duration::from_millis(50)).delivered().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::TimedOut, Outcome::Unknown));
        link.close();
        let error = caller.delivered().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::ConnectionLost, Outcome::Unknown));
        rig.state.await_started(3);
        assert_eq!((caller.stats().lost_calls, rig.state.started().len()), (2, 3));
    }
}
