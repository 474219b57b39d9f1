//! Arguments and results as bytes: postcard for the native wire, and protobuf for Hadoop's.
//! Hadoop's other encoding is in [`writable`](crate::writable).

pub(crate) mod adapters;
mod budget;
mod decode;
mod encode;
mod footprint;
mod lent;
#[cfg(feature = "protobuf")]
pub mod protobuf;
#[cfg(feature = "protobuf")]
mod required;
#[cfg(feature = "alloc")]
pub mod sharing;

pub use budget::{Budget, Meter};
pub use decode::Decoder;
pub use encode::encode;
pub use lent::{Lend, Lent};

use crate::wire::Failure;
use crate::{ErrorKind, Outcome};

/// Why a body could not be written or read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("{}", self.text())]
#[non_exhaustive]
pub enum CodecError {
    /// A fixed buffer has no room for the frame.
    Full,
    /// The frame is longer than the limit.
    TooLarge,
    /// The service's `wires(...)` does not name this wire.
    WireNotDeclared,
    /// The body ends inside a value, or holds bytes that no Writable has.
    Malformed,
    /// A Writable has another class than the method declares.
    WrongClass,
    /// The value is not one that its type allows, for this reason.
    Invalid(&'static str),
}

impl CodecError {
    const TRAILING: Self = Self::Invalid("bytes follow the last value");
    const TOO_COSTLY: Self = Self::Invalid("decoding would take more memory than the decode limit");

    fn text(self) -> &'static str {
        match self {
            Self::Full => "the frame does not fit its buffer",
            Self::TooLarge => "the frame is longer than the limit",
            Self::WireNotDeclared => "the service's `wires(...)` does not name this wire",
            Self::Malformed => "the body is cut short or garbled",
            Self::WrongClass => "a value has another Java class than the method declares",
            Self::Invalid(reason) => reason,
        }
    }

    #[inline(always)]
    pub(crate) fn end_of(rest: &[u8]) -> Result<(), Self> {
        if rest.is_empty() { Ok(()) } else { Err(Self::TRAILING) }
    }

    /// The failure of a call whose request has this fault.
    #[inline(always)]
    pub fn in_request(self) -> Failure<'static> {
        let kind = match self {
            Self::Full => ErrorKind::Full,
            Self::TooLarge => ErrorKind::TooLarge,
            Self::WireNotDeclared => ErrorKind::Unsupported,
            // Java finds a method by its argument classes, and closes the connection over garbled ones.
            Self::WrongClass => ErrorKind::UnknownMethod,
            Self::Malformed => ErrorKind::Protocol,
            Self::Invalid(_) => ErrorKind::BadRequest,
        };
        Failure::not_run(kind, self.text())
    }

    /// The failure of a call whose reply has this fault.
    #[inline(always)]
    pub fn in_reply(self) -> Failure<'static> {
        let kind = if matches!(self, Self::Full | Self::TooLarge) {
            ErrorKind::TooLarge
        } else {
            ErrorKind::BadReply
        };
        Failure::new(kind, Outcome::Failed, self.text())
    }
}
