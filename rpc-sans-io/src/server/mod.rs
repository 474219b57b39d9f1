//! The server's end of one connection: the opening, and then calls out of frames.

mod call;
mod line;
#[cfg(feature = "alloc")]
mod pack;
mod route;
mod stream;

pub use call::{Call, Replier};
#[cfg(feature = "alloc")]
pub use pack::Packer;
pub use route::{Route, route};
use rpc_proto::ErrorKind;
use rpc_proto::wire::hadoop::{self, Opening};
use rpc_proto::wire::{
    Buffer, CallHeader, ClientId, Dialect, Extensions, Failure, Framer, Hello, Inbox, Input, MAX_FRAME,
    PREAMBLE_LEN, ReplyTo, Request, Response, Target, Welcome, Window, Wire,
};
pub use stream::Producer;

/// The longest frame before a hello has been accepted.
const MAX_OPENING_FRAME: u32 = 64 << 10;

/// The server machine for one connection on the wire `W`.
///
/// It holds nothing for a call: answer each through its [`Call`], at once or later and in any order. It
/// writes only short frames of its own, and leaves them out if the buffer is full.
#[derive(Debug)]
pub struct Server<W> {
    framer: Framer<W>,
    welcome: Welcome,
    phase: Phase,
    /// Those that it offers, and after the hello those that the client has too.
    extensions: Extensions,
    /// What the client's last heartbeat has promised, in milliseconds.
    heartbeat: u32,
    client: Option<ClientId>,
    repeats: line::Repeats,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Preamble,
    /// A Hadoop client has announced SASL, and will be told that there is none.
    Sasl,
    Hello,
    /// The hello is with the caller, who may still refuse it.
    Greeted,
    Open,
    Closed(ErrorKind),
}

