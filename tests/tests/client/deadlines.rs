//! Deadlines and cancelling, as callers and handlers see them.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use rpc_std::ErrorKind::TimedOut;
use rpc_std::Outcome::{NotRun, Unknown};
use trunkline_tests::wait::until;

use crate::clients::{LONG, SHORT, each, each_native, fails, promptly};
use crate::lab::{Host, lab_methods};
use crate::relay::{Relay, silent};
use crate::servers::Settings;

#[test]
fn a_call_to_a_silent_peer_times_out_and_names_it() {
    each(|setup| {
        let ((_listener, address), start) = (silent(), Instant::now());
        let words =
            fails(promptly(|| connect!(setup, &address, timeout(5 * SHORT)).bump()), TimedOut, Unknown);
        assert!(words.contains(&address) && start.elapsed() >= 5 * SHORT, "{words}");
    });
}

#[test]
fn a_call_with_no_time_is_not_sent_and_one_with_all_time_is() {
    each(|setup| {
        let host = Host::start();
        let forever = Duration::MAX;
        let lab = connect!(
            setup,
            &host.address,
            timeout(forever),
            connect_timeout(forever),
            idle_timeout(forever),
            ping_interval(forever),
            dead_after(forever)
        );
        assert_eq!((lab.bump(), lab.remaining("")), (Ok(1), Ok(-1)));
        fails(handle!(lab, with_timeout(Duration::ZERO)).bump(), TimedOut, NotRun);
        assert_eq!(lab.bump(), Ok(2));
    });
}

#[test]
fn behind_a_stalled_write_every_caller_returns_on_time_and_no_frame_is_torn() {
    each(|setup| {
        let host = Host::start();
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address, ping_interval(LONG), dead_after(2 * LONG));
        // Both are long enough for the same lane, and the first is more than the sockets hold.
        let (huge, long) = (vec![7; 24 << 20], vec![7; 200 << 10]);
        assert_eq!(lab.bump_padded(&long), Ok(1));
        relay.is_stalled.store(true, SeqCst);
        fails(promptly(|| handle!(lab, with_timeout(10 * SHORT)).bump_padded(&huge)), TimedOut, Unknown);
        let hasty = handle!(lab, with_timeout(SHORT / 4));
        let keep_calling =
            || (0..5).for_each(|_| _ = fails(promptly(|| hasty.bump_padded(&long)), TimedOut, NotRun));
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(keep_calling)));
        assert_eq!(lab.client.stats().calls, 0);

        relay.is_stalled.store(false, SeqCst);
        assert!(lab.echo(&long).unwrap().0 == long);
        assert!(host.counter() <= 2, "a call that had expired unsent was sent");
        assert_eq!(relay.accepted(), 1);
    });
}

#[test]
fn a_handler_sees_the_time_that_remains_and_passes_it_on() {
    let (front, back) = (Host::start(), Host::start());
    each_native(|setup| {
        let lab = connect!(setup, &front.address, timeout(Duration::from_secs(20)));
        assert!((10_000..=20_000).contains(&lab.remaining("").unwrap()));
        assert!((10_000..=19_801).contains(&lab.remaining(&back.address).unwrap()));
    });
}

#[test]
fn a_running_handler_sees_that_its_call_was_dropped_or_timed_out() {
    each_native(|setup| {
        let host = Host::start();
        let lab = connect!(setup, &host.address, timeout(LONG));
        lab.client.abandon::<lab_methods::Linger>((), || host.counter() == 1);
        until("the handler sees the cancel", || host.counter() == 2);
        let _ = handle!(lab, with_timeout(5 * SHORT)).linger();
        until("the handler sees the deadline", || host.counter() == 4);
    });
}

#[test]
fn a_server_skips_queued_calls_that_were_dropped_or_have_expired() {
    each_native(|setup| {
        let host = Host::with(Settings { handlers: 1, ..Default::default() });
        let lab = connect!(setup, &host.address, timeout(LONG));
        host.is_held.store(true, SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(lab.bump(), Ok(1)));
            until("the handler is taken", || host.counter() == 1);
            lab.client.abandon::<lab_methods::Bump>((), || host.server.stats().queue_len == 1);
            assert_eq!(handle!(lab, with_timeout(SHORT)).bump().unwrap_err().kind(), TimedOut);
            // A reader answers this, so it has read the cancels that came before.
            lab.client.wait_for(LONG).unwrap();
            thread::sleep(SHORT);
            host.is_held.store(false, SeqCst);
        });
        assert_eq!(lab.bump(), Ok(2));
    });
}
