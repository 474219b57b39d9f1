//! The service that the `server` and `client` examples share. Java knows it as `ClientProtocol`.

use rpc_std::{Context, RemoteError, service};

#[service(name = "ClientProtocol", version = 1, wires(native, writable))]
pub(crate) trait Calc {
    /// Gives `value` back.
    #[idempotent]
    fn echo(&self, value: &str) -> Result<String, RemoteError>;
    /// Adds, wrapping around as Java does.
    #[idempotent]
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    /// Fails with `message`. The prefixes `runtime:`, `standby:` and `retriable:` choose other errors.
    fn fail(&self, context: &Context, message: &str) -> Result<(), RemoteError>;
    /// Blocks a handler for `millis`, and gives that number back.
    #[idempotent]
    fn sleep(&self, millis: i32) -> Result<i32, RemoteError>;
}
