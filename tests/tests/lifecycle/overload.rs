//! No call holds others up, and no client that reads is dropped.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rpc_smol::{ErrorKind, Limits, Outcome, Server};
use trunkline_tests::wait::until;

use crate::rig::{Kind, Setup};
use crate::services::board_methods::{Blob, Later, Locked};
use crate::services::{BoardProxy, MIB, TopicsProxy, bytes};

#[test]
fn a_client_that_reads_gets_replies_that_together_exceed_the_budget() {
    // The defaults, and replies of 60 MiB, divided by 16.
    let limits =
        Limits { max_frame: 8 << 20, connection_bytes: MIB / 2, server_bytes: 32 * MIB, ..Limits::default() };
    let len = 60 * MIB / 16;
    for setup in Setup::all() {
        let rig = setup.serve_within(limits.clone());
        let caller = rig.caller();
        std::thread::scope(|scope| {
            for _ in 0..10 {
                scope.spawn(|| {
                    assert!(call!(caller, BoardProxy::later(len as i32)).unwrap() == bytes(len));
                    assert!(call!(caller, BoardProxy::blob(len as i32)).unwrap() == bytes(len));
                });
            }
            rig.state.await_started(10);
            rig.state.open();
        });
        assert_eq!(rig.stats().dropped_connections, 0);
    }
}

#[test]
fn no_call_in_a_full_queue_starts_after_its_caller_has_given_up() {
    for setup in Setup::native_blocking() {
        let rig = setup.serve_with(Server::builder().handlers(1).queue_size(10));
        let caller = rig.caller();
        let first = start!(caller, BoardProxy::hold(1, bytes(0)));
        rig.state.await_started(1);
        let cancelled: Vec<_> = (0..500).map(|_| start!(caller, BoardProxy::hold(2, bytes(0)))).collect();
        until("they are queued", || rig.stats().queue_len == 500);
        let hasty = caller.with_timeout(Duration::from_millis(100));
        let expired: Vec<_> = (0..500).map(|_| start!(hasty, BoardProxy::hold(3, bytes(0)))).collect();
        expired.into_iter().for_each(|call| assert_eq!(call().unwrap_err().kind(), ErrorKind::TimedOut));
        drop(cancelled);
        // A stream needs no handler, and the server reads its call after the cancels.
        assert_eq!(items!(caller, TopicsProxy::count(1, 0)).count(), 1);
        rig.state.open();
        assert_eq!((first(), call!(caller, BoardProxy::hold(4, bytes(0)))), (Ok(1), Ok(4)));
        assert_eq!(rig.state.started(), [1, 4]);
        rig.await_no_calls();
    }
}

#[test]
fn calls_that_expire_behind_a_full_window_are_known_not_to_have_run() {
    for setup in Setup::native() {
        let rig = setup.serve_within(Limits { connection_calls: 4, ..Limits::default() });
        let caller = rig.caller();
        caller.assert_is_served();
        let mut open: Vec<_> = (0..4).map(|_| start!(caller, BoardProxy::hold(1, bytes(0)))).collect();
        rig.state.await_started(4);
        let error =
            call!(caller.with_timeout(Duration::from_millis(50)), BoardProxy::hold(2, bytes(0))).unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::TimedOut, Outcome::NotRun));
        open.pop();
        caller.assert_is_served();
        assert_eq!(rig.state.started(), [1; 4]);
    }
}

#[test]
fn a_stream_gets_its_credit_beside_a_full_queue_of_its_own_clients_calls() {
    for setup in Setup::native() {
        let rig = setup.serve();
        let caller = rig.caller();
        let calls: Vec<_> = (0..1_100).map(|_| start!(caller, BoardProxy::hold(1, bytes(0)))).collect();
        until("all have come", || rig.stats().queue_len + rig.state.started().len() == 1_100);
        let items = items!(caller.with_timeout(Duration::from_secs(20)), TopicsProxy::count(20_000, 0));
        assert!(items.map(|item| item.unwrap().0).eq(0..20_000));
        rig.state.open();
        calls.into_iter().for_each(|call| assert_eq!(call(), Ok(1)));
    }
}

#[test]
fn a_small_call_passes_a_large_one_way_call_that_has_not_ended() {
    for setup in Setup::native() {
        let rig = setup.serve();
        let caller = rig.caller();
        call!(caller, TopicsProxy::note(1, vec![0; 9 * MIB])).unwrap();
        rig.state.await_started(1);
        caller.assert_is_served();
    }
}

#[test]
fn large_calls_of_one_client_run_side_by_side() {
    for setup in Setup::all() {
        let rig = setup.serve();
        let caller = rig.caller();
        let calls: Vec<_> = (0..8).map(|_| start!(caller, BoardProxy::hold(1, bytes(9 * MIB)))).collect();
        rig.state.await_started(8);
        caller.assert_is_served();
        rig.state.open();
        calls.into_iter().for_each(|call| assert_eq!(call(), Ok(1)));
    }
}

#[test]
fn a_stream_that_computes_lets_another_client_in_between_its_items() {
    for setup in Setup::native() {
        let rig = setup.serve_with(Server::builder().readers(1));
        let (mut items, bystander) = (items!(rig.caller(), TopicsProxy::compute()), rig.caller());
        assert_eq!(items.next(), Some(Ok(0)));
        let computed = || rig.state.computed.load(SeqCst);
        let mut waits = [(); 21].map(|()| {
            let before = computed();
            bystander.assert_is_served();
            computed() - before
        });
        waits.sort_unstable();
        assert!(waits[10] <= 16, "items for each call: {waits:?}");
        let after = computed();
        // It had not merely run out of credit.
        until("it computes on", || computed() > after);
    }
}

#[test]
fn a_call_on_a_clogged_connection_goes_on_and_frees_its_lock() {
    for setup in Setup::all().filter(|setup| setup.client == Kind::Blocking) {
        let rig = setup.serve();
        let mut deaf = rig.raw();
        deaf.send::<Locked>([()]);
        rig.state.await_started(1);
        deaf.send::<Blob>([(24 << 20,)]);
        until("it is clogged", || rig.stats().bytes_held >= 24 * MIB);
        deaf.send::<Later>([(1,)]);
        rig.state.open();
        assert_eq!(call!(rig.caller().with_timeout(Duration::from_secs(20)), BoardProxy::locked()), Ok(0));
        assert_eq!((rig.state.started().len(), rig.stats().dropped_connections), (2, 0));
        deaf.expect_replies(3);
    }
}
