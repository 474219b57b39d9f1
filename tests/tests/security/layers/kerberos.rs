use std::process::Command;
use std::time::Duration;

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_KRB5_PRINCIPAL};
use rpc_sans_io::security::sasl::Protection::{self, Authentication, Integrity, Privacy};
use rpc_sans_io::security::sasl::{ClientSasl, Secret, ServerSasl, Token};
use rpc_sans_io::security::{Acceptor, Connector, Peer};
use rpc_sans_io::wire::fields::{Cursor, Fields};
use rpc_sans_io::wire::hadoop::write_sasl_request;
use rpc_sans_io::wire::{Buffer, Dialect};
use rpc_sans_io::{ErrorKind, Outcome, Proof};

use super::pair::{End, LOCALHOST, Pair, assert_conveys_however_split, assert_detects_meddling, is_readable};
use crate::environment::with_kdc;

fn client(protection: Protection) -> ClientSasl {
    ClientSasl::new(protection).kerberos("nn/_HOST@EXAMPLE.COM").unwrap()
}

fn server(protection: Protection) -> ServerSasl {
    ServerSasl::new(protection).kerberos("nn/localhost").unwrap()
}

fn run(directory: &str, program: &str, arguments: &[&str]) {
    assert!(Command::new(program).args(arguments).current_dir(directory).status().unwrap().success());
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_ticket_proves_its_principal_at_every_protection() {
    with_kdc(|_| {
        for level in [Authentication, Integrity, Privacy] {
            assert_conveys_however_split(&client(level), &server(level));
            assert_eq!(is_readable(&client(Authentication), &server(level)), level != Privacy);
            assert_eq!(is_readable(&client(level), &server(Authentication)), level != Privacy);
            let pair = Pair::open(&client(level), &server(level));
            let identity = pair.server.layer.identity().unwrap();
            assert_eq!((&*identity.name, identity.proof), ("alice@EXAMPLE.COM", Proof::Kerberos));
            assert_eq!(pair.client.layer.identity(), Some(identity));
        }
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn meddling_with_wrapped_frames_is_detected() {
    with_kdc(|_| {
        for level in [Integrity, Privacy] {
            assert_detects_meddling(&client(level), &server(level));
        }
    });
}

/// Sends `server` an RpcSaslProto for Kerberos, and gives the token of the one that answers.
fn exchange(server: &mut End, state: u8, token: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    write_sasl_request(&mut frame.writer(), |out| {
        out.put(&[0x10, state]);
        out.bytes_field(3, token);
        out.bytes_field(4, b"\x0a\x08KERBEROS\x12\x06GSSAPI");
    })
    .unwrap();
    server.output.clear();
    let mut answer = Cursor(server.receive(&frame).output.get(4..).unwrap_or_default());
    let message = answer.delimited().and_then(|_header| answer.delimited());
    message.and_then(|message| Fields::new(message).bytes(3)).unwrap_or_default().into()
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn at_privacy_a_frame_that_is_only_signed_is_refused() {
    const NEGOTIATE: u8 = 1;
    const INITIATE: u8 = 2;
    const RESPONSE: u8 = 4;
    const WRAP: u8 = 5;
    const CHOOSE_PRIVACY: [u8; 4] = [4, 1, 0, 0];
    with_kdc(|_| {
        let name = Name::new(b"nn/localhost", Some(GSS_NT_KRB5_PRINCIPAL)).unwrap();
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_SEQUENCE_FLAG;
        let mut client = ClientCtx::new(None, name, flags, Some(GSS_MECH_KRB5));
        let server = &mut End::new(server(Privacy).accept());
        exchange(server.receive(b"hrpc\x09\0\xdf"), NEGOTIATE, &[]);
        let proof = exchange(server, INITIATE, &client.step(None, None).unwrap().unwrap());
        client.step(Some(&proof), None).unwrap();
        client.unwrap(&exchange(server, RESPONSE, &[])).unwrap();
        exchange(server, RESPONSE, &client.wrap(false, &CHOOSE_PRIVACY).unwrap());

        server.plain.clear();
        exchange(server, WRAP, &client.wrap(true, b"encrypted").unwrap());
        exchange(server, WRAP, &client.wrap(false, b"signed").unwrap());
        server.assert_failed(ErrorKind::Protocol, Outcome::Unknown, "only signed");
        assert_eq!(server.plain, b"encrypted");
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_refused_token_is_not_followed_by_kerberos() {
    with_kdc(|_| {
        let both = server(Privacy).tokens(|_: &[u8]| Ok(Secret::new("bob", "right")));
        let holding = |password| client(Privacy).token(Token::new("id", password));
        let proof = |pair: Pair| pair.server.layer.identity().unwrap().proof;
        assert_eq!(proof(Pair::open(&holding("right"), &both)), Proof::HadoopToken);
        assert_eq!(proof(Pair::open(&client(Privacy), &both)), Proof::Kerberos);
        assert_eq!(proof(Pair::open(&holding("right"), &server(Privacy))), Proof::Kerberos);
        Pair::new(&holding("wrong"), &both).client.assert_refused("password is wrong");
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_server_with_another_principal_is_refused() {
    with_kdc(|_| {
        let web = ServerSasl::new(Privacy).kerberos("HTTP/localhost").unwrap();
        Pair::new(&client(Privacy), &web)
            .client
            .assert_refused("is HTTP/localhost, and `ClientSasl::kerberos` expects nn/");
        let to = |host| {
            Pair::in_pieces(&client(Privacy), &server(Privacy), &Peer { host, address: None }, usize::MAX)
        };
        to("127.0.0.1").client.assert_refused("expects nn/127.0.0.1@EXAMPLE.COM");
        to("LocalHost.").opened(7);
        let error = ServerSasl::new(Privacy).kerberos("rm/localhost").unwrap_err();
        assert!(error.to_string().starts_with("no Kerberos key for rm/localhost"), "{error}");
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn an_expired_or_missing_ticket_is_named() {
    with_kdc(|directory| {
        run(directory, "kinit", &["-l", "1s", "-k", "-t", "alice.keytab", "alice"]);
        std::thread::sleep(Duration::from_millis(2100));
        Pair::new(&client(Privacy), &server(Privacy)).client.assert_refused("expired");
        run(directory, "kdestroy", &[]);
        Pair::new(&client(Privacy), &server(Privacy))
            .client
            .assert_refused("No Kerberos credentials available");
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_recorded_ticket_opens_no_other_connection() {
    with_kdc(|_| {
        let [mut first, mut second] = [(); 2].map(|()| End::new(server(Privacy).accept()));
        let mut client = End::new(client(Privacy).connect(Dialect::Hadoop, &LOCALHOST));
        let negotiate = std::mem::take(&mut client.receive(&[]).output);
        let initiate = &client.receive(&first.receive(&negotiate).output).output;
        assert_eq!(first.receive(initiate).error, None);
        second.receive(&negotiate).receive(initiate).assert_refused("replay");
    });
}

#[test]
fn a_principal_needs_a_service_and_a_host() {
    for principal in ["", "nn", "nn@EXAMPLE.COM", "/host", "nn/", "nn/host@"] {
        assert!(
            ClientSasl::new(Privacy).kerberos(principal).unwrap_err().to_string().contains("service/host")
        );
    }
    assert!(
        ServerSasl::new(Privacy).kerberos("nn/_HOST").unwrap_err().to_string().contains("must name its host")
    );
}
