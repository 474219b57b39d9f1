//! A reader's loop: its sockets, its timers, and the executors of the async handlers that had to wait.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};
use std::time::Duration;

use mio::{Events, Poll, Registry, Token};
use rpc_sans_io::Instant;
use rpc_std::__adapter::{Socket, now, recent};
use slab::Slab;
use smol::Executor;

use super::Mailbox;
use super::mailbox::{HAS_MAIL, HAS_TASKS};
use super::peer::{Next, Peer};
use crate::server::run::Batch;
use crate::server::{App, Shared};

/// How long decoded calls may wait for more to share their hand-over.
const GATHERING: Duration = Duration::from_micros(100);

/// What a reader lends to the connection that it serves.
pub(super) struct Desk<'a, 'e> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) app: &'a Arc<App>,
    /// For light connections and for heavy ones, so that a few tasks never queue behind thousands.
    pub(super) executors: &'e [Executor<'a>; 2],
    /// The calls for the handler pool that are not yet in its queue.
    pub(super) batch: Batch,
    pub(super) spare: Vec<u8>,
    pub(super) sealed: Vec<u8>,
    /// The frames that the machine has written.
    pub(super) signals: Vec<u8>,
    /// The end of the grace period, once the server stops.
    pub(super) stop: Option<Instant>,
}

pub(in crate::server) struct Reader<'a, 'e> {
    desk: Desk<'a, 'e>,
    mailbox: &'a Arc<Mailbox>,
    peers: Slab<Box<Peer>>,
    timers: BTreeSet<(Instant, usize)>,
    /// The connections to serve in this round.
    ready: Vec<usize>,
}

impl<'a> Reader<'a, '_> {
    pub(in crate::server) fn run(
        shared: &'a Arc<Shared>,
        app: &'a Arc<App>,
        mut poll: Poll,
        mailbox: &'a Arc<Mailbox>,
    ) {
        let executors = [Executor::new(), Executor::new()];
        let (spare, sealed, signals) = Default::default();
        let desk = Desk {
            shared,
            app,
            executors: &executors,
            batch: Batch::default(),
            spare,
            sealed,
            signals,
            stop: None,
        };
        let mut reader =
            Reader { desk, mailbox, peers: Slab::new(), timers: BTreeSet::new(), ready: Vec::new() };
        let [light, heavy] = executors.each_ref().map(|executor| executor.run(std::future::pending::<()>()));
        let (mut tasks, waker) = (pin!(smol::future::or(light, heavy)), Waker::from(mailbox.clone()));
        let (mut events, mut serving) = (Events::with_capacity(1024), Vec::new());
        // One-way calls outlive their connections.
        while !reader.desk.stop.is_some_and(|stop| {
            recent() >= stop || reader.peers.is_empty() && executors.iter().all(Executor::is_empty)
        }) {
            reader.wait(&mut poll, &mut events);
            if mailbox.lower(HAS_TASKS) {
                let _ = tasks.as_mut().poll(&mut Context::from_waker(&waker));
            }
            if mailbox.lower(HAS_MAIL) {
                reader.read_mail(poll.registry());
            }
            reader.take_due_timers();
            std::mem::swap(&mut reader.ready, &mut serving);
            reader.serve_all(serving.drain(..));
        }
        reader.peers.drain().for_each(|peer| peer.close(&mut reader.desk));
    }

    fn wait(&mut self, poll: &mut Poll, events: &mut Events) {
        let due = self.timers.first().map(|&(due, _)| due).into_iter().chain(self.desk.stop).min();
        self.mailbox.sleep(|may_sleep| match may_sleep && self.ready.is_empty() {
            true => Socket::wait(poll, events, due.map(|due| due - recent()), self.desk.shared.busy_poll),
            false => Socket::wait(poll, events, Some(Duration::ZERO), Duration::ZERO),
        });
        now();
        for event in &*events {
            if let Some(peer) = self.peers.get_mut(event.token().0) {
                peer.note(event);
                self.enlist(event.token().0);
            }
        }
    }

    fn read_mail(&mut self, registry: &Registry) {
        let mail = self.mailbox.take();
        mail.accepted.into_iter().for_each(|(socket, peer)| self.adopt(socket, peer, registry));
        mail.attention.into_iter().for_each(|place| self.enlist(place));
        if mail.stop.is_some() {
            self.desk.stop = mail.stop;
            (0..self.peers.capacity()).for_each(|place| self.enlist(place));
        }
    }

    fn adopt(&mut self, mut socket: Socket, address: Option<SocketAddr>, registry: &Registry) {
        let (place, shared) = (self.peers.vacant_key(), self.desk.shared);
        let pipe = socket
            .register(registry, Token(place))
            .and_then(|()| self.desk.app.gate.pipe().map_err(std::io::Error::other));
        match pipe {
            Ok(pipe) => {
                self.peers.insert(Box::new(Peer::new(socket, address, pipe, shared, self.mailbox, place)));
                self.enlist(place);
            }
            Err(error) => {
                shared.counters.connections.add(-1);
                shared.counters.places.fetch_sub(1, Relaxed);
                if shared.log.allows() {
                    tracing::warn!(%error, "cannot set a connection up");
                }
            }
        }
    }

    fn take_due_timers(&mut self) {
        while let Some(&(_, place)) = self.timers.first().filter(|&&(due, _)| due <= recent()) {
            self.timers.pop_first();
            self.peers[place].timer = Instant::NEVER;
            self.enlist(place);
        }
    }

    fn enlist(&mut self, place: usize) {
        if self.peers.get_mut(place).is_some_and(|peer| !std::mem::replace(&mut peer.is_enlisted, true)) {
            self.ready.push(place);
        }
    }

    fn serve_all(&mut self, places: impl Iterator<Item = usize>) {
        let mut handed_over = recent();
        for place in places {
            let peer = &mut self.peers[place];
            peer.is_enlisted = false;
            match peer.serve(&mut self.desk) {
                Next::Again => self.enlist(place),
                // A timer that runs early costs less than moving it for every call.
                Next::Wait(due) if due >= peer.timer => {}
                Next::Wait(due) => {
                    self.timers.remove(&(std::mem::replace(&mut peer.timer, due), place));
                    self.timers.insert((due, place));
                }
                Next::Close => {
                    self.timers.remove(&(peer.timer, place));
                    self.peers.remove(place).close(&mut self.desk);
                }
            }
            if !self.desk.batch.is_empty() && now() - handed_over > GATHERING {
                self.desk.shared.handlers.submit(&mut self.desk.batch);
                handed_over = recent();
            }
        }
        self.desk.shared.handlers.submit(&mut self.desk.batch);
    }
}
