//! The services that the Java peers in `tests/hadoop` also have.

pub mod protocols;
mod servant;

pub use servant::server;
