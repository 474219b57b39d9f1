//! What Trunkline's peers say to each other: service definitions, frames and bodies.
//!
//! The crate is `no_std` and needs no allocator. Applications reach it through `rpc-std`, `rpc-smol` or
//! `rpc-sans-io`; a crate that only defines services can depend on it alone.
//!
//! ```
//! use rpc_proto::method::Method;
//! use rpc_proto::wire::{Buffer, Native};
//! use rpc_proto::{RemoteError, service};
//!
//! #[service(name = "ClientProtocol", version = 1, wires(native, writable))]
//! pub trait Calc {
//!     #[idempotent]
//!     fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
//! }
//!
//! let mut body = heapless::Vec::<u8, 16>::new();
//! calc_methods::Add::encode_args(Native, &(2, 3), &mut body.writer())?;
//! assert_eq!(body, [4, 6]);
//! # Ok::<(), rpc_proto::body::CodecError>(())
//! ```
#![no_std]
#![allow(clippy::result_large_err, reason = "with no allocator an error holds its text in place")]

#[cfg(feature = "alloc")]
extern crate alloc;
extern crate self as rpc_proto;
#[cfg(feature = "std")]
extern crate std;

pub mod body;
#[cfg(feature = "alloc")]
mod causes;
mod context;
mod error;
#[cfg(feature = "alloc")]
mod feed;
pub mod hadoop_protocols;
pub mod method;
pub mod proxy;
mod remote;
#[cfg(feature = "alloc")]
mod reply;
pub mod serve;
pub mod shape;
mod source;
#[cfg(feature = "alloc")]
mod upload;
pub mod wire;
pub mod writable;

pub use context::{CallContext, Context, Proof, User};
pub use error::{Error, ErrorKind, Outcome, RpcError};
#[cfg(feature = "alloc")]
pub use feed::{Feed, FeedError};
pub use remote::{Escaped, Exception, RemoteError};
#[cfg(feature = "alloc")]
pub use reply::Reply;
pub use rpc_proto_macros::{message, service};
#[cfg(feature = "alloc")]
pub use upload::{AsyncUpload, Upload};

/// What the attributes expand to. Not for direct use.
#[doc(hidden)]
pub mod __private {
    pub use crate::body::adapters::{Bounded, Cbor, Fallible, Identified, Itself, Shared};
    pub use crate::context::{HANDLER_CANCELLED, until_cancelled};
    pub use crate::remote::{AnyError, Classify};
    pub use crate::source::{AsyncItems, Either, Items, NoStreams, UnpinUnlessAlloc};
    pub use crate::writable::class::same_classes;
    #[cfg(feature = "alloc")]
    pub use alloc::vec::Vec;
    pub use futures_core::Stream;
    pub use rpc_proto_macros as macros;
    pub use {serde, serde_with};
}
