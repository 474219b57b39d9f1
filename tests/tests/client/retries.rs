//! When a call is sent again, and where.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use rpc_std::ErrorKind::*;
use rpc_std::Outcome::{NotRun, Unknown};
use rpc_std::wire::Dialect;
use trunkline_tests::wait::until;

use crate::clients::{LONG, SETUPS, SHORT, each, each_native, fails, promptly};
use crate::lab::{Host, lab_methods};
use crate::relay::{Relay, refusing, silent};
use crate::servers::Settings;

#[test]
fn after_a_lost_reply_the_marking_decides_whether_a_call_is_sent_again() {
    each(|setup| {
        let host = Host::start();
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address, shared_retry_cache(LONG));
        let lose_the_next_reply = || {
            lab.add(5, 6).unwrap();
            relay.loses_a_reply.store(true, SeqCst);
        };
        lose_the_next_reply();
        fails(lab.bump(), ConnectionLost, Unknown);
        assert_eq!(host.counter(), 1);
        lose_the_next_reply();
        assert_eq!((lab.bump_once(), host.counter()), (Ok(2), 2));
        lose_the_next_reply();
        assert_eq!(lab.bump_freely(), Ok(4));
    });
}

#[test]
fn an_at_most_once_call_is_not_sent_to_a_server_that_would_not_remember_it() {
    each(|setup| {
        let (before, after) = (Host::start(), Host::start());
        let relay = Relay::to(&before.address);
        let lab = connect!(setup, &relay.address);
        lab.add(5, 6).unwrap();
        *relay.target.lock().unwrap() = after.address.clone();
        relay.loses_a_reply.store(true, SeqCst);
        let words = fails(lab.bump_once(), ConnectionLost, Unknown);
        assert_eq!(words.contains("restarted"), setup.wire == Dialect::Native, "{words}");
        assert_eq!((before.counter(), after.counter()), (1, 0));
    });
}

#[test]
fn a_copy_of_a_running_call_waits_for_it() {
    each(|setup| {
        let host = Host::start();
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address, shared_retry_cache(LONG));
        host.is_held.store(true, SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(lab.bump_once(), Ok(1)));
            until("the call runs", || host.counter() == 1);
            relay.cut();
            until("the client is back", || relay.accepted() == 2);
            thread::sleep(SHORT);
            host.is_held.store(false, SeqCst);
        });
        assert_eq!(host.counter(), 1);
    });
}

#[test]
fn a_full_retry_cache_refuses_calls_as_not_run() {
    each(|setup| {
        let limits = rpc_smol::Limits { retry_cache_bytes: 100, ..Default::default() };
        let host = Host::with(Settings { limits, ..Default::default() });
        let lab = connect!(setup, &host.address, max_retries(1));
        assert!(fails(lab.bump_once(), Busy, NotRun).contains("retry cache"));
        assert_eq!(lab.bump(), Ok(1));
    });
}

#[test]
fn a_call_that_may_have_run_never_becomes_not_run() {
    each(|setup| {
        let (active, standby) = (Host::start(), Host::start());
        let relay = Relay::to(&active.address);
        let lab = connect!(setup, &relay.address);
        standby.is_standby.store(true, SeqCst);
        lab.add(5, 6).unwrap();
        *relay.target.lock().unwrap() = standby.address.clone();
        relay.loses_a_reply.store(true, SeqCst);
        fails(lab.bump_freely(), Standby, Unknown);
    });
}

#[test]
fn calls_find_the_active_server_behind_dead_and_standby_ones_and_follow_it() {
    each(|setup| {
        let ((_port, dead), hosts) = (refusing(), [Host::start(), Host::start()]);
        let lab = connect!(setup, format!("{dead}, {}, {}", hosts[0].address, hosts[1].address));
        for (active, count) in [(1, 1), (0, 1), (1, 2)] {
            hosts[active].is_standby.store(false, SeqCst);
            hosts[1 - active].is_standby.store(true, SeqCst);
            assert_eq!((promptly(|| lab.bump()), hosts[active].counter()), (Ok(count), count));
        }
    });
}

