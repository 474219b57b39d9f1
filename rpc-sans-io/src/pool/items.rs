//! A stream's items between the connection and their consumer.

use alloc::sync::Arc;
use alloc::vec::Vec;

use rpc_proto::RpcError;
use rpc_proto::wire::{Dialect, PACK_CREDIT, item_cost, unpack};

use super::Settings;
use crate::schema::Plan;
use crate::stream::Consumption;

/// The bytes of credit that a pool's streams share.
const ALL_STREAMS: usize = 8 << 20;

/// A batch of a stream's items, undecoded. It counts those that are consumed, to grant their credit.
#[derive(Debug, Default)]
pub struct Items {
    /// The items, as in a pack.
    bytes: Vec<u8>,
    position: usize,
    pub(super) consumption: Consumption,
    /// Whether an item has come, or its consumer has been told that it is open. It is then not started again.
    pub(super) has_begun: bool,
    /// How the items become the client's, if the server has other types.
    pub(super) plan: Option<Arc<Plan>>,
    /// The translation of the last item. One may be far longer than its bytes, so no more are made ahead.
    translated: Vec<u8>,
}

impl Items {
    /// Consumes the next item of the batch. It is an error if the server's types differ and this value has no
    /// translation. [Cancel](super::Pool::cancel) the stream then.
    #[inline]
    pub fn pop(&mut self) -> Option<Result<&mut [u8], RpcError>> {
        let item = unpack(&mut self.bytes.get_mut(self.position..)?)?;
        self.position += 4 + item.len();
        self.consumption.cost += item_cost(item.len());
        let Some(plan) = &self.plan else { return Some(Ok(item)) };
        self.translated.clear();
        Some(plan.result(item, &mut self.translated).map(|()| &mut self.translated[..]))
    }

    /// Whether the batch is used up.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.position == self.bytes.len()
    }

    #[inline]
    pub(super) fn push(&mut self, item: &[u8]) {
        self.has_begun = true;
        self.bytes.extend_from_slice(&(item.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(item);
    }

    pub(super) fn push_pack(&mut self, pack: &[u8]) {
        self.has_begun = true;
        self.bytes.extend_from_slice(pack);
    }

    /// Trades a used-up batch for the items that have `arrived`.
    pub(super) fn refill(&mut self, arrived: &mut Self, window: u32) {
        self.bytes.clear();
        self.bytes.shrink_to(2 * window as usize);
        self.translated.clear();
        self.translated.shrink_to(2 * window as usize);
        self.position = 0;
        core::mem::swap(&mut self.bytes, &mut arrived.bytes);
        if self.bytes.is_empty() {
            self.consumption.note_wait();
        }
    }
}

/// The largest window of a stream while the pool has this many `streams`. Together they stay within a few times
/// [`ALL_STREAMS`], however many are left unread.
pub(super) fn share(settings: &Settings, streams: usize) -> u32 {
    let most = match settings.wire {
        // A serial port's driver holds only a few kilobytes.
        Dialect::Line => Consumption::LEAST_WINDOW,
        _ if settings.max_frame < PACK_CREDIT / 4 => PACK_CREDIT / 2,
        _ => u32::MAX,
    };
    ((ALL_STREAMS / streams.max(1)) as u32).clamp(Consumption::LEAST_WINDOW, most)
}
