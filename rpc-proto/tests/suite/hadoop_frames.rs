//! Hadoop's headers and openings, against Java's bytes.

use rpc_proto::method::Engine;
use rpc_proto::wire::fields::{Cursor, Fields};
use rpc_proto::wire::hadoop::{Opening, SASL_SUCCESS, write_sasl_request, write_sasl_response};
use rpc_proto::wire::{
    Buffer, Dialect, Failure, Framer, Inbox, MetadataBuf, ReplyTo, Request, Response, Writer,
};
use rpc_proto::{ErrorKind as Kind, Outcome};

use crate::captures::{Capture, FOLDER, FRAMER};
use crate::loopback::written;

fn put(bytes: &[u8]) -> impl FnOnce(&mut Writer<'_>) -> Result<(), rpc_proto::body::CodecError> {
    |out| {
        out.put(bytes);
        Ok(())
    }
}

fn error_frame(engine: Engine, failure: Failure<'_>) -> Vec<u8> {
    let to = ReplyTo { engine: Some(engine), ..ReplyTo::default() };
    let response = Response::Reply { to, state_id: None, ended: Err(failure) };
    written(|out| FRAMER.write_response(&response, out, |_| Ok(()))).unwrap()
}

fn failure_in(frame: &[u8]) -> Failure<'_> {
    match FRAMER.read_response(&frame[4..]).unwrap().0 {
        Response::Reply { ended: Err(failure), .. } | Response::Fatal { failure, .. } => failure,
        other => panic!("got {other:?}"),
    }
}

/// The status, class and code of a response.
fn verdict(frame: &[u8]) -> (Option<u64>, Option<&str>, Option<u64>) {
    let fields = || Fields::new(Cursor(&frame[4..]).delimited().unwrap());
    (fields().number(2), fields().text(4), fields().number(6))
}

#[test]
fn every_captured_request_and_success_is_written_back_byte_for_byte() {
    let files =
        std::fs::read_dir(FOLDER).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let plain = ["fsshell-", "namenode-", "protobuf-", "writable-", "ping", "retry-", "out-of-", "protocol-"];
    let mut checked = 0;
    for file in files.filter(|file| plain.iter().any(|start| file.starts_with(start))) {
        let capture = Capture::load(file.trim_end_matches(".txt"));
        assert_eq!(written(|out| FRAMER.write_preamble(out)).unwrap(), capture.client[0]);
        for frame in &capture.client[1..] {
            let (request, len) = FRAMER.read_request(&frame[4..]).unwrap();
            let again = written(|out| FRAMER.write_request(&request, out, put(&frame[frame.len() - len..])));
            // A shell's context frame has a caller context, which a hello does not keep.
            if !(matches!(request, Request::Hello(_)) && capture.client[1][4] > 0x1a) {
                assert_eq!(hex::encode(again.unwrap()), hex::encode(frame), "{file}");
                checked += 1;
            }
        }
        for (index, frame) in capture.server.iter().enumerate() {
            if let (response @ Response::Reply { ended: Ok(()), .. }, body) = capture.answer(index) {
                assert_eq!(&written(|out| FRAMER.write_response(&response, out, put(&body))).unwrap(), frame);
                checked += 1;
            }
        }
    }
    assert!(checked > 150, "only {checked} frames");
}

#[test]
fn refusals_have_javas_class_and_code_and_are_read_as_what_they_are() {
    for (name, engine) in [("writable", Engine::Writable), ("protobuf", Engine::Protobuf)] {
        for (cause, kind) in [
            ("unknown-method", Kind::UnknownMethod),
            ("unknown-protocol", Kind::UnknownProtocol),
            ("version-mismatch", Kind::VersionMismatch),
        ] {
            let java = &Capture::load(&format!("{name}-{cause}")).server[0];
            let ours = error_frame(engine, Failure::not_run(kind, "in our own words"));
            assert_eq!(verdict(&ours), verdict(java));
            for failure in [failure_in(java), failure_in(&ours)] {
                assert_eq!((failure.kind, failure.outcome), (kind, Outcome::NotRun), "{name}-{cause}");
            }
        }
    }
}

