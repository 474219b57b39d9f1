//! Native bodies: what our decoder takes, postcard's reads as the same value, and it survives our encoder.
#![no_main]

use std::collections::BTreeMap;

use rpc_sans_io::body::{self, Decoder};
use rpc_sans_io::{RemoteError, message};
use trunkline_fuzz::written;

#[message]
#[derive(Debug, PartialEq)]
enum Value<'a> {
    Unit,
    Numbers(i16, u32, i64, u128, i8, bool),
    Text(char, &'a str, String, heapless::String<4>),
    Bytes(&'a [u8], Vec<u8>, [u8; 2], heapless::Vec<u8, 3>),
    Nested { map: BTreeMap<String, Vec<u8>>, rows: Vec<Vec<Option<Box<i16>>>> },
    Free(Vec<()>),
    Wide(Vec<Option<[u64; 32]>>),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Decoder::only::<(RemoteError, f32, f64)>(bytes);
    let Ok(values) = Decoder::only::<Vec<Value<'_>>>(bytes) else { return };
    let (theirs, rest) = postcard::take_from_bytes::<Vec<Value<'_>>>(bytes).unwrap();
    assert!(theirs == values && rest.is_empty());
    let again = written(|out| body::encode(&values, out)).unwrap();
    assert!(postcard::from_bytes::<Vec<Value<'_>>>(&again).unwrap() == values);
});
