//! A server's limits of size, count and time.

use core::time::Duration;

use rpc_proto::wire::MAX_FRAME;

/// A server's limits. `docs/server.md` says what a peer sees past each.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The longest frame: 128 MiB.
    pub max_frame: u32,
    /// The most memory that one call's decoded arguments may take. `None`, the default, allows 64 MiB plus 32 bytes
    /// for each byte of the request, up to 2 GiB.
    pub decode_limit: Option<usize>,
    /// The calls and streams that one connection may have open: 10,000.
    pub connection_calls: usize,
    /// The bytes of one connection's open calls, of which each counts 1 MiB at most; and the bytes of its
    /// unsent replies at which its calls wait: 8 MiB.
    pub connection_bytes: usize,
    /// The bytes of all connections at which only small calls go on: 512 MiB. One method's abandoned calls
    /// may hold an eighth of this.
    pub server_bytes: usize,
    /// The connections that are open, or have closed and left one-way calls behind: 50,000.
    pub connections: usize,
    /// The bytes of the retry cache: 256 MiB.
    pub retry_cache_bytes: usize,
    /// How long the retry cache remembers a call: 10 minutes.
    pub retry_cache_time: Duration,
    /// How long a connection may take until its hello is accepted: 10 s.
    pub handshake_time: Duration,
    /// How long a peer may take over each 16 KiB of a request, and how long a client with open streams may
    /// miss its heartbeats: 30 s. A client may leave its replies unread for longer while there is memory.
    pub stall_time: Duration,
    /// How long a connection may stay open with no call and no ping: 5 minutes.
    pub idle_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_frame: MAX_FRAME,
            decode_limit: None,
            connection_calls: 10_000,
            connection_bytes: 8 << 20,
            server_bytes: 512 << 20,
            connections: 50_000,
            retry_cache_bytes: 256 << 20,
            retry_cache_time: Duration::from_secs(600),
            handshake_time: Duration::from_secs(10),
            stall_time: Duration::from_secs(30),
            idle_time: Duration::from_secs(300),
        }
    }
}
