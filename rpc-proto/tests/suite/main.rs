//! The crate as its users see it. The lints show that what the attributes write is clean.
#![deny(warnings, missing_docs)]

mod captures;
mod changed_types;
mod errors;
mod golden;
mod hadoop_frames;
mod loopback;
mod postcard_bodies;
mod properties;
mod protobuf;
mod released_keys;
pub mod services;
mod sharing;
mod signatures;
mod types;
mod writable;

/// Bytes from hex, which may hold spaces.
fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex.replace(' ', "")).unwrap()
}
