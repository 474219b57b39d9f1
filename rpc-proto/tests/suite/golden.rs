//! The native wire's bytes. Firmware depends on them: a change here is a new version of the wire.

use std::collections::BTreeMap;

use rpc_proto::body::CodecError;
use rpc_proto::method::{Key, Method};
use rpc_proto::wire::{
    Buffer, CallHeader, Dialect, Extensions, Failure, Framer, Hello, Inbox, Line, Metadata, Native, Once,
    ReplyTo, Request, Response, Target, Welcome, Window, Writer,
};
use rpc_proto::{ErrorKind as Kind, Outcome, RemoteError, message, service};

use crate::bytes;
use crate::loopback::written;
use crate::writable::calc_methods::Add;

const STREAM: Framer<Native> = Framer { wire: Native, limit: 1000, tag: 0 };
const LINE: Framer<Line> = Framer { wire: Line, limit: 1000, tag: 0x0a0b_0c0d };
const ADD: Key = Key { protocol: 0x26d7, version: 1, method: 0x93d5, shape: 0x67ee_78c9 };
const CLIENT: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// Bytes that the specification shows too.
fn specified(hex: &str) -> Vec<u8> {
    assert!(include_str!("../../../docs/wire.md").contains(&format!("`{hex}`")), "docs/wire.md lacks {hex}");
    bytes(hex)
}

fn body(hex: &str) -> impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError> {
    |out| {
        out.put(&bytes(hex));
        Ok(())
    }
}

fn add() -> CallHeader<'static> {
    CallHeader::new(1, Target::Key(ADD))
}

