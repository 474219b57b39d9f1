//! Closes the connections that were opened for other clients' calls.
//!
//! A forwarded call keeps its caller's ids, so each caller takes a connection of its own, and the pool cannot see
//! that a caller has left.

use alloc::vec::Vec;

use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::{LinkId, Pool};
use crate::Instant;

/// The most unused connections that the default lane keeps for other clients.
const MAX_UNUSED: usize = 128;

impl<X> Pool<X> {
    /// Closes a lane's connections, each once the calls that it has sent are answered. Those that it has not sent
    /// end as cancelled.
    pub fn close_lane(&mut self, lane: u32, now: Instant) {
        self.now = self.now.max(now);
        let links: Vec<_> =
            self.index.iter().filter(|(key, _)| key.lane == lane).map(|(_, &id)| id).collect();
        links.into_iter().for_each(|id| self.close_when_unused(id));
    }

    /// Makes room for a new connection for another client, by closing those that have been unused for longest.
    pub(super) fn close_surplus(&mut self) {
        if self.index.len() <= MAX_UNUSED {
            return;
        }
        let default_lane = self.index.iter().take_while(|(key, _)| key.lane == 0);
        let mut unused: Vec<_> = default_lane
            .filter(|(key, _)| key.client != self.client)
            .filter_map(|(_, id)| {
                self.links.get_mut(id.0).filter(|link| link.is_unused()).map(|link| (link.last_used, *id))
            })
            .collect();
        unused.sort_unstable();
        unused.truncate(unused.len().saturating_sub(MAX_UNUSED));
        unused.into_iter().for_each(|(_, id)| self.close_when_unused(id));
    }

    fn close_when_unused(&mut self, id: LinkId) {
        self.drain(id, &RpcError::new(ErrorKind::Cancelled, Outcome::NotRun).because("its lane was closed"));
    }
}
