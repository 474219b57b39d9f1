//! Whether, where and when a failed call is sent again.

use alloc::boxed::Box;
use core::time::Duration;

use rpc_proto::method::Repeat;
use rpc_proto::wire::Dialect;
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::balance::InFlight;
use super::{Request, Settings};
use crate::Instant;
use crate::transport::Address;

/// The first wait and the longest, in milliseconds. Each wait is twice the last, give or take a half.
const CONNECT_BACKOFF: (u64, u64) = (50, 1_000);
const FAILOVER_BACKOFF: (u64, u64) = (250, 5_000);
const RETRY_BACKOFF: (u64, u64) = (20, 2_000);

/// What has become of a call's attempts so far.
#[derive(Default)]
pub(super) struct Attempts {
    /// The place in its list of the server that is being tried.
    pub(super) server: usize,
    /// When it was queued for that server.
    pub(super) placed_at: Instant,
    pub(super) in_flight: Option<InFlight>,
    /// Whether the call is a balancer's own, which nobody waits for. It has one attempt.
    pub(super) is_probe: bool,
    pub(super) sent: u32,
    /// Rounds of the list are counted in failed connections and failovers.
    connects: u32,
    failovers: u32,
    retries: u32,
    /// How often it has been refused as `ChangedTypes`.
    pub(super) refusals: u8,
    /// The first server whose release could not take the call.
    first_unfit: Option<u32>,
    /// Whether an attempt may have run. No later one can make the call "not run".
    pub(super) may_have_run: bool,
    pub(super) memory: Option<Memory>,
    telling: Option<Box<RpcError>>,
}

/// The retry cache that would remember an at-most-once call.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    /// The one server that has it, on the native wire.
    pub(super) incarnation: Option<u64>,
    /// That of the client's credentials. Others may name another user, whose calls the cache keeps apart.
    pub(super) generation: u32,
    /// When it is no longer safe to count on.
    pub(super) until: Instant,
}

pub(super) struct Retry {
    pub(super) moves_on: bool,
    pub(super) delay: Duration,
}

impl Attempts {
    /// None yet. The first goes to this place in the list of servers.
    #[inline]
    pub(super) fn at(server: usize) -> Self {
        Self { server, ..Self::default() }
    }

    /// Decides on the next attempt after `error`, or gives the error that ends the call. `jitter` is
    /// between 0.5 and 1.5.
    pub(super) fn judge(
        &mut self,
        error: RpcError,
        request: &Request,
        settings: &Settings,
        now: Instant,
        jitter: f32,
    ) -> Result<Retry, RpcError> {
        use ErrorKind::*;
        let is_passing =
            matches!(error.kind(), Unreachable | ConnectionLost | Closing | Standby | Retriable | Busy);
        self.may_have_run |= error.outcome() == Outcome::Unknown;
        if !is_passing
            || self.is_probe
            || error.outcome() == Outcome::Failed
            || !self.may_repeat(request.repeat(), now)
            || self.may_have_run && request.options.servers.list.len() > 1 && request.steers_one_daemon()
        {
            return Err(self.conclude(error));
        }
        let options = &request.options;
        let servers = if self.is_pinned() { 1 } else { options.servers.list.len() as u32 };
        let wait = |(first, longest): (u64, u64), count: u32, round: u32| match count % round {
            0 if count > 0 => {
                Duration::from_millis((first << (count / round - 1).min(16)).min(longest)).mul_f32(jitter)
            }
            _ => Duration::ZERO,
        };
        let (allowed, moves_on, delay) = match error.kind() {
            Unreachable => {
                self.connects = self.connects.saturating_add(1);
                let allowed = self.connects / servers <= settings.connect_retries;
                (allowed, true, wait(CONNECT_BACKOFF, self.connects, servers))
            }
            Standby => {
                // The others may be out of reach only because one is taking over.
                (self.failovers, self.connects) = (self.failovers + 1, 0);
                let allowed = servers > 1 && self.failovers <= settings.max_failovers;
                (allowed, true, wait(FAILOVER_BACKOFF, self.failovers, servers))
            }
            _ if options.ids.is_some() && self.sent > 0 && !outlasts_failover(request, &error) => {
                (false, false, Duration::ZERO)
            }
            kind => {
                (self.retries, self.connects) = (self.retries.saturating_add(1), 0);
                let moves_on = matches!(kind, ConnectionLost | Closing);
                let delay = wait(RETRY_BACKOFF, self.retries - u32::from(moves_on), 1);
                (self.retries <= settings.max_retries, moves_on, delay)
            }
        };
        let telling = self
            .telling
            .take()
            .filter(|earlier| rank(earlier) > rank(&error))
            .map_or(error, |earlier| *earlier);
        if !allowed && !options.waits {
            return Err(self.conclude(telling));
        }
        self.telling = Some(Box::new(telling));
        Ok(Retry { moves_on: moves_on && servers > 1, delay })
    }

