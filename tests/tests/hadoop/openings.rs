//! Peers that speak something else.

use std::io::{self, Read, Write};
use std::net::TcpListener;

use rpc_std::{Client, ErrorKind, Outcome};
use trunkline_tests::hadoop::protocols::ClientProtocolProxy;
use trunkline_tests::hadoop::server;

use crate::frames::{Capture, connect, read_response};
use crate::support::{alice, bind};

/// All that the server says to `opening` before it closes.
fn answer_to(opening: &[u8]) -> Vec<u8> {
    let server = bind(server());
    let (mut socket, mut answer) = (connect(&server), Vec::new());
    socket.write_all(opening).unwrap();
    socket.read_to_end(&mut answer).unwrap();
    assert_eq!(ClientProtocolProxy::new(alice(server.local_addr())).add(5, 6), Ok(11));
    answer
}

fn javas_answer(capture: &str) -> Vec<u8> {
    Capture::load(capture).responses().next().unwrap().to_vec()
}

#[test]
fn an_http_request_is_told_that_this_is_the_wrong_port() {
    let answer = String::from_utf8(answer_to(b"GET /jmx HTTP/1.1\r\nHost: localhost\r\n\r\n")).unwrap();
    let (head, text) = answer.split_once("\r\n\r\n").unwrap();
    assert!(javas_answer("http-get").starts_with(head.as_bytes()), "{head}");
    assert!(text.contains("Hadoop IPC port"), "{text}");
}

#[test]
fn an_older_client_is_refused_in_the_layout_that_it_reads() {
    assert_eq!(answer_to(b"hrpc\x08\0\0"), javas_answer("wrong-ipc-version-8"));
    assert!(
        answer_to(b"hrpc\x02\0\0").starts_with(b"\0\0\0\0\x01\0\0\0\x29org.apache.hadoop.ipc.RPC$Version")
    );
    assert_eq!(answer_to(b"hrpc\x01\0\0"), b"");
}

#[test]
fn any_other_opening_is_a_fatal_version_mismatch() {
    let javas = read_response(&mut &javas_answer("wrong-ipc-version-10")[..]);
    for opening in [&b"hrpc\x0a\0\0"[..], b"POST / HTTP/1.1\r\n\r\n", b"SSH-2.0-OpenSSH\r\n"] {
        assert_eq!(read_response(&mut &answer_to(opening)[..]), javas);
    }
}

/// Checks what a client says of a server that answers its opening with `answer`.
fn assert_wrong_peer(client: impl FnOnce(String) -> Client, answer: Vec<u8>, cause: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = client(listener.local_addr().unwrap().to_string());
    std::thread::spawn(move || {
        let mut socket = listener.accept()?.0;
        socket.read_exact(&mut [0; 7])?;
        socket.write_all(&answer)?;
        io::copy(&mut socket, &mut io::sink())
    });
    let error = ClientProtocolProxy::new(client).add(5, 6).unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::WrongPeer, Outcome::NotRun), "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

fn native(address: String) -> Client {
    Client::connect(address).unwrap()
}

#[test]
fn a_client_at_an_http_port_says_so() {
    let answer = b"HTTP/1.1 400 Illegal character CNTL=0x0\r\nContent-Length: 0\r\n\r\n";
    assert_wrong_peer(alice, answer.into(), "an HTTP port");
    assert_wrong_peer(native, answer.into(), "an HTTP port");
}

#[test]
fn a_native_client_at_a_hadoop_server_says_so() {
    assert_wrong_peer(native, javas_answer("wrong-ipc-version-10"), "speaks only Hadoop IPC");
}

#[test]
fn a_client_at_another_version_of_hadoop_says_so() {
    assert_wrong_peer(alice, javas_answer("wrong-ipc-version-8"), "version other than 9");
    assert_wrong_peer(alice, javas_answer("wrong-ipc-version-10"), "cannot communicate with client version");
}
