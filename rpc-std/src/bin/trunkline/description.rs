//! Fetches and reads a server's description, which is not trusted: its size, depth and time are bounded.

use std::time::Instant;

use rpc_sans_io::body::{CodecError, Decoder};
use rpc_std::builtin::{Page, ReflectionProxy};
use rpc_std::method::{Key, MethodKind};
use rpc_std::{Client, Error, ErrorKind};

use crate::failure::Failure;
use crate::server::Server;
use crate::types::{Field, Scalar, Type};

const MAX_LENGTH: u32 = 4 << 20;
const MAX_DEPTH: usize = 128;
const MAX_NAME: usize = 1024;

pub(crate) struct Protocol {
    pub(crate) name: String,
    pub(crate) version: u64,
    pub(crate) methods: Vec<Method>,
}

pub(crate) struct Method {
    pub(crate) name: String,
    pub(crate) kind: MethodKind,
    /// A bit for each of `idempotent`, `at_most_once` and `high_priority`.
    pub(crate) markings: u8,
    pub(crate) key: Key,
    pub(crate) args: Vec<Field>,
    pub(crate) ok: Type,
    pub(crate) err: Type,
}

impl Protocol {
    pub(crate) fn is_builtin(&self) -> bool {
        self.name.starts_with("trunkline.")
    }
}

/// Asks `server` what it serves.
pub(crate) fn fetch(server: &Server, client: &Client) -> Result<Vec<Protocol>, Failure> {
    if server.is_hadoop() {
        return Err(Failure::Usage(
            "Hadoop's wire describes no types: this subcommand needs the native one".into(),
        ));
    }
    let (started, mut bytes, mut whole) = (Instant::now(), Vec::new(), None);
    while whole.is_none_or(|(length, _)| bytes.len() < length as usize) {
        let reflection =
            ReflectionProxy::new(client.with_timeout(server.timeout().saturating_sub(started.elapsed())));
        let page = reflection.describe(bytes.len() as u32, Page::CAPACITY).map_err(unanswered)?;
        bytes.extend_from_slice(&page.bytes);
        if page.length > MAX_LENGTH {
            return Err(unusable("it is longer than 4 MiB"));
        }
        if *whole.get_or_insert((page.length, page.digest)) != (page.length, page.digest) {
            return Err(unusable("it changed while it was being read"));
        }
        if bytes.len() > page.length as usize || page.bytes.is_empty() && page.length > 0 {
            return Err(unusable("its pages do not add up to its length"));
        }
    }
    Reader(&bytes).protocols().map_err(unusable)
}

fn unanswered(error: Error<()>) -> Failure {
    Failure::Server(match error {
        Error::Rpc(error) if error.kind() != ErrorKind::UnknownProtocol => {
            rpc_std::RpcError::from(error.as_failure()).to_string()
        }
        _ => "the server answers, but does not describe its methods: turn its reflection on".into(),
    })
}

fn unusable(cause: impl std::fmt::Display) -> Failure {
    Failure::Server(format!("cannot use the server's description: {cause}"))
}

/// The bytes that are left. Every element of a list takes at least one, which bounds all that is built.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn protocols(&mut self) -> Result<Vec<Protocol>, &'static str> {
        let mut protocols = Vec::new();
        while !self.0.is_empty() {
            let (name, version) = (self.name()?, self.varint()?);
            protocols.push(Protocol { name, version, methods: self.list(|reader| reader.method(version))? });
        }
        Ok(protocols)
    }

    fn method(&mut self, version: u64) -> Result<Method, &'static str> {
        let (name, [kind, markings]) = (self.name()?, self.take()?);
        let kinds = [MethodKind::Unary, MethodKind::OneWay, MethodKind::Stream];
        let kind = *kinds.get(usize::from(kind)).ok_or("a method is of an unknown kind")?;
        let (protocol, method) = (u16::from_le_bytes(self.take()?), u16::from_le_bytes(self.take()?));
        let key = Key { protocol, version, method, shape: u32::from_le_bytes(self.take()?) };
        let Type::Struct(args) = self.ty(0)? else { return Err("a method's arguments are not a struct") };
        Ok(Method { name, kind, markings, key, args, ok: self.ty(0)?, err: self.ty(0)? })
    }

    fn ty(&mut self, depth: usize) -> Result<Type, &'static str> {
        if depth > MAX_DEPTH {
            return Err("a type is nested more than 128 deep");
        }
        let inner = |reader: &mut Self| reader.ty(depth + 1);
        let boxed = |reader: &mut Self| inner(reader).map(Box::new);
        let field = |reader: &mut Self| Ok((reader.name()?, inner(reader)?));
        Ok(match self.take()? {
            [tag @ 1..=15] => Type::Scalar(Scalar::ALL[usize::from(tag) - 1]),
            [16] => Type::Schema,
            [b'?'] => Type::Option(boxed(self)?),
            [b'['] => Type::Seq(boxed(self)?),
            [b'*'] => {
                Type::Array(self.varint()?.try_into().map_err(|_| "an array is too long")?, boxed(self)?)
            }
            [b':'] => Type::Map(boxed(self)?, boxed(self)?),
            [b'('] => Type::Tuple(self.list(inner)?),
            [b'{'] => Type::Struct(self.list(field)?),
            [b'|'] => Type::Enum(self.list(field)?),
            [b'='] => named(self.name()?, inner(self)?),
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
            return Err("a name is longer than 1,024 bytes");
        }
        String::from_utf8(self.bytes(len as usize)?.into()).map_err(|_| "a name is not UTF-8")
    }

    fn varint(&mut self) -> Result<u64, &'static str> {
        let len = self.0.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        Decoder::only(self.bytes(len)?).map_err(|_: CodecError| "a number has more than 64 bits")
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], &'static str> {
        self.bytes(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    fn bytes(&mut self, len: usize) -> Result<&[u8], &'static str> {
        self.0.split_off(..len).ok_or("it is cut short")
    }
}

/// `RemoteError` is a pair on the wire. Its parts get names here, so that its JSON explains itself.
fn named(name: String, content: Type) -> Type {
    let text = || Type::Scalar(Scalar::String);
    let content = match name == "RemoteError" && content == Type::Tuple(vec![text(), text()]) {
        true => Type::Struct(vec![("class".into(), text()), ("message".into(), text())]),
        false => content,
    };
    Type::Named(name, Box::new(content))
}
