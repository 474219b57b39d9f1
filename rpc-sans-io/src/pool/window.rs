//! What a link has open, against its server's window. Calls that do not fit stay queued, where they can still
//! expire, be cancelled or go elsewhere as not run.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

use rpc_proto::method::MethodKind;
use rpc_proto::wire::{Extensions, Window};

use super::link::Link;
use super::{LinkId, Pool, Ticket};
use crate::Instant;

#[derive(Default)]
pub(super) struct Usage {
    /// `None` until the server has stated one. Some servers never do.
    window: Option<Window>,
    /// The calls, streams and unacknowledged one-way calls that count against it, and their cost.
    calls: u64,
    cost: u64,
    streams: usize,
    /// The one-way calls that are framed and not acknowledged, in order, with their costs.
    unacknowledged: VecDeque<(Ticket, u64)>,
    next_heartbeat: Instant,
    /// Whether the server counts on another heartbeat.
    has_promised: bool,
}

impl Usage {
    /// Counts a call that has been framed. A one-way call counts only where it will be acknowledged.
    #[inline]
    pub(super) fn add(&mut self, ticket: Ticket, kind: MethodKind, cost: u64) {
        self.calls += 1;
        self.cost += cost;
        match kind {
            MethodKind::Unary => {}
            MethodKind::Stream | MethodKind::Upload | MethodKind::TwoWay => self.streams += 1,
            MethodKind::OneWay => self.unacknowledged.push_back((ticket, cost)),
        }
    }

    /// Counts off a call or a stream that has been answered or cancelled.
    #[inline]
    pub(super) fn remove(&mut self, kind: MethodKind, cost: u64) {
        self.calls -= 1;
        self.cost -= cost;
        self.streams -= usize::from(kind.is_streaming());
    }

    /// Takes a new window, and gives the one-way calls that it acknowledges.
    pub(super) fn update(&mut self, window: Window) -> Vec<Ticket> {
        let before = self.window.replace(window).map_or(0, |old| old.acknowledged);
        let count = window.acknowledged.saturating_sub(before).min(self.unacknowledged.len() as u64);
        let acknowledged = self.unacknowledged.drain(..count as usize).map(|(ticket, cost)| {
            self.calls -= 1;
            self.cost -= cost;
            ticket
        });
        acknowledged.collect()
    }

    pub(super) fn unacknowledged(&self) -> impl ExactSizeIterator<Item = Ticket> {
        self.unacknowledged.iter().map(|&(ticket, _)| ticket)
    }

    /// When a heartbeat, or the withdrawal of its promise, is due. Only streams need them: they alone can
    /// hold a server's resources for good.
    #[inline]
    pub(super) fn heartbeat_due(&self) -> Instant {
        match self.window {
            Some(_) if self.streams > 0 || self.has_promised => self.next_heartbeat,
            _ => Instant::NEVER,
        }
    }
}

impl<X> Link<X> {
    /// Whether another call may be framed. A welcome that promises a window is soon followed by it, and calls
    /// that were framed in between could overrun it.
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        match self.usage.window {
            Some(window) => self.usage.calls < window.calls && self.usage.cost < window.bytes,
            None => !self.is_acknowledged(),
        }
    }

    /// Whether its server acknowledges one-way calls.
    #[inline]
    pub(super) fn is_acknowledged(&self) -> bool {
        self.machine.extensions().contains(Extensions::WINDOW)
    }
}

impl<X> Pool<X> {
    /// Tells the servers that the pool may not be run for a while, so that they do not take its silence for
    /// its death. Call it before you stop following [`poll_timeout`](Self::poll_timeout). Gives whether that
    /// has made bytes to send.
    #[inline]
    pub fn rest(&mut self) -> bool {
        let had_promised = !self.promised.is_empty();
        while let Some(id) = self.promised.pop_first() {
            self.promise(id, Duration::ZERO);
        }
        had_promised
    }

    /// Writes a link's heartbeat, if that is due.
    pub(super) fn send_heartbeat(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(id.0).filter(|link| link.usage.heartbeat_due() <= self.now)
        else {
            return;
        };
        let interval = self.settings.ping_interval.max(Duration::from_millis(1));
        link.usage.next_heartbeat = self.now + interval;
        if link.usage.streams > 0 {
            self.promised.insert(id);
            self.promise(id, interval);
        } else {
            self.promised.remove(&id);
            self.promise(id, Duration::ZERO);
        }
    }

    fn promise(&mut self, id: LinkId, interval: Duration) {
        if let Some(link) = self.links.get_mut(id.0) {
            link.usage.has_promised = !interval.is_zero();
            link.machine.heartbeat(interval, link.pipe.frames());
            link.mark_unsent(&mut self.unsent);
        }
    }
}
