//! What TOKEN and KERBEROS each implement.

use std::boxed::Box;
use std::vec::Vec;

use rpc_proto::RpcError;

use super::{Protection, sasl_failure};
use crate::security::Identity;

/// The longest wrapped token that we send, and that we ask a peer to send.
pub(super) const MAX_TOKEN: usize = 65536;
/// More than any mechanism adds to the bytes that it wraps.
const OVERHEAD: usize = 128;

/// Hadoop's name for a method, and SASL's for its mechanism.
pub(super) type Method = (&'static str, &'static str);

/// A client's first token, and what takes the answers.
pub(super) type Initiated = (Vec<u8>, Box<dyn Initiator>);

/// A client's part in a handshake, after its first token.
pub(super) trait Initiator: Send {
    /// Answers a CHALLENGE.
    fn challenge(&mut self, token: &[u8]) -> Result<Vec<u8>, RpcError>;

    /// Takes the SUCCESS. Fails unless the server has proven itself by then.
    fn finish(self: Box<Self>, token: &[u8]) -> Result<Agreement, RpcError>;
}

/// A server's part in a handshake.
pub(super) trait Responder: Send {
    /// Answers an INITIATE or a RESPONSE.
    fn respond(self: Box<Self>, token: &[u8]) -> Result<Step, RpcError>;
}

pub(super) enum Step {
    #[cfg(feature = "kerberos")]
    Challenge(Vec<u8>, Box<dyn Responder>),
    Success(Option<Vec<u8>>, Agreement),
}

/// Signs or encrypts. Both ends count tokens, so one that is replayed or lost fails to unwrap.
pub(super) trait Wrapper: Send {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, RpcError>;

    /// Appends to `plain` only if the token is genuine.
    fn unwrap(&mut self, token: &[u8], plain: &mut Vec<u8>) -> Result<(), RpcError>;
}

/// What a handshake ends with.
pub(super) struct Agreement {
    pub(super) identity: Identity,
    pub(super) wrapping: Option<Wrapping>,
}

pub(super) struct Wrapping {
    pub(super) wrapper: Box<dyn Wrapper>,
    /// How many plain bytes go in one token.
    pub(super) chunk: usize,
}

impl Agreement {
    /// `peer_buffer` is the longest token that the peer takes.
    pub(super) fn new(
        identity: Identity,
        protection: Protection,
        peer_buffer: usize,
        wrapper: impl Wrapper + 'static,
    ) -> Result<Self, RpcError> {
        if protection == Protection::Authentication {
            return Ok(Self { identity, wrapping: None });
        }
        if peer_buffer < 2 * OVERHEAD {
            return Err(sasl_failure(format_args!(
                "the peer's SASL buffer of {peer_buffer} bytes is too small"
            )));
        }
        let chunk = peer_buffer.min(MAX_TOKEN) - OVERHEAD;
        Ok(Self { identity, wrapping: Some(Wrapping { wrapper: Box::new(wrapper), chunk }) })
    }
}
