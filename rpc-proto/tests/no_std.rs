//! What the attributes write needs nothing from `std` or `alloc`, whose names are out of scope here.
#![no_std]
#![deny(warnings, missing_docs)]

use heapless::{String, Vec};
use rpc_proto::body::CodecError;
use rpc_proto::method::Method;
use rpc_proto::wire::{Buffer, Dialect, Native};
use rpc_proto::{Context, RemoteError, message, service};

/// A measurement.
#[message]
#[derive(Debug, PartialEq)]
pub struct Reading {
    label: String<8>,
    samples: Vec<i16, 4>,
}

/// A device.
#[service]
pub trait Sensor {
    /// Takes a measurement.
    fn read(&self, label: &str) -> Result<Reading, ()>;
    /// Sets the lamp.
    #[one_way]
    fn lamp(&self, on: bool);
    /// Keeps measuring.
    fn watch(&self, label: &str, context: &Context) -> impl Iterator<Item = Result<Reading, ()>>;
}

/// A device that Java can call.
#[service(wires(native, writable))]
pub trait Table {
    /// Stores a row.
    fn store(&self, name: String<4>, row: Vec<i32, 2>) -> Result<(), RemoteError>;
    /// The same, with more room.
    fn store_more(&self, name: &str, row: Vec<i32, 3>) -> Result<(), RemoteError>;
}

#[test]
fn heapless_messages_round_trip() {
    let reading = Reading { label: "volts".try_into().unwrap(), samples: [1, -1].into() };
    let mut body = Vec::<u8, 16>::new();
    sensor_methods::Read::encode_ok(Native, &reading, &mut body.writer()).unwrap();
    assert_eq!(body, *b"\x05volts\x02\x02\x01");
    assert_eq!(sensor_methods::Read::decode_ok(Native, &mut body), Ok(reading));
}

#[test]
fn a_value_beyond_its_capacity_is_refused() {
    let cases: [(&str, &[i32], bool); 3] =
        [("four", &[1, 2], true), ("fives", &[], false), ("", &[1, 2, 3], false)];
    for wire in [Dialect::Native, Dialect::Hadoop] {
        for (name, row, fits) in cases {
            let mut body = Vec::<u8, 128>::new();
            let args = (name, row.try_into().unwrap());
            table_methods::StoreMore::encode_args(wire, &args, &mut body.writer()).unwrap();
            assert_eq!(
                table_methods::Store::decode_args(wire, &mut body).is_ok(),
                fits,
                "{name} on {wire:?}"
            );
        }
    }
}

#[test]
fn a_body_that_does_not_fit_its_buffer_is_an_error() {
    for wire in [Dialect::Native, Dialect::Hadoop] {
        let mut body = Vec::<u8, 4>::new();
        let written =
            table_methods::StoreMore::encode_args(wire, &("a name", Vec::new()), &mut body.writer());
        assert_eq!(written, Err(CodecError::Full));
    }
}
