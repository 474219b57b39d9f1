//! A Hadoop cluster's own configuration. `docs/cluster.md` is the guide.

mod cluster;
mod configuration;
mod credentials;
mod site_file;
mod source;
mod variables;

pub use configuration::{Configuration, ConfigurationError};
pub(crate) use source::Source;
