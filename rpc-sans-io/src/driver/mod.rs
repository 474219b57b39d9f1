//! A client and a server for firmware: one serial line, fixed buffers and no allocator.
//!
//! Each works over [`embedded_io`], and over `embedded-io-async` with the feature of that name. `BUFFER` is
//! the size of each of the two buffers, and a frame must fit one. `docs/embedding.md` has whole programs.
//!
//! ```
//! use rpc_sans_io::driver::{Client, Server, Services};
//! use rpc_sans_io::{Error, service};
//! use embedded_io::{Read, ReadReady, Write, WriteReady};
//!
//! #[service]
//! trait Calc {
//!     fn add(&self, a: i32, b: i32) -> Result<i32, ()>;
//! }
//!
//! fn serve<P: Read + ReadReady + Write>(mut uart: P, calc: impl Calc, nonce: u64) -> Result<(), P::Error> {
//!     let calc = CalcService(calc);
//!     let (mut server, mut services) = (Server::<128>::new(nonce), Services::<0>::new().with(&calc));
//!     loop {
//!         server.poll(&mut uart, &mut services)?;
//!     }
//! }
//!
//! fn call<P>(uart: P, millis: fn() -> u32, nonce: u64) -> Result<i32, Error<()>>
//! where
//!     P: Read + ReadReady + Write + WriteReady,
//! {
//!     CalcProxy::new(Client::<_, _, 128>::new(uart, millis, nonce)).add(2, 3)
//! }
//! ```

#[cfg(feature = "embedded-io-async")]
mod async_client;
mod client;
mod server;
mod services;
mod session;

#[cfg(feature = "embedded-io-async")]
pub use async_client::{AsyncClient, AsyncClock, AsyncStream};
pub use client::{Client, Clock, Stream};
pub use server::Server;
pub use services::{ServiceList, Services};

/// The most that is read from a port at once. So few bytes are cleared without a call of `memset`.
const CHUNK: usize = 16;

/// The longest frame that fits a buffer of `size` bytes, with its checksum, COBS's codes and the two zeros.
const fn max_frame(size: usize) -> u32 {
    assert!(size >= 48, "a driver's `BUFFER` must be at least 48 bytes, to hold a hello");
    (size - 7 - (size >> 7)) as u32
}

/// Frames on their way to a port.
struct Outbox<const BUFFER: usize> {
    frames: heapless::Vec<u8, BUFFER>,
    /// How much of them the port has taken. It outlives a dropped future.
    sent: usize,
}

impl<const BUFFER: usize> Outbox<BUFFER> {
    const fn new() -> Self {
        Self { frames: heapless::Vec::new(), sent: 0 }
    }

    fn unsent(&self) -> Option<&[u8]> {
        self.frames.get(self.sent..).filter(|rest| !rest.is_empty())
    }

    fn clear(&mut self) {
        self.frames.clear();
        self.sent = 0;
    }
}
