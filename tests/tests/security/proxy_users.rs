//! Users who act for others: by `with_proxy_user`, and through gateways.

use rpc_sans_io::Proof;
use rpc_sans_io::security::{Gate, Identity};
use rpc_smol::security::sasl::Protection::Privacy;
use rpc_smol::wire::Hello;
use rpc_smol::{Context, ErrorKind, RemoteError, Server, ServerBuilder};
use rpc_std::Client;

use crate::fixture::*;

const BLANKS: [&str; 3] = ["", " ", "\t\u{a0}\n"];

#[test]
fn proxy_users_are_refused_unless_allowed() {
    let strict = Running::new(Server::builder().secure(mutual_tls()));
    let lenient =
        Running::new(Server::builder().secure(mutual_tls()).allow_proxy_users(|real, user, peer| {
            real == "alice" && user != "root" && peer.unwrap().ip().is_loopback()
        }));
    for wire in WIRES {
        with_both_clients!(|builder, wait| {
            let call = |server: &Running, user| {
                let client = builder().wire(wire).secure(client_tls_as("alice.pem")).connect(server).unwrap();
                wait(VaultProxy::new(client.with_proxy_user(user)).whoami())
            };
            assert_not_run(
                call(&strict, "bob"),
                ErrorKind::Denied,
                "alice is not allowed to impersonate bob",
            );
            assert_not_run(call(&lenient, "root"), ErrorKind::Denied, "impersonate root");
            assert_not_run(call(&lenient, ""), ErrorKind::Denied, "impersonate");
            assert_eq!(call(&lenient, "bob").unwrap(), "bob (for whom alice acts) by Certificate");
        });
    }
    assert_eq!((strict.calls(), lenient.calls()), (0, 4));
}

#[test]
fn a_hadoop_token_never_acts_for_another_user() {
    let server = Running::new(Server::builder().secure(tokens(Privacy)).allow_proxy_users(|_, _, _| true));
    let client =
        Client::builder().hadoop().secure(token("alice", PASSWORD, Privacy)).connect(&server).unwrap();
    assert_not_run(
        VaultProxy::new(client.with_proxy_user("bob")).whoami(),
        ErrorKind::Denied,
        "impersonate bob",
    );
    assert_eq!(VaultProxy::new(client.with_proxy_user("alice")).whoami().unwrap(), "alice by HadoopToken");
}

struct Gateway(Client);

impl Vault for Gateway {
    fn whoami(&self, context: &Context) -> Result<String, RemoteError> {
        Ok(VaultProxy::new(self.0.forwarding(context)).whoami()?)
    }

    fn echo(&self, bytes: Vec<u8>) -> Result<Vec<u8>, RemoteError> {
        Ok(bytes)
    }
}

fn gateway(builder: ServerBuilder, upstream: Client) -> Server {
    builder.service(VaultService(Gateway(upstream))).bind("127.0.0.1:0").unwrap()
}

#[test]
fn a_forwarded_call_does_not_get_the_forwarders_rights() {
    let behind = Running::new(with_bearer().allow_proxy_users(|_, user, _| user == "bob"));
    let alice = Client::builder().bearer_token(BEARER).connect(&behind).unwrap();
    let token_is_name = Server::builder().authenticate(|token| Ok(String::from_utf8_lossy(token).into()));
    let gateway = gateway(token_is_name, alice);
    let call = |user: &str| {
        VaultProxy::new(Client::builder().bearer_token(user).connect(gateway.local_addr()).unwrap()).whoami()
    };
    assert_eq!(call("bob").unwrap(), "bob (for whom alice acts) by BearerToken");
    assert!(call("eve").unwrap_err().to_string().contains("impersonate eve"));
    assert!(call("alice").unwrap_err().to_string().contains("impersonate alice"));
}

#[test]
fn a_gateway_does_not_turn_a_claimed_name_into_a_proven_one() {
    let behind = Running::new(with_bearer().secure(mutual_tls()).allow_proxy_users(|_, _, _| true));
    let by_sasl = Running::new(Server::builder().secure(tokens(Privacy)));
    let by_certificate = || Client::builder().secure(client_tls_as("alice.pem"));
    for upstream in [
        by_certificate().connect(&behind),
        by_certificate().hadoop().connect(&behind),
        by_certificate().bearer_token(BEARER).connect(&behind),
        Client::builder().hadoop().secure(token("alice", PASSWORD, Privacy)).connect(&by_sasl),
    ] {
        let gateway = gateway(Server::builder(), upstream.unwrap());
        for user in ["bob", "alice", ""] {
            let client = Client::builder().user(user).connect(gateway.local_addr()).unwrap();
            let error = VaultProxy::new(client).whoami().unwrap_err().to_string();
            assert!(
                error.contains("forwards only a proven user") && error.contains("`with_proxy_user`"),
                "{error}"
            );
        }
    }
    assert_eq!((behind.calls(), by_sasl.calls()), (0, 0));
}

