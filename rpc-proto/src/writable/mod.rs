//! Bodies of Hadoop's Writable engine. `docs/hadoop.md` has the table of Rust and Java types.
//!
//! Implement [`Writable`] for a class of your own, and declare an enum with [`java_enum!`](crate::java_enum).

mod array;
pub(crate) mod class;
mod data;
mod object;
mod types;

pub use class::{Class, fingerprint, methods_hash};
pub(crate) use data::write_string;
pub use data::{DataInput, DataOutput};
pub use object::{Object, ReadObject};
#[cfg(feature = "alloc")]
pub use types::{AnyWritable, BytesWritable, ProtocolSignature, Text};
pub use types::{IntWritable, LongWritable};

pub use crate::body::CodecError;

/// A Rust type that stands for a Java class that implements `org.apache.hadoop.io.Writable`.
pub trait Writable: Sized {
    /// The Java class's full name.
    const CLASS: &'static str;
    /// An enum is written with no second class name.
    #[doc(hidden)]
    const IS_ENUM: bool = false;

    /// Does what the class's `write` does.
    fn write(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError>;
    /// Does what the class's `readFields` does.
    fn read(input: &mut DataInput<'_>) -> Result<Self, CodecError>;
}

/// Lets a Rust enum stand for a Java one, whose constants travel by name.
///
/// ```
/// enum Unit { Seconds, Days }
///
/// rpc_proto::java_enum!(Unit = "java.util.concurrent.TimeUnit" { Seconds = "SECONDS", Days = "DAYS" });
/// ```
#[macro_export]
macro_rules! java_enum {
    ($ty:ty = $class:literal { $($variant:ident = $constant:literal),+ $(,)? }) => {
        impl $crate::writable::Writable for $ty {
            const CLASS: &'static str = $class;
            const IS_ENUM: bool = true;

            fn write(
                &self,
                out: &mut $crate::writable::DataOutput<'_, '_>,
            ) -> ::core::result::Result<(), $crate::writable::CodecError> {
                out.string(match self { $(Self::$variant => $constant,)+ })
            }

            fn read(
                input: &mut $crate::writable::DataInput<'_>,
            ) -> ::core::result::Result<Self, $crate::writable::CodecError> {
                match input.string()? {
                    $($constant => Ok(Self::$variant),)+
                    _ => Err($crate::writable::CodecError::Invalid(concat!("unknown constant of ", $class))),
                }
            }
        }
    };
}
