//! A suspend, as a process sees one: its boot-time clock jumps ahead, and its monotonic clock does not.

use std::fs::File;
use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use rpc_smol::Server;
use rpc_std::{Client, ErrorKind, Outcome};
use rustix::thread::move_into_link_name_space;
use trunkline_tests::wait::until;

use crate::bank::{self, BankProxy};
use crate::child::{Child, alone};

/// A time namespace in which the machine has been up for an hour longer.
fn an_hour_later() -> File {
    let mut command = Command::new("unshare");
    command.args(["--time", "--boottime=3600", "--fork", "sh", "-c", "echo && cat"]);
    let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    holder.stdout.take().unwrap().read_exact(&mut [0]).expect("unshare cannot make a time namespace");
    let namespace = File::open(format!("/proc/{}/ns/time_for_children", holder.id())).unwrap();
    holder.wait().unwrap();
    namespace
}

/// Passes the next connection on to `server`. Gives the client's end, by which to cut it.
fn relay(listener: &TcpListener, server: &Server) -> TcpStream {
    let near = listener.accept().unwrap().0;
    let far = TcpStream::connect(server.local_addr().to_string()).unwrap();
    let copy = |socket: &TcpStream| socket.try_clone().unwrap();
    for (mut from, mut to) in [(copy(&near), copy(&far)), (far, copy(&near))] {
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
    }
    near
}

#[test]
#[ignore = "needs root, for a time namespace"]
fn an_at_most_once_call_is_not_sent_again_after_a_suspend_that_outlasts_the_retry_cache() {
    let _alone = alone();
    let later = an_hour_later();
    let (server, account) = bank::open(Server::builder());
    account.is_held.store(true, SeqCst);
    let [listener, control] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());

    // Only a process with one thread can change its time namespace.
    let child = Child::fork(|| {
        let mut parent = TcpStream::connect(control.local_addr().unwrap()).unwrap();
        parent.set_nonblocking(true).unwrap();
        let client = Client::connect(listener.local_addr().unwrap()).unwrap().with_timeout(Duration::MAX);
        let call = BankProxy::new(client.pipelined()).deposit(1);
        until("the call has run", || !call.is_ready() && parent.read(&mut [0]).is_ok());
        move_into_link_name_space(later.as_fd(), None).unwrap();
        parent.shutdown(Shutdown::Write).unwrap();
        let error = call.wait().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::ConnectionLost, Outcome::Unknown), "{error}");
    });

    let (mut to_child, connection) = (control.accept().unwrap().0, relay(&listener, &server));
    until("the call has run", || account.total.load(SeqCst) == 1);
    to_child.shutdown(Shutdown::Write).unwrap();
    to_child.read_to_end(&mut Vec::new()).unwrap();
    // It fails only if the client has given the silent connection up by itself.
    let _ = connection.shutdown(Shutdown::Both);
    account.is_held.store(false, SeqCst);
    child.succeeds();
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "the client has connected again, to send a copy");
}
