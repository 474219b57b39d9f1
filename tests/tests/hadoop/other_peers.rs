//! Older releases of Hadoop, and a client that is not Hadoop's.

use std::process::Command;
use std::time::Duration;

use trunkline_tests::hadoop::Daemon;

use crate::examples::{check_hdfs, example, namenode, proxy};
use crate::support::{alice, succeeds};

/// Calls that release's NameNode, and has its shell call the `namenode` example and, by proxy, its own NameNode.
fn check_release(version: &str) {
    let mut peer =
        Daemon::start(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/hadoop/older/run")).arg(version));
    alice(&peer.address).wait_for(Duration::from_secs(20)).unwrap();
    check_hdfs(&peer.address);
    for server in [namenode(), proxy(&peer.address)] {
        let mut shell = |args: &str| peer.ask(&format!("-fs hdfs://{} {args}", server.address));
        assert_eq!(shell("-mkdir -p /tmp/a/世界"), "0 ");
        assert_eq!(shell("-mv /tmp/a /tmp/b"), "0 ");
        assert_eq!(shell("-ls -C -R /tmp"), "0 /tmp/b\t/tmp/b/世界\t");
        assert_eq!(shell("-rm -r /tmp/b"), "0 Deleted /tmp/b\t");
        assert_eq!(shell("-test -e /tmp/b"), "1 ");
    }
}

#[test]
#[ignore = "needs Java"]
fn hadoop_2_10_works_as_a_server_and_as_a_client() {
    check_release("2.10.2");
}

#[test]
#[ignore = "needs Java"]
fn hadoop_3_3_works_as_a_server_and_as_a_client() {
    check_release("3.3.6");
}

#[test]
#[ignore = "needs tests/hadoop/clients to be built"]
fn hdfs_native_works_on_the_namenode_example_directly_and_through_the_proxy() {
    let namenode = namenode();
    for address in [&namenode.address, &proxy(&namenode.address).address] {
        succeeds(example("../independent").arg(address).env("HADOOP_USER_NAME", "alice"));
    }
}
