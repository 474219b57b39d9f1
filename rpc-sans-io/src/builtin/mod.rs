//! The services that a server offers beside its user's.

mod catalog;
mod health;
mod versions;

pub use catalog::Catalog;
pub use health::*;
pub use versions::*;
