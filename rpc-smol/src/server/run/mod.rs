//! Running calls: finding their methods, the handler pool, and answering.

mod context;
mod handlers;
mod job;
mod observe;
mod once;
mod raw;
mod runners;
mod services;
mod stream;

pub(super) use handlers::{Batch, Handlers};
pub(super) use job::Job;
pub use raw::RawCall;
pub(super) use runners::Runners;
pub(super) use services::{Endpoint, Place, Services};
