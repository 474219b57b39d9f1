//! How much room a connection gets for its next read.
//!
//! Room follows the bytes received, not the length that a frame claims. Connections share one spare buffer
//! for small frames, so an idle one holds none; a large frame gets a buffer that then becomes its body.

use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use rpc_proto::wire::Inbox;

use super::LARGE;

const SPARE: usize = 64 << 10;
/// Room behind a large frame, so that the next one's length comes with its end.
const SLACK: usize = 128;

/// An [`Inbox`] on the heap, and the rules for growing and shrinking it.
#[derive(Debug, Default)]
pub struct Intake {
    /// The received bytes, for a machine.
    pub inbox: Inbox<Vec<u8>>,
    /// A length that the peer has just shown that it does send.
    proven: usize,
}

impl Intake {
    /// The buffer, with spare capacity to read into. It may take `spare` until [`rest`](Self::rest).
    pub fn reserve(&mut self, spare: &mut Vec<u8>) -> &mut Vec<u8> {
        let wanted = self.inbox.wanted();
        let buffer = self.inbox.buffer_mut();
        let (len, room) = (buffer.len(), buffer.capacity() - buffer.len());
        if wanted > SPARE / 2 && wanted > len {
            let allowed = (4 * len).max(self.proven).max(SPARE);
            if allowed >= wanted && buffer.capacity() < wanted || room < SLACK.min(wanted - len) {
                buffer.reserve_exact(wanted.min(allowed) + SLACK - len);
            }
        } else if len == 0 && (SPARE / 2..4 * SPARE).contains(&self.proven) {
            buffer.reserve_exact(self.proven);
        } else if room < SPARE / 4 {
            spare.reserve_exact(SPARE.max(2 * len));
            spare.append(buffer);
            *buffer = core::mem::take(spare);
        }
        buffer
    }

    /// Gives up the room that the unread bytes do not need.
    pub fn rest(&mut self, spare: &mut Vec<u8>) {
        let wanted = self.inbox.wanted();
        let buffer = self.inbox.buffer_mut();
        let is_filling =
            wanted > SPARE / 2 && buffer.capacity() <= (4 * buffer.len()).max(self.proven) + 2 * SLACK;
        if !is_filling && buffer.capacity() > 2 * buffer.len() {
            let mut roomy = core::mem::replace(buffer, buffer.to_vec());
            if roomy.capacity() == SPARE {
                roomy.clear();
                *spare = roomy;
            }
        }
    }

    /// Makes the next frame earn its room, however long the last one was.
    pub fn economize(&mut self) {
        self.proven = 0;
    }

    /// How many bytes of memory it holds.
    pub fn held(&mut self) -> usize {
        self.inbox.buffer_mut().capacity()
    }

    /// Takes the body, of `len` bytes, of the frame that a machine has just consumed.
    #[inline]
    pub fn take_body(&mut self, len: usize) -> Body {
        self.proven = if len < LARGE { 0 } else { len + 4 * SLACK };
        let bytes = self.inbox.take_consumed(len);
        Body { start: bytes.len() - len, bytes }
    }
}

/// The body of a received frame.
#[derive(Clone, Debug, Default)]
pub struct Body {
    bytes: Vec<u8>,
    start: usize,
}

impl Body {
    /// How many bytes of memory it holds.
    #[inline]
    pub fn held(&self) -> usize {
        self.bytes.capacity()
    }

    /// Its memory, with what has been written there since [`reuse`](Self::reuse).
    #[inline]
    pub fn storage(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Empties it, and lends its memory for something else.
    #[inline]
    pub fn reuse(&mut self) -> &mut Vec<u8> {
        self.start = 0;
        self.bytes.clear();
        &mut self.bytes
    }
}

impl From<Vec<u8>> for Body {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, start: 0 }
    }
}

impl From<Body> for bytes::Bytes {
    fn from(body: Body) -> Self {
        Self::from(body.bytes).slice(body.start..)
    }
}

impl Deref for Body {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Body {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}
