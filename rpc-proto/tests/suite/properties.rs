//! Seeded properties of frames and decoders.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rpc_proto::body::{self, CodecError, Decoder, protobuf};
use rpc_proto::method::{Engine, Key};
use rpc_proto::wire::hadoop::Opening;
use rpc_proto::wire::{
    Buffer, CallHeader, Dialect, Failure, Framer, Inbox, Metadata, MetadataBuf, ReplyTo, Request, Response,
    Target, Writer,
};
use rpc_proto::writable::{
    AnyWritable, BytesWritable, DataInput, DataOutput, ProtocolSignature, ReadObject, Text,
};
use rpc_proto::{ErrorKind, RemoteError};

use crate::captures::Capture;
use crate::loopback::written;
use crate::postcard_bodies::{Sample, samples};
use crate::protobuf::{Pair, Tree};
use crate::writable::TimeUnit;
use crate::{bytes, golden};

const WIRES: [Dialect; 3] = [Dialect::Native, Dialect::Line, Dialect::Hadoop];
const TAG: u32 = 0x5eed;

fn framer(wire: Dialect) -> Framer<Dialect> {
    Framer { wire, limit: 2000, tag: TAG }
}

/// Bodies with no zeros too, of the lengths where COBS starts a new block.
fn content() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(0..3u8, 0..40), vec(any::<u8>(), 0..600), (200..800usize).prop_map(|len| vec![1; len])]
}

fn write_call(
    wire: Dialect,
    id: u64,
    label: &str,
    body: &[u8],
    out: &mut Writer<'_>,
) -> Result<(), CodecError> {
    let mut metadata = MetadataBuf::default();
    metadata.set_caller_context(label);
    let call = CallHeader { metadata: metadata.view(), retry: 2, ..CallHeader::new(id, target(wire)) };
    framer(wire).write_request(&Request::Call(call), out, |out| {
        out.put(body);
        Ok(())
    })
}

fn target(wire: Dialect) -> Target<'static> {
    match wire {
        Dialect::Hadoop => Target::Named {
            engine: Engine::Writable,
            protocol: "P",
            version: 1,
            method: "m",
            methods_hash: -1,
        },
        _ => Target::Key(Key { protocol: 0x101, version: u64::MAX, method: 0x202, shape: 0x0303_0303 }),
    }
}

/// The frames in `bytes`, with their tags, when they arrive in pieces of these sizes.
fn receive(wire: Dialect, storage: impl Buffer, mut bytes: &[u8], sizes: &[usize]) -> Vec<(u32, Vec<u8>)> {
    let (mut inbox, mut frames, mut sizes) = (Inbox::new(storage), Vec::new(), sizes.iter().cycle());
    while !bytes.is_empty() {
        let taken = inbox.extend(&bytes[..bytes.len().min(*sizes.next().unwrap())]);
        assert!(taken > 0, "the inbox is stuck");
        bytes = &bytes[taken..];
        let mut input = inbox.input();
        while let Some(frame) = framer(wire).next_frame(&mut input).transpose() {
            let Ok(frame) = frame else { return frames };
            frames.push((frame.tag, frame.bytes.to_vec()));
        }
    }
    frames
}

/// Good frames and bodies of every sort, since random bytes alone stop at the first check.
fn good_bytes() -> Vec<Vec<u8>> {
    let mut all = vec![written(|out| body::encode(&samples(), out)).unwrap()];
    all.extend(golden::requests().iter().map(|row| bytes(row.2).split_off(4)));
    all.extend(golden::responses().iter().map(|row| bytes(row.2).split_off(4)));
    for name in ["writable-types", "writable-unicode", "writable-signature", "protobuf-happy", "fsshell-ls"] {
        let capture = Capture::load(name);
        all.extend(capture.client[1..].iter().chain(&capture.server).map(|frame| frame[4..].to_vec()));
        for index in 0..capture.server.len() {
            let argument = capture.call(index).1;
            all.extend([argument.get(4..).unwrap_or_default().to_vec(), argument, capture.answer(index).1]);
        }
    }
    all
}

fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), select(&[0, 0x7f, 0x80, 0xc0, 0xed, 0xff][..])];
    let edits = (select(good_bytes()), vec((any::<Index>(), byte), 0..4), any::<Option<Index>>());
    let edited = edits.prop_map(|(mut bytes, edits, cut)| {
        let len = bytes.len();
        edits.iter().filter(|_| len > 0).for_each(|(at, byte)| bytes[at.index(len)] = *byte);
        bytes.truncate(cut.map_or(len, |cut| cut.index(len + 1)));
        bytes
    });
    prop_oneof![5 => edited, 1 => vec(any::<u8>(), 0..64)]
}

fn read_metadata(metadata: Metadata<'_>) {
    let kept = MetadataBuf::from(metadata);
    assert_eq!(kept.view().caller_context(), metadata.caller_context());
    assert_eq!(kept.view().state_id(), metadata.state_id());
    assert!(kept.view().entries().eq(metadata.entries()));
}

fn read_as_writable(bytes: &[u8]) {
    macro_rules! each {
        ($($ty:ty),*) => {$({
            let _ = DataInput::new(&mut bytes.to_vec()).object::<$ty>();
            let _ = <$ty>::read_value(&mut DataInput::new(&mut bytes.to_vec()));
            let _ = <$ty>::read_packed(&mut DataInput::new(&mut bytes.to_vec()));
            let mut probed = [&[0; 4], bytes].concat();
            DataInput::arguments(0, &mut probed, true).unwrap().probe::<$ty>(false);
            assert_eq!(&probed[4..], bytes, "probing changed the bytes");
        })*};
    }
    each!((), bool, char, f64, &str, &[u8], Text, BytesWritable, AnyWritable, TimeUnit, ProtocolSignature);
    each!(Vec<i32>, Vec<u8>, Vec<Option<String>>, Vec<Vec<i64>>, heapless::Vec<i32, 1>, heapless::String<2>);
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn calls_arrive_whole_however_the_bytes_are_split(
        wire in select(&WIRES[..]),
        calls in vec((0..1u64 << 31, "[a-z]{0,200}", content()), 1..5),
        sizes in vec(prop_oneof![1..4usize, 1..900usize], 1..8),
    ) {
        let sent = written(|out| calls.iter().try_for_each(|(id, label, body)| write_call(wire, *id, label, body, out)))?;
        let frames = receive(wire, Vec::new(), &sent, &sizes);
        prop_assert_eq!(&frames, &receive(wire, heapless::Vec::<u8, 1100>::new(), &sent, &sizes));
        prop_assert_eq!(frames.len(), calls.len());
        for ((tag, frame), (id, label, body)) in frames.iter().zip(&calls) {
            let Ok((Request::Call(call), len)) = framer(wire).read_request(frame) else { panic!("no call") };
            prop_assert_eq!((call.id, call.retry, call.target), (*id, 2, target(wire)));
            prop_assert_eq!((call.metadata.caller_context(), &frame[frame.len() - len..]), (Some(&**label), &**body));
            prop_assert_eq!(*tag, if wire == Dialect::Line { TAG } else { 0 });
        }
    }

    #[test]
    fn replies_round_trip(
        wire in select(&WIRES[..]),
        id in 0..1u64 << 31,
        state_id in proptest::option::of((any::<i64>(), 0..64).prop_map(|(id, shift)| id >> shift)),
        message in proptest::option::of(".{0,100}"),
    ) {
        let class = "org.apache.hadoop.ipc.StandbyException";
        let failure = |message| Err(Failure { class, ..Failure::not_run(ErrorKind::Standby, message) });
        let ended = message.as_deref().map_or(Ok(()), failure);
        let reply = Response::Reply { to: ReplyTo { id, ..ReplyTo::default() }, state_id, ended };
        let sent = written(|out| framer(wire).write_response(&reply, out, |_| Ok(())))?;
        let frames = receive(wire, Vec::new(), &sent, &[1]);
        prop_assert_eq!(framer(wire).read_response(&frames[0].1), Ok((reply, 0)));
    }

    #[test]
    fn a_fixed_buffer_takes_a_frame_whole_or_not_at_all(
        wire in select(&WIRES[..]),
        label in "[a-z]{0,200}",
        body in content(),
        spare in prop_oneof![-10..10isize, -900..0isize],
    ) {
        let frame = written(|out| write_call(wire, 1, &label, &body, out))?;
        let before = vec![9; 1200 - frame.len().saturating_add_signed(spare)];
        let mut fixed = heapless::Vec::<u8, 1200>::from_slice(&before).unwrap();
        match write_call(wire, 1, &label, &body, &mut fixed.writer()) {
            Ok(()) => prop_assert_eq!(&fixed[..], [before, frame].concat()),
            // Sealing a frame for a line needs a little room beyond its end.
            Err(error) => prop_assert!(error == CodecError::Full && fixed[..] == before && spare < 9),
        }
    }

    #[test]
    fn damage_on_a_line_costs_only_the_damaged_frame(
        noise in vec(any::<u8>(), 0..3000),
        body in content(),
        (at, flip) in (any::<Index>(), 1..=255u8),
        sizes in vec(1..300usize, 1..4),
    ) {
        let good = written(|out| write_call(Dialect::Line, 1, "", &body, out))?;
        let mut bad = written(|out| write_call(Dialect::Line, 2, "", &body, out))?;
        let inside = 1 + at.index(bad.len() - 2);
        bad[inside] ^= flip;
        let line = [&noise[..], &[1; 1500], &bad, &good].concat();
        let mut frames = receive(Dialect::Line, heapless::Vec::<u8, 1100>::new(), &line, &sizes);
        frames.retain(|frame| frame.0 == TAG);
        prop_assert_eq!(frames, receive(Dialect::Line, Vec::new(), &good, &[1]));
    }

    #[test]
    fn any_string_and_long_survive_writable(text in any::<String>(), long in any::<i64>(), shift in 0..64) {
        let mut body = written(|out| {
            let mut out = DataOutput::result(out);
            out.vlong(long >> shift);
            out.string(&text)
        })?;
        let mut input = DataInput::new(&mut body);
        prop_assert_eq!((input.vlong()?, input.string()?, input.end()), (long >> shift, &*text, Ok(())));
    }
}

