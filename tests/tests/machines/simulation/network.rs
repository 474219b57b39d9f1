//! Connections: bytes arrive in order, late and in pieces, until somebody closes or the network fails.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use rpc_sans_io::Instant;
use rpc_sans_io::pool::LinkId;
use rpc_sans_io::server::Server;
use rpc_sans_io::wire::{Dialect, Inbox};

use super::servers::Stream;
use super::{RETENTION, World};

/// A client's end of a connection. The pool closes it by dropping it.
pub(super) struct Socket {
    pub(super) connection: usize,
    closed: Sender<usize>,
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.closed.send(self.connection);
    }
}

pub(super) struct Connection {
    caller: usize,
    link: LinkId,
    pub(super) node: usize,
    /// The server's end, while it is open.
    pub(super) server: Option<(Server<Dialect>, Inbox<Vec<u8>>)>,
    pub(super) streams: BTreeMap<u64, Stream>,
    /// When the last bytes towards the server, and towards the client, arrive.
    up_until: Instant,
    down_until: Instant,
    /// Whether what the client, and the server, has sent still arrives.
    carries_up: bool,
    carries_down: bool,
    /// Whether the client's socket takes no bytes for now.
    is_clogged: bool,
}

impl World {
    pub(super) fn dial(&mut self, caller: usize, link: LinkId, node: usize) {
        let id = self.connections.len();
        let Some(incarnation) = self.nodes[node].incarnation else {
            if self.one_in(4) {
                return self.note("unanswered connects");
            }
            let delay = self.delay();
            return self.after(delay, move |world| {
                world.callers[caller].pool.handle_error(link, "refused", world.now)
            });
        };
        self.connections.push(Connection {
            caller,
            link,
            node,
            server: Some((Server::new(self.wire, incarnation).with_retention(RETENTION), Inbox::default())),
            streams: BTreeMap::new(),
            up_until: self.now,
            down_until: self.now,
            carries_up: true,
            carries_down: true,
            is_clogged: false,
        });
        let closed = self.callers[caller].closing.clone();
        self.callers[caller].pool.attach(link, Socket { connection: id, closed });
        self.send_down(id, move |world| world.callers[caller].pool.handle_connected(link, world.now));
    }

    /// Writes what a link has to send, as far as its socket takes it.
    pub(super) fn transmit(&mut self, caller: usize, link: LinkId) {
        loop {
            let limit = if self.one_in(5) { self.random.usize(1..60) } else { 48 << 10 };
            let Some((socket, mut chunks)) = self.callers[caller].pool.poll_transmit(link, self.now) else {
                return;
            };
            let (id, chunk) = (socket.connection, chunks.next().expect("there are no bytes"));
            if self.connections[id].is_clogged {
                return;
            }
            let bytes = chunk[..limit.min(chunk.len())].to_vec();
            drop(chunks);
            self.callers[caller].pool.handle_sent(link, bytes.len());
            self.send_up(id, move |world| world.serve(id, &bytes));
            if self.one_in(30) {
                self.connections[id].is_clogged = true;
                let delay = self.up_to(200);
                self.after(delay, move |world| {
                    world.connections[id].is_clogged = false;
                    world.callers[caller].pool.handle_writable(link);
                });
            }
        }
    }

    /// Sends a server's bytes to the client.
    pub(super) fn reply(&mut self, id: usize, mut bytes: Vec<u8>) {
        let Connection { caller, link, server: Some(_), .. } = self.connections[id] else { return };
        let rest = bytes.split_off(self.random.usize(..=bytes.len()));
        for piece in [bytes, rest].into_iter().filter(|piece| !piece.is_empty()) {
            self.send_down(id, move |world| {
                let (pool, mut unread) = (&mut world.callers[caller].pool, &piece[..]);
                while !unread.is_empty()
                    && let Some((_, buffer)) = pool.read_buffer(link)
                {
                    let count = unread.len().min(buffer.capacity() - buffer.len());
                    assert!(count > 0, "the pool gave no room to read into");
                    buffer.extend_from_slice(unread.split_off(..count).unwrap());
                    pool.handle_received(link, count, world.now);
                }
            });
        }
    }

    /// The server notices that the client has closed, once it has all that came before.
    pub(super) fn hang_up(&mut self, id: usize) {
        self.at(self.connections[id].up_until.max(self.now), move |world| world.close_at_server(id));
    }

    pub(super) fn close_at_server(&mut self, id: usize) {
        let connection = &mut self.connections[id];
        let (caller, link) = (connection.caller, connection.link);
        connection.streams.clear();
        if connection.server.take().is_some() {
            self.send_down(id, move |world| {
                world.callers[caller].pool.handle_error(link, "closed", world.now)
            });
        }
    }

    /// Replies are lost. Requests on their way may still arrive, even after the client has sent them again.
    pub(super) fn break_a_connection(&mut self, is_noticed: bool) {
        let open = (0..self.connections.len()).filter(|&id| self.connections[id].server.is_some());
        let Some(id) = self.random.choice(Vec::from_iter(open)) else { return };
        let connection = &mut self.connections[id];
        connection.carries_up &= self.random.bool();
        connection.carries_down = false;
        let (caller, link, delay) = (connection.caller, connection.link, self.up_to(100));
        if is_noticed {
            self.after(delay, move |world| world.callers[caller].pool.handle_error(link, "reset", world.now));
        }
    }

    fn send_up(&mut self, id: usize, arrive: impl FnOnce(&mut Self) + 'static) {
        let due = self.connections[id].up_until.max(self.now + self.delay());
        self.connections[id].up_until = due;
        self.at(due, move |world| {
            if world.connections[id].carries_up {
                arrive(world)
            }
        });
    }

    fn send_down(&mut self, id: usize, arrive: impl FnOnce(&mut Self) + 'static) {
        let due = self.connections[id].down_until.max(self.now + self.delay());
        self.connections[id].down_until = due;
        self.at(due, move |world| {
            if world.connections[id].carries_down {
                arrive(world)
            }
        });
    }
}
