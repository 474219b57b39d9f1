//! Calls that get no answer.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rpc_smol::{ErrorKind, Limits, Outcome};
use trunkline_tests::wait;

use crate::rig::{NEVER, Rig, each, plain, settled};

fn wait_for_notes(rig: &Rig, count: u32) {
    wait::until("every call has run", || rig.probe.sorted_notes().len() >= count as usize);
    assert!(rig.probe.sorted_notes().into_iter().eq(0..count));
}

#[test]
fn a_call_is_delivered_before_its_handler_ends_and_leaves_no_table_entry() {
    each(plain, |rig| {
        let client = rig.client();
        (0..100).for_each(|number| client.note(number, 0).unwrap());
        assert_eq!(client.calls(), 0);
        assert_eq!(client.delivered(), Ok(()));
        assert_eq!((client.calls(), rig.probe.sorted_notes().len()), (0, 0));
        rig.gate.close();
        wait_for_notes(&rig, 100);
    });
}

#[test]
fn calls_run_although_the_client_closes_at_once() {
    each(plain, |rig| {
        rig.gate.close();
        (0..20).for_each(|number| rig.client().note(number, 0).unwrap());
        let client = rig.client();
        (20..3_000).for_each(|number| client.note(number, 100).unwrap());
        drop(client);
        wait_for_notes(&rig, 3_000);
    });
}

#[test]
fn a_sender_waits_at_the_connections_limit_and_its_calls_run_after_it_has_left() {
    each(
        |server| server.limits(Limits { connection_calls: 4, ..Limits::default() }),
        |rig| {
            let (client, sent) = (rig.client(), AtomicU32::new(0));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    for number in 0..50 {
                        client.note(number, 100).unwrap();
                        sent.fetch_add(1, SeqCst);
                    }
                });
                wait::until("the window is full", || rig.probe.entered() >= 4);
                let counts = (settled(|| rig.probe.entered()), sent.load(SeqCst));
                (0..46).for_each(|_| rig.gate.send_blocking(()).unwrap());
                assert_eq!(counts, (4, 4));
            });
            drop(client);
            wait::until("the connection is closed", || rig.server.stats().connections == 0);
            assert_eq!(settled(|| rig.probe.sorted_notes().len() as u32), 46);
            rig.gate.close();
            wait_for_notes(&rig, 50);
        },
    );
}

#[test]
fn a_flood_is_held_back_at_the_sender() {
    let limits = Limits { connection_bytes: 1 << 20, ..Limits::default() };
    each(
        |server| server.limits(limits.clone()),
        |rig| {
            let timeout = Some(Duration::from_millis(300));
            let client = rig.client_with(crate::rig::Settings { timeout, ..Default::default() });
            let error =
                (0..4_000).find_map(|number| client.note(number, 32 << 10).err()).expect("128 MB were taken");
            assert_eq!((error.kind(), client.calls()), (ErrorKind::TimedOut, 0));
            assert!(rig.server.stats().bytes_held < 4 << 20);
        },
    );
}

#[test]
fn a_call_over_the_servers_frame_limit_is_refused_as_not_run() {
    each(
        |server| server.limits(Limits { max_frame: 1_000, ..Limits::default() }),
        |rig| {
            let client = rig.client();
            let error = client.note(7, 2_000).unwrap_err();
            assert_eq!((error.kind(), error.outcome()), (ErrorKind::TooLarge, Outcome::NotRun));
            rig.gate.close();
            client.note(0, 0).unwrap();
            wait_for_notes(&rig, 1);
        },
    );
}

#[test]
fn a_call_that_the_server_does_not_authenticate_fails_and_does_not_run() {
    each(
        |server| server.authenticate(|_| Err("no".into())),
        |rig| {
            let error = rig.client().note(0, 0).unwrap_err();
            assert_eq!((error.kind(), rig.probe.entered()), (ErrorKind::Unauthenticated, 0));
        },
    );
}

#[test]
fn a_panic_spares_the_connection() {
    each(plain, |rig| {
        let client = rig.client();
        rig.gate.close();
        [NEVER, 0].into_iter().for_each(|number| client.note(number, 0).unwrap());
        wait_for_notes(&rig, 1);
        assert_eq!(client.add(5, 6), Ok(11));
    });
}
