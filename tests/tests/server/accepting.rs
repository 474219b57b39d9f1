//! Bad connections, and too many.

use std::io::Write;
use std::time::Duration;

use rpc_smol::wire::Dialect;
use rpc_smol::{ErrorKind, Limits, Outcome, Server};
use socket2::SockRef;
use trunkline_tests::wait::until;

use crate::lab::lab_methods::{Beat, Later};
use crate::lab::{Kind, Rig};
use crate::raw::last_words;

#[test]
fn resets_half_handshakes_and_garbage_leave_the_next_client_served() {
    let openings: [&[u8]; 7] = [
        b"",
        b"TR",
        b"hrpc\x09",
        b"hrpc\x09\0\0\0\0",
        b"hrpc\x09\0\0\xff\xff\xff\xff",
        b"GET / HTTP/1.1\r\n\r\n",
        &[0; 99],
    ];
    for rig in Rig::each(Server::builder) {
        for (opening, linger) in
            openings.iter().flat_map(|bytes| [(bytes, None), (bytes, Some(Duration::ZERO))])
        {
            let mut socket = rig.socket();
            socket.write_all(opening).unwrap();
            SockRef::from(&socket).set_linger(linger).unwrap();
        }
        rig.assert_serves();
        rig.await_empty();
    }
}

#[test]
fn a_panic_fails_its_call_alone() {
    for rig in Rig::each(|| Server::builder().handlers(1)) {
        let lab = rig.proxy();
        let error = lab.crash().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Panicked, Outcome::Failed));
        assert_eq!(lab.beat(1), Ok(1));
    }
}

#[test]
fn a_connection_past_the_limit_is_closed_until_another_leaves() {
    for rig in Rig::each_within(Limits { connections: 2, ..Limits::default() }) {
        let (mut first, second) = (rig.raw("first"), rig.raw("second"));
        assert_eq!(last_words(&rig.socket()), "");
        until("the refusal is counted", || rig.server.stats().refused_connections == 1);
        first.send::<Beat>([(0,)]);
        first.expect_replies(1);
        drop(second);
        until("a new client gets in", || rig.proxy().beat(0).is_ok());
    }
}

#[test]
fn reconnecting_cannot_pile_up_abandoned_calls_past_their_methods_share() {
    // An eighth of this holds one call, and not two.
    for rig in Rig::each_within(Limits { connections: 1, server_bytes: 8 * 1_000, ..Limits::default() }) {
        for count in 1..=2 {
            let mut raw = rig.raw("leaver");
            raw.send::<Later>([(1,)]);
            rig.state.await_started(count);
            drop(raw);
            until("it has left", || rig.server.stats().connections == 0);
            assert_eq!(rig.server.stats().abandoned_calls, count);
        }
        let mut raw = rig.raw("leaver");
        raw.send::<Later>([(1,)]);
        let error = raw.reply().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Busy, Outcome::NotRun));
        raw.send::<Beat>([(0,)]);
        raw.expect_replies(1);
        rig.state.open();
        until("the abandoned calls have ended", || rig.server.stats().abandoned_calls == 0);
        raw.send::<Later>([(1,)]);
        raw.expect_replies(1);
    }
}

#[test]
fn workers_that_overflow_a_short_backlog_all_get_in() {
    let rig = Rig::new(Dialect::Native, Kind::Async, Server::builder().backlog(16));
    let client = rig.client().pipelined();
    let calls: Vec<_> =
        (0..100).map(|lane| crate::lab::LabProxy::new(client.with_lane(lane)).beat(1)).collect();
    calls.into_iter().for_each(|call| assert_eq!(call.wait(), Ok(1)));
    assert_eq!(rig.server.stats().connections, 100);
}

#[test]
fn a_count_of_zero_is_refused_by_name() {
    let builder = Server::builder;
    let zeros = [
        ("readers", builder().readers(0)),
        ("handlers", builder().handlers(0)),
        ("queue_size", builder().queue_size(0)),
    ];
    for (name, builder) in zeros {
        assert_eq!(
            builder.bind("127.0.0.1:0").unwrap_err().to_string(),
            format!("`{name}` must be at least 1")
        );
    }
}
