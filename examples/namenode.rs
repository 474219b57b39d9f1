//! Serves enough of a NameNode's protocol for Hadoop's shell to list, make, move and remove directories.
//!
//! It is an example of serving, not a file system: it has no files, checks no permissions, and forgets
//! everything when it stops.
//!
//! ```sh
//! cargo run --release --example namenode -- --listen 127.0.0.1:8020
//! hadoop fs -fs hdfs://127.0.0.1:8020 -mkdir -p /a/b
//! ```

#[path = "hadoop/namespace.rs"]
mod namespace;
#[path = "hadoop/protocol.rs"]
mod protocol;
#[path = "hadoop/serve.rs"]
mod serve;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard};

use clap::Parser;
use namespace::Namespace;
use protocol::*;
use rpc_smol::{Context, Server};

/// As many entries as a NameNode lists at a time.
const PAGE: usize = 1000;

/// Serves directories from memory to Hadoop's shell. It is an example of serving, not a file system.
#[derive(Parser)]
#[command(name = "namenode")]
struct Options {
    /// Where to listen; port 0 takes any
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let server = Server::builder().service(NameNodeService(Handler(Mutex::new(Namespace::new()))));
    serve::report("namenode", serve::until_stopped(server, &options.listen))
}

struct Handler(Mutex<Namespace>);

impl Handler {
    fn namespace(&self) -> MutexGuard<'_, Namespace> {
        self.0.lock().expect("no handler panics")
    }
}

impl NameNode for Handler {
    fn get_file_info(&self, request: FileInfoRequest) -> Result<FileInfo, FsError> {
        Ok(FileInfo { status: self.namespace().status(&request.path)? })
    }

    fn get_listing(&self, request: ListingRequest) -> Result<Listing, FsError> {
        let namespace = self.namespace();
        let page = namespace.list(&request.path, &request.start_after)?.map(|mut rest| {
            let entries = rest.by_ref().take(PAGE).cloned().collect();
            Page { entries, remaining: rest.count() as u32 }
        });
        Ok(Listing { page })
    }

    /// The shell asks before it removes anything, to learn whether there is a trash.
    fn get_server_defaults(&self, (): ()) -> Result<ServerDefaults, FsError> {
        let defaults = Defaults {
            block_size: 128 << 20,
            bytes_per_checksum: 512,
            write_packet_size: 64 << 10,
            replication: 1,
            file_buffer_size: 4096,
        };
        Ok(ServerDefaults { defaults })
    }

    fn mkdirs(&self, context: &Context, request: MkdirsRequest) -> Result<Done, FsError> {
        let owner = context.user().claimed_name().unwrap_or("nobody");
        self.namespace().make(&request.path, owner, request.permission.mode, request.create_parent)?;
        Ok(Done { result: true })
    }

    fn delete(&self, request: DeleteRequest) -> Result<Done, FsError> {
        Ok(Done { result: self.namespace().remove(&request.path, request.recursive)? })
    }

    fn rename(&self, RenameRequest { from, mut to }: RenameRequest) -> Result<Done, FsError> {
        let mut namespace = self.namespace();
        if namespace.status(&to)?.is_some() {
            to = format!("{to}/{}", from.trim_end_matches('/').rsplit('/').next().unwrap_or_default());
        }
        Ok(Done { result: namespace.rename(&from, &to, false).is_ok() })
    }

    fn rename2(&self, request: Rename2Request) -> Result<(), FsError> {
        self.namespace().rename(&request.from, &request.to, request.overwrite)
    }
}
