//! Servers in processes of their own, in Java or in Rust.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

/// The command that runs a Java peer with these arguments. `tests/hadoop/README.md` lists them.
pub fn peer(args: &[&str]) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/hadoop/peer"));
    command.args(args);
    command
}

/// A server that has said where it listens. Dropping it stops it.
pub struct Daemon {
    /// What followed `listening on`.
    pub address: String,
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Daemon {
    /// Starts `command`, and waits for its first line.
    ///
    /// # Panics
    /// If that is not `listening on ADDR`.
    pub fn start(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut daemon = Self { address: String::new(), child, lines };
        let first = daemon.line();
        daemon.address = first.strip_prefix("listening on ").expect(&first).into();
        daemon
    }

    /// Writes a line to its stdin, and gives the line that answers.
    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.line()
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends it SIGTERM, and gives how it ended.
    pub fn stop(&mut self) -> ExitStatus {
        if self.child.try_wait().unwrap().is_none() {
            let pid = self.child.id().to_string();
            Command::new("sh").args(["-c", "kill $0", &pid]).status().unwrap();
        }
        self.child.wait().unwrap()
    }

    fn line(&mut self) -> String {
        self.lines.next().expect("the server has ended").unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
