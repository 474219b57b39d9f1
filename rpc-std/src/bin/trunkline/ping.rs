//! `trunkline ping`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use clap::Args;
use rpc_std::builtin::{HealthProxy, MetaInfoProxy, SignatureRequest};
use rpc_std::{Client, Error, ErrorKind, Escaped, RpcError};

use crate::failure::Failure;
use crate::server::{Server, duration};

#[derive(Args)]
pub(crate) struct Ping {
    #[command(flatten)]
    server: Server,
    /// Pings this many times. The first time includes connecting
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Pauses for this long between pings
    #[arg(long, short, value_name = "TIME", default_value = "1s", value_parser = duration)]
    interval: Duration,
    /// First waits up to this long for the server to start
    #[arg(long, short, value_name = "TIME", value_parser = duration)]
    wait: Option<Duration>,
}

impl Ping {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let client = self.server.client()?;
        self.wait.map_or(Ok(()), |patience| client.wait_for(patience))?;
        for round in 0..self.count {
            if round > 0 {
                std::thread::sleep(self.interval);
            }
            let started = Instant::now();
            self.check(&client)?;
            writeln!(
                io::stdout(),
                "{} answered in {:.1?}",
                Escaped(self.server.address.trim()),
                started.elapsed()
            )?;
        }
        Ok(())
    }

    /// A server with no health check shows that it is alive by saying so.
    fn check(&self, client: &Client) -> Result<(), Failure> {
        let answer = match self.server.is_hadoop() {
            true => MetaInfoProxy::new(client).get_protocol_signature(SignatureRequest::probe()).map(drop),
            false => HealthProxy::new(client).check(),
        };
        match answer {
            Ok(()) => Ok(()),
            Err(Error::Application(_)) if self.server.is_hadoop() => Ok(()),
            Err(Error::Application(error)) => {
                Err(Failure::Server(format!("the server is not healthy: {error}")))
            }
            Err(Error::Rpc(error)) if error.kind() == ErrorKind::UnknownProtocol => Ok(()),
            Err(Error::Rpc(error)) => Err(RpcError::from(error.as_failure()).into()),
        }
    }
}
