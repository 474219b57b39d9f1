//! A client machine and a server machine, the bytes between them, and a clock that jumps.

use std::collections::BTreeMap;
use std::time::Duration;

use rpc_sans_io::client::{self, Client};
use rpc_sans_io::method::Method;
use rpc_sans_io::serve::Responder;
use rpc_sans_io::server::{self, Replier, Server};
use rpc_sans_io::wire::{Buffer, Dialect, Failure, Hello, Inbox};
use rpc_sans_io::{
    Error, ErrorKind, Fixed, Growable, Instant, Outcome, RemoteError, RpcError, Storage, service,
};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
/// How many calls a fixed table holds.
pub(crate) const SLOTS: usize = 16;

#[service(wires(native, writable))]
pub(crate) trait Calc {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    /// The pair's server keeps it until the test answers it.
    fn hold(&self, value: i32) -> Result<i32, RemoteError>;
}

pub(crate) struct Calculator;

impl Calc for Calculator {
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError> {
        a.checked_add(b).ok_or_else(|| RemoteError::new("the sum overflows"))
    }

    fn hold(&self, value: i32) -> Result<i32, RemoteError> {
        Ok(value)
    }
}

/// The storage of a pair's table and buffers.
pub(crate) trait Kit {
    type Table: Storage;
    type Bytes: Buffer + Default;
}

impl Kit for Growable {
    type Table = Self;
    type Bytes = Vec<u8>;
}

impl Kit for Fixed<SLOTS> {
    type Table = Self;
    type Bytes = heapless::Vec<u8, 4096>;
}

/// One direction of the connection.
#[derive(Default)]
pub(crate) struct Way<B> {
    pub(crate) sent: B,
    pub(crate) inbox: Inbox<B>,
}

impl<B: Buffer + Default> Way<B> {
    /// Delivers up to `limit` bytes, and gives how many.
    pub(crate) fn deliver(&mut self, limit: usize) -> usize {
        let count = self.inbox.extend(&self.sent[..limit.min(self.sent.len())]);
        let sent = std::mem::take(&mut self.sent);
        self.sent.writer().put(&sent[count..]);
        count
    }
}

/// A call of `hold` that the server has.
pub(crate) struct Held {
    pub(crate) id: u64,
    pub(crate) timeout_ms: Option<u32>,
    replier: Replier<Dialect>,
}

pub(crate) struct Pair<K: Kit> {
    pub(crate) wire: Dialect,
    /// How many bytes arrive at a time.
    pub(crate) piece: usize,
    pub(crate) now: Instant,
    pub(crate) client: Client<Dialect, i32, K::Table>,
    pub(crate) server: Server<Dialect>,
    pub(crate) up: Way<K::Bytes>,
    pub(crate) down: Way<K::Bytes>,
    /// By their values.
    pub(crate) held: BTreeMap<i32, Held>,
    pub(crate) cancels: Vec<u64>,
    pub(crate) server_failure: Option<Failure<'static>>,
    /// By their waiters.
    pub(crate) ended: BTreeMap<i32, Result<i32, Error>>,
}

impl<K: Kit> Pair<K> {
    pub(crate) fn new(wire: Dialect, piece: usize) -> Self {
        let mut pair = Self {
            wire,
            piece,
            now: Instant::ZERO,
            client: Client::new(wire, [0; 16]),
            server: Server::new(wire, 1),
            up: Way::default(),
            down: Way::default(),
            held: BTreeMap::new(),
            cancels: Vec::new(),
            server_failure: None,
            ended: BTreeMap::new(),
        };
        pair.connect(Client::new(wire, *b"the first client"));
        pair
    }

    /// Starts a new connection, or on a line restarts the host alone.
    pub(crate) fn connect(&mut self, client: Client<Dialect, i32, K::Table>) {
        (self.client, self.up) = (client, Way::default());
        if self.wire != Dialect::Line {
            (self.server, self.down) = (Server::new(self.wire, 1), Way::default());
        }
        let hello = Hello { user: Some("alice"), protocol: Some("Calc"), ..Hello::default() };
        self.client.open(hello, &mut self.up.sent).unwrap();
    }

