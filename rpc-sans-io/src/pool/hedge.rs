//! The time limit of one attempt, by which a call gets past a server that is frozen.
//!
//! The limit is on the connection's silence, not on the call: a native server that answers a ping is merely
//! slow. Past it, a call that is still queued moves to the next server. One that was sent and is idempotent
//! is *hedged*: a copy goes to another server while the first attempt stays open, and the first answer counts.
//!
//! Hadoop's servers answer no pings, so a slow one looks frozen. Two rules keep that from multiplying the
//! load. No server ever has two copies of a call. And of the calls on one connection only one is hedged, until
//! its copy has been answered first.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use rpc_proto::Outcome;
use rpc_proto::method::Repeat;

use super::call::{Call, State};
use super::{Answer, LinkId, Pool, Settings, Ticket};
use crate::Instant;

/// The shortest limit that a short timeout implies.
const LEAST_LIMIT: Duration = Duration::from_millis(250);
/// How often a call asks whether the one that is hedged on its connection has been answered.
const RECHECK: Duration = Duration::from_millis(100);

/// A call's place in a chain of copies.
#[derive(Default)]
pub(super) struct Hedge {
    /// The call that this one is a copy of.
    original: Option<Ticket>,
    copy: Option<Ticket>,
    /// The places in the list of the servers that have the calls before it in the chain.
    pub(super) occupied: Vec<usize>,
}

/// What a link knows of its server's silence. Any bytes from the server reset it.
#[derive(Default)]
pub(super) struct Silence {
    since: Instant,
    pinged_at: Option<Instant>,
    /// The one call that is hedged.
    hedged: Option<Ticket>,
    /// Whether another server has answered a copy meanwhile. All its calls may then be hedged.
    is_frozen: bool,
}

impl Silence {
    #[inline]
    pub(super) fn since(now: Instant) -> Self {
        Self { since: now, ..Self::default() }
    }
}

impl Call {
    /// How long its server may be silent.
    #[inline]
    pub(super) fn attempt_limit(&self, settings: &Settings) -> Duration {
        let timeout = self.request.options.timeout.unwrap_or(settings.timeout);
        settings.attempt_timeout.min((timeout / 3).max(LEAST_LIMIT))
    }

    /// Whether two servers may have it at once. An at-most-once call may not, even with a shared retry cache:
    /// HDFS Routers pass each copy on under ids of their own, so a merely slow call would run twice.
    fn may_hedge(&self) -> bool {
        let occupied = self.hedge.as_ref().map_or(0, |hedge| hedge.occupied.len());
        self.request.repeat() == Repeat::Idempotent
            && occupied + 1 < self.request.options.servers.list.len()
            && self.hedge.as_ref().is_none_or(|hedge| hedge.copy.is_none())
            && !self.request.acts_on_a_standby()
    }

    /// A copy for the next server that has none.
    fn copy(&self, ticket: Ticket) -> Self {
        let mut occupied = self.hedge.as_ref().map_or(Vec::new(), |hedge| hedge.occupied.clone());
        occupied.push(self.attempts.server);
        let mut copy =
            Self::new(self.request.clone(), self.client, self.id, self.deadline, self.attempts.server);
        copy.hedge = Some(Box::new(Hedge { original: Some(ticket), copy: None, occupied }));
        copy.attempts.server = copy.next_server();
        copy.attempts.sent = self.attempts.sent;
        copy.attempts.may_have_run = true;
        copy
    }
}

impl<X> Pool<X> {
    /// Judges the attempt of a call that is on the link `id`, and sets its timer for the next look.
    pub(super) fn check_attempt(&mut self, ticket: Ticket, id: LinkId) {
        let hedged = self.links.get_mut(id.0).and_then(|link| link.silence.hedged);
        let is_another_hedged = hedged.is_some_and(|other| self.copy_of(other).is_some());
        let (Some(call), Some(link)) = (self.calls.get_mut(ticket.0), self.links.get_mut(id.0)) else {
            return;
        };
        let is_queued = call.is_queued_on(id);
        if !call.has_choice() || !is_queued && !call.may_hedge() {
            return;
        }
        // The second half counts from the ping, so that a client that was not run does not blame the server.
        let half = (call.attempt_limit(&self.settings) / 2).max(Duration::from_millis(1));
        let ping_at = link.silence.since.max(call.attempts.placed_at) + half;
        let due = match link.silence.pinged_at {
            _ if link.silence.is_frozen => self.now,
            _ if self.now < ping_at => ping_at,
            Some(pinged_at) => pinged_at + half,
            None => {
                link.silence.pinged_at = Some(self.now);
                link.machine.ping(link.pipe.frames());
                link.mark_unsent(&mut self.unsent);
                self.now + half
            }
        };
        let must_wait = !is_queued && is_another_hedged && !link.silence.is_frozen;
        if self.now < due || must_wait {
            let due = call.deadline.min(if self.now < due { due } else { self.now + RECHECK });
            self.calls.set_timer(ticket.0, due);
        } else if is_queued {
            self.hop(ticket);
        } else {
            link.silence.hedged = Some(ticket);
            let copy = call.copy(ticket);
            call.attempts.may_have_run = true;
            let copy = self.insert(copy);
            self.calls
                .get_mut(ticket.0)
                .into_iter()
                .for_each(|call| call.hedge.get_or_insert_default().copy = Some(copy));
            self.place(copy);
        }
    }

    /// Cancels the copy of a call that has left its link.
    pub(super) fn cancel_copy(&mut self, ticket: Ticket) {
        let hedge = self.calls.get_mut(ticket.0).and_then(|call| call.hedge.as_mut());
        if let Some(copy) = hedge.and_then(|hedge| hedge.copy.take()) {
            self.cancel_copy(copy);
            self.abandon(copy);
            self.remove(copy, |_| ());
        }
    }

    /// Sees to the chain of a call that ends. Gives the answer back, unless the call is a copy.
    #[cold]
    pub(super) fn end_hedged(&mut self, ticket: Ticket, answer: Answer) -> Option<Answer> {
        self.cancel_copy(ticket);
        let hedge = self.calls.get_mut(ticket.0).and_then(|call| call.hedge.take());
        let Some(original) = hedge.and_then(|hedge| hedge.original) else { return Some(answer) };
        self.remove(ticket, |_| ());
        let call = self.calls.get_mut(original.0)?;
        call.hedge.as_mut()?.copy = None;
        // Whatever else stops a copy says nothing of the first attempt, which goes on.
        if answer.ended.as_ref().err().is_none_or(|error| error.outcome() == Outcome::Failed) {
            if let State::Framed(id, _) = call.state
                && let Some(link) = self.links.get_mut(id.0).filter(|link| link.silence.hedged.is_some())
            {
                link.silence.is_frozen = true;
                call.replica().into_iter().for_each(|replica| replica.note_failure(self.now));
            }
            self.abandon(original);
            self.end(original, answer);
        }
        None
    }

    fn copy_of(&mut self, ticket: Ticket) -> Option<Ticket> {
        self.calls.get_mut(ticket.0)?.hedge.as_ref()?.copy
    }
}
