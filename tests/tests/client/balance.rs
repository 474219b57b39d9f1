//! Balancing over real sockets. `machines/replicas.rs` has its rules.

use std::collections::BTreeSet;

use rpc_smol::wire::Dialect;
use rpc_smol::{AsyncClient, ErrorKind, RemoteError, Server, service};
use rpc_std::Client;
use trunkline_tests::wait::until;

#[service(wires(native, writable))]
trait Named {
    fn number(&self) -> Result<i32, RemoteError>;
}

impl Named for i32 {
    fn number(&self) -> Result<i32, RemoteError> {
        Ok(*self)
    }
}

fn serve(number: i32, address: impl std::fmt::Display) -> Server {
    Server::builder().handlers(1).service(NamedService(number)).bind(address).unwrap()
}

/// The servers that answer a hundred calls.
fn answering(call: impl Fn() -> i32) -> Vec<i32> {
    Vec::from_iter((0..100).map(|_| call()).collect::<BTreeSet<_>>())
}

#[test]
fn calls_leave_a_server_that_stops_and_return_when_it_is_back() {
    for wire in [Dialect::Native, Dialect::Hadoop] {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| format!("unix:{}", folder.path().join(name).display());
        let (_first, second) = (serve(1, path("first")), serve(2, path("second")));
        let client =
            Client::builder().wire(wire).balance().connect([path("first"), path("second")].join(","));
        let named = NamedProxy::new(client.unwrap());
        let call = || named.number().unwrap();
        until("both are used", || answering(call) == [1, 2]);
        assert!(second.shutdown());
        assert_eq!(answering(call), [1]);
        let _third = serve(3, path("second"));
        until("both are used again", || answering(call) == [1, 3]);
    }
}

#[test]
fn an_async_client_follows_a_new_list_on_all_its_handles() {
    let servers = [1, 2, 3].map(|number| serve(number, "127.0.0.1:0"));
    let by_name =
        |server: &Server| format!("localhost:{}", server.local_addr().socket_addr().unwrap().port());
    let client = AsyncClient::builder().balance().connect(by_name(&servers[0])).unwrap();
    let named = NamedProxy::new(client.with_metadata("key", b"value"));
    let call = || smol::block_on(named.number()).unwrap();
    assert_eq!(answering(call), [1]);
    client.set_servers(format!("{}, {}", by_name(&servers[1]), servers[2].local_addr())).unwrap();
    until("the new two are used", || answering(call) == [2, 3]);
}

#[test]
fn a_client_that_does_not_balance_cannot_replace_its_list() {
    let error = Client::connect("127.0.0.1:1").unwrap().set_servers("127.0.0.1:2").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("with_servers"));
}
