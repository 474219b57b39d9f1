//! The health check of the native wire.

use rpc_proto::{RemoteError, service};

/// Answers for as long as the server takes calls. `()` is a handler that always says yes.
#[service(name = "trunkline.Health", version = 1)]
pub trait Health {
    /// Does nothing.
    #[idempotent]
    #[high_priority]
    fn check(&self) -> Result<(), RemoteError>;
}

impl Health for () {
    fn check(&self) -> Result<(), RemoteError> {
        Ok(())
    }
}

impl AsyncHealth for () {
    async fn check(&self) -> Result<(), RemoteError> {
        Ok(())
    }
}
