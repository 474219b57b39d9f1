//! What a proxy needs to be deployed: bounded connections, failover, fairness, security and metrics.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rpc_smol::security::tls::ClientTls;
use rpc_smol::{Outcome, Server};
use rpc_std::Client;
use trunkline_tests::hadoop::protocols::EchoProtocolProxy;
use trunkline_tests::hadoop::{Daemon, server};
use trunkline_tests::wait;

use crate::context::Watched;
use crate::environment::{credential_path, pem};
use crate::examples::{example, proxy};
use crate::forwarding::forwarding_to;
use crate::mock_namenode::{MockCluster, Role};
use crate::namenode::{DeleteRequest, FileInfoRequest, NameNodeProxy};
use crate::observers::exists;
use crate::support::{alice, bind, fails, lose_first_reply};

fn whoami(client: Client) -> String {
    EchoProtocolProxy::new(client).whoami(()).unwrap().message
}

fn proxy_with(upstream: &Server, args: &[&str]) -> Daemon {
    Daemon::start(example("proxy").args(["--upstream", &upstream.local_addr().to_string()]).args(args))
}

#[test]
fn a_stream_of_callers_does_not_pile_up_upstream_connections() {
    let upstream = bind(server());
    let proxy = bind(forwarding_to(upstream.local_addr()));
    (0..300).for_each(|_| _ = whoami(alice(proxy.local_addr())));
    wait::until("the unused ones are closed", || upstream.stats().connections <= 129);
}

#[test]
fn a_known_idempotent_call_outlasts_the_loss_of_its_upstream_connection_and_no_other_does() {
    let cluster = MockCluster::start(&[Role::Active]);
    let behind_a_cut = || bind(forwarding_to(lose_first_reply(cluster.addresses(), cluster.addresses())));
    let proxy = behind_a_cut();
    exists(&alice(proxy.local_addr()), "/");
    assert_eq!(cluster.calls(), "0 getFileInfo, 0 getFileInfo");

    let proxy = behind_a_cut();
    let lost = NameNodeProxy::new(alice(proxy.local_addr())).delete(DeleteRequest::default());
    assert_eq!((lost.unwrap_err().outcome(), cluster.calls().as_str()), (Outcome::Unknown, "0 delete"));
}

#[test]
#[ignore = "needs the examples to be built"]
fn the_proxy_closes_a_departed_callers_upstream_connection() {
    let upstream = bind(server());
    let proxy = proxy_with(&upstream, &[]);
    let stays = alice(&proxy.address);
    whoami(stays.clone());
    (0..20).for_each(|_| _ = whoami(alice(&proxy.address)));
    wait::until("one is left", || upstream.stats().connections == 1);
}

#[test]
#[ignore = "needs the examples to be built"]
fn the_proxy_passes_the_callers_address_and_lets_no_caller_forge_it() {
    let watched = Watched::start();
    let proxy = proxy(&watched.server.local_addr().to_string());
    let client = alice(&proxy.address).with_caller_context("clientIp:192.0.2.1,job 7,xclientId:00");
    let seen = watched.look(&client, None).caller_context.unwrap();
    let port =
        seen.strip_prefix("clientIp:127.0.0.1,clientPort:").and_then(|rest| rest.strip_suffix(",job 7"));
    assert!(port.is_some_and(|port| port.parse::<u16>().is_ok()), "{seen}");
}

#[test]
#[ignore = "needs the examples to be built"]
fn the_proxy_limits_the_calls_upstream_lets_a_light_user_pass_and_exports_metrics() {
    let cluster = MockCluster::start(&[Role::Frozen]);
    let metrics = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let proxy = proxy_with(&cluster.servers[0], &["--max-in-flight", "4", "--metrics", &metrics]);
    let has_metric = |line: &str| {
        let (mut http, mut page) = (TcpStream::connect(&metrics).unwrap(), String::new());
        http.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        http.read_to_string(&mut page).unwrap();
        page.lines().any(|found| found == line)
    };
    let start = |user| {
        let client = alice(&proxy.address).with_user(user).with_timeout(Duration::MAX).pipelined();
        move || NameNodeProxy::new(&client).get_file_info(FileInfoRequest::default())
    };
    let flood: Vec<_> = std::iter::repeat_with(start("heavy")).take(100).collect();
    wait::until("the flood waits", || !flood[0].is_ready() && has_metric("trunkline_proxy_waiting 96"));
    let light = start("light")();
    wait::until("the light user waits", || !light.is_ready() && has_metric("trunkline_proxy_waiting 97"));
    wait::until("four are upstream", || cluster.state().held.len() == 4);
    assert!(has_metric("trunkline_proxy_in_flight 4"));

    drop(cluster.state().held.pop());
    wait::until("one more is upstream", || cluster.state().held.len() == 4);
    assert_eq!(cluster.state().held[3].context().user().claimed_name(), Some("light"));
    cluster.state().roles[0] = Role::Active;
    cluster.state().held.clear();
}

#[test]
#[ignore = "needs the examples to be built"]
fn the_proxy_takes_a_public_address_only_with_authentication_and_passes_on_the_proven_user() {
    let upstream = bind(server());
    let address = upstream.local_addr().to_string();
    fails(
        example("proxy").args(["--listen", "0.0.0.0:0", "--upstream", &address]),
        "--allow-unauthenticated-remote",
    );

    let (chain, roots) = (credential_path("server.pem"), credential_path("root.pem"));
    let proxy = proxy_with(&upstream, &["--listen-tls", &chain, "--client-ca", &roots]);
    let tls = ClientTls::with_roots(pem("root.pem")).unwrap();
    let connect = |tls| Client::builder().hadoop().secure(tls).connect(&proxy.address).unwrap();
    assert_eq!(
        whoami(connect(tls.clone().certificate(pem("alice.pem"), pem("alice.pem")).unwrap())),
        "alice"
    );
    assert!(EchoProtocolProxy::new(connect(tls)).whoami(()).is_err());
}
