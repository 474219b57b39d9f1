//! The `hdfs`, `namenode` and `proxy` examples as programs, with each other.

use std::process::{Command, Stdio};

use trunkline_tests::hadoop::Daemon;

use crate::support::{NOWHERE, fails, succeeds};

/// An example that was built in the same profile as this test.
pub(crate) fn example(name: &str) -> Command {
    Command::new(
        std::path::Path::new(env!("CARGO_BIN_EXE_test-server")).with_file_name("examples").join(name),
    )
}

pub(crate) fn namenode() -> Daemon {
    Daemon::start(example("namenode").args(["--listen", "127.0.0.1:0"]))
}

pub(crate) fn proxy(upstream: &str) -> Daemon {
    Daemon::start(example("proxy").args(["--listen", "127.0.0.1:0", "--upstream", upstream]))
}

/// `hdfs` as alice, with arguments that spaces part.
pub(crate) fn hdfs(address: &str, args: &str) -> Command {
    let mut command = example("hdfs");
    command.env("HADOOP_USER_NAME", "alice").arg(address).args(args.split(' '));
    command
}

/// The paths in a listing by `hdfs` or by Hadoop's shell.
pub(crate) fn paths(listing: &mut Command) -> Vec<String> {
    succeeds(listing).lines().filter_map(|line| Some(line[line.find(" /")? + 1..].into())).collect()
}

/// Holds for a real NameNode too. `/tmp` must be there, and empty.
pub(crate) fn check_hdfs(address: &str) {
    let hdfs = |args| hdfs(address, args);
    fails(&mut hdfs("mkdir /tmp/a/b"), "not found: ");
    succeeds(&mut hdfs("mkdir -p /tmp/a/b //tmp/./世界😀/ /tmp/c"));
    succeeds(&mut hdfs("mv /tmp/c /tmp/d"));
    succeeds(&mut hdfs("mv /tmp/d /tmp/世界😀 /tmp/a"));
    let mut listed = paths(&mut hdfs("ls /tmp/ /tmp/a"));
    listed.sort();
    assert_eq!(listed, ["/tmp/a", "/tmp/a/b", "/tmp/a/d", "/tmp/a/世界😀"]);
    assert!(succeeds(&mut hdfs("ls /tmp")).starts_with("drwxr-xr-x alice supergroup "));

    fails(&mut hdfs("mv /tmp/a/b /tmp/a"), "already exists: ");
    fails(&mut hdfs("mv /tmp/a /tmp/a/b"), "/tmp/a/b/a");
    fails(&mut hdfs("mv /tmp/nope /tmp/x"), "not found: ");
    fails(&mut hdfs("mv /tmp/a /tmp/nope/x"), "not found: ");
    fails(&mut hdfs("mv /tmp/a/b /tmp/a/d /tmp/x"), "not a directory");
    fails(&mut hdfs("ls /tmp/nope"), "not found: /tmp/nope");
    fails(&mut hdfs("rm /tmp/nope"), "not found: /tmp/nope");
    fails(&mut hdfs("rm /tmp/a"), "not empty: ");
    fails(&mut hdfs("rm -r /"), "the root");
    fails(&mut hdfs("mkdir /tmp/../x"), "invalid path: ");
    fails(&mut hdfs("ls tmp"), "a path starts with /");
    succeeds(&mut hdfs("rm /tmp/a/b"));
    succeeds(&mut hdfs("rm -r /tmp/a"));
    assert_eq!(succeeds(&mut hdfs("ls /tmp")), "");
}

#[test]
#[ignore = "needs the examples to be built"]
fn hdfs_works_on_the_namenode_example_directly_and_through_the_proxy() {
    let namenode = namenode();
    succeeds(&mut hdfs(&namenode.address, "mkdir /tmp"));
    check_hdfs(&format!("hdfs://{}/", namenode.address));
    check_hdfs(&proxy(&namenode.address).address);
}

#[test]
#[ignore = "needs the examples to be built"]
fn a_listing_of_many_pages_is_whole_and_ends_quietly_on_a_closed_pipe() {
    let namenode = namenode();
    let made: Vec<_> = (0..2500).map(|index| format!("/{index:04}")).collect();
    succeeds(hdfs(&namenode.address, "mkdir").args(&made));
    assert_eq!(paths(&mut hdfs(&namenode.address, "ls /")), made);

    let mut unread =
        hdfs(&namenode.address, "ls /").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    unread.stdout = None;
    let output = unread.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
#[ignore = "needs the examples to be built"]
fn hdfs_shows_names_escaped() {
    let namenode = namenode();
    succeeds(hdfs(&namenode.address, "mkdir -p /a\x1b[2J\nb/c").env("HADOOP_USER_NAME", "e\x07ve"));
    let listing = succeeds(&mut hdfs(&namenode.address, "ls /"));
    assert!(listing.contains(r" e\u{7}ve ") && listing.ends_with("/a\\u{1b}[2J\\nb\n"), "{listing}");
    fails(&mut hdfs(&namenode.address, "rm /a\x1b[2J\nb"), r"/a\u{1b}[2J\nb");
}

#[test]
#[ignore = "needs the examples to be built"]
fn the_servers_stop_cleanly_on_sigterm_and_say_why_they_cannot_start() {
    let mut namenode = namenode();
    fails(example("namenode").args(["--listen", &namenode.address]), "in use");
    fails(example("proxy").args(["--upstream", "nowhere"]), "host:port");
    let mut test_server = Daemon::start(&mut Command::new(env!("CARGO_BIN_EXE_test-server")));
    for server in [&mut proxy(&namenode.address), &mut namenode, &mut test_server] {
        assert_eq!(server.stop().code(), Some(0));
    }
    fails(&mut hdfs(NOWHERE, "ls /"), "cannot connect");
}
