//! The host of a server's `Connection`, and the checks of when that sleeps, spins and pauses.

use std::task::Waker;
use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_sans_io::endpoint::{Connection, Event, ReadBuffers};
use rpc_sans_io::method::Method;
use rpc_sans_io::server;
use rpc_sans_io::wire::{Dialect, Extensions, Inbox};

use super::network::SERVER;
use super::services::is_numbered;
use super::services::ledger_methods::Unmarked;
use super::tasks::Signal;
use super::{LATENCY, World};

/// How long a connection that waits for the server's budget may take to see that it is free.
const BUDGET_RETRY: Duration = Duration::from_millis(20);
/// From docs/wire.md.
const PREAMBLE: usize = 7;
const ITEM: u8 = 0x16;
const PACK: u8 = 0x1b;
const WINDOW: u8 = 0x29;

/// The server's end of a link.
pub(super) struct Accepted {
    pub(super) server: usize,
    pub(super) port: usize,
    connection: Connection,
    is_woken: bool,
    is_stopping: bool,
    timer: Instant,
    /// How many turns in a row have done nothing, and asked for another at once.
    idle_turns: u32,
    has_read_eof: bool,
    /// How many bytes had been read before the last read.
    read_before: u64,
    /// When it was last seen paused with the budget spent.
    paused_at: Option<Instant>,
    /// Decodes what the connection reads, so that the checks need not take the endpoint's word for it.
    tap: (server::Server<Dialect>, Inbox<Vec<u8>>),
    /// How many bytes are left of the native frame that is being written.
    frame_left: usize,
}

/// What a turn has done.
#[derive(Debug, Default, PartialEq)]
struct Progress {
    events: usize,
    reads: usize,
    /// The frames that it has begun to write, other than windows.
    frames: usize,
    written: usize,
}

impl Accepted {
    /// Gives `false` if it was shutting down already.
    pub(super) fn shut_down(&mut self, grace: Duration, now: Instant) -> bool {
        self.connection.shutdown(grace, now);
        !std::mem::replace(&mut self.is_stopping, true)
    }
}

impl World {
    pub(super) fn accept(&mut self, link: usize, server: usize, port: usize) {
        let wakeup: Waker = self.runtime.waker(move || Signal::Connection(link));
        let peer = Some(([192, 0, 2, 9], port as u16).into());
        let Ok(connection) = self.servers[server].endpoint.accept(peer, wakeup, self.now) else {
            self.note("refused connections");
            return self.close_socket(link, SERVER, false);
        };
        let accepted = Accepted {
            server,
            port,
            connection,
            is_woken: false,
            is_stopping: false,
            timer: Instant::NEVER,
            idle_turns: 0,
            has_read_eof: false,
            read_before: 0,
            paused_at: None,
            tap: (server::Server::new(self.wire, 1).with_extensions(Extensions::ALL), Inbox::default()),
            frame_left: PREAMBLE,
        };
        self.accepted.insert(link, accepted);
        self.wake_connection(link);
    }

    pub(super) fn drop_connection(&mut self, link: usize, reset: bool) {
        self.accepted.remove(&link);
        self.close_socket(link, SERVER, reset);
    }

    /// New bytes alone give no turn to a connection that does not want to read.
    pub(super) fn handle_server_socket(&mut self, link: usize) {
        let (Some(accepted), socket) = (self.accepted.get(&link), &self.links[link].ends[SERVER]) else {
            return;
        };
        if socket.has_eof
            || socket.is_readable() && accepted.connection.wants_read()
            || !socket.awaits_room && accepted.connection.wants_write()
        {
            self.wake_connection(link);
        }
    }

    pub(super) fn wake_connection(&mut self, link: usize) {
        if let Some(accepted) = self.accepted.get_mut(&link).filter(|accepted| !accepted.is_woken) {
            accepted.is_woken = true;
            let latency = self.latency();
            self.after(latency, move |world| _ = world.take_turn(link));
        }
    }

    /// Gives a turn to a connection that has not asked for one. It must find nothing to do.
    pub(super) fn probe_connection(&mut self) {
        let Some((&link, accepted)) = self.random.choice(&self.accepted) else { return };
        let is_asleep = !accepted.is_woken && accepted.timer > self.now + BUDGET_RETRY;
        if is_asleep && !accepted.connection.wants_write() && self.servers[accepted.server].unflushed == 0 {
            // Nobody tells an idle connection that the budget has changed, so it may have a new window to send.
            let progress = Progress { written: 0, ..self.take_turn(link) };
            assert_eq!(progress, Progress::default(), "connection {link} slept with work to do");
        }
    }

