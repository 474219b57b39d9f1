//! TLS 1.3 and 1.2 by rustls, under either wire.
//!
//! Certificates and keys are given as the contents of PEM files, and one file may hold both a chain and its key.
//! Names and chains are then always verified. Either side also takes a ready configuration of [`rustls`].
//!
//! No session is ever resumed. Each connection's certificates are checked against the settings of its own time,
//! so none gets in on the strength of a root that has been replaced.

mod certificate;
mod client;
mod pem;
mod server;
mod session;
mod users;

use std::fmt;
use std::sync::Arc;

pub use client::ClientTls;
use rpc_proto::RpcError;
/// The version of rustls whose configurations `from_config` takes.
pub use rustls;
use rustls::crypto::{CryptoProvider, ring};
pub use server::ServerTls;

use super::errors::{self, invalid};

#[allow(deprecated, reason = "ring has no post-quantum key exchange, as docs/security.md says")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn refused(cause: impl fmt::Display) -> RpcError {
    errors::refused(format_args!("TLS: {cause}"))
}
