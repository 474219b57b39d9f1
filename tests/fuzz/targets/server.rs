//! The `Endpoint` on any bytes, and under any order of frames and of its host's steps. Its output is well
//! formed, it answers no call twice, its timers do not spin, and in the end it holds nothing.
#![no_main]

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use arbitrary::Arbitrary;
use rpc_sans_io::body::encode;
use rpc_sans_io::callback::{AsyncTunnelsService, Offers, Tunnel, client_id, tunnels_methods};
use rpc_sans_io::endpoint::{
    CallQueue, Config, Connection, Endpoint, Event, Limits, Placement, ReadBuffers, Task,
};
use rpc_sans_io::method::Method;
use rpc_sans_io::pool::Options;
use rpc_sans_io::wire::{
    CallHeader, Dialect, Extensions, Framer, Hello, Inbox, MAX_FRAME, Once, Request, Response, Writer,
};
use rpc_sans_io::{Feed, Instant, RemoteError, Reply, User, service};
use trunkline_fuzz::{CalcService, Calculator, calc_methods, script, written};

const INCARNATION: u64 = 1;
const CONNECTIONS: usize = 3;

#[service(wires(native, writable))]
trait Board {
    #[deferred]
    #[at_most_once]
    fn take(&self, len: i32) -> Result<Vec<u8>, RemoteError>;
}

#[service]
trait News {
    #[one_way]
    fn note(&self, text: &str);
    fn count(&self, limit: u8) -> impl Iterator<Item = Result<u8, RemoteError>>;
    #[deferred]
    fn follow(&self) -> impl Iterator<Item = Result<Vec<u8>, RemoteError>>;
}

/// Keeps the deferred calls for later steps.
#[derive(Clone, Default)]
struct Handler(Arc<Mutex<Deferred>>);

#[derive(Default)]
struct Deferred {
    replies: Vec<Reply<Vec<u8>, RemoteError>>,
    feeds: Vec<Feed<Vec<u8>, RemoteError>>,
}

impl Board for Handler {
    fn take(&self, _: i32, reply: Reply<Vec<u8>, RemoteError>) {
        self.0.lock().unwrap().replies.push(reply);
    }
}

impl News for Handler {
    fn note(&self, _: &str) {}

    fn count(&self, limit: u8) -> impl Iterator<Item = Result<u8, RemoteError>> {
        (0..limit).map(Ok)
    }

    fn follow(&self, feed: Feed<Vec<u8>, RemoteError>) {
        self.0.lock().unwrap().feeds.push(feed);
    }
}

/// A first `u8` picks a connection.
#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Connect {
        has_window: bool,
    },
    Send(u8, Frame<'a>),
    /// Reads what has been sent, and writes up to 256 times `room` bytes.
    Turn(u8, u8),
    ReadAhead(u8),
    HangUp(u8),
    Drop(u8),
    Shutdown {
        grace_ms: u16,
    },
    /// Runs the next queued call, and polls every task.
    Work,
    Reply {
        is_large: bool,
    },
    Item {
        is_large: bool,
    },
    EndFeed,
    /// Takes the tunnel that is on offer, or drops the one that was taken.
    Dial,
    /// Reads from that tunnel, and writes to it.
    UseTunnel,
    Wait(u16),
}

#[derive(Arbitrary, Debug)]
enum Frame<'a> {
    Call { kind: Kind, id: u8, timeout_ms: Option<u8>, floor: Option<u8>, is_retry: bool },
    Cancel(u8),
    Credit(u8, u32),
    Pack { id: u8, index: u8, is_large: bool },
    End { id: u8, count: u8 },
    Ping,
    Heartbeat(u16),
    Noise(#[arbitrary(with = trunkline_fuzz::short)] &'a [u8]),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Kind {
    Plain,
    Large,
    AtMostOnce,
    Deferred,
    OneWay,
    Stream,
    Feed,
    /// With one of two secrets.
    Offer(bool),
}

/// A connection, and the client at its other end.
struct Socket {
    connection: Connection,
    unread: Vec<u8>,
    has_hung_up: bool,
    replies: Inbox<Vec<u8>>,
    has_preamble: bool,
    /// How many calls with each id have no answer. It is `None` after bytes that may have been any call.
    unanswered: Option<BTreeMap<u64, u32>>,
}

