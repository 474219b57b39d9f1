use std::time::Duration;

use rpc_sans_io::security::Peer;
use rpc_sans_io::security::sasl::Protection::Integrity;
use rpc_sans_io::security::sasl::{ClientSasl, DelegationIdentifier, ServerSasl, TokenFile};

use super::pair::Pair;
use crate::environment::{credential_path, with_variable};
use crate::fixture::{delegation_tokens, token_file};

const LOCATION: &str = "HADOOP_TOKEN_FILE_LOCATION";

fn connect(client: &ClientSasl, host: &str, address: &str) -> Pair {
    let server = delegation_tokens(ServerSasl::new(Integrity));
    Pair::in_pieces(client, &server, &Peer { host, address: Some(address.parse().unwrap()) }, usize::MAX)
}

fn user(pair: Pair) -> String {
    pair.opened(7).server.layer.identity().unwrap().name.clone()
}

#[test]
fn javas_files_load_in_both_formats() {
    for name in ["writable.tokens", "protobuf.tokens"] {
        let file = TokenFile::read(credential_path(name)).unwrap();
        let [token] = file.tokens() else { panic!("{file:?}") };
        assert_eq!((token.kind(), token.service()), ("HDFS_DELEGATION_TOKEN", "127.0.0.1:8020"));
        assert_eq!(
            user(connect(&ClientSasl::new(Integrity).token_file(file), "localhost", "127.0.0.1:8020")),
            "alice"
        );
    }
}

#[test]
fn a_token_goes_only_to_the_server_that_its_service_names() {
    let file = token_file(&[
        ("by-address", "10.0.0.1:8020"),
        ("by-host", "NN.example.com:8020"),
        ("in-a-list", "10.0.0.3:8032,10.0.0.4:8032"),
        ("by-ipv6", "0:0:0:0:0:0:0:1:8020"),
        ("by-name", "ha-hdfs:cluster"),
    ]);
    let client = ClientSasl::new(Integrity).token_file(file.clone());
    assert_eq!(user(connect(&client, "nn.example.com", "10.0.0.1:8020")), "by-address");
    assert_eq!(user(connect(&client, "nn.example.com", "10.0.0.2:8020")), "by-host");
    assert_eq!(user(connect(&client, "rm", "10.0.0.4:8032")), "in-a-list");
    assert_eq!(user(connect(&client, "::1", "[::1]:8020")), "by-ipv6");
    let refused = connect(&client, "other", "10.0.0.1:9000").client;
    refused.assert_refused("no token for 10.0.0.1:9000 or other:9000 (its tokens are for: 10.0.0.1:8020, NN");

    let client = client.token(file.find("ha-hdfs:cluster").unwrap().clone());
    assert_eq!(user(connect(&client, "other", "10.0.0.1:9000")), "by-name");
}

#[test]
fn tokens_of_two_users_for_one_server_are_not_guessed_between() {
    let connect = |owners: [&str; 2]| {
        let file = token_file(&owners.map(|owner| (owner, "10.0.0.1:8020")));
        connect(&ClientSasl::new(Integrity).token_file(file), "nn", "10.0.0.1:8020")
    };
    assert_eq!(user(connect(["bob", "bob"])), "bob");
    connect(["bob", "hdfs"])
        .client
        .assert_refused("not all one user's; pass the token that is meant to `ClientSasl::token`");
}

#[test]
fn the_environment_holds_tokens_too() {
    // The token of `writable.tokens`.
    let encoded = "DQAFYWxpY2UAAAAAAAANdGVzdC1wYXNzd29yZBVIREZTX0RFTEVHQVRJT05fVE9LRU4OMTI3LjAuMC4xOjgwMjA";
    with_variable("HADOOP_TOKEN", encoded, || {
        let client = ClientSasl::from_environment(Integrity).unwrap();
        assert_eq!(user(connect(&client, "localhost", "127.0.0.1:8020")), "alice");
    });
}

#[test]
fn a_damaged_token_in_the_environment_is_not_skipped_or_shown() {
    with_variable("HADOOP_TOKEN", "DQAFYWxp", || {
        assert_eq!(
            TokenFile::from_environment().unwrap_err().to_string(),
            "HADOOP_TOKEN holds a damaged token"
        );
    });
}

#[test]
fn the_environment_names_the_files() {
    let paths = format!("{}, {},", credential_path("writable.tokens"), credential_path("protobuf.tokens"));
    with_variable(LOCATION, &paths, || {
        assert_eq!(TokenFile::from_environment().unwrap().tokens().len(), 2);
        let client = ClientSasl::from_environment(Integrity).unwrap();
        assert_eq!(user(connect(&client, "localhost", "127.0.0.1:8020")), "alice");
    });
}

#[test]
fn a_missing_file_is_skipped_as_in_java() {
    with_variable(LOCATION, &format!("absent.tokens,{}", credential_path("writable.tokens")), || {
        let client = ClientSasl::from_environment(Integrity).unwrap();
        assert_eq!(user(connect(&client, "localhost", "127.0.0.1:8020")), "alice");
    });
}

#[test]
fn an_empty_variable_is_named() {
    with_variable(LOCATION, " ", || {
        assert_eq!(
            TokenFile::from_environment().unwrap_err().to_string(),
            format!("{LOCATION} names no file")
        );
    });
}

#[test]
fn damaged_files_are_explained() {
    let error = |bytes: &[u8]| TokenFile::parse(bytes).unwrap_err().to_string();
    assert!(error(b"HAAFYWxpY2U").contains("not a Hadoop token file"));
    assert!(error(b"HDTS\x02").contains("format 2"));
    assert!(error(b"HDTS\0\x88\x7f\xff\xff\xff\xff\xff\xff\xff").contains("damaged"));
    for name in ["writable.tokens", "protobuf.tokens"] {
        let bytes = std::fs::read(credential_path(name)).unwrap();
        (4..bytes.len() - 1).for_each(|len| assert!(error(&bytes[..len]).contains("cut short")));
    }
}

#[test]
fn a_delegation_identifier_gives_every_field() {
    let read =
        DelegationIdentifier::parse(b"\0\x03bob\x04yarn\x05oozie\x8e\x03\xe8\x8e\x07\xd0\x07\x02").unwrap();
    let expected = DelegationIdentifier {
        owner: "bob".into(),
        renewer: Some("yarn".into()),
        real_user: Some("oozie".into()),
        issued: Duration::from_secs(1),
        max_date: Duration::from_secs(2),
        sequence: 7,
        key_id: 2,
    };
    assert_eq!(read, expected);
    assert!(DelegationIdentifier::parse(b"\x01\x03bob").is_err());
}
