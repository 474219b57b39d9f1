//! Java's client against `test-server`, and both of our clients against Java's server.

use std::process::Command;

use rpc_smol::ErrorKind;
use rpc_smol::security::sasl::Protection::{self, Authentication, Integrity, Privacy};
use rpc_smol::security::sasl::{ClientSasl, Token, TokenFile};
use trunkline_tests::hadoop::protocols::{ClientProtocolProxy, EchoProtocolProxy};
use trunkline_tests::hadoop::{Daemon, peer};

use crate::environment::credential_path;
use crate::fixture::{LEVELS, PASSWORD, assert_not_run, with_both_clients};

const TEST_SERVER: &str = env!("CARGO_BIN_EXE_test-server");

struct Listening(Daemon);

impl Listening {
    fn start(command: &mut Command, protection: Protection) -> Self {
        Self(Daemon::start(command.args(["--protection", &protection.to_string()])))
    }

    /// Runs one of Java's suites, and gives its output.
    fn assert_java_passes(&self, suite: &str, credential: &[&str], protection: Protection) -> String {
        let mut command = peer(&["client", &self.0.address, suite, "--protection", &protection.to_string()]);
        let output = command.args(credential).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains(" passed, 0 failed"), "{protection}: {text}");
        text
    }

    fn assert_refuses_java(&self, credential: &[&str], protection: Protection, cause: &str) {
        let text = self.assert_java_passes("refused", credential, protection);
        assert!(text.contains(cause), "{text}");
    }

    fn assert_serves(&self, sasl: &ClientSasl, user: &str) {
        with_both_clients!(|builder, wait| {
            let client = builder().hadoop().secure(sasl.clone()).connect(&self.0.address).unwrap();
            let whoami = |name| wait(EchoProtocolProxy::new(client.with_user(name)).whoami(()));
            assert_eq!(whoami(user).unwrap().message, user);
            assert_not_run(whoami("bob"), ErrorKind::Denied, "`with_proxy_user`");
            let (writable, protobuf) =
                (ClientProtocolProxy::new(client.clone()), EchoProtocolProxy::new(client));
            assert_eq!(wait(protobuf.whoami(())).unwrap().message, user);
            assert_eq!(wait(writable.add(5, 6)).unwrap(), 11);
            for text in (0..=8).chain([200_000]).map(|len| "x".repeat(len)) {
                assert!(wait(protobuf.echo(text.as_str().into())).unwrap().message == text);
            }
        });
    }

    fn assert_refuses(&self, sasl: Option<ClientSasl>, cause: &str) {
        with_both_clients!(|builder, wait| {
            let builder = sasl.iter().fold(builder().hadoop(), |builder, sasl| builder.secure(sasl.clone()));
            let proxy = ClientProtocolProxy::new(builder.connect(&self.0.address).unwrap());
            assert_not_run(wait(proxy.add(5, 6)), ErrorKind::Unauthenticated, cause);
        });
    }
}

fn alices_token(password: &str, protection: Protection) -> ClientSasl {
    let file = TokenFile::read(credential_path("writable.tokens")).unwrap();
    ClientSasl::new(protection).token(Token::new(file.tokens()[0].identifier(), password))
}

#[test]
fn test_server_requires_a_token_once_it_has_a_password() {
    let server = Listening::start(Command::new(TEST_SERVER).args(["--token-password", PASSWORD]), Integrity);
    server.assert_serves(&alices_token(PASSWORD, Authentication), "alice");
    server.assert_refuses(Some(alices_token("guess", Integrity)), "password is wrong");
    server.assert_refuses(None, "SIMPLE authentication is not enabled");

    let output = Command::new(TEST_SERVER).args(["--protection", "privacy"]).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--token-password"));
}

#[test]
#[ignore = "needs Java"]
fn java_calls_us_with_a_token() {
    let token = ["--token-password", PASSWORD];
    for level in LEVELS {
        let server = Listening::start(Command::new(TEST_SERVER).args(token), level);
        server.assert_java_passes("secure", &token, level);
        if level == Privacy {
            server.assert_refuses_java(&["--token-password", "guess"], level, "password is wrong");
            server.assert_refuses_java(&[], level, "SIMPLE authentication is not enabled");
            server.assert_refuses_java(&token, Integrity, "No common protection layer");
        }
    }
}

#[test]
#[ignore = "needs Java"]
fn we_call_java_with_a_token() {
    for level in LEVELS {
        let server = Listening::start(&mut peer(&["server", "--token-password", PASSWORD]), level);
        server.assert_serves(&alices_token(PASSWORD, Authentication), "alice");
        server.assert_refuses(Some(alices_token("guess", level)), "Mismatched response");
        server.assert_refuses(None, "SIMPLE authentication is not enabled");
        if level < Privacy {
            server.assert_refuses(
                Some(alices_token(PASSWORD, Privacy)),
                &format!("hadoop.rpc.protection is {level}"),
            );
        }
    }
}

#[cfg(feature = "kerberos")]
mod kerberos {
    use super::*;
    use crate::environment::with_kdc;
    use crate::kerberos::ticket;

    #[test]
    #[ignore = "needs Java and MIT Kerberos"]
    fn java_calls_us_with_a_ticket() {
        with_kdc(|directory| {
            for level in LEVELS {
                let server = Listening::start(Command::new(TEST_SERVER).args(["--kerberos"]), level);
                server.assert_java_passes("secure", &["--kerberos", directory], level);
                if level == Privacy {
                    server.assert_refuses_java(
                        &["--kerberos", directory],
                        Integrity,
                        "No common protection layer",
                    );
                    server.assert_refuses_java(&["--token-password", PASSWORD], level, "[KERBEROS]");
                }
            }
        });
    }

    #[test]
    #[ignore = "needs Java and MIT Kerberos"]
    fn we_call_java_with_a_ticket() {
        with_kdc(|directory| {
            for level in LEVELS {
                let server = Listening::start(&mut peer(&["server", "--kerberos", directory]), level);
                server.assert_serves(&ticket(Authentication), "alice@EXAMPLE.COM");
                let client =
                    rpc_std::Client::builder().hadoop().secure(ticket(level)).connect(&server.0.address);
                let call =
                    |user| EchoProtocolProxy::new(client.as_ref().unwrap().with_proxy_user(user)).whoami(());
                assert_eq!(call("bob").unwrap().message, "bob");
                assert_not_run(call("alice@EXAMPLE.COM"), ErrorKind::Denied, "the client's own principal");
                if level < Privacy {
                    server
                        .assert_refuses(Some(ticket(Privacy)), &format!("hadoop.rpc.protection is {level}"));
                }
            }
        });
    }
}