struct Run<'a> {
    framer: Framer<Dialect>,
    endpoint: &'a Endpoint,
    clock: &'a Mutex<Instant>,
    handler: &'a Handler,
    queue: CallQueue,
    tasks: Vec<Task<'a>>,
    sockets: Vec<Socket>,
    buffers: ReadBuffers,
    offers: Offers,
    tunnel: Option<Tunnel>,
}

impl Run<'_> {
    fn now(&self) -> Instant {
        *self.clock.lock().unwrap()
    }

    fn take(&mut self, step: &Step<'_>) -> Option<()> {
        let (now, count) = (self.now(), self.sockets.len());
        let pick = |index: u8| usize::from(index).checked_rem(count);
        let body = |is_large| vec![0; if is_large { 70_000 } else { 3 }];
        match *step {
            Step::Connect { has_window } => {
                let extensions = if has_window { Extensions::ALL } else { Extensions::default() };
                let hello = Request::Hello(Hello { client: client(), extensions, ..Hello::default() });
                let opening = written(|out| {
                    self.framer.write_preamble(out)?;
                    self.framer.write_request(&hello, out, |_| Ok(()))
                });
                self.connect(opening.unwrap())?.unanswered = Some(BTreeMap::new());
            }
            Step::Send(index, ref frame) => self.sockets[pick(index)?].send(&self.framer, frame)?,
            Step::Turn(index, room) => self.turn(pick(index)?, usize::from(room) << 8),
            Step::ReadAhead(index) => {
                let socket = &mut self.sockets[pick(index)?];
                while socket.connection.read_ahead(now) && socket.read(&mut self.buffers, now) {}
            }
            Step::HangUp(index) => self.sockets[pick(index)?].has_hung_up = true,
            Step::Drop(index) => drop(self.sockets.remove(pick(index)?)),
            Step::Shutdown { grace_ms } => {
                let grace = Duration::from_millis(grace_ms.into());
                self.sockets.iter_mut().for_each(|socket| socket.connection.shutdown(grace, now));
            }
            Step::Work => self.work(),
            Step::Reply { is_large } => {
                self.handler.0.lock().unwrap().replies.pop()?.send(Ok(body(is_large)))
            }
            Step::Item { is_large } => {
                self.handler.0.lock().unwrap().feeds.last_mut()?.try_send(body(is_large)).ok()?
            }
            Step::EndFeed => self.handler.0.lock().unwrap().feeds.pop()?.end(Ok(())),
            Step::Dial => {
                let mut route = Options::new(Vec::new());
                self.offers.route(client(), User::default(), &mut route);
                self.tunnel = self.offers.dial(route.servers().next()?);
            }
            Step::UseTunnel => {
                let (tunnel, cx) = (self.tunnel.as_ref()?, &mut Context::from_waker(Waker::noop()));
                let _ = (
                    tunnel.poll_read(cx, &mut Vec::with_capacity(30_000)),
                    tunnel.poll_write(cx, [&[0; 50][..]]),
                );
            }
            Step::Wait(millis) => self.wait(Duration::from_millis(millis.into())),
        }
        Some(())
    }

    fn connect(&mut self, unread: Vec<u8>) -> Option<&mut Socket> {
        let connection = self.endpoint.accept(None, Waker::noop().clone(), self.now()).ok()?;
        let replies = Inbox::default();
        self.sockets.push(Socket {
            connection,
            unread,
            has_hung_up: false,
            replies,
            has_preamble: false,
            unanswered: None,
        });
        self.sockets.last_mut()
    }

    /// Gives a connection turns until it sleeps or closes.
    fn turn(&mut self, index: usize, mut room: usize) {
        let (now, socket) = (self.now(), &mut self.sockets[index]);
        for _ in 0..200 {
            loop {
                match socket.connection.poll_event(now) {
                    Some(Event::Call(call)) if call.placement() == Placement::Pool => self.queue.push(call),
                    Some(Event::Call(call)) => self.tasks.extend(self.endpoint.start(call, now)),
                    Some(Event::Closed { .. }) => return drop(self.sockets.remove(index)),
                    Some(_) => {}
                    None if socket.read(&mut self.buffers, now) => {}
                    None => break,
                }
            }
            if socket.has_hung_up {
                socket.connection.handle_hangup(now);
            }
            socket.connection.transmit(|chunks| {
                let count = socket.replies.extend(&chunks[0][..room.min(chunks[0].len())]);
                room -= count;
                Ok::<_, &str>(count)
            });
            socket.check_replies(&self.framer);
            socket.connection.handle_timeout(now);
            if socket.connection.poll_timeout(&mut self.buffers, now) > now {
                return;
            }
        }
        panic!("a connection spins");
    }

    fn work(&mut self) {
        if let Some(call) = self.queue.pop() {
            let (output, spent) = self.endpoint.run(call, self.now());
            output.flush();
            self.queue.charge(&output, spent, self.now());
        }
        let cx = &mut Context::from_waker(Waker::noop());
        self.tasks.retain_mut(|task| Pin::new(task).poll(cx).is_pending());
    }

    fn wait(&mut self, time: Duration) {
        let now = self.now() + time;
        *self.clock.lock().unwrap() = now;
        self.endpoint.handle_timeout(now);
        assert!(
            self.endpoint.poll_timeout(Waker::noop()).is_none_or(|due| due > now),
            "the timer would spin"
        );
    }

    /// Lets every call end, and checks that nothing is left.
    fn finish(mut self) {
        self.take(&Step::Shutdown { grace_ms: 1_000 });
        self.wait(Duration::from_secs(100));
        (0..self.sockets.len()).rev().for_each(|index| self.turn(index, 0));
        assert!(self.sockets.is_empty(), "a connection has outlived its grace period");
        (0..=self.queue.len()).for_each(|_| self.work());
        assert!(self.tasks.is_empty(), "a stream has outlived its connection");
        *self.handler.0.lock().unwrap() = Deferred::default();
        self.wait(Duration::from_secs(100));
        let stats = self.endpoint.monitor().stats();
        let levels = [
            stats.connections,
            stats.queue_len,
            stats.abandoned_calls,
            stats.bytes_held,
            stats.retry_cache_bytes,
        ];
        assert_eq!(levels, [0; 5], "something is still held");
        (0..=CONNECTIONS).for_each(|_| _ = self.connect(Vec::new()));
        assert_eq!(self.sockets.len(), CONNECTIONS);
    }
}

