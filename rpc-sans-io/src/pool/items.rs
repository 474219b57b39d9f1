//! A stream's items between the connection and their consumer.

use alloc::sync::Arc;
use alloc::vec::Vec;

use rpc_proto::RpcError;
use rpc_proto::wire::{Dialect, PACK_CREDIT, item_cost, unpack};

use super::Settings;
use crate::schema::Plan;

/// The bytes of credit that a pool's streams share.
const ALL_STREAMS: usize = 8 << 20;
/// The least window, and that of every stream on a serial port, whose driver holds only a few kilobytes.
const LEAST: u32 = 2 << 10;

/// A batch of a stream's items, undecoded. It counts those that are consumed, to grant their credit.
#[derive(Debug, Default)]
pub struct Items {
    /// The items, as in a pack.
    bytes: Vec<u8>,
    position: usize,
    consumed: u64,
    has_had_any: bool,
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
        self.consumed += item_cost(item.len());
        let Some(plan) = &self.plan else { return Some(Ok(item)) };
        self.translated.clear();
        Some(plan.result(item, &mut self.translated).map(|()| &mut self.translated[..]))
    }

    /// Whether the batch is used up.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.position == self.bytes.len()
    }

    pub(super) fn has_had_any(&self) -> bool {
        self.has_had_any
    }

    #[inline]
    pub(super) fn push(&mut self, item: &[u8]) {
        self.has_had_any = true;
        self.bytes.extend_from_slice(&(item.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(item);
    }

    pub(super) fn push_pack(&mut self, pack: &[u8]) {
        self.has_had_any = true;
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
    }

    /// The credit to grant, once enough is consumed to be worth a frame. It brings the stream's `window` as
    /// near to its `share` as it can, since credit cannot be taken back.
    pub(super) fn take_credit(&mut self, window: &mut u32, share: u32) -> Option<u64> {
        if self.consumed < u64::from(*window / 4) {
            return None;
        }
        let (consumed, old) = (core::mem::take(&mut self.consumed), u64::from(*window));
        *window = share.max(old.saturating_sub(consumed) as u32);
        Some(consumed + u64::from(*window) - old).filter(|&credit| credit > 0)
    }
}

/// How far a producer may run ahead while the pool has this many `streams`. Together they stay within a few
/// times [`ALL_STREAMS`], however many are left unread.
pub(super) fn window(settings: &Settings, streams: usize) -> u32 {
    let most = match settings.wire {
        Dialect::Line => LEAST,
        _ if settings.max_frame < PACK_CREDIT / 4 => PACK_CREDIT / 2,
        _ => 512 << 10,
    };
    ((ALL_STREAMS / streams.max(1)) as u32).clamp(LEAST, most)
}
