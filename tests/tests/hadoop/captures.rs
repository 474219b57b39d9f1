//! Java's recorded connections, with Trunkline in the place of either end.

use std::io::{Read, Write};

use prost::Message;
use rpc_sans_io::builtin::{AsyncVersionedService, Catalog, SignatureResponse};
use rpc_sans_io::client::{self, Client};
use rpc_sans_io::method::Method;
use rpc_sans_io::serve::{AsyncService, Described};
use rpc_sans_io::server::{self, Server, route};
use rpc_sans_io::wire::{Framer, Hadoop, Inbox, MAX_FRAME, Request, Target};
use rpc_sans_io::{Error, ErrorKind, Growable, Instant, RpcError};
use trunkline_tests::hadoop::protocols::*;
use trunkline_tests::hadoop::{Servant, server};

use crate::frames::{Capture, Header, Line, connect, read_response};
use crate::namenode::{FsError, name_node_methods};
use crate::support::bind;

/// Those whose answers any server of the test protocols repeats. They hold each routing error on each engine.
const ANSWERED_ALIKE: [&str; 24] = [
    "missing-context",
    "out-of-order",
    "oversize-frame",
    "ping",
    "protobuf-happy",
    "protobuf-remote-exception",
    "protobuf-unicode",
    "protobuf-unknown-method",
    "protobuf-unknown-protocol",
    "protobuf-version-mismatch",
    "retry-same-call-id",
    "sasl-server-has-none",
    "truncated-invocation",
    "unknown-auth-protocol",
    "writable-happy",
    "writable-null-string",
    "writable-remote-exception",
    "writable-signature",
    "writable-types",
    "writable-unicode",
    "writable-unknown-method",
    "writable-unknown-protocol",
    "writable-version-mismatch",
    "wrong-ipc-version-10",
];

type Response = (Header, Vec<u8>);

#[track_caller]
fn assert_answers_alike(name: &str, capture: &Capture, mut ours: Vec<Response>) {
    let mut javas: Vec<_> = capture.responses().map(|mut frame| read_response(&mut frame).unwrap()).collect();
    for responses in [&mut ours, &mut javas] {
        responses.sort_by_key(|(header, _)| header.call);
    }
    assert_eq!(ours, javas, "{name}");
}

