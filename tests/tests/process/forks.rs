//! A forked child cannot use its parent's clients or harm them, and can make its own.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use rpc_smol::{AsyncClient, Server};
use rpc_std::{Client, Error, ErrorKind, Outcome};
use smol::future::{block_on, poll_once};
use trunkline_tests::wait::until;

use crate::bank::{self, BankProxy};
use crate::child::{Child, alone};

#[track_caller]
fn names_the_fork(result: Result<u32, Error>, outcome: Outcome) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unsupported, outcome), "{error}");
    assert!(error.to_string().contains("make a new one after the fork"), "{error}");
}

#[test]
fn an_inherited_client_fails_at_once_and_a_new_one_works() {
    let _alone = alone();
    for is_connected in [false, true] {
        let (server, account) = bank::open(Server::builder());
        let address = server.local_addr().to_string();
        let blocking = BankProxy::new(Client::connect(&address).unwrap());
        let not_blocking = BankProxy::new(AsyncClient::connect(&address).unwrap());
        if is_connected {
            assert_eq!((blocking.deposit(0), block_on(not_blocking.deposit(0))), (Ok(0), Ok(0)));
        }
        let children = [1, 20, 300].map(|amount| {
            Child::fork(|| {
                names_the_fork(blocking.deposit(amount), Outcome::NotRun);
                names_the_fork(blocking.count().next().unwrap(), Outcome::NotRun);
                names_the_fork(block_on(not_blocking.deposit(amount)), Outcome::NotRun);
                assert_eq!(BankProxy::new(Client::connect(&address).unwrap()).deposit(amount), Ok(amount));
                let own = BankProxy::new(AsyncClient::connect(&address).unwrap());
                assert_eq!(block_on(own.deposit(1000 * amount)), Ok(1000 * amount));
            })
        });
        children.into_iter().for_each(Child::succeeds);
        assert_eq!(account.total.load(SeqCst), 321_321);
        assert_eq!((blocking.deposit(4), block_on(not_blocking.deposit(5))), (Ok(4), Ok(5)));
    }
}

#[test]
fn calls_in_flight_go_on_in_the_parent_whether_the_child_waits_for_them_or_drops_them() {
    let _alone = alone();
    for waits in [false, true] {
        let (server, account) = bank::open(Server::builder());
        account.is_held.store(true, SeqCst);
        let blocking = BankProxy::new(Client::connect(server.local_addr()).unwrap().pipelined());
        let not_blocking = BankProxy::new(AsyncClient::connect(server.local_addr()).unwrap());
        let (pending, mut future, items) = (blocking.deposit(1), not_blocking.deposit(20), blocking.count());
        until("both calls run", || {
            assert!(!pending.is_ready() && block_on(poll_once(&mut future)).is_none());
            account.total.load(SeqCst) == 21
        });
        let mut all = Some((blocking, not_blocking, pending, future, items));
        Child::fork(|| {
            let (blocking, _not_blocking, pending, future, mut items) = all.take().unwrap();
            if waits {
                blocking.client.flush();
                assert!(pending.is_ready() && blocking.client.stats().calls == 0);
                names_the_fork(pending.wait(), Outcome::Unknown);
                names_the_fork(block_on(future), Outcome::Unknown);
                names_the_fork(items.next().unwrap(), Outcome::Unknown);
            }
        })
        .succeeds();
        account.is_held.store(false, SeqCst);
        let (_, not_blocking, pending, mut future, items) = all.unwrap();
        // A parent that had lost its place on the poller would never be woken.
        let mut ended = None;
        until("the async call ends", || {
            ended = block_on(poll_once(&mut future));
            ended.is_some()
        });
        assert_eq!((pending.wait(), ended), (Ok(1), Some(Ok(20))));
        assert!(items.take(100_000).map(Result::unwrap).eq(0..100_000));
        assert_eq!(block_on(not_blocking.deposit(300)), Ok(300));
    }
}

#[test]
fn no_child_hangs_on_a_lock_that_a_thread_of_its_parent_held() {
    let _alone = alone();
    let (server, _) = bank::open(Server::builder());
    let address = server.local_addr().to_string();
    let (shared, is_over) = (BankProxy::new(Client::connect(&address).unwrap()), AtomicBool::new(false));
    let fork_often = || {
        for _ in 0..40 {
            Child::fork(|| {
                names_the_fork(shared.deposit(1), Outcome::NotRun);
                let own = BankProxy::new(AsyncClient::connect(&address).unwrap());
                (0..10).for_each(|amount| assert_eq!(block_on(own.deposit(amount)), Ok(amount)));
            })
            .succeeds();
        }
    };
    // Starting a thread takes a lock of `std`'s own, so all have started before the first fork.
    let started = std::sync::Barrier::new(5);
    thread::scope(|scope| {
        for amount in 0..4 {
            let (shared, is_over, started) = (&shared, &is_over, &started);
            scope.spawn(move || {
                started.wait();
                while !is_over.load(SeqCst) {
                    assert_eq!(shared.deposit(amount), Ok(amount));
                }
            });
        }
        started.wait();
        let forked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(fork_often));
        is_over.store(true, SeqCst);
        forked.unwrap();
    });
}
