//! postcard's decoder, with the limits that it lacks and with byte vectors copied whole.

use postcard::Error;
use postcard::de_flavors::Slice;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use simdutf8::basic::from_utf8;

use super::{CodecError, MAX_DECODED};

/// A body may build this much, and [`BUDGET_PER_BYTE`] more for each byte that it has.
const BASE_BUDGET: usize = (4u64 << 20) as usize;
const BUDGET_PER_BYTE: usize = 32;
const MAX_DEPTH: u8 = 128;
/// Without an allocator every type has a fixed size and depth, so nothing needs counting.
const METERED: bool = cfg!(feature = "alloc");

/// Reads the postcard values of one body, charging every element that it builds against a budget.
pub struct Decoder<'de> {
    postcard: postcard::Deserializer<'de, Slice<'de>>,
    budget: usize,
    /// The size of the place that the next value goes to. A larger value is behind a `Box`.
    place: usize,
    depth: u8,
}

impl<'de> Decoder<'de> {
    /// Starts on `body`.
    #[inline]
    pub fn new(body: &'de [u8]) -> Self {
        let budget = body.len().saturating_mul(BUDGET_PER_BYTE).saturating_add(BASE_BUDGET).min(MAX_DECODED);
        let budget = if METERED { budget } else { 0 };
        Self { postcard: postcard::Deserializer::from_bytes(body), budget, place: 0, depth: 0 }
    }

    /// Reads a body that holds one value.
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
            Error::DeserializeUnexpectedEnd => CodecError::Invalid("the body ends inside a value"),
            _ => CodecError::Invalid("a value does not fit its type"),
        })
    }

    /// Checks that nothing is left.
    #[inline(always)]
    pub fn end(self) -> Result<(), CodecError> {
        CodecError::end_of(self.postcard.finalize().unwrap_or_default())
    }

    #[inline]
    fn value<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        #[cfg(feature = "alloc")]
        {
            use alloc::vec::Vec;
            let mut found = None::<T>;
            if let Ok(slot) = castaway::cast!(&mut found, &mut Option<Vec<u8>>) {
                *slot = Some(self.leaf::<&[u8]>()?.to_vec());
            } else if let Ok(slot) = castaway::cast!(&mut found, &mut Option<Option<Vec<u8>>>) {
                *slot = Some(self.leaf::<Option<&[u8]>>()?.map(<[u8]>::to_vec));
            }
            if let Some(value) = found {
                return Ok(value);
            }
            self.place = size_of::<T>();
        }
        T::deserialize(self)
    }

    #[inline]
    fn seeded<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.place = size_of::<S::Value>();
        seed.deserialize(self)
    }

    #[inline]
    fn leaf<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        T::deserialize(&mut self.postcard)
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        self.depth += u8::from(METERED);
        if METERED && self.depth > MAX_DEPTH {
            return Err(Error::SerdeDeCustom);
        }
        if METERED && size_of::<T>() > self.place {
            self.place = size_of::<T>();
            self.charge(self.place)?;
        }
        let value = read(self)?;
        self.depth -= u8::from(METERED);
        Ok(value)
    }

    /// A sequence's or map's length. One that the budget cannot pay a byte apiece for fails at once.
    #[inline]
    fn length(&mut self) -> Result<usize, Error> {
        let left = self.leaf::<usize>()?;
        self.charge(left).map(|()| left)
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.budget = self.budget.saturating_sub(bytes);
        if METERED && self.budget == 0 { Err(Error::SerdeDeCustom) } else { Ok(()) }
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
        deserialize_char deserialize_bytes deserialize_byte_buf
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(from_utf8(self.leaf()?).map_err(|_| Error::DeserializeBadUtf8)?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.nested(|inner| if inner.leaf()? { visitor.visit_some(inner) } else { visitor.visit_none() })
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value, Error> {
        self.nested(|inner| visitor.visit_newtype_struct(inner))
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let left = self.length()?;
        self.nested(|decoder| visitor.visit_seq(Parts::<true> { decoder, left }))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let left = self.length()?;
        self.nested(|decoder| visitor.visit_map(Parts::<true> { decoder, left }))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, left: usize, visitor: V) -> Result<V::Value, Error> {
        self.nested(|decoder| visitor.visit_seq(Parts::<false> { decoder, left }))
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

/// The parts of a compound value. Those of a sequence or a map are `CHARGED`; fields are paid for with
/// the element that holds them.
struct Parts<'a, 'de, const CHARGED: bool> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
}

impl<'de, const CHARGED: bool> Parts<'_, 'de, CHARGED> {
    #[inline]
    fn part<T>(
        &mut self,
        read: impl FnOnce(&mut Decoder<'de>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if CHARGED && size_of::<T>() > 1 {
            self.decoder.charge(size_of::<T>() - 1)?;
        }
        read(self.decoder).map(Some)
    }
}

impl<'de, const CHARGED: bool> de::SeqAccess<'de> for Parts<'_, 'de, CHARGED> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.part(|decoder| decoder.seeded(seed))
    }

    #[inline]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Error> {
        self.part(Decoder::value)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_, 'de, true> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.part(|decoder| decoder.seeded(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.decoder.charge(size_of::<S::Value>())?;
        self.decoder.seeded(seed)
    }

    fn next_entry<K: Deserialize<'de>, V: Deserialize<'de>>(&mut self) -> Result<Option<(K, V)>, Error> {
        self.part(|decoder| Ok((decoder.value()?, decoder.value()?)))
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
