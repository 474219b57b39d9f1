//! A connection and its socket, and one turn of theirs on their reader.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use mio::{Registry, Token};
use rpc_sans_io::Instant;
use rpc_sans_io::endpoint::{Connection, Endpoint, Event, Output, ReadBuffers, Wakeup};
use rpc_std::clock::{now, recent};
use rpc_std::transport::{Registration, Socket};

use super::Mailbox;
use super::reader::Dispatcher;

/// How long a connection, or the async handlers that had to wait, keep a reader while others wait.
pub(super) const TIME_SLICE: Duration = Duration::from_micros(500);
/// After this many calls of one turn, their replies go ahead to keep the client busy meanwhile.
const HEAD_START: usize = 24;

pub(super) struct Peer {
    pub(super) connection: Connection,
    socket: Arc<Socket>,
    is_readable: bool,
    /// Whether the poller has reported the end of the stream. It reports that only once.
    has_hung_up: bool,
    /// Its entry among the reader's timers.
    pub(super) timer: Instant,
    /// Whether it is in the reader's list for the next round.
    pub(super) is_listed: bool,
}

/// Reaches a peer from other threads. Its slot may have passed to another by then, who gets a needless turn.
struct Remote {
    mailbox: Arc<Mailbox>,
    slot: usize,
    /// Weak, so that calls that outlive their connection hold no descriptor.
    socket: Weak<Socket>,
}

impl Wakeup for Remote {
    fn wake(&self) {
        self.mailbox.post(|mail| mail.turns.push(self.slot));
    }

    fn write_now(&self, output: &Output) {
        if let Some(socket) = self.socket.upgrade() {
            output.transmit(|chunks| socket.write(chunks.iter().copied()));
        }
    }
}

/// The waker of a transport that no poller can watch.
impl Wake for Remote {
    fn wake(self: Arc<Self>) {
        self.mailbox.post(|mail| mail.ready.push(self.slot));
    }
}

impl Peer {
    /// Gives `None` if the socket is refused. The endpoint has logged why.
    pub(super) fn accept(
        mut socket: Socket,
        endpoint: &Endpoint,
        (registry, mailbox): (&Registry, &Arc<Mailbox>),
        slot: usize,
    ) -> std::io::Result<Option<Self>> {
        let remote = |socket| Remote { mailbox: mailbox.clone(), slot, socket };
        socket.register(&Registration::new(registry, Token(slot), &|| {
            Waker::from(Arc::new(remote(Weak::new())))
        }))?;
        let socket = Arc::new(socket);
        let connection = endpoint.accept(socket.peer(), remote(Arc::downgrade(&socket)), recent());
        Ok(connection.ok().map(|connection| Self {
            connection,
            socket,
            is_readable: true,
            has_hung_up: false,
            timer: Instant::NEVER,
            is_listed: false,
        }))
    }

    pub(super) fn note_readiness(&mut self, is_readable: bool, has_hung_up: bool) {
        self.has_hung_up |= has_hung_up;
        self.is_readable |= is_readable || has_hung_up;
    }

    /// Gives the connection a turn, and gives when the next is due. After `None`, drop it.
    pub(super) fn take_turn(
        &mut self,
        dispatcher: &mut Dispatcher<'_, '_>,
        buffers: &mut ReadBuffers,
    ) -> Option<Instant> {
        let (slice_ends, mut started) = (recent() + TIME_SLICE, 0);
        while recent() <= slice_ends {
            match self.connection.poll_event(recent()) {
                Some(Event::Call(call)) => {
                    started += usize::from(dispatcher.dispatch(call, self.connection.is_heavy()));
                    if started == HEAD_START {
                        started += 1;
                        self.transmit();
                    }
                }
                Some(Event::EndOfOutput) => self.socket.end_output(),
                Some(Event::Closed { reset }) => {
                    if reset {
                        self.socket.reset_on_close();
                    }
                    return None;
                }
                Some(_) => {}
                None if self.read(buffers) => {}
                None => break,
            }
        }
        let reading_ends = recent() + TIME_SLICE;
        while recent() > slice_ends
            && self.connection.read_ahead(recent())
            && recent() <= reading_ends
            && self.read(buffers)
        {}
        if self.has_hung_up {
            self.connection.handle_hangup(recent());
        }
        self.transmit();
        self.connection.handle_timeout(recent());
        let due = self.connection.poll_timeout(buffers, recent());
        Some(if self.is_readable && self.connection.wants_read() { Instant::ZERO } else { due })
    }

    /// Gives whether the connection has been told anything.
    #[inline]
    fn read(&mut self, buffers: &mut ReadBuffers) -> bool {
        let buffer = self.is_readable.then(|| self.connection.read_buffer(buffers, recent())).flatten();
        let Some(buffer) = buffer else { return false };
        match self.socket.read(buffer) {
            Ok(received) => {
                self.is_readable = received.may_have_more || self.has_hung_up && received.count > 0;
                self.connection.handle_received(received.count, buffers, now());
            }
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                self.connection.handle_end_of_stream(now())
            }
            Err(error) => self.connection.handle_eof(error, now()),
        }
        true
    }

    #[inline]
    fn transmit(&mut self) {
        self.connection.transmit(|chunks| self.socket.write(chunks.iter().copied()));
    }
}
