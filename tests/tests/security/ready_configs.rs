//! Configurations that the program makes with rustls itself.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rpc_smol::Server;
use rpc_smol::security::tls::rustls::client::{WantsClientCert, WebPkiServerVerifier};
use rpc_smol::security::tls::rustls::crypto::{CryptoProvider, ring};
use rpc_smol::security::tls::rustls::pki_types::pem::PemObject;
use rpc_smol::security::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rpc_smol::security::tls::rustls::server::{ClientCertVerifierBuilder, WebPkiClientVerifier};
use rpc_smol::security::tls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use rpc_smol::security::tls::rustls::{self, ClientConfig, ConfigBuilder, RootCertStore, ServerConfig};
use rpc_smol::security::tls::{ClientTls, ServerTls};

use crate::environment::pem;
use crate::fixture::*;

#[allow(deprecated, reason = "ring is the provider that needs no further crate")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn all<T: PemObject>(file: &str) -> Vec<T> {
    T::pem_slice_iter(pem(file).as_bytes()).map(Result::unwrap).collect()
}

fn roots(files: &[&str]) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    files.iter().flat_map(|file| all::<CertificateDer>(file)).for_each(|root| roots.add(root).unwrap());
    Arc::new(roots)
}

fn verifier(files: &[&str]) -> ClientCertVerifierBuilder {
    WebPkiClientVerifier::builder_with_provider(roots(files), provider())
}

/// It shows the certificate in `file` unchecked, and asks for the client's if it has a verifier.
fn server_config(file: &str, verifier: Option<ClientCertVerifierBuilder>) -> ServerConfig {
    let key = provider().key_provider.load_private_key(all::<PrivateKeyDer>(file).remove(0)).unwrap();
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(
            verifier.map_or_else(WebPkiClientVerifier::no_client_auth, |it| it.build().unwrap()),
        )
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(all(file), key))))
}

fn client_config(
    version: &'static rustls::SupportedProtocolVersion,
) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let builder = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[version]).unwrap();
    builder.with_root_certificates(roots(&["root.pem"]))
}

fn serve(tls: ServerTls) -> Running {
    Running::new(Server::builder().secure(tls))
}

#[test]
fn a_servers_revocation_list_shuts_out_one_client_from_when_it_is_given() {
    let with_lists = |lists| {
        let config = server_config("server.pem", Some(verifier(&["next-root.pem"]).with_crls(lists)));
        ServerTls::from_mutual_config(config, roots(&["next-root.pem"])).unwrap()
    };
    let tls = with_lists(Vec::new());
    let running = serve(tls.clone());
    assert_admitted!(running, "revoked by Certificate", secure(client_tls_as("revoked.pem")));
    tls.replace(with_lists(all("next-root.crl"))).unwrap();
    assert!(tls.replace(mutual_tls()).unwrap_err().to_string().contains("cannot replace each other"));
    for wire in WIRES {
        assert_turned_away!(
            running,
            Unauthenticated,
            "Revoked",
            wire(wire).secure(client_tls_as("revoked.pem"))
        );
        assert_admitted!(running, "bob by Certificate", wire(wire).secure(client_tls_as("bob.pem")));
    }
}

#[test]
fn a_clients_revocation_list_shuts_out_one_server() {
    let verifier = WebPkiServerVerifier::builder_with_provider(roots(&["next-root.pem"]), provider());
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_webpki_verifier(verifier.with_crls(all("next-root.crl")).build().unwrap())
        .with_no_client_auth();
    let tls = ClientTls::from_config(config).certificate(pem("bob.pem"), pem("bob.pem")).unwrap();
    let running = serve(next_mutual_tls());
    assert_admitted!(running, "bob by Certificate", secure(tls.clone()));
    let revoked = serve(server_tls_as("revoked.pem"));
    assert_turned_away!(revoked, Unauthenticated, "has been revoked", secure(tls.clone()));
}

