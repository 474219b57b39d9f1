//! Who gets in, as whom, and what they may call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rpc_smol::builtin::HealthProxy;
use rpc_smol::security::sasl::Protection::{Authentication, Integrity, Privacy};
use rpc_smol::security::sasl::{Secret, ServerSasl};
use rpc_smol::{ErrorKind, RemoteError, Server};
use rpc_std::Client;

use crate::environment::pem;
use crate::fixture::*;

#[test]
fn tls_alone_encrypts_and_proves_nobody() {
    let server = Running::new(Server::builder().secure(server_tls()));
    for wire in WIRES {
        assert_admitted!(
            server,
            "claimed, unproven",
            wire(wire).user("claimed").secure(client_tls_as("alice.pem"))
        );
    }
}

#[test]
fn a_certificate_outranks_the_default_name() {
    let server = Running::new(Server::builder().secure(mutual_tls()));
    let by_name = server.to_string().replace("127.0.0.1", "localhost");
    for wire in WIRES {
        assert_admitted!(by_name, "alice by Certificate", wire(wire).secure(client_tls_as("alice.pem")));
    }
}

#[test]
fn a_bearer_token_outranks_the_default_name_and_a_certificate() {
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
    let server = Running::new(with_bearer().secure(tokens(Authentication)));
    assert_admitted!(server, "alice by BearerToken", bearer_token(BEARER));
    assert_admitted!(server, "alice by HadoopToken", hadoop().secure(token("alice", PASSWORD, Integrity)));
}

#[test]
fn a_bearer_token_gets_past_sasls_protection_only_over_tls() {
    for level in [Integrity, Privacy] {
        let server = Running::new(with_bearer().secure(tokens(level)));
        assert_turned_away!(server, Unauthenticated, "add `ServerTls`", bearer_token(BEARER));
        assert_eq!(server.calls(), 0);
        assert_admitted!(server, "alice by HadoopToken", hadoop().secure(token("alice", PASSWORD, level)));
        let server = Running::new(with_bearer().secure(tokens(level)).secure(server_tls()));
        assert_admitted!(server, "alice by BearerToken", bearer_token(BEARER).secure(client_tls()));
    }
}

#[test]
fn a_bearer_tokens_calls_never_run_as_the_certificates_user() {
    let server = Running::new(Server::builder().secure(mutual_tls()));
    assert_turned_away!(
        server,
        Unauthenticated,
        "give the server `authenticate`",
        bearer_token(BEARER).secure(client_tls_as("workload.pem"))
    );
}

#[test]
fn a_credential_for_a_blank_name_proves_nobody() {
    let blank = ServerSasl::new(Authentication).tokens(|_: &[u8]| Ok(Secret::new("\t", PASSWORD)));
    let server = Running::new(Server::builder().authenticate(|_| Ok(" ".into())).secure(blank));
    assert_turned_away!(server, Unauthenticated, "names nobody", bearer_token(BEARER));
    assert_turned_away!(
        server,
        Unauthenticated,
        "names nobody",
        hadoop().secure(token("any", PASSWORD, Integrity))
    );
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
            wire(wire).secure(client_tls_as("workload.pem"))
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

/// Servers whose root is `constrained-root.pem`, and the authority below it that is limited to `dev.example.com`.
fn constrained_servers() -> [Running; 2] {
    ["constrained-root.pem", "dev-authority.pem"].map(|root| trusting(root, Server::builder()))
}

#[test]
fn under_name_constraints_the_user_is_a_name_that_they_checked() {
    for server in constrained_servers() {
        // Its common name is db.prod.example.com, and a URI comes before its DNS name.
        assert_admitted!(
            server,
            "db.dev.example.com by Certificate",
            secure(client_tls_as("dev-overreaching.pem"))
        );
        assert_admitted!(
            server,
            "second.dev.example.com by Certificate",
            secure(client_tls_as("dev-two-names.pem"))
        );
    }
}

#[test]
fn under_name_constraints_a_certificate_with_no_checked_name_is_refused() {
    let servers = constrained_servers();
    for server in &servers {
        assert_turned_away!(
            server,
            Unauthenticated,
            "with a DNS name",
            secure(client_tls_as("dev-common-name.pem"))
        );
    }
    assert_turned_away!(
        servers[0],
        Unauthenticated,
        "with a DNS name",
        secure(client_tls_as("mail-dns-name.pem"))
    );
}

#[test]
fn one_roots_name_constraints_leave_another_roots_users_alone() {
    let tls = server_tls().require_client_certificate(pem("dev-authority.pem") + &pem("root.pem")).unwrap();
    let server = Running::new(Server::builder().secure(tls));
    assert_admitted!(server, "alice by Certificate", secure(client_tls_as("alice.pem")));
    assert_admitted!(
        server,
        "db.dev.example.com by Certificate",
        secure(client_tls_as("dev-overreaching.pem"))
    );
}
