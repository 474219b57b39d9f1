//! One real cluster, used only through its configuration: three NameNodes and a ResourceManager in one JVM.

use trunkline_tests::hadoop::{Daemon, peer};

use crate::examples::example;
use crate::site::Site;
use crate::support::{DEAD, succeeds};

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
