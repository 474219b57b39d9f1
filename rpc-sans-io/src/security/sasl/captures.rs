//! Replays what real Hadoop peers said, with their nonces in place of random ones.

use std::boxed::Box;
use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, fs};

use rpc_proto::wire::Dialect;
use rpc_proto::wire::hadoop::PREAMBLE;
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::digest::Nonce;
use super::message::{Side, State};
use super::{ClientSasl, Protection, Secret, ServerSasl, Token};
use crate::security::{Acceptor, Connector, Layer, Peer, Progress};

const IDENTIFIER: &[u8] = b"\0\x05alice\0\0\0\0\0\0";

/// The capture, its protection, and the nonces of its client and its server.
const TOKEN_CAPTURES: [(&str, Protection, Nonce, Nonce); 3] = [
    (
        "token-auth",
        Protection::Authentication,
        || Ok("2dcnT1OdoYAd/rY+NzbzAFpYEHxfgjHZiGAdppw7".into()),
        || Ok("poNZXMUb/MKOsNuGJxFWyZkKp4IbLUUSVIBuh1DK".into()),
    ),
    (
        "token-auth-int",
        Protection::Integrity,
        || Ok("qF2lllpMFCJ0sKNM077veFFn8n6VRoNCPLUwjY/a".into()),
        || Ok("pP7BRUX0ES6hOT+vBv/A6GZ7T6qeYMDse/GWbaVw".into()),
    ),
    (
        "token-auth-conf",
        Protection::Privacy,
        || Ok("sRObpbLRGfmiWQbf7AQTeQw7NVAaG7+LkXqnudxY".into()),
        || Ok("TguwfGO6WIqPdAZ9an6SB27+5ifE07v9oHnpaCL/".into()),
    ),
];

/// What the client sent and what the server sent, frame by frame.
fn capture(name: &str) -> [Vec<Vec<u8>>; 2] {
    let text = fs::read_to_string(format!("{}/captures/sasl-{name}.txt", env!("CARGO_MANIFEST_DIR")));
    let bytes = |hex: &str| {
        (0..hex.len() / 2).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect()
    };
    let text = text.unwrap();
    ["C ", "S "].map(|side| text.lines().filter_map(|line| line.strip_prefix(side)).map(bytes).collect())
}

fn connect(settings: &ClientSasl) -> Box<dyn Layer> {
    settings.connect(Dialect::Hadoop, &Peer { host: "localhost", address: None }).unwrap()
}

fn client(protection: Protection, nonce: Nonce, password: &str) -> Box<dyn Layer> {
    let mut settings = ClientSasl::new(protection).token(Token::new(IDENTIFIER, password));
    settings.nonce = nonce;
    connect(&settings)
}

fn server(protection: Protection, nonce: Nonce) -> Box<dyn Layer> {
    let mut settings = ServerSasl::new(protection).tokens(|identifier: &[u8]| {
        assert_eq!(identifier, IDENTIFIER);
        Ok(Secret::new("alice", "test-password"))
    });
    settings.nonce = nonce;
    settings.accept().unwrap()
}

/// What `input` conveys, and the layer's answer.
fn feed(layer: &mut dyn Layer, input: &[u8]) -> Result<(Vec<u8>, Vec<u8>), RpcError> {
    let (mut plain, mut output) = (Vec::new(), Vec::new());
    layer.receive(input, &mut plain, &mut output).map(|()| (plain, output))
}

fn sent(layer: &mut dyn Layer, plain: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    layer.send(plain, &mut output).unwrap();
    output
}

#[test]
fn both_sides_say_what_java_says_at_every_protection() {
    for (name, protection, client_nonce, server_nonce) in TOKEN_CAPTURES {
        let [from_client, from_server] = capture(name);
        let (mut client, mut server) =
            (client(protection, client_nonce, "test-password"), server(protection, server_nonce));

        assert_eq!(feed(&mut *client, &[]).unwrap().1, from_client[..2].concat(), "{name}");
        feed(&mut *server, &from_client[..2].concat()).unwrap();
        assert_eq!(feed(&mut *client, &from_server[0]).unwrap().1, from_client[2], "{name}");
        assert_eq!(feed(&mut *server, &from_client[2]).unwrap(), (PREAMBLE.into(), from_server[1].clone()));
        feed(&mut *client, &from_server[1]).unwrap();
        assert_eq!(sent(&mut *client, &PREAMBLE), []);

        let mut conveyed = Vec::new();
        for frame in &from_client[3..] {
            let plain = feed(&mut *server, frame).unwrap().0;
            assert_eq!(&sent(&mut *client, &plain), frame, "{name}");
            conveyed.extend(plain);
        }
        for frame in &from_server[2..] {
            let plain = feed(&mut *client, frame).unwrap().0;
            // Java leaves the optional fields out of a WRAP's header.
            let token =
                |frame: &[u8]| Side::Client.read(&frame[4..]).map_or(frame.to_vec(), |m| m.token.into());
            assert_eq!(token(&sent(&mut *server, &plain)), token(frame), "{name}");
            conveyed.extend(plain);
        }
        assert_eq!(String::from_utf8_lossy(&conveyed).matches("hello").count(), 2, "{name}");
    }
}

