//! The two halves of a stream. They only count, so they serve a client or a server, with any storage.
//!
//! Items are numbered from 0, and each costs its `item_cost` of the credit that the receiver has granted. The
//! last item may overdraw the credit, so that none is too long for it.

use rpc_proto::wire::{PACK_CREDIT, item_cost, pack_lengths};

/// What the sender of a stream has sent, and may send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SendHalf {
    count: u64,
    used: u64,
    credit: u64,
}

impl SendHalf {
    pub(crate) fn new(first_credit: u32) -> Self {
        Self { count: 0, used: 0, credit: first_credit.into() }
    }

    /// Takes the `total` of a credit frame, which may be a repeat of an old one.
    #[inline]
    pub(crate) fn grant(&mut self, total: u64) {
        self.credit = self.credit.max(total);
    }

    #[inline]
    pub(crate) fn has_credit(&self) -> bool {
        self.used < self.credit
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn credit_left(&self) -> u64 {
        self.credit.saturating_sub(self.used)
    }

    /// How many items it has sent.
    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// Counts an item of `len` bytes.
    #[inline]
    pub(crate) fn note_item(&mut self, len: usize) {
        self.count += 1;
        self.used += item_cost(len);
    }

    pub(crate) fn note_pack(&mut self, pack: PackSize) {
        self.count += pack.count;
        self.used += pack.cost;
    }

    /// Whether a receiver that has granted nothing more than its first credit takes packs.
    #[cfg(feature = "alloc")]
    pub(crate) fn may_pack(&self) -> bool {
        self.credit >= PACK_CREDIT.into()
    }
}

/// What the receiver of a stream has received, and granted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecvHalf {
    /// The sender's counts, as its frames have shown them.
    sender: SendHalf,
    takes_packs: bool,
}

/// Why a stream's frame does not follow from those before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Break {
    /// It counts fewer items than have come.
    Repeat,
    /// It counts more.
    Gap,
    NoCredit,
}

impl RecvHalf {
    pub(crate) fn new(first_credit: u32) -> Self {
        Self { sender: SendHalf::new(first_credit), takes_packs: first_credit >= PACK_CREDIT }
    }

    pub(crate) fn takes_packs(&self) -> bool {
        self.takes_packs
    }

    /// All the credit granted so far.
    pub(crate) fn credit(&self) -> u64 {
        self.sender.credit
    }

    pub(crate) fn grant(&mut self, more: u64) {
        self.sender.credit = self.sender.credit.saturating_add(more);
    }

    /// Counts the items of a pack. Only its last may overdraw the credit.
    pub(crate) fn take_pack(&mut self, pack: PackSize) -> Result<(), Break> {
        if self.sender.used + pack.cost - pack.last_cost >= self.sender.credit {
            return Err(Break::NoCredit);
        }
        self.sender.note_pack(pack);
        Ok(())
    }

    /// Checks a frame that says that `count` items came before it.
    #[inline]
    pub(crate) fn check(&self, count: u64) -> Result<(), Break> {
        match count.cmp(&self.sender.count) {
            core::cmp::Ordering::Less => Err(Break::Repeat),
            core::cmp::Ordering::Equal => Ok(()),
            core::cmp::Ordering::Greater => Err(Break::Gap),
        }
    }

    /// Counts the next item, of `len` bytes.
    #[inline]
    pub(crate) fn take_item(&mut self, len: usize) -> Result<(), Break> {
        if !self.sender.has_credit() {
            return Err(Break::NoCredit);
        }
        self.sender.note_item(len);
        Ok(())
    }
}

/// How many items a pack has, and what they cost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PackSize {
    count: u64,
    pub(crate) cost: u64,
    last_cost: u64,
}

impl PackSize {
    /// Gives `None` unless `body` is one or more whole items.
    pub(crate) fn of(body: &[u8]) -> Option<Self> {
        let (mut size, mut rest) = (Self::default(), body.len());
        for len in pack_lengths(body) {
            size.add(len);
            rest -= 4 + len;
        }
        (size.count > 0 && rest == 0).then_some(size)
    }

    /// Counts another item, of `len` bytes.
    #[inline]
    pub(crate) fn add(&mut self, len: usize) {
        self.count += 1;
        self.last_cost = item_cost(len);
        self.cost += self.last_cost;
    }
}

/// What a receiver has consumed since it last granted credit, from which it sizes the stream's *window*: how far
/// the sender may run ahead.
///
/// A window starts small, and doubles each time that its consumer has had to wait for items. So a long round trip
/// is soon covered. It shrinks again while the consumer always finds items waiting, so that few of them do.
#[cfg(feature = "alloc")]
#[derive(Debug, Default)]
pub(crate) struct Consumption {
    pub(crate) cost: u64,
    /// What it had consumed before.
    earlier_cost: u64,
    has_waited: bool,
    /// How many grants in a row have come with no wait.
    unhurried: u8,
}

#[cfg(feature = "alloc")]
impl Consumption {
    /// The least window, and the largest first one.
    pub(crate) const LEAST_WINDOW: u32 = 2 << 10;
    pub(crate) const FIRST_WINDOW: u32 = 512 << 10;

    /// Notes that the consumer has found no item. Within the first window, credit cannot be why.
    pub(crate) fn note_wait(&mut self) {
        self.has_waited |= self.earlier_cost + self.cost >= Self::FIRST_WINDOW.into();
    }

    /// The credit to grant, once enough is consumed to be worth a frame. It brings `window` as near to the limit
    /// of `share` as it can, since credit cannot be taken back.
    pub(crate) fn take_credit(&mut self, window: &mut u32, share: u32) -> Option<u64> {
        if self.cost < u64::from(*window / 4) {
            return None;
        }
        let (cost, old) = (core::mem::take(&mut self.cost), u64::from(*window));
        self.earlier_cost += cost;
        self.unhurried =
            if core::mem::take(&mut self.has_waited) { 0 } else { self.unhurried.saturating_add(1) };
        let wanted = match self.unhurried {
            0 => window.saturating_mul(2),
            1..=4 => *window,
            _ => *window / 2,
        };
        *window = wanted.max(Self::FIRST_WINDOW).min(share).max(old.saturating_sub(cost) as u32);
        Some(cost + u64::from(*window) - old).filter(|&credit| credit > 0)
    }
}
