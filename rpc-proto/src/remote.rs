//! Errors that handlers return, and their Java form.

use core::fmt::{self, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ErrorKind, Outcome, RpcError};

pub(crate) const IO_EXCEPTION: &str = "java.io.IOException";
pub(crate) const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";
pub(crate) const RETRIABLE: &str = "org.apache.hadoop.ipc.RetriableException";
const OBSERVER: &str = "org.apache.hadoop.ipc.ObserverRetryOnActiveException";

#[cfg(feature = "alloc")]
type Text = alloc::string::String;
#[cfg(not(feature = "alloc"))]
type Text = heapless::String<64>;

/// A ready-made error for handlers: a message and a Java class name.
///
/// Without an allocator it keeps the first 64 bytes of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteError {
    class: Text,
    message: Text,
}

impl RemoteError {
    pub(crate) const EMPTY: Self = Self { class: Text::new(), message: Text::new() };

    /// An error that Java sees as a `java.io.IOException`.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::with_class("", message)
    }

    /// An error that Java sees as an exception of `class`.
    pub fn with_class(class: &str, message: impl fmt::Display) -> Self {
        let mut error = Self::from_parts(class, "");
        // Only a full fixed string fails, and it has then kept what fits.
        let _ = write!(Fill(&mut error.message), "{message}");
        error
    }

    /// Tells the client that the call did nothing here, and that another server may take it.
    pub fn standby(message: impl fmt::Display) -> Self {
        Self::with_class(STANDBY, message)
    }

    /// Tells the client that the call did nothing, and to send it to this server again.
    pub fn retriable(message: impl fmt::Display) -> Self {
        Self::with_class(RETRIABLE, message)
    }

    /// The Java class name.
    pub fn class(&self) -> &str {
        if self.class.is_empty() { IO_EXCEPTION } else { &self.class }
    }

    /// The message, without the stack trace that Java adds.
    pub fn message(&self) -> &str {
        self.message.split_once("\n\tat ").map_or(&self.message, |(message, _)| message)
    }

    /// The stack trace from a Java server, or nothing.
    pub fn stack_trace(&self) -> &str {
        self.message[self.message().len()..].trim_start_matches('\n')
    }

    pub(crate) fn from_parts(class: &str, message: &str) -> Self {
        let mut error = Self::EMPTY;
        let _ = Fill(&mut error.class).write_str(class);
        let _ = Fill(&mut error.message).write_str(message);
        error
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.class.is_empty() && self.message.is_empty()
    }

    pub(crate) fn parts(&self) -> (&str, &str) {
        (&self.class, &self.message)
    }
}

/// What an exception of `class` from a handler means for the call. Java goes by the exact name too.
pub(crate) fn meaning_of(class: &str) -> (ErrorKind, Outcome) {
    match class {
        STANDBY | OBSERVER => (ErrorKind::Standby, Outcome::NotRun),
        RETRIABLE => (ErrorKind::Retriable, Outcome::NotRun),
        _ => (ErrorKind::Application, Outcome::Failed),
    }
}

/// Appends as much as fits.
struct Fill<'a>(&'a mut Text);

impl Write for Fill<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_str(text).or_else(|_| text.chars().try_for_each(|c| self.0.write_char(c)))
    }
}

impl fmt::Display for RemoteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.class.is_empty() {
            write!(f, "{}: ", Escaped(&self.class))?;
        }
        Escaped(self.message()).fmt(f)
    }
}

impl core::error::Error for RemoteError {}

#[cfg(feature = "defmt")]
impl defmt::Format for RemoteError {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str:?} {=str:?}", self.class.as_str(), self.message.as_str());
    }
}

/// Lets a handler pass on, with `?`, the failure of a call that it made. The handler has run by then,
/// so a standby or busy answer from the other server becomes an ordinary error.
impl From<Error> for RemoteError {
    fn from(error: Error) -> Self {
        match error {
            Error::Application(error) if meaning_of(error.class()).1 == Outcome::NotRun => Self::new(error),
            Error::Application(error) => error,
            Error::Rpc(error) => error.into(),
        }
    }
}

impl From<RpcError> for RemoteError {
    fn from(error: RpcError) -> Self {
        Self::new(error)
    }
}

impl Serialize for RemoteError {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parts().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RemoteError {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(|(class, message)| Self::from_parts(class, message))
    }
}

/// An error type with a Java form. Hadoop's wire needs it. On the native wire it is optional, and only
/// lets an error mean [standby](RemoteError::standby) or [retriable](RemoteError::retriable).
///
/// ```compile_fail,E0277
/// #[rpc_proto::service(wires(writable))]
/// trait Counter {
///     fn add(&self, count: i32) -> Result<(), i32>; // `i32` has no Java form
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "Hadoop's wire cannot carry `{Self}` as an error",
    note = "implement `Exception` to name its Java class, or return `RemoteError`"
)]
pub trait Exception: Sized {
    /// The class and message that stand for this error.
    fn to_remote(&self) -> RemoteError;

    /// The error that a Java exception stands for. With `None` the caller gets [`Error::Rpc`], whose
    /// detail holds the exception.
    fn from_remote(exception: &RemoteError) -> Option<Self>;
}

impl Exception for RemoteError {
    fn to_remote(&self) -> RemoteError {
        self.clone()
    }

    fn from_remote(exception: &RemoteError) -> Option<Self> {
        Some(exception.clone())
    }
}

/// Finds an error's Java form where it has one: the inherent method wins over [`AnyError`]'s if it applies.
pub struct Classify<'a, E>(pub &'a E);

impl<E: Exception> Classify<'_, E> {
    /// The Java form.
    pub fn java_form(&self) -> Option<RemoteError> {
        Some(self.0.to_remote())
    }
}

/// The fallback for [`Classify`].
pub trait AnyError {
    /// No Java form.
    fn java_form(&self) -> Option<RemoteError> {
        None
    }
}

impl<E> AnyError for Classify<'_, E> {}

/// Shows a peer's text with control and invisible characters escaped, so that it stays text in a log or
/// a terminal.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\0'..='\x1f' | '\x7f'..='\u{9f}' => c.escape_default().fmt(f),
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                c.escape_unicode().fmt(f)
            }
            _ => f.write_char(c),
        })
    }
}
