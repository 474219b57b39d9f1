//! Connections that the server's program closes.

use std::sync::mpsc::channel;

use rpc_smol::{ConnectionInfo, ErrorKind, Outcome, Server};
use trunkline_tests::wait::until;

use crate::rig::{Rig, Setup};
use crate::services::{BoardProxy, TopicsProxy, bytes};

fn close(rig: &Rig, choose: impl Fn(&ConnectionInfo<'_>) -> bool + Send + Sync + 'static) -> usize {
    rig.server.as_ref().unwrap().close_connections(choose)
}

#[test]
fn closing_a_users_connections_abandons_their_calls_and_no_others() {
    for setup in Setup::all() {
        let rig = setup.serve();
        let callers = ["alice", "alice", "bob"].map(|user| connect!(setup, &rig.address, user(user)));
        let [first, second, bobs] = callers.each_ref().map(|caller| start!(*caller, BoardProxy::take()));
        rig.state.await_started(3);
        assert_eq!(close(&rig, |who| who.user.claimed_name() == Some("alice")), 2);
        for call in [first, second] {
            assert_eq!(call().unwrap_err().outcome(), Outcome::Unknown);
        }
        until("their handlers know", || rig.state.awaited() == 1);
        rig.state.post(7);
        assert_eq!(bobs(), Ok(7));
        assert_eq!((rig.state.started().len(), rig.stats().dropped_connections), (3, 0));
    }
}

#[test]
fn a_connection_is_closed_by_its_id_once_and_the_hook_is_told() {
    for setup in Setup::all() {
        let ((came, ids), (left, causes)) = (channel(), channel());
        let builder = Server::builder()
            .on_connect(move |who| _ = came.send(who.id))
            .on_disconnect(move |who, cause| _ = left.send((who.id, cause.kind())));
        let rig = setup.serve_with(builder);
        let callers = [rig.caller(), rig.caller()];
        callers.iter().for_each(|caller| caller.assert_is_served());
        let id = ids.recv().unwrap();
        assert_eq!([(); 2].map(|()| close(&rig, move |who| who.id == id)), [1, 0]);
        assert_eq!(causes.recv().unwrap(), (id, ErrorKind::Closing));
        callers[1].assert_is_served();
        assert_eq!(causes.try_iter().count(), 0);
    }
}

#[test]
fn a_call_that_meets_the_close_runs_once_and_on_a_new_connection() {
    for setup in Setup::native() {
        let (came, ids) = channel();
        let rig = setup.serve_with(Server::builder().on_connect(move |who| _ = came.send(who.id)));
        rig.state.open();
        let caller = rig.caller();
        for ticket in 0..100 {
            assert_eq!(call!(caller, BoardProxy::hold(ticket, bytes(0))), Ok(ticket));
            assert_eq!((close(&rig, |_| true), ids.try_iter().count()), (1, 1));
        }
        assert!(rig.state.started().into_iter().eq(0..100));
    }
}

#[test]
fn a_queued_call_never_starts_and_an_accepted_one_way_call_does() {
    for setup in Setup::native_blocking() {
        let rig = setup.serve_with(Server::builder().handlers(1));
        let caller = rig.caller();
        let running = start!(caller, BoardProxy::hold(1, bytes(0)));
        rig.state.await_started(1);
        let queued = start!(caller, BoardProxy::hold(2, bytes(0)));
        call!(caller, TopicsProxy::note(3, Vec::new())).unwrap();
        caller.delivered().unwrap();
        until("both are queued", || rig.stats().queue_len == 2);
        close(&rig, |_| true);
        for call in [running, queued] {
            let error = call().unwrap_err();
            assert_eq!((error.kind(), error.outcome()), (ErrorKind::Closing, Outcome::Unknown));
        }
        rig.state.open();
        rig.state.await_started(2);
        assert_eq!(rig.state.started(), [1, 3]);
    }
}

#[test]
fn an_open_stream_fails_and_an_at_most_once_call_is_taken_up_again() {
    for setup in Setup::native() {
        let rig = setup.serve();
        let caller = rig.caller();
        let mut items = caller.subscribe();
        close(&rig, |_| true);
        let error = items.next().unwrap().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Closing, Outcome::Failed));

        let rig = setup.serve();
        let caller = rig.caller();
        let claim = start!(caller, BoardProxy::claim());
        rig.state.await_started(1);
        close(&rig, |_| true);
        until("the call is abandoned", || rig.stats().abandoned_calls == 1);
        rig.state.post(7);
        assert_eq!((claim(), rig.state.started().len()), (Ok(7), 1));
    }
}
