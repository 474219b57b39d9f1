//! One real cluster, used only through its configuration: three NameNodes and a ResourceManager in one JVM.

use std::net::TcpListener;
use std::time::Duration;

use rpc_std::builtin::{MetaInfoProxy, SignatureRequest};
use trunkline_tests::hadoop::{Daemon, peer};

use crate::examples::{example, hdfs, paths};
use crate::namenode::{FileInfoRequest, NameNodeProxy};
use crate::observers::{exists, make};
use crate::site::{PROVIDER_KEY, Site, provider};
use crate::support::{DEAD, alice, fails, succeeds};

#[test]
#[ignore = "needs Java"]
fn a_real_cluster_is_joined_by_its_configuration() {
    let mut cluster = Daemon::start(&mut peer(&["namenode", "--observer"]));
    let yarn = cluster.ask("yarn");
    let (manager, admin) = yarn.split_once(',').unwrap();
    let site = Site::nameservice(&format!("{DEAD},{}", cluster.address))
        .with_resource_managers("address", DEAD, manager)
        .with_resource_managers("admin.address", DEAD, admin);

    check_generated_client(&site);
    check_command(&site, &cluster.address);
    check_frozen_namenode(&cluster.address);
    let site = site.with(PROVIDER_KEY, provider("ObserverReadProxyProvider"));
    check_observer_reads(&site, &mut cluster);
    check_proxy(&site, &mut cluster);
}

/// A program that is built beside the examples, run as alice on `site`.
fn program(name: &str, site: &Site) -> std::process::Command {
    let mut command = example(&format!("../{name}"));
    command.env("HADOOP_CONF_DIR", site.path()).env("HADOOP_USER_NAME", "alice");
    command
}

fn check_generated_client(site: &Site) {
    let report = succeeds(&mut program("generated", site));
    let counts: Vec<_> = report.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(counts, ["111", "35"], "{report}");
}

fn check_command(site: &Site, servers: &str) {
    let trunkline = |words: &[&str]| {
        let mut command = program("trunkline", site);
        command
            .args(words)
            .args(["--descriptors", concat!(env!("CARGO_MANIFEST_DIR"), "/hadoop/target/hadoop.binpb")]);
        command
    };
    let states = |address, user| {
        let printed = succeeds(&mut trunkline(&["ha-state", address, "--user", user]));
        printed.lines().filter_map(|line| line.split(' ').nth(1)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(states("hdfs://prod-ns", "alice"), "unknown: standby observer active");
    assert_eq!(states("yarn://", "hdfs"), "unknown: active");

    assert!(
        succeeds(&mut trunkline(&["list", "hdfs://"])).contains("[read-only] getFileInfo { src: string }")
    );
    let status = succeeds(&mut trunkline(&["call", "hdfs://prod-ns", "getFileInfo", r#"{"src": "/big"}"#]));
    assert!(
        status.contains(r#""fileType":"IS_DIR""#) && status.contains(r#""childrenNum":2500"#),
        "{status}"
    );
    let denied = ["call", "hdfs://", "getFileInfo", r#"{"src": "/private/a"}"#];
    fails(&mut trunkline(&denied), r#"{"class":"org.apache.hadoop.security.AccessControlException""#);
    assert_eq!(succeeds(&mut trunkline(&["call", "yarn://", "getApplications"])), "{}\n");

    // What `ping` and `wait_for` ask must not throw, or the daemon logs a stack trace each time.
    MetaInfoProxy::new(alice(servers)).get_protocol_signature(SignatureRequest::probe()).unwrap();
}

fn check_frozen_namenode(servers: &str) {
    // It takes connections, and never reads or answers.
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::nameservice(&format!("{DEAD},{},{servers}", frozen.local_addr().unwrap()));
    let listed = paths(hdfs("hdfs://prod-ns", "ls /").env("HADOOP_CONF_DIR", site.path()));
    assert_eq!(listed, ["/big", "/private", "/tmp"]);
}

/// The place in the cluster's list of the NameNode that ran the last call on `path`.
fn served_by(cluster: &mut Daemon, path: &str) -> Option<usize> {
    let entry = cluster.ask(&format!("audit {path}"));
    cluster.address.split(',').position(|server| entry.split(' ').next() == Some(server))
}

/// The observer reads edits only when it is told to.
fn check_observer_reads(site: &Site, cluster: &mut Daemon) {
    let client = site.connect("hdfs://prod-ns").unwrap();
    make(&client, "/tmp/first");
    let mut read_after_catching_up = |path: &str| {
        let read =
            NameNodeProxy::new(client.pipelined()).get_file_info(FileInfoRequest { path: path.into() });
        while !read.is_ready() {
            cluster.ask("catch-up");
        }
        (read.wait().unwrap().status.is_some(), served_by(cluster, path))
    };
    assert_eq!(read_after_catching_up("/tmp/first"), (true, Some(1)));
    for round in 0..3 {
        let path = format!("/tmp/own-{round}");
        make(&client, &path);
        assert_eq!(read_after_catching_up(&path), (true, Some(1)));
    }

    // Another client's write may be missed, which shows that the observer lags. The client's own is not.
    make(&alice(&cluster.address), "/tmp/other");
    assert!(!exists(&client, "/tmp/other"));
    make(&client, "/tmp/own");
    assert!(exists(&client.with_timeout(Duration::from_secs(4)), "/tmp/own"));
    assert_eq!(served_by(cluster, "/tmp/own"), Some(2));
}

fn check_proxy(site: &Site, cluster: &mut Daemon) {
    let proxy = Daemon::start(
        example("proxy").args(["--upstream", "hdfs://prod-ns"]).env("HADOOP_CONF_DIR", site.path()),
    );
    let client = alice(&proxy.address).with_caller_context("job");
    assert!(exists(&client, "/tmp/own"));
    let entry = cluster.ask("audit /tmp/own");
    assert!(entry.contains(" clientIp:127.0.0.1,clientPort:") && entry.ends_with(",job"), "{entry}");

    // The active NameNode stops under load, and the standby takes over.
    std::thread::scope(|scope| {
        let steering = scope.spawn(|| [cluster.ask("stop 2"), cluster.ask("activate 0")]);
        while !steering.is_finished() {
            assert!(exists(&client, "/tmp/own"));
        }
    });
    assert!(exists(&client, "/tmp/own"));
    assert_eq!(served_by(cluster, "/tmp/own"), Some(0));
}
