//! How other threads get a reader's attention.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::task::Wake;

use mio::{Registry, Token};
use parking_lot::Mutex;
use rpc_sans_io::Instant;
use rpc_std::__adapter::Socket;

pub(super) const WAKE: Token = Token(usize::MAX - 1);
pub(super) const HAS_MAIL: u8 = 1;
pub(super) const HAS_TASKS: u8 = 2;

pub(in crate::server) struct Mailbox {
    mail: Mutex<Mail>,
    flags: AtomicU8,
    /// Only a sleeping reader costs a system call to wake.
    is_asleep: AtomicBool,
    waker: mio::Waker,
}

#[derive(Default)]
pub(super) struct Mail {
    pub(super) accepted: Vec<(Socket, Option<SocketAddr>)>,
    /// The places of connections that need looking at.
    pub(super) attention: Vec<usize>,
    /// The end of the grace period, once the server stops.
    pub(super) stop: Option<Instant>,
}

impl Mailbox {
    pub(in crate::server) fn new(registry: &Registry) -> io::Result<Self> {
        let waker = mio::Waker::new(registry, WAKE)?;
        Ok(Self {
            mail: Mutex::default(),
            flags: AtomicU8::new(HAS_TASKS),
            is_asleep: AtomicBool::new(false),
            waker,
        })
    }

    pub(super) fn deliver(&self, socket: Socket, peer: Option<SocketAddr>) {
        self.mail.lock().accepted.push((socket, peer));
        self.raise(HAS_MAIL);
    }

    pub(super) fn attend(&self, place: usize) {
        self.mail.lock().attention.push(place);
        self.raise(HAS_MAIL);
    }

    pub(in crate::server) fn stop(&self, deadline: Instant) {
        self.mail.lock().stop = Some(deadline);
        self.raise(HAS_MAIL);
    }

    /// Runs `wait`, telling it whether it may sleep.
    pub(super) fn sleep(&self, wait: impl FnOnce(bool)) {
        self.is_asleep.store(true, SeqCst);
        wait(self.flags.load(SeqCst) == 0);
        self.is_asleep.store(false, SeqCst);
    }

    #[inline]
    pub(super) fn lower(&self, flag: u8) -> bool {
        self.flags.load(SeqCst) & flag != 0 && self.flags.fetch_and(!flag, SeqCst) & flag != 0
    }

    pub(super) fn take(&self) -> Mail {
        std::mem::take(&mut self.mail.lock())
    }

    fn raise(&self, flag: u8) {
        if self.flags.fetch_or(flag, SeqCst) == 0 && self.is_asleep.load(SeqCst) {
            self.waker.wake().expect("cannot wake a reader");
        }
    }
}

/// The waker of the reader's executor.
impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.raise(HAS_TASKS);
    }
}
