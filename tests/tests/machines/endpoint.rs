//! An `Endpoint`'s limits, against clients that write frames by hand.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rpc_sans_io::endpoint::{Call, Config, Connection, Endpoint, Event, Limits, ReadBuffers, Wakeup};
use rpc_sans_io::method::Method;
use rpc_sans_io::wire::{Buffer, CallHeader, Dialect, Framer, Hello, Inbox, MAX_FRAME, Request, Response};
use rpc_sans_io::{ErrorKind, Instant, Outcome, RemoteError, Reply, service};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

type Later = Reply<Vec<u8>, RemoteError>;

#[service(wires(native, writable))]
trait Store {
    #[deferred]
    #[at_most_once]
    fn fetch(&self, padding: &[u8]) -> Result<Vec<u8>, RemoteError>;
}

struct Handler(Arc<Mutex<Vec<Later>>>);

impl Store for Handler {
    fn fetch(&self, _: &[u8], reply: Later) {
        self.0.lock().unwrap().push(reply);
    }
}

struct Server {
    endpoint: Endpoint,
    clock: Arc<Mutex<Instant>>,
    started: Arc<Mutex<Vec<Later>>>,
}

/// A connection whose client has no window, and reads only when it is told to.
struct Peer<'a> {
    server: &'a Server,
    connection: Connection,
    framer: Framer<Dialect>,
    unread: Vec<u8>,
    replies: Inbox<Vec<u8>>,
    wakes: Arc<AtomicUsize>,
    due: Instant,
}

struct Wakes(Arc<AtomicUsize>);

impl Wakeup for Wakes {
    fn wake(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Server {
    fn new(limits: Limits) -> Self {
        let (mut config, started, clock) = (Config::default(), Arc::default(), Arc::<Mutex<_>>::default());
        config.limits = limits;
        config.service(StoreService(Handler(Arc::clone(&started))));
        let time = clock.clone();
        Self { endpoint: Endpoint::new(config, 1, move || *time.lock().unwrap()).unwrap(), clock, started }
    }

    fn now(&self) -> Instant {
        *self.clock.lock().unwrap()
    }

    fn wait(&self, time: Duration) {
        *self.clock.lock().unwrap() = self.now() + time;
        self.endpoint.handle_timeout(self.now());
    }

    fn connect(&self, wire: Dialect) -> Peer<'_> {
        let (framer, mut unread, wakes) =
            (Framer { wire, limit: MAX_FRAME, tag: 0 }, Vec::new(), Arc::default());
        let hello = Request::Hello(Hello { client: [1; 16], ..Hello::default() });
        framer.write_preamble(&mut unread.writer()).unwrap();
        framer.write_request(&hello, &mut unread.writer(), |_| Ok(())).unwrap();
        let connection = self.endpoint.accept(None, Wakes(Arc::clone(&wakes)), self.now()).unwrap();
        let replies = Inbox::default();
        let mut peer = Peer { server: self, connection, framer, unread, replies, wakes, due: Instant::ZERO };
        peer.turn(usize::MAX);
        peer.replies = Inbox::default();
        peer
    }

    /// Gives the call's reply if its handler has started.
    fn run(&self, call: Call) -> Option<Later> {
        self.endpoint.run(call, self.now()).0.flush();
        self.started.lock().unwrap().pop()
    }
}

impl Peer<'_> {
    fn write(&mut self, id: u64, retry: u32, len: usize) {
        let wire = self.framer.wire;
        let header = CallHeader::new(id, store_methods::Fetch::INFO.target(wire).unwrap());
        let call = Request::Call(CallHeader { client: Some([1; 16]), retry, ..header });
        let (args, out) = ((&vec![0; len][..],), &mut self.unread.writer());
        self.framer
            .write_request(&call, out, |out| store_methods::Fetch::encode_args(wire, &args, out))
            .unwrap();
    }

    /// Sends `count` calls of `len` bytes, and gives those that are admitted.
    fn offer(&mut self, count: u64, len: usize) -> Vec<Call> {
        (0..count).for_each(|id| self.write(id, 0, len));
        self.turn(0)
    }

    /// Starts `count` small calls.
    fn start(&mut self, count: u64) -> Vec<Later> {
        self.offer(count, 0).into_iter().map(|call| self.server.run(call).unwrap()).collect()
    }

    /// A turn in which the socket takes `room` bytes.
    fn turn(&mut self, mut room: usize) -> Vec<Call> {
        let (now, buffers, mut calls) = (self.server.now(), &mut ReadBuffers::default(), Vec::new());
        loop {
            while let Some(Event::Call(call)) = self.connection.poll_event(now) {
                calls.push(call);
            }
            let buffer = (!self.unread.is_empty()).then(|| self.connection.read_buffer(buffers, now));
            let Some(buffer) = buffer.flatten() else { break };
            let count = self.unread.len().min(buffer.capacity() - buffer.len());
            buffer.extend_from_slice(self.unread.drain(..count).as_slice());
            self.connection.handle_received(count, buffers, now);
        }
        self.connection.transmit(|chunks| {
            let count = self.replies.extend(&chunks[0][..room.min(chunks[0].len())]);
            room -= count;
            Ok::<_, &str>(count)
        });
        self.connection.handle_timeout(now);
        self.due = self.connection.poll_timeout(buffers, now);
        calls
    }

