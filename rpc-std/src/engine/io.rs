//! Carries out what the pool asks for: look-ups, connections, reads and writes.

use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::task::{Wake, Waker};

use mio::{Events, Token};
use rpc_sans_io::pool::{Action, LinkId};
use rpc_sans_io::transport::Address;

use super::{Alarm, Engine, State, lock};
use crate::clock;
use crate::transport::{Registration, Socket};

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
            let may_have_ended = event.is_read_closed() || event.is_error();
            handle_ready(state, link, event.is_readable(), event.is_writable(), may_have_ended);
        }
        if self.dialer.is_some() {
            let ready = std::mem::take(&mut *lock(&self.alarm.ready));
            ready.into_iter().for_each(|link| handle_ready(state, link, true, true, true));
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
                    (link, self.connect(state, link, address))
                }
            };
            if let Err(error) = started {
                state.pool.handle_error(link, error, clock::since_boot());
            }
        }
        while let Some((link, work)) = state.pool.poll_work() {
            acted = true;
            if let Err(error) =
                self.aside(work, move |_, state, ()| state.pool.handle_worked(link, clock::since_boot()))
            {
                state.pool.handle_error(link, error, clock::since_boot());
            }
        }
        acted
    }

    pub(super) fn transmit_all(&self, state: &mut State) {
        self.open_links(state);
        state.gathered = 0;
        state.send_packs();
        while let Some(link) = state.pool.poll_unsent() {
            let now = clock::since_boot();
            while let Some(written) =
                state.pool.poll_transmit(link, now).map(|(socket, chunks)| socket.write(chunks))
            {
                match written {
                    Ok(0) => break,
                    Ok(count) => {
                        state.written += count as u64;
                        state.pool.handle_sent(link, count);
                    }
                    Err(error) => {
                        // The server may have said why it closed, or that it ran nothing.
                        receive(state, link, true);
                        state.pool.handle_error(link, error, now);
                    }
                }
            }
            if state.pool.has_backlog(link) {
                state.backlogged.insert(link);
            } else if !state.backlogged.is_empty() {
                state.backlogged.remove(&link);
            }
        }
    }

    fn connect(&self, state: &mut State, link: LinkId, address: Address) -> io::Result<()> {
        let Some(dial) = self.dialer.clone() else {
            return self.attach(state, link, Socket::connect(&address)?);
        };
        self.aside(
            move || dial(&address),
            move |engine, state, socket| match socket.and_then(|socket| engine.attach(state, link, socket)) {
                // It may have connected already, and then reports nothing.
                Ok(()) => Arc::new(LinkWaker { alarm: engine.alarm.clone(), link }).wake(),
                Err(error) => state.pool.handle_error(link, error, clock::since_boot()),
            },
        )
    }

    fn attach(&self, state: &mut State, link: LinkId, mut socket: Socket) -> io::Result<()> {
        let waker = || Waker::from(Arc::new(LinkWaker { alarm: self.alarm.clone(), link }));
        socket.register(&Registration::new(&self.registry, Token(link.0 as usize), &waker))?;
        state.pool.attach(link, socket);
        Ok(())
    }

    fn resolve(&self, link: LinkId, host: String, port: u16) -> io::Result<()> {
        let look_up = move || (&*host, port).to_socket_addrs().map(Vec::from_iter);
        self.aside(look_up, move |_, state, found| {
            state.pool.handle_resolved(link, found, clock::since_boot())
        })
    }

    /// The system's resolver, its Kerberos library and the user's dialer block, so each gets a thread for as long as it takes.
    fn aside<T>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&Self, &mut State, T) + Send + 'static,
    ) -> io::Result<()> {
        let engine = self.this.clone();
        let run = move || {
            let result = work();
            if let Some(engine) = engine.upgrade() {
                let mut state = lock(&engine.state);
                then(&engine, &mut state, result);
                engine.transmit_all(&mut state);
                engine.leave(state);
            }
        };
        std::thread::Builder::new().name("trunkline-resolver".into()).spawn(run).map(drop)
    }
}

/// The waker of a transport that no poller can watch.
struct LinkWaker {
    alarm: Arc<Alarm>,
    link: LinkId,
}

impl Wake for LinkWaker {
    fn wake(self: Arc<Self>) {
        lock(&self.alarm.ready).push(self.link);
        self.alarm.waker.wake().expect("cannot wake the client's poller");
    }
}

fn handle_ready(state: &mut State, link: LinkId, is_readable: bool, is_writable: bool, may_have_ended: bool) {
    match state.pool.connecting(link).map(|socket| socket.is_connected()) {
        Some(Ok(false)) => return,
        Some(Ok(true)) => state.pool.handle_connected(link, state.last_turn),
        Some(Err(error)) => state.pool.handle_error(link, error, state.last_turn),
        None => {}
    }
    if is_readable || may_have_ended {
        receive(state, link, may_have_ended);
    }
    if is_writable {
        state.pool.handle_writable(link);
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
