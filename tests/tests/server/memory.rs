//! The limits of size and count.

use std::io::{Read, Write};
use std::time::Duration;

use rpc_smol::{Limits, Outcome, Server};
use trunkline_tests::wait::until;

use crate::lab::lab_methods::{Beat, Blob, Echo, Later};
use crate::lab::{Rig, bytes, settled};

const MIB: usize = 1 << 20;

#[test]
fn a_frame_past_the_limit_is_refused_from_its_length() {
    for rig in Rig::each(Server::builder) {
        let mut raw = rig.raw("liar");
        raw.stall((128 << 20) + 1, 0);
        rig.assert_closes(&raw.socket, "longer than the limit");
        rig.assert_serves();
    }
}

#[test]
fn a_reply_past_the_limit_fails_its_call_alone() {
    for rig in Rig::each_within(Limits { max_frame: 4096, ..Limits::default() }) {
        let lab = rig.proxy();
        assert_eq!(lab.blob(5000).unwrap_err().outcome(), Outcome::Failed);
        assert_eq!(lab.blob(3000).map(|blob| blob.0.len()), Ok(3000));
    }
}

#[test]
fn a_connection_is_not_read_past_its_calls_and_goes_on_when_they_end() {
    for rig in Rig::each_within(Limits { connection_calls: 5, ..Limits::default() }) {
        let mut raw = rig.raw("eager");
        raw.send::<Later>([(1,); 50]);
        rig.state.await_started(5);
        rig.assert_serves();
        assert_eq!(settled(|| rig.state.started().len()), 5);
        rig.state.open();
        raw.expect_replies(50);
    }
}

#[test]
fn a_client_that_never_reads_is_no_longer_read_and_loses_nothing_when_it_does() {
    for rig in Rig::each(Server::builder) {
        let mut raw = rig.raw("deaf");
        let frames = raw.frames::<Echo>((0..200).map(|_| (bytes(MIB / 4),)));
        let rest = raw.offer(&frames);
        assert!(!rest.is_empty());
        assert!(rig.server.stats().bytes_held < 10 * MIB);
        rig.assert_serves();
        let mut writer = raw.socket.try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| writer.write_all(rest).unwrap());
            raw.expect_replies(200);
        });
        until("the buffers have shrunk", || rig.server.stats().bytes_held == 0);
    }
}

#[test]
fn small_requests_for_large_replies_wait_until_the_client_reads() {
    for rig in Rig::each(Server::builder) {
        let mut raw = rig.raw("deaf");
        raw.send::<Blob>([(1 << 19,); 100]);
        until("the replies have piled up", || rig.server.stats().bytes_held >= 8 * MIB);
        assert!(settled(|| rig.state.started().len()) < 60);
        assert!(rig.server.stats().bytes_held < 16 * MIB);
        rig.assert_serves();
        raw.expect_replies(100);
    }
}

#[test]
fn started_calls_finish_on_a_clogged_connection_and_no_more_start_until_the_client_reads() {
    for rig in Rig::each(Server::builder) {
        let mut raw = rig.raw("deaf");
        raw.send::<Later>([(1 << 19,); 50]);
        rig.state.await_started(50);
        rig.state.open();
        until("every call has its reply", || rig.ended("later") == 50);
        raw.send::<Later>([(1 << 19,); 10]);
        assert_eq!(settled(|| rig.state.started().len()), 50);
        assert!((8 * MIB..26 * MIB).contains(&rig.server.stats().bytes_held));
        raw.expect_replies(60);
    }
}

fn tight() -> Limits {
    Limits { max_frame: 2 << 20, connection_bytes: MIB, server_bytes: 4 * MIB, ..Limits::default() }
}

#[test]
fn deferred_replies_that_nobody_reads_close_their_connection_at_the_budget() {
    for rig in Rig::each_blocking(|| Server::builder().limits(tight())) {
        let mut raw = rig.raw("deaf");
        raw.send::<Later>([(1 << 19,); 100]);
        rig.state.await_started(100);
        rig.state.open();
        rig.await_empty();
        assert_eq!(rig.server.stats().dropped_connections, 1);
        rig.assert_serves();
    }
}

#[test]
fn a_large_reply_waits_for_the_budget_until_a_connection_that_does_not_read_is_dropped() {
    for rig in
        Rig::each_within(Limits { max_frame: 9 << 20, stall_time: Duration::from_millis(400), ..tight() })
    {
        let mut deaf: Vec<_> = (0..4).map(|_| rig.raw("deaf")).collect();
        for (earlier, raw) in (0..).zip(&mut deaf) {
            raw.send::<Blob>([(8 << 20,)]);
            until("the reply is made", || rig.ended("blob") > earlier);
            let stats = rig.server.stats();
            assert!(stats.dropped_connections >= earlier && stats.bytes_held < 9 * MIB, "{stats:?}");
        }
        rig.await_empty();
        assert_eq!(rig.server.stats().dropped_connections, 4);
        rig.assert_serves();
    }
}

#[test]
fn a_reply_that_is_half_sent_counts_whole() {
    for rig in Rig::each(Server::builder) {
        let mut raw = rig.raw("slow");
        socket2::SockRef::from(&raw.socket).set_recv_buffer_size(MIB / 4).unwrap();
        raw.send::<Blob>([(24 << 20,)]);
        raw.socket.read_exact(&mut vec![0; 4 * MIB]).unwrap();
        assert_eq!(rig.server.stats().bytes_held / MIB, 24);
    }
}

#[test]
fn stalled_frames_cost_what_they_have_sent_and_not_what_they_claim() {
    for rig in Rig::each(Server::builder) {
        let mut stalled: Vec<_> = (0..50).map(|_| rig.raw("stalled")).collect();
        stalled.iter_mut().for_each(|raw| raw.stall(60 << 20, 1000));
        until("all of it is read", || rig.server.stats().bytes_received > 50 * 1000);
        assert_eq!(settled(|| rig.server.stats().bytes_held), 0);
    }
}

#[test]
fn small_calls_go_on_while_stalled_peers_hold_the_budget_and_large_ones_afterwards() {
    for rig in Rig::each_within(tight()) {
        let mut stalled: Vec<_> = (0..12).map(|_| rig.raw("stalled")).collect();
        stalled.iter_mut().for_each(|raw| raw.stall(2 << 20, MIB / 2 + 9));
        until("the budget is spent", || rig.server.stats().bytes_held >= 4 * MIB);
        assert!(settled(|| rig.server.stats().bytes_held) < 10 * MIB);
        let mut small = rig.raw("small");
        small.send::<Beat>([(0,); 200]);
        small.expect_replies(200);
        let lab = rig.proxy();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(lab.echo(bytes(MIB)), Ok(bytes(MIB))));
            drop(stalled);
        });
    }
}

#[test]
fn frames_that_together_exceed_the_budget_all_finish() {
    let limits = Limits { server_bytes: MIB, ..Limits::default() };
    for rig in Rig::each_within(limits) {
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| assert!(rig.proxy().echo(bytes(3 * MIB)).unwrap() == bytes(3 * MIB)));
            }
        });
        rig.await_empty();
    }
}
