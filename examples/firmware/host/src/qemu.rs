//! A board in QEMU, with its UART on a pseudo-terminal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::Result;

/// QEMU ends when this is dropped.
pub struct Board {
    qemu: Child,
    monitor: BufReader<ChildStdout>,
    /// The name of the serial port.
    pub port: String,
}

impl Board {
    pub fn boot(firmware: &str, options: &[&str]) -> Result<Self> {
        let mut qemu = Command::new("qemu-system-arm")
            .args(["-M", "lm3s6965evb", "-display", "none", "-monitor", "stdio", "-serial", "pty"])
            .args(["-kernel", firmware])
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("cannot start qemu-system-arm: {error}"))?;
        let monitor = BufReader::new(qemu.stdout.take().ok_or("QEMU has no output")?);
        let mut board = Self { qemu, monitor, port: String::new() };
        let line = board.read_until("redirected to")?;
        board.port =
            line.split(' ').find(|word| word.starts_with("/dev/")).ok_or("QEMU names no port")?.into();
        Ok(board)
    }

    /// Runs a command of QEMU's monitor to its end.
    pub fn command(&mut self, command: &str) -> Result<()> {
        writeln!(self.qemu.stdin.as_ref().ok_or("QEMU has no input")?, "{command}\ninfo status")?;
        self.read_until("VM status").map(drop)
    }

    fn read_until(&mut self, text: &str) -> Result<String> {
        let found = (&mut self.monitor).lines().map_while(|line| line.ok()).find(|line| line.contains(text));
        Ok(found.ok_or("QEMU has ended")?)
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        let _ = self.qemu.kill().and_then(|()| self.qemu.wait());
    }
}