    fn take_turn(&mut self, link: usize) -> Progress {
        let mut progress = Progress::default();
        let Some(mut accepted) = self.accepted.remove(&link) else { return progress };
        accepted.is_woken = false;
        let mut buffers = std::mem::take(&mut self.servers[accepted.server].buffers);
        // A busy host cuts a turn short, and only reads ahead.
        let most_events = if self.one_in(10) { self.random.usize(1..4) } else { usize::MAX };
        while progress.events < most_events {
            match accepted.connection.poll_event(self.now) {
                Some(Event::Call(call)) => self.dispatch(accepted.server, call),
                Some(Event::EndOfOutput) => self.end_output(link, SERVER),
                Some(Event::Closed { reset }) => {
                    self.close_socket(link, SERVER, reset);
                    return Progress { events: 1, ..progress };
                }
                Some(event) => panic!("the host does not know {event:?}"),
                None if self.receive(link, &mut accepted, &mut buffers) => {
                    progress.reads += 1;
                    continue;
                }
                None => {
                    self.check_pause(link, &mut accepted);
                    break;
                }
            }
            progress.events += 1;
        }
        while progress.events == most_events
            && accepted.connection.read_ahead(self.now)
            && self.receive(link, &mut accepted, &mut buffers)
        {}
        let Accepted { connection, frame_left, .. } = &mut accepted;
        if self.links[link].ends[SERVER].has_eof {
            connection.handle_hangup(self.now);
        }
        connection.transmit(|chunks| self.send(link, chunks[0], frame_left, &mut progress));
        connection.handle_timeout(self.now);
        let due = connection.poll_timeout(&mut buffers, self.now);
        self.servers[accepted.server].buffers = buffers;
        self.sleep(link, accepted, due, &progress);
        progress
    }

    fn sleep(&mut self, link: usize, mut accepted: Accepted, due: Instant, progress: &Progress) {
        let has_room = self.has_room(link, SERVER);
        let socket = &mut self.links[link].ends[SERVER];
        let wants_write = accepted.connection.wants_write();
        socket.awaits_room = wants_write;
        let is_ready = socket.is_readable() && accepted.connection.wants_read() || wants_write && has_room;
        let is_due = is_ready || due <= self.now;
        accepted.idle_turns =
            if is_due && *progress == Progress::default() { accepted.idle_turns + 1 } else { 0 };
        assert!(accepted.idle_turns < 5, "connection {link} spins");
        let is_new = std::mem::replace(&mut accepted.timer, due) != due;
        self.accepted.insert(link, accepted);
        if is_due {
            self.wake_connection(link);
        }
        if is_new && due > self.now && due != Instant::NEVER {
            self.at(due, move |world| {
                if world.accepted.get(&link).is_some_and(|accepted| accepted.timer == due) {
                    world.wake_connection(link);
                }
            });
        }
    }

    /// Gives whether the connection has been told anything.
    fn receive(&mut self, link: usize, accepted: &mut Accepted, buffers: &mut ReadBuffers) -> bool {
        let socket = &self.links[link].ends[SERVER];
        let buffer = socket.is_readable().then(|| accepted.connection.read_buffer(buffers, self.now));
        let Some(buffer) = buffer.flatten() else { return false };
        accepted.read_before = socket.read;
        let limit = self.piece();
        match self.links[link].ends[SERVER].read(buffer, limit) {
            Ok(count) => {
                self.offer_room(link, SERVER);
                let (machine, inbox) = &mut accepted.tap;
                inbox.extend(&buffer[buffer.len() - count..]);
                while let Some(event) =
                    machine.handle_input(inbox, &mut Vec::new()).expect("a client sent garbage")
                {
                    // A pool's own calls, which ask whether a server is back, have no number.
                    if let server::Event::Call(call) = event
                        && is_numbered(self.wire, call.header.target)
                    {
                        let number = Unmarked::decode_args(self.wire, call.body).unwrap().0 as usize;
                        self.note_arrival(number, accepted.server, &call.header);
                    }
                }
                accepted.connection.handle_received(count, buffers, self.now);
            }
            Err(cause) => {
                accepted.has_read_eof = true;
                accepted.connection.handle_eof(cause, self.now);
            }
        }
        true
    }

    /// Writes up to the end of a native frame. Now and then it loses a stream's item, as a faulty proxy might.
    fn send(
        &mut self,
        link: usize,
        bytes: &[u8],
        frame_left: &mut usize,
        progress: &mut Progress,
    ) -> Result<usize, &'static str> {
        let (mut len, mut kind) = (*frame_left, None);
        if self.wire == Dialect::Hadoop {
            (len, kind) = (bytes.len(), Some(0));
        } else if len == 0 {
            len = 4 + u32::from_be_bytes(bytes[..4].try_into().unwrap()) as usize;
            kind = Some(bytes[4] & 0x3f);
        }
        if matches!(kind, Some(ITEM | PACK)) && len <= bytes.len() && self.one_in(300) {
            self.note("lost items");
            progress.written += len;
            return Ok(len);
        }
        let start = self.links[link].ends[SERVER].written;
        let count = self.write(link, SERVER, &bytes[..len.min(bytes.len())])?;
        if count > 0 {
            *frame_left = len - count;
            progress.written += count;
            match kind {
                Some(WINDOW) => _ = self.links[link].window_known_at.get_or_insert(start + len as u64),
                Some(_) => progress.frames += 1,
                None => {}
            }
        }
        Ok(count)
    }

    /// A client that knows its window is paused only while the budget is spent.
    fn check_pause(&mut self, link: usize, accepted: &mut Accepted) {
        if accepted.connection.wants_read() || accepted.has_read_eof {
            return;
        }
        if self.links[link].framed_without_window.is_none_or(|bytes| accepted.read_before < bytes) {
            return self.note("pauses without a window");
        }
        let server = &self.servers[accepted.server];
        if server.endpoint.monitor().stats().bytes_held >= server.limits.server_bytes {
            accepted.paused_at = Some(self.now);
            return self.note("pauses for the budget");
        }
        let is_recent = accepted.paused_at.is_some_and(|at| self.now <= at + BUDGET_RETRY + LATENCY * 2);
        assert!(is_recent, "connection {link} keeps to its window, and is paused");
    }
}
