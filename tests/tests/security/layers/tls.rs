use rpc_sans_io::security::sasl::{ClientSasl, Protection};
use rpc_sans_io::security::tls::{ClientTls, ServerTls};
use rpc_sans_io::security::{Acceptor, Connector, Peer};
use rpc_sans_io::wire::hadoop::Opening;
use rpc_sans_io::wire::{Buffer, Dialect, Framer, Inbox, MAX_FRAME, Response};
use rpc_sans_io::{ErrorKind, Outcome, Proof};

use super::pair::{End, LOCALHOST, Pair, assert_conveys_however_split, assert_detects_meddling, is_readable};
use crate::environment::{credential_path, pem, with_variable};
use crate::fixture::{client_tls, client_tls_as, mutual_tls, server_tls, server_tls_as};

#[test]
fn bytes_arrive_however_they_are_split() {
    assert_conveys_however_split(&client_tls(), &server_tls());
    assert_conveys_however_split(&client_tls_as("alice.pem"), &mutual_tls());
}

#[test]
fn records_are_secret_and_meddling_is_detected() {
    assert!(!is_readable(&client_tls(), &server_tls()));
    assert_detects_meddling(&client_tls(), &server_tls());
}

#[test]
fn only_a_required_certificate_proves_a_name() {
    assert!(mutual_tls().authenticates() && !server_tls().authenticates());
    assert_eq!(Pair::open(&client_tls_as("alice.pem"), &server_tls()).server.layer.identity(), None);
    for (file, name) in [("alice.pem", "alice"), ("workload.pem", "spiffe://example.com/worker")] {
        let pair = Pair::open(&client_tls_as(file), &mutual_tls());
        let identity = pair.server.layer.identity().unwrap();
        assert_eq!((&*identity.name, identity.proof), (name, Proof::Certificate));
        assert_eq!(pair.client.layer.identity(), None);
    }
}

#[test]
fn a_missing_foreign_or_expired_client_certificate_is_refused_on_both_sides() {
    for (client, client_cause, server_cause) in [
        (client_tls(), "requires a client certificate", "no certificates"),
        (client_tls_as("stranger.pem"), "refused our certificate: UnknownCA", "trusted root"),
        (client_tls_as("expired.pem"), "refused our certificate: CertificateExpired", "expired"),
    ] {
        let pair = Pair::new(&client, &mutual_tls());
        pair.client.assert_refused(client_cause);
        pair.server.assert_refused(server_cause);
    }
}

#[test]
fn a_foreign_or_expired_server_certificate_is_refused() {
    Pair::new(&ClientTls::with_roots(pem("other-root.pem")).unwrap(), &server_tls())
        .client
        .assert_refused("trusted root");
    Pair::new(&client_tls(), &server_tls_as("expired.pem")).client.assert_refused("expired");
}

#[test]
fn the_certificate_must_name_the_host_or_the_name_given() {
    let to = |client: &ClientTls, host| {
        Pair::in_pieces(client, &server_tls(), &Peer { host, address: None }, usize::MAX)
    };
    for host in ["LocalHost", "127.0.0.1", "::1"] {
        to(&client_tls(), host).opened(7);
    }
    to(&client_tls(), "example.com").client.assert_refused("not valid for name \"example.com\"");
    to(&client_tls(), "127.0.0.2").client.assert_refused("not valid for name \"127.0.0.2\"");
    to(&client_tls().server_name(" localhost ").unwrap(), "example.com").opened(7);
    to(&client_tls().server_name("example.com").unwrap(), "localhost").client.assert_refused("example.com");
    assert!(client_tls().server_name("localhost:8020").unwrap_err().to_string().contains("no port"));
}

#[test]
fn the_systems_roots_are_those_that_the_environment_names() {
    with_variable("SSL_CERT_FILE", &credential_path("root.pem"), || {
        Pair::open(&ClientTls::with_system_roots().unwrap(), &server_tls());
    });
}

