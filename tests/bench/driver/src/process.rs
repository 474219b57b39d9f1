//! A child process that is read line by line, is never waited on for ever, and ends when dropped.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use harness::Result;

/// How long a child has to exit by itself once its stdin closes.
const GRACE: Duration = Duration::from_secs(2);

pub struct Process {
    role: &'static str,
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub fn spawn(role: &'static str, mut command: Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let program = command.get_program().display();
        let mut child = child.map_err(|error| format!("cannot start {program}: {error}"))?;
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout.lines().map_while(|line| line.ok()).try_for_each(|line| sender.send(line))
        });
        Ok(Self { role, child, lines })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next line, which must begin with `start`.
    pub fn line(&self, start: &str, timeout: Duration) -> Result<String> {
        let problem = match self.lines.recv_timeout(timeout) {
            Ok(line) if line.starts_with(start) => return Ok(line),
            Ok(line) => format!("printed `{line}`"),
            Err(RecvTimeoutError::Timeout) => format!("was silent for {timeout:?}"),
            Err(RecvTimeoutError::Disconnected) => "exited".into(),
        };
        Err(format!("the {} {problem} when `{start}...` was due", self.role).into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + GRACE;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
