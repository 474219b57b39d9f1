//! The client's logic, written once as async code. Over a blocking port none of its futures ever waits.
//!
//! All that must outlive a dropped future is in [`Session`], and the next call tidies up after it.

use core::time::Duration;

use embedded_io::ErrorKind as IoError;
use rpc_proto::body::CodecError;
use rpc_proto::method::{Method, MethodInfo, MethodKind};
use rpc_proto::proxy::CallResult;
use rpc_proto::wire::{Inbox, Line, Writer, item_cost};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{CHUNK, Outbox, max_frame};
use crate::client::{Client, DEFAULT_TIMEOUT, Event, LINE_INTERVAL};
use crate::{Fixed, Instant};

/// A UART reports noise and overruns as errors. So many in a row mean that the port itself has failed.
const MAX_READ_ERRORS: u8 = 16;
/// No sleep is so long that a timer could overflow on it.
const MAX_PATIENCE: u32 = 60_000;
/// How often a call is sent to a server that is busy.
const MAX_BUSY: u8 = 3;

/// A port and a clock. Each operation waits at most `patience` milliseconds, and gives `None` if it did nothing.
pub(super) trait Io {
    fn millis(&mut self) -> u32;
    async fn read(&mut self, bytes: &mut [u8], patience: u32) -> Option<Result<usize, IoError>>;
    async fn write(&mut self, bytes: &[u8], patience: u32) -> Option<Result<usize, IoError>>;
    async fn flush(&mut self, patience: u32) -> Option<Result<(), IoError>>;
}

pub(super) struct Session<I, const BUFFER: usize> {
    pub(super) io: I,
    pub(super) timeout: Duration,
    machine: Client<Line, (), Fixed<1>>,
    inbox: Inbox<heapless::Vec<u8, BUFFER>>,
    out: Outbox<BUFFER>,
    /// The clock's last reading, widened so that it does not wrap.
    millis: u64,
    /// The id of the last call.
    call: u64,
    /// The credit that the stream's last item used.
    owed: u64,
    /// When a stream's line counts as dead, if the last wait for a frame was dropped.
    dead_at: Option<Instant>,
}

