//! Uploads, two-way streams and calls from server to client, over real sockets.

mod callbacks;
mod evolution;
#[path = "../client/relay.rs"]
#[allow(dead_code, reason = "the client's tests use the rest")]
mod relay;
mod store;
mod uploads;
