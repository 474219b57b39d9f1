use rpc_sans_io::security::sasl::Protection::{self, Authentication, Integrity, Privacy};
use rpc_sans_io::security::sasl::{ClientSasl, Secret, ServerSasl, Token};
use rpc_sans_io::security::{Acceptor, Connector, Identity, Progress};
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{ErrorKind, Outcome, Proof, RemoteError};

use super::pair::{End, LOCALHOST, Pair, assert_conveys_however_split, assert_detects_meddling, is_readable};

const PASSWORD: &str = "test-password";

fn holding(identifier: &str, password: &str, protection: Protection) -> ClientSasl {
    ClientSasl::new(protection).token(Token::new(identifier, password))
}

fn client(protection: Protection) -> ClientSasl {
    holding("good", PASSWORD, protection)
}

fn server(protection: Protection) -> ServerSasl {
    ServerSasl::new(protection).tokens(|identifier: &[u8]| match identifier {
        b"good" => Ok(Secret::new("alice", PASSWORD).real_user("oozie")),
        b"standby" => Err(RemoteError::standby("ask the other one")),
        b"starting" => Err(RemoteError::retriable("still starting")),
        _ => Err(RemoteError::new("the token has expired")),
    })
}

#[test]
fn bytes_arrive_however_they_are_split() {
    for level in [Authentication, Integrity, Privacy] {
        assert_conveys_however_split(&client(level), &server(level));
    }
}

#[test]
fn meddling_with_wrapped_frames_is_detected() {
    for level in [Integrity, Privacy] {
        assert_detects_meddling(&client(level), &server(level));
    }
}

#[test]
fn the_stronger_of_the_two_settings_is_used() {
    for client_level in [Authentication, Integrity, Privacy] {
        for server_level in [Authentication, Integrity, Privacy] {
            let (client, server, level) =
                (client(client_level), server(server_level), client_level.max(server_level));
            let pair = Pair::open(&client, &server);
            let progress =
                if level == Authentication { Progress::Transparent } else { Progress::Transforming };
            assert_eq!([pair.client.layer.progress(), pair.server.layer.progress()], [progress; 2]);
            assert_eq!(is_readable(&client, &server), level != Privacy);
        }
    }
}

#[test]
fn the_store_names_the_user() {
    let pair = Pair::open(&client(Privacy), &server(Privacy));
    let alice = Identity { name: "alice".into(), real_user: Some("oozie".into()), proof: Proof::HadoopToken };
    assert_eq!(pair.server.layer.identity(), Some(&alice));
    assert_eq!(pair.client.layer.identity().unwrap().proof, Proof::HadoopToken);
}

#[test]
fn a_wrong_or_expired_token_is_refused_even_with_fallback_allowed() {
    for (client, cause) in [
        (
            holding("good", "guess", Privacy),
            "javax.security.sasl.SaslException: the token's password is wrong",
        ),
        (holding("old", PASSWORD, Privacy), "SecretManager$InvalidToken: the token has expired"),
    ] {
        let pair = Pair::new(&client.allow_simple_fallback(), &server(Privacy));
        pair.client.assert_refused(cause);
        pair.server.assert_refused(cause);
    }
}

#[test]
fn missing_credentials_are_named() {
    let pair = Pair::new(&ClientSasl::new(Privacy).allow_simple_fallback(), &server(Privacy));
    pair.client.assert_refused(
        "the server offers TOKEN, and the client has no credential for that: it has no token",
    );
    Pair::new(&client(Privacy), &ServerSasl::new(Privacy)).client.assert_refused("ServerSasl::tokens");
}

#[test]
fn a_server_that_cannot_check_tokens_yet_is_no_refusal() {
    for (identifier, kind) in [("standby", ErrorKind::Standby), ("starting", ErrorKind::Retriable)] {
        Pair::new(&holding(identifier, PASSWORD, Privacy), &server(Privacy)).client.assert_failed(
            kind,
            Outcome::NotRun,
            "",
        );
    }
}

