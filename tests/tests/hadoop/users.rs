//! Whom a real NameNode takes a caller for.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use rpc_sans_io::wire::hadoop::PREAMBLE;
use rpc_sans_io::wire::{Buffer, Framer, Hadoop, Hello, MAX_FRAME, Request};
use rpc_std::{Client, ErrorKind};
use trunkline_tests::hadoop::{Daemon, peer};

use crate::examples::{hdfs, paths, proxy};
use crate::namenode::{DeleteRequest, NameNodeProxy};
use crate::support::fails;

/// Opens a connection with these names, which our own client would not send, and gives the server's refusal.
fn refusal_of(address: &str, user: Option<&str>, real_user: Option<&str>) -> String {
    let (mut opening, framer) = (PREAMBLE.to_vec(), Framer { wire: Hadoop, limit: MAX_FRAME, tag: 0 });
    let hello = Request::Hello(Hello { user, real_user, ..Hello::default() });
    framer.write_request(&hello, &mut opening.writer(), |_| Ok(())).unwrap();
    let (mut socket, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket.write_all(&opening).unwrap();
    socket.read_to_end(&mut answer).expect("the server keeps the connection");
    String::from_utf8_lossy(&answer).into()
}

#[test]
#[ignore = "needs Java"]
fn no_blank_name_becomes_the_superuser() {
    let namenode = Daemon::start(&mut peer(&["namenode"]));
    let proxy = proxy(&namenode.address);
    for address in [&namenode.address, &proxy.address] {
        let nobody = Client::builder().hadoop().user("nobody").connect(address).unwrap();
        let delete = |client: Client| {
            let request = DeleteRequest { path: "/private".into(), recursive: true };
            NameNodeProxy::new(client).delete(request).unwrap_err()
        };
        assert!(delete(nobody.clone()).to_string().contains("Permission denied: user=nobody"));
        for blank in ["", " "] {
            assert_eq!(delete(nobody.with_proxy_user(blank)).kind(), ErrorKind::Denied);
            assert!(
                delete(nobody.with_user(blank)).to_string().contains("Permission denied: user=anonymous")
            );
        }
    }
    for user in [None, Some(""), Some(" ")] {
        assert!(refusal_of(&proxy.address, user, Some("nobody")).contains("impersonate a blank name"));
    }
    assert!(paths(&mut hdfs(&namenode.address, "ls /")).contains(&"/private".into()));
}

#[test]
#[ignore = "needs Java"]
fn the_default_user_is_the_one_that_hadoops_shell_has() {
    let namenode = Daemon::start(&mut peer(&["namenode"]));
    let account = String::from_utf8(Command::new("id").arg("-run").output().unwrap().stdout).unwrap();
    let as_account = format!("Permission denied: user={},", account.trim());
    let cases: [(&[(&str, &str)], &str); 4] = [
        (&[], &as_account),
        (&[("USER", "hdfs")], &as_account),
        (&[("HADOOP_USER_NAME", "alice")], "Permission denied: user=alice,"),
        (
            &[("HADOOP_USER_NAME", "hdfs"), ("HADOOP_PROXY_USER", "bob")],
            "hdfs is not allowed to impersonate bob",
        ),
    ];
    for (variables, refusal) in cases {
        let java = peer(&["shell", &namenode.address, "-mkdir", "/mine"]);
        for mut command in [java, hdfs(&namenode.address, "mkdir /mine")] {
            command.env_remove("USER").env_remove("HADOOP_USER_NAME").envs(variables.iter().copied());
            fails(&mut command, refusal);
        }
    }
}
