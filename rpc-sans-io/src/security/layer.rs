//! What every kind of security implements.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use rpc_proto::wire::Dialect;
use rpc_proto::{Proof, RpcError};

/// One connection's handshake, and the transform of its bytes afterwards.
pub trait Layer: Send {
    /// Takes all of `input` from the peer. Appends what it conveys to `plain`, and the handshake's next
    /// bytes to `output`. A client's layer is first called with no input, to start the handshake.
    ///
    /// After an error, `output` is sent and the connection closes. The error's outcome is that of the
    /// calls in flight.
    fn receive(&mut self, input: &[u8], plain: &mut Vec<u8>, output: &mut Vec<u8>) -> Result<(), RpcError>;

    /// Takes all of `plain`, which may end anywhere in a frame, and appends what conveys it to `output`.
    /// It is not called during the handshake.
    fn send(&mut self, plain: &[u8], output: &mut Vec<u8>) -> Result<(), RpcError>;

    /// How far the handshake has come.
    fn progress(&self) -> Progress;

    /// On a server, whom the handshake proved the client to be. On a client, the name that the server
    /// has from the handshake, if the hello must therefore leave the user out.
    fn identity(&self) -> Option<&Identity>;

    /// How many received bytes it keeps for an unfinished frame, if that can be more than 64 KiB.
    fn held(&self) -> usize {
        0
    }

    /// On a client, how often its credentials had been replaced when it was made.
    fn generation(&self) -> u32 {
        0
    }

    /// On a client, a step of the handshake that may block. Run it, and then call `receive` with no input.
    fn poll_work(&mut self) -> Option<Work> {
        None
    }
}

/// A step of a handshake that may block, as asking a KDC for a ticket does.
pub type Work = Box<dyn FnOnce() + Send>;

/// How far a [`Layer`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Nothing may be sent through it yet.
    Handshaking,
    /// It transforms the bytes.
    Transforming,
    /// It holds no bytes and would pass all further ones unchanged, so it need not see them.
    Transparent,
}

/// A name, and the credential that proved it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The user.
    pub name: String,
    /// Who acts for the user, if the credential says so.
    pub real_user: Option<String>,
    /// The credential.
    pub proof: Proof,
}

/// Where a layer sits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Next to the socket, encrypting every byte.
    Tls,
    /// Next to the frames of Hadoop's wire.
    Sasl,
}

impl Level {
    /// Refuses two layers at one level of the sorted `levels`. The first would hide the second's demands.
    pub(crate) fn check_distinct(levels: impl Iterator<Item = Self>) -> Result<(), &'static str> {
        if levels.is_sorted_by(|outer, inner| outer < inner) {
            return Ok(());
        }
        Err("`secure` takes TLS once and SASL once: put all the settings of each in one value")
    }
}

/// A client's settings for one kind of [`Layer`].
pub trait Connector: Send + Sync + 'static {
    /// Where its layers sit.
    fn level(&self) -> Level;

    /// Whether its layers may prove to a server who the client is.
    fn authenticates(&self) -> bool {
        false
    }

    /// A layer for a new connection.
    fn connect(&self, wire: Dialect, server: &Peer<'_>) -> Result<Box<dyn Layer>, RpcError>;
}

/// A server's settings for one kind of [`Layer`].
pub trait Acceptor: Send + Sync + 'static {
    /// Where its layers sit.
    fn level(&self) -> Level;

    /// Whether its layers can prove who a client is. If so, the server refuses every client, on either
    /// wire, that nothing has proven.
    fn authenticates(&self) -> bool;

    /// Whether its layers sign or encrypt calls. If so, the server refuses a client that goes around them,
    /// unless TLS protects that client.
    fn protects(&self) -> bool {
        false
    }

    /// A layer for a new connection.
    fn accept(&self) -> Result<Box<dyn Layer>, RpcError>;
}

/// The server that a [`Connector`] makes a layer for.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    /// The name or IP address as the user gave it, without brackets. `localhost` for a Unix socket.
    pub host: &'a str,
    /// The address that it resolved to, on TCP.
    pub address: Option<core::net::SocketAddr>,
}
