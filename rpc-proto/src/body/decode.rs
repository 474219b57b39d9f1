//! postcard's decoder, with the limits that it lacks and with byte vectors copied whole.

use core::convert::Infallible;
use core::marker::PhantomData;

use postcard::de_flavors::Slice;
use postcard::{DecodeError, UnexpectedEnd};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use simdutf8::basic::from_utf8;

use super::{CodecError, Meter, footprint};
use crate::wire::Native;
use crate::wire::fields::Cursor;

type Error = postcard::DeserializerError<UnexpectedEnd, Infallible>;

const MAX_DEPTH: u8 = 128;
/// Without an allocator every type has a fixed size and depth, so nothing needs counting.
const METERED: bool = cfg!(feature = "alloc");

/// Reads the postcard values of one body, charging every element that it builds against a budget.
pub struct Decoder<'de> {
    postcard: postcard::Deserializer<'de, Slice<'de>>,
    /// What `budget` started at.
    #[cfg(feature = "alloc")]
    limit: usize,
    /// The bytes that may still be built, plus one: zero means that the body asked for too much.
    budget: usize,
    /// The size of the place that the next value goes to. A larger value is behind a `Box`.
    place: usize,
    depth: u8,
}

impl<'de> Decoder<'de> {
    /// Starts on `body`, with the default limit.
    #[inline]
    pub fn new(body: &'de [u8]) -> Self {
        Self::metered(Native, body)
    }

    /// Starts on `body`, with the limit of `meter`.
    #[inline]
    pub fn metered(meter: impl Meter, body: &'de [u8]) -> Self {
        let limit = if METERED { meter.limit(body.len()).saturating_add(1) } else { 0 };
        Self {
            postcard: postcard::Deserializer::from_bytes(body),
            #[cfg(feature = "alloc")]
            limit,
            budget: limit,
            place: 0,
            depth: 0,
        }
    }

    /// Reads a body that holds one value, with the default limit.
    #[inline]
    pub fn only<T: Deserialize<'de>>(body: &'de [u8]) -> Result<T, CodecError> {
        let mut decoder = Self::new(body);
        let value = decoder.read()?;
        decoder.end().map(|()| value)
    }

    /// Reads the next value.
    #[inline(always)]
    pub fn read<T: Deserialize<'de>>(&mut self) -> Result<T, CodecError> {
        self.value().map_err(|error| match error {
            _ if METERED && self.depth > MAX_DEPTH => {
                CodecError::Invalid("the value is nested more than 128 deep")
            }
            _ if METERED && self.budget == 0 => CodecError::TOO_COSTLY,
            Error::Decode(DecodeError::Pop(_)) => CodecError::Invalid("the body ends inside a value"),
            _ => CodecError::Invalid("a value does not fit its type"),
        })
    }

    /// Checks that nothing is left.
    #[inline(always)]
    pub fn end(self) -> Result<(), CodecError> {
        CodecError::end_of(self.postcard.finalize().unwrap_or_default())
    }

    /// Checks that nothing is left, and tells `meter` what was built.
    #[inline(always)]
    pub fn end_metered(self, _meter: impl Meter) -> Result<(), CodecError> {
        #[cfg(feature = "alloc")]
        _meter.record(self.limit - self.budget);
        self.end()
    }

    #[inline]
    fn value<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        #[cfg(feature = "alloc")]
        {
            use alloc::vec::Vec;
            let mut found = None::<T>;
            if let Ok(slot) = castaway::cast!(&mut found, &mut Option<Vec<u8>>) {
                *slot = Some(self.bytes_to_copy()?.to_vec());
            } else if let Ok(slot) = castaway::cast!(&mut found, &mut Option<Option<Vec<u8>>>) {
                *slot = Some(if self.leaf()? { Some(self.bytes_to_copy()?.to_vec()) } else { None });
            }
            if let Some(value) = found {
                return Ok(value);
            }
            self.enter::<T>()?;
        }
        T::deserialize(self)
    }

    #[inline]
    fn seeded<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        if METERED {
            self.enter::<S::Value>()?;
        }
        seed.deserialize(self)
    }

    /// Notes that the next value goes to a place of type `T`.
    #[inline]
    fn enter<T>(&mut self) -> Result<(), Error> {
        self.place = size_of::<T>();
        match footprint::of_pointer::<T>() {
            0 => Ok(()),
            bytes => self.charge(bytes),
        }
    }

    /// Reads a string or a byte string, by the routine that firmware already has for its frames.
    #[inline]
    fn bytes(&mut self) -> Result<&'de [u8], Error> {
        let unread = core::mem::replace(&mut self.postcard, postcard::Deserializer::from_bytes(&[]));
        let mut cursor = Cursor(unread.finalize()?);
        let bytes = cursor.delimited().ok_or(DecodeError::Pop(UnexpectedEnd))?;
        self.postcard = postcard::Deserializer::from_bytes(cursor.0);
        Ok(bytes)
    }

    /// Reads a string or a byte string that the caller will copy to the heap.
    #[inline]
    fn bytes_to_copy(&mut self) -> Result<&'de [u8], Error> {
        let bytes = self.bytes()?;
        if METERED && !bytes.is_empty() {
            self.charge(bytes.len() + footprint::BLOCK)?;
        }
        Ok(bytes)
    }

    #[inline]
    fn leaf<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        T::deserialize(&mut self.postcard)
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        self.depth += u8::from(METERED);
        if METERED && self.depth > MAX_DEPTH {
            return Err(de::Error::custom("too deep"));
        }
        if METERED && size_of::<T>() > self.place {
            self.place = size_of::<T>();
            self.charge(self.place)?;
        }
        let value = read(self)?;
        self.depth -= u8::from(METERED);
        Ok(value)
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.budget = self.budget.saturating_sub(bytes);
        if METERED && self.budget == 0 { Err(de::Error::custom("too costly")) } else { Ok(()) }
    }
}

