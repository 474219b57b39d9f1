//! Protocols and methods as `#[service]` describes them.

use core::fmt;

use crate::body::{CodecError, Meter};
use crate::shape::Hash;
pub use crate::shape::signature::Signature;
use crate::wire::{Dialect, Failure, Target, Wire, Writer};
use crate::{Error, ErrorKind, RemoteError, RpcError};

/// One method of a service, as a type. `#[service]` writes one for each method.
pub trait Method: 'static {
    /// The arguments as a tuple, which may borrow from the frame.
    type Args<'a>;
    /// The result, or one item of a stream.
    type Ok;
    /// The handler's error.
    type Err;

    /// Names and markings.
    const INFO: &'static MethodInfo;
    /// The types, if the method is served on the native wire.
    const SIGNATURE: Option<&'static Signature>;

    /// Writes a request's body.
    fn encode_args(wire: impl Wire, args: &Self::Args<'_>, out: &mut Writer<'_>) -> Result<(), CodecError>;
    /// Reads a request's body.
    fn decode_args(wire: impl Meter, body: &mut [u8]) -> Result<Self::Args<'_>, CodecError>;
    /// The same for a body that others share. It fails for Writables, which are decoded in place.
    fn decode_args_in(wire: impl Meter, body: &[u8]) -> Result<Self::Args<'_>, CodecError>;
    /// Writes a result.
    fn encode_ok(wire: impl Wire, value: &Self::Ok, out: &mut Writer<'_>) -> Result<(), CodecError>;
    /// Reads a result.
    fn decode_ok(wire: impl Meter, body: &mut [u8]) -> Result<Self::Ok, CodecError>;
    /// The same for a body that others share. It fails for Writables, which are decoded in place.
    fn decode_ok_in(wire: impl Meter, body: &[u8]) -> Result<Self::Ok, CodecError>;
    /// Writes an error for the native wire.
    fn encode_err(error: &Self::Err, out: &mut Writer<'_>) -> Result<(), CodecError>;
    /// Reads an error from the native wire.
    fn decode_err(wire: impl Meter, body: &mut [u8]) -> Result<Self::Err, CodecError>;
    /// An error's Java form, if its type has one.
    fn to_exception(error: &Self::Err) -> Option<RemoteError>;
    /// The error that a Java exception stands for.
    fn from_exception(exception: &RemoteError) -> Option<Self::Err>;

    /// Turns how a call ended, and the body that came with that, into what its caller gets.
    fn decode_reply(
        wire: impl Meter,
        ended: Result<(), RpcError>,
        body: &mut [u8],
    ) -> Result<Self::Ok, Error<Self::Err>> {
        let unreadable = |error: CodecError| RpcError::from(error.in_reply());
        let error = match ended {
            Ok(()) => match Self::decode_ok(wire, body) {
                Ok(value) => return Ok(value),
                Err(error) => unreadable(error),
            },
            Err(error) if error.kind() != ErrorKind::Application => error,
            Err(error) => {
                let typed = match wire.wire() {
                    Dialect::Hadoop => Self::from_exception(error.detail()).ok_or(error),
                    Dialect::Native | Dialect::Line => Self::decode_err(wire, body).map_err(unreadable),
                };
                match typed {
                    Ok(error) => return Err(Error::Application(error)),
                    Err(error) => error,
                }
            }
        };
        Err(Error::Rpc(error.in_method(Self::INFO)))
    }
}

/// A method whose caller sends items after the arguments.
pub trait UploadMethod: Method {
    /// One of those items.
    type Item;

    /// Writes an item.
    fn encode_item(item: &Self::Item, out: &mut Writer<'_>) -> Result<(), CodecError>;
    /// Reads an item.
    fn decode_item(wire: impl Meter, body: &[u8]) -> Result<Self::Item, CodecError>;
}

/// A named, versioned interface.
#[derive(Debug)]
pub struct Protocol {
    /// The name on the wire.
    pub name: &'static str,
    /// The version, which a caller must match exactly.
    pub version: u64,
    /// The Java interface, by which `ProtocolMetaInfoPB` is asked about it.
    pub java_interface: &'static str,
    /// The methods, in the order of the trait.
    pub methods: &'static [&'static MethodInfo],
}

/// A method's names and markings.
#[derive(Debug, PartialEq, Eq)]
pub struct MethodInfo {
    /// The protocol's name.
    pub protocol: &'static str,
    /// The protocol's version.
    pub version: u64,
    /// The name in Rust.
    pub name: &'static str,
    /// How the method answers.
    pub kind: MethodKind,
    /// When a call may be sent again.
    pub repeat: Repeat,
    /// Whether its calls pass the others in the server's queue.
    pub high_priority: bool,
    /// Whether its blocking handler answers through a handle, after it has returned.
    pub deferred: bool,
    /// Whether its async handler is dropped when its caller leaves, and its stream when the server stops.
    pub cancellable: bool,
    /// Its name on the native wire, if it is served there.
    pub key: Option<Key>,
    /// Its name on Hadoop's wire, if it is served there.
    pub java: Option<JavaMethod>,
}

impl MethodInfo {
    /// Whether its bodies on `wire` are Writables.
    #[inline]
    pub fn is_writable_on(&self, wire: Dialect) -> bool {
        wire == Dialect::Hadoop && self.java.is_some_and(|java| java.engine == Engine::Writable)
    }

    /// How a call names this method on `wire`.
    #[inline]
    pub fn target(&self, wire: impl Wire) -> Result<Target<'static>, CodecError> {
        match wire.dialect() {
            Dialect::Native | Dialect::Line => self.key.map(Target::Key),
            Dialect::Hadoop => self.java.map(|java| Target::Named {
                engine: java.engine,
                protocol: self.protocol,
                version: self.version,
                method: java.name,
                methods_hash: java.methods_hash,
            }),
        }
        .ok_or(CodecError::WireNotDeclared)
    }
}

