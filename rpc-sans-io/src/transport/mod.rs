//! A connection's bytes, between the socket and the machines: addresses, and the buffers each way.

mod address;
mod intake;
mod pipe;
mod queue;

pub use address::{Address, AddressError};
pub use intake::{Body, Intake};
pub use pipe::Pipe;

/// From this size a body is passed on whole, and not copied.
pub(crate) const LARGE: usize = 16 << 10;
