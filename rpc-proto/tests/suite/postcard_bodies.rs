//! Native bodies: postcard's bytes, within a budget.

use std::collections::BTreeMap;

use rpc_proto::body::{self, Decoder};
use rpc_proto::message;
use rpc_proto::wire::Buffer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::loopback::written;

#[message]
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sample {
    Unit,
    Bytes(Vec<u8>),
    Tuple(i128, char, f64, [u8; 2]),
    Struct { blob: Option<Vec<u8>>, map: BTreeMap<String, Vec<u8>>, rows: Vec<(bool, Box<Option<i16>>)> },
}

pub(crate) fn samples() -> Vec<Sample> {
    let map = [("a".into(), vec![1, 2])].into();
    let rows = vec![(true, Box::new(Some(-300))), (false, Box::new(None))];
    vec![
        Sample::Unit,
        Sample::Bytes(vec![200; 130]),
        Sample::Tuple(i128::MIN, '😀', 0.5, [1, 255]),
        Sample::Struct { blob: Some(vec![0]), map, rows },
    ]
}

/// A count, and then that many copies of `element`.
fn counted(count: usize, element: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    body.writer().varint(count as u64);
    [body, element.repeat(count)].concat()
}

#[track_caller]
fn refused<T: DeserializeOwned>(body: &[u8], words: &str) {
    let error = Decoder::only::<T>(body).err().expect("the body was accepted").to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn the_bytes_are_postcards_own() {
    let body = written(|out| body::encode(&samples(), out)).unwrap();
    assert_eq!(body, postcard::to_slice(&samples(), &mut [0; 512]).unwrap());
    assert_eq!(Decoder::only(&body), Ok(samples()));
}

#[test]
fn a_body_must_end_where_its_value_does() {
    refused::<u8>(&[1, 2], "bytes follow");
    refused::<(u8, u8)>(&[1], "ends inside");
    refused::<Vec<u8>>(&[0xff, 0xff, 0xff, 0x7f, 1], "ends inside");
}

#[test]
fn a_value_outside_its_type_is_refused() {
    refused::<bool>(&[2], "does not fit");
    refused::<Option<u8>>(&[2, 0], "does not fit");
    refused::<u16>(&[0x80, 0x80, 0x04], "does not fit");
    refused::<String>(&[1, 0xff], "does not fit");
    refused::<Sample>(&[4], "does not fit");
    refused::<char>(b"\x02ab", "does not fit");
}

const COSTLY: &str = "the decode limit";

#[test]
fn a_huge_count_of_unit_values_is_refused() {
    refused::<Vec<()>>(&counted(usize::MAX, &[]), COSTLY);
    refused::<BTreeMap<(), ()>>(&counted(1 << 30, &[]), COSTLY);
    refused::<Vec<Vec<()>>>(&counted(1000, &counted(1 << 20, &[])), COSTLY);
}

type Large = Option<[u64; 32]>;

#[test]
fn small_encodings_of_large_values_are_refused_wherever_they_are_stored() {
    let nones = counted(400_000, &[0]);
    refused::<Vec<Large>>(&nones, COSTLY);
    refused::<Vec<Box<Large>>>(&nones, COSTLY);
    refused::<Vec<Box<(Large,)>>>(&nones, COSTLY);
    refused::<Vec<Option<Box<Large>>>>(&counted(400_000, &[1, 0]), COSTLY);
    refused::<Vec<Result<Box<Large>, ()>>>(&counted(400_000, &[0, 0]), COSTLY);
    refused::<BTreeMap<u8, Large>>(&counted(400_000, &[0, 0]), COSTLY);
}

#[test]
fn ordinary_dense_values_are_within_the_budget() {
    let zeros = counted(1_000_000, &[0]);
    assert_eq!(Decoder::only::<Vec<String>>(&zeros).map(|all| all.len()), Ok(1_000_000));
    assert_eq!(Decoder::only::<Vec<Option<(u64, u64)>>>(&zeros).map(|all| all.len()), Ok(1_000_000));
    assert_eq!(Decoder::only::<Vec<Large>>(&counted(10_000, &[0])).map(|all| all.len()), Ok(10_000));
}

#[test]
fn deep_nesting_is_refused() {
    #[derive(Deserialize)]
    struct Chain(#[expect(dead_code)] Option<Box<Chain>>);
    assert!(Decoder::only::<Chain>(&[&[1; 60][..], &[0]].concat()).is_ok());
    refused::<Chain>(&vec![1; 1 << 20], "nested more than 128");
}

#[test]
fn a_skipped_field_is_an_error_and_not_a_shifted_value() {
    #[derive(Serialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        first: Option<u8>,
    }
    assert!(written(|out| body::encode(&Sparse { first: None }, out)).is_err());
}
