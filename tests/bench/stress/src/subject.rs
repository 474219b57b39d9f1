//! A server in a process of its own, and ways to measure and reach it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rpc_sans_io::client::Client as Machine;
use rpc_sans_io::method::Method;
use rpc_sans_io::wire::{Dialect, Hello};
use rpc_sans_io::{Growable, Instant};
use rpc_std::Client;

use crate::Result;
use crate::service::{Kind, StressProxy, bytes};

#[derive(Clone, Copy)]
pub struct Setup {
    pub wire: Dialect,
    pub kind: Kind,
}

pub struct Subject {
    process: Child,
    pub address: String,
    wire: Dialect,
}

impl Subject {
    /// Starts a server, and waits until it has answered a call.
    pub fn start(setup: Setup, options: &[&str]) -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .arg(format!("--serve={:?}", setup.kind).to_lowercase())
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let line = process.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        let subject = Self { process, address: line.ok_or("the server did not start")??, wire: setup.wire };
        subject.check().map(|()| subject)
    }

    /// Fails unless a new client is served.
    pub fn check(&self) -> Result<()> {
        let echoed = StressProxy::new(self.client("checker")?).echo(bytes(32))?;
        if echoed == bytes(32) { Ok(()) } else { Err("an echo came back changed".into()) }
    }

    pub fn client(&self, user: &str) -> Result<Client> {
        Ok(Client::builder().wire(self.wire).user(user).connect(&self.address)?)
    }

    /// A socket that has sent its hello.
    pub fn socket(&self, user: &str) -> Result<TcpStream> {
        let (mut socket, mut hello) = (TcpStream::connect(&self.address)?, Vec::new());
        self.machine()
            .open(Hello { user: Some(user), protocol: Some("Stress"), ..Hello::default() }, &mut hello)?;
        socket.set_nodelay(true)?;
        socket.write_all(&hello)?;
        Ok(socket)
    }

    /// The frames of enough calls to fill `len` bytes.
    pub fn calls<M: Method>(&self, args: &M::Args<'_>, len: usize) -> Result<Vec<u8>> {
        let (mut machine, mut frames) = (self.machine(), Vec::new());
        while frames.len() < len {
            machine.call::<M>(args, Instant::ZERO, Duration::MAX, (), &mut frames)?;
        }
        Ok(frames)
    }

    /// Its resident bytes.
    pub fn resident(&self) -> Result<f64> {
        status(self.process.id(), "VmRSS:")
    }

    /// The most that it has had resident.
    pub fn peak(&self) -> Result<f64> {
        status(self.process.id(), "VmHWM:")
    }

    /// The time that its threads have run.
    pub fn cpu(&self) -> Result<Duration> {
        let mut nanos = 0;
        for task in fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            let stat = fs::read_to_string(task?.path().join("schedstat"))?;
            nanos += stat.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanos))
    }

    fn machine(&self) -> Machine<Dialect, (), Growable> {
        Machine::new(self.wire, [1; 16])
    }
}

/// A count of bytes from a process's status.
pub fn status(process: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)).ok_or("the process has exited")?;
    Ok(kib.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

impl Drop for Subject {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
