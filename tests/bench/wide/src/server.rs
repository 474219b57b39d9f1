//! The server, in a process of its own.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use harness::{LISTENING, Result};

use crate::service::{
    AsyncCalcService, AsyncDirectoryService, AsyncNativeService, AsyncProtobufService, AsyncWritablesService,
    Entries, Handler,
};

pub fn serve(address: &str) -> Result {
    let server = rpc_smol::Server::builder()
        .async_service(AsyncCalcService(Handler))
        .async_service(AsyncNativeService(Handler))
        .async_service(AsyncWritablesService(Handler))
        .async_service(AsyncProtobufService(Handler))
        .async_service(AsyncDirectoryService(Entries((0..1000).map(crate::bodies::entry).collect())))
        .bind(address)?;
    println!("{LISTENING}{}", server.local_addr());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

pub struct Server {
    child: Child,
    pub address: String,
}

impl Server {
    pub fn start(address: impl ToString) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command
            .args(["server", &address.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(child.stdout.take().ok_or("no stdout")?)
            .lines()
            .next()
            .ok_or("the server did not start")??;
        Ok(Self { child, address: line.trim_start_matches(LISTENING).into() })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its stdin, at which it stops.
        let _ = self.child.wait();
    }
}