#[test]
fn a_wrong_password_is_refused_with_javas_class_on_both_sides() {
    let [from_client, from_server] = capture("token-wrong-password");
    let mut server =
        server(Protection::Authentication, || Ok("KS5JeVyqK+x9/731kGe9y5FGz3455QfotHDeo5LT".into()));
    let mut client = client(Protection::Authentication, || Ok("any".into()), "wrong");
    for error in [feed(&mut *server, &from_client.concat()), feed(&mut *client, &from_server.concat())] {
        let error = error.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unauthenticated, Outcome::NotRun));
        assert_eq!(error.detail().class(), "javax.security.sasl.SaslException");
    }
}

#[test]
fn a_client_goes_on_as_simple_only_when_told_to() {
    for (name, frames_sent) in [("server-has-none", 2), ("choose-simple", 3)] {
        let [from_client, from_server] = capture(name);
        let settings = ClientSasl::new(Protection::Authentication);
        let error = feed(&mut *connect(&settings), &from_server[0]).unwrap_err();
        assert!(error.to_string().contains("ClientSasl::allow_simple_fallback"), "{error}");

        let mut client = connect(&settings.allow_simple_fallback());
        let (plain, output) = feed(&mut *client, &from_server.concat()).unwrap();
        assert_eq!((&plain, output), (&from_server[1], from_client[..frames_sent].concat()));
        assert_eq!(sent(&mut *client, &[&PREAMBLE[..], b"context"].concat()), b"context");
        assert_eq!((client.progress(), client.identity()), (Progress::Transparent, None));
    }
}

#[test]
fn a_server_refuses_a_method_that_it_did_not_offer() {
    for (name, method) in [("choose-simple", "SIMPLE"), ("kerberos", "KERBEROS")] {
        let mut server = server(Protection::Authentication, || Ok("any".into()));
        let error = feed(&mut *server, &capture(name)[0].concat()).unwrap_err();
        assert_eq!(error.detail().message(), format!("the server takes TOKEN, and not {method}"));
    }
}

#[test]
fn a_recorded_handshake_opens_no_other_connection() {
    let [from_client, from_server] = capture("token-auth");
    let mut server = server(Protection::Authentication, super::digest::random_nonce);
    let error = feed(&mut *server, &from_client.concat()).unwrap_err();
    assert_eq!(error.detail().message(), "the response's nonce does not match the challenge");

    let mut client = client(Protection::Authentication, super::digest::random_nonce, "test-password");
    let error = feed(&mut *client, &from_server.concat()).unwrap_err();
    assert_eq!(error.detail().message(), "the server did not prove that it knows the token's password");
}

#[test]
fn neither_side_takes_less_protection_than_it_was_given() {
    let (name, _, client_nonce, server_nonce) = TOKEN_CAPTURES[1];
    let [from_client, from_server] = capture(name);
    let error = feed(&mut *server(Protection::Privacy, server_nonce), &from_client.concat()).unwrap_err();
    assert_eq!(error.detail().message(), "the server's hadoop.rpc.protection requires privacy");
    let error =
        feed(&mut *client(Protection::Privacy, client_nonce, "test-password"), &from_server[0]).unwrap_err();
    assert!(
        error.to_string().contains("requires privacy, and the server's hadoop.rpc.protection is integrity")
    );
}

/// Hadoop always takes 3des, so this is from the JDK's DIGEST-MD5 client alone, told to use rc4.
#[test]
fn neither_side_can_be_steered_to_rc4() {
    let response = [
        r#"charset=utf-8,username="AAVhbGljZQAAAAAAAA==",realm="default","#,
        r#"nonce="CUrNzrRkgfBW0Ho/LQ4n7ScKsDGUa4FWKpnWqB3N",nc=00000001,"#,
        r#"cnonce="pSP8VfJ35qkscFO/eR9LAoeiHJsYHaK3+a4NWfQj",digest-uri="/default",maxbuf=65536,"#,
        r#"response=f660cdf1b8b93130a923ce3d105d73f3,qop=auth-conf,cipher="rc4""#,
    ];
    let mut input = capture("token-auth")[0][..2].concat();
    Side::Client
        .write(State::Initiate, Some(response.concat().as_bytes()), &[super::digest::offer("")], &mut input)
        .unwrap();
    let mut server = server(Protection::Privacy, || Ok("CUrNzrRkgfBW0Ho/LQ4n7ScKsDGUa4FWKpnWqB3N".into()));
    let error = feed(&mut *server, &input).unwrap_err();
    assert!(error.to_string().contains("needs the cipher 3des"), "{error}");

    let challenge = r#"realm="default",nonce="any",qop="auth-conf",cipher="rc4",algorithm=md5-sess"#;
    let mut offer = Vec::new();
    Side::Server.write(State::Negotiate, None, &[super::digest::offer(challenge)], &mut offer).unwrap();
    let mut client = client(Protection::Privacy, || Ok("any".into()), "test-password");
    let error = feed(&mut *client, &offer).unwrap_err();
    assert!(error.to_string().contains("needs the cipher 3des"), "{error}");
}
