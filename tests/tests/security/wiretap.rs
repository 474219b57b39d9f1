//! What someone between a client and a server can see and do.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rpc_smol::security::sasl::Protection::{Integrity, Privacy};
use rpc_smol::{ErrorKind, Limits, Outcome, Server};

use crate::fixture::*;

type Meddle = fn(&mut Vec<u8>);

/// Relays one connection, and applies `meddle` to the next packet in its direction once it is set.
struct Tap {
    address: String,
    seen: Arc<Mutex<Vec<u8>>>,
    to_server: Arc<Mutex<Option<Meddle>>>,
    to_client: Arc<Mutex<Option<Meddle>>>,
}

impl Tap {
    fn before(server: &Running) -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.to_string());
        let address = listener.local_addr().unwrap().to_string();
        let tap =
            Self { address, seen: Arc::default(), to_server: Arc::default(), to_client: Arc::default() };
        let (seen, to_server, to_client) = (tap.seen.clone(), tap.to_server.clone(), tap.to_client.clone());
        thread::spawn(move || {
            let (client, server) = (listener.accept().unwrap().0, TcpStream::connect(server).unwrap());
            thread::scope(|scope| {
                scope.spawn(|| relay(&client, &server, &to_server, &seen));
                relay(&server, &client, &to_client, &seen);
            });
        });
        tap
    }

    fn saw(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.seen.lock().unwrap()).contains(text)
    }
}

fn relay(mut from: &TcpStream, mut to: &TcpStream, meddle: &Mutex<Option<Meddle>>, seen: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let mut packet = buffer[..count].to_vec();
        seen.lock().unwrap().extend(&packet);
        meddle.lock().unwrap().take().inspect(|meddle| meddle(&mut packet));
        if to.write_all(&packet).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}

/// Runs `$body` for each client, against a server of its own, under TLS on each wire and under SASL's wrapping.
macro_rules! for_each_protection {
    (|$vault:ident, $tap:ident, $server:ident, $wait:ident| $body:block) => {
        for (wire, level) in
            [(WIRES[0], None), (WIRES[1], None), (WIRES[1], Some(Integrity)), (WIRES[1], Some(Privacy))]
        {
            with_both_clients!(|builder, $wait| {
                let (server, client) = match level {
                    None => (Server::builder().secure(server_tls()), builder().secure(client_tls())),
                    Some(level) => (
                        Server::builder().secure(tokens(level)),
                        builder().secure(token("alice", PASSWORD, level)),
                    ),
                };
                let $server = Running::new(server);
                let $tap = Tap::before(&$server);
                let $vault = VaultProxy::new(client.wire(wire).connect(&$tap.address).unwrap());
                assert_eq!($wait($vault.echo(b"confidential".to_vec())).unwrap(), b"confidential");
                assert_eq!(($tap.saw("confidential"), $tap.saw(PASSWORD)), (level == Some(Integrity), false));
                $body
            });
        }
    };
}

const ALTER: Meddle = |packet| *packet.iter_mut().nth_back(17).unwrap() ^= 1;

#[test]
fn an_altered_call_is_not_run() {
    for_each_protection!(|vault, tap, server, wait| {
        *tap.to_server.lock().unwrap() = Some(ALTER);
        let error = wait(vault.echo(vec![1; 50])).unwrap_err();
        assert_eq!((error.kind(), server.calls()), (ErrorKind::Protocol, 1), "{error}");
        assert!(error.to_string().contains("altered"), "{error}");
    });
}

#[test]
fn an_altered_reply_gives_no_value() {
    for_each_protection!(|vault, tap, server, wait| {
        *tap.to_client.lock().unwrap() = Some(ALTER);
        let error = wait(vault.echo(vec![1; 50])).unwrap_err();
        assert_eq!(
            (error.kind(), error.outcome(), server.calls()),
            (ErrorKind::Protocol, Outcome::Unknown, 2)
        );
        assert!(error.to_string().contains("altered"), "{error}");
    });
}

#[test]
fn a_replayed_call_is_not_run_again() {
    for_each_protection!(|vault, tap, server, wait| {
        *tap.to_server.lock().unwrap() = Some(|packet| packet.extend_from_within(..));
        // The genuine call may be answered before the server closes the connection.
        if let Err(error) = wait(vault.echo(vec![1; 50])) {
            assert!(error.to_string().contains("replayed"), "{error}");
        }
        trunkline_tests::wait::until("the server drops it", || {
            server.server.stats().dropped_connections == 1
        });
        assert!(server.calls() <= 2);
    });
}

#[test]
fn a_client_that_stalls_inside_a_wrapped_frame_is_dropped() {
    let limits = Limits { stall_time: Duration::from_millis(100), ..Limits::default() };
    let server = Running::new(Server::builder().secure(tokens(Integrity)).limits(limits));
    let tap = Tap::before(&server);
    let builder = rpc_std::Client::builder().hadoop().ping_interval(Duration::from_secs(600));
    let vault =
        VaultProxy::new(builder.secure(token("alice", PASSWORD, Integrity)).connect(&tap.address).unwrap());
    vault.whoami().unwrap();
    *tap.to_server.lock().unwrap() = Some(|packet| packet.truncate(30));
    assert_eq!(vault.echo(vec![1]).unwrap_err().kind(), ErrorKind::ConnectionLost);
}
