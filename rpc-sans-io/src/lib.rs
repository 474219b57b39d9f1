//! Trunkline's client and server as state machines, with no socket, thread or clock.
//!
//! You move the bytes and tell the time. The crate is `no_std`, and [`client`] and [`server`] need no
//! allocator. `docs/embedding.md` teaches the loop around them.
//!
//! ```
//! use rpc_sans_io::client::{Client, DEFAULT_TIMEOUT, Event};
//! use rpc_sans_io::method::Method;
//! use rpc_sans_io::server::{self, Server};
//! use rpc_sans_io::wire::{Hello, Inbox, Native};
//! use rpc_sans_io::{Fixed, Instant, RemoteError, service};
//!
//! #[service(name = "Calc", version = 1)]
//! trait Calc {
//!     fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
//! }
//!
//! struct Calculator;
//!
//! impl Calc for Calculator {
//!     fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
//!         Ok(a.wrapping_add(b))
//!     }
//! }
//!
//! type Bytes = heapless::Vec<u8, 128>;
//! let (now, mut requests, mut replies) = (Instant::ZERO, Bytes::new(), Bytes::new());
//!
//! let mut client = Client::<_, &str, Fixed<4>>::new(Native, *b"16 random bytes!");
//! client.open(Hello::default(), &mut requests)?;
//! client.call::<calc_methods::Add>(&(5, 6), now, DEFAULT_TIMEOUT, "my call", &mut requests)?;
//!
//! let (mut server, mut inbox) = (Server::new(Native, 1), Inbox::new(requests));
//! while let Ok(Some(event)) = server.handle_input(&mut inbox, &mut replies) {
//!     if let server::Event::Call(call) = event {
//!         call.serve(&CalcService(Calculator), &mut replies);
//!     }
//! }
//!
//! let (mut inbox, mut sum) = (Inbox::new(replies), None);
//! while let Some(event) = client.handle_input(now, &mut inbox, &mut Bytes::new()) {
//!     if let Event::Ended { waiter: "my call", ended, body, .. } = event {
//!         sum = Some(calc_methods::Add::decode_reply(Native, ended, body)?);
//!     }
//! }
//! assert_eq!(sum, Some(11));
//! # Ok::<(), rpc_sans_io::Error>(())
//! ```
#![no_std]
#![allow(clippy::result_large_err, reason = "with no allocator an error holds its text in place")]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

pub mod builtin;
#[cfg(all(feature = "alloc", target_has_atomic = "64"))]
pub mod callback;
pub mod client;
#[cfg(feature = "embedded-io")]
pub mod driver;
#[cfg(all(feature = "alloc", target_has_atomic = "64"))]
pub mod endpoint;
#[cfg(feature = "alloc")]
mod intercept;
#[cfg(feature = "alloc")]
pub mod pool;
#[cfg(feature = "alloc")]
pub mod schema;
#[cfg(feature = "alloc")]
pub mod security;
pub mod server;
mod stream;
mod table;
#[cfg(feature = "alloc")]
mod target;
mod time;
#[cfg(feature = "alloc")]
pub mod transport;

#[cfg(feature = "alloc")]
pub use intercept::{CallInfo, Interceptor};
#[doc(hidden)]
pub use rpc_proto as __proto;
#[doc(inline)]
pub use rpc_proto::__private::macros::{sans_io_message as message, sans_io_service as service};
#[cfg(feature = "alloc")]
pub use rpc_proto::{AsyncUpload, Feed, FeedError, Reply, Upload};
pub use rpc_proto::{
    CallContext, Context, Error, ErrorKind, Escaped, Exception, Outcome, Proof, RemoteError, RpcError, User,
    body, hadoop_protocols, java_enum, method, proxy, serve, shape, wire, writable,
};
#[cfg(feature = "alloc")]
pub use table::Growable;
pub use table::{Fixed, Storage};
pub use time::Instant;