impl Socket {
    fn send(&mut self, framer: &Framer<Dialect>, frame: &Frame<'_>) -> Option<()> {
        let signal = |request| written(|out| framer.write_request(&request, out, |_| Ok(()))).ok();
        let bytes = match *frame {
            Frame::Call { kind, id, timeout_ms, floor, is_retry } => {
                let id = u64::from(id % 16);
                let adjust = |header: &mut CallHeader<'_>| {
                    header.id = id;
                    header.client = Some(client());
                    header.retry = is_retry.into();
                    header.timeout_ms = timeout_ms.map(|millis| u32::from(millis) * 10);
                    header.once =
                        floor.map(|floor| Once { incarnation: INCARNATION, floor: (floor % 16).into() });
                    header.one_way = matches!(kind, Kind::OneWay);
                    header.credit =
                        if matches!(kind, Kind::Stream | Kind::Feed | Kind::Offer(_)) { 100 } else { 0 };
                    header.has_upload = matches!(kind, Kind::Offer(_));
                };
                let bytes = match kind {
                    Kind::Plain => call::<calc_methods::Add>(framer, &(2, 3), adjust),
                    Kind::Large => call::<calc_methods::Echo>(framer, &(&"x".repeat(40_000),), adjust),
                    Kind::AtMostOnce => call::<calc_methods::Fail>(framer, &("once",), adjust),
                    Kind::Deferred => call::<board_methods::Take>(framer, &(1,), adjust),
                    Kind::OneWay => call::<news_methods::Note>(framer, &("note",), adjust),
                    Kind::Stream => call::<news_methods::Count>(framer, &(20,), adjust),
                    Kind::Feed => call::<news_methods::Follow>(framer, &(), adjust),
                    Kind::Offer(secret) => {
                        call::<tunnels_methods::Offer>(framer, &([secret.into(); 16],), adjust)
                    }
                }?;
                if let Some(unanswered) = self.unanswered.as_mut().filter(|_| !matches!(kind, Kind::OneWay)) {
                    *unanswered.entry(id).or_default() += 1;
                }
                bytes
            }
            Frame::Cancel(id) => signal(Request::Cancel((id % 16).into()))?,
            Frame::Credit(id, total) => {
                signal(Request::Credit { id: (id % 16).into(), total: total.into() })?
            }
            Frame::Pack { id, index, is_large } => {
                let pack = Request::Pack { id: (id % 16).into(), index: (index % 4).into() };
                let item = written(|out| encode(&vec![0u8; if is_large { 70_000 } else { 3 }], out)).ok()?;
                let items = |out: &mut Writer<'_>| {
                    out.put(&(item.len() as u32).to_le_bytes());
                    out.put(&item);
                    Ok(())
                };
                written(|out| framer.write_request(&pack, out, items)).ok()?
            }
            Frame::End { id, count } => {
                signal(Request::End { id: (id % 16).into(), count: (count % 4).into() })?
            }
            Frame::Ping => signal(Request::Ping(client()))?,
            Frame::Heartbeat(millis) => signal(Request::Heartbeat(millis.into()))?,
            Frame::Noise(bytes) => {
                self.unanswered = None;
                bytes.to_vec()
            }
        };
        self.unread.extend(bytes);
        Some(())
    }

    /// Gives whether the connection has been told anything.
    fn read(&mut self, buffers: &mut ReadBuffers, now: Instant) -> bool {
        let is_readable = self.has_hung_up || !self.unread.is_empty();
        let Some(buffer) = is_readable.then(|| self.connection.read_buffer(buffers, now)).flatten() else {
            return false;
        };
        if self.unread.is_empty() {
            self.connection.handle_eof("closed", now);
            return true;
        }
        let count = self.unread.len().min(buffer.capacity() - buffer.len()).min(30_000);
        assert!(count > 0, "there is no room to read into");
        buffer.extend_from_slice(self.unread.drain(..count).as_slice());
        self.connection.handle_received(count, buffers, now);
        true
    }

    fn check_replies(&mut self, framer: &Framer<Dialect>) {
        let (Some(unanswered), mut input) = (&mut self.unanswered, self.replies.input()) else { return };
        self.has_preamble = self.has_preamble || framer.read_server_preamble(&mut input).unwrap();
        while self.has_preamble
            && let Some(frame) = framer.next_frame(&mut input).unwrap()
        {
            let id = match framer.read_response(frame.bytes).unwrap().0 {
                Response::Reply { to, .. } => to.id,
                Response::End { id, .. } => id,
                _ => continue,
            };
            let count = unanswered.entry(id).or_default();
            *count = count.checked_sub(1).expect("a call was answered twice");
        }
    }
}

