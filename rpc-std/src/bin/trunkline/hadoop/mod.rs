//! What the command does on Hadoop's wire, where a server describes nothing.

mod call;
mod descriptors;
mod ha_state;
mod list;

use std::path::PathBuf;

pub(crate) use call::call;
use clap::Args;
pub(crate) use ha_state::HaState;
pub(crate) use list::list;

#[derive(Args, Default)]
pub(crate) struct HadoopOptions {
    /// Takes an hdfs:// or yarn:// server's methods from this file of `protoc --descriptor_set_out`
    #[arg(long, value_name = "FILE", help_heading = "Hadoop")]
    descriptors: Option<PathBuf>,
    /// The name and version on the wire of a service that is not Hadoop's own [default: its full name, and 1]
    #[arg(long, value_name = "NAME[@VERSION]", help_heading = "Hadoop")]
    protocol: Option<String>,
}