fn reply(ended: Result<(), Failure<'_>>, state_id: Option<i64>) -> Response<'_> {
    Response::Reply { to: ReplyTo { id: 1, ..ReplyTo::default() }, state_id, ended }
}

/// Each frame, its body, and its bytes.
pub(crate) fn requests() -> Vec<(Request<'static>, &'static str, &'static str)> {
    let hello = Hello { client: CLIENT, ..Hello::default() };
    let named = Hello { user: Some("al"), real_user: Some("bo"), token: Some(b"t"), ..hello };
    let once = Some(Once { incarnation: 300, floor: 1 });
    let call = Request::Call;
    vec![
        (Request::Hello(hello), "", "00000014 81 00 00 31 000102030405060708090a0b0c0d0e0f"),
        (
            Request::Hello(named),
            "",
            "0000001f 81 00 0b 0a02616c 1202626f 1a0174 31 000102030405060708090a0b0c0d0e0f",
        ),
        (call(add()), "04 06", "0000000d 02 01 d726 01 d593 c978ee67 04 06"),
        (
            call(CallHeader { timeout_ms: Some(30_000), ..add() }),
            "04 06",
            "00000010 42 01 b0ea01 d726 01 d593 c978ee67 04 06",
        ),
        (
            call(CallHeader { retry: 1, once, ..add() }),
            "04 06",
            "00000017 82 01 09 2802 a806ac02 b00601 d726 01 d593 c978ee67 04 06",
        ),
        (
            call(CallHeader { credit: 4096, ..add() }),
            "04 06",
            "00000012 82 01 04 a0068020 d726 01 d593 c978ee67 04 06",
        ),
        (call(CallHeader { one_way: true, ..add() }), "04 06", "0000000d 03 01 d726 01 d593 c978ee67 04 06"),
        (Request::Cancel(1), "", "00000002 04 01"),
        (Request::Credit { id: 1, total: 8192 }, "", "00000004 05 01 8040"),
        (Request::Ping([0; 16]), "", "00000002 06 00"),
        (
            Request::Hello(Hello { extensions: Extensions::WINDOW, ..hello }),
            "",
            "00000016 81 00 02 2001 31 000102030405060708090a0b0c0d0e0f",
        ),
        (Request::Heartbeat(3000), "", "00000003 28 b817"),
        (
            call(CallHeader { has_upload: true, ..add() }),
            "04 06",
            "0000000d 07 01 d726 01 d593 c978ee67 04 06",
        ),
        (
            Request::Pack { id: 1, index: 0 },
            "01000000 0a 01000000 0c",
            "0000000d 2a 01 00 01000000 0a 01000000 0c",
        ),
        (Request::End { id: 1, count: 2 }, "", "00000003 2b 01 02"),
    ]
}

pub(crate) fn responses() -> Vec<(Response<'static>, &'static str, &'static str)> {
    let welcome = Welcome { incarnation: 300, retention_ms: 600_000, max_frame: 128 << 20 };
    let standby = Failure { class: "S", ..Failure::not_run(Kind::Standby, "no") };
    let failed = Failure::new(Kind::Application, Outcome::Failed, "");
    vec![
        (Response::Welcome(welcome), "", "0000000a 11 ac02 c0cf24 80808040"),
        (reply(Ok(()), None), "0a", "00000003 12 01 0a"),
        (reply(Ok(()), Some(300)), "0a", "00000007 92 01 03 40ac02 0a"),
        (reply(Err(failed), None), "00 026e6f", "00000009 13 01 41 00 00 00 026e6f"),
        (reply(Err(standby), None), "", "00000008 13 01 09 0153 026e6f"),
        (Response::Fatal { to: None, failure: Failure::garbage("no") }, "", "00000007 14 00 93 00 026e6f"),
        (Response::Open { id: 1, count: 0 }, "", "00000003 15 01 00"),
        (Response::Item { id: 1, index: 0 }, "0a", "00000004 16 01 00 0a"),
        (
            Response::Pack { id: 1, index: 0 },
            "01000000 0a 01000000 0c",
            "0000000d 1b 01 00 01000000 0a 01000000 0c",
        ),
        (Response::End { id: 1, count: 1 }, "", "00000003 17 01 01"),
        (Response::Credit { id: 1, total: 8192 }, "", "00000004 2c 01 8040"),
        (Response::Stop(1), "", "00000002 2d 01"),
        (Response::Pong, "", "00000002 18 00"),
        (Response::GoAway, "", "00000002 19 00"),
        (Response::Reset(Some(1)), "", "00000002 1a 01"),
        (
            Response::Window(Window { calls: 10_000, bytes: 8 << 20, acknowledged: 2 }),
            "",
            "00000008 29 02 904e 80808004",
        ),
    ]
}

#[test]
fn the_preamble_names_the_wire_and_its_version() {
    let preamble = specified("54 52 4e 4b 31 0d 0a");
    assert_eq!(written(|out| STREAM.write_preamble(out)).unwrap(), preamble);
    assert_eq!(Framer::<Native>::dialect_of(&preamble), Ok(Dialect::Native));
    assert_eq!(Framer::<Native>::dialect_of(b"TRNK2\r\n").unwrap_err().kind, Kind::WrongPeer);
}

#[test]
fn every_request_has_its_bytes() {
    for (request, content, hex) in requests() {
        let frame = specified(hex);
        assert_eq!(
            written(|out| STREAM.write_request(&request, out, body(content))).unwrap(),
            frame,
            "{hex}"
        );
        let (mut read, len) = STREAM.read_request(&frame[4..]).unwrap();
        if let Request::Call(call) = &mut read {
            call.metadata = Metadata::default();
        }
        assert_eq!((read, len), (request, bytes(content).len()));
    }
}

#[test]
fn every_response_has_its_bytes() {
    for (response, content, hex) in responses() {
        let frame = specified(hex);
        assert_eq!(
            written(|out| STREAM.write_response(&response, out, body(content))).unwrap(),
            frame,
            "{hex}"
        );
        assert_eq!(STREAM.read_response(&frame[4..]), Ok((response, bytes(content).len())));
    }
}

#[test]
fn a_calls_own_metadata_has_its_bytes() {
    let mut metadata = rpc_proto::wire::MetadataBuf::default();
    metadata.set_caller_context("c");
    metadata.set_state_id(7);
    metadata.insert("k", b"v");
    assert_eq!(metadata.view().0, specified("3a03 0a0163 4007 ba0606 0a016b 120176"));
}

#[test]
fn every_kind_of_error_has_the_code_that_is_specified() {
    for code in 0..64 {
        let frame = [0x13, 1, 0xc0 | code, 0, 0];
        let Ok((Response::Reply { ended: Err(failure), .. }, 0)) = STREAM.read_response(&frame) else {
            panic!("code {code} was not read")
        };
        let row = format!("| {} | `{:?}` |", if code < 25 { code } else { 0 }, failure.kind);
        assert!(include_str!("../../../docs/wire.md").contains(&row), "{row}");
        assert_eq!(failure.outcome, Outcome::Unknown);
    }
}

#[test]
fn only_kinds_marked_as_skippable_may_be_unknown() {
    for kind in 0..0x20 {
        let known = (0x01..=0x07).contains(&kind);
        let frame = [&[kind, 0, 0x31][..], &[0; 16]].concat();
        assert_eq!(STREAM.read_request(&frame).is_ok(), known, "{kind:x}");
        assert_eq!(STREAM.read_response(&frame).is_ok(), (0x11..=0x1b).contains(&kind), "{kind:x}");
        let skippable = [kind | 0x20, 0, 9];
        let is_unknown = |known: [u8; 3]| !known.contains(&skippable[0]);
        assert_eq!(
            STREAM.read_request(&skippable) == Ok((Request::Unknown, 1)),
            is_unknown([0x28, 0x2a, 0x2b])
        );
        assert_eq!(
            STREAM.read_response(&skippable) == Ok((Response::Unknown, 1)),
            is_unknown([0x29, 0x2c, 0x2d])
        );
    }
}

#[test]
fn a_frame_over_the_limit_is_refused_from_its_length_alone() {
    let next = |len: u32| STREAM.next_frame(&mut Inbox::new(len.to_be_bytes().to_vec()).input()).map(drop);
    assert_eq!(next(1000), Ok(()));
    assert_eq!([1001, u32::MAX].map(|len| next(len).unwrap_err().kind), [Kind::TooLarge; 2]);

    let mut out = vec![7];
    let long = STREAM.write_response(&Response::Pong, &mut out.writer(), body(&"00".repeat(999)));
    assert_eq!((long, out), (Err(CodecError::TooLarge), vec![7]));
}

#[test]
fn frames_on_a_line_have_their_bytes() {
    let hello = Request::Hello(Hello { client: CLIENT, ..Hello::default() });
    for (frame, opens, hex) in [
        (
            written(|out| LINE.write_request(&hello, out, body(""))),
            true,
            "00 06 818d98ac50 02 31 14 0102030405060708090a0b0c0d0e0f e8b06dbe 00",
        ),
        (
            written(|out| LINE.write_request(&Request::Call(add()), out, body("04 06"))),
            false,
            "00 12 0201d72601d593c978ee670406 19fb2b51 00",
        ),
        (
            written(|out| LINE.write_response(&reply(Ok(()), None), out, body("0a"))),
            false,
            "00 08 12010a bf30e22d 00",
        ),
        (
            written(|out| LINE.write_request(&Request::Ping(CLIENT), out, body(""))),
            false,
            "00 02 06 05 ed2aa592 00",
        ),
        (
            written(|out| LINE.write_response(&Response::Reset(Some(1)), out, body(""))),
            false,
            "00 07 1a01 0bfa958c 00",
        ),
    ] {
        assert_eq!(frame, Ok(specified(hex)));
        let mut inbox = Inbox::new(bytes(hex));
        let read = LINE.next_frame(&mut inbox.input()).unwrap().unwrap();
        assert_eq!(read.tag, LINE.tag);
        assert_eq!(matches!(read.into_request(), Some((Request::Hello(_), _))), opens);
    }
}

/// The specification's hash, written apart from the crate's.
fn hash(bytes: &[u8]) -> u32 {
    let full = bytes.iter().fold(0xcbf29ce484222325, |h, &b| (h ^ u64::from(b)).wrapping_mul(0x100000001b3));
    (full ^ (full >> 32)) as u32
}

#[test]
fn a_key_is_the_hash_of_its_description() {
    let description = specified(
        "0e000000 436c69656e7450726f746f636f6c 03000000 616464 00 7b 02000000 01000000 61 09 01000000 62 09 09 28 02000000 0f 0f",
    );
    assert_eq!(Add::INFO.key, Some(ADD));
    assert_eq!(
        (hash(&description[..18]) as u16, hash(&description[18..25]) as u16, hash(&description)),
        (ADD.protocol, ADD.method, ADD.shape)
    );
}

#[test]
fn every_type_has_its_description() {
    #[message]
    enum Choice {
        A,
        B(u8),
        C(u8, u8),
        D { x: u8 },
    }
    #[service(name = "P")]
    trait Types {
        #[one_way]
        fn u(
            &self,
            a: (bool, u8, u16, u32, u64, u128),
            b: (i8, i16, i32, i64, i128),
            c: (f32, f64, char, &str),
        );
        fn s(
            &self,
            a: Vec<Option<u8>>,
            b: BTreeMap<u8, [i8; 2]>,
            c: Result<u8, i8>,
        ) -> impl Iterator<Item = Result<Choice, RemoteError>>;
    }
    let scalars = "01000000 50 01000000 75 01 7b 03000000 \
        01000000 61 28 06000000 010203040506  01000000 62 28 05000000 0708090a0b  01000000 63 28 04000000 0c0d0e0f \
        28 00000000 28 00000000";
    let compounds = "01000000 50 01000000 73 02 7b 03000000 01000000 61 5b 3f 02  01000000 62 3a 02 28 02000000 0707 \
        01000000 63 7c 02000000 02000000 4f6b 28 01000000 02 03000000 457272 28 01000000 07 \
        7c 04000000 01000000 41 28 00000000  01000000 42 02  01000000 43 28 02000000 0202 \
        01000000 44 7b 01000000 01000000 78 02  28 02000000 0f0f";
    assert_eq!(types_methods::U::INFO.key.unwrap().shape, hash(&bytes(scalars)));
    assert_eq!(types_methods::S::INFO.key.unwrap().shape, hash(&bytes(compounds)));
}
