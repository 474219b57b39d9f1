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
    note = "put `#[message]` on your own structs and enums, and use `u32` or `u64` for `usize`"
)]
pub trait Message {
    /// The schema.
    const TYPE: &'static NamedType;
}

#[diagnostic::do_not_recommend]
impl<T: Schema> Message for T {
    const TYPE: &'static NamedType = T::SCHEMA;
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
            Ty::Bool => self.byte(1),
            Ty::U8 => self.byte(2),
            Ty::U16 => self.byte(3),
            Ty::U32 => self.byte(4),
            Ty::U64 | Ty::Usize => self.byte(5),
            Ty::U128 => self.byte(6),
            Ty::I8 => self.byte(7),
            Ty::I16 => self.byte(8),
            Ty::I32 => self.byte(9),
            Ty::I64 | Ty::Isize => self.byte(10),
            Ty::I128 => self.byte(11),
            Ty::F32 => self.byte(12),
            Ty::F64 => self.byte(13),
            Ty::Char => self.byte(14),
            Ty::String => self.byte(15),
            Ty::Schema => self.byte(16),
            Ty::ByteArray => self.byte(b'[').byte(2),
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
