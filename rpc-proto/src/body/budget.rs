//! The limit on the memory that decoding one body may build.

use core::cell::Cell;

use crate::wire::{Dialect, Wire};

/// By default a body may build this much, and [`PER_BYTE`] more for each byte that it has, up to [`MOST`].
const BASE: usize = (64u64 << 20) as usize;
const PER_BYTE: usize = 32;
const MOST: usize = (2u64 << 30) as usize;

/// What a decoder is told about a body: its wire, and how much it may build. A [`Wire`] gives the default limit,
/// and a [`Budget`] one of your choice.
pub trait Meter: Copy {
    /// The wire that the body came on.
    fn wire(self) -> Dialect;

    /// The most bytes of memory that a body of `len` bytes may build.
    #[inline]
    fn limit(self, len: usize) -> usize {
        len.saturating_mul(PER_BYTE).saturating_add(BASE).min(MOST)
    }

    /// Notes how many bytes a body has built.
    #[inline(always)]
    fn record(self, _built: usize) {}
}

impl<W: Wire> Meter for W {
    #[inline(always)]
    fn wire(self) -> Dialect {
        self.dialect()
    }
}

/// A limit for decoding one body, and afterwards the memory that it built.
#[derive(Debug)]
pub struct Budget<W = Dialect> {
    wire: W,
    limit: Option<usize>,
    built: Cell<usize>,
}

impl<W: Wire> Budget<W> {
    /// Allows `limit` bytes. `None` allows 64 MiB plus 32 bytes for each byte of the body, up to 2 GiB.
    #[inline]
    pub fn new(wire: W, limit: Option<usize>) -> Self {
        Self { wire, limit, built: Cell::new(0) }
    }

    /// The bytes of memory that the decoded values hold, not counting what they borrow from the body.
    #[inline]
    pub fn built(&self) -> usize {
        self.built.get()
    }
}

impl<W: Wire> Meter for &Budget<W> {
    #[inline]
    fn wire(self) -> Dialect {
        self.wire.dialect()
    }

    #[inline]
    fn limit(self, len: usize) -> usize {
        self.limit.unwrap_or_else(|| self.wire.limit(len))
    }

    #[inline]
    fn record(self, built: usize) {
        self.built.set(built);
    }
}
