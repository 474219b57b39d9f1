//! The client's end of one connection: a table of calls, matched to their replies by id.

mod input;
mod line;
mod liveness;
#[cfg(feature = "alloc")]
mod upload;

use core::time::Duration;

#[cfg(feature = "embedded-io")]
pub(crate) use liveness::LINE_INTERVAL;
use liveness::Liveness;
#[cfg(feature = "alloc")]
pub(crate) use liveness::{DEAD_AFTER, PING_INTERVAL};
use rpc_proto::body::CodecError;
use rpc_proto::method::{Method, MethodInfo, MethodKind};
use rpc_proto::wire::{
    Buffer, CallHeader, ClientId, Dialect, Extensions, Framer, Hello, MAX_FRAME, Request, Welcome, Window,
    Wire, Writer, hadoop,
};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use crate::Instant;
use crate::stream::RecvHalf;
use crate::table::{Storage, Table};

/// How long a call may take unless its caller says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The client machine for one connection on the wire `W`. It keeps a `T` of yours with each call.
///
/// Every call that starts ends exactly once: in an [`Event::Ended`], or by [`cancel`](Self::cancel).
/// Frames go to the buffer that you pass, whole or not at all, and you send them.
pub struct Client<W, T, S: Storage> {
    framer: Framer<W>,
    id: ClientId,
    next_call: u64,
    calls: Table<Call<T>, S>,
    /// Whether the server's preamble has come.
    opened: bool,
    welcome: Option<Welcome>,
    extensions: Extensions,
    liveness: Liveness,
    /// Why every call in the table ends, and how far the table has been emptied.
    failure: Option<(RpcError, usize)>,
    /// On a line: whether a hello must go before the next call.
    owes_hello: bool,
    /// On a line: the highest id that was sent under this tag.
    highest_sent: u64,
    /// On a line: how many calls went under this tag with no higher id than an earlier one.
    out_of_order: u32,
    late_replies: u64,
}

struct Call<T> {
    waiter: T,
    stream: Option<RecvHalf>,
    /// On a line, its frame's length.
    len: u32,
}

/// Something that happened to a call or to the connection.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a, T> {
    /// A call or a stream has ended and left the table. `Method::decode_reply` makes a call's result.
    Ended {
        /// What was given with the call.
        waiter: T,
        /// How it ended.
        ended: Result<(), RpcError>,
        /// The reply's body.
        body: &'a mut [u8],
        /// The server's state id.
        state_id: Option<i64>,
    },
    /// The server has started this waiter's stream. On a line it may say so more than once.
    Opened(T),
    /// A stream's next item. Once it is consumed, [`grant`](Client::grant) its `item_cost`.
    Item {
        /// What was given with the call.
        waiter: T,
        /// The item, for `Method::decode_reply`.
        body: &'a mut [u8],
    },
    /// Several items, for `wire::unpack`. Only a stream that [`send`](Client::send) has started with
    /// `wire::PACK_CREDIT` or more gets these.
    Pack {
        /// What was given with the call.
        waiter: T,
        /// The items.
        body: &'a mut [u8],
    },
    /// An upload may send until its items have cost `total`.
    Credit {
        /// What was given with the call.
        waiter: T,
        /// All the credit given so far.
        total: u64,
    },
    /// The handler reads no more of this waiter's upload. The call goes on.
    Stopped(T),
    /// A native server has accepted the hello.
    Welcome(Welcome),
    /// What a server with that extension lets the client have open from now on.
    Window(Window),
    /// The server will finish the calls that it has, and wants no more.
    GoAway,
}

impl<W: Wire, T: Copy, S: Storage> Client<W, T, S> {
    /// A machine for a new connection. `id` must be random, or at least new with each start of the program.
    pub fn new(wire: W, id: ClientId) -> Self {
        let tag =
            id.iter().fold(0x811c_9dc5u32, |tag, &byte| (tag ^ u32::from(byte)).wrapping_mul(0x100_0193));
        Self {
            framer: Framer {
                wire,
                limit: MAX_FRAME,
                tag: if wire.dialect() == Dialect::Line { tag } else { 0 },
            },
            id,
            next_call: 1,
            calls: Table::new(),
            opened: wire.dialect() == Dialect::Line,
            welcome: None,
            extensions: Extensions(0),
            liveness: Liveness::new(wire.dialect()),
            failure: None,
            owes_hello: wire.dialect() == Dialect::Line,
            highest_sent: 0,
            out_of_order: 0,
            late_replies: 0,
        }
    }

    /// Sets the longest frame that is sent or taken: 128 MiB by default.
    pub fn with_max_frame(mut self, bytes: u32) -> Self {
        self.framer.limit = bytes;
        self
    }

