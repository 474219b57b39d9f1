//! Hadoop's own Writables. They travel on the native wire too.

#[cfg(feature = "alloc")]
pub use heap::{AnyWritable, BytesWritable, ProtocolSignature, Text};

use super::{CodecError, DataInput, DataOutput, Object, ReadObject, Writable};

macro_rules! numbers {
    ($($name:ident($ty:ty))*) => {$(
        #[doc = concat!("`org.apache.hadoop.io.", stringify!($name), "`.")]
        #[crate::message]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub $ty);

        impl Writable for $name {
            const CLASS: &'static str = concat!("org.apache.hadoop.io.", stringify!($name));

            fn write(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
                self.0.write_value(out)
            }

            fn read(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
                <$ty>::read_value(input).map(Self)
            }
        }
    )*};
}

numbers!(IntWritable(i32) LongWritable(i64));

#[cfg(feature = "alloc")]
mod heap {
    use alloc::string::String;
    use alloc::vec::Vec;

    use super::*;
    use crate::writable::Class;
    use crate::writable::object::WRITABLE;

    /// `org.apache.hadoop.io.Text`: a string of any length.
    #[crate::message]
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Text(pub String);

    impl Writable for Text {
        const CLASS: &'static str = "org.apache.hadoop.io.Text";

        fn write(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
            out.text(&self.0);
            Ok(())
        }

        fn read(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
            input.text().map(|text| Self(text.into()))
        }
    }

    /// `org.apache.hadoop.io.BytesWritable`. As a result it is a seventh the size of a `byte[]`.
    #[crate::message]
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct BytesWritable(pub Vec<u8>);

    impl Writable for BytesWritable {
        const CLASS: &'static str = "org.apache.hadoop.io.BytesWritable";

        fn write(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
            out.length(self.0.len()).map(|()| out.bytes(&self.0))
        }

        fn read(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
            Vec::read_packed(input).map(Self)
        }
    }

    /// `org.apache.hadoop.ipc.ProtocolSignature`: what a server says of one protocol.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct ProtocolSignature {
        /// The server's version.
        pub version: i64,
        /// The methods' fingerprints, unless the client's hash showed that it has the same.
        pub methods: Option<Vec<i32>>,
    }

    impl Writable for ProtocolSignature {
        const CLASS: &'static str = "org.apache.hadoop.ipc.ProtocolSignature";

        fn write(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
            self.version.write_value(out)?;
            self.methods.is_some().write_value(out)?;
            self.methods.iter().try_for_each(|methods| {
                out.length(methods.len())?;
                i32::write_packed(methods, out)
            })
        }

        fn read(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
            let version = i64::read_value(input)?;
            Ok(Self {
                version,
                methods: bool::read_value(input)?.then(|| Vec::read_packed(input)).transpose()?,
            })
        }
    }

    macro_rules! any_writable {
        ($($variant:ident($ty:ident))*) => {
            /// A value declared as `org.apache.hadoop.io.Writable`, of one of Hadoop's own classes. For
            /// another set of classes, implement [`Object`] and [`ReadObject`] on an enum of them.
            #[crate::message]
            #[derive(Clone, Debug, PartialEq, Eq)]
            pub enum AnyWritable {
                $(#[doc = concat!("A [`", stringify!($ty), "`].")] $variant($ty),)*
            }

            impl Object for AnyWritable {
                const CLASS: Class = WRITABLE;

                fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
                    match self {
                        $(Self::$variant(value) => value.write_value(out),)*
                    }
                }
            }

            impl ReadObject<'_> for AnyWritable {
                fn read_value(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
                    $(if input.next_name_is(<$ty as Object>::CLASS) {
                        return $ty::read_value(input).map(Self::$variant);
                    })*
                    Err(CodecError::Invalid("a Writable is not a Text, BytesWritable, IntWritable or LongWritable"))
                }
            }
        };
    }

    any_writable!(Text(Text) Bytes(BytesWritable) Int(IntWritable) Long(LongWritable));
}