#[test]
fn javas_other_errors_say_whether_the_call_ran() {
    for (name, index, kind, outcome) in [
        ("protobuf-remote-exception", 1, Kind::Application, Outcome::Failed),
        ("retry-same-call-id", 0, Kind::Retriable, Outcome::NotRun),
        ("server-too-busy", 1, Kind::Busy, Outcome::Unknown),
        ("simple-not-enabled", 0, Kind::Unauthenticated, Outcome::NotRun),
        ("missing-context", 0, Kind::Protocol, Outcome::Unknown),
        ("wrong-ipc-version-10", 0, Kind::WrongPeer, Outcome::NotRun),
    ] {
        let frame = &Capture::load(name).server[index];
        assert_eq!((failure_in(frame).kind, failure_in(frame).outcome), (kind, outcome), "{name}");
    }
}

#[test]
fn a_forwarded_error_of_unknown_outcome_stays_unknown_and_fails_only_its_call() {
    let class = "org.apache.hadoop.ipc.RetriableException";
    for kind in [Kind::Busy, Kind::Standby, Kind::Unauthenticated, Kind::Protocol, Kind::ConnectionLost] {
        let frame =
            error_frame(Engine::Protobuf, Failure { kind, outcome: Outcome::Unknown, class, message: "" });
        assert_eq!(verdict(&frame), (Some(1), Some("trunkline.OutcomeUnknownException"), Some(1)));
        assert_eq!(failure_in(&frame).outcome, Outcome::Unknown);
    }
}

#[test]
fn no_error_of_a_call_that_may_have_run_is_read_as_not_run() {
    use Kind::*;
    let kinds = [
        Other,
        Application,
        UnknownProtocol,
        VersionMismatch,
        UnknownMethod,
        ChangedTypes,
        BadRequest,
        BadReply,
        Panicked,
        Standby,
        Retriable,
        Busy,
        Closing,
        Unauthenticated,
        Denied,
        TimedOut,
        Cancelled,
        Unreachable,
        ConnectionLost,
        Protocol,
        WrongPeer,
        TooLarge,
        Full,
        Unsupported,
    ];
    let classes = ["", "org.apache.hadoop.ipc.StandbyException", "org.apache.hadoop.ipc.RetriableException"];
    let messages = ["", "java.lang.NoSuchMethodException: Plugin.start()", "Unknown protocol: gopher"];
    for (kind, outcome) in
        kinds.into_iter().flat_map(|kind| [(kind, Outcome::Failed), (kind, Outcome::Unknown)])
    {
        for (class, message) in classes.into_iter().flat_map(|class| messages.map(|message| (class, message)))
        {
            let failure = Failure { kind, outcome, class, message };
            let fatal = Response::Fatal { to: None, failure };
            let fatal = written(|out| FRAMER.write_response(&fatal, out, |_| Ok(()))).unwrap();
            let frames =
                [error_frame(Engine::Writable, failure), error_frame(Engine::Protobuf, failure), fatal];
            // Some causes close the connection without a frame.
            for frame in frames.iter().filter(|frame| !frame.is_empty()) {
                assert_ne!(failure_in(frame).outcome, Outcome::NotRun, "{failure:?}");
                assert!(failure_in(frame).message.ends_with(message), "{failure:?}");
            }
        }
    }
}

#[test]
fn a_call_that_javas_reader_refused_is_named_as_not_run() {
    for (name, index) in [("server-too-busy", 1), ("truncated-invocation", 0), ("missing-context", 0)] {
        let capture = Capture::load(name);
        assert!(matches!(capture.answer(index).0, Response::Fatal { to: Some(_), .. }), "{name}");
    }
}

#[test]
fn a_refusal_by_the_rpc_layer_is_not_taken_for_the_handlers_error() {
    let frame = error_frame(Engine::Protobuf, Failure::not_run(Kind::Unsupported, "no"));
    assert_eq!((failure_in(&frame).kind, failure_in(&frame).outcome), (Kind::Other, Outcome::Unknown));
}