/// Plays the client's side to a running server, waiting for an answer wherever Java's client got one.
fn replay(capture: &Capture) -> Vec<Response> {
    let server = bind(server());
    let (mut socket, mut responses) = (connect(&server), Vec::new());
    for line in &capture.lines {
        match line {
            Line::Client(bytes) => socket.write_all(bytes).unwrap(),
            Line::Server(_) => responses.push(read_response(&mut socket).unwrap()),
        }
    }
    if capture.server_closes {
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    responses
}

#[test]
fn the_server_answers_as_java_did() {
    for name in ANSWERED_ALIKE.into_iter().chain(["protobuf-empty-messages"]) {
        let capture = Capture::load(name);
        assert_answers_alike(name, &capture, replay(&capture));
    }
}

#[test]
fn the_server_gives_the_fingerprints_that_java_gave() {
    let fingerprints = |body: &[u8]| {
        let mut versions = SignatureResponse::decode_length_delimited(body).unwrap().versions;
        versions.iter_mut().for_each(|version| version.methods.sort_unstable());
        versions
    };
    let capture = Capture::load("protocol-info");
    let ours = replay(&capture);
    // The second answer depends on the names of the recorded server's classes, and Java fails the fourth.
    for call in [0, 2] {
        let (header, body) = read_response(&mut capture.responses().nth(call).unwrap()).unwrap();
        assert_eq!((&ours[call].0, fingerprints(&ours[call].1)), (&header, fingerprints(&body)));
    }
}

fn serve(call: server::Call<'_, Hadoop>, out: &mut Vec<u8>) {
    type Versioned = AsyncVersionedService<Catalog>;
    if let Ok(found) = route([Versioned::PROTOCOL], &call.header.target, |_, _| true) {
        let mut catalog = Catalog::default();
        catalog.add::<ClientProtocolService<Servant>>().unwrap();
        return smol::block_on(AsyncVersionedService(catalog).call(found.method, &mut call.exchange(out)));
    }
    match call.header.target {
        Target::Named { protocol: "TypesProtocol", .. } => call.serve(&TypesProtocolService(Servant), out),
        Target::Named { protocol: "EchoProtocol", .. } => call.serve(&EchoProtocolService(Servant), out),
        _ => call.serve(&ClientProtocolService(Servant), out),
    }
}

#[test]
fn the_server_machine_answers_as_java_did_when_fed_a_byte_at_a_time() {
    for name in ANSWERED_ALIKE {
        let capture = Capture::load(name);
        let (mut machine, mut inbox, mut out) = (Server::new(Hadoop, 1), Inbox::new(Vec::new()), Vec::new());
        for &byte in capture.requests().flatten() {
            inbox.extend(&[byte]);
            while let Ok(Some(event)) = machine.handle_input(&mut inbox, &mut out) {
                if let server::Event::Call(call) = event {
                    serve(call, &mut out);
                }
            }
        }
        let mut sent = &out[..];
        assert_answers_alike(name, &capture, std::iter::from_fn(|| read_response(&mut sent)).collect());
    }
}

type Ending = (Result<(), RpcError>, Vec<u8>);

/// Has the client machine make a capture's calls, checks them against Java's, and gives how each ended.
fn call_as_in(name: &str) -> Vec<Ending> {
    let (capture, framer) = (Capture::load(name), Framer { wire: Hadoop, limit: MAX_FRAME, tag: 0 });
    let context = capture.requests().nth(1).unwrap();
    let Ok((Request::Hello(hello), _)) = framer.read_request(&context[4..]) else { panic!("{name}") };
    let mut machine = Client::<_, u64, Growable>::new(Hadoop, hello.client);
    let (mut inbox, mut out, mut endings) = (Inbox::new(Vec::new()), Vec::new(), Vec::new());
    machine.open(hello, &mut out).unwrap();
    // The shell labels its context frame with a caller context.
    if !name.starts_with("namenode") && !name.starts_with("fsshell") {
        assert_eq!(out, capture.requests().take(2).collect::<Vec<_>>().concat(), "{name}");
    }
    for line in &capture.lines[2..] {
        match line {
            Line::Client(frame) => {
                let Ok((Request::Call(header), len)) = framer.read_request(&frame[4..]) else { continue };
                out.clear();
                let sent = machine.send(header, Instant::ZERO, Instant::NEVER, header.id, &mut out, |out| {
                    out.put(&frame[frame.len() - len..]);
                    Ok(())
                });
                assert_eq!((sent, &out), (Ok(()), frame), "{name}");
            }
            Line::Server(frame) => frame.iter().for_each(|&byte| {
                inbox.extend(&[byte]);
                while let Some(event) = machine.handle_input(Instant::ZERO, &mut inbox, &mut out) {
                    let client::Event::Ended { waiter, ended, body, .. } = event else { panic!("{name}") };
                    endings.push((waiter, (ended, body.to_vec())));
                }
            }),
        }
    }
    assert_eq!(machine.in_flight(), 0, "{name}");
    endings.sort_by_key(|&(id, _)| id);
    endings.into_iter().map(|(_, ending)| ending).collect()
}

fn decode<M: Method>((ended, body): &mut Ending) -> Result<M::Ok, Error<M::Err>> {
    M::decode_reply(Hadoop, ended.clone(), body)
}

#[test]
fn the_client_machine_writes_javas_calls_and_ends_each_as_the_server_meant() {
    use ErrorKind::*;
    for (name, expected) in [
        ("fsshell-ls", &[None; 3][..]),
        ("namenode-rm", &[None; 4]),
        ("ping", &[None; 2]),
        ("protobuf-empty-messages", &[None; 2]),
        ("protobuf-remote-exception", &[Some(Application), Some(Application), None]),
        ("protobuf-unknown-method", &[Some(UnknownMethod), None]),
        ("protobuf-unknown-protocol", &[Some(UnknownProtocol)]),
        ("protobuf-version-mismatch", &[Some(VersionMismatch)]),
        ("protocol-info", &[None, None, None, Some(Application)]),
        ("retry-same-call-id", &[Some(Retriable), Some(Retriable), None]),
        ("server-too-busy", &[None, Some(Busy), Some(Busy), Some(Busy)]),
        ("simple-not-enabled", &[Some(Unauthenticated)]),
        ("truncated-invocation", &[Some(Protocol)]),
        ("writable-remote-exception", &[Some(Application), Some(Application), None]),
        ("writable-signature", &[None; 3]),
        ("writable-types", &[None; 15]),
        ("writable-unknown-method", &[Some(UnknownMethod), None]),
        ("writable-unknown-protocol", &[Some(UnknownProtocol)]),
        ("writable-version-mismatch", &[Some(VersionMismatch)]),
    ] {
        let kinds = call_as_in(name).into_iter().map(|(ended, _)| ended.err().map(|error| error.kind()));
        assert_eq!(kinds.collect::<Vec<_>>(), expected, "{name}");
    }
}

#[test]
fn the_client_machine_gives_a_reply_that_overtook_to_its_own_call() {
    let mut endings = call_as_in("out-of-order");
    assert_eq!(decode::<client_protocol_methods::Sleep>(&mut endings[1]), Ok(700));
    assert_eq!(decode::<client_protocol_methods::Echo>(&mut endings[2]), Ok(Some("hello".into())));
}

#[test]
fn the_client_machine_reads_a_real_namenodes_pages_and_refusal() {
    let pages = call_as_in("namenode-ls").split_off(1).into_iter().map(|mut ending| {
        let page = decode::<name_node_methods::GetListing>(&mut ending).unwrap().page.unwrap();
        let names = page.entries.into_iter().map(|entry| String::from_utf8(entry.name).unwrap());
        (names.collect::<Vec<_>>().join(" "), page.remaining)
    });
    assert_eq!(pages.collect::<Vec<_>>(), [("a.txt b.txt".into(), 1), ("sub".into(), 0)]);

    let refusal = decode::<name_node_methods::Mkdirs>(&mut call_as_in("namenode-mkdir-denied")[2]);
    let Err(Error::Application(FsError::Denied(message))) = refusal else { panic!("{refusal:?}") };
    assert!(message.starts_with("Permission denied: user=alice") && !message.contains('\n'), "{message}");
}
