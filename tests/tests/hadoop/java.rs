//! Real Hadoop at the other end.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rpc_smol::method::Method;
use rpc_std::{Client, Error, ErrorKind, RemoteError, service};
use trunkline_tests::hadoop::protocols::{ClientProtocolProxy, Delay, Phrase, Sum, Terms};
use trunkline_tests::hadoop::{Daemon, peer};
use trunkline_tests::wait;

use crate::examples::{check_hdfs, hdfs, namenode, paths, proxy};
use crate::namenode::*;
use crate::site::Site;
use crate::support::{DEAD, alice, counter, fails, lose_first_reply, succeeds};
use crate::versions::{PROTOBUF, check_signatures, signatures};

fn run_suite(address: &str, suite: &str) {
    let report = succeeds(&mut peer(&["client", address, suite]));
    assert!(report.ends_with(" passed, 0 failed\n"), "{report}");
    print!("Java's {suite} suite: {report}");
}

fn shell(address: &str, args: &str) -> Command {
    let mut command = peer(&["shell", address]);
    command.env("HADOOP_USER_NAME", "alice").args(args.split(' '));
    command
}

#[test]
#[ignore = "needs Java"]
fn javas_full_suite_passes_against_test_server() {
    run_suite(&Daemon::start(&mut Command::new(env!("CARGO_BIN_EXE_test-server"))).address, "full");
}

#[test]
#[ignore = "needs Java"]
fn javas_full_suite_passes_through_the_proxy_to_javas_server() {
    let server = Daemon::start(&mut peer(&["server"]));
    run_suite(&proxy(&server.address).address, "full");
}

#[test]
#[ignore = "needs Java"]
fn javas_retry_is_answered_from_the_retry_cache_even_through_another_proxy() {
    let server = counter();
    run_suite(&lose_first_reply(server.local_addr(), server.local_addr()).to_string(), "retry");

    let server = counter();
    let [first, second] = [(); 2].map(|()| proxy(&server.local_addr().to_string()));
    run_suite(&lose_first_reply(&first.address, &second.address).to_string(), "retry");
}

#[test]
#[ignore = "needs Java"]
fn both_clients_get_every_type_error_and_signature_from_javas_server() {
    let server = Daemon::start(&mut peer(&["server"]));
    crate::types::check_with_both_clients(&server.address);
    let client = alice(&server.address);
    client.wait_for(Duration::from_secs(20)).unwrap();
    check_signatures(&client);
    let error = ClientProtocolProxy::new(&client).echo(Some(&"x".repeat(21_845))).unwrap_err();
    assert!(error.to_string().contains("Java may have cut"), "{error}");

    let (version, fingerprints) = &signatures(&client, "EchoProtocol", PROTOBUF).unwrap()[0];
    use named_methods::{Add, Echo, Sleep};
    let ours = [Add::INFO, Echo::INFO, Sleep::INFO].map(|method| method.java.unwrap().fingerprint);
    assert!(*version == 1 && ours.iter().all(|ours| fingerprints.contains(ours)));

    let error = ClientProtocolProxy::new(Client::connect(&server.address).unwrap()).add(5, 6).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WrongPeer, "{error}");
    assert!(error.to_string().contains("speaks only Hadoop IPC"), "{error}");
}

#[derive(prost::Message)]
struct Empty {}

/// Its messages have the names of Java's classes, on which a protobuf method's fingerprint depends.
#[service(name = "EchoProtocol", wires(protobuf), java_messages = "Protos")]
trait Named {
    fn echo(&self, request: Phrase) -> Result<Phrase, RemoteError>;
    fn add(&self, request: Terms) -> Result<Sum, RemoteError>;
    fn sleep(&self, request: Delay) -> Result<Empty, RemoteError>;
}

/// `/tmp` must be empty, or not there.
fn check_shell(address: &str) {
    let shell = |args| shell(address, args);
    succeeds(&mut shell("-mkdir -p /tmp/a/b/c /tmp/d /tmp/世界"));
    succeeds(&mut shell("-mv /tmp/d /tmp/世界 /tmp/a"));
    succeeds(&mut shell("-mv /tmp/a/b /tmp/e"));
    let mut listed = paths(&mut shell("-ls -R /tmp"));
    listed.sort();
    assert_eq!(listed, ["/tmp/a", "/tmp/a/d", "/tmp/a/世界", "/tmp/e", "/tmp/e/c"]);
    assert_eq!(succeeds(&mut shell("-rm -r /tmp/a /tmp/e")), "Deleted /tmp/a\nDeleted /tmp/e\n");
    fails(&mut shell("-ls /tmp/a"), "No such file or directory");
}

