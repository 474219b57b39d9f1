//! Hadoop's SASL: tokens, Kerberos, and the signing or encryption of frames.
//!
//! The whole exchange stays inside the layers. Each hides the preamble that announces SASL, so the
//! machines above see a connection that never had any.

#[cfg(test)]
mod captures;
mod channel;
mod client;
mod digest;
#[cfg(feature = "kerberos")]
mod kerberos;
mod mechanism;
mod message;
mod server;
mod token;
mod token_file;

use core::fmt;
use core::str::FromStr;
use std::io;
use std::string::{String, ToString};
use std::vec::Vec;

use rpc_proto::wire::MAX_FRAME;
use rpc_proto::{ErrorKind, Escaped, Outcome, RemoteError, RpcError};

use super::errors::{broken, invalid, refused};

pub use client::ClientSasl;
pub use server::ServerSasl;
pub use token::{DelegationIdentifier, Secret, SecretStore, Token};
pub use token_file::TokenFile;

/// The longest frame of a handshake. A Kerberos ticket from Active Directory can take 48 KiB.
const MAX_HANDSHAKE_FRAME: u32 = 64 << 10;
/// The longest wrapped frame by default. Java wraps a message whole, however long it is.
const MAX_WRAPPED_FRAME: u32 = MAX_FRAME + (1 << 10);

/// What SASL does for the frames after its handshake: Hadoop's `hadoop.rpc.protection`. Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// Nothing: they can be read and changed on the way.
    Authentication,
    /// Signs them.
    Integrity,
    /// Signs and encrypts them.
    Privacy,
}

impl Protection {
    const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    /// What a side with this setting accepts.
    fn and_stronger(self) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |&level| level >= self)
    }

    /// A server's check of the client's choice.
    fn admit(self, chosen: Option<Self>) -> Result<Self, RpcError> {
        let wrong = || sasl_failure(format_args!("the server's hadoop.rpc.protection requires {self}"));
        chosen.filter(|&level| level >= self).ok_or_else(wrong)
    }
}

/// The levels that a client accepts.
#[derive(Clone, Copy, Debug)]
struct Acceptable {
    least: Protection,
    /// Those that it tries first, in order.
    preferred: [Option<Protection>; 3],
}

impl Acceptable {
    /// The first preferred level on offer, or else the weakest that is acceptable.
    fn choose(self, offered: impl Fn(Protection) -> bool) -> Result<Protection, RpcError> {
        let least = self.least;
        let preferred = self.preferred.into_iter().flatten().filter(|&level| level >= least);
        preferred.chain(least.and_stronger()).find(|&level| offered(level)).ok_or_else(|| {
            refused(format_args!(
                "the client requires {least}, and the server's hadoop.rpc.protection is {}: \
                 give `ClientSasl::new` a weaker `Protection` to accept that",
                list(Protection::ALL.into_iter().filter(|&level| offered(level)))
            ))
        })
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["authentication", "integrity", "privacy"][*self as usize])
    }
}

/// Reads `authentication`, `integrity` or `privacy`, in any case.
impl FromStr for Protection {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        Self::ALL.into_iter().find(|level| level.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(
            || invalid(format_args!("the protection \"{}\" is none of {}", Escaped(text), list(Self::ALL))),
        )
    }
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// A mechanism's own refusal.
fn sasl_failure(cause: impl fmt::Display) -> RpcError {
    let detail = RemoteError::with_class("javax.security.sasl.SaslException", cause);
    RpcError::new(ErrorKind::Unauthenticated, Outcome::NotRun).with_detail(detail)
}
