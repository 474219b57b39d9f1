//! Handshakes and encryption, as transforms between a connection's bytes and its frames.
//!
//! A client is given [`Connector`]s and a server [`Acceptor`]s, and each makes one [`Layer`] for every
//! connection. The machines above a layer see an ordinary connection with no security.

mod claim;
mod errors;
mod gate;
mod layer;
#[cfg(feature = "sasl")]
pub mod sasl;
#[cfg(feature = "tls")]
pub mod tls;

pub(crate) use claim::Claim;
pub use gate::{Admitted, Gate};
pub use layer::{Acceptor, Connector, Identity, Layer, Level, Peer, Progress, Work};
