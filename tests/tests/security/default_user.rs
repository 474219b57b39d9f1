//! Whom a client calls as when its program names nobody.

use rpc_smol::security::sasl::Protection::Integrity;
use rpc_smol::wire::Dialect::{self, Hadoop, Native};
use rpc_smol::{ErrorKind, Server};
use rpc_std::Client;

use crate::environment::{with_variable, with_variables};
use crate::fixture::*;

fn default_user(wire: Dialect) -> String {
    let server = Running::new(Server::builder());
    VaultProxy::new(Client::builder().wire(wire).connect(&server).unwrap()).whoami().unwrap()
}

#[cfg(unix)]
fn account() -> String {
    let output = std::process::Command::new("id").arg("-run").output().unwrap();
    format!("{}, unproven", String::from_utf8(output.stdout).unwrap().trim())
}

#[test]
#[cfg(unix)]
fn with_no_variable_it_is_the_account() {
    with_variables(&[], || assert_eq!(WIRES.map(default_user), [account(), account()]));
}

#[test]
#[cfg(unix)]
fn on_hadoops_wire_the_account_outranks_the_shells_variable() {
    with_variable("USER", "stale", || {
        assert_eq!(default_user(Hadoop), account());
        assert_eq!(default_user(Native), "stale, unproven");
    });
}

#[test]
fn on_hadoops_wire_it_acts_for_hadoop_proxy_user() {
    with_variables(&[("HADOOP_USER_NAME", "oozie"), ("HADOOP_PROXY_USER", "bob")], || {
        assert_eq!(default_user(Hadoop), "bob (for whom oozie acts), unproven");
        assert_eq!(default_user(Native), "oozie, unproven");
        let server = Running::new(Server::builder());
        assert_admitted!(server, "carol, unproven", hadoop().user("carol"));
    });
}

#[test]
fn a_credential_acts_for_hadoop_proxy_user_or_is_refused() {
    with_variable("HADOOP_PROXY_USER", "bob", || {
        let server = Running::new(Server::builder().secure(mutual_tls()).allow_proxy_users(|_, _, _| true));
        let client = Client::builder().hadoop().secure(client_tls_as("alice.pem")).connect(&server).unwrap();
        assert_eq!(VaultProxy::new(client).whoami().unwrap(), "bob (for whom alice acts) by Certificate");

        let server = Running::new(Server::builder().secure(tokens(Integrity)));
        let client = Client::builder().hadoop().secure(token("alice", PASSWORD, Integrity)).connect(&server);
        assert_not_run(VaultProxy::new(client.unwrap()).whoami(), ErrorKind::Denied, "impersonate bob");
    });
}

fn assert_blank_is_refused(variable: &str, blank: &str) {
    with_variable(variable, blank, || {
        let connected = Client::builder().hadoop().connect("127.0.0.1:1").map_err(Into::into);
        assert_not_run(connected, ErrorKind::Unauthenticated, &format!("{variable} is blank"));
    });
}

#[test]
fn an_empty_hadoop_proxy_user_is_refused() {
    assert_blank_is_refused("HADOOP_PROXY_USER", "");
}

#[test]
fn a_blank_hadoop_user_name_is_refused() {
    assert_blank_is_refused("HADOOP_USER_NAME", " ");
}
