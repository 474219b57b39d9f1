//! The record of each call, and the checks of what its caller was told against what the servers did.

use std::task::Waker;
use std::time::Duration;

use rpc_sans_io::method::{Method, MethodInfo, MethodKind, Repeat};
use rpc_sans_io::pool::{Answer, Items, Ticket};
use rpc_sans_io::wire::{CallHeader, Dialect};
use rpc_sans_io::{ErrorKind, Instant, Outcome};

use super::World;
use super::services::events_methods::Stream;
use super::services::ledger_methods::Unmarked;
use super::services::{reply_to, stream_len};

#[derive(Debug)]
pub(super) struct Record {
    /// `None` for a wait for delivery.
    info: Option<&'static MethodInfo>,
    pub(super) caller: usize,
    pub(super) ticket: Ticket,
    pub(super) batch: Items,
    items: u32,
    /// How many items of its upload have been sent, while there are more to send. And whether the end has been.
    pub(super) sent: Option<u32>,
    pub(super) has_sent_end: bool,
    pub(super) ended: Option<Result<(), (ErrorKind, Outcome)>>,
    /// The server that last read a copy, and the latest deadline that any copy has stated.
    server: Option<usize>,
    expires: Instant,
    /// How often a handler has started, and how often it has taken effect.
    starts: u32,
    runs: u32,
    /// Whether a deferred or async handler is still at work on it.
    pub(super) is_running: bool,
    /// Whether a server has read a copy after the call had run.
    was_copied: bool,
}

impl Record {
    pub(super) fn new(info: Option<&'static MethodInfo>, caller: usize, ticket: Ticket) -> Self {
        Self {
            info,
            caller,
            ticket,
            batch: Items::default(),
            items: 0,
            sent: info.is_some_and(|info| info.kind.has_upload()).then_some(0),
            has_sent_end: false,
            ended: None,
            server: None,
            expires: Instant::ZERO,
            starts: 0,
            runs: 0,
            is_running: false,
            was_copied: false,
        }
    }

    pub(super) fn kind(&self) -> MethodKind {
        self.info.map_or(MethodKind::Unary, |info| info.kind)
    }

    pub(super) fn take_items(&mut self, wire: Dialect) {
        while let Some(item) = self.batch.pop() {
            assert_eq!(Stream::decode_ok(wire, item.unwrap()).unwrap().0, self.items);
            self.items += 1;
        }
    }

    pub(super) fn end(&mut self, number: usize, wire: Dialect, mut answer: Answer) {
        match (&answer.ended, self.info.map(|info| info.kind)) {
            (Ok(()), Some(MethodKind::Unary | MethodKind::Upload)) => {
                assert!(
                    Unmarked::decode_ok(wire, &mut answer.body) == Ok(reply_to(number)),
                    "another call's reply"
                )
            }
            (Ok(()), Some(MethodKind::Stream | MethodKind::TwoWay)) => {
                assert_eq!(self.items, stream_len(number), "a stream ended quietly")
            }
            _ => {}
        }
        self.ended = Some(answer.ended.map_err(|error| (error.kind(), error.outcome())));
    }
}

impl World {
    /// Notes that a server has read a copy of a call.
    pub(super) fn note_arrival(&mut self, number: usize, server: usize, header: &CallHeader<'_>) {
        let call = &mut self.calls[number];
        let info = call.info.expect("a wait for delivery was sent");
        assert_eq!(info.target(self.wire), Ok(header.target));
        let timeout = header.timeout_ms.map_or(Duration::MAX, |millis| Duration::from_millis(millis.into()));
        call.server = Some(server);
        call.expires = call.expires.max(self.now + timeout);
        call.was_copied |= call.runs > 0;
        if call.runs > 0 && info.repeat == Repeat::AtMostOnce && call.is_running {
            self.note("copies sent while the first ran");
        }
    }

    pub(super) fn note_start(&mut self, number: usize, has_effect: bool) {
        let call = &mut self.calls[number];
        assert!(self.now < call.expires, "an expired call has started: {call:?}");
        call.starts += 1;
        call.runs += u32::from(has_effect);
    }

    pub(super) fn note_upload(&mut self, number: usize, count: u32) {
        let call = &self.calls[number];
        assert!(
            call.has_sent_end && count == stream_len(number),
            "an upload ended quietly, or out of order: {call:?}"
        );
        self.note("whole uploads");
    }

