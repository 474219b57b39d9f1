//! Descriptions and values that are made to cost much.

use rpc_sans_io::schema::{Member, Schema, Type};
use rpc_sans_io::shape::Scalar;

use crate::{echoing, plan};

const BYTE: Type = Type::Scalar(Scalar::U8);
const HUGE_COUNT: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f";

fn named(index: u32) -> Box<Type> {
    Box::new(Type::Named(index))
}

#[track_caller]
fn is_refused(client: &Schema, server: &Schema, body: &[u8], cause: &str) {
    let error = plan(client, server).and_then(|plan| plan.request(body)).unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn a_description_beyond_its_limits_is_refused() {
    let deep = (0..200).fold(BYTE, |inner, _| Type::Option(inner.into()));
    for (ty, cause) in [
        (deep, "nested too deep"),
        (Type::Named(7), "no definition"),
        (Type::Struct(vec![Member::new(&"x".repeat(1025), BYTE)]), "1,024 bytes"),
        (Type::Tuple(vec![BYTE; 3 << 20]), "4 MiB"),
        (Type::Tuple(vec![Type::Cbor; 3 << 20]), "too large"),
    ] {
        let error = Schema::decode(&echoing([ty]).encode()).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn types_that_never_end_are_refused() {
    is_refused(&echoing([BYTE]), &echoing([Type::Named(0)]), &[0], "must match exactly");
    is_refused(&echoing([BYTE]), &echoing([Type::Option(named(0))]), &[0], "nested more than 128 deep");
    let endless = echoing([Type::Tuple(vec![Type::Named(0)])]);
    is_refused(&endless, &endless, &[], "nested more than 128 deep");
}

#[test]
fn two_long_cycles_are_not_compared_pair_by_pair() {
    let cycle = |len: u32| echoing((0..len).map(|index| Type::Seq(named((index + 1) % len))));
    is_refused(&cycle(3001), &cycle(3011), &[0], "too large to compare");
}

#[test]
fn values_of_no_bytes_cannot_take_endless_time_or_memory() {
    let units = echoing([Type::Seq(named(1)), Type::Struct(Vec::new())]);
    is_refused(&units, &units, HUGE_COUNT, "too much time or memory");

    let padding = Member { default: Some(vec![0; 1 << 20]), ..Member::new("padding", BYTE) };
    is_refused(
        &units,
        &echoing([Type::Seq(named(1)), Type::Struct(vec![padding])]),
        &[127],
        "too much time or memory",
    );

    let doubling = (1..=60).map(|next| Type::Tuple(vec![Type::Named(next); 2]));
    let doubling = echoing(doubling.chain([Type::Tuple(Vec::new())]));
    is_refused(&doubling, &doubling, &[], "too much time or memory");
}

#[test]
fn a_deployed_servers_socket_address_is_read_as_it_is_written() {
    let fields = b"{\x04\x02ip\x02\x04port\x03\x08flowinfo\x04\x08scope_id\x04";
    let bytes = [&b"\x01P\x01\x01\x01m\0\0\0\0\0\0\0\0\0\0{\0=\x0cSocketAddrV6"[..], fields, b"(\0"].concat();
    let schema = Schema::decode_version_1(&bytes).unwrap();
    assert_eq!(schema.view(&schema.definitions[0].content).to_string(), "{ ip: u8, port: u16 }");
}
