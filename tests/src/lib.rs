//! What the tests share.

mod docs;
pub mod hadoop;
pub mod wait;
