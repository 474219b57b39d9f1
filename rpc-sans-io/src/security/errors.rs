//! The errors that every kind of security gives.

use core::fmt::Display;

use rpc_proto::{ErrorKind, Escaped, Outcome, RpcError};

/// A credential is missing or not accepted. Java sees an `AccessControlException`.
pub(super) fn refused(cause: impl Display) -> RpcError {
    RpcError::new(ErrorKind::Unauthenticated, Outcome::NotRun).because(cause)
}

/// The client may not be the user that it asks to be.
pub(super) fn denied(cause: impl Display) -> RpcError {
    RpcError::new(ErrorKind::Denied, Outcome::NotRun).because(cause)
}

/// The program named `user` for its calls, and they would run as the credential's `owner`.
pub(super) fn another_users_credential(user: &str, owner: &str) -> RpcError {
    denied(format_args!(
        "the calls are for \"{}\", but the credential is for \"{}\": call `with_proxy_user` to act for another \
         user, or name no user",
        Escaped(user),
        Escaped(owner)
    ))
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