    /// Sets the silence after which a waiting client pings (3 s), and after which a native server is taken
    /// for dead (10 s). A line is pinged four times a second, and its silence ends only streams.
    pub fn with_ping(mut self, interval: Duration, dead_after: Duration) -> Self {
        self.liveness.configure(self.dialect(), interval, dead_after);
        self
    }

    /// Sets the next call's id. A client that reconnects under the same client id must carry it over.
    pub fn with_next_id(self, next_call: u64) -> Self {
        Self { next_call: next_call.max(1), ..self }
    }

    /// Writes what a connection opens with. Calls may follow at once. The machine fills in `hello.client`.
    pub fn open(&mut self, hello: Hello<'_>, out: &mut impl Buffer) -> Result<(), RpcError> {
        let (hello, out) = (Request::Hello(Hello { client: self.id, ..hello }), &mut out.writer());
        self.framer.write_preamble(out)?;
        self.framer.write_request(&hello, out, |_| Ok(()))?;
        self.owes_hello = false;
        Ok(())
    }

    /// Starts a call of `M`, and gives its id. A one-way call leaves nothing in the table. A stream starts
    /// with credit for one item. After an error nothing was written.
    #[inline]
    pub fn call<M: Method>(
        &mut self,
        args: &M::Args<'_>,
        now: Instant,
        timeout: Duration,
        waiter: T,
        out: &mut impl Buffer,
    ) -> Result<u64, RpcError> {
        let wire = self.framer.wire;
        self.call_with(M::INFO, now, now + timeout, waiter, out, |out| M::encode_args(wire, args, out))
            .map_err(|error| error.in_method(M::INFO))
    }

    /// [`call`](Self::call) without the method's type, so that firmware has one copy of it.
    #[inline]
    pub(crate) fn call_with(
        &mut self,
        info: &MethodInfo,
        now: Instant,
        deadline: Instant,
        waiter: T,
        out: &mut impl Buffer,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<u64, RpcError> {
        let mut header = CallHeader::new(self.take_id(), info.target(self.framer.wire)?);
        header.one_way = info.kind == MethodKind::OneWay;
        header.has_upload = cfg!(feature = "alloc") && info.kind.has_upload();
        header.credit = info.kind.returns_items().into();
        if self.dialect() == Dialect::Native && info.kind == MethodKind::Unary {
            header.timeout_ms = deadline.millis_from(now);
        }
        self.send(header, now, deadline, waiter, out, body).map(|()| header.id)
    }

    /// Starts a call with a header and a body of your own. It is a stream if the header gives credit.
    #[inline]
    pub fn send(
        &mut self,
        mut header: CallHeader<'_>,
        now: Instant,
        deadline: Instant,
        waiter: T,
        out: &mut impl Buffer,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), RpcError> {
        if let Some((error, _)) = &self.failure {
            return Err(error.clone().with_outcome(Outcome::NotRun));
        }
        if cfg!(feature = "alloc") && header.has_upload && !self.extensions.contains(Extensions::UPLOADS) {
            let cause = "the server takes no uploads: it is a device, or of release 0.1";
            return Err(RpcError::new(ErrorKind::UnknownMethod, Outcome::NotRun).because(cause));
        }
        if self.calls.get_mut(header.id).is_some() {
            return Err(RpcError::new(ErrorKind::Busy, Outcome::NotRun).because("the call's id is in use"));
        }
        if !header.one_way && !self.calls.reserve() {
            return Err(RpcError::new(ErrorKind::Full, Outcome::NotRun));
        }
        if self.owes_hello {
            self.open(Hello::default(), out)?;
        }
        header.client = Some(self.id);
        self.mark_order(&mut header);
        let limit = self.max_frame();
        let (start, mut end) = (out.len(), 0);
        Framer { limit, ..self.framer }.write_request(&Request::Call(header), &mut out.writer(), |out| {
            body(out).map(|()| end = out.position())
        })?;
        if !header.one_way {
            if self.calls.len() == 0 {
                self.liveness.start(now);
            }
            let stream = (header.credit > 0).then(|| RecvHalf::new(header.credit));
            self.calls.insert(header.id, deadline, Call { waiter, stream, len: line::frame_len(start, end) });
        }
        Ok(())
    }

    /// Ends a call that nobody waits for any longer, and tells a native server if `out` has room.
    pub fn cancel(&mut self, id: u64, out: &mut impl Buffer) -> Option<T> {
        let call = self.calls.remove(id)?;
        self.signal(Request::Cancel(id), out);
        Some(call.waiter)
    }

    /// Lets a stream send `credit` more. After an error, call it again with none once `out` has room.
    pub fn grant(&mut self, id: u64, credit: u64, out: &mut impl Buffer) -> Result<(), RpcError> {
        let Some(Call { stream: Some(stream), .. }) = self.calls.get_mut(id) else { return Ok(()) };
        stream.grant(credit);
        let request = Request::Credit { id, total: stream.credit() };
        Ok(self.framer.write_request(&request, &mut out.writer(), |_| Ok(()))?)
    }

    /// Moves a call's deadline, as for a stream that has opened.
    pub fn set_deadline(&mut self, id: u64, deadline: Instant) {
        self.calls.set_timer(id, deadline);
    }

    /// Tells the machine that the connection has ended. Its calls then come out of
    /// [`handle_timeout`](Self::handle_timeout), with this error.
    pub fn handle_close(&mut self, error: RpcError) {
        self.failure.get_or_insert((error, 0));
    }

    /// Gives the next call that has run out of time or lost its connection, and writes a ping if one is
    /// due. Call it until it gives `None`.
    pub fn handle_timeout(&mut self, now: Instant, out: &mut impl Buffer) -> Option<Event<'static, T>> {
        if self.failure.is_none() && self.calls.len() > 0 {
            if let Some((_, id)) = self.calls.next_timer().filter(|&(due, _)| due <= now) {
                let error = self.expiry_of(id);
                return Some(Event::failed(self.cancel(id, out)?, error));
            }
            if let Some(event) = self.check_liveness(now, out) {
                return Some(event);
            }
        }
        self.drain()
    }

