//! The hash of a method's types. It is part of the native wire: `docs/wire.md` defines every byte.
//!
//! Types that encode alike and mean alike hash alike (`&str` and `String`, a newtype and its content).
//! Names of fields and variants count, and names of types do not.

use postcard_schema::Schema;
use postcard_schema::schema::{DataModelType as Ty, DataModelVariant as Variant, NamedType, NamedValue};

/// [`Schema`], with an error that says what to do.
///
/// ```compile_fail,E0277
/// #[rpc_proto::service]
/// trait Files {
///     fn length(&self, path: &str) -> Result<usize, ()>;
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "the native wire cannot carry `{Self}`",
    label = "this type has no shape",
    note = "put `#[message]` on your own structs and enums, and use `u32` or `u64` for `usize`",
    note = "for another crate's error, such as `io::Error`, return `RemoteError` or an enum of your own"
)]
pub trait Message {
    /// The schema.
    const TYPE: &'static NamedType;
}

#[diagnostic::do_not_recommend]
impl<T: Schema> Message for T {
    const TYPE: &'static NamedType = T::SCHEMA;
}

/// What stands for a type with no parts, in a shape and in a server's description. Any other type gives nothing.
pub const fn leaf_tag(ty: &Ty) -> &'static [u8] {
    match ty {
        Ty::Bool => &[1],
        Ty::U8 => &[2],
        Ty::U16 => &[3],
        Ty::U32 => &[4],
        Ty::U64 | Ty::Usize => &[5],
        Ty::U128 => &[6],
        Ty::I8 => &[7],
        Ty::I16 => &[8],
        Ty::I32 => &[9],
        Ty::I64 | Ty::Isize => &[10],
        Ty::I128 => &[11],
        Ty::F32 => &[12],
        Ty::F64 => &[13],
        Ty::Char => &[14],
        Ty::String => &[15],
        Ty::Schema => &[16],
        Ty::ByteArray => &[b'[', 2],
        _ => &[],
    }
}

/// 64-bit FNV-1a.
#[derive(Clone, Copy)]
pub(crate) struct Hash(u64);

impl Hash {
    pub(crate) const NEW: Self = Self(0xcbf2_9ce4_8422_2325);

    pub(crate) const fn finish(self) -> u32 {
        (self.0 ^ (self.0 >> 32)) as u32
    }

    pub(crate) const fn byte(self, byte: u8) -> Self {
        Self((self.0 ^ byte as u64).wrapping_mul(0x100_0000_01b3))
    }

    pub(crate) const fn text(self, text: &str) -> Self {
        self.count(text.len()).bytes(text.as_bytes())
    }

    pub(crate) const fn fields(self, mut fields: &[&NamedValue]) -> Self {
        let mut hash = self.byte(b'{').count(fields.len());
        while let [field, rest @ ..] = fields {
            hash = hash.text(field.name).ty(field.ty);
            fields = rest;
        }
        hash
    }

    pub(crate) const fn ty(self, ty: &NamedType) -> Self {
        match ty.ty {
            Ty::Unit | Ty::UnitStruct => self.tuple(&[]),
            Ty::Seq(element) => self.byte(b'[').ty(element),
            Ty::Option(inner) => self.byte(b'?').ty(inner),
            Ty::NewtypeStruct(inner) => self.ty(inner),
            Ty::Tuple(elements) | Ty::TupleStruct(elements) => self.tuple(elements),
            Ty::Map { key, val } => self.byte(b':').ty(key).ty(val),
            Ty::Struct(fields) => self.fields(fields),
            Ty::Enum(variants) => {
                let mut variants = *variants;
                let mut hash = self.byte(b'|').count(variants.len());
                while let [variant, rest @ ..] = variants {
                    hash = hash.text(variant.name).variant(variant.ty);
                    variants = rest;
                }
                hash
            }
            leaf => self.bytes(leaf_tag(leaf)),
        }
    }

    const fn variant(self, variant: &Variant) -> Self {
        match variant {
            Variant::UnitVariant => self.tuple(&[]),
            Variant::NewtypeVariant(inner) => self.ty(inner),
            Variant::TupleVariant(elements) => self.tuple(elements),
            Variant::StructVariant(fields) => self.fields(fields),
        }
    }

    const fn tuple(self, mut elements: &[&NamedType]) -> Self {
        let mut hash = self.byte(b'(').count(elements.len());
        while let [element, rest @ ..] = elements {
            hash = hash.ty(element);
            elements = rest;
        }
        hash
    }

    const fn count(self, count: usize) -> Self {
        self.bytes(&(count as u32).to_le_bytes())
    }

    const fn bytes(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            self = self.byte(*byte);
            bytes = rest;
        }
        self
    }
}