#[test]
fn a_first_server_that_says_nothing_is_passed_over() {
    let ((_listener, mute), host) = (silent(), Host::start());
    each_native(|setup| _ = promptly(|| connect!(setup, format!("{mute},{}", host.address)).bump()).unwrap());
    assert_eq!(host.counter(), SETUPS as i32 / 2);
}

#[test]
fn the_error_is_the_telling_one_and_not_the_last() {
    let ((_port, dead), host) = (refusing(), Host::start());
    host.is_standby.store(true, SeqCst);
    each(|setup| {
        let servers = format!("{},{dead}", host.address);
        assert!(
            fails(connect!(setup, &servers, max_failovers(2)).bump(), Standby, NotRun)
                .contains("ask the other")
        );
        let error = connect!(setup, &servers, timeout(10 * SHORT)).bump().unwrap_err();
        assert_eq!(error.kind(), TimedOut);
        assert!(error.outcome() == Unknown || error.to_string().contains("standby"), "{error}");
    });
}

#[test]
fn a_server_that_is_lost_and_then_refuses_is_reported_as_lost() {
    each(|setup| {
        let host = Host::start();
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address);
        host.is_held.store(true, SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| fails(lab.bump_freely(), ConnectionLost, Unknown));
            until("the call runs", || host.counter() == 1);
            drop(relay);
        });
        host.is_held.store(false, SeqCst);
    });
}

#[test]
fn an_authentication_error_comes_back_at_once_with_no_failover() {
    each(|setup| {
        let guarded = || {
            Host::with(Settings { authenticate: Some(|_| Err("who are you?".into())), ..Default::default() })
        };
        let hosts = [guarded(), guarded()];
        let lab = connect!(setup, format!("{},{}", hosts[0].address, hosts[1].address));
        let started = std::time::Instant::now();
        fails(promptly(|| lab.add(5, 6)), Unauthenticated, NotRun);
        // A call that waits longer than this for a connection also tries the next server.
        let may_have_hopped = started.elapsed() >= SHORT;
        let refusals = || hosts.iter().map(|host| host.server.stats().dropped_connections).sum::<u64>();
        until("the refusal is counted", || refusals() > 0);
        assert!(refusals() == 1 || may_have_hopped);
    });
}

#[test]
fn a_retriable_answer_brings_the_call_back_to_the_same_server_a_limited_number_of_times() {
    each(|setup| {
        let hosts = [Host::start(), Host::start()];
        let lab = connect!(setup, format!("{},{}", hosts[0].address, hosts[1].address), max_retries(3));
        assert_eq!(lab.insist(4), Ok(()));
        assert!(matches!(hosts.each_ref().map(|host| host.counter()), [4, 0] | [0, 4]));
        fails(lab.insist(5), Retriable, NotRun);
    });
}

#[test]
fn a_busy_server_is_tried_again_until_it_has_room() {
    each(|setup| {
        let host =
            Host::with(Settings { handlers: 1, queue_size: 1, refuse_when_busy: true, ..Default::default() });
        let lab = connect!(setup, &host.address);
        host.is_held.store(true, SeqCst);
        thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| lab.bump().unwrap()));
            until("calls are refused", || host.server.stats().refused_calls >= 2);
            host.is_held.store(false, SeqCst);
        });
        assert_eq!(host.counter(), 4);
    });
}

#[test]
fn a_dropped_call_is_not_retried() {
    each(|setup| {
        let host = Host::start();
        let lab = connect!(setup, &host.address);
        lab.client.abandon::<lab_methods::Insist>((100,), || host.counter() > 0);
        thread::sleep(SHORT);
        let tries = host.counter();
        handle!(lab, with_timeout(3 * SHORT)).meet(0, 0).unwrap_err();
        assert!(host.counter() <= tries + 1);
    });
}