#[test]
fn garbled_arguments_close_the_connection_as_in_java() {
    let ours = error_frame(Engine::Writable, rpc_proto::body::CodecError::Malformed.in_request());
    assert_eq!(verdict(&ours), verdict(&Capture::load("truncated-invocation").server[0]));
}

#[test]
fn bad_openings_get_javas_answers() {
    let answer_to = |capture: &Capture| {
        let mut answer = Vec::new();
        assert!(Opening::read(*capture.client[0].first_chunk().unwrap(), &mut answer.writer()).is_err());
        answer
    };
    for name in ["wrong-ipc-version-8", "wrong-ipc-version-10", "unknown-auth-protocol"] {
        let capture = Capture::load(name);
        assert_eq!(answer_to(&capture), capture.server[0], "{name}");
    }
    let http = Capture::load("http-get");
    assert_eq!(answer_to(&http)[..52], http.server[0][..52]);
}

#[test]
fn a_sasl_opening_is_answered_as_a_server_without_security_does() {
    let capture = Capture::load("sasl-server-has-none");
    let preamble = capture.client[0][..].try_into().unwrap();
    assert_eq!(Opening::read(preamble, &mut Vec::new().writer()), Ok(Opening::Sasl));
    assert_eq!(
        written(|out| write_sasl_request(out, |out| out.number_field(2, 1))).unwrap(),
        capture.client[1]
    );
    let success = written(|out| write_sasl_response(Ok(()), out, |out| out.put(&SASL_SUCCESS)));
    assert_eq!(success.unwrap(), capture.server[0]);
}

#[test]
fn a_client_names_what_answered_in_place_of_its_server() {
    let opening = |name| Capture::load(name).server.remove(0);
    for (wire, opening, words) in [
        (Dialect::Hadoop, opening("http-get"), "HTTP"),
        (Dialect::Native, opening("http-get"), "HTTP"),
        (Dialect::Hadoop, opening("wrong-ipc-version-8"), "other than 9"),
        (Dialect::Native, opening("wrong-ipc-version-10"), "only Hadoop"),
        (Dialect::Native, b"TRNK2\r\n".into(), "another version"),
        (Dialect::Native, b"\x15\x03\x03\0".into(), "TLS"),
        (Dialect::Hadoop, b"SSH-2.0".into(), "neither"),
    ] {
        let framer = Framer { wire, limit: 100, tag: 0 };
        let failure = framer.read_server_preamble(&mut Inbox::new(opening).input()).unwrap_err();
        assert!(failure.kind == Kind::WrongPeer && failure.message.contains(words), "{failure:?}");
    }
}

#[test]
fn a_later_value_leaves_nothing_of_the_one_that_it_replaces() {
    let set = |metadata: &mut MetadataBuf, round: i64| {
        metadata.insert("secret", &round.to_le_bytes());
        metadata.set_caller_context(&round.to_string());
        metadata.set_state_id(round);
    };
    let [mut often, mut once] = [(); 2].map(|()| MetadataBuf::default());
    often.insert("other", b"kept");
    (0..=1000).for_each(|round| set(&mut often, round));
    once.insert("other", b"kept");
    set(&mut once, 1000);
    assert_eq!(often.view(), once.view());
    assert_eq!(often.view().get("other"), Some(&b"kept"[..]));
}

#[test]
fn metadata_survives_being_forwarded() {
    let mut metadata = MetadataBuf::default();
    metadata.set_caller_context("audit");
    metadata.set_state_id(-5);
    metadata.insert("key", b"old");
    metadata.insert("key", &[7; 200]);
    let capture = Capture::load("protobuf-happy");
    let (Request::Call(mut call), _) = capture.call(0) else { panic!("no call") };
    call.metadata = metadata.view();
    let frame = written(|out| FRAMER.write_request(&Request::Call(call), out, |_| Ok(()))).unwrap();
    let Ok((Request::Call(call), 0)) = FRAMER.read_request(&frame[4..]) else { panic!("no call") };
    let kept = MetadataBuf::from(call.metadata);
    assert_eq!((kept.view().caller_context(), kept.view().state_id()), (Some("audit"), Some(-5)));
    assert_eq!((kept.view().get("key"), kept.view().get("other")), (Some(&[7; 200][..]), None));
}
