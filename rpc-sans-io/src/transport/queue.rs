//! Bytes that wait to be sent: small frames in one buffer, and large bodies where they already are.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use bytes::{Buf, Bytes};

/// The capacity that an empty queue keeps.
const KEPT: usize = 512;

#[derive(Default)]
pub(super) struct Queue {
    chunks: VecDeque<Bytes>,
    in_chunks: usize,
    /// How much of the first chunk has left. Its memory is freed only when all has.
    pub(super) spent: usize,
    /// Follows the chunks.
    pub(super) open: Vec<u8>,
    /// How many bytes have ever left.
    pub(super) taken: u64,
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.in_chunks + self.open.len()
    }

    pub(super) fn push(&mut self, chunk: Bytes) {
        self.freeze();
        self.in_chunks += chunk.len();
        self.chunks.push_back(chunk);
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &chunk[..]).chain([&self.open[..]]).filter(|chunk| !chunk.is_empty())
    }

    pub(super) fn advance(&mut self, mut count: usize) {
        self.taken += count as u64;
        if count == self.len() {
            (self.in_chunks, self.spent) = (0, 0);
            self.chunks.clear();
            self.chunks.shrink_to(4);
            self.open.clear();
            if self.open.capacity() > KEPT {
                self.open = Vec::with_capacity(KEPT);
            }
            return;
        }
        if count > self.in_chunks {
            self.freeze();
        }
        self.in_chunks -= count;
        while let Some(chunk) = self.chunks.front_mut() {
            if chunk.len() > count {
                self.spent += count;
                return chunk.advance(count);
            }
            count -= chunk.len();
            self.spent = 0;
            self.chunks.pop_front();
        }
    }

    /// Makes the open buffer a chunk.
    pub(super) fn freeze(&mut self) {
        if !self.open.is_empty() {
            self.in_chunks += self.open.len();
            self.chunks.push_back(core::mem::take(&mut self.open).into());
        }
    }
}
