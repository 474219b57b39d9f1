//! Calls from a server to its clients, over the connections that the clients opened.
//!
//! A client that offers services keeps one call of [`Tunnels::offer`] open, as a listener keeps an `accept`. That
//! call's two streams are a [`Tunnel`]: a byte stream with the roles reversed, on which the server's
//! [`Pool`](crate::pool::Pool) speaks the native wire to the client's [`Endpoint`](crate::endpoint::Endpoint).
//! Once a tunnel is in use the client offers another.

mod backoff;
mod offers;
mod tunnel;

use alloc::vec::Vec;

pub use backoff::Backoff;
pub use offers::Offers;
use rpc_proto::wire::ClientId;
use rpc_proto::{Context, Upload, message, service};
pub use tunnel::Tunnel;

/// The most bytes in one item of a tunnel.
pub const CHUNK: usize = 8 << 10;
/// The lane of a client's offers. A server may stop reading a connection whose calls fill its queue, and the
/// handlers of those calls may be waiting for what the tunnel carries.
pub const LANE: u32 = u32::MAX;

/// The id of a client that has this random `secret`. Servers and proxies see the id, and only the client can show
/// what it was made from.
pub fn client_id(secret: &[u8; 16]) -> ClientId {
    siphasher::sip128::SipHasher24::new_with_key(secret).hash(&[]).as_bytes()
}

/// Takes the tunnels that clients offer.
#[service(name = "trunkline.Tunnels", version = 1)]
pub trait Tunnels {
    /// Waits to be used, and then carries bytes both ways. `secret` is what the [client's id](client_id) was made from.
    #[cancellable]
    fn offer(
        &self,
        context: &Context<'_>,
        secret: [u8; 16],
        bytes: Upload<Vec<u8>>,
    ) -> impl Iterator<Item = Result<Vec<u8>, Refusal>>;
}

/// Why a server does not keep an offer.
#[message]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The client has made a newer one.
    Replaced,
    /// The client's id was not made from the secret.
    WrongSecret,
}

impl core::fmt::Display for Refusal {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(match self {
            Self::Replaced => "the same client has made a newer offer to this server",
            Self::WrongSecret => "the offer was made under another client's id",
        })
    }
}