    /// Reads all that the server has sent, and gives how each call ended.
    fn read(&mut self) -> Vec<Result<(), (ErrorKind, Outcome)>> {
        self.turn(usize::MAX);
        while self.due <= self.server.now() {
            self.turn(usize::MAX);
        }
        let mut input = self.replies.input();
        let frames = std::iter::from_fn(|| self.framer.next_frame(&mut input).unwrap());
        let ends = frames.filter_map(|frame| match self.framer.read_response(frame.bytes).unwrap().0 {
            Response::Reply { ended, .. } => Some(ended.map_err(|failure| (failure.kind, failure.outcome))),
            _ => None,
        });
        ends.collect()
    }
}

fn answer(replies: Vec<Later>, len: usize) {
    replies.into_iter().for_each(|reply| reply.send(Ok(vec![0; len])));
}

#[test]
fn a_connection_takes_calls_up_to_its_count_and_its_bytes() {
    let server = Server::new(Limits::default());
    assert_eq!(server.connect(Dialect::Native).offer(10_001, 0).len(), 10_000);
    assert_eq!(server.connect(Dialect::Native).offer(9, MIB).len(), 8);
    for (unsent, has_room) in [(8 * MIB - 4 * KIB, true), (8 * MIB, false)] {
        let mut peer = server.connect(Dialect::Native);
        answer(peer.start(1), unsent);
        assert_eq!(peer.offer(2, 0).len() == 2, has_room);
    }
}

#[test]
fn a_spent_budget_stops_only_those_who_hold_much() {
    let server = Server::new(Limits { server_bytes: MIB, ..Limits::default() });
    let mut peers = [1_000, 20 * KIB, MIB].map(|unsent| {
        let mut peer = server.connect(Dialect::Native);
        answer(peer.start(1), unsent);
        peer
    });
    peers.iter_mut().for_each(|peer| drop(peer.turn(0)));
    assert_eq!(peers.each_mut().map(|peer| peer.offer(2, 0).len() == 2), [true, false, false]);
}

#[test]
fn a_large_deferred_reply_fails_past_the_ceiling_and_a_small_one_does_not() {
    let server = Server::new(Limits { server_bytes: MIB, max_frame: MIB as u32, ..Limits::default() });
    let mut peer = server.connect(Dialect::Native);
    let mut replies = peer.start(12);
    let last = replies.split_off(11);
    answer(replies, 520 * KIB);
    answer(last, KIB);
    let mut expected = [Ok(()); 12];
    expected[10] = Err((ErrorKind::TooLarge, Outcome::Failed));
    assert_eq!(peer.read(), expected);
}

#[test]
fn a_client_that_reads_none_of_many_large_replies_loses_those_past_the_budget() {
    let server = Server::new(Limits { server_bytes: MIB, ..Limits::default() });
    let mut peer = server.connect(Dialect::Native);
    answer(peer.start(70), 64 * KIB);
    let ends = peer.read();
    assert_eq!(ends[..64], [Ok(()); 64]);
    assert_eq!(ends[64..], [Err((ErrorKind::TooLarge, Outcome::Failed)); 6]);
}

#[test]
fn a_call_that_is_held_for_the_budget_while_its_host_sleeps_starts_soon_after_that_is_free() {
    let server = Server::new(Limits { server_bytes: MIB, ..Limits::default() });
    let (mut peer, mut hog) = (server.connect(Dialect::Native), server.connect(Dialect::Native));
    let call = peer.offer(1, 0).remove(0);
    answer(hog.start(1), 2 * MIB);
    assert!(server.run(call).is_none());
    assert_eq!(peer.wakes.load(Relaxed), 1);
    assert!(peer.turn(0).is_empty());
    hog.read();
    assert!(peer.due - server.now() <= Duration::from_millis(20));
    assert!(server.run(peer.turn(0).remove(0)).is_some());
}

/// As from a machine that was suspended in the middle of writing its retry.
#[test]
fn a_retry_that_comes_after_a_long_silence_does_not_run_a_forgotten_call_again() {
    let server = Server::new(Limits::default());
    let mut first = server.connect(Dialect::Hadoop);
    answer(first.start(1), 0);
    let mut second = server.connect(Dialect::Hadoop);
    second.write(0, 1, 0);
    server.wait(Limits::default().retry_cache_time);
    assert_eq!(server.endpoint.monitor().stats().retry_cache_bytes, 0);
    assert!(server.run(second.turn(0).remove(0)).is_none(), "the call ran twice");
    assert!(matches!(second.read()[..], [Err((_, Outcome::Unknown | Outcome::Failed))]));
    second.write(1, 0, 0);
    assert!(server.run(second.turn(0).remove(0)).is_some(), "a first attempt must run");
}
