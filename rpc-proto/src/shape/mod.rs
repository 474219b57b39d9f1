//! How a type is laid out on the native wire. `#[message]` derives this, and a method's key is a hash of it.

mod foreign;
mod hash;
pub(crate) mod signature;
mod standard;

use core::fmt;

pub(crate) use hash::Hash;
use konst::array::ArrayBuilder;
use konst::drop_flavor::NonDrop;

use crate::body::CodecError;
use crate::wire::Writer;

/// A type that can travel on the native wire. `#[message]` implements it.
///
/// A type with serde implementations of its own names the type whose bytes they write:
///
/// ```
/// use rpc_proto::shape::{Message, Type};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// #[serde(into = "u8", from = "u8")]
/// #[derive(Clone)]
/// struct Percent(f32);
/// # impl From<u8> for Percent { fn from(whole: u8) -> Self { Self(whole.into()) } }
/// # impl From<Percent> for u8 { fn from(percent: Percent) -> Self { percent.0 as u8 } }
///
/// impl Message for Percent {
///     const TYPE: &'static Type = u8::TYPE;
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "the native wire cannot carry `{Self}`",
    label = "this type does not implement `shape::Message`",
    note = "put `#[message]` on your own struct or enum, or `#[message(serde)]` on a field or argument of any serde type",
    note = "the features `std`, `bytes`, `uuid`, `chrono`, `time` and `jiff` add those crates' types",
    note = "for another crate's error, such as `io::Error`, return `RemoteError`: `?` converts it",
    note = "a type that implements postcard-schema's `Schema` by hand implements `shape::Message` instead"
)]
pub trait Message {
    /// The layout of the bytes that the type's `Serialize` writes.
    const TYPE: &'static Type;
}

/// The layout of a type. `docs/wire.md` gives the bytes of each.
#[derive(Debug)]
pub enum Type {
    /// A type with no parts.
    Scalar(Scalar),
    /// `Option<T>`.
    Option(&'static Type),
    /// A sequence or a set.
    Seq(&'static Type),
    /// `[T; N]`.
    Array(usize, &'static Type),
    /// A map's key and value.
    Map(&'static Type, &'static Type),
    /// A tuple, which is `()` if it is empty.
    Tuple(&'static [&'static Type]),
    /// A struct's fields.
    Struct(&'static [Member]),
    /// An enum's variants. Each holds a `Tuple`, a `Struct` or a `Single`.
    Enum(&'static [Member]),
    /// The content of a variant with one unnamed field.
    Single(&'static Type),
    /// A type with a name, which may contain itself.
    Named(Link),
    /// Inside a generic type, that type itself: the nearest enclosing [`Definition`] with this id.
    Enclosing(u64),
    /// A value in CBOR, behind its length: `#[message(serde)]`.
    Cbor,
    /// A type whose key is hashed from another layout than its bytes have, as deployed peers expect.
    KeyedAs {
        /// The layout in the key.
        keyed: &'static Type,
        /// The layout of the bytes, which under `#[message(unchecked)]` is not known.
        actual: Option<&'static Type>,
    },
}

impl Type {
    /// Whether this is a byte string or an `Option` of one, whose bytes `serde_bytes` leaves as they are.
    #[doc(hidden)]
    pub const fn is_bytes(&self) -> bool {
        matches!(
            self,
            Self::Seq(Self::Scalar(Scalar::U8)) | Self::Option(Self::Seq(Self::Scalar(Scalar::U8)))
        )
    }
}

/// A type with no parts. The number is its tag on the wire.
#[crate::message]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the Rust type of that name")]
pub enum Scalar {
    Bool = 1,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    String,
}

/// A field, an argument or a variant.
#[derive(Debug)]
pub struct Member {
    /// Its name.
    pub name: &'static str,
    /// Its type, or a variant's content.
    pub ty: &'static Type,
    /// What lets it meet another version of itself. Firmware without an allocator does not store this.
    #[cfg(feature = "alloc")]
    pub evolution: &'static Evolution,
}

impl Member {
    /// A member with no default and no alias.
    pub const fn new(name: &'static str, ty: &'static Type) -> Self {
        Self::evolving(name, ty, &Evolution { aliases: &[], default: None, is_hint: false, is_other: false })
    }

    /// A member with markings.
    #[cfg_attr(not(feature = "alloc"), expect(unused_variables))]
    pub const fn evolving(name: &'static str, ty: &'static Type, evolution: &'static Evolution) -> Self {
        Self {
            name,
            ty,
            #[cfg(feature = "alloc")]
            evolution,
        }
    }
}

/// The markings of a [`Member`]. None of them is part of a method's key.
#[derive(Debug)]
pub struct Evolution {
    /// `#[serde(alias)]`: the names that it has had.
    pub aliases: &'static [&'static str],
    /// `#[serde(default)]`.
    pub default: Option<WriteDefault>,
    /// `#[message(hint)]`: a request may lose this field.
    pub is_hint: bool,
    /// `#[serde(other)]`: this variant stands for any unknown one.
    pub is_other: bool,
}

/// Writes a field's default value.
pub type WriteDefault = fn(&mut Writer<'_>) -> Result<(), CodecError>;

/// A struct or an enum by name.
#[derive(Debug)]
pub struct Definition {
    /// Its name, which is no part of a key.
    pub name: &'static str,
    /// Tells it from other definitions in this program. It is never sent.
    pub id: u64,
    /// Whether types with different contents share the id.
    pub is_generic: bool,
    /// Its layout.
    pub content: &'static Type,
}

impl Definition {
    /// The id of the type that is defined at `place`, a text that no other definition has.
    pub const fn id_at(place: &str) -> u64 {
        Hash::NEW.text(place).wide()
    }
}

/// A reference to a [`Definition`].
///
/// The compiler validates a constant by following its references, and reports a cycle if one leads back to it.
/// It does not look inside the `MaybeUninit` of an `ArrayBuilder`, so types that are linked this way can be
/// recursive and still be hashed at compile time.
pub struct Link(ArrayBuilder<&'static Definition, 1, NonDrop>);

impl Link {
    /// A link to `definition`.
    pub const fn new(definition: &'static Definition) -> Self {
        let mut slot = ArrayBuilder::of_copy();
        slot.push(definition);
        Self(slot)
    }

    /// The definition.
    #[inline]
    pub const fn get(&self) -> &'static Definition {
        self.0.as_slice()[0]
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get().name)
    }
}

/// The [`Type`] of a type from outside, with a name. It never contains itself.
macro_rules! named {
    ($name:expr, $content:expr) => {
        &$crate::shape::Type::Named($crate::shape::Link::new(
            const { &$crate::shape::Definition { name: $name, id: 0, is_generic: true, content: $content } },
        ))
    };
}
pub(crate) use named;
