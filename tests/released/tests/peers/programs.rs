//! Runs the server, the firmware and the command.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run `.ci/run released`"))
}

/// A process that takes calls. It ends when this is dropped.
pub(crate) struct Peer {
    process: Child,
    pub(crate) address: String,
}

impl Peer {
    /// Starts a process, and takes its address from the word after `marker` in its output.
    fn start(command: &mut Command, marker: &str) -> Self {
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let process = process.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let mut peer = Self { process, address: String::new() };
        let address = BufReader::new(peer.process.stdout.as_mut().unwrap())
            .lines()
            .find_map(|line| Some(line.unwrap().split_once(marker)?.1.split(' ').next()?.to_owned()));
        peer.address = address.unwrap_or_else(|| panic!("{command:?} printed no address"));
        peer
    }

    /// Boots one of the firmware's programs in QEMU, with its UART on a pseudo-terminal.
    pub(crate) fn firmware(program: &str) -> Self {
        let mut qemu = Command::new("qemu-system-arm");
        qemu.args("-M lm3s6965evb -display none -monitor stdio -serial pty -kernel".split(' '));
        Self::start(qemu.arg(program).current_dir(variable("RELEASED_FIRMWARE")), "redirected to ")
    }

    /// Runs `trunkline SUBCOMMAND ADDRESS ARGUMENTS`, and gives its exit status, output and error output.
    pub(crate) fn command(&self, words: &str) -> (i32, String, String) {
        let mut words: Vec<_> = words.split(' ').collect();
        words.insert(1, &self.address);
        let output = Command::new(variable("RELEASED_COMMAND")).args(words).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    /// The output of a command that must succeed.
    pub(crate) fn output(&self, words: &str) -> String {
        let (status, output, errors) = self.command(words);
        assert_eq!(status, 0, "trunkline {words}: {errors}");
        output
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// A new server with blocking handlers, and then one with async handlers.
pub(crate) fn servers() -> impl Iterator<Item = Peer> {
    ["blocking", "async"].into_iter().map(|handlers| {
        println!("with {handlers} handlers");
        Peer::start(Command::new(variable("RELEASED_SERVER")).arg(handlers), "listening on ")
    })
}

/// Waits until `read` gives the expected value.
#[track_caller]
pub(crate) fn eventually<T: PartialEq + std::fmt::Debug>(expected: T, read: impl Fn() -> T) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while read() != expected && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(read(), expected);
}
