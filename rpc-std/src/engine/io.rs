//! Carries out what the pool asks for: look-ups, connections, reads and writes.

use std::io;
use std::net::ToSocketAddrs;

use mio::{Events, Token};
use rpc_sans_io::pool::{Action, LinkId, Pool};

use super::{Engine, State, lock};
use crate::clock;
use crate::socket::Socket;

/// How many reads one link gets before the others and the timers have a turn.
const READS_PER_TURN: usize = 32;

impl Engine {
    /// Handles what a poll has found, and then the timers.
    pub(super) fn turn(&self, state: &mut State, events: &Events) {
        state.last_turn = clock::since_boot();
        for (link, may_have_ended) in std::mem::take(&mut state.unread) {
            receive(state, link, may_have_ended);
        }
        for event in events {
            let link = LinkId(event.token().0 as u64);
            match state.pool.connecting(link).map(|socket| socket.is_connected()) {
                Some(Ok(false)) => continue,
                Some(Ok(true)) => state.pool.handle_connected(link, state.last_turn),
                Some(Err(error)) => state.pool.handle_error(link, error, state.last_turn),
                None => {}
            }
            let may_have_ended = event.is_read_closed() || event.is_error();
            if event.is_readable() || may_have_ended {
                receive(state, link, may_have_ended);
            }
            if event.is_writable() {
                state.pool.handle_writable(link);
            }
        }
        state.pool.handle_timeout(state.last_turn);
        state.owes_flush = true;
    }

    /// Gives whether there was anything to do.
    #[inline]
    pub(super) fn open_links(&self, state: &mut State) -> bool {
        let mut acted = false;
        while let Some(action) = state.pool.poll_action() {
            acted = true;
            let (link, started) = match action {
                Action::Resolve { link, host, port } => (link, self.resolve(link, host, port)),
                Action::Connect { link, address } => {
                    tracing::debug!(%address, "connecting");
                    let socket = match self.supplied.get().filter(|supplied| supplied.0 == address) {
                        Some((_, port)) => Ok(Socket::Line(port.clone())),
                        None => Socket::connect(&address),
                    };
                    let socket = socket.and_then(|mut socket| {
                        socket.register(&self.registry, Token(link.0 as usize)).map(|()| socket)
                    });
                    (link, socket.map(|socket| state.pool.attach(link, socket)))
                }
            };
            if let Err(error) = started {
                state.pool.handle_error(link, error, clock::since_boot());
            }
        }
        while let Some((link, work)) = state.pool.poll_work() {
            acted = true;
            if let Err(error) =
                self.aside(work, move |pool, ()| pool.handle_worked(link, clock::since_boot()))
            {
                state.pool.handle_error(link, error, clock::since_boot());
            }
        }
        acted
    }

    pub(super) fn transmit_all(&self, state: &mut State) {
        self.open_links(state);
        state.gathered = 0;
        while let Some(link) = state.pool.poll_unsent() {
            let now = clock::since_boot();
            while let Some(written) =
                state.pool.poll_transmit(link, now).map(|(socket, chunks)| socket.write(chunks))
            {
                match written {
                    Ok(0) => break,
                    Ok(count) => state.pool.handle_sent(link, count),
                    Err(error) => {
                        // The server may have said why it closed, or that it ran nothing.
                        receive(state, link, true);
                        state.pool.handle_error(link, error, now);
                    }
                }
            }
        }
    }

    fn resolve(&self, link: LinkId, host: String, port: u16) -> io::Result<()> {
        let look_up = move || (&*host, port).to_socket_addrs().map(Vec::from_iter);
        self.aside(look_up, move |pool, found| pool.handle_resolved(link, found, clock::since_boot()))
    }

    /// The system's resolver and its Kerberos library block, so each gets a thread for as long as it takes.
    fn aside<T>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Pool<Socket>, T) + Send + 'static,
    ) -> io::Result<()> {
        let engine = self.this.clone();
        let run = move || {
            let result = work();
            if let Some(engine) = engine.upgrade() {
                let mut state = lock(&engine.state);
                then(&mut state.pool, result);
                engine.transmit_all(&mut state);
                engine.leave(state);
            }
        };
        std::thread::Builder::new().name("trunkline-resolver".into()).spawn(run).map(drop)
    }
}

fn receive(state: &mut State, link: LinkId, may_have_ended: bool) {
    let now = state.last_turn;
    for _ in 0..READS_PER_TURN {
        let Some(received) = state.pool.read_buffer(link).map(|(socket, buffer)| socket.read(buffer)) else {
            return;
        };
        state.pool.handle_received(link, received.as_ref().map_or(0, |received| received.count), now);
        match received {
            Ok(received) if received.may_have_more || may_have_ended && received.count > 0 => {}
            Ok(_) => return,
            Err(error) => return state.pool.handle_error(link, error, now),
        }
    }
    state.unread.push((link, may_have_ended));
}
