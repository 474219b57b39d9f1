//! The host of a `Pool`, and the program that makes its calls.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rpc_sans_io::method::{Method, MethodKind};
use rpc_sans_io::pool::{Action, Item, LinkId, Options, Pack, Pool, Request, SendError, Settings};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{ErrorKind, Instant, Outcome, RpcError};

use super::audit::Record;
use super::network::CLIENT;
use super::services::events_methods::{Feed, OneWay, Relay, Store, Stream, Subscribe};
use super::services::ledger_methods::{AtMostOnce, Idempotent, Later, LongPoll, Unmarked, Urgent};
use super::services::stream_len;
use super::tasks::{Runtime, Signal};
use super::{PORTS, RETENTION, World};

pub(super) struct Caller {
    pub(super) pool: Pool<Socket>,
    options: Options,
    /// The links whose sockets it may still have.
    links: BTreeSet<usize>,
    /// Those of them that it will read after a while. A slow reader takes one piece at a time.
    to_read: BTreeSet<usize>,
    reads_slowly: bool,
    /// Until then its program does something else, and the pool is not run.
    rests_until: Instant,
    timer: Option<Instant>,
}

/// A client's end of a link. The pool closes it by dropping it.
pub(super) struct Socket(usize, Arc<Runtime>);

impl Drop for Socket {
    fn drop(&mut self) {
        self.1.send(Signal::SocketDropped(self.0));
    }
}

/// An item of a call's upload.
fn item_of(number: usize, index: u32) -> Item {
    let mut item = Item::default();
    item.encode::<Store>(&(index, vec![0; [70_000, 5_000, 3, 3, 3, 3, 3][number % 7]])).unwrap();
    item
}

impl World {
    pub(super) fn add_caller(&mut self) -> usize {
        let mut settings = Settings::default();
        settings.wire = self.wire;
        settings.balances = self.one_in(4);
        settings.shared_retry_cache = (self.shares_cache && !self.one_in(4)).then_some(RETENTION);
        if self.random.bool() {
            let second = Duration::from_secs(1);
            (settings.ping_interval, settings.dead_after) = (second / 4, second);
            (settings.idle_timeout, settings.connect_timeout) = (second / 5, second);
        }
        let address = |port| match port {
            0 => Address::Name { host: "first".into(), port },
            _ => Address::Ip(([192, 0, 2, 1], port).into()),
        };
        let mut servers = Vec::from_iter((0..PORTS as u16).map(address));
        self.random.shuffle(&mut servers);
        servers.truncate(self.random.usize(1..=PORTS));
        let mut options = Options::new(servers);
        options.set_user(self.pick(&["ann", "bob"]));
        let caller = Caller {
            pool: Pool::new(settings, self.random.u128(..).to_le_bytes()),
            options,
            links: BTreeSet::new(),
            to_read: BTreeSet::new(),
            reads_slowly: self.one_in(4),
            rests_until: Instant::ZERO,
            timer: None,
        };
        self.callers.push(caller);
        self.callers.len() - 1
    }

    /// A client's process ends with its calls open, and another takes its place.
    pub(super) fn replace_caller(&mut self, place: usize) {
        let caller = self.present[place];
        self.callers[caller].pool = Pool::new(Settings::default(), [0; 16]);
        for call in self.calls.iter_mut().filter(|call| call.caller == caller) {
            call.ended.get_or_insert(Err((ErrorKind::Cancelled, Outcome::Unknown)));
        }
        self.present[place] = self.add_caller();
        self.note("departures");
    }

    pub(super) fn rest(&mut self, caller: usize) {
        let longest = self.pick(&[200, 2_000, 2_000, 50_000]);
        let time = self.up_to(longest);
        self.with_caller(caller, move |world| {
            world.callers[caller].pool.rest();
            world.run_pool(caller);
            world.callers[caller].rests_until = world.now + time;
            world.note("rests");
        });
    }

    pub(super) fn start_call(&mut self) {
        let (caller, kind) = (self.pick(&self.present.clone()), self.random_kind());
        self.start_kind(caller, kind);
    }

    /// One client starts many calls of one kind at once.
    pub(super) fn start_burst(&mut self, count: usize) {
        let (caller, kind) = (self.pick(&self.present.clone()), self.random_kind());
        (0..count).for_each(|_| self.start_kind(caller, kind));
    }

