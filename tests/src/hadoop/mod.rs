//! The services that the Java peers in `tests/hadoop` also have, and a way to run those peers.

mod process;
pub mod protocols;
mod servant;

pub use process::{Daemon, peer};
pub use servant::{Servant, server};