    pub(crate) fn call<M: Method>(
        &mut self,
        waiter: i32,
        args: M::Args<'_>,
        timeout: Duration,
    ) -> Result<u64, RpcError> {
        self.client.call::<M>(&args, self.now, timeout, waiter, &mut self.up.sent)
    }

    /// Calls `hold` with a value that is also the waiter.
    pub(crate) fn hold(&mut self, value: i32, timeout: Duration) -> Result<u64, RpcError> {
        self.call::<calc_methods::Hold>(value, (value,), timeout)
    }

    pub(crate) fn answer(&mut self, value: i32) {
        let held = self.held.remove(&value).expect("the server does not have the call");
        held.replier.responder(&mut self.down.sent).finish::<calc_methods::Hold>(&Ok(value));
    }

    /// Moves bytes until none are left.
    pub(crate) fn exchange(&mut self) {
        while self.feed_server(self.piece) + self.feed_client(self.piece) > 0 {}
    }

    pub(crate) fn feed_server(&mut self, limit: usize) -> usize {
        let count = self.up.deliver(limit);
        while self.server_failure.is_none() {
            match self.server.handle_input(&mut self.up.inbox, &mut self.down.sent) {
                Ok(Some(server::Event::Call(call))) => {
                    if calc_methods::Hold::INFO.target(self.wire) == Ok(call.header.target)
                        && let Ok((value,)) = calc_methods::Hold::decode_args(self.wire, call.body)
                    {
                        let (id, timeout_ms) = (call.header.id, call.header.timeout_ms);
                        self.held.insert(value, Held { id, timeout_ms, replier: call.replier() });
                    } else {
                        call.serve(&CalcService(Calculator), &mut self.down.sent);
                    }
                }
                Ok(Some(server::Event::Cancel(id))) => self.cancels.push(id),
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(failure) => self.server_failure = Some(failure),
            }
        }
        count
    }

    pub(crate) fn feed_client(&mut self, limit: usize) -> usize {
        let count = self.down.deliver(limit);
        while count > 0
            && let Some(event) = self.client.handle_input(self.now, &mut self.down.inbox, &mut self.up.sent)
        {
            record(&mut self.ended, self.wire, event);
        }
        count
    }

    pub(crate) fn run_timers(&mut self) {
        while let Some(event) = self.client.handle_timeout(self.now, &mut self.up.sent) {
            record(&mut self.ended, self.wire, event);
        }
    }

    /// Lets time pass, stopping wherever the client asks to.
    pub(crate) fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        self.exchange();
        while let Some(due) = self.client.poll_timeout().filter(|&due| due <= end) {
            self.now = self.now.max(due);
            self.run_timers();
            self.exchange();
        }
        self.now = end;
    }

    pub(crate) fn cut(&mut self) {
        self.client.handle_close(RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown));
    }

    /// Takes the error of a call that has failed.
    #[track_caller]
    pub(crate) fn failure(&mut self, waiter: i32) -> (ErrorKind, Outcome) {
        let error = self.ended.remove(&waiter).expect("the call has not ended").unwrap_err();
        (error.kind(), error.outcome())
    }
}

fn record(ended: &mut BTreeMap<i32, Result<i32, Error>>, wire: Dialect, event: client::Event<'_, i32>) {
    if let client::Event::Ended { waiter, ended: how, body, .. } = event {
        let result = calc_methods::Hold::decode_reply(wire, how, body);
        assert!(ended.insert(waiter, result).is_none(), "call {waiter} ended twice");
    }
}

/// Tests that each get a fresh pair for both wires, both storages, and bytes that come whole or in pieces.
macro_rules! scenarios {
    ($(fn $name:ident($pair:ident) $body:block)*) => {$(
        #[test]
        fn $name() {
            use rpc_sans_io::wire::Dialect;
            use $crate::pair::{Kit, Pair, SLOTS};

            fn scenario<K: Kit>($pair: &mut Pair<K>) $body

            for wire in [Dialect::Native, Dialect::Hadoop] {
                for piece in [usize::MAX, 1, 7] {
                    println!("{wire:?}, in pieces of {piece}");
                    scenario(&mut Pair::<rpc_sans_io::Fixed<SLOTS>>::new(wire, piece));
                    scenario(&mut Pair::<rpc_sans_io::Growable>::new(wire, piece));
                }
            }
        }
    )*};
}
pub(crate) use scenarios;
