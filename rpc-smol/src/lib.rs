//! Trunkline's server, and its async client, which works under any executor.
//!
//! ```
//! use rpc_smol::{AsyncClient, RemoteError, Server, service};
//!
//! #[service(name = "ClientProtocol", version = 1, wires(native, writable))]
//! pub trait Calc {
//!     #[idempotent]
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
//! let server = Server::builder().service(CalcService(Calculator)).bind("127.0.0.1:0")?;
//! let calc = CalcProxy::new(AsyncClient::connect(server.local_addr())?);
//! assert_eq!(smol::block_on(calc.add(5, 6))?, 11);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/server.md` and `docs/client.md` are the guides, and `docs/tokio.md` covers the feature `tokio`.

mod callbacks;
mod client;
mod server;
#[cfg(all(unix, feature = "tokio"))]
mod tokio_driver;

pub use callbacks::{Callbacks, Caller};
pub use client::{AsyncClient, AsyncSender, CallFuture, ItemStream};
#[doc(hidden)]
pub use rpc_sans_io::__proto;
#[doc(inline)]
pub use rpc_sans_io::__proto::__private::macros::{smol_message as message, smol_service as service};
pub use rpc_sans_io::endpoint::{ConnectionInfo, Limits, MethodStats, Percentiles, RawCall, ServerStats};
pub use rpc_std::adapter::Offer;
#[cfg(feature = "hadoop-conf")]
pub use rpc_std::hadoop;
pub use rpc_std::{
    Address, Answer, AsyncUpload, CallContext, CallIds, CallInfo, ClientOf, ClientStats, Context, Error,
    ErrorKind, Escaped, Exception, Feed, FeedError, Interceptor, Outcome, Proof, RemoteError, Reply,
    RpcError, SendError, Upload, User, builtin, hadoop_protocols, java_enum, method, security, shape,
    transport, wire, writable,
};
pub use server::{Server, ServerBuilder};
/// What an async stream handler returns, and what [`ItemStream`] implements.
pub use smol::stream::Stream;
