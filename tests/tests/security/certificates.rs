//! Certificates and keys that are unusual, or that cannot be used.

use rpc_smol::Server;
use rpc_smol::security::tls::{ClientTls, ServerTls};

use crate::environment::pem;
use crate::fixture::*;

#[test]
fn a_key_or_certificate_that_cannot_be_used_is_named_when_it_is_loaded() {
    for (chain, key, cause) in [
        (pem("p521.pem"), pem("p521.pem"), "the certificate's is ECDSA on P-521"),
        (pem("rsa1024.pem"), pem("rsa1024.pem"), "the certificate's is RSA of 1024 bits"),
        (pem("version1.pem"), pem("version1.pem"), "X.509 version 1"),
        (pem("server.pem"), "\n".into(), "no private key: its file is empty"),
    ] {
        for error in
            [ServerTls::new(&chain, &key).unwrap_err(), client_tls().certificate(chain, key).unwrap_err()]
        {
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

#[test]
fn a_chain_that_cannot_be_verified_is_explained() {
    for (shown, root, cause) in [
        ("sha512.pem", "next-root.pem", "signed with ecdsa-with-SHA512"),
        ("under-p521.pem", "p521.pem", "a key in its chain that is not supported"),
        ("under-rsa1024.pem", "rsa1024.pem", "RSA of under 2048 bits"),
    ] {
        let running = Running::new(Server::builder().secure(server_tls_as(shown)));
        assert_turned_away!(
            running,
            Unauthenticated,
            cause,
            secure(ClientTls::with_roots(pem(root)).unwrap())
        );
    }
    let running = Running::new(Server::builder().secure(next_mutual_tls()));
    assert_turned_away!(
        running,
        Unauthenticated,
        "ECDSA with SHA-512",
        secure(next_client_tls_as("sha512.pem"))
    );
}

#[test]
fn an_accented_t61_string_names_its_user() {
    let running = Running::new(Server::builder().secure(next_mutual_tls()));
    assert_admitted!(running, "José by Certificate", secure(next_client_tls_as("t61.pem")));
}
