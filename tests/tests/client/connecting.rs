//! Finding servers, and opening, sharing and replacing connections.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Instant;

use rpc_std::ErrorKind::*;
use rpc_std::Outcome::{NotRun, Unknown};
use rpc_std::RpcError;
use rpc_std::security::{Connector, Identity, Layer, Level, Peer, Progress};
use rpc_std::wire::Dialect;
use trunkline_tests::wait::until;

use crate::clients::{LONG, SHORT, each, each_native, fails, promptly};
use crate::lab::Host;
use crate::relay::{Relay, refusing, silent};
use crate::servers::Settings;

fn reaches(address: &str) {
    each(|setup| assert_eq!(connect!(setup, address).add(5, 6), Ok(11)));
}

#[test]
fn a_server_is_reached_by_name() {
    reaches(&Host::start().address.replace("127.0.0.1", " LocalHost"));
}

#[test]
fn a_server_is_reached_over_ipv6() {
    match Host::at("[::1]:0", Settings::default()) {
        Ok(host) => reaches(&host.address),
        Err(error) => {
            assert!(std::net::TcpListener::bind("[::1]:0").is_err(), "{error}");
            eprintln!("this machine has no IPv6, so only the client's error is checked");
            each(|setup| _ = fails(connect!(setup, "[::1]:1").add(5, 6), Unreachable, NotRun));
        }
    }
}

#[test]
#[cfg(unix)]
fn a_server_is_reached_over_a_unix_socket() {
    let path = std::env::temp_dir().join(format!("trunkline client {}.sock", std::process::id()));
    reaches(&Host::at(path.to_str().unwrap(), Settings::default()).unwrap().address);
}

#[test]
fn a_refusal_and_a_failed_look_up_are_reported_promptly() {
    let (_port, refuses) = refusing();
    // The resolver rejects an empty label without asking anybody.
    for address in [&refuses, "a..b:1"] {
        each(|setup| {
            let lab = connect!(setup, address, timeout(LONG));
            assert!(fails(promptly(|| lab.bump()), Unreachable, NotRun).contains(address));
            assert_eq!(lab.client.stats().connections, 0);
        });
    }
}

#[test]
fn wait_for_returns_once_a_server_answers_or_at_its_deadline() {
    let host = Host::start();
    each(|setup| {
        let (port, address) = refusing();
        let (lab, start) = (connect!(setup, &address), Instant::now());
        let words = fails(promptly(|| lab.client.wait_for(7 * SHORT)), TimedOut, NotRun);
        assert!(words.contains("refused") && start.elapsed() >= 7 * SHORT, "{words}");
        thread::scope(|scope| {
            let late = scope.spawn(|| (thread::sleep(SHORT), Relay::on(port, &host.address)));
            promptly(|| lab.client.wait_for(LONG)).unwrap();
            late.join().unwrap();
        });
        let (_listener, mute) = silent();
        assert_eq!(connect!(setup, &mute).client.wait_for(SHORT).unwrap_err().kind(), TimedOut);
    });
}

#[test]
fn connections_open_on_first_use_and_are_shared_by_server_user_and_lane() {
    each(|setup| {
        let host = Host::start();
        let lab = connect!(setup, &host.address, user("alice"));
        assert_eq!(lab.client.stats().connections, 0);
        let first = lab.connection().unwrap();
        assert_eq!(handle!(lab, with_timeout(LONG)).connection(), Ok(first));
        assert_eq!(handle!(lab, with_servers(&host.address).unwrap()).connection(), Ok(first));
        assert_eq!(handle!(lab, with_user("bob")).caller().unwrap(), "bob:");
        assert_ne!(handle!(lab, with_lane(1)).connection().unwrap(), first);
        assert_eq!((lab.caller().unwrap().as_str(), lab.client.stats().connections), ("alice:", 3));
    });
}

#[test]
fn long_messages_take_a_connection_of_their_own() {
    let host = Host::start();
    each(|setup| {
        let relay = Relay::to(&host.address);
        let (lab, long) = (connect!(setup, &relay.address), vec![0; 1 << 20]);
        lab.echo(&long).unwrap();
        relay.swallow();
        thread::scope(|scope| {
            scope.spawn(|| handle!(lab, with_timeout(SHORT)).echo(&long).unwrap_err());
            assert_eq!(promptly(|| lab.echo(b"short")).unwrap().0, b"short");
        });

        let lab = connect!(setup, &host.address);
        for connections in [1, 2] {
            lab.zeros(1 << 20).unwrap();
            assert_eq!(lab.client.stats().connections, connections);
        }
    });
}