    fn random_kind(&mut self) -> u8 {
        self.random.u8(..if self.wire == Dialect::Native { 20 } else { 10 })
    }

    fn start_kind(&mut self, caller: usize, kind: u8) {
        self.with_caller(caller, move |world| match kind {
            _ if !world.present.contains(&caller) => world.start_call(),
            0 | 1 => world.start::<Unmarked>(caller),
            2 | 3 => world.start::<Idempotent>(caller),
            4 | 5 => world.start::<AtMostOnce>(caller),
            6 => world.start::<Urgent>(caller),
            7 | 8 => world.start::<Later>(caller),
            9 => world.start::<LongPoll>(caller),
            10 => world.start::<Stream>(caller),
            11 | 12 => world.start::<Feed>(caller),
            13 => world.start::<Subscribe>(caller),
            14 | 15 => world.start::<Store>(caller),
            16 => world.start::<Relay>(caller),
            _ => world.start::<OneWay>(caller),
        });
    }

    fn start<M: for<'a> Method<Args<'a> = (i32, &'a [u8])>>(&mut self, caller: usize) {
        let (longest, padding) = match self.random.u8(..100) {
            0 => (15_000, 140_000),
            1..4 => (15_000, 20_000),
            4..14 => (50, 0),
            _ => (15_000, 5),
        };
        let (number, timeout) = (self.calls.len(), self.up_to(longest));
        let has_deadline = !M::INFO.kind.is_streaming() || self.random.bool();
        let mut options = self.callers[caller].options.clone();
        (options.timeout, options.waits) = (has_deadline.then_some(timeout), self.one_in(20));
        let request = Request::new::<M>(self.wire, &(number as i32, &vec![0; padding]), Arc::new(options));
        let ticket = self.callers[caller].pool.start(request.unwrap(), self.now);
        self.calls.push(Record::new(Some(M::INFO), caller, ticket));
        self.watch(number, has_deadline.then_some(timeout));
        if !has_deadline || self.one_in(20) {
            let patience = if has_deadline { self.up_to(60) } else { timeout };
            self.after(patience, move |world| world.with_caller(caller, move |world| world.cancel(number)));
        }
        if M::INFO.kind == MethodKind::OneWay && self.one_in(3) {
            self.await_delivery(caller);
        }
    }

    fn await_delivery(&mut self, caller: usize) {
        let (mut options, timeout) = (self.callers[caller].options.clone(), self.up_to(15_000));
        options.timeout = Some(timeout);
        let ticket = self.callers[caller].pool.start(Request::delivery(Arc::new(options)), self.now);
        self.calls.push(Record::new(None, caller, ticket));
        self.watch(self.calls.len() - 1, Some(timeout));
    }

    /// Waits for a call, and checks that it has ended once its time is up.
    fn watch(&mut self, number: usize, timeout: Option<Duration>) {
        self.collect(number);
        let (Some(timeout), caller) = (timeout, self.calls[number].caller) else { return };
        self.after(timeout + Duration::from_nanos(1), move |world| {
            // A stream's consumer may be slow, and a client may have rested, but all others have been woken.
            let was_awake = world.callers[caller].rests_until + timeout < world.now;
            if was_awake && !world.calls[number].kind().is_streaming() {
                assert!(world.calls[number].ended.is_some(), "past its deadline: {:?}", world.calls[number]);
            }
            world.with_caller(caller, move |world| {
                world.run_pool(caller);
                world.collect(number);
                assert!(world.calls[number].ended.is_some(), "past its deadline: {:?}", world.calls[number]);
            });
        });
    }

    pub(super) fn wake_call(&mut self, number: usize) {
        let caller = self.calls[number].caller;
        let delay = match self.calls[number].kind() {
            MethodKind::Stream | MethodKind::TwoWay => self.delay() * 10,
            MethodKind::Upload => self.delay(),
            _ => Duration::ZERO,
        };
        self.after(delay, move |world| world.with_caller(caller, move |world| world.collect(number)));
    }

