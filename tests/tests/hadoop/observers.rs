//! A real cluster that has an observer NameNode.

use rpc_std::Client;
use trunkline_tests::hadoop::{Daemon, peer};

use crate::namenode::*;
use crate::support::alice;

pub(crate) fn make(client: &Client, path: &str) {
    let request =
        MkdirsRequest { path: path.into(), permission: Permission { mode: 0o755 }, create_parent: false };
    assert!(NameNodeProxy::new(client).mkdirs(request).unwrap().result);
}

pub(crate) fn exists(client: &Client, path: &str) -> bool {
    NameNodeProxy::new(client).get_file_info(FileInfoRequest { path: path.into() }).unwrap().status.is_some()
}

#[test]
#[ignore = "needs Java"]
fn no_read_is_answered_by_an_observer_unless_it_was_given_a_state_id() {
    let mut cluster = Daemon::start(&mut peer(&["namenode", "--observer"]));
    let servers = cluster.address.clone();
    let [standby, observer, active] = *servers.split(',').collect::<Vec<_>>() else { panic!("{servers}") };

    // The reader meets the standby first and the observer next.
    make(&alice(&servers), "/tmp/first");
    let reader = alice(&servers);
    assert!(exists(&reader, "/tmp/first"));
    assert!(!exists(&alice(observer).with_state_id(0), "/tmp/first"), "the observer must lag");

    // The NameNode that the reader has settled on becomes an observer.
    assert_eq!(cluster.ask("demote"), "active 0");
    make(&alice(standby), "/tmp/second");
    assert!(exists(&reader, "/tmp/second"));
    assert!(!exists(&alice(active).with_state_id(0), "/tmp/second"), "the new observer must lag");
}