#[test]
fn a_client_closes_an_idle_connection() {
    each(|setup| {
        let host = Host::start();
        let lab = connect!(setup, &host.address, idle_timeout(SHORT));
        let first = lab.connection().unwrap();
        // The blocking client has no thread, so it waits for its next call to do so.
        match setup.executor {
            Some(_) => until("the connection closes", || host.server.stats().connections == 0),
            None => thread::sleep(2 * SHORT),
        }
        assert_ne!(lab.connection().unwrap(), first);
    });
}

#[test]
fn after_a_servers_idle_close_the_next_call_needs_no_retry() {
    each(|setup| {
        let limits = rpc_smol::Limits { idle_time: 2 * SHORT, ..Default::default() };
        let (host, (_port, other)) = (Host::with(Settings { limits, ..Default::default() }), refusing());
        let lab = connect!(setup, format!("{},{other}", host.address), max_retries(0));
        assert_eq!(lab.bump(), Ok(1));
        until("the server closes", || host.server.stats().connections == 0);
        thread::sleep(SHORT);
        assert_eq!(lab.bump(), Ok(2));
    });
}

/// A security layer whose first connection fails at this step, and whose later ones are transparent.
struct FailsOnce(Step, AtomicUsize);

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Setup,
    Handshake,
    /// The handshake never ends.
    Waiting,
    None,
}

impl Connector for FailsOnce {
    fn level(&self) -> Level {
        Level::Tls
    }

    fn connect(&self, _: Dialect, _: &Peer<'_>) -> Result<Box<dyn Layer>, RpcError> {
        match if self.1.fetch_add(1, SeqCst) == 0 { self.0 } else { Step::None } {
            Step::Setup => Err(RpcError::new(Unauthenticated, NotRun)),
            step => Ok(Box::new(step)),
        }
    }
}

impl Layer for Step {
    fn receive(&mut self, _: &[u8], _: &mut Vec<u8>, _: &mut Vec<u8>) -> Result<(), RpcError> {
        if *self == Self::Handshake { Err(RpcError::new(Unauthenticated, Unknown)) } else { Ok(()) }
    }

    fn send(&mut self, _: &[u8], _: &mut Vec<u8>) -> Result<(), RpcError> {
        unreachable!("the layer never transforms")
    }

    fn progress(&self) -> Progress {
        if *self == Self::None { Progress::Transparent } else { Progress::Handshaking }
    }

    fn identity(&self) -> Option<&Identity> {
        None
    }
}

#[test]
fn a_failed_step_of_connecting_fails_its_call_and_the_next_starts_afresh() {
    let host = Host::start();
    each(|setup| {
        for (step, kind) in
            [(Step::Setup, Unauthenticated), (Step::Handshake, Unauthenticated), (Step::Waiting, Unreachable)]
        {
            let layer = || FailsOnce(step, AtomicUsize::new(0));
            let lab = connect!(
                setup,
                &host.address,
                secure(layer()),
                connect_retries(0),
                connect_timeout(10 * SHORT)
            );
            fails(lab.add(5, 6), kind, NotRun);
            assert_eq!((lab.client.stats().connections, lab.add(5, 6)), (0, Ok(11)));
        }

        let (port, address) = refusing();
        let lab = connect!(setup, &address, connect_retries(0));
        fails(lab.add(5, 6), Unreachable, NotRun);
        let relay = Relay::on(port, &host.address);
        relay.loses_a_reply.store(true, SeqCst);
        assert_eq!(lab.echo(b"").unwrap_err().kind(), ConnectionLost);
        assert_eq!(lab.add(5, 6), Ok(11));
    });
}

#[test]
fn the_timeout_covers_a_handshake_that_never_ends() {
    each(|setup| {
        let (_listener, address) = silent();
        let lab =
            connect!(setup, &address, timeout(SHORT), secure(FailsOnce(Step::Waiting, AtomicUsize::new(0))));
        assert!(fails(promptly(|| lab.bump()), TimedOut, NotRun).contains("still connecting"));
    });
}

#[test]
fn pings_find_a_dead_peer_long_before_the_deadline_and_spare_a_slow_one() {
    each_native(|setup| {
        let host = Host::start();
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address, timeout(LONG), ping_interval(SHORT), dead_after(8 * SHORT));
        fails(handle!(lab, with_timeout(12 * SHORT)).meet(0, 0), TimedOut, Unknown);
        relay.swallow();
        assert!(fails(promptly(|| lab.bump()), ConnectionLost, Unknown).contains("pings"));
        assert_eq!(lab.bump(), Ok(1));
    });
}

#[test]
fn calls_too_short_for_a_ping_still_leave_a_dead_connection() {
    let host = Host::start();
    each(|setup| {
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address, dead_after(3 * SHORT));
        assert_eq!(lab.add(5, 6), Ok(11));
        relay.swallow();
        until("a call succeeds", || handle!(lab, with_timeout(SHORT)).add(5, 6).is_ok());
    });
}
