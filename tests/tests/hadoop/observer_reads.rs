//! Which server gets a read, and with what state id. `cluster.rs` does the same with real NameNodes.

use std::time::Duration;

use rpc_std::{Client, Error};
use trunkline_tests::wait;

use crate::commands::{CLIENT, call};
use crate::mock_namenode::MockCluster;
use crate::mock_namenode::Role::*;
use crate::namenode::{FileInfoRequest, FsError, NameNodeProxy};
use crate::observers::{exists as read, make};
use crate::site::{PROVIDER_KEY, Site, provider};
use crate::support::DEAD;

fn reader(servers: String) -> Client {
    Client::builder().hadoop().observer_reads(true).connect(servers).unwrap()
}

#[test]
fn reads_go_to_an_observer_after_one_msync_and_carry_the_last_writes_state_id() {
    let cluster = MockCluster::start(&[Active, Standby, Observer]);
    let client = reader(cluster.addresses());
    read(&client, "/");
    assert_eq!(cluster.calls(), "0 msync, 1 getHAServiceState, 2 getHAServiceState, 2 getFileInfo@7");
    make(&client, "/a");
    read(&client, "/a");
    read(&client.with_state_id(99), "/a");
    assert_eq!(cluster.calls(), "0 mkdirs, 2 getFileInfo@8, 2 getFileInfo@99");
}

#[test]
fn a_read_for_which_an_observer_would_not_catch_up_goes_to_the_active_namenode() {
    let cluster = MockCluster::start(&[Observer, Active]);
    call(&reader(cluster.addresses()), CLIENT, "getQuotaUsage").unwrap();
    assert_eq!(cluster.calls(), "0 msync, 1 msync, 1 getQuotaUsage");
}

#[test]
fn the_provider_turns_them_on_with_its_msync_period_and_the_builder_turns_them_off() {
    let cluster = MockCluster::start(&[Active, Observer]);
    let site = Site::nameservice(&cluster.addresses())
        .with(PROVIDER_KEY, provider("ObserverReadProxyProvider"))
        .with("dfs.client.failover.observer.auto-msync-period.prod-ns", "0ms");
    let client = site.connect("hdfs://prod-ns").unwrap();
    read(&client, "/");
    cluster.calls();
    cluster.state().state_id = Some(20);
    read(&client, "/");
    assert_eq!(cluster.calls(), "0 msync, 1 getFileInfo@20");

    read(
        &Client::builder().observer_reads(false).hadoop_conf_dir(site.path()).connect("hdfs://").unwrap(),
        "/",
    );
    assert_eq!(cluster.calls(), "0 getFileInfo");
}

#[test]
fn without_an_observer_or_state_ids_reads_go_to_the_active_namenode_and_the_search_is_not_repeated() {
    let cluster = MockCluster::start(&[Active, Standby]);
    let client = reader(format!("{},{DEAD}", cluster.addresses()));
    (0..2).for_each(|_| _ = read(&client, "/"));
    assert_eq!(cluster.calls(), "0 msync, 1 getHAServiceState, 0 getFileInfo, 0 getFileInfo");

    let cluster = MockCluster::start(&[Active, Observer]);
    cluster.state().state_id = None;
    read(&reader(cluster.addresses()), "/");
    assert_eq!(cluster.calls(), "0 msync, 0 getFileInfo");
}

#[test]
fn a_read_leaves_a_failed_observer_for_the_next_and_then_for_the_active_namenode() {
    let cluster = MockCluster::start(&[Active, Observer, Observer]);
    let client = reader(cluster.addresses());
    read(&client, "/");
    cluster.calls();
    cluster.state().roles[1] = Throwing("org.apache.hadoop.ipc.RetriableException");
    read(&client, "/");
    assert_eq!(cluster.calls(), "1 getFileInfo@7, 2 getHAServiceState, 2 getFileInfo@7");
    cluster.state().roles[2] = Standby;
    (0..2).for_each(|_| _ = read(&client, "/"));
    assert_eq!(cluster.calls(), "2 getFileInfo@7, 0 getFileInfo, 0 getFileInfo");
}

#[test]
fn an_observers_exception_is_the_result_unless_it_asks_for_the_active_namenode() {
    let cluster = MockCluster::start(&[Active, Throwing("java.io.FileNotFoundException")]);
    let client = reader(cluster.addresses());
    let ended = NameNodeProxy::new(&client).get_file_info(FileInfoRequest::default());
    assert!(matches!(ended, Err(Error::Application(FsError::NotFound(_)))));
    cluster.calls();
    cluster.state().roles[1] = Throwing("org.apache.hadoop.ipc.ObserverRetryOnActiveException");
    (0..2).for_each(|_| _ = read(&client, "/"));
    assert_eq!(cluster.calls(), "1 getFileInfo@7, 0 getFileInfo, 1 getFileInfo@7, 0 getFileInfo");
}

#[test]
fn a_lagging_or_frozen_observer_leaves_the_read_time_for_the_active_namenode() {
    for role in [Lagging, Frozen] {
        let cluster = MockCluster::start(&[Active, role]);
        read(&reader(cluster.addresses()).with_timeout(Duration::from_secs(3)), "/");
        assert!(cluster.calls().ends_with(", 0 getFileInfo"));
    }
}

#[test]
fn a_cancelled_read_takes_no_further_step() {
    let cluster = MockCluster::start(&[Active, Lagging]);
    let client = reader(cluster.addresses());
    let pending = NameNodeProxy::new(client.pipelined()).get_file_info(FileInfoRequest::default());
    wait::until("the observer has the read", || !pending.is_ready() && cluster.state().held.len() == 1);
    drop(pending);
    cluster.calls();
    make(&client, "/a");
    assert_eq!((cluster.calls().as_str(), client.stats().calls), ("0 mkdirs", 0));
}
