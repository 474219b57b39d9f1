//! The two halves of a stream. They only count, so they serve a client or a server, with any storage.
//!
//! Items are numbered from 0, and each costs its `item_cost` of the credit that the receiver has granted. The
//! last item may overdraw the credit, so that none is too long for it.

use rpc_proto::wire::{PACK_CREDIT, item_cost};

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
