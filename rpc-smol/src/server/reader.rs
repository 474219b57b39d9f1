//! A reader's loop: its sockets, its timers, and the executors of the async handlers that had to wait.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use mio::{Events, Poll, Registry};
use rpc_sans_io::Instant;
use rpc_sans_io::endpoint::{Call, Endpoint, Placement, ReadBuffers};
use rpc_std::clock::{now, recent};
use rpc_std::transport::wait;
use slab::Slab;
use smol::Executor;
use smol::future::{FutureExt, block_on, yield_now};

use super::mailbox::{Mail, Mailbox, Stop};
use super::peer::{Peer, TIME_SLICE};
use super::{LAST_CHANCE, Shared};

/// How long calls for the pool may wait for more to share their hand-over.
const GATHERING: Duration = Duration::from_micros(100);

pub(super) struct Reader<'a, 'e> {
    dispatcher: Dispatcher<'a, 'e>,
    mailbox: &'a Arc<Mailbox>,
    buffers: ReadBuffers,
    peers: Slab<Box<Peer>>,
    timers: BTreeSet<(Instant, usize)>,
    /// The slots of the connections that get a turn in the next round.
    listed: Vec<usize>,
    stop: Option<Stop>,
}

/// Starts calls where they belong.
pub(super) struct Dispatcher<'a, 'e> {
    shared: &'a Shared,
    endpoint: &'a Endpoint,
    /// For connections with few calls and for those with many, so that a few never queue behind thousands.
    executors: &'e [Executor<'a>; 2],
    /// The calls for the pool that are not yet in its queue.
    batch: Vec<Call>,
}

impl<'a> Reader<'a, '_> {
    pub(super) fn run(shared: &'a Shared, endpoint: &'a Endpoint, mut poll: Poll, mailbox: &'a Arc<Mailbox>) {
        let executors = [Executor::new(), Executor::new()];
        let mut reader = Reader {
            dispatcher: Dispatcher { shared, endpoint, executors: &executors, batch: Vec::new() },
            mailbox,
            buffers: ReadBuffers::default(),
            peers: Slab::new(),
            timers: BTreeSet::new(),
            listed: Vec::new(),
            stop: None,
        };
        let slice_ends = Cell::new(Instant::ZERO);
        let (mut tasks, waker) = (pin!(run_tasks(&executors, &slice_ends)), Waker::from(mailbox.clone()));
        let (mut events, mut round) = (Events::with_capacity(1024), Vec::new());
        while !reader.has_finished() {
            reader.wait(&mut poll, &mut events);
            if mailbox.take_tasks() {
                slice_ends.set(recent() + TIME_SLICE);
                let _ = tasks.as_mut().poll(&mut Context::from_waker(&waker));
            }
            if let Some(mail) = mailbox.take_mail() {
                reader.read_mail(mail, poll.registry());
            }
            reader.take_due_timers();
            std::mem::swap(&mut reader.listed, &mut round);
            reader.give_turns(round.drain(..));
        }
    }

    /// Tasks may outlive their connections. The connections close themselves at the deadline.
    fn has_finished(&self) -> bool {
        self.stop.is_some_and(|stop| {
            let has_tasks =
                recent() < stop.deadline() && !self.dispatcher.executors.iter().all(Executor::is_empty);
            self.peers.is_empty() && !has_tasks || recent() >= stop.deadline() + LAST_CHANCE / 2
        })
    }

    fn wait(&mut self, poll: &mut Poll, events: &mut Events) {
        let due =
            self.timers.first().map(|&(due, _)| due).into_iter().chain(self.stop.map(Stop::deadline)).min();
        let busy_poll = self.dispatcher.shared.busy_poll;
        self.mailbox.sleep(|may_sleep| match may_sleep && self.listed.is_empty() {
            true => wait(poll, events, due.map(|due| due - recent()), busy_poll),
            false => wait(poll, events, Some(Duration::ZERO), Duration::ZERO),
        });
        now();
        for event in &*events {
            self.note_readiness(
                event.token().0,
                event.is_readable(),
                event.is_read_closed() || event.is_error(),
            );
        }
    }

    fn read_mail(&mut self, mail: Mail, registry: &Registry) {
        let Dispatcher { shared, endpoint, .. } = self.dispatcher;
        for socket in mail.accepted {
            match Peer::accept(socket, endpoint, (registry, self.mailbox), self.peers.vacant_key()) {
                Ok(None) => {}
                Ok(Some(peer)) => {
                    let slot = self.peers.insert(Box::new(peer));
                    self.list(slot);
                }
                Err(error) if shared.monitor.may_log(recent()) => {
                    tracing::warn!(%error, "cannot poll a connection")
                }
                Err(_) => {}
            }
        }
        mail.turns.into_iter().for_each(|slot| self.list(slot));
        mail.ready.into_iter().for_each(|slot| self.note_readiness(slot, true, false));
        if let Some(stop) = mail.stop {
            self.stop = Some(stop);
            self.peers
                .iter_mut()
                .for_each(|(_, peer)| peer.connection.shutdown(stop.deadline() - recent(), recent()));
            (0..self.peers.capacity()).for_each(|slot| self.list(slot));
        }
    }

    fn take_due_timers(&mut self) {
        while let Some(&(_, slot)) = self.timers.first().filter(|&&(due, _)| due <= recent()) {
            self.timers.pop_first();
            self.peers[slot].timer = Instant::NEVER;
            self.list(slot);
        }
        // Before the connections close, so that their clients learn which calls were not run.
        if self.stop.is_some_and(|stop| recent() >= stop.deadline()) {
            self.dispatcher.shared.pool.clear();
        }
    }

    #[inline]
    fn note_readiness(&mut self, slot: usize, is_readable: bool, has_hung_up: bool) {
        if let Some(peer) = self.peers.get_mut(slot) {
            peer.note_readiness(is_readable, has_hung_up);
            self.list(slot);
        }
    }

    #[inline]
    fn list(&mut self, slot: usize) {
        if self.peers.get_mut(slot).is_some_and(|peer| !std::mem::replace(&mut peer.is_listed, true)) {
            self.listed.push(slot);
        }
    }

    fn give_turns(&mut self, slots: impl Iterator<Item = usize>) {
        let mut handed_over = recent();
        for slot in slots {
            let peer = &mut self.peers[slot];
            peer.is_listed = false;
            match peer.take_turn(&mut self.dispatcher, &mut self.buffers) {
                Some(due) if due <= recent() => self.list(slot),
                // A timer that runs early costs less than moving it for every call.
                Some(due) if due >= peer.timer => {}
                Some(due) => {
                    self.timers.remove(&(std::mem::replace(&mut peer.timer, due), slot));
                    self.timers.insert((due, slot));
                }
                None => {
                    self.timers.remove(&(peer.timer, slot));
                    self.peers.remove(slot);
                }
            }
            if !self.dispatcher.batch.is_empty() && now() - handed_over > GATHERING {
                self.dispatcher.hand_over();
                handed_over = recent();
            }
        }
        self.dispatcher.hand_over();
    }
}

