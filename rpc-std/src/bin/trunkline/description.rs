//! Gets a server's description, from the server or from a file. Neither is trusted: the core bounds its size and
//! depth, and this its time.

use std::fmt::Display;
use std::path::Path;
use std::time::Instant;

use rpc_sans_io::schema::{Download, Schema};
use rpc_std::builtin::{Page, ReflectionProxy, schemas_methods};
use rpc_std::method::Method;
use rpc_std::wire::Native;
use rpc_std::{Client, Error, ErrorKind, RpcError};

use crate::failure::Failure;
use crate::server::{self, Server};

/// The longest saved description. JSON is many times longer than the 4 MiB that a server may send.
const MAX_FILE: u64 = 64 << 20;

/// Asks `server` what it serves, by the newest version of reflection that it has.
pub(crate) fn fetch(server: &Server, client: &Client) -> Result<Schema, Failure> {
    if server.is_hadoop() {
        return Err(Failure::Usage(
            "Hadoop's wire describes no types: this subcommand needs the native one".into(),
        ));
    }
    let started = Instant::now();
    let client = || client.with_timeout(server.timeout().saturating_sub(started.elapsed()));
    let answer =
        client().raw(schemas_methods::Describe::INFO.target(Native).map_err(RpcError::from)?, Vec::new());
    match answer.ended {
        Ok(()) => return Schema::decode(&answer.body).map_err(unusable),
        Err(error) if matches!(error.kind(), ErrorKind::UnknownProtocol | ErrorKind::VersionMismatch) => {}
        Err(error) => return Err(unanswered(error.into())),
    }
    let mut download = Download::default();
    loop {
        let page =
            ReflectionProxy::new(client()).describe(download.offset(), Page::CAPACITY).map_err(unanswered)?;
        if let Some(schema) = download.handle_page(&page).map_err(unusable)? {
            return Ok(schema);
        }
    }
}

pub(crate) fn save(schema: &Schema, path: &Path) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(schema).expect("a schema has a form in JSON");
    std::fs::write(path, json + "\n")
        .map_err(|error| Failure::Server(format!("cannot write {}: {error}", path.display())))
}

/// Reads what [`save`] wrote.
pub(crate) fn load(path: &Path) -> Result<Schema, Failure> {
    let json = server::read_up_to(path, MAX_FILE).map_err(|error| Failure::Usage(error.to_string()))?;
    let refuse = |cause: &dyn Display| {
        Failure::Usage(format!("{} is no description from `trunkline list --save`: {cause}", path.display()))
    };
    serde_json::from_slice::<Schema>(&json)
        .map_err(|error| refuse(&error))?
        .checked()
        .map_err(|cause| refuse(&cause))
}

fn unanswered(error: Error<()>) -> Failure {
    Failure::Server(match error {
        Error::Rpc(error) if error.kind() != ErrorKind::UnknownProtocol => {
            RpcError::from(error.as_failure()).to_string()
        }
        _ => "the server answers, but does not describe its methods: turn its reflection on".into(),
    })
}

fn unusable(cause: impl Display) -> Failure {
    Failure::Server(format!("cannot use the server's description: {cause}"))
}
