//! A wrong, expired or missing credential is named, and no handler runs.

use std::io::ErrorKind::WouldBlock;
use std::net::TcpListener;

use rpc_smol::Server;
use rpc_smol::security::sasl::Protection::{Integrity, Privacy};
use rpc_smol::security::sasl::{ClientSasl, Secret, ServerSasl};
use rpc_smol::security::tls::ClientTls;

use crate::environment::pem;
use crate::fixture::*;

/// Runs `check` with a list of two servers, and makes sure that the first ran nothing and the second was not tried.
fn without_failover(first: rpc_smol::ServerBuilder, check: impl FnOnce(&str)) {
    let (first, second) = (Running::new(first), TcpListener::bind("127.0.0.1:0").unwrap());
    check(&format!("{first},{}", second.local_addr().unwrap()));
    second.set_nonblocking(true).unwrap();
    assert_eq!((first.calls(), second.accept().unwrap_err().kind()), (0, WouldBlock));
}

#[test]
fn a_wrong_or_missing_bearer_token() {
    without_failover(with_bearer(), |servers| {
        assert_turned_away!(servers, Unauthenticated, "unknown token", bearer_token(format!("{BEARER}!")));
        for wire in WIRES {
            assert_turned_away!(
                servers,
                Unauthenticated,
                "requires a bearer token",
                wire(wire).user("alice")
            );
        }
    });
}

#[test]
fn a_wrong_expired_or_missing_hadoop_token() {
    for level in LEVELS {
        without_failover(Server::builder().secure(tokens(level)), |servers| {
            assert_turned_away!(
                servers,
                Unauthenticated,
                "password is wrong",
                hadoop().secure(token("alice", "guess", level))
            );
            assert_turned_away!(
                servers,
                Unauthenticated,
                "has expired",
                hadoop().secure(token("old", PASSWORD, level))
            );
            assert_turned_away!(
                servers,
                Unauthenticated,
                "has no token",
                hadoop().secure(ClientSasl::new(level))
            );
            for wire in WIRES {
                assert_turned_away!(
                    servers,
                    Unauthenticated,
                    "requires a token or Kerberos",
                    wire(wire).user("alice")
                );
            }
            assert_turned_away!(
                servers,
                Unauthenticated,
                "requires a token or Kerberos",
                bearer_token(BEARER)
            );
        });
    }
}

#[test]
fn a_foreign_expired_or_missing_client_certificate() {
    without_failover(Server::builder().secure(mutual_tls()), |servers| {
        for wire in WIRES {
            assert_turned_away!(
                servers,
                Unauthenticated,
                "UnknownCA",
                wire(wire).secure(client_tls_as("stranger.pem"))
            );
            assert_turned_away!(
                servers,
                Unauthenticated,
                "Expired",
                wire(wire).secure(client_tls_as("expired.pem"))
            );
            assert_turned_away!(
                servers,
                Unauthenticated,
                "requires a client certificate",
                wire(wire).secure(client_tls())
            );
        }
    });
}

#[test]
fn a_server_certificate_with_the_wrong_name_or_root() {
    without_failover(Server::builder().secure(server_tls()), |servers| {
        let misnamed = client_tls().server_name("example.com").unwrap();
        let foreign = ClientTls::with_roots(pem("other-root.pem")).unwrap();
        for wire in WIRES {
            assert_turned_away!(
                servers,
                Unauthenticated,
                "not valid for name",
                wire(wire).secure(misnamed.clone())
            );
            assert_turned_away!(servers, Unauthenticated, "trusted root", wire(wire).secure(foreign.clone()));
        }
    });
}

#[test]
fn tls_on_one_side_only() {
    let (plain, secure) =
        (Running::new(Server::builder()), Running::new(Server::builder().secure(server_tls())));
    let sasl = Running::new(Server::builder().secure(tokens(Integrity)));
    for wire in WIRES {
        assert_turned_away!(secure, WrongPeer, "the server expects TLS", wire(wire));
        assert_turned_away!(plain, WrongPeer, "does not speak TLS", wire(wire).secure(client_tls()));
        assert_turned_away!(sasl, WrongPeer, "does not speak TLS", wire(wire).secure(client_tls()));
    }
    assert_eq!(plain.calls() + secure.calls() + sasl.calls(), 0);
}

#[test]
fn a_client_with_a_token_falls_back_to_simple_only_when_told_to() {
    let sasl = || token("alice", PASSWORD, Privacy);
    without_failover(Server::builder(), |servers| {
        assert_turned_away!(servers, Unauthenticated, "allow_simple_fallback", hadoop().secure(sasl()));
        assert_turned_away!(servers, Unauthenticated, "SASL needs Hadoop's wire", secure(sasl()));
    });
    let server = Running::new(Server::builder());
    assert_admitted!(
        server,
        "claimed, unproven",
        hadoop().user("claimed").secure(sasl().allow_simple_fallback())
    );
}

#[test]
fn a_credential_that_names_nobody() {
    without_failover(Server::builder().authenticate(|_| Ok(String::new())), |servers| {
        assert_turned_away!(servers, Unauthenticated, "names nobody", bearer_token(BEARER));
    });
}

#[test]
fn a_secret_store_that_panics_ends_only_that_connection() {
    let store = |identifier: &[u8]| {
        assert_eq!(identifier, b"alice");
        Ok(Secret::new("alice", PASSWORD))
    };
    let server = Running::new(Server::builder().readers(1).secure(ServerSasl::new(Integrity).tokens(store)));
    let holding = |user| token(user, PASSWORD, Integrity);
    assert_turned_away!(server, Unauthenticated, "store panicked", hadoop().secure(holding("unknown")));
    assert_admitted!(server, "alice by HadoopToken", hadoop().secure(holding("alice")));
}
