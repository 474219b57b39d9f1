//! What the tests share.

mod docs;
pub mod wait;
