//! Echo calls of each kind of body, from empty to 64 MiB.

use harness::Result;
use rpc_std::writable::{BytesWritable, Text};
use rpc_std::{Client, Error};

use crate::server::Server;
use crate::service::{Blob, Entry, NativeProxy, Owner, ProtobufProxy, WritablesProxy};
use crate::{check, heading, row, time};

const SIZES: [usize; 5] = [0, 1 << 10, 100 << 10, (64 << 20) / 10, 64 << 20];

pub fn run() -> Result {
    let server = Server::start(harness::LISTEN)?;
    let hadoop = Client::builder().hadoop().connect(&server.address)?;
    let native = NativeProxy::new(Client::connect(&server.address)?);
    let (writables, protobuf) = (WritablesProxy::new(&hadoop), ProtobufProxy::new(&hadoop));
    let bytes = |size: usize| (0..size).map(|at| (at * 31) as u8).collect::<Vec<_>>();
    let text = |size: usize| "Grüße, Welt! ".repeat(size / 15);
    let numbers =
        |size: usize| (0..size as u32 / 4).map(|at| at.wrapping_mul(2_654_435_761) >> (at % 32)).collect();

    heading(&["Echo: time per call", "0 B", "1 KiB", "100 KiB", "6.4 MiB", "64 MiB"]);
    sizes("native `Vec<u8>`", bytes, |value| native.bytes(value))?;
    sizes("native `String`", text, |value| native.text(value))?;
    sizes("native `Vec<u32>`", numbers, |value| native.numbers(value))?;
    sizes(
        "native nested structs",
        |size| (0..size / 100).map(entry).collect(),
        |value| native.entries(value),
    )?;
    sizes("Writable `BytesWritable`", |size| BytesWritable(bytes(size)), |value| writables.bytes(value))?;
    sizes("Writable `Text`", |size| Text(text(size)), |value| writables.text(value))?;
    sizes("protobuf `bytes`", |size| Blob { bytes: bytes(size) }, |value| protobuf.bytes(value))
}

/// Each reply is the next request, so nothing is cloned.
fn sizes<T: Clone + PartialEq>(
    name: &str,
    make: impl Fn(usize) -> T,
    echo: impl Fn(T) -> std::result::Result<T, Error>,
) -> Result {
    row(
        name,
        SIZES.map(|size| {
            let expected = make(size);
            let mut value = Some(expected.clone());
            time(|| {
                let reply = echo(value.take().ok_or("an earlier call failed")?)?;
                check(&*value.insert(reply), &expected).map(|()| 1)
            })
        }),
    )
}

/// About 100 bytes on the wire.
pub fn entry(number: usize) -> Entry {
    Entry {
        name: format!("/user/warehouse/events/part-{number:08}.parquet"),
        length: number as u64 * 4099,
        owner: Some(Owner { user: "warehouse".into(), mode: 0o644 }),
        blocks: (0..8).map(|block| (1 << 30) + number as u32 + block).collect(),
    }
}
