//! Clients, and the checks of what they were promised.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Poll, Wake};
use std::time::Duration;

use rpc_sans_io::method::{Method, MethodInfo, MethodKind, Repeat};
use rpc_sans_io::pool::{Action, Answer, Items, Options, Pool, Request, Settings, Ticket};
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{ErrorKind, Outcome};

use super::feed_methods::{OneWay, Stream};
use super::ledger_methods::{AtMostOnce, Idempotent, Unmarked};
use super::network::Socket;
use super::{CLIENTS, RETENTION, SERVERS, World, stream_len};

pub(super) struct Caller {
    pub(super) pool: Pool<Socket>,
    options: Options,
    /// The connections whose sockets the pool has dropped.
    pub(super) closing: Sender<usize>,
    closed: Receiver<usize>,
    /// The calls whose wakers it has woken.
    waking: Sender<usize>,
    woken: Receiver<usize>,
}

impl Caller {
    pub(super) fn new(wire: Dialect, random: &mut fastrand::Rng) -> Self {
        let mut settings = Settings::default();
        settings.wire = wire;
        settings.shared_retry_cache = (wire == Dialect::Hadoop && random.bool()).then_some(RETENTION);
        if random.bool() {
            let second = Duration::from_secs(1);
            (settings.ping_interval, settings.dead_after) = (second / 4, second);
            (settings.idle_timeout, settings.connect_timeout) = (second / 5, second);
        }
        // A server's port is its number.
        let address = |port| match port {
            0 => Address::Name { host: "first".into(), port },
            _ => Address::Ip(([192, 0, 2, 1], port).into()),
        };
        let mut servers = Vec::from_iter((0..SERVERS as u16).map(address));
        random.shuffle(&mut servers);
        servers.truncate(random.usize(1..=SERVERS));
        let ((closing, closed), (waking, woken)) = (channel(), channel());
        let pool = Pool::new(settings, random.u128(..).to_le_bytes());
        Self { pool, options: Options::new(servers), closing, closed, waking, woken }
    }
}

#[derive(Debug)]
pub(super) struct Record {
    pub(super) info: &'static MethodInfo,
    pub(super) runs: u32,
    caller: usize,
    ticket: Ticket,
    batch: Items,
    items: u32,
    ended: Option<Result<(), (ErrorKind, Outcome)>>,
}

struct Notice(Sender<usize>, usize);

impl Wake for Notice {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(self.1);
    }
}

impl World {
    pub(super) fn start_call(&mut self) {
        match self.random.u8(..if self.wire == Dialect::Native { 8 } else { 6 }) {
            0 | 1 => self.start::<Unmarked>(),
            2 | 3 => self.start::<Idempotent>(),
            4 | 5 => self.start::<AtMostOnce>(),
            6 => self.start::<OneWay>(),
            _ => self.start::<Stream>(),
        }
    }

    fn start<M: for<'a> Method<Args<'a> = (i32, &'a [u8])>>(&mut self) {
        let (number, caller) = (self.calls.len(), self.random.usize(..CLIENTS));
        let (longest, padding) = match self.random.u8(..100) {
            0 => (15_000, 140_000),
            1..4 => (15_000, 20_000),
            4..14 => (50, 0),
            _ => (15_000, 5),
        };
        let timeout = self.up_to(longest);
        let mut options = self.callers[caller].options.clone();
        (options.timeout, options.waits) = (Some(timeout), self.one_in(20));
        let request = Request::new::<M>(self.wire, &(number as i32, &vec![0; padding]), Arc::new(options));
        let ticket = self.callers[caller].pool.start(request.unwrap(), self.now);
        let batch = Items::default();
        self.calls.push(Record { info: M::INFO, runs: 0, caller, ticket, batch, items: 0, ended: None });
        self.collect(number);
        self.after(timeout + Duration::from_nanos(1), move |world| {
            // A stream's consumer may be slow, but every other call has been woken by now.
            if M::INFO.kind == MethodKind::Stream {
                world.collect(number);
            }
            assert!(world.calls[number].ended.is_some(), "past its deadline: {:?}", world.calls[number]);
        });
        if self.one_in(20) {
            let patience = self.up_to(60);
            self.after(patience, move |world| world.cancel(number));
        }
    }

