//! Reads the description of version 1 of `trunkline.Reflection`, which `docs/wire.md` specifies.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use rpc_proto::body::Decoder;
use rpc_proto::method::{Key, MethodKind, Repeat};
use rpc_proto::shape::Scalar;

use super::{
    Definition, LONG_NAME, MAX_LENGTH, MAX_MEMORY, MAX_NAME, Member, Method, Protocol, Schema, TOO_LONG,
    Type, unraw,
};

const MAX_DEPTH: usize = 128;
/// The most types in one description, each of which may take the memory of a member.
const MAX_TYPES: usize = MAX_MEMORY / size_of::<Member>();

impl Schema {
    /// Reads a whole description in version 1, or says why it cannot be used.
    pub fn decode_version_1(bytes: &[u8]) -> Result<Self, &'static str> {
        if bytes.len() > MAX_LENGTH {
            return Err(TOO_LONG);
        }
        let (mut reader, mut protocols) = (Reader { bytes, schema: Self::default(), types: 0 }, Vec::new());
        while !reader.bytes.is_empty() {
            let (name, version) = (reader.name()?, reader.varint()?);
            protocols.push(Protocol {
                name,
                version,
                methods: reader.list(|reader| reader.method(version))?,
            });
        }
        Ok(Self { protocols, ..reader.schema })
    }
}

struct Reader<'a> {
    /// The bytes that are left. Every element of a list takes at least one.
    bytes: &'a [u8],
    /// The definitions so far.
    schema: Schema,
    types: usize,
}

impl Reader<'_> {
    fn method(&mut self, version: u64) -> Result<Method, &'static str> {
        let (name, [kind, markings]) = (self.name()?, self.take()?);
        let kinds = [MethodKind::Unary, MethodKind::OneWay, MethodKind::Stream];
        let kind = *kinds.get(usize::from(kind)).ok_or("a method is of an unknown kind")?;
        let repeat = match markings & 3 {
            0 => Repeat::Never,
            1 => Repeat::Idempotent,
            _ => Repeat::AtMostOnce,
        };
        let (protocol, method) = (u16::from_le_bytes(self.take()?), u16::from_le_bytes(self.take()?));
        let key = Key { protocol, version, method, shape: u32::from_le_bytes(self.take()?) };
        let Type::Struct(args) = self.ty(0)? else { return Err("a method's arguments are not a struct") };
        let (ok, err) = (self.ty(0)?, self.ty(0)?);
        Ok(Method { name, kind, repeat, high_priority: markings & 4 != 0, key, args, ok, err })
    }

    fn ty(&mut self, depth: usize) -> Result<Type, &'static str> {
        self.types += 1;
        if depth > MAX_DEPTH {
            return Err("a type is nested more than 128 deep");
        }
        if self.types > MAX_TYPES {
            return Err("it has too many types");
        }
        let inner = |reader: &mut Self| reader.ty(depth + 1);
        let boxed = |reader: &mut Self| inner(reader).map(Box::new);
        let member = |reader: &mut Self| {
            let member = Member::new(unraw(&reader.name()?), inner(reader)?);
            Ok(Member { default: matches!(member.ty, Type::Option(_)).then(|| vec![0]), ..member })
        };
        Ok(match self.take()? {
            // A scalar's index in its enum is its tag less one.
            [tag @ 1..=15] => Decoder::only::<Scalar>(&[tag - 1]).map_or(Type::Unknown, Type::Scalar),
            [16] => Type::Unknown,
            [b'?'] => Type::Option(boxed(self)?),
            [b'['] => Type::Seq(boxed(self)?),
            [b'*'] => {
                Type::Array(self.varint()?.try_into().map_err(|_| "an array is too long")?, boxed(self)?)
            }
            [b':'] => Type::Map(boxed(self)?, boxed(self)?),
            [b'('] => Type::Tuple(self.list(inner)?),
            [b'{'] => Type::Struct(self.list(member)?),
            [b'|'] => Type::Enum(self.list(member)?),
            [b'='] => {
                let (name, content) = (self.name()?, inner(self)?);
                self.schema.definitions.push(as_written(self.schema.define(&name, content)));
                Type::Named(self.schema.definitions.len() as u32 - 1)
            }
            _ => return Err("a type has an unknown tag"),
        })
    }

    fn list<T>(
        &mut self,
        element: impl Fn(&mut Self) -> Result<T, &'static str>,
    ) -> Result<Vec<T>, &'static str> {
        (0..self.varint()?).map(|_| element(self)).collect()
    }

    fn name(&mut self) -> Result<String, &'static str> {
        let len = self.varint()?;
        if len > MAX_NAME as u64 {
            return Err(LONG_NAME);
        }
        String::from_utf8(self.bytes(len as usize)?.into()).map_err(|_| "a name is not UTF-8")
    }

    fn varint(&mut self) -> Result<u64, &'static str> {
        let len = self.bytes.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        Decoder::only(self.bytes(len)?).map_err(|_| "a number has more than 64 bits")
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], &'static str> {
        self.bytes(N).map(|bytes| core::array::from_fn(|index| bytes[index]))
    }

    fn bytes(&mut self, len: usize) -> Result<&[u8], &'static str> {
        self.bytes.split_off(..len).ok_or("it is cut short")
    }
}

/// Deployed servers describe a `SocketAddrV6` with two fields that its bytes do not have.
fn as_written(mut definition: Definition) -> Definition {
    if let Type::Struct(fields) = &mut definition.content
        && definition.name == "SocketAddrV6"
        && fields.iter().map(|field| &field.name).eq(["ip", "port", "flowinfo", "scope_id"])
    {
        fields.truncate(2);
    }
    definition
}