macro_rules! leaves {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.postcard.$method(visitor)
        }
    )*};
}

type Name = &'static str;
type Names = &'static [Name];

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    leaves! {
        deserialize_any deserialize_ignored_any deserialize_identifier deserialize_unit deserialize_bool
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_f32
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_f64
        deserialize_char deserialize_bytes
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(from_utf8(self.bytes()?).map_err(|_| DecodeError::BadUtf8)?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !METERED {
            return self.deserialize_str(visitor);
        }
        visitor.visit_borrowed_str(from_utf8(self.bytes_to_copy()?).map_err(|_| DecodeError::BadUtf8)?)
    }

    #[inline]
    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.bytes_to_copy()?)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.nested(|inner| if inner.leaf()? { visitor.visit_some(inner) } else { visitor.visit_none() })
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _name: Name, visitor: V) -> Result<V::Value, Error> {
        #[cfg(feature = "alloc")]
        if _name == super::adapters::cbor::NAME {
            let bytes = self.leaf()?;
            self.charge(super::adapters::cbor::cost(bytes))?;
            return visitor.visit_borrowed_bytes(bytes);
        }
        self.nested(|inner| visitor.visit_newtype_struct(inner))
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let left = self.leaf()?;
        self.nested(|decoder| visitor.visit_seq(Elements::<V::Value>::new(decoder, left)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let left = self.leaf()?;
        self.nested(|decoder| visitor.visit_map(Elements::<V::Value>::new(decoder, left)))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, left: usize, visitor: V) -> Result<V::Value, Error> {
        self.nested(|decoder| visitor.visit_seq(Fields { decoder, left }))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: Name,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: Name, _: Names, visitor: V) -> Result<V::Value, Error> {
        self.nested(|inner| visitor.visit_enum(inner))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The fields of a tuple or a struct, whose memory is paid for with the value that holds them.
struct Fields<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
}

impl<'de> Fields<'_, 'de> {
    #[inline]
    fn next<T>(
        &mut self,
        read: impl FnOnce(&mut Decoder<'de>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        read(self.decoder).map(Some)
    }
}

impl<'de> de::SeqAccess<'de> for Fields<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next(|decoder| decoder.seeded(seed))
    }

    #[inline]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Error> {
        self.next(Decoder::value)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

/// The elements of a collection of type `C`. The first one pays for all, as only then is their size known.
struct Elements<'a, 'de, C> {
    fields: Fields<'a, 'de>,
    is_paid: bool,
    collection: PhantomData<C>,
}

impl<'a, 'de, C> Elements<'a, 'de, C> {
    #[inline]
    fn new(decoder: &'a mut Decoder<'de>, left: usize) -> Self {
        Self { fields: Fields { decoder, left }, is_paid: left == 0, collection: PhantomData }
    }

    #[inline]
    fn next<T>(
        &mut self,
        read: impl FnOnce(&mut Decoder<'de>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        if METERED && !self.is_paid {
            self.is_paid = true;
            self.fields.decoder.charge(footprint::of_collection::<C>(self.fields.left, size_of::<T>()))?;
        }
        self.fields.next(read)
    }
}

impl<'de, C> de::SeqAccess<'de> for Elements<'_, 'de, C> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next(|decoder| decoder.seeded(seed))
    }

    #[inline]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Error> {
        self.next(Decoder::value)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.fields.left)
    }
}

impl<'de, C> de::MapAccess<'de> for Elements<'_, 'de, C> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next(|decoder| decoder.seeded(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.fields.decoder.charge(size_of::<S::Value>())?;
        self.fields.decoder.seeded(seed)
    }

    fn next_entry<K: Deserialize<'de>, V: Deserialize<'de>>(&mut self) -> Result<Option<(K, V)>, Error> {
        self.next(|decoder| Ok((decoder.value()?, decoder.value()?)))
    }
}

impl<'de> de::EnumAccess<'de> for &mut Decoder<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let index = self.leaf::<u32>()?;
        Ok((seed.deserialize(IntoDeserializer::<Error>::into_deserializer(index))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Decoder<'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.seeded(seed)
    }

    fn newtype_variant<T: Deserialize<'de>>(self) -> Result<T, Error> {
        self.value()
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }
}
