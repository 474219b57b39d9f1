//! Code that runs around every call, on a client or a server.

use core::net::SocketAddr;
use core::time::Duration;

use rpc_proto::wire::MetadataBuf;
use rpc_proto::{RpcError, User};

/// Runs around every call of the client or the server that it is given to. It must not block.
///
/// `before` runs in the order that interceptors were added, and `after` in the reverse.
pub trait Interceptor: Send + Sync + 'static {
    /// Runs before a client sends the call, or a server runs it. It may change the metadata, or refuse
    /// the call, which is then not run.
    fn before(&self, _call: &CallInfo<'_>, _metadata: &mut MetadataBuf) -> Result<(), RpcError> {
        Ok(())
    }

    /// Runs once for each call that `before` was asked about, when the call has ended for any reason.
    fn after(&self, _call: &CallInfo<'_>, _ended: Result<(), &RpcError>, _elapsed: Duration) {}
}

/// What an [`Interceptor`] is told of a call.
#[derive(Clone, Copy, Debug)]
pub struct CallInfo<'a> {
    /// The protocol's name. For a raw call it is the peer's text, and on the native wire empty.
    pub protocol: &'a str,
    /// The method's name, likewise.
    pub method: &'a str,
    /// Whom the call is for.
    pub user: User<'a>,
    /// On a server, the caller's TCP address.
    pub peer: Option<SocketAddr>,
}

impl CallInfo<'_> {
    /// Asks each interceptor until one refuses. Also gives how many were asked.
    pub fn run_before(
        &self,
        interceptors: &[alloc::boxed::Box<dyn Interceptor>],
        metadata: &mut MetadataBuf,
    ) -> (usize, Result<(), RpcError>) {
        for (at, interceptor) in interceptors.iter().enumerate() {
            if let Err(error) = interceptor.before(self, metadata) {
                return (at + 1, Err(error.with_outcome(rpc_proto::Outcome::NotRun)));
            }
        }
        (interceptors.len(), Ok(()))
    }
}
