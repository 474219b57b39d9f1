//! The window: how much a native client may have open on one connection. `docs/wire.md` specifies it.

use super::Writer;
use super::fields::Cursor;

/// The extensions of the native wire that a peer has. A client lists them in its hello, and a server lists
/// behind its welcome those of them that it has too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extensions(pub u32);

impl Extensions {
    /// [`Window`]s, and the client's heartbeats.
    pub const WINDOW: Self = Self(1);
    /// Calls whose client sends items.
    pub const UPLOADS: Self = Self(2);
    /// All that this release has.
    pub const ALL: Self = Self(Self::WINDOW.0 | Self::UPLOADS.0);

    /// Whether all of `other` are among them.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Reads the bytes that follow a welcome's fields.
    pub fn read(trailing: &[u8]) -> Self {
        Self(Cursor(trailing).varint().unwrap_or(0) as u32)
    }

    /// Writes the bytes that follow a welcome's fields.
    #[inline]
    pub fn write(self, out: &mut Writer<'_>) {
        if self.0 != 0 {
            out.varint(self.0.into());
        }
    }
}

/// What a server lets a client have open: its unanswered calls and streams, and its unacknowledged one-way
/// calls. The client may send another call while it is below both limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The limit on their number.
    pub calls: u64,
    /// The limit on the sum of their [costs](Self::cost).
    pub bytes: u64,
    /// How many of the connection's one-way calls the server has accepted so far.
    pub acknowledged: u64,
}

impl Window {
    /// What a call whose frame has `len` bytes uses of a window. The cap lets long calls overlap.
    #[inline]
    pub const fn cost(len: usize) -> u64 {
        let cost = len as u64 + 512;
        if cost < 1 << 20 { cost } else { 1 << 20 }
    }
}
