//! Sends and receives a large `Bytes` without copying it. It takes the features `bytes` and `std`; without them
//! these functions only run their closures.
//!
//! serde passes byte strings as slices, with no way to say who owns them. So for the time of one encoding or decoding,
//! the owners are kept in a thread-local, where the `Bytes` adapter and the codec both find them.

use alloc::vec::Vec;

use bytes::Bytes;

use super::CodecError;
use crate::wire::Writer;

/// A shorter `Bytes` is copied, so that it neither splits a write nor keeps a whole frame alive.
const LARGE: usize = 64 << 10;

/// Whether a body of `len` bytes may hold a `Bytes` that [`lend`] would share.
#[inline]
pub fn is_worthwhile(len: usize) -> bool {
    cfg!(all(feature = "bytes", feature = "std")) && len >= LARGE
}

/// Runs `decode`, during which each large `Bytes` that is read from `frame` becomes a part of it.
pub fn lend<T>(frame: &Bytes, decode: impl FnOnce() -> T) -> T {
    let mut other = frame.clone();
    let mut swap = || _ = scope::with(|owners| core::mem::swap(&mut owners.frame, &mut other));
    swap();
    let _restore = Finally(swap);
    decode()
}

/// Runs `encode`, and leaves each large `Bytes` out of the buffer and in the empty `withheld`. The frame's length still counts them, so this is
/// for the native wire on a reliable stream only.
#[inline]
pub fn withhold(
    out: &mut Writer<'_>,
    withheld: &mut Withheld,
    encode: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
) -> Result<(), CodecError> {
    if !is_worthwhile(LARGE) {
        return encode(out);
    }
    scope::writing_to(address_of(out), withheld, || encode(out))?;
    out.detach(withheld.len());
    Ok(())
}

/// The byte strings that [`withhold`] has left out, each with its position in the buffer.
#[derive(Debug, Default)]
pub struct Withheld(Vec<(usize, Bytes)>);

impl Withheld {
    /// Whether the buffer holds everything.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many bytes were left out.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    /// All the bytes in order, given the buffer that was written to.
    pub fn interleave(self, buffer: Vec<u8>) -> Vec<Bytes> {
        let (buffer, mut pieces, mut start) = (Bytes::from(buffer), Vec::new(), 0);
        for (position, bytes) in self.0 {
            pieces.extend([buffer.slice(start..position), bytes]);
            start = position;
        }
        pieces.push(buffer.slice(start..));
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}

#[derive(Default)]
struct Owners {
    /// The frame that is being decoded.
    frame: Bytes,
    /// The `Bytes` that is being serialized.
    offered: Bytes,
    /// What the encodings that are under way have left out, the innermost last.
    withheld: Vec<(usize, Bytes)>,
}

/// The innermost encoding that may leave bytes out.
#[derive(Clone, Copy)]
struct Writing {
    /// The address of its writer. A `Serialize` may encode to another meanwhile.
    writer: usize,
    /// How many of the owners' `withheld` are its own.
    withheld: usize,
    /// Whether any `Bytes` has been offered during it.
    has_offer: bool,
}

impl Writing {
    const NONE: Self = Self { writer: 0, withheld: 0, has_offer: false };
}

fn address_of(out: &Writer<'_>) -> usize {
    core::ptr::from_ref(out).addr()
}

/// `bytes` as a part of the lent frame, if it is a large one.
#[cfg(any(feature = "bytes", feature = "protobuf"))]
pub(super) fn share(bytes: &[u8]) -> Option<Bytes> {
    let part = |scope: &mut Owners| {
        let (frame, part) = (scope.frame.as_ptr_range(), bytes.as_ptr_range());
        (frame.start <= part.start && part.end <= frame.end).then(|| scope.frame.slice_ref(bytes))
    };
    is_worthwhile(bytes.len()).then(|| scope::with(part)).flatten().flatten()
}

/// Whether a frame is being lent.
#[cfg(feature = "bytes")]
pub(super) fn is_lending() -> bool {
    scope::with(|scope| !scope.frame.is_empty()) == Some(true)
}

/// Names the owner of the byte string that is serialized next.
#[cfg(feature = "bytes")]
pub(super) fn offer(bytes: &Bytes) {
    let note = |writing: &mut Writing| {
        writing.has_offer = writing.writer != 0;
        writing.has_offer
    };
    if is_worthwhile(bytes.len()) && scope::writing(note) {
        scope::with(|scope| scope.offered = bytes.clone());
    }
}

/// Writes only the length of `bytes` if they have been offered, and gives whether it did.
#[inline]
pub(super) fn leave_out(bytes: &[u8], out: &mut Writer<'_>) -> bool {
    let withhold = |scope: &mut Owners| {
        scope::writing(|writing| {
            let is_offered = writing.writer == address_of(out)
                && writing.has_offer
                && core::ptr::eq(&*scope.offered, bytes);
            if is_offered {
                out.varint(bytes.len() as u64);
                scope.withheld.push((out.position(), core::mem::take(&mut scope.offered)));
                writing.withheld += 1;
            }
            is_offered
        })
    };
    is_worthwhile(bytes.len()) && scope::with(withhold) == Some(true)
}

/// Runs its closure when it is dropped, after a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        self.0();
    }
}

#[cfg(feature = "std")]
mod scope {
    use core::cell::{Cell, RefCell};

    use super::{Finally, Owners, Withheld, Writing};

    std::thread_local! {
        static OWNERS: RefCell<Owners> = RefCell::default();
        /// Apart from the owners, so that an encoding that withholds nothing does not touch those.
        static WRITING: Cell<Writing> = const { Cell::new(Writing::NONE) };
    }

    /// Runs `encode`, during which `writer` may leave bytes out. Those end up in `withheld`.
    #[inline]
    pub(super) fn writing_to<T>(writer: usize, withheld: &mut Withheld, encode: impl FnOnce() -> T) -> T {
        let outer = WRITING.replace(Writing { writer, ..Writing::NONE });
        let _restore = Finally(|| {
            if let Writing { has_offer: true, withheld: count, .. } = WRITING.replace(outer) {
                with(|owners| {
                    withheld.0 = owners.withheld.split_off(owners.withheld.len() - count);
                    owners.offered = Default::default();
                });
            }
        });
        encode()
    }

    pub(super) fn writing<T>(change: impl FnOnce(&mut Writing) -> T) -> T {
        let mut writing = WRITING.get();
        let result = change(&mut writing);
        WRITING.set(writing);
        result
    }

    /// A thread that is ending may have lost its thread-locals, and then copies.
    pub(super) fn with<T>(run: impl FnOnce(&mut Owners) -> T) -> Option<T> {
        OWNERS.try_with(|owners| run(&mut owners.borrow_mut())).ok()
    }
}

#[cfg(not(feature = "std"))]
mod scope {
    use super::{Owners, Withheld, Writing};

    pub(super) fn writing_to<T>(_: usize, _: &mut Withheld, encode: impl FnOnce() -> T) -> T {
        encode()
    }

    pub(super) fn writing<T>(change: impl FnOnce(&mut Writing) -> T) -> T {
        change(&mut { Writing::NONE })
    }

    pub(super) fn with<T>(_: impl FnOnce(&mut Owners) -> T) -> Option<T> {
        None
    }
}
