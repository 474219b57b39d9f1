//! What holds without anybody asking for it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rpc_smol::builtin::{HealthProxy, MetaInfoProxy, VersionedProxy, VersionsRequest};
use rpc_smol::security::sasl::Protection::Integrity;
use rpc_smol::{ErrorKind, Limits, Server};
use rpc_std::Client;

use crate::fixture::*;

#[test]
fn built_in_services_need_authentication_too() {
    for builder in [with_bearer(), Server::builder().secure(tokens(Integrity))] {
        let server = Running::new(builder);
        let (native, hadoop) =
            (Client::connect(&server).unwrap(), Client::builder().hadoop().connect(&server).unwrap());
        let (kind, cause) = (ErrorKind::Unauthenticated, "the server requires");
        assert_not_run(HealthProxy::new(native).check(), kind, cause);
        assert_not_run(VersionedProxy::new(hadoop.clone()).get_protocol_version("Vault", 1), kind, cause);
        assert_not_run(
            MetaInfoProxy::new(hadoop).get_protocol_versions(VersionsRequest::default()),
            kind,
            cause,
        );
    }
}

#[test]
fn binding_every_address_without_authentication_names_the_call_that_allows_it() {
    for builder in
        [Server::builder(), Server::builder().secure(server_tls()), Server::builder().authorize(|_| true)]
    {
        let error = builder.bind("0.0.0.0:0").err().unwrap();
        assert!(error.to_string().contains("allow_unauthenticated_remote"), "{error}");
    }
}

/// Sends `opening`, and waits for the server to close the connection.
fn assert_closes_after(server: &Running, opening: &[u8]) {
    let mut socket = TcpStream::connect(server.to_string()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket.write_all(opening).unwrap();
    socket.read_to_end(&mut Vec::new()).expect("the server keeps the connection");
}

const PREAMBLES: [&[u8]; 3] = [b"TRNK1\r\n", b"hrpc\x09\0\0", b"hrpc\x09\0\xdf"];

#[test]
fn an_unproven_peer_gets_a_small_frame() {
    let limits = Limits { handshake_time: Duration::from_secs(600), ..Limits::default() };
    let server = Running::new(with_bearer().secure(tokens(Integrity)).limits(limits));
    for preamble in PREAMBLES {
        assert_closes_after(&server, &[preamble, &65_537u32.to_be_bytes()].concat());
    }
}

#[test]
fn an_unproven_peer_gets_a_short_time() {
    let limits = Limits { handshake_time: Duration::from_millis(50), ..Limits::default() };
    let server = Running::new(with_bearer().secure(tokens(Integrity)).limits(limits.clone()));
    PREAMBLES.into_iter().chain([&b""[..]]).for_each(|preamble| assert_closes_after(&server, preamble));
    assert_closes_after(
        &Running::new(Server::builder().secure(server_tls()).limits(limits)),
        b"\x16\x03\x01",
    );
}
