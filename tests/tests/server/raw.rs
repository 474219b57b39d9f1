//! A client that sends and reads only when it is told to.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rpc_sans_io::client::{Client, Event};
use rpc_sans_io::method::Method;
use rpc_sans_io::wire::{Dialect, Hello, Inbox};
use rpc_sans_io::{Growable, Instant, RpcError};

pub(crate) struct Raw {
    pub(crate) socket: TcpStream,
    pub(crate) was_sent_away: bool,
    machine: Client<Dialect, (), Growable>,
    inbox: Inbox<Vec<u8>>,
}

impl Raw {
    /// Sends the hello.
    pub(crate) fn open(mut socket: TcpStream, wire: Dialect, user: &str) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let (mut machine, mut hello) = (Client::new(wire, [1; 16]), Vec::new());
        machine
            .open(Hello { user: Some(user), protocol: Some("Lab"), ..Hello::default() }, &mut hello)
            .unwrap();
        socket.write_all(&hello).unwrap();
        Self { socket, was_sent_away: false, machine, inbox: Inbox::default() }
    }

    pub(crate) fn frames<'a, M: Method>(&mut self, calls: impl IntoIterator<Item = M::Args<'a>>) -> Vec<u8> {
        let mut frames = Vec::new();
        for args in calls {
            self.machine.call::<M>(&args, Instant::ZERO, Duration::MAX, (), &mut frames).unwrap();
        }
        frames
    }

    pub(crate) fn send<'a, M: Method>(&mut self, calls: impl IntoIterator<Item = M::Args<'a>>) {
        let frames = self.frames::<M>(calls);
        self.socket.write_all(&frames).unwrap();
    }

    /// Writes as much as the server takes, and gives the rest.
    pub(crate) fn offer<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        self.socket.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
        while let Ok(count @ 1..) = self.socket.write(bytes) {
            bytes = &bytes[count..];
        }
        self.socket.set_write_timeout(None).unwrap();
        bytes
    }

    /// Announces a frame of `claimed` bytes, and sends `sent` of them.
    pub(crate) fn stall(&mut self, claimed: u32, sent: usize) {
        self.offer(&[&claimed.to_be_bytes()[..], &vec![0; sent]].concat());
    }

    /// How the next call ends.
    #[track_caller]
    pub(crate) fn reply(&mut self) -> Result<(), RpcError> {
        loop {
            match self.machine.handle_input(Instant::ZERO, &mut self.inbox, &mut Vec::new()) {
                Some(Event::Ended { ended, .. }) => return ended,
                Some(event) => self.was_sent_away |= matches!(event, Event::GoAway),
                None => {
                    let mut chunk = [0; 64 << 10];
                    let count = self.socket.read(&mut chunk).unwrap();
                    assert!(count > 0, "the server closed the connection");
                    self.inbox.extend(&chunk[..count]);
                }
            }
        }
    }

    #[track_caller]
    pub(crate) fn expect_replies(&mut self, count: usize) {
        (0..count).for_each(|_| self.reply().unwrap());
    }
}

/// Reads until the server has closed the connection, and gives what came as text.
#[track_caller]
pub(crate) fn last_words(mut socket: &TcpStream) -> String {
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let mut bytes = Vec::new();
    if let Err(error) = socket.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&bytes).into()
}