    /// The checks for when all is quiet.
    pub(super) fn audit(&mut self) {
        for pool in self.callers.iter().map(|caller| &caller.pool) {
            assert_eq!((pool.stats().calls, pool.stats().connections, pool.undelivered()), (0, 0, 0));
        }
        (0..self.servers.len()).for_each(|server| self.audit_server(server));
        let calls = std::mem::take(&mut self.calls);
        calls.iter().for_each(|call| self.audit_call(call));
        self.audit_deliveries(&calls);
    }

    fn audit_server(&mut self, server: usize) {
        assert_eq!(self.tasks.count(server), 0, "a handler of server {server} was never woken");
        let host = &self.servers[server];
        let stats = host.endpoint.monitor().stats();
        let levels = [
            stats.connections,
            stats.queue_len,
            stats.abandoned_calls,
            stats.bytes_held,
            stats.retry_cache_bytes,
        ];
        assert_eq!(levels, [0; 5], "server {server} still holds something: {stats:?}");
        assert!(host.was_killed || stats.lost_calls == 0, "server {server} has lost one-way calls");
        let accepted =
            std::iter::from_fn(|| host.endpoint.accept(None, Waker::noop().clone(), self.now).ok());
        let places = Vec::from_iter(accepted.take(host.limits.connections + 1)).len();
        assert_eq!(places, host.limits.connections, "the connection limit of server {server} has changed");
    }

    fn audit_call(&mut self, call: &Record) {
        let ended = call.ended.unwrap_or_else(|| panic!("never ended: {call:?}"));
        let Some(info) = call.info else { return };
        assert!(call.runs <= 1 || info.repeat == Repeat::Idempotent, "ran twice: {call:?}");
        let (verdict, is_true) = match ended {
            Ok(()) => ("succeeded", call.runs > 0 || info.kind == MethodKind::OneWay),
            Err((_, Outcome::NotRun)) => ("not run", call.runs == 0),
            Err((_, Outcome::Failed)) => ("failed", call.starts > 0),
            Err((_, Outcome::Unknown)) => ("unknown", true),
        };
        assert!(is_true, "falsely {verdict}: {call:?}");
        self.note(verdict);
        match (ended, info.kind) {
            (Err((ErrorKind::Cancelled, _)), _) => self.note("cancelled"),
            (Err((ErrorKind::TimedOut, _)), _) if call.server.is_some() && call.starts == 0 => {
                self.note("calls that expired unstarted")
            }
            (Err((ErrorKind::TimedOut, _)), _) => self.note("timed out"),
            (Ok(()), MethodKind::Stream) => self.note("whole streams"),
            (Err(_), MethodKind::Stream) if call.items > 0 => self.note("broken streams"),
            _ if call.runs > 1 => self.note("idempotent repeats"),
            (Ok(()), _) if call.was_copied => self.note("copies answered by a retry cache"),
            _ => {}
        }
    }

    /// A wait for delivery that succeeds vouches for its client's one-way calls since the last one that had a
    /// verdict. Those have run, unless their server was killed, and then it has counted them as lost.
    fn audit_deliveries(&mut self, calls: &[Record]) {
        let mut unvouched = vec![Vec::<&Record>::new(); self.callers.len()];
        let mut lost = vec![0; self.servers.len()];
        for call in calls {
            match (call.info, call.ended.unwrap()) {
                (Some(info), Ok(())) if info.kind == MethodKind::OneWay => unvouched[call.caller].push(call),
                (None, Ok(())) => {
                    for sent in unvouched[call.caller].drain(..) {
                        let server =
                            sent.server.unwrap_or_else(|| panic!("acknowledged, and never read: {sent:?}"));
                        lost[server] += u64::from(sent.runs == 0);
                        self.note("acknowledged one-way calls");
                    }
                }
                (None, Err((ErrorKind::ConnectionLost, _))) => {
                    unvouched[call.caller].clear();
                    self.note("doubted deliveries");
                }
                _ => {}
            }
        }
        for (server, lost) in self.servers.iter().zip(lost) {
            assert!(
                lost <= server.endpoint.monitor().stats().lost_calls,
                "an acknowledged one-way call was lost"
            );
        }
    }
}