    /// Takes what a call has ready, and asks to be woken for the rest.
    fn collect(&mut self, number: usize) {
        self.send_items(number);
        let call = &mut self.calls[number];
        let pool = &mut self.callers[call.caller].pool;
        while call.ended.is_none() {
            match pool.poll_items(call.ticket, &mut call.batch) {
                Poll::Ready(Some(answer)) => call.end(number, self.wire, answer),
                Poll::Ready(None) => call.take_items(self.wire),
                Poll::Pending => {
                    *pool.waker_of(call.ticket).unwrap() =
                        Some(self.runtime.waker(move || Signal::Answer(number)));
                    return;
                }
            }
        }
    }

    /// Sends what a call's upload has room for, and asks to be woken for the rest. Now and then it gives up.
    fn send_items(&mut self, number: usize) {
        while let Some(index) = self.calls[number].sent.take() {
            let (gives_up, call) = (self.one_in(200), &mut self.calls[number]);
            let (pool, sender) = (&mut self.callers[call.caller].pool, call.ticket.sender());
            if index == stream_len(number) {
                call.has_sent_end = true;
                return pool.end_upload(sender);
            }
            if gives_up {
                return drop(pool.fail_upload(sender, RpcError::new(ErrorKind::Cancelled, Outcome::Unknown)));
            }
            match pool.poll_send(sender, &mut item_of(number, index)) {
                Poll::Ready(Ok(_)) => {
                    let mut pack = Pack::default();
                    pool.open_pack(sender, &mut pack);
                    let fits = |&index: &u32| pack.try_push(&item_of(number, index));
                    let end = stream_len(number).min(index + 4);
                    call.sent = Some(index + 1 + (index + 1..end).take_while(fits).count() as u32);
                    pool.send_pack(sender, &mut pack);
                }
                Poll::Ready(Err(SendError::Stopped)) => self.note("stopped uploads"),
                Poll::Ready(Err(SendError::Failed(_))) => {}
                Poll::Pending => {
                    call.sent = Some(index);
                    *pool.waker_of(sender).unwrap() =
                        Some(self.runtime.waker(move || Signal::Answer(number)));
                    return;
                }
            }
        }
    }

    fn cancel(&mut self, number: usize) {
        let call = &mut self.calls[number];
        let pool = &mut self.callers[call.caller].pool;
        call.ended.get_or_insert_with(|| Err((ErrorKind::Cancelled, pool.cancel(call.ticket))));
    }

    /// Takes a step as soon as a client does not rest, and then does what its pool asks.
    fn with_caller(&mut self, caller: usize, step: impl FnOnce(&mut Self) + 'static) {
        let until = self.callers[caller].rests_until;
        if self.now < until {
            return self.at(until, move |world| world.with_caller(caller, step));
        }
        step(self);
        if self.callers[caller].rests_until <= self.now {
            self.run_pool(caller);
        }
    }

    /// Does all that an adapter does after any step.
    fn run_pool(&mut self, caller: usize) {
        for _ in 0..10_000 {
            let Caller { pool, timer, .. } = &mut self.callers[caller];
            pool.take_wakers().into_iter().for_each(|waker| waker.wake());
            let due = pool.poll_timeout();
            if let Some(action) = pool.poll_action() {
                self.act(caller, action);
            } else if let Some(id) = pool.poll_unsent() {
                self.transmit(caller, id);
            } else if due.is_some_and(|due| due <= self.now) {
                pool.handle_timeout(self.now);
            } else {
                if let Some(due) = due.filter(|&due| timer.is_none_or(|set| due < set || set <= self.now)) {
                    *timer = Some(due);
                    self.at(due, move |world| {
                        if world.callers[caller].timer == Some(due) {
                            world.with_caller(caller, |_| {});
                        }
                    });
                }
                return;
            }
        }
        panic!("client {caller} spins");
    }

    /// Asks a pool for bytes that it has not offered. It must have none, unless the socket is full.
    pub(super) fn probe_caller(&mut self) {
        let caller = self.pick(&self.present.clone());
        self.with_caller(caller, move |world| {
            world.run_pool(caller);
            for link in world.callers[caller].links.clone() {
                let (id, socket) = (world.links[link].id, &world.links[link].ends[CLIENT]);
                let has_bytes = world.callers[caller].pool.poll_transmit(id, world.now).is_some();
                assert!(!has_bytes || socket.is_blocked, "client {caller} slept with bytes for link {link}");
            }
        });
    }

