//! What several of these tests use.

use std::fmt::Display;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread;

use rpc_smol::{RemoteError, Server, ServerBuilder, service};
use rpc_std::Client;

pub(crate) const UNICODE: &str = "héllo 世界 😀 \0.";

/// An address at which nothing listens.
pub(crate) const NOWHERE: &str = "unix:no-such.sock";

/// A TCP address at which nothing listens.
pub(crate) const DEAD: &str = "127.0.0.1:1";

pub(crate) fn bind(server: ServerBuilder) -> Server {
    server.bind("127.0.0.1:0").unwrap()
}

/// A client on Hadoop's wire.
pub(crate) fn alice(servers: impl Display) -> Client {
    Client::builder().hadoop().user("alice").connect(servers).unwrap()
}

#[service(wires(writable))]
pub(crate) trait CounterProtocol {
    #[at_most_once]
    fn increment(&self) -> Result<i32, RemoteError>;
}

struct Counter(AtomicI32);

impl CounterProtocol for Counter {
    fn increment(&self) -> Result<i32, RemoteError> {
        Ok(self.0.fetch_add(1, SeqCst) + 1)
    }
}

pub(crate) fn counter() -> Server {
    bind(Server::builder().service(CounterProtocolService(Counter(AtomicI32::new(0)))))
}

/// A relay that cuts its first connection, to `first`, when the reply comes. Its second goes to `second`.
pub(crate) fn lose_first_reply(first: impl Display, second: impl Display) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, servers) = (listener.local_addr().unwrap(), [first.to_string(), second.to_string()]);
    thread::spawn(move || {
        for (server, is_cut) in servers.into_iter().zip([true, false]) {
            let (client, server) = (&listener.accept().unwrap().0, &TcpStream::connect(server).unwrap());
            thread::scope(|scope| {
                scope.spawn(|| (io::copy(&mut { client }, &mut { server }), server.shutdown(Shutdown::Both)));
                let _ = match is_cut {
                    true => { server }.read_exact(&mut [0]),
                    false => io::copy(&mut { server }, &mut { client }).map(drop),
                };
                let _ = client.shutdown(Shutdown::Both);
            });
        }
    });
    address
}

/// Runs a command that must succeed, and gives its stdout.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a command that must fail, with `cause` on its stderr.
#[track_caller]
pub(crate) fn fails(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{command:?}: {}: {stderr}", output.status);
    assert!(stderr.contains(cause), "{command:?}: {stderr}");
}
