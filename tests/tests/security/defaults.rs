//! What holds without anybody asking for it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::task::Poll;
use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_sans_io::pool::{Action, Options, Pool, Request, Settings};
use rpc_sans_io::wire::{Dialect, Inbox};
use rpc_smol::builtin::{HealthProxy, MetaInfoProxy, VersionedProxy, VersionsRequest};
use rpc_smol::security::sasl::Protection::{Authentication, Integrity, Privacy};
use rpc_smol::{ErrorKind, Limits, Server};
use rpc_std::Client;

use crate::environment::with_variable;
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

#[test]
fn a_second_layer_of_one_kind_is_refused() {
    let cause = "TLS once and SASL once";
    for builder in [
        Server::builder().secure(tokens(Integrity)).secure(server_tls()).secure(tokens(Privacy)),
        Server::builder().secure(server_tls()).secure(mutual_tls()),
    ] {
        assert!(builder.bind("127.0.0.1:0").err().unwrap().to_string().contains(cause));
    }
    let server = Running::new(Server::builder().secure(server_tls()));
    assert_turned_away!(server, Unsupported, cause, secure(client_tls()).secure(client_tls()));
}

/// The pool is told that it has connected; there is no socket.
#[test]
fn a_bearer_token_goes_to_another_machine_only_over_tls() {
    for (address, has_tls, is_refused) in
        [("192.0.2.1:1", false, true), ("192.0.2.1:1", true, false), ("[::1]:1", false, false)]
    {
        let mut settings = Settings::default();
        settings.bearer_token = Some(BEARER.into());
        settings.connectors.extend(has_tls.then(|| Box::new(client_tls()) as _));
        let (mut pool, now) = (Pool::new(settings, [1; 16]), Instant::ZERO);
        let options = Options::new(vec![address.parse().unwrap()]).into();
        let ticket =
            pool.start(Request::new::<vault_methods::Whoami>(Dialect::Native, &(), options).unwrap(), now);
        let Some(Action::Connect { link, .. }) = pool.poll_action() else { panic!("no connection") };
        pool.attach(link, ());
        pool.handle_connected(link, now);

        let sent = pool.poll_transmit(link, now).map(|(_, chunks)| chunks.collect::<Vec<_>>().concat());
        let is_exposed = String::from_utf8_lossy(&sent.unwrap_or_default()).contains(BEARER);
        assert_eq!(is_exposed, !has_tls && !is_refused);
        match pool.poll_answer(ticket) {
            Poll::Ready(answer) if is_refused => {
                assert_not_run(answer.ended.map_err(Into::into), ErrorKind::Unauthenticated, "only over TLS")
            }
            answer => assert!(answer.is_pending() && !is_refused),
        }
    }
}

#[test]
fn the_log_names_each_refusal_and_no_secret() {
    with_variable("TEST_LOG", concat!(env!("CARGO_TARGET_TMPDIR"), "/security.log"), || {
        let path = std::env::var("TEST_LOG").unwrap();
        let file = std::fs::File::create(&path).unwrap();
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(file).init();
        let server = Running::new(with_bearer().secure(tokens(Authentication)));
        let (bearer, password) = (format!("{BEARER}!"), format!("{PASSWORD}!"));
        assert_admitted!(server, "alice by BearerToken", bearer_token(BEARER));
        assert_admitted!(
            server,
            "alice by HadoopToken",
            hadoop().secure(token("alice", PASSWORD, Integrity))
        );
        assert_turned_away!(server, Unauthenticated, "", bearer_token(&*bearer));
        assert_turned_away!(
            server,
            Unauthenticated,
            "",
            hadoop().secure(token("alice", &password, Integrity))
        );

        let log = std::fs::read_to_string(path).unwrap();
        assert!(log.contains("unknown token") && log.contains("password is wrong"), "{log}");
        // As text, as bytes, and in DIGEST-MD5's base64.
        for secret in [BEARER, PASSWORD, "111, 112, 101", "116, 101, 115", "dGVzdC1w"] {
            assert!(!log.contains(secret), "{log}");
        }
    });
}

#[test]
fn debug_of_received_bytes_shows_no_bearer_token() {
    let mut inbox = Inbox::new(Vec::from(BEARER));
    let text = format!("{inbox:?}") + &format!("{:?}", inbox.input());
    assert!(!text.contains("111, 112, 101"), "{text}");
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
