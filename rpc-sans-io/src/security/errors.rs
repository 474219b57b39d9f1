//! The errors that every kind of security gives.

use core::fmt::Display;

use rpc_proto::{ErrorKind, Outcome, RpcError};

/// A credential is missing or not accepted. Java sees an `AccessControlException`.
pub(super) fn refused(cause: impl Display) -> RpcError {
    RpcError::new(ErrorKind::Unauthenticated, Outcome::NotRun).because(cause)
}

/// The client may not be the user that it asks to be.
pub(super) fn denied(cause: impl Display) -> RpcError {
    RpcError::new(ErrorKind::Denied, Outcome::NotRun).because(cause)
}

/// A fault after the handshake, when calls may have run.
#[cfg(any(feature = "sasl", feature = "tls"))]
pub(super) fn broken(cause: impl Display) -> RpcError {
    RpcError::new(ErrorKind::Protocol, Outcome::Unknown).because(cause)
}

/// A setting or a file that cannot be used.
#[cfg(any(feature = "sasl", feature = "tls"))]
pub(super) fn invalid(cause: impl Display) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidInput, alloc::format!("{cause}"))
}