proptest! {
    #![proptest_config(config(4000))]

    #[test]
    fn no_bytes_panic_a_frame_reader(bytes in damaged()) {
        for wire in WIRES {
            receive(wire, heapless::Vec::<u8, 32>::new(), &bytes, &[7]);
            let _ = framer(wire).read_server_preamble(&mut Inbox::new(bytes.clone()).input());
            if let Ok((request, len)) = framer(wire).read_request(&bytes) {
                prop_assert!(len < bytes.len());
                if let Request::Call(call) = request {
                    read_metadata(call.metadata);
                }
            }
            prop_assert!(framer(wire).read_response(&bytes).ok().is_none_or(|(_, len)| len < bytes.len()));
        }
        read_metadata(Metadata(&bytes));
        if let Some(&preamble) = bytes.first_chunk() {
            let _ = Opening::read(preamble, &mut heapless::Vec::<u8, 64>::new().writer());
        }
    }

    #[test]
    fn no_bytes_panic_a_body_decoder(bytes in damaged()) {
        read_as_writable(&bytes);
        let _ = (protobuf::decode::<Pair>(&bytes), protobuf::decode::<Tree>(&bytes));
        let _ = Decoder::only::<(RemoteError, heapless::Vec<u16, 2>)>(&bytes);
        if let Ok(value) = Decoder::only::<Vec<Sample>>(&bytes) {
            prop_assert_eq!(format!("{:?}", postcard::from_bytes::<Vec<Sample>>(&bytes)?), format!("{value:?}"));
        }
    }
}
