//! One connection of a pool.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddr;

use rpc_proto::wire::{ClientId, Dialect};

use super::evolution::PeerTypes;
use super::hedge::Silence;
use super::window::Usage;
use super::{LinkId, Ticket};
use crate::client::Client;
use crate::transport::{Address, Intake, Pipe};
use crate::{Growable, Instant};

/// What calls must have in common to share a connection.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LinkKey {
    pub(super) lane: u32,
    /// Long messages keep to a connection of their own, where they delay no short ones.
    pub(super) is_bulk: bool,
    pub(super) client: ClientId,
    pub(super) address: Arc<Address>,
    /// Which of a name's addresses, if a balancer has chosen one.
    pub(super) ip: Option<SocketAddr>,
    pub(super) user: Option<Arc<str>>,
    pub(super) requires_user: bool,
    pub(super) real_user: Option<Arc<str>>,
    pub(super) protocol: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Phase {
    Resolving,
    Connecting,
    Handshaking,
    /// The hello is written, and calls may follow.
    Greeting,
    /// The server has spoken.
    Open,
    /// The server wants no more calls.
    Draining,
}

pub(super) struct Link<X> {
    pub(super) id: LinkId,
    pub(super) key: LinkKey,
    /// The protocol of its first call, which Hadoop's connection context names.
    pub(super) protocol: String,
    pub(super) phase: Phase,
    /// The address that is being tried, and behind it those that remain.
    pub(super) addresses: VecDeque<Address>,
    pub(super) socket: Option<X>,
    pub(super) machine: Client<Dialect, Ticket, Growable>,
    pub(super) peer_types: PeerTypes,
    pub(super) pipe: Pipe,
    pub(super) intake: Intake,
    /// The calls to frame next. Some may have left since; `queued` counts the others.
    pub(super) queue: VecDeque<Ticket>,
    pub(super) queued: usize,
    /// One-way calls, with the position in the pipe at which each ends.
    pub(super) one_ways: VecDeque<(u64, Ticket)>,
    /// The uploads that wait for the pipe to empty.
    pub(super) blocked_uploads: Vec<Ticket>,
    pub(super) usage: Usage,
    pub(super) silence: Silence,
    /// When the present phase of opening gives up.
    pub(super) give_up: Instant,
    pub(super) last_used: Instant,
    /// Since when a reply has been awaited without a byte coming.
    pub(super) silent_since: Instant,
    /// The timer may run early, so that a call need not move it.
    pub(super) timer: Instant,
    pub(super) is_marked: bool,
}

impl<X> Link<X> {
    #[inline]
    pub(super) fn mark_unsent(&mut self, unsent: &mut VecDeque<LinkId>) {
        if !core::mem::replace(&mut self.is_marked, true) {
            unsent.push_back(self.id);
        }
    }

    /// Whether a call that was framed now would be known to reach a live server.
    #[inline]
    pub(super) fn is_proven(&self, wire: Dialect) -> bool {
        self.phase >= if wire == Dialect::Native { Phase::Open } else { Phase::Greeting }
    }

    pub(super) fn is_unused(&self) -> bool {
        self.queued == 0 && self.machine.in_flight() == 0 && self.one_ways.is_empty()
    }

    /// Whether it takes no more calls, and has seen all of its own through.
    pub(super) fn is_drained(&self) -> bool {
        self.phase == Phase::Draining && self.is_unused() && self.usage.unacknowledged().len() == 0
    }

    pub(super) fn take_queue(&mut self) -> Vec<Ticket> {
        self.queued = 0;
        core::mem::take(&mut self.queue).into()
    }
}