/// The id of every client. One of the two secrets in offers is the right one.
fn client() -> [u8; 16] {
    client_id(&[1; 16])
}

/// The frame of a call, unless the wire does not have its method.
fn call<M: Method>(
    framer: &Framer<Dialect>,
    args: &M::Args<'_>,
    adjust: impl Fn(&mut CallHeader<'_>),
) -> Option<Vec<u8>> {
    let mut header = CallHeader::new(0, M::INFO.target(framer.wire).ok()?);
    adjust(&mut header);
    written(|out| {
        framer.write_request(&Request::Call(header), out, |out| M::encode_args(framer.wire, args, out))
    })
    .ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (wire, steps) = script::<Step<'_>>(bytes);
    let (handler, clock, mut config) = (Handler::default(), Arc::new(Mutex::default()), Config::default());
    config.limits = Limits {
        max_frame: 100_000,
        connection_calls: 6,
        connection_bytes: 100_000,
        server_bytes: 128 << 10,
        connections: CONNECTIONS,
        retry_cache_bytes: 4_000,
        retry_cache_time: Duration::from_secs(60),
        ..Limits::default()
    };
    config.service(CalcService(Calculator));
    config.service(BoardService(handler.clone()));
    config.service(NewsService(handler.clone()));
    let offers = Offers::default();
    config.async_service(AsyncTunnelsService(offers.clone()));
    let time = clock.clone();
    let endpoint = Endpoint::new(config, INCARNATION, move || *time.lock().unwrap()).unwrap();
    let mut run = Run {
        // An endpoint serves no serial line.
        framer: Framer {
            wire: if wire == Dialect::Hadoop { wire } else { Dialect::Native },
            limit: MAX_FRAME,
            tag: 0,
        },
        endpoint: &endpoint,
        clock: &clock,
        handler: &handler,
        queue: CallQueue::new(&endpoint, 2, bytes.len().is_multiple_of(4)),
        tasks: Vec::new(),
        sockets: Vec::new(),
        buffers: ReadBuffers::default(),
        offers,
        tunnel: None,
    };
    // The input is first what one client sends, and then a script.
    run.connect(bytes.to_vec());
    for step in [Step::Turn(0, 255), Step::Work, Step::Turn(0, 255), Step::Work, Step::Drop(0)] {
        run.take(&step);
    }
    for step in [Step::Connect { has_window: true }].iter().chain(&steps).take(150) {
        run.take(step);
    }
    run.finish();
});
