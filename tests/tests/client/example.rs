//! `examples/tokio_server.rs` as a program.

use std::path::Path;
use std::process::Command;

use rpc_std::Client;
use rpc_std::security::tls::ClientTls;
use rpc_std::wire::Dialect;
use trunkline_tests::hadoop::Daemon;

use crate::tokio_server::{CalcProxy, CounterProxy, TimerProxy};

#[test]
#[ignore = "needs the example to be built"]
fn the_tokio_example_serves_both_wires_over_tls_and_finishes_its_calls_when_it_is_stopped() {
    let program = Path::new(env!("CARGO_BIN_EXE_test-server")).with_file_name("examples/tokio_server");
    let credentials = Path::new(env!("CARGO_MANIFEST_DIR")).join("credentials");
    let mut server = Daemon::start(Command::new(program).arg("--tls").arg(credentials.join("server.pem")));
    let connect = |wire| {
        let tls = ClientTls::with_roots(std::fs::read(credentials.join("root.pem")).unwrap()).unwrap();
        Client::builder().wire(wire).secure(tls).connect(&server.address).unwrap()
    };
    for wire in [Dialect::Native, Dialect::Hadoop] {
        assert_eq!(CalcProxy::new(connect(wire)).add(5, 6), Ok(11));
    }
    let plain = Client::builder().connect_retries(0).max_retries(0).connect(&server.address).unwrap();
    assert!(CalcProxy::new(plain).add(5, 6).is_err());

    let client = connect(Dialect::Native);
    let items = CounterProxy::new(client.clone()).count(100_000);
    assert!(items.map(Result::unwrap).eq(0..100_000));

    // A connection's calls start in order, so the long one has started by the time that the short one ends.
    let long = TimerProxy::new(client.pipelined()).sleep(1000);
    assert_eq!(TimerProxy::new(client).sleep(1), Ok(()));
    assert!(server.stop().success());
    assert_eq!(long.wait(), Ok(()));
}
