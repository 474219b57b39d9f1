//! Replacing the certificates and roots of a running client or server.

use std::net::TcpStream;
use std::sync::mpsc;

use rpc_smol::security::tls::ClientTls;
use rpc_smol::{ErrorKind, Outcome, Reply, Server};
use trunkline_tests::wait::until;

use crate::environment::pem;
use crate::fixture::*;

#[test]
fn new_connections_get_the_servers_new_certificate_and_open_ones_go_on() {
    for wire in WIRES {
        let tls = mutual_tls();
        let running = Running::new(Server::builder().secure(tls.clone()));
        let client = rpc_std::Client::builder().wire(wire).secure(client_tls_as("alice.pem"));
        let early = VaultProxy::new(client.connect(&running).unwrap());
        early.whoami().unwrap();

        tls.replace(next_mutual_tls()).unwrap();
        assert_eq!(early.whoami().unwrap(), "alice by Certificate");
        assert_admitted!(running, "bob by Certificate", wire(wire).secure(next_client_tls_as("bob.pem")));
        assert_turned_away!(running, Unauthenticated, "trusted root", wire(wire).secure(client_tls()));
        let of_old_root = next_client_tls_as("alice.pem");
        assert_turned_away!(running, Unauthenticated, "UnknownCA", wire(wire).secure(of_old_root.clone()));
    }
}

#[test]
fn a_running_client_follows_its_server_to_another_root() {
    for wire in WIRES {
        with_both_clients!(|builder, wait| {
            let (servers, clients) = (mutual_tls(), client_tls_as("alice.pem"));
            let running = Running::new(Server::builder().secure(servers.clone()));
            let vault =
                VaultProxy::new(builder().wire(wire).secure(clients.clone()).connect(&running).unwrap());
            assert_eq!(wait(vault.whoami()).unwrap(), "alice by Certificate");

            servers.replace(next_mutual_tls()).unwrap();
            assert_eq!(running.server.close_connections(|_| true), 1);
            assert_eq!(wait(vault.whoami()).unwrap_err().kind(), ErrorKind::Unauthenticated);
            assert_eq!(running.calls(), 1);

            clients.replace(next_client_tls_as("bob.pem")).unwrap();
            assert_eq!(wait(vault.whoami()).unwrap(), "bob by Certificate");
        });
    }
}

#[rpc_smol::service]
trait Bank {
    #[at_most_once]
    #[deferred]
    fn pay(&self) -> Result<(), ()>;
}

impl Bank for mpsc::Sender<Reply<(), ()>> {
    fn pay(&self, reply: Reply<(), ()>) {
        self.send(reply).unwrap();
    }
}

#[test]
fn an_at_most_once_call_does_not_run_again_under_a_new_certificate() {
    let (clients, (bank, payments)) = (client_tls_as("alice.pem"), mpsc::channel());
    let server =
        Server::builder().secure(mutual_tls()).service(BankService(bank)).bind("127.0.0.1:0").unwrap();
    let client = rpc_std::Client::builder().secure(clients.clone()).connect(server.local_addr()).unwrap();
    let paying = std::thread::spawn(move || BankProxy::new(client).pay());
    let _first = payments.recv().unwrap();
    clients.replace(client_tls_as("workload.pem")).unwrap();
    server.close_connections(|_| true);
    assert_eq!(paying.join().unwrap().unwrap_err().outcome(), Outcome::Unknown);
    assert!(payments.try_recv().is_err(), "it ran twice");
}

#[test]
fn a_bad_replacement_is_refused_and_the_old_settings_keep_serving() {
    let (servers, clients) = (mutual_tls(), client_tls_as("alice.pem"));
    let running = Running::new(Server::builder().secure(servers.clone()));
    let mutual = |file| server_tls_as(file).require_client_certificate(pem("root.pem")).unwrap();
    for (refusal, cause) in [
        (servers.replace(mutual("expired.pem")), "expired at 2021-01-01"),
        (servers.replace(mutual("future.pem")), "not valid until 2119-01-01"),
        (servers.replace(server_tls()), "client certificates on or off"),
        (server_tls().replace(mutual_tls()), "client certificates on or off"),
        (clients.replace(client_tls_as("expired.pem")), "expired at 2021-01-01"),
        (clients.replace(client_tls()), "add or remove the client's certificate"),
        (client_tls().replace(client_tls_as("alice.pem")), "add or remove the client's certificate"),
    ] {
        let refusal = refusal.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    servers.replace(servers.clone()).unwrap();
    assert_admitted!(running, "alice by Certificate", secure(clients.clone()));
}

#[test]
fn settings_that_are_made_from_a_clone_are_their_own() {
    let running = Running::new(Server::builder().secure(mutual_tls()));
    let base = client_tls();
    let [alice, workload] =
        ["alice.pem", "workload.pem"].map(|file| base.clone().certificate(pem(file), pem(file)).unwrap());
    base.replace(ClientTls::with_roots(pem("other-root.pem")).unwrap()).unwrap();
    assert_admitted!(running, "alice by Certificate", secure(alice.clone()));
    assert_admitted!(running, "spiffe://example.com/worker by Certificate", secure(workload.clone()));
}

#[test]
fn a_client_that_delays_its_handshake_does_not_outlast_the_old_root() {
    let tls = mutual_tls();
    let running = Running::new(Server::builder().secure(tls.clone()));
    let early = TcpStream::connect(running.to_string()).unwrap();
    until("it is accepted", || running.server.stats().connections == 1);

    tls.replace(server_tls().require_client_certificate(pem("next-root.pem")).unwrap()).unwrap();
    assert_eq!(running.server.close_connections(|who| who.user.proven_name() == Some("alice")), 0);

    let client = rpc_std::Client::builder().secure(client_tls_as("alice.pem")).max_retries(0);
    let vault = VaultProxy::new(client.dial(move |_| early.try_clone()).connect(&running).unwrap());
    assert_not_run(vault.whoami(), ErrorKind::Closing, "chose to close it");
    assert_eq!(running.calls(), 0);
}
