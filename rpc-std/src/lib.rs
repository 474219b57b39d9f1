//! Trunkline's blocking client: many threads share it, and it has no thread or async runtime of its own.
//!
//! ```
//! use rpc_std::{Client, ErrorKind, Outcome, RemoteError, service};
//!
//! #[service(name = "ClientProtocol", version = 1, wires(native, writable))]
//! pub trait Calc {
//!     #[idempotent]
//!     fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
//! }
//!
//! // Nothing listens on this port, and the error says so.
//! let calc = CalcProxy::new(Client::builder().connect_retries(0).connect("127.0.0.1:1")?);
//! let error = calc.add(5, 6).unwrap_err();
//! assert_eq!((error.kind(), error.outcome()), (ErrorKind::Unreachable, Outcome::NotRun));
//! # Ok::<(), rpc_std::RpcError>(())
//! ```
//!
//! `docs/client.md` is the guide.

mod client;
pub mod clock;
mod engine;
mod fork;
#[cfg(feature = "hadoop-conf")]
pub mod hadoop;
pub mod line;
pub mod transport;

pub use client::{Batch, Builder, Client, ClientOf, Items, Pending, Pipelined, Sender};
#[doc(hidden)]
pub use rpc_sans_io::__proto;
#[doc(inline)]
pub use rpc_sans_io::__proto::__private::macros::{std_message as message, std_service as service};
pub use rpc_sans_io::pool::{Answer, CallIds, ClientStats, SendError};
pub use rpc_sans_io::transport::Address;
pub use rpc_sans_io::{
    AsyncUpload, CallContext, CallInfo, Context, Error, ErrorKind, Escaped, Exception, Feed, FeedError,
    Interceptor, Outcome, Proof, RemoteError, Reply, RpcError, Upload, User, builtin, hadoop_protocols,
    java_enum, method, security, shape, wire, writable,
};

/// What a client with another way of waiting is built from, as `rpc-smol`'s `AsyncClient` is.
///
/// Implement [`Mode`](adapter::Mode). Its `prepare` starts a driver that calls
/// [`Engine::drive`](adapter::Engine::drive), and its calls poll a [`Call`](adapter::Call).
pub mod adapter {
    pub use crate::client::{
        Acceptor, Call, Decode, DecodeItem, EncodeItem, ItemReader, ItemWriter, Mode, Offer, derive,
    };
    pub use crate::engine::Engine;
    pub use crate::fork::is_forked_child;
}
