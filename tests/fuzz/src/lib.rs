//! What the fuzz targets share.
#![allow(clippy::result_large_err, reason = "with no allocator an error holds its text in place")]

mod peer;
mod service;

use arbitrary::{Arbitrary, Unstructured};
pub use peer::{Peer, Say};
use rpc_sans_io::body::CodecError;
use rpc_sans_io::wire::{Buffer, Dialect, Writer};
pub use service::*;

/// A wire, and as many steps as `bytes` describe. An arbitrary `Vec` would seldom have more than a few.
pub fn script<'a, S: Arbitrary<'a>>(bytes: &'a [u8]) -> (Dialect, Vec<S>) {
    let mut input = Unstructured::new(bytes);
    let wire = *input.choose(&[Dialect::Native, Dialect::Line, Dialect::Hadoop]).unwrap();
    (wire, std::iter::from_fn(|| (!input.is_empty()).then(|| input.arbitrary().ok())?).collect())
}

/// Up to 31 bytes, which leaves input for the steps that follow.
pub fn short<'a>(input: &mut Unstructured<'a>) -> arbitrary::Result<&'a [u8]> {
    let len = input.int_in_range(0..=31)?;
    input.bytes(input.len().min(len))
}

/// The bytes that `write` writes.
pub fn written(write: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    write(&mut bytes.writer())?;
    Ok(bytes)
}