fn big() -> Vec<String> {
    (0..2500).map(|index| format!("/big/entry-{index:04}")).collect()
}

#[test]
#[ignore = "needs Java"]
fn hadoops_shell_works_on_the_namenode_example() {
    let namenode = namenode();
    check_shell(&namenode.address);
    succeeds(hdfs(&namenode.address, "mkdir -p").args(big()));
    assert_eq!(paths(&mut shell(&namenode.address, "-ls /big")), big());
}

#[test]
#[ignore = "needs Java"]
fn hdfs_works_on_a_real_namenode_and_hadoops_shell_does_through_the_proxy() {
    let namenode = Daemon::start(&mut peer(&["namenode"]));
    let address = &namenode.address;
    assert_eq!(paths(&mut hdfs(&format!("hdfs://{address}"), "ls /big")), big());
    check_hdfs(address);
    fails(&mut hdfs(address, "ls /private"), "denied: Permission denied: user=alice");
    fails(hdfs(address, "mkdir /mine").env("HADOOP_USER_NAME", ""), "HADOOP_USER_NAME is blank");

    let calls = NameNodeProxy::new(alice(address));
    let make = |path: &str| calls.mkdirs(MkdirsRequest { path: path.into(), ..Default::default() });
    assert!(matches!(make("/tmp/no/parent"), Err(Error::Application(FsError::NotFound(_)))));
    assert!(matches!(make("/private/mine"), Err(Error::Application(FsError::Denied(_)))));

    let proxy = proxy(address);
    check_shell(&proxy.address);
    assert_eq!(paths(&mut shell(&proxy.address, "-ls /big")), big());
    fails(&mut shell(&proxy.address, "-mkdir /denied"), "Permission denied: user=alice");
}

/// A second rename or delete of the same path would fail, so each must run once.
fn make_move_and_remove(calls: &NameNodeProxy<Client>, path: String) {
    let (permission, moved) = (Permission { mode: 0o755 }, format!("{path}-moved"));
    assert!(
        calls.mkdirs(MkdirsRequest { path: path.clone(), permission, create_parent: false }).unwrap().result
    );
    calls.rename2(Rename2Request { from: path, to: moved.clone(), overwrite: false }).unwrap();
    assert!(calls.delete(DeleteRequest { path: moved, recursive: false }).unwrap().result);
}

#[test]
#[ignore = "needs Java"]
fn no_call_fails_while_an_ha_cluster_changes_its_active_namenode() {
    let mut cluster = Daemon::start(&mut peer(&["namenode", "--ha"]));
    let (both, proxy) = (cluster.address.clone(), proxy(&cluster.address));
    let client = Client::builder().hadoop().user("alice").shared_retry_cache(Duration::from_secs(600));
    let calls = NameNodeProxy::new(client.connect(&both).unwrap());
    let site = Site::nameservice(&format!("{DEAD},{both}"));
    let (rounds, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        while !is_over.load(SeqCst) {
            make_move_and_remove(&calls, format!("/tmp/{}", rounds.fetch_add(1, SeqCst)));
        }
    };
    let mut steer = || {
        for active in [1, 0, 1] {
            assert_eq!(cluster.ask("failover"), format!("active {active}"));
            let goal = rounds.load(SeqCst) + 50;
            wait::until("calls go on", || rounds.load(SeqCst) > goal);
            assert_eq!(paths(hdfs("hdfs://prod-ns", "ls /big").env("HADOOP_CONF_DIR", site.path())), big());
            assert_eq!(paths(&mut hdfs(&proxy.address, "ls /")), ["/big", "/private", "/tmp"]);
        }
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(work)));
        let steered = scope.spawn(&mut steer).join();
        is_over.store(true, SeqCst);
        steered.unwrap();
    });
    assert_eq!(succeeds(&mut hdfs(&both, "ls /tmp")), "");
    fails(&mut hdfs(both.split(',').next().unwrap(), "ls /"), "standby");
    println!("{} calls across 3 failovers", 3 * rounds.into_inner());
}
