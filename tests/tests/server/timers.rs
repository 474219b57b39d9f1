//! The limits of time.

use std::io::Write;
use std::time::Duration;

use rpc_smol::wire::{Buffer, Dialect, Framer};
use rpc_smol::{Limits, Server};
use trunkline_tests::wait::until;

use crate::lab::lab_methods::{Blob, Echo, Hold, Later};
use crate::lab::{Kind, LabProxy, Rig, bytes};
use crate::raw::last_words;

const SHORT: Duration = Duration::from_millis(100);

#[test]
fn a_peer_that_stalls_in_its_handshake_is_dropped() {
    for rig in Rig::each_within(Limits { handshake_time: SHORT, ..Limits::default() }) {
        let (silent, mut half) = (rig.socket(), rig.socket());
        let mut opening = Vec::new();
        Framer { wire: rig.wire, limit: 0, tag: 0 }.write_preamble(&mut opening.writer()).unwrap();
        half.write_all(&[&opening[..], b"\0\0\0\x40abc"].concat()).unwrap();
        assert_eq!(last_words(&silent), "");
        rig.assert_closes(&half, "the handshake took too long");
        assert_eq!(rig.server.stats().dropped_connections, 2);
    }
}

#[test]
fn a_peer_that_trickles_a_frame_is_dropped() {
    for rig in Rig::each_within(Limits { stall_time: SHORT, ..Limits::default() }) {
        let mut raw = rig.raw("trickler");
        raw.stall(1 << 20, 10);
        until("it is dropped", || {
            raw.offer(&[0]);
            rig.server.stats().dropped_connections == 1
        });
        rig.assert_closes(&raw.socket, "stalled in the middle of a frame");
    }
}

#[test]
fn a_peer_that_does_not_read_its_replies_is_dropped() {
    for rig in Rig::each_within(Limits { stall_time: SHORT, ..Limits::default() }) {
        let mut raw = rig.raw("deaf");
        raw.send::<Blob>([(1 << 20,); 100]);
        until("it is dropped", || rig.server.stats().dropped_connections == 1);
        rig.await_empty();
        assert!(rig.state.started().len() < 50);
    }
}

#[test]
fn an_idle_connection_is_closed_and_its_client_reconnects() {
    for rig in Rig::each_within(Limits { idle_time: SHORT, ..Limits::default() }) {
        let lab = rig.proxy();
        assert_eq!(lab.beat(1), Ok(1));
        rig.assert_closes(&rig.raw("idle").socket, "the connection was idle");
        std::thread::sleep(SHORT);
        assert_eq!(lab.beat(2), Ok(2));
        assert_eq!(rig.server.stats().dropped_connections, 0);
    }
}

#[test]
fn a_connection_that_waits_for_the_server_is_neither_idle_nor_stalled() {
    let limits = Limits { idle_time: SHORT, stall_time: SHORT, connection_calls: 1, ..Limits::default() };
    for rig in Rig::each_within(limits) {
        let mut raw = rig.raw("patient");
        let frames = [raw.frames::<Later>([(1,)]), raw.frames::<Echo>([(bytes(100),)])].concat();
        raw.socket.write_all(&frames).unwrap();
        std::thread::sleep(4 * SHORT);
        rig.state.open();
        raw.expect_replies(2);
    }
}

#[test]
fn limits_of_for_ever_do_not_overflow() {
    let ever = Duration::MAX;
    let limits = Limits {
        decode_limit: None,
        max_frame: u32::MAX,
        connection_calls: usize::MAX,
        connection_bytes: usize::MAX,
        server_bytes: usize::MAX,
        connections: usize::MAX,
        retry_cache_bytes: usize::MAX,
        retry_cache_time: ever,
        handshake_time: ever,
        stall_time: ever,
        idle_time: ever,
    };
    for rig in Rig::each(|| Server::builder().limits(limits.clone()).grace(ever).queue_size(usize::MAX)) {
        assert!(rig.proxy().echo(bytes(1 << 20)).is_ok());
        assert!(rig.server.shutdown());
    }
}

#[test]
fn a_call_whose_time_ran_out_in_the_queue_is_not_run() {
    let rig = Rig::new(Dialect::Native, Kind::Blocking, Server::builder().handlers(1));
    let (mut raw, client) = (rig.raw("first"), rig.client());
    raw.send::<Hold>([(0,)]);
    rig.state.await_started(1);
    LabProxy::new(client.with_timeout(3 * SHORT)).hold(1).unwrap_err();
    std::thread::sleep(SHORT);
    rig.state.open();
    until("it is skipped", || rig.server.stats().refused_calls == 1);
    assert_eq!(rig.state.started(), [0]);
}