    fn act(&mut self, caller: usize, action: Action) {
        let delay = self.delay();
        let step: Box<dyn FnOnce(&mut Self)> = match action {
            Action::Resolve { link, port, .. } => {
                let addresses = [1, 2].map(|last| ([192, 0, 2, last], port).into());
                let found = if self.one_in(10) { Err("no such name") } else { Ok(addresses.into()) };
                Box::new(move |world| world.callers[caller].pool.handle_resolved(link, found, world.now))
            }
            Action::Connect { link: id, address } => {
                let port = usize::from(address.socket_addr().unwrap().port());
                let listening = self.listening[port];
                match listening {
                    None if self.one_in(4) => return self.note("unanswered connects"),
                    None => Box::new(move |world| {
                        if world.callers[caller].pool.connecting(id).is_none() {
                            world.callers[caller].pool.handle_error(id, "refused", world.now);
                        }
                    }),
                    Some(server) => {
                        let link = self.add_link(caller, id);
                        self.callers[caller].pool.attach(id, Socket(link, self.runtime.clone()));
                        self.accept(link, server, port);
                        Box::new(move |world| world.connected(link))
                    }
                }
            }
        };
        self.after(delay, move |world| world.with_caller(caller, step));
    }

    fn connected(&mut self, link: usize) {
        let (id, caller) = (self.links[link].id, &mut self.callers[self.links[link].caller]);
        if caller.pool.connecting(id).is_some_and(|socket| socket.0 == link) {
            caller.pool.handle_connected(id, self.now);
            caller.links.insert(link);
            self.handle_client_socket(link);
        }
    }

    /// Writes what a link has to send, as far as its socket takes it.
    fn transmit(&mut self, caller: usize, id: LinkId) {
        loop {
            let Some((socket, mut chunks)) = self.callers[caller].pool.poll_transmit(id, self.now) else {
                return;
            };
            let (link, chunk) = (socket.0, chunks.next().expect("there are no bytes"));
            let bytes = chunk[..chunk.len().min(48 << 10)].to_vec();
            drop(chunks);
            match self.write(link, CLIENT, &bytes) {
                Ok(count @ 1..) => self.callers[caller].pool.handle_sent(id, count),
                // After an error, a read takes what has come and then finds the end.
                Ok(0) | Err(_) => {
                    let socket = &mut self.links[link].ends[CLIENT];
                    (socket.awaits_room, socket.is_blocked) = (true, true);
                    return;
                }
            }
        }
    }

    pub(super) fn handle_client_socket(&mut self, link: usize) {
        let caller = self.links[link].caller;
        if !self.callers[caller].links.contains(&link) || !self.callers[caller].to_read.insert(link) {
            return;
        }
        let delay = if self.callers[caller].reads_slowly { self.up_to(40) } else { self.latency() };
        self.after(delay, move |world| {
            world.with_caller(caller, move |world| {
                world.callers[caller].to_read.remove(&link);
                let socket = &mut world.links[link].ends[CLIENT];
                if socket.is_blocked && !socket.awaits_room {
                    socket.is_blocked = false;
                    world.callers[caller].pool.handle_writable(world.links[link].id);
                }
                while world.links[link].ends[CLIENT].is_readable() && world.read_reply(caller, link) {
                    if world.callers[caller].reads_slowly {
                        return world.handle_client_socket(link);
                    }
                }
            })
        });
    }

    /// Gives whether the link is still open.
    fn read_reply(&mut self, caller: usize, link: usize) -> bool {
        let (id, limit) = (self.links[link].id, self.piece());
        let pool = &mut self.callers[caller].pool;
        let Some((_, buffer)) = pool.read_buffer(id) else {
            self.callers[caller].links.remove(&link);
            return false;
        };
        let read = self.links[link].ends[CLIENT].read(buffer, limit);
        pool.handle_received(id, read.unwrap_or(0), self.now);
        if let Err(cause) = read {
            pool.handle_error(id, cause, self.now);
        }
        self.offer_room(link, CLIENT);
        let (pool, link) = (&mut self.callers[caller].pool, &mut self.links[link]);
        let socket = &link.ends[CLIENT];
        if link.framed_without_window.is_none() && link.window_known_at.is_some_and(|at| socket.read >= at) {
            let unsent =
                pool.poll_transmit(id, self.now).map_or(0, |(_, chunks)| chunks.map(<[u8]>::len).sum());
            link.framed_without_window = Some(socket.written + unsent as u64);
        }
        true
    }
}
