//! Whose call runs next, and who waits for whom.

use std::time::{Duration, Instant};

use rpc_smol::{CallInfo, ErrorKind, Interceptor, Outcome, RpcError, Server, ServerBuilder};
use trunkline_tests::wait::until;

use crate::lab::lab_methods::{Beat, Hold, Later};
use crate::lab::{Kind, Rig, WIRES, settled};
use crate::raw::Raw;

fn one_handler() -> ServerBuilder {
    Server::builder().handlers(1)
}

/// Occupies the only handler with a call of `user`.
fn occupy(rig: &Rig, user: &str) -> Raw {
    let mut raw = rig.raw(user);
    raw.send::<Hold>([(0,)]);
    rig.state.await_started(1);
    raw
}

#[track_caller]
fn await_queued(rig: &Rig, count: usize) {
    until("the calls are queued", || rig.server.stats().queue_len == count);
}

fn place_of(rig: &Rig, ticket: i32) -> usize {
    rig.state.started().iter().position(|&started| started == ticket).unwrap()
}

#[test]
fn a_light_user_passes_a_heavy_users_many_connections() {
    for rig in Rig::each_blocking(one_handler) {
        let _first = occupy(&rig, "heavy");
        let mut heavy: Vec<_> = (0..20).map(|_| rig.raw("heavy")).collect();
        heavy.iter_mut().for_each(|raw| raw.send::<Hold>([(1,); 4]));
        await_queued(&rig, 80);
        let mut light = rig.raw("light");
        light.send::<Hold>([(2,)]);
        await_queued(&rig, 81);
        rig.state.open();
        light.expect_replies(1);
        heavy.iter_mut().for_each(|raw| raw.expect_replies(4));
        assert!(place_of(&rig, 2) <= 2);
    }
}

#[test]
fn one_users_connections_take_turns() {
    for rig in Rig::each_blocking(one_handler) {
        let (mut busy, mut quiet) = (occupy(&rig, "same"), rig.raw("same"));
        busy.send::<Hold>([(1,); 50]);
        await_queued(&rig, 50);
        quiet.send::<Hold>([(2,); 3]);
        await_queued(&rig, 53);
        rig.state.open();
        busy.expect_replies(51);
        assert_eq!(rig.state.started()[..8], [0, 1, 2, 1, 2, 1, 2, 1]);
    }
}

#[test]
fn a_high_priority_call_passes_its_own_connections_and_a_full_queue() {
    for rig in Rig::each_blocking(|| one_handler().queue_size(10).refuse_when_busy(true)) {
        let mut raw = occupy(&rig, "worker");
        raw.send::<Hold>([(1,); 10]);
        raw.send::<Beat>([(2,)]);
        await_queued(&rig, 11);
        rig.state.open();
        raw.expect_replies(12);
        assert_eq!(place_of(&rig, 2), 1);
    }
}

#[test]
fn a_full_queue_pauses_only_the_connection_that_filled_it() {
    for rig in Rig::each_blocking(|| one_handler().readers(1).queue_size(10)) {
        let (mut heavy, mut light) = (occupy(&rig, "heavy"), rig.raw("light"));
        heavy.send::<Hold>([(1,); 500]);
        await_queued(&rig, 11);
        light.send::<Hold>([(2,); 3]);
        await_queued(&rig, 14);
        assert_eq!(settled(|| rig.server.stats().queue_len), 14);
        rig.state.open();
        light.expect_replies(3);
        heavy.expect_replies(501);
    }
}

#[test]
fn a_paused_connection_goes_on_as_soon_as_the_queue_has_room() {
    for rig in Rig::each_blocking(|| Server::builder().handlers(2).queue_size(1)) {
        let (mut raw, mut longest) = (rig.raw("eager"), Duration::ZERO);
        raw.send::<Hold>([(-1,); 3_000]);
        for _ in 0..3_000 {
            let asked = Instant::now();
            raw.expect_replies(1);
            longest = longest.max(asked.elapsed());
        }
        // A wake-up that is lost is made good only by a timer of two seconds.
        assert!(longest < Duration::from_millis(1_500), "{longest:?}");
    }
}

