//! How a call fails, as its caller sees it.

use core::fmt;

use crate::RemoteError;
use crate::body::CodecError;
use crate::method::MethodInfo;
use crate::wire::Failure;

/// Why a call of a method whose own error type is `E` gave no value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error<E = RemoteError> {
    /// The handler ran and returned this.
    Application(E),
    /// Anything else.
    Rpc(RpcError),
}

impl<E> Error<E> {
    /// Whether the call ran.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Application(_) => Outcome::Failed,
            Self::Rpc(error) => error.outcome,
        }
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Application(_) => ErrorKind::Application,
            Self::Rpc(error) => error.kind,
        }
    }
}

impl<E> From<RpcError> for Error<E> {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Application(error) => error.fmt(f),
            Self::Rpc(error) => error.fmt(f),
        }
    }
}

impl<E: fmt::Display + fmt::Debug> core::error::Error for Error<E> {}

/// A failure that is not a value of the method's own error type.
#[derive(Clone, PartialEq, Eq)]
pub struct RpcError {
    kind: ErrorKind,
    outcome: Outcome,
    method: Option<&'static MethodInfo>,
    detail: Option<Detail>,
}

/// Every call moves results of this type about, so what only failures have is kept out of line.
#[cfg(feature = "alloc")]
type Detail = alloc::boxed::Box<RemoteError>;
#[cfg(not(feature = "alloc"))]
type Detail = RemoteError;

impl RpcError {
    /// An error with no detail.
    pub const fn new(kind: ErrorKind, outcome: Outcome) -> Self {
        Self { kind, outcome, method: None, detail: None }
    }

    /// Adds the cause in words.
    pub fn because(self, cause: impl fmt::Display) -> Self {
        self.with_detail(RemoteError::new(cause))
    }

    /// Adds the cause as a Java class and a message.
    pub fn with_detail(self, detail: RemoteError) -> Self {
        Self { detail: (!detail.is_empty()).then(|| Detail::from(detail)), ..self }
    }

    /// Replaces the outcome.
    pub fn with_outcome(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    /// Names the method that was called.
    pub fn in_method(self, method: &'static MethodInfo) -> Self {
        Self { method: Some(method), ..self }
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the call ran.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The method that was called.
    pub fn method(&self) -> Option<&'static MethodInfo> {
        self.method
    }

    /// The cause in words, with the Java class if the server named one.
    pub fn detail(&self) -> &RemoteError {
        static NONE: RemoteError = RemoteError::EMPTY;
        self.detail.as_ref().map_or(&NONE, core::borrow::Borrow::borrow)
    }

    /// The error as a frame carries it.
    pub fn as_failure(&self) -> Failure<'_> {
        let (class, message) = self.detail().parts();
        Failure { kind: self.kind, outcome: self.outcome, class, message }
    }
}

impl From<Failure<'_>> for RpcError {
    fn from(failure: Failure<'_>) -> Self {
        Self::new(failure.kind, failure.outcome)
            .with_detail(RemoteError::from_parts(failure.class, failure.message))
    }
}

/// A request that could not be written, and so was not run.
impl From<CodecError> for RpcError {
    fn from(error: CodecError) -> Self {
        error.in_request().into()
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(method) = self.method {
            write!(f, "{method}: ")?;
        }
        write!(f, "{}", self.kind)?;
        if let Some(detail) = &self.detail {
            write!(f, ": {detail}")?;
        }
        write!(f, " ({})", self.outcome)
    }
}

/// The kind and then the sentence, since `unwrap` and a failed `main` show this form to people.
impl fmt::Debug for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind)
    }
}

impl core::error::Error for RpcError {}

#[cfg(feature = "defmt")]
impl defmt::Format for RpcError {
    fn format(&self, f: defmt::Formatter<'_>) {
        let method = self.method.map_or("", |method| method.name);
        defmt::write!(f, "{=str}: {} ({}) {}", method, self.kind, self.outcome, self.detail());
    }
}

/// What a failed call did on the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Outcome {
    /// Nothing: it is safe to send the call again.
    #[error("not run")]
    NotRun,
    /// The handler ran, and gave no usable value.
    #[error("ran and failed")]
    Failed,
    /// The handler may have run, and may still be running.
    #[error("outcome unknown")]
    Unknown,
}

macro_rules! kinds {
    ($($code:literal $name:ident $text:literal,)*) => {
        /// What went wrong. `docs/client.md` says which kinds are worth another try.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum ErrorKind {
            $(#[doc = $text] #[error($text)] $name = $code,)*
        }

        impl ErrorKind {
            /// The kind that the native wire writes as `code`.
            pub(crate) fn from_code(code: u8) -> Self {
                match code {
                    $($code => Self::$name,)*
                    _ => Self::Other,
                }
            }
        }
    };
}

kinds! {
    0 Other "the server reported an error",
    1 Application "the handler returned an error",
    2 UnknownProtocol "unknown protocol",
    3 VersionMismatch "the server has another version of the protocol",
    4 UnknownMethod "unknown method",
    5 ChangedTypes "the method's types have changed: client and server define it differently",
    6 BadRequest "bad arguments",
    7 BadReply "bad result",
    8 Panicked "the handler panicked or dropped its reply",
    9 Standby "the server is on standby",
    10 Retriable "the server asked for a later try",
    11 Busy "the server is too busy",
    12 Closing "the server is closing the connection",
    13 Unauthenticated "authentication failed",
    14 Denied "permission denied",
    15 TimedOut "timed out",
    16 Cancelled "cancelled",
    17 Unreachable "cannot connect",
    18 ConnectionLost "connection lost",
    19 Protocol "the peer broke the protocol",
    20 WrongPeer "the peer speaks another protocol",
    21 TooLarge "message too large",
    22 Full "a fixed table or buffer is full",
    23 Unsupported "not supported",
    24 Closed "the client closed the connection",
}