#[test]
fn a_ready_configuration_proves_users_only_under_the_roots_that_it_is_given() {
    let config = || {
        let verifier = verifier(&["root.pem", "other-root.pem", "constrained-root.pem"]);
        server_config("server.pem", Some(verifier.allow_unauthenticated()))
    };
    let mutual = ServerTls::from_mutual_config(config(), roots(&["root.pem", "constrained-root.pem"]));
    let running = serve(mutual.unwrap());
    assert_admitted!(running, "alice by Certificate", secure(client_tls_as("alice.pem")));
    assert_admitted!(
        running,
        "db.dev.example.com by Certificate",
        secure(client_tls_as("dev-overreaching.pem"))
    );
    assert_turned_away!(running, Unauthenticated, "names nobody", secure(client_tls_as("stranger.pem")));
    assert_turned_away!(running, Unauthenticated, "requires a client certificate", secure(client_tls()));

    let one_sided = serve(ServerTls::from_config(config()));
    assert_admitted!(one_sided, "carol, unproven", user("carol").secure(client_tls()));
}

#[test]
fn a_ready_verifier_is_never_swapped_for_another() {
    let config = || server_config("server.pem", Some(verifier(&["root.pem"])));
    let refusal = ServerTls::from_config(config()).require_client_certificate(pem("root.pem")).unwrap_err();
    assert!(refusal.to_string().contains("from_mutual_config"), "{refusal}");
    let refusal = ServerTls::from_mutual_config(config(), roots(&[])).unwrap_err();
    assert!(refusal.to_string().contains("is empty"), "{refusal}");
}

#[test]
fn a_server_resumes_no_session_whatever_its_configuration_says() {
    for version in rustls::ALL_VERSIONS {
        for has_ticketer in [false, true] {
            let mut config = server_config("server.pem", None);
            if has_ticketer {
                config.ticketer = ring::Ticketer::new().unwrap();
            }
            let running = serve(ServerTls::from_config(config));
            let resuming = Arc::new(client_config(version).with_no_client_auth());
            for _ in 0..2 {
                let connection =
                    rustls::ClientConnection::new(resuming.clone(), "localhost".try_into().unwrap());
                let socket = TcpStream::connect(running.to_string()).unwrap();
                let mut stream = rustls::StreamOwned::new(connection.unwrap(), socket);
                // Any ticket comes before the server's answer to this preamble.
                stream.write_all(b"TRNK1\r\n").unwrap();
                stream.read_exact(&mut [0]).unwrap();
                assert_eq!(stream.conn.handshake_kind(), Some(rustls::HandshakeKind::Full));
            }
        }
    }
}

#[test]
fn a_client_resumes_no_session_whatever_its_configuration_says() {
    for version in rustls::ALL_VERSIONS {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let tls = ClientTls::from_config(client_config(version).with_no_client_auth());
        let resuming = Arc::new(server_config("server.pem", None));
        for _ in 0..2 {
            let client = rpc_std::Client::builder().secure(tls.clone()).max_retries(0).connect_retries(0);
            let vault = VaultProxy::new(client.connect(listener.local_addr().unwrap()).unwrap());
            let call = std::thread::spawn(move || vault.whoami());
            let connection = rustls::ServerConnection::new(resuming.clone()).unwrap();
            let mut stream = rustls::StreamOwned::new(connection, listener.accept().unwrap().0);
            stream.write_all(b"HTTP").unwrap();
            assert_eq!(call.join().unwrap().unwrap_err().kind(), rpc_smol::ErrorKind::WrongPeer);
            assert_eq!(stream.conn.handshake_kind(), Some(rustls::HandshakeKind::Full));
        }
    }
}

#[test]
fn a_peer_that_shows_a_version_1_certificate_is_explained() {
    let running = serve(ServerTls::from_config(server_config("version1.pem", None)));
    assert_turned_away!(running, Unauthenticated, "X.509 version 1", secure(next_client_tls_as("bob.pem")));
}
