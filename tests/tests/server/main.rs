//! The server over real sockets, on both wires and with both kinds of handler, and the pure rules behind it.

mod accepting;
mod fairness;
mod hooks;
mod lab;
mod logs;
mod memory;
#[cfg(feature = "metrics")]
mod metrics;
mod process;
mod raw;
mod shutdown;
#[cfg(unix)]
mod socket_file;
mod stats;
mod timers;
