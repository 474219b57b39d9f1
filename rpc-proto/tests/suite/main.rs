//! The crate as its users see it. The lints show that what the attributes write is clean.
#![deny(warnings, missing_docs)]

mod loopback;
pub mod services;
