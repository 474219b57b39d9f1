//! Ids from `with_ids` and `forwarding` go to one call and its retries.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use rpc_smol::wire::Dialect;
use rpc_smol::{CallIds, Context, Error, ErrorKind, Outcome, RemoteError, Server, service};
use rpc_std::Client;

use crate::support::bind;

const WIRES: [Dialect; 2] = [Dialect::Native, Dialect::Hadoop];

#[service(wires(native, writable))]
trait Bank {
    /// Gives the new balance. An amount of 0 is an error.
    #[at_most_once]
    fn deposit(&self, context: &Context, amount: i32) -> Result<i32, RemoteError>;
}

impl Bank for AtomicI32 {
    fn deposit(&self, _: &Context, amount: i32) -> Result<i32, RemoteError> {
        if amount == 0 {
            Err(RemoteError::new("nothing"))
        } else {
            Ok(self.fetch_add(amount, SeqCst) + amount)
        }
    }
}

fn bank(wire: Dialect) -> (Server, Client) {
    let server = bind(Server::builder().service(BankService(AtomicI32::new(0))));
    let client = Client::builder().wire(wire).connect(server.local_addr()).unwrap();
    (server, client)
}

fn deposit(client: &Client, amount: i32) -> Result<i32, Error> {
    BankProxy::new(client).deposit(amount)
}

#[track_caller]
fn assert_refused(result: Result<i32, Error>) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unsupported, Outcome::NotRun), "{error}");
    assert!(error.to_string().contains("`within(context)`"), "{error}");
}

/// Runs `handler` in a gateway's call on each wire, with a client of an empty bank.
fn in_gateway(handler: fn(&Client, &Context, Dialect)) {
    struct Gateway(fn(&Client, &Context, Dialect), Dialect);

    impl Bank for Gateway {
        fn deposit(&self, context: &Context, amount: i32) -> Result<i32, RemoteError> {
            let (_server, client) = bank(self.1);
            self.0(&client, context, self.1);
            Ok(amount)
        }
    }

    for wire in WIRES {
        let gateway = bind(Server::builder().service(BankService(Gateway(handler, wire))));
        assert_eq!(deposit(&Client::builder().wire(wire).connect(gateway.local_addr()).unwrap(), 7), Ok(7));
    }
}

#[test]
fn with_ids_takes_a_retry_and_refuses_another_call() {
    for wire in WIRES {
        let (_server, client) = bank(wire);
        let handle = client.with_ids(CallIds { client: [7; 16], call: 1, retry: 0 });
        assert_eq!([deposit(&handle, 1), deposit(&handle, 1)], [Ok(1), Ok(1)]);
        assert_refused(deposit(&handle, 20));
        assert_refused(deposit(&handle.with_lane(1), 20));
        assert_eq!(deposit(&client, 300), Ok(301));
    }
}

#[test]
fn with_ids_refuses_another_raw_call() {
    let (_server, client) = bank(Dialect::Native);
    let handle = client.with_ids(CallIds { client: [7; 16], call: 1, retry: 0 });
    let key = rpc_smol::method::Key { protocol: 1, version: 1, method: 1, shape: 1 };
    let send = |body| handle.raw(rpc_smol::wire::Target::Key(key), vec![body]).ended.unwrap_err().kind();
    assert_eq!(
        [1, 1, 2].map(send),
        [ErrorKind::UnknownProtocol, ErrorKind::UnknownProtocol, ErrorKind::Unsupported]
    );
}

#[test]
fn a_forwarding_handle_makes_no_call_after_one_has_succeeded() {
    in_gateway(|client, context, _| {
        let handle = client.forwarding(context);
        assert_eq!(deposit(&handle, 1), Ok(1));
        assert_refused(deposit(&handle, 20));
        assert_refused(deposit(&handle, 1));
        assert_eq!(deposit(&client.within(context), 300), Ok(301));
    });
}

#[test]
fn a_forwarding_handle_retries_a_call_that_failed() {
    in_gateway(|client, context, _| {
        let handle = client.forwarding(context);
        for handle in [&handle, &handle, &client.forwarding(context)] {
            assert_eq!(deposit(handle, 0).unwrap_err().kind(), ErrorKind::Application);
        }
        assert_refused(deposit(&handle, 20));
    });
}

#[test]
fn a_second_forwarding_handle_makes_another_call_only_to_other_servers() {
    in_gateway(|client, context, wire| {
        assert_eq!(deposit(&client.forwarding(context), 1), Ok(1));
        assert_refused(deposit(&client.forwarding(context), 20));
        let (other, _) = bank(wire);
        assert_eq!(
            deposit(&client.with_servers(other.local_addr()).unwrap().forwarding(context), 20),
            Ok(20)
        );
    });
}
