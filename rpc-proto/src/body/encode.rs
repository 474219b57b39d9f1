//! postcard's encoder, with byte vectors copied whole at any depth: serde alone writes them byte by byte.

use core::convert::Infallible;

use serde::ser::{self, Serialize, Serializer};

use super::CodecError;
use crate::wire::Writer;

type Error = postcard::SerializerError<Infallible, Infallible>;

/// Appends `value` in postcard's format.
#[inline]
pub fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Writer<'_>) -> Result<(), CodecError> {
    let mut encoder = Encoder(out);
    encoder
        .value(value)
        .map_err(|_| CodecError::Invalid("the value's `Serialize` failed, or gave no length"))?;
    out.fits()
}

struct Sink<'w, 'b>(&'w mut Writer<'b>);

impl postcard::ser_flavors::Flavor for Sink<'_, '_> {
    type Output = ();
    type PushError = Infallible;
    type FinalizeError = Infallible;

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        match bytes {
            [byte] => self.0.byte(*byte),
            _ => self.0.put(bytes),
        }
        Ok(())
    }

    #[inline]
    fn try_push(&mut self, byte: u8) -> Result<(), Infallible> {
        self.0.byte(byte);
        Ok(())
    }

    fn finalize(self) -> Result<(), Infallible> {
        Ok(())
    }
}

struct Encoder<'w, 'b>(&'w mut Writer<'b>);

impl<'b> Encoder<'_, 'b> {
    #[inline]
    fn postcard(&mut self) -> postcard::Serializer<Sink<'_, 'b>> {
        postcard::Serializer::from_flavor(Sink(self.0))
    }

    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        if let Ok(bytes) = castaway::cast!(value, &[u8]) {
            return self.serialize_bytes(bytes);
        }
        #[cfg(feature = "alloc")]
        if let Ok(bytes) = castaway::cast!(value, &alloc::vec::Vec<u8>) {
            return self.serialize_bytes(bytes);
        }
        value.serialize(self)
    }
}

/// Methods that postcard does all of.
macro_rules! leaves {
    ($($method:ident($($arg:ident: $ty:ty),*))*) => {$(
        #[inline]
        fn $method(self, $($arg: $ty),*) -> Result<(), Error> {
            self.postcard().$method($($arg),*)
        }
    )*};
}

/// Methods where postcard writes the opening, and the parts come back to this encoder.
macro_rules! openings {
    ($($part:ident $method:ident($($arg:ident: $ty:ty),*))*) => {$(
        type $part = Self;

        #[inline]
        fn $method(self, $($arg: $ty),*) -> Result<Self, Error> {
            self.postcard().$method($($arg),*)?;
            Ok(self)
        }
    )*};
}

type Name = &'static str;

impl Serializer for &mut Encoder<'_, '_> {
    type Ok = ();
    type Error = Error;

    leaves! {
        serialize_bool(v: bool) serialize_char(v: char) serialize_f32(v: f32) serialize_f64(v: f64)
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64) serialize_i128(v: i128)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64) serialize_u128(v: u128)
        serialize_str(v: &str) serialize_none() serialize_unit()
        serialize_unit_struct(name: Name) serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    openings! {
        SerializeSeq serialize_seq(len: Option<usize>)
        SerializeMap serialize_map(len: Option<usize>)
        SerializeTuple serialize_tuple(len: usize)
        SerializeStruct serialize_struct(name: Name, len: usize)
        SerializeTupleStruct serialize_tuple_struct(name: Name, len: usize)
        SerializeTupleVariant serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize)
        SerializeStructVariant serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize)
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Error> {
        #[cfg(feature = "alloc")]
        if super::sharing::leave_out(bytes, self.0) {
            return Ok(());
        }
        self.postcard().serialize_bytes(bytes)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.postcard().serialize_some(&())?;
        self.value(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<(), Error> {
        self.value(value)
    }

    fn serialize_newtype_variant<T>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<(), Error>
    where
        T: Serialize + ?Sized,
    {
        self.postcard().serialize_unit_variant(name, index, variant)?;
        self.value(value)
    }

    fn collect_str<T: core::fmt::Display + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.postcard().collect_str(value)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! parts {
    ($($part:ident { $($method:ident($($key:ty)?))* $(; $skip:ident)? })*) => {$(
        impl ser::$part for &mut Encoder<'_, '_> {
            type Ok = ();
            type Error = Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result<(), Error> {
                self.value(value)
            })*

            // The reader would take the next field's bytes for the skipped one.
            $(fn $skip(&mut self, _: Name) -> Result<(), Error> {
                Err(ser::Error::custom("a field is skipped"))
            })?

            #[inline]
            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

parts! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(Name); skip_field }
    SerializeStructVariant { serialize_field(Name); skip_field }
}
