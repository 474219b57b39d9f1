//! Who gets in, as whom, and what they may call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rpc_smol::builtin::HealthProxy;
use rpc_smol::security::sasl::Protection::{Integrity, Privacy};
use rpc_smol::security::sasl::ServerSasl;
use rpc_smol::{Context, ErrorKind, RemoteError, Server};
use rpc_std::Client;

use crate::environment::pem;
use crate::fixture::*;

#[test]
fn tls_alone_encrypts_and_proves_nobody() {
    let server = Running::new(Server::builder().secure(server_tls()));
    for wire in WIRES {
        assert_admitted!(server, "claimed, unproven", wire(wire).secure(client_tls_as("alice.pem")));
    }
}

#[test]
fn a_certificate_outranks_the_claimed_name() {
    let server = Running::new(Server::builder().secure(mutual_tls()));
    let by_name = server.to_string().replace("127.0.0.1", "localhost");
    for wire in WIRES {
        assert_admitted!(by_name, "alice by Certificate", wire(wire).secure(client_tls_as("alice.pem")));
    }
}

#[test]
fn a_bearer_token_outranks_the_claimed_name_and_a_certificate() {
    let server = Running::new(with_bearer());
    assert_admitted!(server, "alice by BearerToken", bearer_token(BEARER));
    let server = Running::new(with_bearer().secure(mutual_tls()));
    assert_admitted!(
        server,
        "alice by BearerToken",
        bearer_token(BEARER).secure(client_tls_as("workload.pem"))
    );
    assert_turned_away!(
        server,
        Unauthenticated,
        "unknown token",
        bearer_token("guess").secure(client_tls_as("alice.pem"))
    );
}

#[test]
fn a_hadoop_token_works_at_every_protection_with_or_without_tls() {
    for level in LEVELS {
        let sasl = || token("alice", PASSWORD, LEVELS[0]);
        let server = Running::new(Server::builder().secure(tokens(level)));
        assert_admitted!(server, "alice by HadoopToken", hadoop().secure(sasl()));
        let server = Running::new(Server::builder().secure(tokens(level)).secure(server_tls()));
        assert_admitted!(server, "alice by HadoopToken", hadoop().secure(sasl()).secure(client_tls()));
    }
}

#[test]
fn one_port_takes_each_wires_credential() {
    let server = Running::new(with_bearer().secure(tokens(Integrity)));
    assert_admitted!(server, "alice by BearerToken", bearer_token(BEARER));
    assert_admitted!(server, "alice by HadoopToken", hadoop().secure(token("alice", PASSWORD, Integrity)));
}

#[test]
fn many_threads_share_one_secured_connection() {
    let server = Running::new(Server::builder().secure(tokens(Integrity)).secure(server_tls()));
    let builder = Client::builder().hadoop().secure(client_tls()).secure(token("alice", PASSWORD, Integrity));
    let vault = &VaultProxy::new(builder.connect(&server).unwrap());
    std::thread::scope(|scope| {
        for seed in 0..8 {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                for _ in 0..30 {
                    let bytes = vec![random.u8(..); 1 << random.u32(..18)];
                    assert!(vault.echo(bytes.clone()).unwrap() == bytes);
                }
            });
        }
    });
    assert_eq!(server.calls(), 240);
}

#[test]
fn a_standby_that_cannot_check_tokens_is_passed_over() {
    let cannot = ServerSasl::new(Integrity).tokens(|_: &[u8]| Err(RemoteError::standby("on standby")));
    let [standby, active] =
        [cannot, tokens(Integrity)].map(|sasl| Running::new(Server::builder().secure(sasl)));
    let both = format!("{standby},{active}");
    assert_admitted!(both, "alice by HadoopToken", hadoop().secure(token("alice", PASSWORD, Integrity)));
}

