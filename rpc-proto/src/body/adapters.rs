//! What the attributes put around a value that serde cannot carry as it is. Each adapter works as serde_with's do.

use core::marker::PhantomData;

use serde::{Deserialize, Deserializer, Serializer};
use serde_with::de::DeserializeAsWrap;
use serde_with::ser::SerializeAsWrap;
use serde_with::{DeserializeAs, SerializeAs};

use crate::shape::{Message, Type};

/// Adapts each element of a `heapless::Vec` by `A`.
pub struct Bounded<A>(PhantomData<A>);

impl<T, A: SerializeAs<T>, L: heapless::LenType, const N: usize> SerializeAs<heapless::Vec<T, N, L>>
    for Bounded<A>
{
    fn serialize_as<S: Serializer>(vec: &heapless::Vec<T, N, L>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(vec.iter().map(SerializeAsWrap::<T, A>::new))
    }
}

impl<'de, T, A: DeserializeAs<'de, T>, L: heapless::LenType, const N: usize>
    DeserializeAs<'de, heapless::Vec<T, N, L>> for Bounded<A>
{
    fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<heapless::Vec<T, N, L>, D::Error> {
        let wrapped = heapless::Vec::<DeserializeAsWrap<T, A>, N, L>::deserialize(deserializer)?;
        Ok(wrapped.into_iter().map(DeserializeAsWrap::into_inner).collect())
    }
}

/// Stands for a generic type inside its own [`Type`], which as a constant cannot refer to itself.
pub struct Itself<D>(PhantomData<D>);

/// The id of a generic type's definition.
pub trait Identified {
    /// The id.
    const ID: u64;
}

impl<D: Identified> Message for Itself<D> {
    const TYPE: &'static Type = &Type::Enclosing(D::ID);
}

/// The two sides of a `Result` that a method names by an alias.
#[diagnostic::on_unimplemented(
    message = "a method returns `Result<T, E>` or an alias of it, and `{Self}` is neither",
    note = "a stream returns `impl Iterator<Item = Result<T, E>>`, and a method that returns nothing is `#[one_way]`"
)]
pub trait Fallible {
    /// The result.
    type Ok;
    /// The error.
    type Err;
}

impl<T, E> Fallible for Result<T, E> {
    type Ok = T;
    type Err = E;
}

/// The adapter of `#[message(serde)]`. A format for people, such as JSON, gets the value as it is.
pub struct Cbor;

impl Message for Cbor {
    const TYPE: &'static Type = &Type::Cbor;
}

#[cfg(feature = "alloc")]
pub(super) mod cbor {
    use alloc::vec::Vec;
    use core::fmt;

    use ciborium_ll::Header;
    use serde::de::{self, DeserializeOwned, Visitor};
    use serde::ser::{self, Serialize};

    use super::*;

    /// The name of the newtype around the bytes, by which the decoder knows to charge for what they build.
    pub(crate) const NAME: &str = "trunkline::Cbor";
    /// The memory of one value, and of a map's first node, as in a `serde_json::Value`.
    const VALUE_COST: usize = 40;
    const MAP_COST: usize = 512;

    impl<T: Serialize + ?Sized> SerializeAs<T> for Cbor {
        fn serialize_as<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
            if serializer.is_human_readable() {
                return value.serialize(serializer);
            }
            let mut bytes = Vec::new();
            ciborium::into_writer(value, &mut bytes).map_err(ser::Error::custom)?;
            serializer.serialize_newtype_struct(NAME, &SerializeAsWrap::<_, serde_with::Bytes>::new(&bytes))
        }
    }

    impl<'de, T: DeserializeOwned> DeserializeAs<'de, T> for Cbor {
        fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
            if deserializer.is_human_readable() {
                return T::deserialize(deserializer);
            }
            deserializer.deserialize_newtype_struct(NAME, Embedded(PhantomData))
        }
    }

    struct Embedded<T>(PhantomData<T>);

    impl<'de, T: DeserializeOwned> Visitor<'de> for Embedded<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a value in CBOR")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
            deserializer.deserialize_byte_buf(self)
        }

        fn visit_bytes<E: de::Error>(self, mut bytes: &[u8]) -> Result<T, E> {
            // ciborium lends a visitor only the strings that fit its scratch buffer.
            let mut scratch = alloc::vec![0; bytes.len().max(4)];
            let value = ciborium::de::from_reader_with_buffer(&mut bytes, &mut scratch).map_err(E::custom)?;
            if bytes.is_empty() { Ok(value) } else { Err(E::custom("bytes follow the value")) }
        }
    }

    /// An estimate of the memory that decoding `bytes` takes.
    pub(crate) fn cost(mut bytes: &[u8]) -> usize {
        let mut cost = bytes.len();
        while let Ok(header) = ciborium_ll::Decoder::from(&mut bytes).pull() {
            cost = cost.saturating_add(match header {
                Header::Map(len) if len != Some(0) => MAP_COST,
                _ => VALUE_COST,
            });
            if let Header::Bytes(Some(len)) | Header::Text(Some(len)) = header {
                bytes = bytes.get(len..).unwrap_or_default();
            }
        }
        cost
    }
}

/// The adapter of any type that is named `Bytes`. It changes nothing unless that is the one of the crate `bytes`.
#[cfg(not(feature = "bytes"))]
pub type Shared = serde_with::Same;
#[cfg(feature = "bytes")]
pub use shared::Shared;

#[cfg(feature = "bytes")]
mod shared {
    use core::any::{Any, TypeId};
    use core::fmt;

    use bytes::Bytes;
    use serde::de::{self, Visitor};

    use super::*;
    use crate::body::sharing;

    /// The adapter of any type that is named `Bytes`. It lets the one of the crate `bytes` travel with no copy.
    pub struct Shared;

    impl<T: serde::Serialize + Any> SerializeAs<T> for Shared {
        fn serialize_as<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
            (value as &dyn Any).downcast_ref().into_iter().for_each(sharing::offer);
            value.serialize(serializer)
        }
    }

    impl<'de, T: Deserialize<'de> + Any> DeserializeAs<'de, T> for Shared {
        fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
            if TypeId::of::<T>() != TypeId::of::<Bytes>() || !sharing::is_lending() {
                return T::deserialize(deserializer);
            }
            let mut bytes = Some(deserializer.deserialize_byte_buf(Self)?);
            let same = (&mut bytes as &mut dyn Any).downcast_mut::<Option<T>>().and_then(Option::take);
            Ok(same.expect("`T` has been found to be `Bytes`"))
        }
    }

    impl Visitor<'_> for Shared {
        type Value = Bytes;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a byte string")
        }

        fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Bytes, E> {
            Ok(sharing::share(bytes).unwrap_or_else(|| Bytes::copy_from_slice(bytes)))
        }
    }
}
