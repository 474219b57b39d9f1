//! How other threads get a reader's attention.
//!
//! Invariant: a reader never sleeps while a flag is raised. A sender raises its flag and then reads
//! `is_asleep`; the reader sets `is_asleep` and then reads the flags. All four are sequentially consistent, so
//! at least one of the two sees the other's write: the sender wakes the poller, or the reader does not sleep.
//! Mail is posted before its flag is raised, and the flag is lowered before the mail is taken.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::task::Wake;
use std::time::Duration;

use mio::{Registry, Token};
use parking_lot::Mutex;
use rpc_sans_io::Instant;
use rpc_std::transport::Socket;

/// No connection has this slot.
const WAKE: Token = Token(usize::MAX - 1);
const HAS_MAIL: u8 = 1;
const HAS_TASKS: u8 = 2;

pub(super) struct Mailbox {
    mail: Mutex<Mail>,
    flags: AtomicU8,
    /// Only a sleeping reader costs a system call to wake.
    is_asleep: AtomicBool,
    waker: mio::Waker,
}

#[derive(Default)]
pub(super) struct Mail {
    pub(super) accepted: Vec<Socket>,
    /// The slots of connections that need a turn.
    pub(super) turns: Vec<usize>,
    /// The slots of connections whose transports have become ready, and that no poller watches.
    pub(super) ready: Vec<usize>,
    pub(super) stop: Option<Stop>,
}

/// A shutdown.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub(super) started: Instant,
    pub(super) grace: Duration,
}

impl Stop {
    pub(super) fn deadline(self) -> Instant {
        self.started + self.grace
    }
}

impl Mailbox {
    pub(super) fn new(registry: &Registry) -> io::Result<Self> {
        Ok(Self {
            mail: Mutex::default(),
            flags: AtomicU8::new(HAS_TASKS),
            is_asleep: AtomicBool::new(false),
            waker: mio::Waker::new(registry, WAKE)?,
        })
    }

    pub(super) fn deliver(&self, socket: Socket) {
        self.post(|mail| mail.accepted.push(socket));
    }

    pub(super) fn stop(&self, stop: Stop) {
        self.post(|mail| mail.stop = Some(stop));
    }

    pub(super) fn post(&self, add: impl FnOnce(&mut Mail)) {
        add(&mut self.mail.lock());
        self.raise(HAS_MAIL);
    }

    /// Runs `wait`, telling it whether it may sleep.
    pub(super) fn sleep(&self, wait: impl FnOnce(bool)) {
        self.is_asleep.store(true, SeqCst);
        wait(self.flags.load(SeqCst) == 0);
        self.is_asleep.store(false, SeqCst);
    }

    #[inline]
    pub(super) fn take_mail(&self) -> Option<Mail> {
        self.lower(HAS_MAIL).then(|| std::mem::take(&mut *self.mail.lock()))
    }

    /// Whether the reader's executors have been woken since this was last asked.
    #[inline]
    pub(super) fn take_tasks(&self) -> bool {
        self.lower(HAS_TASKS)
    }

    #[inline]
    fn lower(&self, flag: u8) -> bool {
        self.flags.load(SeqCst) & flag != 0 && self.flags.fetch_and(!flag, SeqCst) & flag != 0
    }

    /// If another flag is up already, whoever raised that one has seen to the reader.
    fn raise(&self, flag: u8) {
        if self.flags.fetch_or(flag, SeqCst) == 0 && self.is_asleep.load(SeqCst) {
            self.waker.wake().expect("cannot wake a reader");
        }
    }
}

/// The waker of the reader's executors.
impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.raise(HAS_TASKS);
    }
}
