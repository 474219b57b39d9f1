//! What becomes of calls and streams when callers leave, rest or overload a server, and when it stops.

#[macro_use]
mod rig;

mod abandoning;
#[cfg(target_os = "linux")]
mod client_memory;
mod closing;
mod delivery;
mod feeds;
mod in_process;
mod overload;
mod pipe;
#[allow(dead_code)]
#[path = "../server/raw.rs"]
mod raw;
mod resting;
mod services;
mod stopping;
mod transports;
