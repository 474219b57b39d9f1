//! A server's description as data, and the translation of values between two versions of a method.
//!
//! A [`Schema`] may come from a peer, so nothing here trusts one: its size is bounded when it is read, and the work
//! that is done with it is bounded too.

mod changes;
mod download;
mod local;
mod plan;
mod translate;
mod version1;
mod view;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

pub use changes::{Change, Direction};
pub use download::Download;
pub use plan::Plan;
use rpc_proto::body::{Budget, Decoder, encode};
use rpc_proto::message;
use rpc_proto::method::{Key, MethodKind, Repeat};
use rpc_proto::shape::Scalar;
use rpc_proto::wire::{Buffer, Dialect};
pub use view::View;

/// The longest description, the most memory that one may take, and its longest name, in bytes.
const MAX_LENGTH: usize = 4 << 20;
const MAX_MEMORY: usize = 64 << 20;
const MAX_NAME: usize = 1024;
const TOO_LONG: &str = "it is longer than 4 MiB";
const LONG_NAME: &str = "a name is longer than 1,024 bytes";

/// The protocols that a server has on the native wire, and their types. Its layout is part of that wire.
#[message]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    /// Each version of each protocol.
    pub protocols: Vec<Protocol>,
    /// The types that [`Type::Named`] refers to.
    pub definitions: Vec<Definition>,
}

/// One version of a protocol.
#[message]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: u64,
    /// Its methods.
    pub methods: Vec<Method>,
}

/// A method and its types.
#[message]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Method {
    /// Its name.
    pub name: String,
    /// How it answers.
    pub kind: MethodKind,
    /// When a call may be sent again.
    pub repeat: Repeat,
    /// Whether its calls pass the others in the server's queue.
    pub high_priority: bool,
    /// What a call names it by.
    pub key: Key,
    /// The arguments, and last the item of its upload if it has one.
    pub args: Vec<Member>,
    /// The result, or one item of a stream.
    pub ok: Type,
    /// The error.
    pub err: Type,
}

/// A type with a name.
#[message]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// The name, which does not change a value's bytes.
    pub name: String,
    /// The layout.
    pub content: Type,
}

/// The layout of a value.
#[message]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// A type with no parts.
    Scalar(Scalar),
    /// `Option<T>`.
    Option(Box<Type>),
    /// A sequence or a set.
    Seq(Box<Type>),
    /// `[T; N]`.
    Array(u32, Box<Type>),
    /// A map's key and value.
    Map(Box<Type>, Box<Type>),
    /// A tuple, which is `()` if it is empty.
    Tuple(Vec<Type>),
    /// A struct's fields.
    Struct(Vec<Member>),
    /// An enum's variants. Each holds a tuple or a struct.
    Enum(Vec<Member>),
    /// The definition at this index.
    Named(u32),
    /// A value in CBOR, behind its length.
    Cbor,
    /// Bytes whose layout is not known, such as those of `#[message(unchecked)]`.
    Unknown,
}

/// A field, an argument or a variant.
#[message]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its type, or a variant's content.
    pub ty: Type,
    /// The names that it has had.
    pub aliases: Vec<String>,
    /// The bytes of its declared default, or of `None` for an `Option` that declares none.
    pub default: Option<Vec<u8>>,
    /// Whether a request may lose this field.
    pub is_hint: bool,
    /// Whether this variant stands for any unknown one.
    pub is_other: bool,
}

impl Member {
    /// A member with no markings and no default.
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, aliases: Vec::new(), default: None, is_hint: false, is_other: false }
    }
}

impl Method {
    /// The arguments that travel with the call.
    pub fn arguments(&self) -> &[Member] {
        &self.args[..self.args.len() - usize::from(self.upload().is_some())]
    }

    /// The name of its upload, and the type of an item.
    pub fn upload(&self) -> Option<&Member> {
        self.args.last().filter(|_| self.kind.has_upload())
    }
}

impl Protocol {
    /// Whether it is one of Trunkline's own.
    pub fn is_builtin(&self) -> bool {
        self.name.starts_with("trunkline.")
    }
}

impl Schema {
    /// Reads the reply of version 2 of `trunkline.Reflection`, or says why it cannot be used.
    pub fn decode(bytes: &[u8]) -> Result<Self, &'static str> {
        if bytes.len() > MAX_LENGTH {
            return Err(TOO_LONG);
        }
        let mut input = Decoder::metered(&Budget::new(Dialect::Native, Some(MAX_MEMORY)), bytes);
        let schema = input.read::<Self>().and_then(|schema| input.end().map(|()| schema));
        schema.map_err(|_| "it is malformed, nested too deep or too large")?.checked()
    }

    /// The bytes that [`decode`](Self::decode) reads.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(self, &mut bytes.writer()).expect("a vector has room for any schema");
        bytes
    }

    /// Checks the names and the references of a schema that came from elsewhere, such as a file.
    pub fn checked(self) -> Result<Self, &'static str> {
        let methods = || self.protocols.iter().flat_map(|protocol| &protocol.methods);
        self.protocols.iter().try_for_each(|protocol| check_name(&protocol.name))?;
        for method in methods() {
            check_name(&method.name)?;
            self.check_members(&method.args)?;
            [&method.ok, &method.err].into_iter().try_for_each(|ty| self.check_type(ty))?;
        }
        for definition in &self.definitions {
            check_name(&definition.name)?;
            self.check_type(&definition.content)?;
        }
        Ok(self)
    }

    /// A method by its names and its protocol's version.
    pub fn method(&self, protocol: &str, version: u64, name: &str) -> Option<&Method> {
        let protocol = self.protocols.iter().find(|it| it.name == protocol && it.version == version)?;
        protocol.methods.iter().find(|method| method.name == name)
    }

    fn check_type(&self, ty: &Type) -> Result<(), &'static str> {
        match ty {
            Type::Named(index) if *index as usize >= self.definitions.len() => {
                Err("a type has no definition")
            }
            Type::Struct(members) | Type::Enum(members) => self.check_members(members),
            _ => ty.parts().try_for_each(|part| self.check_type(part)),
        }
    }

    fn check_members(&self, members: &[Member]) -> Result<(), &'static str> {
        members.iter().try_for_each(|member| {
            member.aliases.iter().chain([&member.name]).try_for_each(|name| check_name(name))?;
            self.check_type(&member.ty)
        })
    }
}

impl Type {
    /// The types directly inside it. It does not follow a name.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let (boxed, elements, members): ([Option<&Self>; 2], &[Self], &[Member]) = match self {
            Self::Option(inner) | Self::Seq(inner) | Self::Array(_, inner) => ([Some(inner), None], &[], &[]),
            Self::Map(key, value) => ([Some(key), Some(value)], &[], &[]),
            Self::Tuple(elements) => ([None; 2], elements, &[]),
            Self::Struct(members) | Self::Enum(members) => ([None; 2], &[], members),
            Self::Scalar(_) | Self::Named(_) | Self::Cbor | Self::Unknown => ([None; 2], &[], &[]),
        };
        boxed.into_iter().flatten().chain(elements).chain(members.iter().map(|member| &member.ty))
    }
}

fn check_name(name: &str) -> Result<(), &'static str> {
    if name.len() > MAX_NAME { Err(LONG_NAME) } else { Ok(()) }
}

/// A name without the prefix that lets Rust use a keyword, which a key hashes and people do not expect.
fn unraw(name: &str) -> &str {
    name.strip_prefix("r#").unwrap_or(name)
}