#[test]
fn refusing_when_busy_hits_only_the_user_who_filled_the_queue() {
    for rig in Rig::each_blocking(|| one_handler().queue_size(10).refuse_when_busy(true)) {
        let (mut heavy, mut light) = (occupy(&rig, "heavy"), rig.raw("light"));
        heavy.send::<Hold>([(1,); 30]);
        for _ in 0..20 {
            let error = heavy.reply().unwrap_err();
            assert_eq!((error.kind(), error.outcome()), (ErrorKind::Busy, Outcome::NotRun));
        }
        light.send::<Hold>([(2,); 3]);
        await_queued(&rig, 13);
        rig.state.open();
        light.expect_replies(3);
        heavy.expect_replies(11);
        assert_eq!((rig.server.stats().refused_calls, rig.state.started().len()), (20, 14));
    }
}

#[test]
fn the_queued_calls_of_a_client_that_has_left_are_not_run() {
    for rig in Rig::each_blocking(|| one_handler().queue_size(10)) {
        let (_first, mut leaver) = (occupy(&rig, "first"), rig.raw("leaver"));
        leaver.send::<Hold>([(1,); 50]);
        await_queued(&rig, 11);
        drop(leaver);
        until("it is seen to have left", || rig.server.stats().connections == 1);
        rig.state.open();
        await_queued(&rig, 0);
        assert_eq!(rig.state.started(), [0]);
    }
}

#[test]
fn a_finished_reply_does_not_wait_for_the_next_calls_handler() {
    for rig in Rig::each(one_handler) {
        let mut raw = rig.raw("mixed");
        for round in 0..20 {
            // The method has been quick for so long that its replies are left to gather.
            raw.send::<Hold>([(-1,); 100].into_iter().chain([(round,)]));
            raw.expect_replies(100);
            rig.state.permit_one();
            raw.expect_replies(1);
        }
    }
}

#[test]
fn calls_of_a_method_that_was_quick_get_every_handler_when_it_turns_slow() {
    for rig in Rig::each_blocking(Server::builder) {
        let mut raw = rig.raw("mixed");
        raw.send::<Hold>([(-1,); 300]);
        raw.expect_replies(300);
        raw.send::<Hold>([(1,); 9]);
        rig.state.await_started(309);
        rig.assert_serves();
        rig.state.open();
        raw.expect_replies(9);
    }
}

#[test]
fn deferred_and_waiting_async_calls_hold_no_handler() {
    for rig in Rig::each(one_handler) {
        let mut raw = rig.raw("patient");
        raw.send::<Later>([(1,); 500]);
        rig.state.await_started(500);
        rig.assert_serves();
        rig.state.open();
        raw.expect_replies(500);
    }
}

#[test]
fn a_light_connections_async_call_resumes_ahead_of_a_heavy_ones_thousands() {
    for wire in WIRES {
        let (sender, users) = std::sync::mpsc::channel();
        let rig = Rig::new(wire, Kind::Async, Server::builder().readers(1).intercept(Finishes(sender)));
        let (mut heavy, mut light) = (rig.raw("heavy"), rig.raw("light"));
        heavy.send::<Hold>([(1,); 3_000]);
        rig.state.await_started(3_000);
        light.send::<Hold>([(2,)]);
        rig.state.await_started(3_001);
        std::thread::sleep(Duration::from_millis(100));
        // A call that stops the reader lets all of the others become ready together.
        let (frozen, mut stopper) = (FREEZE.lock().unwrap(), rig.raw("stopper"));
        stopper.send::<Beat>([(0,)]);
        assert_eq!(users.recv().unwrap(), "stopper");
        rig.state.open();
        drop(frozen);
        assert!(users.iter().take(3_001).position(|user| user == "light").unwrap() < 1_000);
    }
}

static FREEZE: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// Tells whose call has ended, and then waits for `FREEZE`.
struct Finishes(std::sync::mpsc::Sender<String>);

impl Interceptor for Finishes {
    fn after(&self, call: &CallInfo<'_>, _: Result<(), &RpcError>, _: Duration) {
        let _ = self.0.send(call.user.claimed_name().unwrap().into());
        drop(FREEZE.lock());
    }
}