#[test]
fn the_hook_decides_by_user_protocol_and_method() {
    let server = Running::new(Server::builder().secure(mutual_tls()).authorize(|call| {
        call.user.proven_name() == Some("alice") && (call.protocol, call.method) == ("Vault", "whoami")
    }));
    for wire in WIRES {
        assert_turned_away!(
            server,
            Denied,
            "worker may not call Vault.whoami",
            wire(wire).user("alice").secure(client_tls_as("workload.pem"))
        );
        with_both_clients!(|builder, wait| {
            let vault = VaultProxy::new(
                builder().wire(wire).secure(client_tls_as("alice.pem")).connect(&server).unwrap(),
            );
            assert_not_run(wait(vault.echo(vec![1])), ErrorKind::Denied, "alice may not call Vault.echo");
            assert_eq!(wait(vault.whoami()).unwrap(), "alice by Certificate");
        });
    }
    let alice = Client::builder().secure(client_tls_as("alice.pem")).connect(&server).unwrap();
    assert_not_run(HealthProxy::new(alice).check(), ErrorKind::Denied, "trunkline.Health");
    assert_eq!(server.calls(), 4);
}

#[rpc_smol::service(name = "Feed", version = 1)]
trait Feed {
    #[one_way]
    fn post(&self);
    fn follow(&self) -> impl Iterator<Item = Result<u8, RemoteError>>;
}

struct Unreached(Arc<AtomicBool>);

impl Feed for Unreached {
    fn post(&self) {
        self.0.store(true, SeqCst);
    }

    fn follow(&self) -> impl Iterator<Item = Result<u8, RemoteError>> {
        self.post();
        std::iter::empty()
    }
}

#[test]
fn the_hook_covers_streams_and_one_way_calls() {
    let has_run = Arc::new(AtomicBool::new(false));
    let server =
        Running::new(with_bearer().authorize(|_| false).service(FeedService(Unreached(has_run.clone()))));
    let feed = FeedProxy::new(Client::builder().bearer_token(BEARER).connect(&server).unwrap());
    feed.post().unwrap();
    assert_not_run(feed.follow().next().unwrap(), ErrorKind::Denied, "Feed.follow");
    assert!(server.server.shutdown() && !has_run.load(SeqCst));
}

#[test]
fn the_hook_covers_the_fallback_which_has_no_names_on_the_native_wire() {
    let builder = with_bearer().authorize(|call| !call.protocol.is_empty()).fallback(|_| async {});
    let server = builder.bind("127.0.0.1:0").unwrap();
    assert_turned_away!(server.local_addr(), Denied, "alice may not call", bearer_token(BEARER));
}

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
    assert_eq!(VaultProxy::new(client.with_user("bob")).whoami().unwrap(), "alice by HadoopToken");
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

#[test]
fn a_forwarded_call_does_not_get_the_forwarders_rights() {
    let behind = Running::new(with_bearer().allow_proxy_users(|_, user, _| user == "bob"));
    let alice = Client::builder().bearer_token(BEARER).connect(&behind).unwrap();
    let gateway = Server::builder().service(VaultService(Gateway(alice))).bind("127.0.0.1:0").unwrap();
    let call =
        |user| VaultProxy::new(Client::builder().user(user).connect(gateway.local_addr()).unwrap()).whoami();
    assert_eq!(call("bob").unwrap(), "bob (for whom alice acts) by BearerToken");
    assert!(call("eve").unwrap_err().to_string().contains("impersonate eve"));
    assert!(call("alice").unwrap_err().to_string().contains("impersonate alice"));
    assert!(call("").unwrap_err().to_string().contains("impersonate anonymous"));
}

/// A server that trusts only the self-signed certificate in `file`.
fn trusting(file: &str, builder: rpc_smol::ServerBuilder) -> Running {
    Running::new(builder.secure(server_tls().require_client_certificate(pem(file)).unwrap()))
}

#[test]
fn the_most_specific_common_name_is_the_user() {
    let server = trusting("directory.pem", Server::builder());
    assert_admitted!(server, "carol by Certificate", secure(client_tls_as("directory.pem")));
}

#[test]
fn a_certificate_that_names_nobody_needs_another_credential() {
    let (server, nameless) = (trusting("nameless.pem", with_bearer()), || client_tls_as("nameless.pem"));
    for wire in WIRES {
        assert_turned_away!(server, Unauthenticated, "names nobody", wire(wire).secure(nameless()));
    }
    assert_eq!(server.calls(), 0);
    assert_admitted!(server, "alice by BearerToken", bearer_token(BEARER).secure(nameless()));
}