    /// Whether a call that this server's release cannot take goes to the next server. During an upgrade the one
    /// that refused may be a standby of another release. The call goes round the list once.
    pub(super) fn tries_another_release(&mut self, error: &RpcError, settings: &Settings) -> bool {
        let (server, kind) = (self.server as u32, error.kind());
        let goes_on = matches!(kind, ErrorKind::ChangedTypes | ErrorKind::UnknownMethod)
            && error.outcome() == Outcome::NotRun
            && settings.wire == Dialect::Native
            && !(self.is_probe || self.may_have_run)
            && self.first_unfit != Some(server)
            && self.failovers < settings.max_failovers;
        if goes_on {
            self.first_unfit.get_or_insert(server);
            self.failovers += 1;
            self.telling = Some(Box::new(error.clone()));
        }
        goes_on
    }

    /// The error of a call whose time ran out while it was `doing` something with `server`, or resting.
    pub(super) fn timed_out(&mut self, outcome: Outcome, doing: &str, server: Option<&Address>) -> RpcError {
        let error = RpcError::new(ErrorKind::TimedOut, outcome);
        // Earlier attempts are not to blame for one that was sent.
        let error = match (self.telling.take().filter(|_| outcome == Outcome::NotRun), server) {
            (Some(earlier), _) => error.because(format_args!("{}: {}", earlier.kind(), earlier.detail())),
            (None, Some(server)) => error.because(format_args!("{doing} {server}")),
            (None, None) => error,
        };
        self.conclude(error)
    }

    /// Whether the call may go only to the server that may have run it.
    pub(super) fn is_pinned(&self) -> bool {
        self.may_have_run && self.memory.is_some_and(|memory| memory.incarnation.is_some())
    }

    pub(super) fn may_repeat(&self, repeat: Repeat, now: Instant) -> bool {
        !self.may_have_run
            || repeat == Repeat::Idempotent
            || self.memory.is_some_and(|memory| now < memory.until)
    }

    pub(super) fn conclude(&self, error: RpcError) -> RpcError {
        match error.outcome() {
            Outcome::NotRun if self.may_have_run => error.with_outcome(Outcome::Unknown),
            _ => error,
        }
    }
}

/// Whether a proxy sends a call again although its caller owns the ids. A caller retries when it loses its own
/// connection, but takes an error from the proxy as final, so the proxy must do that for its upstream connection.
fn outlasts_failover(request: &Request, error: &RpcError) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Closing)
        && request.options.ids_use.as_ref().is_some_and(|ids| ids.is_forwarded)
        && request.hadoop_method().is_some()
}

/// A server's own words tell more than a lost connection, and that more than one that was never made.
fn rank(error: &RpcError) -> u8 {
    match error.kind() {
        ErrorKind::Unreachable => 0,
        ErrorKind::ConnectionLost | ErrorKind::Closing => 1,
        ErrorKind::Standby => 2,
        _ => 3,
    }
}