impl Dispatcher<'_, '_> {
    /// Gives whether the call was started on this thread.
    #[inline]
    pub(super) fn dispatch(&mut self, call: Call, is_heavy: bool) -> bool {
        let placement = call.placement();
        match placement {
            Placement::Async => {
                // Most handlers never wait, and need not be spawned.
                if let Some(mut task) = self.endpoint.start(call, recent())
                    && Pin::new(&mut task).poll(&mut Context::from_waker(Waker::noop())).is_pending()
                {
                    self.executors[usize::from(is_heavy)].spawn(task).detach();
                    now();
                }
            }
            Placement::Pool => {
                self.batch.push(call);
                // A full queue must get to pause the connection before its next call is read.
                if !self.shared.pool.has_room_for(self.batch.len()) {
                    self.hand_over();
                }
            }
            Placement::Thread => {
                let endpoint = self.endpoint.clone();
                let produce = move || endpoint.start(call, now()).map_or((), block_on);
                // If the thread cannot start, dropping the call refuses it.
                let _ = self.shared.stream_threads.spawn("rpc-stream", produce);
                now();
            }
        }
        placement == Placement::Async
    }

    #[inline]
    fn hand_over(&mut self) {
        if !self.batch.is_empty() {
            self.shared.pool.submit(self.batch.drain(..));
        }
    }
}

/// Runs the tasks of both executors in turn, and yields whenever the time slice is over.
async fn run_tasks([light, heavy]: &[Executor<'_>; 2], slice_ends: &Cell<Instant>) {
    loop {
        if !(light.try_tick() | heavy.try_tick()) {
            light.tick().or(heavy.tick()).await;
        }
        if now() > slice_ends.get() {
            yield_now().await;
        }
    }
}