    /// Does all that an adapter does after any step.
    pub(super) fn turn(&mut self, caller: usize) {
        self.callers[caller].pool.handle_timeout(self.now);
        loop {
            let Caller { pool, closed, woken, .. } = &mut self.callers[caller];
            pool.take_wakers().into_iter().for_each(|waker| waker.wake());
            if let Some(action) = pool.poll_action() {
                self.act(caller, action);
            } else if let Some(link) = pool.poll_unsent() {
                self.transmit(caller, link);
            } else if let Ok(id) = closed.try_recv() {
                self.hang_up(id);
            } else if let Ok(number) = woken.try_recv() {
                if self.calls[number].info.kind == MethodKind::Stream {
                    let delay = self.delay() * 10;
                    self.after(delay, move |world| world.collect(number));
                } else {
                    self.collect(number);
                }
            } else {
                return;
            }
        }
    }

    fn act(&mut self, caller: usize, action: Action) {
        match action {
            Action::Connect { link, address } => {
                self.dial(caller, link, address.socket_addr().unwrap().port().into())
            }
            Action::Resolve { link, port, .. } => {
                let addresses = [1, 2].map(|last| ([192, 0, 2, last], port).into());
                let found = if self.one_in(10) { Err("no such name") } else { Ok(addresses.into()) };
                let delay = self.delay();
                self.after(delay, move |world| {
                    world.callers[caller].pool.handle_resolved(link, found, world.now)
                });
            }
        }
    }

    /// Takes what a call has ready, and asks to be woken for the rest.
    fn collect(&mut self, number: usize) {
        let call = &mut self.calls[number];
        let Caller { pool, waking, .. } = &mut self.callers[call.caller];
        while call.ended.is_none() {
            match pool.poll_items(call.ticket, &mut call.batch) {
                Poll::Ready(Some(answer)) => call.end(number, self.wire, answer),
                Poll::Ready(None) => {
                    while let Some(item) = call.batch.pop() {
                        assert_eq!(Stream::decode_ok(self.wire, item).unwrap().0, call.items);
                        call.items += 1;
                    }
                }
                Poll::Pending => {
                    *pool.waker_of(call.ticket).unwrap() =
                        Some(Arc::new(Notice(waking.clone(), number)).into());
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

    /// Compares what each caller was told with what the servers did.
    pub(super) fn audit(&mut self) {
        for stats in self.callers.iter().map(|caller| caller.pool.stats()) {
            assert_eq!((stats.calls, stats.connections), (0, 0));
        }
        for call in std::mem::take(&mut self.calls) {
            assert!(call.runs <= 1 || call.info.repeat == Repeat::Idempotent, "ran twice: {call:?}");
            let ended = call.ended.unwrap();
            let (verdict, is_true) = match ended {
                Ok(()) => ("succeeded", call.runs > 0 || call.info.kind == MethodKind::OneWay),
                Err((_, Outcome::NotRun)) => ("not run", call.runs == 0),
                Err((_, Outcome::Failed)) => ("failed", call.runs > 0),
                Err((_, Outcome::Unknown)) => ("unknown", true),
            };
            assert!(is_true, "falsely {verdict}: {call:?}");
            self.note(verdict);
            match (ended, call.info.kind) {
                (Err((ErrorKind::Cancelled, _)), _) => self.note("cancelled"),
                (Err((ErrorKind::TimedOut, _)), _) => self.note("timed out"),
                (Ok(()), MethodKind::Stream) => self.note("whole streams"),
                (Err(_), MethodKind::Stream) if call.items > 0 => self.note("broken streams"),
                _ if call.runs > 1 => self.note("idempotent repeats"),
                _ => {}
            }
        }
    }
}

impl Record {
    fn end(&mut self, number: usize, wire: Dialect, mut answer: Answer) {
        match (&answer.ended, self.info.kind) {
            (Ok(()), MethodKind::Unary) => {
                assert_eq!(Unmarked::decode_ok(wire, &mut answer.body), Ok(!(number as i32)))
            }
            (Ok(()), MethodKind::Stream) => {
                assert_eq!(self.items, stream_len(number), "a stream ended quietly")
            }
            _ => {}
        }
        self.ended = Some(answer.ended.map_err(|error| (error.kind(), error.outcome())));
    }
}
