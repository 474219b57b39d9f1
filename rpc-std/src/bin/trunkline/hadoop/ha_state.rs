//! `trunkline ha-state`.

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use prost_reflect::prost;
use rpc_std::{Client, Error, ErrorKind, RemoteError, service};

use crate::failure::Failure;
use crate::server::Server;

/// How long a server may take unless `--timeout` says otherwise. The servers are asked at once.
const PATIENCE: Duration = Duration::from_secs(5);

/// Any user may ask a NameNode this way.
#[service(name = "org.apache.hadoop.hdfs.protocol.ClientProtocol", wires(protobuf))]
trait NameNode {
    fn get_ha_service_state(&self, request: ()) -> Result<Status, RemoteError>;
}

/// Only an administrator may ask this way.
#[service(name = "org.apache.hadoop.ha.HAServiceProtocol", wires(protobuf))]
trait HaService {
    fn get_service_status(&self, request: ()) -> Result<Status, RemoteError>;
}

#[derive(prost::Message)]
#[prost(prost_path = "prost")]
struct Status {
    #[prost(int32, required, tag = 1)]
    state: i32,
}

#[derive(Args)]
pub(crate) struct HaState {
    #[command(flatten)]
    server: Server,
}

impl HaState {
    pub(crate) fn run(mut self) -> Result<(), Failure> {
        if !self.server.is_hadoop() {
            return Err(Failure::Usage(
                "only Hadoop's daemons have an HA state: write hdfs:// or yarn://".into(),
            ));
        }
        // A ResourceManager tells its state on its admin port, which is open on a standby too.
        let address = self.server.address.trim().trim_end_matches('/');
        if self.server.is_yarn() && !address.ends_with("/admin") {
            self.server.address =
                format!("yarn://{}/admin", address.get("yarn://".len()..).unwrap_or_default());
        }
        let client = self.server.client_with(Some(PATIENCE))?;
        let servers = client.servers();
        let states: Vec<_> = std::thread::scope(|scope| {
            let client = &client;
            let asking: Vec<_> = servers
                .iter()
                .map(|server| scope.spawn(move || state(&client.with_servers(server)?)))
                .collect();
            asking.into_iter().map(|thread| thread.join().expect("asking does not panic")).collect()
        });
        for (server, state) in servers.iter().zip(&states) {
            match state {
                Ok(state) => writeln!(io::stdout(), "{server} {state}")?,
                Err(Error::Application(thrown)) => writeln!(io::stdout(), "{server} unknown: {thrown}")?,
                Err(Error::Rpc(error)) => {
                    writeln!(io::stdout(), "{server} unknown: {}: {}", error.kind(), error.detail())?
                }
            }
        }
        if states.iter().any(Result::is_ok) {
            Ok(())
        } else {
            Err(Failure::Server("no server told its state".into()))
        }
    }
}

fn state(client: &Client) -> Result<&'static str, Error<RemoteError>> {
    let status = NameNodeProxy::new(client).get_ha_service_state(()).or_else(|error| match error.kind() {
        ErrorKind::UnknownProtocol | ErrorKind::UnknownMethod => {
            HaServiceProxy::new(client).get_service_status(())
        }
        _ => Err(error),
    });
    match status.map(|status| status.state) {
        Ok(0) => Ok("initializing"),
        Ok(1) => Ok("active"),
        Ok(2) => Ok("standby"),
        Ok(3) => Ok("observer"),
        Ok(other) => Err(Error::Application(RemoteError::new(format_args!("the state's number is {other}")))),
        // A standby NameNode cannot check a token.
        Err(error) if error.kind() == ErrorKind::Standby => Ok("standby"),
        Err(error) => Err(error),
    }
}