#[test]
fn other_preambles_pass_through_and_prove_nobody() {
    for opening in [&b"hrpc\x09\0\0context"[..], b"TRNK\x01\0\xdfhello", b"hrpc\x08\0\xdfold"] {
        let mut server = End::new(server(Privacy).accept());
        opening.chunks(2).for_each(|piece| _ = server.receive(piece));
        assert_eq!((&server.plain[..], &server.output[..]), (opening, &[][..]));
        assert_eq!((server.layer.progress(), server.layer.identity()), (Progress::Transparent, None));
    }
}

#[test]
fn the_native_wire_is_refused() {
    let error = client(Privacy).connect(Dialect::Native, &LOCALHOST).err().unwrap();
    assert!(error.to_string().contains("SASL needs Hadoop's wire"));
}

#[test]
fn a_long_frame_is_refused_by_its_length_alone() {
    let too_long = 65_537u32.to_be_bytes();
    let mut unproven = End::new(server(Privacy).accept());
    unproven.receive(b"hrpc\x09\0\xdf").receive(&too_long).assert_failed(
        ErrorKind::TooLarge,
        Outcome::NotRun,
        "65536",
    );
    let mut waiting = End::new(client(Privacy).connect(Dialect::Hadoop, &LOCALHOST));
    waiting.receive(&too_long).assert_failed(ErrorKind::TooLarge, Outcome::NotRun, "65536");

    assert_eq!(Pair::open(&client(Privacy), &server(Privacy)).server.receive(&too_long).error, None);
    let pair = Pair::open(&client(Privacy).max_wrapped_frame(999), &server(Privacy).max_wrapped_frame(999));
    for mut end in [pair.client, pair.server] {
        end.receive(&1000u32.to_be_bytes()).assert_failed(ErrorKind::TooLarge, Outcome::Unknown, "999");
    }
}

#[test]
fn an_unwrapped_refusal_does_not_say_that_calls_did_not_run() {
    let mut refuser = End::new(ServerSasl::new(Privacy).accept());
    refuser.receive(&End::new(client(Privacy).connect(Dialect::Hadoop, &LOCALHOST)).receive(&[]).output);
    let mut pair = Pair::open(&client(Integrity), &server(Integrity));
    pair.client.receive(&refuser.output).assert_failed(
        ErrorKind::Protocol,
        Outcome::Unknown,
        "without SASL wrapping",
    );
}

#[test]
fn a_client_learns_that_its_frame_was_altered() {
    let mut pair = Pair::open(&client(Integrity), &server(Integrity));
    pair.client.output = pair.client.seal(b"transfer 100");
    *pair.client.output.iter_mut().nth_back(20).unwrap() ^= 1;
    pair.deliver(usize::MAX);
    pair.client.assert_failed(ErrorKind::Protocol, Outcome::Unknown, "it was altered");
}

#[test]
fn no_damage_to_a_response_weakens_what_is_agreed() {
    let response = |server: &mut End| {
        let mut client = End::new(client(Privacy).connect(Dialect::Hadoop, &LOCALHOST));
        server.receive(&std::mem::take(&mut client.receive(&[]).output));
        std::mem::take(&mut client.receive(&server.output).output)
    };
    for at in 0..response(&mut End::new(server(Authentication).accept())).len() {
        let mut server = End::new(server(Authentication).accept());
        let mut response = response(&mut server);
        response[at] ^= 0x11;
        if server.receive(&response).layer.identity().is_some() {
            assert!(
                !String::from_utf8_lossy(&server.seal(b"confidential")).contains("confidential"),
                "byte {at}"
            );
        }
    }
}

#[test]
fn debug_shows_no_password() {
    let text = format!("{:?}", (client(Privacy), server(Privacy), Secret::new("alice", PASSWORD)));
    assert!(!text.contains(PASSWORD) && !text.contains("116, 101"), "{text}");
}

#[test]
fn protection_is_read_as_people_type_it() {
    assert_eq!([" Privacy\r\n", "INTEGRITY"].map(|text| text.parse().ok()), [Some(Privacy), Some(Integrity)]);
    let error = "auth".parse::<Protection>().unwrap_err().to_string();
    assert_eq!(error, "the protection \"auth\" is none of authentication, integrity, privacy");
}
