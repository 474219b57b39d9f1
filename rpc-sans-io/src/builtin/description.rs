//! The bytes that describe a server. They are part of the native wire: `docs/wire.md` defines each one.

use rpc_proto::method::{MethodInfo, Protocol, Repeat, Signature};
use rpc_proto::serve::Described;
use rpc_proto::shape::{Member, Type};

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

/// Gives `sink` the description of those `services` that are on the native wire, a byte at a time. It leaves
/// out the methods whose types version 1 has no tags for.
pub(super) fn describe(services: &[Served], sink: &mut dyn FnMut(u8)) {
    let mut out = Out(sink);
    for Served { protocol, signatures } in services.iter().filter(|served| !served.signatures.is_empty()) {
        out.text(protocol.name);
        out.varint(protocol.version);
        let methods = protocol.methods.iter().zip(*signatures).filter(|(_, types)| types.is_plain);
        out.varint(methods.clone().count() as u64);
        methods.for_each(|(info, types)| out.method(info, types));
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
        self.members(b'{', types.args);
        self.ty(types.ok);
        self.ty(types.err);
    }

    fn ty(&mut self, ty: &Type) {
        match ty {
            Type::Scalar(scalar) => self.byte(*scalar as u8),
            Type::Option(inner) => self.around(b'?', &[inner]),
            Type::Seq(element) => self.around(b'[', &[element]),
            Type::Map(key, value) => self.around(b':', &[key, value]),
            Type::Array(0, _) => self.tuple(&[]),
            Type::Array(len, element) => {
                self.counted(b'*', *len);
                self.ty(element);
            }
            Type::Tuple(elements) => self.tuple(elements),
            Type::Single(inner) => self.tuple(&[inner]),
            Type::Struct(fields) => self.members(b'{', fields),
            Type::Enum(variants) => self.members(b'|', variants),
            Type::Named(link) => {
                self.byte(b'=');
                self.text(link.get().name);
                self.ty(link.get().content);
            }
            Type::KeyedAs { actual: Some(actual), .. } => self.ty(actual),
            // No plain signature has these.
            Type::KeyedAs { actual: None, .. } | Type::Enclosing(_) | Type::Cbor => {}
        }
    }

    fn members(&mut self, tag: u8, members: &[Member]) {
        self.counted(tag, members.len());
        for member in members {
            self.text(member.name);
            self.ty(member.ty);
        }
    }

    fn tuple(&mut self, elements: &[&Type]) {
        self.counted(b'(', elements.len());
        elements.iter().for_each(|element| self.ty(element));
    }

    fn around(&mut self, tag: u8, inner: &[&Type]) {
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
