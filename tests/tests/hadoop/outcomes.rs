//! A call that has run is never reported as not run, however much its error looks like a refusal.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use rpc_smol::{ErrorKind, Outcome, RawCall, RemoteError, RpcError, Server, service};
use rpc_std::Client;
use rpc_std::wire::Dialect;
use trunkline_tests::hadoop::{Daemon, peer};

use crate::examples::proxy;
use crate::support::{CounterProtocolProxy, alice, bind};

#[service(version = 1, wires(native, writable))]
trait LateFailureProtocol {
    fn run_and_fail(&self, how: &str) -> Result<(), RemoteError>;
    fn take_runs(&self) -> Result<i32, RemoteError>;
}

#[track_caller]
fn runs_once(client: &Client, how: &str, outcome: Outcome) -> ErrorKind {
    let calls = LateFailureProtocolProxy::new(client);
    let error = calls.run_and_fail(how).unwrap_err();
    assert_eq!((error.outcome(), calls.take_runs()), (outcome, Ok(1)), "{how}: {error}");
    error.kind()
}

#[test]
#[ignore = "needs Java"]
fn a_call_that_a_java_handler_ran_is_not_taken_for_a_refused_one() {
    let server = Daemon::start(&mut peer(&["server"]));
    let proxy = proxy(&server.address);
    for address in [&server.address, &proxy.address] {
        // With two servers in the list, a standby answer would be followed too.
        let client = alice(format!("{address},{address}"));
        for how in ["abort", "abort as retriable", "abort as standby"] {
            runs_once(&client, how, Outcome::Unknown);
        }
        for how in
            ["reflection", "nested call", "no such method", "no such protocol", "unknown protocol", "version"]
        {
            assert_eq!(runs_once(&client, how, Outcome::Failed), ErrorKind::Application, "{how}");
        }
    }
}

/// Counts a run, and then fails with the error of a call to `next`.
struct Front {
    next: Client,
    runs: AtomicI32,
}

impl LateFailureProtocol for Front {
    fn run_and_fail(&self, how: &str) -> Result<(), RemoteError> {
        self.runs.fetch_add(1, SeqCst);
        match how {
            "nested call" => Ok(CounterProtocolProxy::new(&self.next).increment().map(drop)?),
            message => Err(RemoteError::new(message)),
        }
    }

    fn take_runs(&self) -> Result<i32, RemoteError> {
        Ok(self.runs.swap(0, SeqCst))
    }
}

/// Checks a call of [`Front`] on both wires, where the next server refuses every call as `refusal`.
fn check_front(how: &str, refusal: ErrorKind) {
    let next = bind(Server::builder().fallback(move |call: RawCall| async move {
        call.reply(&Err(RpcError::new(refusal, Outcome::NotRun)).into())
    }));
    let next_client = Client::builder().hadoop().max_retries(0).connect(next.local_addr()).unwrap();
    let front = Front { next: next_client, runs: AtomicI32::new(0) };
    let front = bind(Server::builder().service(LateFailureProtocolService(front)));
    for wire in [Dialect::Native, Dialect::Hadoop] {
        let client = Client::builder().wire(wire).connect(front.local_addr()).unwrap();
        assert_eq!(runs_once(&client, how, Outcome::Failed), ErrorKind::Application, "{refusal:?}");
    }
}

#[test]
fn a_handler_that_passes_on_the_refusal_of_a_nested_call_has_run() {
    use ErrorKind::*;
    for refusal in [Standby, Retriable, Busy, UnknownMethod, UnknownProtocol, VersionMismatch, Denied] {
        check_front("nested call", refusal);
    }
}

#[test]
fn a_handler_whose_message_is_that_of_javas_unknown_method_has_run() {
    check_front("java.lang.NoSuchMethodException: Plugin.start()", ErrorKind::Other);
}