#[test]
fn pem_loads_as_people_save_it() {
    let forms: [fn(&str) -> String; 9] = [
        |pem| pem.replace('\n', "\r\n"),
        |pem| pem.replace('\n', "\r"),
        |pem| pem.replace("-----BEGIN", "\u{feff}-----BEGIN"),
        |pem| format!("key: |\n\t  {}", pem.replace('\n', " \n\t  ")),
        |pem| pem.replace("-----BEGIN", "Bag Attributes\nsubject=CN = café\n-----BEGIN") + "the end",
        |pem| pem.replace("-----\n-----", "----------").trim_end().into(),
        |pem| pem.replace('\n', " "),
        |pem| format!("{:?}", pem.replace('\n', "\r\n")),
        |pem| pem.replace('\n', "\n\n"),
    ];
    for form in forms {
        let (roots, both) = (form(&(pem("other-root.pem") + &pem("root.pem"))), form(&pem("server.pem")));
        Pair::open(&ClientTls::with_roots(roots).unwrap(), &ServerTls::new(&both, &both).unwrap());
    }
}

#[test]
fn pem_loads_from_utf_16() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let wide = |name| format!("\u{feff}{}", pem(name)).encode_utf16().flat_map(order).collect::<Vec<_>>();
        let (roots, both) = (wide("root.pem"), wide("server.pem"));
        Pair::open(&ClientTls::with_roots(roots).unwrap(), &ServerTls::new(&both, &both).unwrap());
    }
}

#[test]
fn keys_load_as_pkcs1_and_sec1_too() {
    assert!(
        pem("rsa.pem").contains("BEGIN RSA PRIVATE") && pem("server-sec1.key").contains("BEGIN EC PRIVATE")
    );
    Pair::open(&client_tls(), &server_tls_as("rsa.pem"));
    Pair::open(&client_tls(), &ServerTls::new(pem("server.pem"), pem("server-sec1.key")).unwrap());
}

#[test]
fn unusable_pem_is_explained_and_never_quoted() {
    let (chain, key) = (pem("server.pem"), pem("server-sec1.key"));
    let key_line = key.lines().nth(1).unwrap();
    for (chain, key, cause) in [
        (&*chain, pem("encrypted-pkcs8.key"), "encrypted"),
        (&chain, pem("encrypted-sec1.key"), "encrypted"),
        (&chain, pem("root.pem"), "no private key"),
        (&chain, pem("alice.pem"), "does not belong"),
        (&chain, pem("alice.pem") + &key, "several private keys"),
        (&chain, key[..100].into(), "cut short"),
        (&chain, key.replace(key_line, &format!("{key_line}!")), "damaged"),
        (&key, key.clone(), "no certificate"),
        ("server.pem", key.clone(), "no certificate"),
    ] {
        let error = format!("{:?}", ServerTls::new(chain, key).unwrap_err());
        assert!(error.contains(cause) && !error.contains(key_line), "{error}");
    }
}

#[test]
fn a_plain_client_of_either_wire_is_told_to_use_tls() {
    for wire in [Dialect::Native, Dialect::Hadoop] {
        let (framer, mut preamble) = (Framer { wire, limit: MAX_FRAME, tag: 0 }, Vec::new());
        framer.write_preamble(&mut preamble.writer()).unwrap();
        let mut server = End::new(server_tls().accept());
        server.receive(&preamble).assert_failed(ErrorKind::WrongPeer, Outcome::NotRun, "without TLS");

        let failure = framer.read_server_preamble(&mut Inbox::new(server.output.clone()).input()).err();
        let failure = failure.unwrap_or_else(|| match framer.read_response(&server.output[4..]).unwrap().0 {
            Response::Fatal { failure, .. } => failure,
            other => panic!("{other:?}"),
        });
        assert_eq!((failure.kind, failure.message), (ErrorKind::WrongPeer, "the server expects TLS"));
    }
    let sasl = Pair::new(&ClientSasl::new(Protection::Privacy), &server_tls());
    sasl.client.assert_failed(ErrorKind::WrongPeer, Outcome::NotRun, "the server expects TLS");
}

#[test]
fn a_tls_client_is_told_that_the_server_is_plain() {
    let mut client = End::new(client_tls().connect(Dialect::Native, &LOCALHOST));
    let mut preamble = *client.receive(&[]).output.first_chunk().unwrap();
    // A short ClientHello reads as an IPC version to which Java says nothing.
    preamble[4] = 1;
    let mut answer = Vec::new();
    assert!(Opening::read(preamble, &mut answer.writer()).unwrap_err().message.contains("TLS"));
    client.receive(&answer).assert_failed(ErrorKind::WrongPeer, Outcome::NotRun, "does not speak TLS");
}
