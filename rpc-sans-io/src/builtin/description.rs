//! The bytes that describe a server. They are part of the native wire: `docs/wire.md` defines each one.

use postcard_schema::schema::{DataModelType as Ty, DataModelVariant as Variant, NamedType, NamedValue};
use rpc_proto::__private::leaf_tag;
use rpc_proto::method::{MethodInfo, Protocol, Repeat, Signature};
use rpc_proto::serve::Described;

/// One service in a [`Description`](super::Description).
#[derive(Clone, Copy, Debug)]
pub struct Served {
    pub(super) protocol: &'static Protocol,
    pub(super) signatures: &'static [&'static Signature],
}

impl Served {
    /// The protocol and the types of a service.
    pub const fn of<S: Described>(_: &S) -> Self {
        Self { protocol: S::PROTOCOL, signatures: S::SIGNATURES }
    }
}

/// Gives `sink` the description of those `services` that are on the native wire, a byte at a time.
pub(super) fn describe(services: &[Served], sink: &mut dyn FnMut(u8)) {
    let mut out = Out(sink);
    for Served { protocol, signatures } in services.iter().filter(|served| !served.signatures.is_empty()) {
        out.text(protocol.name);
        out.varint(protocol.version);
        out.varint(signatures.len() as u64);
        protocol.methods.iter().zip(*signatures).for_each(|(info, types)| out.method(info, types));
    }
}

struct Out<'a>(&'a mut dyn FnMut(u8));

impl Out<'_> {
    fn method(&mut self, info: &MethodInfo, types: &Signature) {
        let repeat = match info.repeat {
            Repeat::Never => 0,
            Repeat::Idempotent => 1,
            Repeat::AtMostOnce => 2,
        };
        self.text(info.name);
        self.bytes(&[info.kind as u8, repeat | u8::from(info.high_priority) << 2]);
        if let Some(key) = info.key {
            self.bytes(&key.protocol.to_le_bytes());
            self.bytes(&key.method.to_le_bytes());
            self.bytes(&key.shape.to_le_bytes());
        }
        self.fields(types.args);
        self.ty(types.ok);
        self.ty(types.err);
    }

    fn ty(&mut self, ty: &NamedType) {
        let is_named = match ty.ty {
            Ty::UnitStruct | Ty::NewtypeStruct(_) | Ty::TupleStruct(_) | Ty::Struct(_) | Ty::Enum(_) => true,
            // Such as `RemoteError`. Plain tuples and arrays are called `(A, B)` and `[T; N]`.
            Ty::Tuple(_) => ty.name.as_bytes().first().is_some_and(u8::is_ascii_alphabetic),
            _ => false,
        };
        if is_named {
            self.byte(b'=');
            self.text(ty.name);
        }
        match ty.ty {
            Ty::Seq(element) => self.around(b'[', &[element]),
            Ty::Option(inner) => self.around(b'?', &[inner]),
            Ty::Map { key, val } => self.around(b':', &[key, val]),
            Ty::NewtypeStruct(inner) => self.ty(inner),
            Ty::Unit | Ty::UnitStruct => self.tuple(&[]),
            Ty::Tuple(elements @ [element, ..]) if ty.name == "[T; N]" => {
                self.counted(b'*', elements.len());
                self.ty(element);
            }
            Ty::Tuple(elements) | Ty::TupleStruct(elements) => self.tuple(elements),
            Ty::Struct(fields) => self.fields(fields),
            Ty::Enum(variants) => {
                self.counted(b'|', variants.len());
                variants.iter().for_each(|variant| self.variant(variant.name, variant.ty));
            }
            leaf => self.bytes(leaf_tag(leaf)),
        }
    }

    fn variant(&mut self, name: &str, content: &Variant) {
        self.text(name);
        match content {
            Variant::UnitVariant => self.tuple(&[]),
            Variant::NewtypeVariant(inner) => self.tuple(&[inner]),
            Variant::TupleVariant(elements) => self.tuple(elements),
            Variant::StructVariant(fields) => self.fields(fields),
        }
    }

    fn fields(&mut self, fields: &[&NamedValue]) {
        self.counted(b'{', fields.len());
        for field in fields {
            self.text(field.name);
            self.ty(field.ty);
        }
    }

    fn tuple(&mut self, elements: &[&NamedType]) {
        self.counted(b'(', elements.len());
        elements.iter().for_each(|element| self.ty(element));
    }

    fn around(&mut self, tag: u8, inner: &[&NamedType]) {
        self.byte(tag);
        inner.iter().for_each(|inner| self.ty(inner));
    }

    fn counted(&mut self, tag: u8, count: usize) {
        self.byte(tag);
        self.varint(count as u64);
    }

    fn text(&mut self, text: &str) {
        self.varint(text.len() as u64);
        self.bytes(text.as_bytes());
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.byte(byte));
    }

    fn byte(&mut self, byte: u8) {
        (self.0)(byte);
    }
}
