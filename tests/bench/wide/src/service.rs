//! Echo services for each kind of body.

use std::time::Duration;

use rpc_smol::writable::{BytesWritable, Text};
use rpc_smol::{RemoteError, message, service};

#[message]
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub name: String,
    pub length: u64,
    pub owner: Option<Owner>,
    pub blocks: Vec<u32>,
}

#[message]
#[derive(Clone, PartialEq)]
pub struct Owner {
    pub user: String,
    pub mode: u16,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Blob {
    #[prost(bytes = "vec", required, tag = 1)]
    pub bytes: Vec<u8>,
}

#[service(name = "Native", version = 1)]
pub trait Native {
    fn bytes(&self, value: Vec<u8>) -> Result<Vec<u8>, RemoteError>;
    fn text(&self, value: String) -> Result<String, RemoteError>;
    fn numbers(&self, value: Vec<u32>) -> Result<Vec<u32>, RemoteError>;
    fn entries(&self, value: Vec<Entry>) -> Result<Vec<Entry>, RemoteError>;
}

#[service(name = "Calc", version = 1, wires(native, writable))]
pub trait Calc {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    #[at_most_once]
    fn add_once(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    /// Answers after 100 ms.
    fn add_slowly(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
}

#[service(name = "Writables", version = 1, wires(writable))]
pub trait Writables {
    fn bytes(&self, value: BytesWritable) -> Result<BytesWritable, RemoteError>;
    fn text(&self, value: Text) -> Result<Text, RemoteError>;
}

#[service(name = "Protobuf", version = 1, wires(protobuf))]
pub trait Protobuf {
    fn bytes(&self, value: Blob) -> Result<Blob, RemoteError>;
}

#[service]
pub trait Directory {
    fn list(&self, count: u32) -> Result<Vec<Entry>, ()>;
}

/// Entries that are made once, so that a listing costs the server only a copy.
pub struct Entries(pub Vec<Entry>);

impl AsyncDirectory for Entries {
    async fn list(&self, count: u32) -> Result<Vec<Entry>, ()> {
        self.0.get(..count as usize).map(<[Entry]>::to_vec).ok_or(())
    }
}

pub struct Handler;

macro_rules! echo {
    ($service:ident: $($method:ident($ty:ty))*) => {
        impl $service for Handler {
            $(async fn $method(&self, value: $ty) -> Result<$ty, RemoteError> {
                Ok(value)
            })*
        }
    };
}

echo!(AsyncNative: bytes(Vec<u8>) text(String) numbers(Vec<u32>) entries(Vec<Entry>));
echo!(AsyncWritables: bytes(BytesWritable) text(Text));
echo!(AsyncProtobuf: bytes(Blob));

impl AsyncCalc for Handler {
    async fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Ok(a + b)
    }

    async fn add_once(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        Ok(a + b)
    }

    async fn add_slowly(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        smol::Timer::after(Duration::from_millis(100)).await;
        Ok(a + b)
    }
}
