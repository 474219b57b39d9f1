//! Stopping a server.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rpc_smol::wire::Dialect;
use rpc_smol::{ErrorKind, Outcome, Server};
use trunkline_tests::wait::until;

use crate::lab::lab_methods::{Beat, Blob, Hold, Later};
use crate::lab::{Rig, settled};
use crate::raw::last_words;

const SHORT: Duration = Duration::from_millis(100);

#[test]
fn running_calls_finish_while_silent_sockets_and_half_frames_close() {
    for rig in Rig::each(Server::builder) {
        let (silent, mut half, mut running) = (rig.socket(), rig.raw("half"), rig.raw("running"));
        half.stall(1000, 10);
        running.send::<Hold>([(1,)]);
        running.send::<Later>([(1 << 20,)]);
        rig.state.await_started(2);
        let (address, asked) = (rig.server.local_addr().to_string(), Instant::now());
        let stopping = std::thread::spawn(move || rig.server.shutdown());
        last_words(&silent);
        last_words(&half.socket);
        assert!(TcpStream::connect(address).is_err());
        assert!(!stopping.is_finished());
        // Each reader is told by itself.
        std::thread::sleep(SHORT);
        running.send::<Beat>([(2,)]);
        let refusal = running.reply().unwrap_err();
        assert!(matches!(refusal.kind(), ErrorKind::Closing | ErrorKind::Standby));
        assert_eq!(
            (refusal.outcome(), running.was_sent_away),
            (Outcome::NotRun, rig.wire == Dialect::Native)
        );
        rig.state.open();
        running.expect_replies(2);
        drop(running);
        assert!(stopping.join().unwrap());
        assert!(asked.elapsed() < Duration::from_secs(8));
        assert_eq!(Arc::strong_count(&rig.state), 1);
    }
}

#[test]
fn queued_calls_are_run_and_large_replies_flushed() {
    for rig in Rig::each(|| Server::builder().handlers(1)) {
        let mut raw = rig.raw("last");
        raw.send::<Hold>([(1,); 20]);
        raw.send::<Blob>([(20 << 20,)]);
        until("all are accepted", || rig.state.started().len() == 21 || rig.server.stats().queue_len == 20);
        let stopping = std::thread::spawn(move || rig.server.shutdown());
        std::thread::sleep(SHORT);
        rig.state.open();
        raw.expect_replies(21);
        drop(raw);
        assert!(stopping.join().unwrap());
    }
}

#[test]
fn a_client_that_does_not_read_cannot_hold_the_server_past_the_grace_period() {
    for rig in Rig::each(|| Server::builder().grace(SHORT)) {
        let mut raw = rig.raw("deaf");
        raw.send::<Blob>([(1 << 20,); 100]);
        until("the replies have piled up", || rig.server.stats().bytes_held >= 8 << 20);
        settled(|| rig.server.stats().bytes_held);
        assert!(rig.server.shutdown());
        assert_eq!(Arc::strong_count(&rig.state), 1);
    }
}

#[test]
fn a_service_that_keeps_unanswered_calls_is_dropped_and_so_are_hooks_that_share_them() {
    for wire in crate::lab::WIRES {
        for kind in [crate::lab::Kind::Blocking, crate::lab::Kind::Async] {
            let shared = Arc::new(std::sync::OnceLock::new());
            let in_hook = shared.clone();
            let builder = Server::builder().grace(SHORT).on_disconnect(move |_, _| _ = in_hook.get());
            let rig = Rig::new(wire, kind, builder);
            let (mut raw, state) = (rig.raw("patient"), Arc::downgrade(&rig.state));
            raw.send::<Later>([(1,)]);
            rig.state.await_started(1);
            shared.get_or_init(|| rig.state);
            drop(shared);
            assert!(rig.server.shutdown());
            assert_eq!(last_words(&raw.socket).contains("grace period is over"), wire == Dialect::Native);
            assert_eq!(state.strong_count(), 0);
        }
    }
}

#[test]
fn a_handler_that_outlasts_the_grace_period_is_reported_and_frees_its_service_when_it_ends() {
    for rig in Rig::each_blocking(|| Server::builder().handlers(1).grace(SHORT)) {
        let mut raw = rig.raw("stuck");
        raw.send::<Hold>([(1,); 3]);
        until("two are queued", || rig.server.stats().queue_len == 2);
        assert!(!rig.server.shutdown());
        rig.state.open();
        until("the service is dropped", || Arc::strong_count(&rig.state) == 1);
        assert_eq!(rig.state.started(), [1]);
    }
}

#[test]
fn a_client_moves_to_the_other_server_and_no_call_fails() {
    for (first, second) in Rig::each(Server::builder).zip(Rig::each(Server::builder)) {
        let servers = format!("{},{}", first.server.local_addr(), second.server.local_addr());
        let lab = crate::lab::LabProxy::new(first.client().with_servers(servers).unwrap());
        assert_eq!(lab.beat(1), Ok(1));
        assert!(first.server.shutdown());
        if first.wire == Dialect::Hadoop {
            // Nothing on this wire says that a call which crosses the close was not run.
            std::thread::sleep(SHORT);
        }
        assert_eq!(lab.beat(2), Ok(2));
        assert_eq!((first.state.started(), second.state.started()), (vec![1], vec![2]));
    }
}
