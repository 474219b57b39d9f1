//! The services that a server offers beside its user's.
//!
//! `rpc-smol` adds them all by itself. Firmware may add [`Description`] and `HealthService(())`, which need no
//! allocator.

#[cfg(feature = "alloc")]
mod catalog;
mod description;
mod health;
mod reflection;
#[cfg(feature = "alloc")]
mod schemas;
#[cfg(feature = "alloc")]
mod versions;

#[cfg(feature = "alloc")]
pub use catalog::Catalog;
pub use description::Served;
pub use health::*;
pub use reflection::*;
#[cfg(feature = "alloc")]
pub use schemas::*;
#[cfg(feature = "alloc")]
pub use versions::*;
