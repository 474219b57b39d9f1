//! The three test protocols. Java compares fingerprints, so each Writable one has exactly the methods of
//! its interface in `tests/hadoop/src`.
#![allow(missing_docs, reason = "tests/captures/README.md describes the methods")]

use rpc_smol::writable::{AnyWritable, BytesWritable, IntWritable, LongWritable, Text};
use rpc_smol::{Context, RemoteError, java_enum, service};

#[service(wires(native, writable))]
pub trait ClientProtocol {
    #[idempotent]
    fn echo(&self, value: Option<&str>) -> Result<Option<String>, RemoteError>;
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    fn fail(&self, context: &Context, message: Option<&str>) -> Result<(), RemoteError>;
    #[idempotent]
    fn sleep(&self, millis: i32) -> Result<i32, RemoteError>;
}

/// A Java array of objects: it may be null, and so may each element.
pub type Objects<T> = Option<Vec<Option<T>>>;

macro_rules! types_protocol {
    ($($name:ident: $ty:ty,)*) => {
        #[service(wires(writable))]
        pub trait TypesProtocol {
            fn nothing(&self) -> Result<(), RemoteError>;
            $(
                #[java_name = "same"]
                fn $name(&self, value: $ty) -> Result<$ty, RemoteError>;
            )*
        }

        impl TypesProtocol for super::servant::Servant {
            fn nothing(&self) -> Result<(), RemoteError> {
                Ok(())
            }

            $(fn $name(&self, value: $ty) -> Result<$ty, RemoteError> {
                Ok(value)
            })*
        }
    };
}

types_protocol! {
    same_boolean: bool,
    same_byte: i8,
    same_char: u16,
    same_short: i16,
    same_int: i32,
    same_long: i64,
    same_float: f32,
    same_double: f64,
    same_string: Option<String>,
    same_enum: Option<TimeUnit>,
    same_text: Option<Text>,
    same_bytes_writable: Option<BytesWritable>,
    same_int_writable: Option<IntWritable>,
    same_long_writable: Option<LongWritable>,
    same_writable: Option<AnyWritable>,
    same_bytes: Option<Vec<u8>>,
    same_ints: Option<Vec<i32>>,
    same_longs: Option<Vec<i64>>,
    same_int_arrays: Objects<Vec<i32>>,
    same_strings: Objects<String>,
    same_texts: Objects<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
    Days,
}

java_enum!(TimeUnit = "java.util.concurrent.TimeUnit" {
    Nanoseconds = "NANOSECONDS",
    Microseconds = "MICROSECONDS",
    Milliseconds = "MILLISECONDS",
    Seconds = "SECONDS",
    Minutes = "MINUTES",
    Hours = "HOURS",
    Days = "DAYS",
});

#[service(wires(protobuf), java_interface = "EchoProtocolPB")]
pub trait EchoProtocol {
    #[idempotent]
    fn echo(&self, request: Phrase) -> Result<Phrase, RemoteError>;
    #[idempotent]
    fn add(&self, request: Terms) -> Result<Sum, RemoteError>;
    fn fail(&self, context: &Context, request: Phrase) -> Result<(), RemoteError>;
    #[idempotent]
    fn sleep(&self, request: Delay) -> Result<(), RemoteError>;
    #[idempotent]
    fn whoami(&self, context: &Context, request: ()) -> Result<Phrase, RemoteError>;
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Phrase {
    #[prost(string, required, tag = 1)]
    pub message: String,
}

impl From<&str> for Phrase {
    fn from(message: &str) -> Self {
        Self { message: message.into() }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Terms {
    #[prost(int32, required, tag = 1)]
    pub a: i32,
    #[prost(int32, required, tag = 2)]
    pub b: i32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Sum {
    #[prost(int32, required, tag = 1)]
    pub sum: i32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Delay {
    #[prost(int32, required, tag = 1)]
    pub millis: i32,
}
