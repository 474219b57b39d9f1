//! One-way calls from their start until a server has accepted them, and the callers who wait for that.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;

use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::placement::BULK;
use super::{Pool, Ticket};
use crate::transport::Address;

#[derive(Default)]
pub(super) struct Delivery {
    /// The one-way calls that have started, and are not known to be accepted or to have failed. Each has the
    /// first of its list of servers.
    pending: BTreeMap<Ticket, Option<Arc<Address>>>,
    /// The requests that wait for all the one-way calls before them, in order.
    waiting: VecDeque<Ticket>,
    doubt: Option<Doubt>,
    /// How many calls ended well and then lost their connection.
    pub(super) lost: u64,
    /// The first long one-way call. It and all later ones take the bulk connections, where they keep their
    /// order and delay no other call.
    first_long: Option<Ticket>,
}

/// The calls that ended well and may not have arrived, until a request that waited for them has been told.
struct Doubt {
    /// All of them lie from `first` to `last`.
    first: Ticket,
    last: Ticket,
    error: RpcError,
}

impl Delivery {
    pub(super) fn start(&mut self, ticket: Ticket, server: Option<&Arc<Address>>, len: usize) {
        self.pending.insert(ticket, server.cloned());
        if len >= BULK {
            self.first_long.get_or_insert(ticket);
        }
    }

    pub(super) fn is_bulk(&self, ticket: Ticket) -> bool {
        self.first_long.is_some_and(|first| first <= ticket)
    }

    /// Whether a call on a bulk connection could overtake an earlier one on an ordinary connection.
    pub(super) fn must_wait(&self, ticket: Ticket) -> bool {
        let Some((first, own)) =
            self.first_long.filter(|&first| first <= ticket).zip(self.pending.get(&ticket))
        else {
            return false;
        };
        self.pending.range(..first).any(|(_, server)| server == own)
    }

    fn add_doubt(&mut self, ticket: Ticket, error: impl FnOnce() -> RpcError) {
        let doubt = self.doubt.get_or_insert_with(|| Doubt { first: ticket, last: ticket, error: error() });
        (doubt.first, doubt.last) = (doubt.first.min(ticket), doubt.last.max(ticket));
    }
}

impl<X> Pool<X> {
    /// How many one-way calls are neither known to have been accepted by a server, nor to have failed. Dropping
    /// the pool may lose them.
    pub fn undelivered(&self) -> usize {
        self.delivery.pending.len()
    }

    /// Ends the request with `ticket` once the one-way calls before it have been settled.
    pub(super) fn await_delivery(&mut self, ticket: Ticket) {
        self.delivery.waiting.push_back(ticket);
        self.end_waiting();
    }

    /// Notes that a one-way call has been accepted, or that its caller has been told that it failed.
    pub(super) fn settle_delivery(&mut self, ticket: Ticket) {
        if self.delivery.pending.remove(&ticket).is_none() {
            return;
        }
        if self.delivery.first_long.is_some_and(|first| ticket < first) {
            for id in self.index.iter().filter(|(key, _)| key.is_bulk).map(|(_, id)| id) {
                self.links.get_mut(id.0).into_iter().for_each(|link| link.mark_unsent(&mut self.unsent));
            }
        }
        self.end_waiting();
    }

    /// Notes a one-way call that ended well, and whose connection closed before it was acknowledged.
    pub(super) fn lose_delivery(&mut self, ticket: Ticket, cause: &RpcError) {
        if self.delivery.pending.contains_key(&ticket) {
            self.delivery.lost += 1;
            let error = RpcError::new(ErrorKind::ConnectionLost, Outcome::Unknown);
            let error =
                error.because(format_args!("one-way calls were not acknowledged: {}", cause.detail()));
            self.delivery.add_doubt(ticket, || error);
            self.settle_delivery(ticket);
        }
    }

    /// Notes a one-way call that was written to a server that acknowledges none.
    pub(super) fn give_up_delivery(&mut self, ticket: Ticket) {
        self.delivery.add_doubt(ticket, || {
            RpcError::new(ErrorKind::Unsupported, Outcome::Unknown)
                .because("the server does not acknowledge one-way calls")
        });
        self.settle_delivery(ticket);
    }

    fn end_waiting(&mut self) {
        let mut last_told = None;
        while let Some(&ticket) = self.delivery.waiting.front()
            && self.delivery.pending.first_key_value().is_none_or(|(&first, _)| ticket < first)
        {
            self.delivery.waiting.pop_front();
            if !self.is_ready(ticket) {
                last_told = Some(ticket);
                let doubt = self.delivery.doubt.as_ref().filter(|doubt| doubt.first < ticket);
                self.end(ticket, doubt.map_or(Ok(()), |doubt| Err(doubt.error.clone())).into());
            }
        }
        // A request answers only for the calls before it. The loss of a later one is kept for the next.
        if let Some(told) = last_told {
            self.delivery.doubt.take_if(|doubt| doubt.last < told);
        }
    }
}