/// What a client has sent.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a, W> {
    /// The client says who it is. It is accepted unless you [`close`](Server::close) before the next
    /// input. On a line it starts a new link, so drop the old one's streams and unanswered calls.
    Hello(Hello<'a>),
    /// A call.
    Call(Call<'a, W>),
    /// Nobody waits for the call with this id any longer.
    Cancel(u64),
    /// A stream may send until it has used `total`. On a line, answer with [`Replier::open`], or fail the
    /// call if there is no such stream.
    Credit {
        /// The stream's call.
        id: u64,
        /// All the credit given so far.
        total: u64,
    },
    /// Items of an upload, for `wire::unpack`. Only a server that offers [`Extensions::UPLOADS`] gets these.
    Pack {
        /// The upload's call.
        id: u64,
        /// How many items came before.
        index: u64,
        /// The items.
        body: &'a mut [u8],
    },
    /// An upload is complete.
    End {
        /// The upload's call.
        id: u64,
        /// How many items it had.
        count: u64,
    },
}

impl Server<Dialect> {
    /// A machine for the wire that a connection's first bytes ask for, once enough of them have come.
    pub fn for_opening(received: &[u8], incarnation: u64) -> Option<Self> {
        let wire = Framer::<Dialect>::dialect_of(received.get(..PREAMBLE_LEN)?);
        Some(Self::new(wire.unwrap_or(Dialect::Native), incarnation))
    }
}

impl<W: Wire> Server<W> {
    /// A machine for a new connection. `incarnation` is a number that is new each time the server starts.
    #[inline]
    pub fn new(wire: W, incarnation: u64) -> Self {
        Self {
            framer: Framer { wire, limit: MAX_FRAME, tag: 0 },
            welcome: Welcome { incarnation, retention_ms: 0, max_frame: MAX_FRAME },
            phase: if wire.dialect() == Dialect::Line { Phase::Hello } else { Phase::Preamble },
            extensions: Extensions(0),
            heartbeat: 0,
            client: None,
            repeats: line::Repeats::default(),
        }
    }

    /// Sets the longest frame that is taken or sent, and that native clients are told: 128 MiB by default.
    #[inline]
    pub fn with_max_frame(mut self, bytes: u32) -> Self {
        (self.framer.limit, self.welcome.max_frame) = (bytes, bytes);
        self
    }

    /// Tells native clients that a retry cache remembers at-most-once calls for this long.
    pub fn with_retention(mut self, retention: core::time::Duration) -> Self {
        self.welcome.retention_ms = retention.as_millis().try_into().unwrap_or(u32::MAX);
        self
    }

    /// Offers these extensions to native clients. It offers none by default.
    pub fn with_extensions(self, extensions: Extensions) -> Self {
        Self { extensions, ..self }
    }

    /// Consumes frames up to the next event. After an error, send what `out` holds and close the
    /// connection. On a line there are no errors.
    #[inline]
    pub fn handle_input<'a>(
        &mut self,
        inbox: &'a mut Inbox<impl Buffer>,
        out: &mut impl Buffer,
    ) -> Result<Option<Event<'a, W>>, Failure<'static>> {
        let input = &mut inbox.input();
        loop {
            if self.phase != Phase::Open && !self.open(input, out)? {
                return Ok(None);
            }
            let limit = if self.phase == Phase::Open { u32::MAX } else { MAX_OPENING_FRAME };
            let step = match (Framer { limit: limit.min(self.framer.limit), ..self.framer }).next_frame(input)
            {
                Ok(None) => return Ok(None),
                Ok(Some(frame)) if self.on_line() => Ok(self.handle_line_frame(frame, out)),
                Ok(Some(frame)) => self.handle_frame(frame.bytes, out),
                Err(failure) => Err(Response::Fatal { to: None, failure }),
            };
            match step {
                Ok(None) => {}
                Ok(event) => return Ok(event),
                Err(fatal) => return Err(self.end(fatal, out)),
            }
        }
    }

    /// Writes why the connection ends. The failure's outcome is that of the calls that have no answer yet.
    pub fn close(&mut self, failure: Failure<'_>, out: &mut impl Buffer) {
        if !matches!(self.phase, Phase::Preamble | Phase::Closed(_)) {
            // Java's refusal of a connection context names that frame.
            let refuses_context = self.phase == Phase::Greeted && self.wire().dialect() == Dialect::Hadoop;
            self.signal(
                &Response::Fatal { to: refuses_context.then_some(hadoop::CONTEXT_FRAME), failure },
                out,
            );
        }
        self.phase = Phase::Closed(failure.kind);
    }

    /// Tells a native client to send its next calls elsewhere.
    pub fn go_away(&self, out: &mut impl Buffer) {
        if self.is_open() {
            self.signal(&Response::GoAway, out);
        }
    }

    /// Shows a native client that the server lives, while its pings cannot be read.
    pub fn pong(&self, out: &mut impl Buffer) {
        if self.is_open() {
            self.signal(&Response::Pong, out);
        }
    }

    /// Tells a client with that extension its window.
    pub fn window(&self, window: Window, out: &mut impl Buffer) {
        if self.is_open() {
            self.signal(&Response::Window(window), out);
        }
    }

    /// The time within which the client has promised to be heard again, if it has.
    pub fn heartbeat(&self) -> Option<core::time::Duration> {
        (self.heartbeat > 0).then(|| core::time::Duration::from_millis(self.heartbeat.into()))
    }

    /// Whether the `unread` bytes of a connection start with what may be a call.
    #[inline]
    pub fn is_call_next(&self, unread: &[u8]) -> bool {
        self.is_open() && self.framer.is_call_next(unread)
    }

    /// Whether a hello has been accepted, and the connection has not ended since.
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// What answers the call with this id on the native wire, for a [`Credit`](Event::Credit).
    pub fn replier(&self, id: u64) -> Replier<W> {
        Replier::new(self.framer, ReplyTo { id, ..Default::default() }, false)
    }

    /// The connection's wire.
    pub fn wire(&self) -> W {
        self.framer.wire
    }

    #[inline(always)]
    fn on_line(&self) -> bool {
        self.framer.wire.dialect() == Dialect::Line
    }

    /// Takes the step of the opening that needs no frame. Gives whether frames may be read.
    fn open(&mut self, input: &mut Input<'_>, out: &mut impl Buffer) -> Result<bool, Failure<'static>> {
        match self.phase {
            Phase::Greeted => {
                let framer = Framer { limit: MAX_FRAME, ..self.framer };
                let _ = framer.write_response(&Response::Welcome(self.welcome), &mut out.writer(), |out| {
                    self.extensions.write(out);
                    Ok(())
                });
                self.phase = Phase::Open;
            }
            _ if self.on_line() => {}
            Phase::Closed(kind) => return Err(Failure::not_run(kind, "the connection has ended")),
            Phase::Preamble => {
                let Some(&mut preamble) = input.take(PREAMBLE_LEN).and_then(|bytes| bytes.first_chunk_mut())
                else {
                    return Ok(false);
                };
                self.read_preamble(preamble, out)
                    .inspect_err(|failure| self.phase = Phase::Closed(failure.kind))?;
            }
            Phase::Sasl | Phase::Hello | Phase::Open => {}
        }
        Ok(true)
    }

    fn read_preamble(
        &mut self,
        preamble: [u8; PREAMBLE_LEN],
        out: &mut impl Buffer,
    ) -> Result<(), Failure<'static>> {
        self.phase = Phase::Hello;
        if self.framer.wire.dialect() == Dialect::Hadoop {
            if Opening::read(preamble, &mut out.writer())? == Opening::Sasl {
                self.phase = Phase::Sasl;
            }
            return Ok(());
        }
        // Whatever the client is, this tells it what it has reached.
        self.framer.write_preamble(&mut out.writer()).map_err(|error| error.in_request())?;
        match Framer::<W>::dialect_of(&preamble)? {
            Dialect::Native => Ok(()),
            _ => Err(Failure::not_run(ErrorKind::WrongPeer, "the client does not speak the native wire")),
        }
    }

    /// An error is the FATAL that answers the frame.
    #[inline]
    fn handle_frame<'a>(
        &mut self,
        frame: &'a mut [u8],
        out: &mut impl Buffer,
    ) -> Result<Option<Event<'a, W>>, Response<'static>> {
        let (request, body_len) = self.framer.read_request(frame)?;
        let out_of_turn = |to, message| Response::Fatal {
            to,
            failure: Failure { kind: ErrorKind::BadRequest, ..Failure::garbage(message) },
        };
        let takes_uploads = self.is_open() && self.extensions.contains(Extensions::UPLOADS);
        match (request, self.phase) {
            (Request::Call(CallHeader { has_upload: true, .. }), _) if !takes_uploads => {
                return Err(out_of_turn(None, "an upload came that the welcome had not allowed"));
            }
            (Request::Call(header), Phase::Open) => {
                // A header that borrows nothing need not be read again once the body is split off.
                if let (Target::Key(key), []) = (header.target, header.metadata.0) {
                    let CallHeader { id, retry, timeout_ms, one_way, has_upload, credit, once, .. } = header;
                    let (client, bare) = (self.client, CallHeader::new(id, Target::Key(key)));
                    let header =
                        CallHeader { client, retry, timeout_ms, one_way, has_upload, credit, once, ..bare };
                    let start = frame.len() - body_len;
                    return Ok(Some(Event::Call(Call::new(self.framer, header, &mut frame[start..]))));
                }
            }
            (Request::Hello(hello), Phase::Hello) => {
                self.client = Some(hello.client);
                self.extensions.0 &= hello.extensions.0;
                self.phase = Phase::Greeted;
            }
            (Request::Cancel(id), Phase::Open) => return Ok(Some(Event::Cancel(id))),
            (Request::Credit { id, total }, Phase::Open) => return Ok(Some(Event::Credit { id, total })),
            (Request::Pack { id, index }, _) if takes_uploads => {
                let start = frame.len() - body_len;
                return Ok(Some(Event::Pack { id, index, body: &mut frame[start..] }));
            }
            (Request::End { id, count }, _) if takes_uploads => return Ok(Some(Event::End { id, count })),
            (Request::Ping(_), _) => {
                self.pong(out);
                return Ok(None);
            }
            (Request::Heartbeat(millis), _) => {
                self.heartbeat = millis;
                return Ok(None);
            }
            (Request::Pack { .. } | Request::End { .. } | Request::Unknown, _) => return Ok(None),
            (Request::Sasl, Phase::Sasl) if self.framer.wire.dialect() == Dialect::Hadoop => {
                let _ = hadoop::write_sasl_response(Ok(()), &mut out.writer(), |out| {
                    out.put(&hadoop::SASL_SUCCESS)
                });
                self.phase = Phase::Hello;
                return Ok(None);
            }
            (Request::Call(header), _) => {
                let to = ReplyTo { client: None, ..header.reply_to() };
                return Err(out_of_turn(Some(to), "a call came before the connection's hello or context"));
            }
            _ => return Err(out_of_turn(None, "a frame of the connection's opening came out of turn")),
        }
        let (head, body) = frame.split_at_mut(frame.len() - body_len);
        Ok(match self.framer.read_request(head)?.0 {
            Request::Call(mut header) => {
                if self.framer.wire.dialect() != Dialect::Hadoop {
                    header.client = self.client;
                }
                Some(Event::Call(Call::new(self.framer, header, body)))
            }
            Request::Hello(hello) => Some(Event::Hello(hello)),
            _ => None,
        })
    }

    #[cold]
    fn end(&mut self, fatal: Response<'static>, out: &mut impl Buffer) -> Failure<'static> {
        self.signal(&fatal, out);
        let failure = match fatal {
            Response::Fatal { failure, .. } => failure,
            _ => Failure::garbage(""),
        };
        self.phase = Phase::Closed(failure.kind);
        failure
    }

    #[inline(always)]
    fn signal(&self, response: &Response<'_>, out: &mut impl Buffer) {
        let framer = Framer { limit: MAX_FRAME, ..self.framer };
        let _ = framer.write_response(response, &mut out.writer(), |_| Ok(()));
    }
}