/// Writes a call's arguments. With this and [`Decode`], a method adds little more than its codecs to the flash.
type Encode<'a> = &'a dyn Fn(&mut Writer<'_>) -> Result<(), CodecError>;
/// Takes a result, an item or the handler's error.
type Decode<'a> = &'a mut dyn FnMut(Result<(), RpcError>, &mut [u8]);

impl<I: Io, const BUFFER: usize> Session<I, BUFFER> {
    pub(super) fn new(io: I, nonce: u64) -> Self {
        Self {
            io,
            timeout: DEFAULT_TIMEOUT,
            machine: Client::new(Line, u128::from(nonce).to_le_bytes())
                .with_max_frame(const { max_frame(BUFFER) })
                .with_ping(Duration::ZERO, Duration::MAX),
            inbox: Inbox::new(heapless::Vec::new()),
            out: Outbox::new(),
            millis: 0,
            call: 0,
            owed: 0,
            dead_at: None,
        }
    }

    pub(super) async fn unary<M: Method>(&mut self, args: M::Args<'_>) -> CallResult<M> {
        // Only a stream can end with no value.
        let result = self.call::<M>(args).await?;
        result.unwrap_or(Err(RpcError::new(ErrorKind::Protocol, Outcome::Unknown).into()))
    }

    pub(super) async fn one_way<M: Method>(&mut self, args: M::Args<'_>) -> Result<(), RpcError> {
        self.call::<M>(args).await.map(drop)
    }

    /// Makes a call of any kind. For a stream, it gives an item if that came before word of the opening.
    pub(super) async fn call<M: Method>(
        &mut self,
        args: M::Args<'_>,
    ) -> Result<Option<CallResult<M>>, RpcError> {
        let mut result = None;
        let decode: Decode<'_> = &mut |ended, body| result = Some(M::decode_reply(Line, ended, body));
        let ended = self.exchange(M::INFO, &|out| M::encode_args(Line, &args, out), decode).await;
        ended.map(|()| result).map_err(|error| error.in_method(M::INFO))
    }

    /// A stream's next item. `item` starts as what [`call`](Self::call) gave.
    pub(super) async fn next_item<M: Method>(
        &mut self,
        item: &mut Option<CallResult<M>>,
    ) -> Option<CallResult<M>> {
        while item.is_none() && self.machine.in_flight() > 0 {
            let decode: Decode<'_> = &mut |ended, body| *item = Some(M::decode_reply(Line, ended, body));
            if let Err(error) = self.pull(decode).await {
                return Some(Err(error.in_method(M::INFO).into()));
            }
        }
        if let Some(Err(_)) = item {
            self.abandon();
        }
        item.take()
    }

    /// Waits for a stream's next frame. Only this gives credit, so an item comes only while the port is read.
    async fn pull(&mut self, decode: Decode<'_>) -> Result<(), RpcError> {
        // The server answers the credit that each ping repeats, so only a dead line is silent for so long.
        // The silence adds up over dropped waits. Between them nobody pinged, so that time does not count.
        let (last_run, now) = (Instant::from_millis(self.millis), self.now());
        let deadline = self.dead_at.map_or(now + self.timeout, |at| at + (now - (last_run + LINE_INTERVAL)));
        self.dead_at = Some(deadline);
        self.machine.set_deadline(self.call, deadline);
        if self.owed > 0 {
            // If this does not fit, the next ping carries it.
            let _ = self.machine.grant(self.call, core::mem::take(&mut self.owed), &mut self.out.frames);
        }
        let waited = self.wait(MethodKind::Stream, deadline, decode).await;
        self.dead_at = None;
        waited
    }

    /// Ends the call or stream that is under way, if there is one. Its unsent frames are never sent.
    pub(super) fn abandon(&mut self) {
        if self.machine.in_flight() > 0 {
            self.out.clear();
            self.machine.cancel(self.call, &mut self.out.frames);
        }
        (self.owed, self.dead_at) = (0, None);
    }

    /// Abandons a stream, and tells the server now.
    pub(super) async fn close(&mut self) -> Result<(), RpcError> {
        self.abandon();
        let deadline = self.now() + self.timeout;
        self.send(deadline).await
    }

    /// Sends a call until the server takes it, and waits for its first answer.
    async fn exchange(
        &mut self,
        info: &MethodInfo,
        encode: Encode<'_>,
        decode: Decode<'_>,
    ) -> Result<(), RpcError> {
        let deadline = self.now() + self.timeout;
        let mut busy = 0;
        loop {
            self.start(info, encode, deadline).await?;
            if info.kind == MethodKind::OneWay {
                return Ok(());
            }
            let Err(error) = self.wait(info.kind, deadline, decode).await else { return Ok(()) };
            busy += u8::from(error.kind() == ErrorKind::Busy);
            let may_pass = matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Busy);
            if error.outcome() != Outcome::NotRun || !may_pass || busy == MAX_BUSY {
                return Err(error);
            }
        }
    }

    /// Enters a call in the table and sends it.
    async fn start(
        &mut self,
        info: &MethodInfo,
        encode: Encode<'_>,
        deadline: Instant,
    ) -> Result<(), RpcError> {
        self.call = loop {
            self.catch_up(deadline).await.map_err(|error| error.with_outcome(Outcome::NotRun))?;
            let now = self.now();
            match self.machine.call_with(info, now, deadline, (), &mut self.out.frames, encode) {
                // A hello has taken some of the room.
                Err(error) if error.kind() == ErrorKind::Full && !self.out.frames.is_empty() => {}
                started => break started?,
            }
        };
        self.send(deadline).await
    }

    /// Sends what earlier calls left behind, and takes in what came since, which may be a reset.
    async fn catch_up(&mut self, deadline: Instant) -> Result<(), RpcError> {
        self.abandon();
        // An endless talker must not hold the call up.
        for _ in 0..BUFFER {
            let now = self.now();
            while self.machine.handle_input(now, &mut self.inbox, &mut self.out.frames).is_some() {}
            if !matches!(self.receive(0).await, Some(Ok(1..))) {
                break;
            }
        }
        if self.timeout.is_zero() || self.now() > deadline {
            return Err(RpcError::new(ErrorKind::TimedOut, Outcome::NotRun));
        }
        self.send(deadline).await
    }

    /// Runs the machine until it has something for the call.
    async fn wait(
        &mut self,
        kind: MethodKind,
        deadline: Instant,
        decode: Decode<'_>,
    ) -> Result<(), RpcError> {
        loop {
            let (now, out) = (self.now(), &mut self.out.frames);
            let event = self.machine.handle_input(now, &mut self.inbox, out);
            match event.or_else(|| self.machine.handle_timeout(now, out)) {
                Some(Event::Opened(())) => {}
                Some(Event::Item { body, .. }) => {
                    self.owed += item_cost(body.len());
                    decode(Ok(()), body);
                }
                Some(Event::Ended { ended, body, .. }) => match ended {
                    Ok(()) if kind == MethodKind::Stream => {}
                    Err(error) if error.kind() != ErrorKind::Application => return Err(error),
                    ended => decode(ended, body),
                },
                Some(_) => continue,
                None => match self.transfer(deadline).await {
                    Ok(()) => continue,
                    Err(error) => {
                        self.abandon();
                        return Err(error.with_outcome(Outcome::Unknown));
                    }
                },
            }
            return Ok(());
        }
    }

    /// Sends what the machine wrote, and waits for bytes until its next timer.
    async fn transfer(&mut self, deadline: Instant) -> Result<(), RpcError> {
        self.send(deadline).await?;
        let patience = self.patience(self.machine.poll_timeout().unwrap_or(deadline));
        let mut errors = 0;
        loop {
            match self.receive(if errors == 0 { patience } else { 0 }).await {
                None | Some(Ok(1..)) => return Ok(()),
                Some(Ok(0)) => return Err(lost("the port has reached its end")),
                Some(Err(error)) if errors == MAX_READ_ERRORS => return Err(lost(error)),
                Some(Err(_)) => errors += 1,
            }
        }
    }

    async fn receive(&mut self, patience: u32) -> Option<Result<usize, IoError>> {
        let mut chunk = [0; CHUNK];
        let read = self.io.read(&mut chunk[..self.inbox.room().min(CHUNK)], patience).await?;
        Some(read.map(|len| self.inbox.extend(chunk.get(..len).unwrap_or_default())))
    }

    /// Writes and flushes the outbox. After an error the rest is dropped: the zero that starts the next
    /// frame ends the half that was sent.
    async fn send(&mut self, deadline: Instant) -> Result<(), RpcError> {
        while !self.out.frames.is_empty() {
            let patience = self.patience(deadline);
            let step = match self.out.unsent() {
                Some(bytes) => {
                    self.io.write(bytes, patience).await.map(|len| len.map(|len| self.out.sent += len))
                }
                None => self.io.flush(patience).await.map(|flushed| flushed.map(|()| self.out.clear())),
            };
            let error = match step {
                Some(Err(error)) => lost(error),
                _ if patience == 0 && !self.out.frames.is_empty() => {
                    RpcError::new(ErrorKind::TimedOut, Outcome::Unknown)
                        .because("the port takes no more bytes")
                }
                _ => continue,
            };
            // Only the last zero may be missing from a frame that runs.
            let is_cut = self.out.unsent().is_some_and(|rest| rest.len() > 1);
            self.abandon();
            self.out.clear();
            return Err(if is_cut { error.with_outcome(Outcome::NotRun) } else { error });
        }
        Ok(())
    }

    fn patience(&mut self, until: Instant) -> u32 {
        until.millis_from(self.now()).map_or(MAX_PATIENCE, |millis| millis.min(MAX_PATIENCE))
    }

    fn now(&mut self) -> Instant {
        self.millis += u64::from(self.io.millis().wrapping_sub(self.millis as u32));
        Instant::from_millis(self.millis)
    }
}

fn lost(cause: impl core::fmt::Display) -> RpcError {
    RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown).because(cause)
}
