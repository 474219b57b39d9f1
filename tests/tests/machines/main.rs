//! The machines of `rpc-sans-io` against each other, on a virtual clock and with no socket.
#![allow(clippy::result_large_err)]

mod allocation;
mod decoding;
mod endpoint;
mod hosting;
mod packs;
mod pair;
mod pool;
mod properties;
mod replicas;
mod simulation;
mod table;
mod tunnels;
