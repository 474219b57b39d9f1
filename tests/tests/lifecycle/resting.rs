//! Callers that do something else for a while, and clients that have gone silent.

use std::thread::sleep;
use std::time::Duration;

use rpc_smol::wire::Dialect;
use rpc_smol::{Limits, Server};
use trunkline_tests::wait::until;

use crate::pipe;
use crate::rig::{HOUR, Kind, Setup};
use crate::services::{BoardProxy, MIB, TopicsProxy, bytes};

const STALL: Duration = Duration::from_millis(300);

fn stalling_after(stall_time: Duration) -> Limits {
    Limits { stall_time, ..Limits::default() }
}

#[test]
fn a_large_reply_waits_for_a_caller_that_rests() {
    for setup in Setup::all().filter(|setup| setup.client == Kind::Blocking) {
        // A native client may rest for ever, and any other for ten times the stall time.
        let rig = setup.serve_within(stalling_after(if setup.wire == Dialect::Native {
            STALL / 10
        } else {
            STALL
        }));
        let caller = rig.caller();
        caller.assert_is_served();
        let call = start!(caller, BoardProxy::blob(16 << 20));
        until("the reply waits", || rig.stats().bytes_held >= 8 * MIB);
        sleep(STALL * 2);
        assert!(call().unwrap() == bytes(16 * MIB));
    }
}

#[test]
fn a_first_call_is_sent_although_nobody_waits_for_it() {
    for setup in Setup::all() {
        let rig = setup.serve();
        let by_name = connect!(setup, rig.address.replace("127.0.0.1", "localhost"));
        let calls = [
            start!(by_name, BoardProxy::hold(1, bytes(0))),
            start!(rig.caller(), BoardProxy::hold(1, bytes(200 << 10))),
            start!(rig.caller(), BoardProxy::hold(1, bytes(9 * MIB))),
            start!(rig.caller(), BoardProxy::claim()),
        ];
        rig.state.await_started(4);
        rig.state.open();
        rig.state.post(1);
        calls.into_iter().for_each(|call| assert_eq!(call(), Ok(1)));
    }
}

#[test]
fn a_call_beside_other_open_calls_is_sent_without_a_timers_help() {
    for setup in Setup::all() {
        let rig = setup.serve();
        let caller = connect!(setup, &rig.address, ping_interval(HOUR), dead_after(HOUR), timeout(HOUR));
        let mut calls = Vec::new();
        for count in 1..=40 {
            calls.push(start!(caller, BoardProxy::later(1)));
            rig.state.await_started(count);
        }
    }
}

#[test]
fn a_client_with_a_stream_is_kept_while_it_is_heard_and_closed_when_it_goes_silent() {
    for setup in Setup::native() {
        let builder = Server::builder().limits(stalling_after(STALL));
        let (rig, caller, links) = pipe::serve(setup, builder, STALL / 10);
        let mut items = caller.subscribe();
        let consumer = std::thread::spawn(move || items.next().unwrap());
        sleep(STALL * 2);
        assert_eq!(rig.state.awaited(), 1);
        links.recv().unwrap().lose_requests();
        until("the handler knows", || rig.state.awaited() == 0);
        let error = consumer.join().unwrap().unwrap_err();
        assert!(error.to_string().contains("gone silent"), "{error}");
        assert_eq!(rig.server.stats().dropped_connections, 1);
    }
}

#[test]
fn a_consumer_that_rests_after_sending_heartbeats_keeps_its_stream() {
    for setup in Setup::native() {
        let rig = setup.serve_within(stalling_after(STALL));
        let caller = connect!(setup, &rig.address, ping_interval(Duration::from_millis(1)));
        let mut items = items!(caller, TopicsProxy::ticks(None));
        assert!(items.by_ref().take(10).map(Result::unwrap).eq(0..10));
        sleep(STALL * 2);
        assert_eq!(rig.stats().dropped_connections, 0);
        assert!(items.take(130).map(Result::unwrap).eq(10..140));
    }
}
