//! Received bytes that wait to become frames.

use core::fmt;

use super::Buffer;

/// Bytes from a peer, in fixed or growable storage. It keeps track of what the machines have consumed.
#[derive(Default)]
pub struct Inbox<B> {
    buffer: B,
    progress: Progress,
}

#[derive(Debug, Default)]
struct Progress {
    consumed: usize,
    /// How many unread bytes the next frame is known to need.
    wanted: usize,
}

/// Leaves the bytes out, since a hello may hold a bearer token.
impl<B> fmt::Debug for Inbox<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("progress", &self.progress).finish_non_exhaustive()
    }
}

impl<B: Buffer> Inbox<B> {
    /// An inbox over `buffer`, whose bytes count as received.
    pub const fn new(buffer: B) -> Self {
        Self { buffer, progress: Progress { consumed: 0, wanted: 0 } }
    }

    /// Adds as much of `bytes` as fits, and says how much that was.
    pub fn extend(&mut self, bytes: &[u8]) -> usize {
        let mut out = self.buffer_mut().writer();
        let (fits, _) = bytes.split_at(bytes.len().min(out.room()));
        out.put(fits);
        fits.len()
    }

    /// How many more bytes fit.
    pub fn room(&mut self) -> usize {
        self.buffer.writer().room().saturating_add(self.progress.consumed)
    }

    /// The storage, holding only the unread bytes, for reading straight into its end.
    pub fn buffer_mut(&mut self) -> &mut B {
        let consumed = core::mem::take(&mut self.progress.consumed);
        if consumed > 0 {
            let unread = self.buffer.len().saturating_sub(consumed);
            // Byte by byte, firmware needs no `memmove`, which would be a fifth of its flash.
            if cfg!(feature = "alloc") {
                self.buffer.copy_within(consumed.., 0);
            } else {
                let cells = core::cell::Cell::from_mut(&mut *self.buffer).as_slice_of_cells();
                cells.iter().zip(cells.iter().skip(consumed)).for_each(|(to, from)| to.set(from.get()));
            }
            self.buffer.writer().truncate(unread);
        }
        &mut self.buffer
    }

    /// The bytes that no machine has consumed.
    #[inline]
    pub fn unread(&self) -> &[u8] {
        self.buffer.get(self.progress.consumed..).unwrap_or_default()
    }

    /// How many unread bytes the unfinished frame needs in all, as far as is known.
    pub fn wanted(&self) -> usize {
        self.progress.wanted
    }

    /// The unread bytes, for a [`Framer`](super::Framer) to take frames from.
    #[inline]
    pub fn input(&mut self) -> Input<'_> {
        let capacity = self.buffer.writer().room().saturating_add(self.buffer.len());
        let rest = self.buffer.get_mut(self.progress.consumed..).unwrap_or_default();
        Input { rest, capacity, progress: &mut self.progress }
    }
}

#[cfg(feature = "alloc")]
impl Inbox<alloc::vec::Vec<u8>> {
    /// Takes the last `len` consumed bytes, a frame's body, as the end of a vector. When they fill most
    /// of the storage it is handed over, and they are not copied.
    #[inline]
    pub fn take_consumed(&mut self, len: usize) -> alloc::vec::Vec<u8> {
        let end = self.progress.consumed;
        if len < 16 << 10 || len < self.buffer.capacity() / 4 * 3 {
            // The spare room lets a small reply be written into the same vector.
            let mut body = alloc::vec::Vec::with_capacity(len + 64);
            body.extend_from_slice(&self.buffer[end - len..end]);
            return body;
        }
        let unread = self.buffer.split_off(end);
        self.progress.consumed = 0;
        core::mem::replace(&mut self.buffer, unread)
    }
}

/// The unread bytes of an [`Inbox`]. What is taken from it stays borrowed from the inbox.
pub struct Input<'a> {
    pub(super) rest: &'a mut [u8],
    pub(super) capacity: usize,
    progress: &'a mut Progress,
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("unread", &self.rest.len()).finish_non_exhaustive()
    }
}

impl<'a> Input<'a> {
    /// Consumes `len` bytes, if that many have come.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a mut [u8]> {
        let Some(taken) = self.rest.split_off_mut(..len) else {
            self.progress.wanted = len;
            return None;
        };
        *self.progress = Progress { consumed: self.progress.consumed + len, wanted: 0 };
        Some(taken)
    }

    /// Consumes up to and including the next zero, without searching any byte twice.
    pub(super) fn take_through_zero(&mut self) -> Option<&'a mut [u8]> {
        let searched = self.progress.wanted.saturating_sub(1);
        let found = self.rest.get(searched..).and_then(|fresh| fresh.iter().position(|&byte| byte == 0));
        self.take(found.map_or(self.rest.len(), |at| searched + at) + 1)
    }
}