#[test]
fn a_gateway_can_vouch_for_a_name_itself() {
    let behind = Running::new(with_bearer().allow_proxy_users(|_, _, _| true));
    let upstream = rpc_smol::AsyncClient::builder().bearer_token(BEARER).connect(&behind).unwrap();
    let builder = Server::builder().fallback(move |call: rpc_smol::RawCall| {
        let upstream = upstream.forwarding(call.context()).with_proxy_user("guest");
        let answer = upstream.raw(call.target(), call.body().to_vec());
        async move { call.reply(&answer.await) }
    });
    let gateway = builder.bind("127.0.0.1:0").unwrap();
    assert_admitted!(gateway.local_addr(), "guest (for whom alice acts) by BearerToken", user("bob"));
}

#[test]
fn a_gateway_without_credentials_never_lends_its_own_name() {
    let behind = Running::new(Server::builder());
    for (wire, nameless) in WIRES.into_iter().zip([", unproven", "anonymous, unproven"]) {
        let upstream = Client::builder().wire(wire).user("root").connect(&behind).unwrap();
        let gateway = gateway(Server::builder(), upstream.with_proxy_user("hdfs"));
        for blank in BLANKS {
            assert_admitted!(gateway.local_addr(), nameless, user(blank));
        }
        let client = Client::builder().user(" ").connect(gateway.local_addr()).unwrap();
        let seen = VaultProxy::new(client.with_proxy_user("bob")).whoami().unwrap();
        assert_eq!(seen, "bob (for whom anonymous acts), unproven");
    }
}

#[test]
fn a_client_does_not_send_a_blank_proxy_user() {
    let server = Running::new(Server::builder());
    for (wire, blank) in WIRES.into_iter().flat_map(|wire| BLANKS.map(|blank| (wire, blank))) {
        with_both_clients!(|builder, wait| {
            let client = builder().wire(wire).connect(&server).unwrap().with_proxy_user(blank);
            assert_not_run(
                wait(VaultProxy::new(client).whoami()),
                ErrorKind::Denied,
                "give `with_proxy_user`",
            );
        });
    }
    assert_eq!(server.calls(), 0);
}

#[test]
fn a_server_refuses_a_blank_or_missing_proxy_user_whatever_the_credential() {
    let mut gate = Gate::default();
    gate.set_proxy_rule(|_, _, _| true);
    let proofs = [Proof::Certificate, Proof::BearerToken, Proof::HadoopToken, Proof::Kerberos];
    for proof in proofs.map(Some).into_iter().chain([None]) {
        for user in BLANKS.map(Some).into_iter().chain([None]) {
            let proven = proof.map(|proof| Identity { name: "alice".into(), real_user: None, proof });
            let hello = Hello { user, real_user: Some("alice"), ..Hello::default() };
            assert_not_run(
                gate.admit(&hello, proven, None).map_err(Into::into),
                ErrorKind::Denied,
                "blank name",
            );
        }
    }
}

#[test]
fn a_server_without_authentication_asks_its_proxy_user_rule() {
    let server =
        Running::new(Server::builder().allow_proxy_users(|real, user, _| (real, user) == ("oozie", "bob")));
    for wire in WIRES {
        let call = |real, user| {
            let client = Client::builder().wire(wire).user(real).connect(&server).unwrap();
            VaultProxy::new(client.with_proxy_user(user)).whoami()
        };
        assert_eq!(call("oozie", "bob").unwrap(), "bob (for whom oozie acts), unproven");
        assert_not_run(call("oozie", "root"), ErrorKind::Denied, "oozie is not allowed to impersonate root");
        assert_not_run(call("", "bob"), ErrorKind::Denied, "anonymous is not allowed to impersonate bob");
        assert_admitted!(server, "claimed, unproven", wire(wire).user("claimed"));
    }
}

#[test]
fn the_retry_cache_knows_a_call_by_its_user_whoever_acts_for_that_user() {
    let key = |user, real_user| {
        let hello = Hello { user, real_user, ..Hello::default() };
        Gate::default().admit(&hello, None, None).unwrap().shared_name()
    };
    assert_eq!(key(Some("bob"), Some("gateway")), key(Some("bob"), None));
    assert_ne!(key(Some("bob"), Some("gateway")), key(Some("eve"), Some("gateway")));
    assert_ne!(key(Some("bob"), Some("gateway")), key(Some("gateway"), None));
    assert_eq!(key(Some(" "), None), key(None, None));
}
