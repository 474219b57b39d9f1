//! Handlers that leave their reply to another thread.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use rpc_smol::{Error, ErrorKind, Outcome, RemoteError, Reply, Server, service};
use trunkline_tests::hadoop::protocols::{Sum, Terms};

use crate::support::{alice, bind};

#[service(wires(protobuf))]
trait Later {
    #[deferred]
    fn add(&self, request: Terms) -> Result<Sum, RemoteError>;
    fn now(&self, request: ()) -> Result<(), RemoteError>;
}

type Handed = (Terms, Reply<Sum, RemoteError>);

struct HandOver(Sender<Handed>);

impl Later for HandOver {
    fn add(&self, request: Terms, reply: Reply<Sum, RemoteError>) {
        self.0.send((request, reply)).unwrap();
    }

    fn now(&self, (): ()) -> Result<(), RemoteError> {
        Ok(())
    }
}

fn with_one_handler() -> (Server, Receiver<Handed>) {
    let (sender, handed) = mpsc::channel();
    (bind(Server::builder().handlers(1).service(LaterService(HandOver(sender)))), handed)
}

fn next(handed: &Receiver<Handed>) -> Handed {
    handed.recv_timeout(Duration::from_secs(20)).unwrap()
}

#[test]
fn a_deferred_reply_frees_its_handler() {
    let (server, handed) = with_one_handler();
    let later = LaterProxy::new(alice(server.local_addr()).pipelined());
    let calls: Vec<_> = (0..300).map(|a| later.add(Terms { a, b: 1 })).collect();
    assert_eq!(later.now(()).wait(), Ok(()));
    assert!(calls.iter().all(|call| !call.is_ready()));

    let held: Vec<_> = calls.iter().map(|_| next(&handed)).collect();
    held.into_iter().rev().for_each(|(terms, reply)| reply.send(Ok(Sum { sum: terms.a + terms.b })));
    assert!(calls.into_iter().map(|call| call.wait().unwrap().sum).eq(1..=300));
}

#[test]
fn a_deferred_error_keeps_its_class_and_a_dropped_reply_fails_only_its_call() {
    let (server, handed) = with_one_handler();
    let later = LaterProxy::new(alice(server.local_addr()).pipelined());
    let [refused, dropped] = [(); 2].map(|()| later.add(Terms::default()));
    assert_eq!(later.now(()).wait(), Ok(()));

    let error = RemoteError::with_class("java.lang.ArithmeticException", "overflow");
    next(&handed).1.send(Err(error.clone()));
    drop(next(&handed));
    assert_eq!(refused.wait(), Err(Error::Application(error)));
    let error = dropped.wait().unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Panicked, Outcome::Failed));
    assert_eq!(later.now(()).wait(), Ok(()));
}
