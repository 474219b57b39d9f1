//! Many calls at once: from many threads, from one, and from tasks.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use rpc_smol::AsyncClient;
use rpc_std::wire::Dialect;
use rpc_std::{Client, ErrorKind, Outcome};
use trunkline_tests::wait::until;

use crate::clients::{LONG, SHORT, TOKIO, each, fails, promptly};
use crate::lab::{Host, LabProxy};
use crate::relay::Relay;
use crate::servers::Settings;

const WIRES: [Dialect; 2] = [Dialect::Native, Dialect::Hadoop];

#[test]
fn many_threads_share_one_connection_and_each_gets_its_own_replies() {
    each(|setup| {
        let host = Host::start();
        let lab = &connect!(setup, &host.address);
        thread::scope(|scope| {
            for thread in 0..16 {
                scope.spawn(move || {
                    assert_eq!(lab.meet(thread, 16), Ok(thread));
                    (0..100)
                        .for_each(|call| assert_eq!(lab.add(thread << 16, call), Ok((thread << 16) + call)));
                });
            }
        });
        assert_eq!((host.server.stats().connections, lab.client.stats().calls), (1, 0));
    });
}

#[test]
fn a_slow_call_holds_up_no_other_threads_calls_or_timeouts() {
    each(|setup| {
        let host = Host::start();
        let lab = connect!(setup, &host.address, timeout(LONG), ping_interval(LONG), dead_after(2 * LONG));
        host.is_held.store(true, SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(lab.bump(), Ok(1)));
            until("the slow call runs", || host.counter() == 1);
            assert_eq!(promptly(|| lab.add(5, 6)), Ok(11));
            let error = promptly(|| handle!(lab, with_timeout(SHORT)).meet(0, 0)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
            host.is_held.store(false, SeqCst);
        });
    });
}

#[test]
fn waiting_calls_fail_at_once_when_their_connection_is_cut() {
    each(|setup| {
        let host = Host::with(Settings { handlers: 10, ..Default::default() });
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address, timeout(LONG));
        host.is_held.store(true, SeqCst);
        thread::scope(|scope| {
            let calls = [(); 10]
                .map(|()| scope.spawn(|| fails(lab.bump(), ErrorKind::ConnectionLost, Outcome::Unknown)));
            until("all the calls run", || host.counter() == 10);
            relay.cut();
            promptly(|| calls.map(|call| call.join().unwrap()));
        });
        host.is_held.store(false, SeqCst);
    });
}

#[test]
fn no_call_is_stranded_while_connections_keep_dropping() {
    each(|setup| {
        let host = Host::start();
        let relay = Relay::to(&host.address);
        let lab = connect!(setup, &relay.address);
        let keep_calling = || {
            while relay.accepted() < 10 {
                lab.bump_freely().unwrap();
            }
        };
        thread::scope(|scope| {
            let callers = [(); 4].map(|()| scope.spawn(keep_calling));
            let mut last_cut = 0;
            // The callers end only by these cuts, so this must not give up. A stranded call fails at its deadline.
            while !callers.iter().all(|caller| caller.is_finished()) {
                if host.counter() > last_cut + 20 {
                    relay.cut();
                    last_cut = host.counter();
                }
                thread::sleep(Duration::from_millis(2));
            }
        });
    });
}

#[test]
fn one_thread_has_thousands_of_calls_in_flight() {
    let host = Host::start();
    for wire in WIRES {
        let client = Client::builder().wire(wire).connect(&host.address).unwrap();
        let (pipelined, batch) = (LabProxy::new(client.pipelined()), LabProxy::new(client.batch()));
        let sent = Vec::from_iter((0..1500).map(|value| pipelined.meet(value, 3000)));
        assert!(!sent[0].is_ready());
        let gathered = Vec::from_iter((1500..3000).map(|value| batch.meet(value, 3000)));
        assert!(sent.into_iter().chain(gathered).map(|call| call.wait().unwrap()).eq(0..3000));
    }
}

#[test]
fn pipelined_and_flushed_calls_are_sent_with_nobody_waiting() {
    for wire in WIRES {
        let host = Host::start();
        let client = Client::builder().wire(wire).connect(&host.address).unwrap();
        client.wait_for(LONG).unwrap();
        let first = LabProxy::new(client.pipelined()).bump();
        until("the pipelined call runs", || host.counter() == 1);
        let second = LabProxy::new(client.batch()).bump();
        client.flush();
        until("the flushed call runs", || host.counter() == 2);
        assert_eq!((second.wait(), first.wait()), (Ok(2), Ok(1)));
    }
}

#[test]
fn replies_that_came_in_time_count_however_late_they_are_collected() {
    for wire in WIRES {
        let host = Host::start();
        let client = Client::builder().wire(wire).connect(&host.address).unwrap();
        client.wait_for(LONG).unwrap();
        let call = LabProxy::new(client.pipelined().with_timeout(5 * SHORT)).bump();
        until("the call runs", || host.counter() == 1);
        thread::sleep(6 * SHORT);
        assert_eq!(call.wait(), Ok(1));
    }
}

#[test]
fn full_buffers_both_ways_do_not_deadlock() {
    let (host, bytes) = (Host::start(), vec![7; 1 << 20]);
    for wire in WIRES {
        let lab = LabProxy::new(Client::builder().wire(wire).connect(&host.address).unwrap().pipelined());
        let calls = Vec::from_iter((0..40).map(|_| lab.echo(&bytes)));
        assert!(calls.into_iter().rev().all(|call| call.wait().unwrap().0 == bytes));
    }
}

#[test]
fn tasks_on_tokio_and_smol_share_one_client() {
    let host = Host::start();
    for wire in WIRES {
        let lab = LabProxy::new(AsyncClient::builder().wire(wire).connect(&host.address).unwrap());
        let on_tokio = Vec::from_iter((0..500).map(|value| TOKIO.spawn(lab.meet(value, 1000))));
        let on_smol = Vec::from_iter((500..1000).map(|value| smol::spawn(lab.meet(value, 1000))));
        let on_tokio = on_tokio.into_iter().map(|task| TOKIO.block_on(task).unwrap());
        assert!(on_tokio.chain(on_smol.into_iter().map(smol::block_on)).map(Result::unwrap).eq(0..1000));

        assert!(TOKIO.block_on(async { tokio::time::timeout(SHORT, lab.meet(0, 0)).await }).is_err());
        assert_eq!(lab.client.stats().calls, 0);
        assert_eq!(smol::block_on(lab.meet(5, 2)), Ok(5));
    }
}
