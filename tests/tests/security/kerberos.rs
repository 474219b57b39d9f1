//! Kerberos between our own clients and server.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use rpc_smol::security::sasl::Protection::{self, Privacy};
use rpc_smol::security::sasl::{ClientSasl, ServerSasl};
use rpc_smol::{ErrorKind, Server, ServerBuilder};
use rpc_std::Client;

use crate::environment::with_kdc;
use crate::fixture::*;

pub(crate) fn ticket(protection: Protection) -> ClientSasl {
    ClientSasl::new(protection).kerberos("nn/localhost@EXAMPLE.COM").unwrap()
}

pub(crate) fn keytab(protection: Protection) -> ServerSasl {
    ServerSasl::new(protection).kerberos("nn/localhost").unwrap()
}

fn server(protection: Protection) -> ServerBuilder {
    Server::builder().secure(keytab(protection))
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_ticket_works_at_every_protection() {
    with_kdc(|_| {
        for level in LEVELS {
            let server = Running::new(server(level));
            assert_admitted!(server, "alice@EXAMPLE.COM by Kerberos", hadoop().secure(ticket(level)));
        }
        let server = Running::new(server(Privacy).secure(server_tls()));
        assert_admitted!(
            server,
            "alice@EXAMPLE.COM by Kerberos",
            hadoop().secure(ticket(Privacy)).secure(client_tls())
        );
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_ticket_serves_no_other_name() {
    with_kdc(|_| {
        let alice = "alice@EXAMPLE.COM by Kerberos";
        crate::named_user::assert_only_alice!(server(Privacy), alice, hadoop().secure(ticket(Privacy)));
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_principal_acts_only_for_those_allowed() {
    with_kdc(|_| {
        let server = Running::new(server(Privacy).allow_proxy_users(|_, user, _| user == "bob"));
        let client = Client::builder().hadoop().secure(ticket(Privacy)).connect(&server).unwrap();
        let call = |user| VaultProxy::new(client.with_proxy_user(user)).whoami();
        assert_eq!(call("bob").unwrap(), "bob (for whom alice@EXAMPLE.COM acts) by Kerberos");
        assert_not_run(call("root"), ErrorKind::Denied, "impersonate root");
        assert_not_run(call("alice@EXAMPLE.COM"), ErrorKind::Denied, "impersonate alice@");
        assert_not_run(call(" "), ErrorKind::Denied, "blank name");
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn another_realm_is_admitted_only_if_the_server_trusts_it() {
    with_kdc(|directory| {
        let mut kinit = std::process::Command::new("kinit");
        kinit.args(["-k", "-t", "other.keytab", "alice@OTHER.COM"]).current_dir(directory);
        assert!(kinit.status().unwrap().success());
        for sasl in [keytab(Privacy), keytab(Privacy).trust_realm("THIRD.COM")] {
            let server = Running::new(Server::builder().secure(sasl));
            assert_turned_away!(
                server,
                Unauthenticated,
                "`ServerSasl::trust_realm`",
                hadoop().secure(ticket(Privacy))
            );
        }
        let server = Running::new(Server::builder().secure(keytab(Privacy).trust_realm("OTHER.COM")));
        assert_admitted!(server, "alice@OTHER.COM by Kerberos", hadoop().secure(ticket(Privacy)));
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_ticket_does_not_stand_in_for_another_users_token() {
    with_kdc(|_| {
        let server = Running::new(Server::builder().secure(delegation_tokens(keytab(Privacy))));
        let holding = |owner, service| ticket(Privacy).token_file(token_file(&[(owner, service)]));
        let bobs = holding("bob", "ha-hdfs:cluster");
        assert_turned_away!(server, Unauthenticated, "`ClientSasl::token`", hadoop().secure(bobs.clone()));
        assert_eq!(server.calls(), 0);

        let alice = "alice@EXAMPLE.COM by Kerberos";
        assert_admitted!(server, alice, hadoop().secure(holding("alice@EXAMPLE.COM", "ha-hdfs:cluster")));
        assert_admitted!(server, alice, hadoop().secure(holding("bob", "ha-other.example.com:8020")));
        let takes_no_token = Running::new(Server::builder().secure(keytab(Privacy)));
        assert_admitted!(takes_no_token, alice, hadoop().secure(bobs.clone()));
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_missing_ticket_is_named() {
    with_kdc(|directory| {
        std::fs::remove_file(format!("{directory}/alice.ccache")).unwrap();
        let server = Running::new(server(Privacy));
        assert_turned_away!(server, Unauthenticated, "kinit", hadoop().secure(ticket(Privacy)));
        assert_eq!(server.calls(), 0);
    });
}

#[test]
#[ignore = "needs MIT Kerberos"]
fn a_silent_kdc_does_not_hold_a_call_past_its_deadline() {
    with_kdc(|directory| {
        let (silent, path) = (TcpListener::bind("127.0.0.1:0").unwrap(), format!("{directory}/krb5.conf"));
        let own = |line: &str| match line.contains(" kdc = ") {
            true => format!("kdc = {}\n", silent.local_addr().unwrap()),
            false => format!("{line}\n"),
        };
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().lines().map(own).collect::<String>())
            .unwrap();
        let (server, start) = (Running::new(server(Privacy)), Instant::now());
        assert_turned_away!(
            server,
            TimedOut,
            "",
            hadoop().timeout(Duration::from_millis(300)).secure(ticket(Privacy))
        );
        assert!(start.elapsed() < Duration::from_secs(8));
    });
}
