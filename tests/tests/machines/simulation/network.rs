//! Sockets with bounded buffers. Bytes arrive in order, late and in pieces, until an end closes or the
//! network fails.

use std::collections::VecDeque;
use std::time::Duration;

use rpc_sans_io::Instant;
use rpc_sans_io::pool::LinkId;

use super::World;

/// The indices of a link's ends.
pub(super) const CLIENT: usize = 0;
pub(super) const SERVER: usize = 1;

pub(super) struct Link {
    pub(super) caller: usize,
    /// What the caller's pool calls it.
    pub(super) id: LinkId,
    pub(super) ends: [End; 2],
    /// Once the server has written its first window: how many bytes the client must read to know it.
    pub(super) window_known_at: Option<u64>,
    /// Once it has read those: how many bytes it had framed until then.
    pub(super) framed_without_window: Option<u64>,
}

/// One socket, and the bytes on their way to it.
#[derive(Default)]
pub(super) struct End {
    /// What the peer has written and this end has not read. The first `arrived` bytes can be read.
    buffer: VecDeque<u8>,
    arrived: usize,
    capacity: usize,
    last_arrival: Instant,
    pub(super) read: u64,
    pub(super) written: u64,
    /// Whether the network drops what comes to this end.
    is_cut_off: bool,
    /// Whether the end of the stream has arrived.
    pub(super) has_eof: bool,
    /// Whether it has learnt that its peer is gone, so that writes fail.
    is_broken: bool,
    is_closed: bool,
    /// Whether its host has asked to be told when a write would take bytes.
    pub(super) awaits_room: bool,
    /// On a client: whether a write has taken nothing, and the pool has not been told of room since.
    pub(super) is_blocked: bool,
}

impl End {
    pub(super) fn is_readable(&self) -> bool {
        self.arrived > 0 || self.has_eof
    }

    /// Moves up to `limit` bytes into the spare capacity of `buffer`, or fails at the end of the stream.
    pub(super) fn read(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Result<usize, &'static str> {
        assert!(buffer.capacity() > buffer.len(), "a machine gave no room to read into");
        if self.arrived == 0 && self.has_eof {
            return Err("closed");
        }
        let (front, _) = self.buffer.as_slices();
        let count = limit.min(self.arrived).min(front.len()).min(buffer.capacity() - buffer.len());
        buffer.extend_from_slice(&front[..count]);
        self.buffer.drain(..count);
        self.arrived -= count;
        self.read += count as u64;
        Ok(count)
    }
}

impl World {
    pub(super) fn add_link(&mut self, caller: usize, id: LinkId) -> usize {
        let ends =
            [(); 2].map(|()| End { capacity: self.pick(&[8 << 10, 64 << 10, 1 << 20]), ..End::default() });
        self.links.push(Link { caller, id, ends, window_known_at: None, framed_without_window: None });
        self.links.len() - 1
    }

    /// Tells a blocked writer that this end has read.
    pub(super) fn offer_room(&mut self, link: usize, end: usize) {
        if std::mem::take(&mut self.links[link].ends[1 - end].awaits_room) {
            let delay = self.delay();
            self.after(delay, move |world| world.notify(link, 1 - end));
        }
    }

    /// Gives how many bytes the socket took: 0 if it is full.
    pub(super) fn write(&mut self, link: usize, end: usize, bytes: &[u8]) -> Result<usize, &'static str> {
        if self.links[link].ends[end].is_broken {
            return Err("broken pipe");
        }
        let limit = self.piece();
        let peer = &mut self.links[link].ends[1 - end];
        let count = limit.min(bytes.len()).min(peer.capacity - peer.buffer.len());
        if count == 0 {
            self.note("full sockets");
            return Ok(0);
        }
        peer.buffer.extend(&bytes[..count]);
        self.links[link].ends[end].written += count as u64;
        self.deliver(link, 1 - end, move |peer| peer.arrived += count);
        Ok(count)
    }

    /// Whether a write would take bytes, or fail.
    pub(super) fn has_room(&self, link: usize, end: usize) -> bool {
        let (socket, peer) = (&self.links[link].ends[end], &self.links[link].ends[1 - end]);
        socket.is_broken || peer.buffer.len() < peer.capacity
    }

    /// Shuts a socket down for writing.
    pub(super) fn end_output(&mut self, link: usize, end: usize) {
        self.deliver(link, 1 - end, |peer| peer.has_eof = true);
    }

    /// A `reset` discards what the peer has not read.
    pub(super) fn close_socket(&mut self, link: usize, end: usize, reset: bool) {
        self.links[link].ends[end].is_closed = true;
        self.deliver(link, 1 - end, move |peer| {
            (peer.has_eof, peer.is_broken) = (true, true);
            peer.arrived = if reset { 0 } else { peer.arrived };
        });
    }

    /// Replies are lost. Requests on their way may still arrive, even after the client has sent them again.
    pub(super) fn break_a_link(&mut self, is_noticed: bool) {
        let Some(&link) = self.random.choice(self.accepted.keys()) else { return };
        self.links[link].ends[CLIENT].is_cut_off = true;
        self.links[link].ends[SERVER].is_cut_off |= self.random.bool();
        // Otherwise only TCP's own timeouts tell either end.
        let timeout = Duration::from_secs(60);
        let client = if is_noticed { self.up_to(100) } else { timeout };
        let server = if is_noticed && self.random.bool() { self.up_to(500) } else { timeout };
        for (end, delay) in [(CLIENT, client), (SERVER, server)] {
            self.after(delay, move |world| {
                let socket = &mut world.links[link].ends[end];
                (socket.is_cut_off, socket.has_eof, socket.is_broken) = (true, true, true);
                world.notify(link, end);
            });
        }
    }

    /// The most that one read or write moves.
    pub(super) fn piece(&mut self) -> usize {
        if self.one_in(5) { self.random.usize(1..60) } else { 48 << 10 }
    }

    fn deliver(&mut self, link: usize, end: usize, arrive: impl FnOnce(&mut End) + 'static) {
        let due = self.links[link].ends[end].last_arrival.max(self.now + self.delay());
        self.links[link].ends[end].last_arrival = due;
        self.at(due, move |world| {
            let socket = &mut world.links[link].ends[end];
            if !socket.is_cut_off && !socket.is_closed {
                arrive(socket);
                world.notify(link, end);
            }
        });
    }

    /// Tells a socket's host that it is ready.
    fn notify(&mut self, link: usize, end: usize) {
        match end {
            CLIENT => self.handle_client_socket(link),
            _ => self.handle_server_socket(link),
        }
    }
}
