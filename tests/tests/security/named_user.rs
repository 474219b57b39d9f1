//! A user whom the program names, beside a credential.

use rpc_smol::security::sasl::Protection::Integrity;
use rpc_smol::security::sasl::{ClientSasl, ServerSasl};
use rpc_smol::{ErrorKind, Server};
use rpc_std::Client;

use crate::environment::with_variable;
use crate::fixture::*;

/// Checks that Alice's credential, which the calls that follow set up, serves her name and no other.
macro_rules! assert_only_alice {
    ($server:expr, $alice:expr, $($setting:tt)*) => {{
        let server = Running::new($server.allow_proxy_users(|_, _, _| true));
        for other in ["bob", "Alice", "alice@OTHER.COM", "", " "] {
            assert_turned_away!(server, Denied, "`with_proxy_user`", user(other).$($setting)*);
            with_both_clients!(|builder, wait| {
                let client = builder().$($setting)*.connect(&server).unwrap().with_user(other);
                assert_not_run(wait(VaultProxy::new(client).whoami()), ErrorKind::Denied, "`with_proxy_user`");
            });
        }
        assert_eq!(server.calls(), 0);
        assert_admitted!(server, $alice, user("alice").$($setting)*);
    }};
}
#[cfg(feature = "kerberos")]
pub(crate) use assert_only_alice;

#[test]
fn a_certificate_serves_no_other_name() {
    for wire in WIRES {
        let server = Server::builder().secure(mutual_tls());
        assert_only_alice!(server, "alice by Certificate", wire(wire).secure(client_tls_as("alice.pem")));
    }
}

#[test]
fn a_bearer_token_serves_no_other_name() {
    assert_only_alice!(with_bearer(), "alice by BearerToken", bearer_token(BEARER));
}

#[test]
fn a_hadoop_token_of_an_unknown_kind_serves_no_other_name() {
    let server = Server::builder().secure(tokens(Integrity));
    assert_only_alice!(server, "alice by HadoopToken", hadoop().secure(token("alice", PASSWORD, Integrity)));
}

#[test]
fn a_delegation_token_serves_no_other_name() {
    for owner in ["alice", "alice@EXAMPLE.COM"] {
        let server = Server::builder().secure(delegation_tokens(ServerSasl::new(Integrity)));
        let token = token_file(&[(owner, "any")]).find("any").unwrap().clone();
        let sasl = ClientSasl::new(Integrity).token(token);
        assert_only_alice!(server, format!("{owner} by HadoopToken"), hadoop().secure(sasl.clone()));
    }
}

#[test]
fn a_named_user_does_not_share_the_connection_of_an_equal_default() {
    with_variable("HADOOP_USER_NAME", "bob", || {
        let server = Running::new(with_bearer());
        let client = Client::builder().bearer_token(BEARER).connect(&server).unwrap();
        assert_eq!(VaultProxy::new(&client).whoami().unwrap(), "alice by BearerToken");
        let as_bob = VaultProxy::new(client.with_user("bob")).whoami();
        assert_not_run(as_bob, ErrorKind::Denied, "`with_proxy_user`");
    });
}
