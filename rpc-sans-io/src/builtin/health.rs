//! The health check of the native wire.

use rpc_proto::{RemoteError, service};

use super::Catalog;

/// Answers for as long as the server takes calls.
#[service(name = "trunkline.Health", version = 1)]
pub trait Health {
    /// Does nothing.
    #[idempotent]
    #[high_priority]
    fn check(&self) -> Result<(), RemoteError>;
}

impl AsyncHealth for Catalog {
    async fn check(&self) -> Result<(), RemoteError> {
        Ok(())
    }
}