    /// When [`handle_timeout`](Self::handle_timeout) next has work. An idle machine has none.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Instant> {
        match self.calls.len() {
            0 => None,
            _ if self.failure.is_some() => Some(Instant::ZERO),
            _ => self.calls.next_due().min(self.liveness.due()).finite(),
        }
    }

    /// Why the connection has ended, if it has. Close it, and take a new machine for the next one.
    pub fn error(&self) -> Option<&RpcError> {
        self.failure.as_ref().map(|(error, _)| error)
    }

    /// How many calls wait for a reply.
    pub fn in_flight(&self) -> usize {
        self.calls.len()
    }

    /// Gives back most of the table's memory after a burst of calls.
    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) fn shrink_if_sparse(&mut self) {
        self.calls.shrink_if_sparse();
    }

    /// How many replies came for calls that had ended, and were dropped.
    pub fn late_replies(&self) -> u64 {
        self.late_replies
    }

    /// What the server has said of itself.
    pub fn welcome(&self) -> Option<Welcome> {
        self.welcome
    }

    /// Which of the extensions in the hello the server has too. It has none until its welcome has come.
    pub fn extensions(&self) -> Extensions {
        self.extensions
    }

    /// Promises a server with windows to be heard again within `interval`. Zero withdraws the promise.
    pub fn heartbeat(&self, interval: Duration, out: &mut impl Buffer) {
        self.signal(Request::Heartbeat(interval.as_millis().try_into().unwrap_or(0)), out);
    }

    #[inline]
    fn dialect(&self) -> Dialect {
        self.framer.wire.dialect()
    }

    /// The longest frame that may be sent.
    #[inline]
    pub(crate) fn max_frame(&self) -> u32 {
        self.welcome.map_or(self.framer.limit, |welcome| welcome.max_frame.min(self.framer.limit))
    }

    /// An id never repeats under one client id, or a retry cache would answer for another call.
    #[inline]
    fn take_id(&mut self) -> u64 {
        let last = if self.dialect() == Dialect::Hadoop { hadoop::MAX_CALL_ID } else { u64::MAX - 1 };
        loop {
            if self.next_call > last {
                self.id = (u128::from_be_bytes(self.id).wrapping_add(1)).to_be_bytes();
                self.next_call = 1;
            }
            self.next_call += 1;
            if self.calls.get_mut(self.next_call - 1).is_none() {
                return self.next_call - 1;
            }
        }
    }

    /// Writes a frame that may be left out when `out` is full.
    fn signal(&self, request: Request<'_>, out: &mut impl Buffer) {
        let _ = self.framer.write_request(&request, &mut out.writer(), |_| Ok(()));
    }

    /// Ends one more call of a failed connection. A line then goes on, under a new tag.
    #[inline]
    fn drain(&mut self) -> Option<Event<'static, T>> {
        let (error, cursor) = self.failure.as_mut()?;
        let call = self.calls.next_from(cursor).and_then(|id| self.calls.remove(id));
        let event = call.map(|call| Event::failed(call.waiter, error.clone()));
        if self.owes_hello && self.calls.len() == 0 {
            self.failure = None;
        }
        event
    }
}

impl<T> Event<'_, T> {
    fn failed(waiter: T, error: RpcError) -> Self {
        Self::Ended { waiter, ended: Err(error), body: &mut [], state_id: None }
    }
}