impl fmt::Display for MethodInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.protocol, self.name)
    }
}

/// How a method answers.
#[crate::message]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MethodKind {
    /// With one reply.
    Unary,
    /// Not at all.
    OneWay,
    /// With items, and then an end or an error.
    Stream,
    /// With one reply, while or after the caller sends items.
    Upload,
    /// With items, while the caller sends items too.
    TwoWay,
}

impl MethodKind {
    /// Whether the caller sends items. They are then the last member of the method's [`Signature`].
    #[inline]
    pub const fn has_upload(self) -> bool {
        matches!(self, Self::Upload | Self::TwoWay)
    }

    /// Whether the server answers with items.
    #[inline]
    pub const fn returns_items(self) -> bool {
        matches!(self, Self::Stream | Self::TwoWay)
    }

    /// Whether items go either way, so that a call may stay open for good.
    #[inline]
    pub const fn is_streaming(self) -> bool {
        !matches!(self, Self::Unary | Self::OneWay)
    }
}

/// When a call whose outcome is unknown may be sent again.
#[crate::message]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// Never.
    Never,
    /// Always: `#[idempotent]`.
    Idempotent,
    /// To a server whose retry cache would remember it: `#[at_most_once]`.
    AtMostOnce,
}

/// Hadoop's two encodings of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// `WritableRpcEngine`: plain argument types.
    Writable = 1,
    /// `ProtobufRpcEngine2`: one message each way.
    Protobuf = 2,
}

/// A method as Java knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JavaMethod {
    /// The encoding.
    pub engine: Engine,
    /// The name, which overloads share.
    pub name: &'static str,
    /// Java's hash of the name and types.
    pub fingerprint: i32,
    /// Java's hash of all the protocol's fingerprints.
    pub methods_hash: i32,
}

/// A method's name on the native wire. A call runs only if all four parts match; the first three also
/// tell a server which error to give.
#[crate::message]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// A hash of the protocol's name.
    pub protocol: u16,
    /// The protocol's version.
    pub version: u64,
    /// A hash of the method's name.
    pub method: u16,
    /// A hash of both names, the kind, the arguments' names and every type.
    pub shape: u32,
}

impl Key {
    /// The key of a method, as `docs/wire.md` defines it.
    pub const fn new(
        protocol: &str,
        version: u64,
        method: &str,
        kind: MethodKind,
        types: &Signature,
    ) -> Self {
        let names = Hash::NEW.text(protocol).text(method).byte(kind as u8);
        Self {
            protocol: Hash::NEW.text(protocol).finish() as u16,
            version,
            method: Hash::NEW.text(method).finish() as u16,
            shape: names.signature(types).finish(),
        }
    }
}

/// The error for a method that a server lacks.
pub(crate) const UNKNOWN_METHOD: Failure<'static> = Failure::not_run(ErrorKind::UnknownMethod, "");
