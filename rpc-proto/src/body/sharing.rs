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
    scope::within(Scope { frame: frame.clone(), ..Scope::default() }, decode).0
}

/// Runs `encode`, and leaves each large `Bytes` out of the buffer. The frame's length still counts them, so this is
/// for the native wire on a reliable stream only.
#[inline]
pub fn withhold(
    out: &mut Writer<'_>,
    encode: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
) -> Result<Withheld, CodecError> {
    if !is_worthwhile(LARGE) {
        return encode(out).map(|()| Withheld::default());
    }
    let (encoded, Scope { withheld, .. }) =
        scope::within(Scope { writer: address_of(out), ..Scope::default() }, || encode(out));
    encoded?;
    out.detach(withheld.len());
    Ok(withheld)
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
struct Scope {
    /// The frame that is being decoded.
    frame: Bytes,
    /// The address of the writer that may leave bytes out. A `Serialize` may encode to another meanwhile.
    writer: usize,
    /// The `Bytes` that is being serialized.
    offered: Bytes,
    withheld: Withheld,
}

fn address_of(out: &Writer<'_>) -> usize {
    core::ptr::from_ref(out).addr()
}

/// `bytes` as a part of the lent frame, if it is a large one.
pub(super) fn share(bytes: &[u8]) -> Option<Bytes> {
    let part = |scope: &mut Scope| {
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
    if is_worthwhile(bytes.len()) {
        scope::with(|scope| scope.offered = bytes.clone());
    }
}

/// Writes only the length of `bytes` if they have been offered, and gives whether it did.
#[inline]
pub(super) fn leave_out(bytes: &[u8], out: &mut Writer<'_>) -> bool {
    let withhold = |scope: &mut Scope| {
        let is_offered = scope.writer == address_of(out) && core::ptr::eq(&*scope.offered, bytes);
        if is_offered {
            out.varint(bytes.len() as u64);
            scope.withheld.0.push((out.position(), core::mem::take(&mut scope.offered)));
        }
        is_offered
    };
    is_worthwhile(bytes.len()) && scope::with(withhold) == Some(true)
}

#[cfg(feature = "std")]
mod scope {
    use core::cell::RefCell;

    use super::Scope;

    std::thread_local!(static CURRENT: RefCell<Option<Scope>> = const { RefCell::new(None) });

    /// Puts the outer scope back, after a panic too.
    struct Restore(Option<Scope>);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = CURRENT.try_with(|current| current.replace(self.0.take()));
        }
    }

    /// A thread that is ending may have lost its thread-locals, and then copies.
    pub(super) fn within<T>(scope: Scope, run: impl FnOnce() -> T) -> (T, Scope) {
        let _outer = Restore(CURRENT.try_with(|current| current.replace(Some(scope))).ok().flatten());
        (run(), CURRENT.try_with(RefCell::take).ok().flatten().unwrap_or_default())
    }

    pub(super) fn with<T>(run: impl FnOnce(&mut Scope) -> T) -> Option<T> {
        CURRENT.try_with(|current| current.borrow_mut().as_mut().map(run)).ok().flatten()
    }
}

#[cfg(not(feature = "std"))]
mod scope {
    use super::Scope;

    pub(super) fn within<T>(scope: Scope, run: impl FnOnce() -> T) -> (T, Scope) {
        (run(), scope)
    }

    pub(super) fn with<T>(_: impl FnOnce(&mut Scope) -> T) -> Option<T> {
        None
    }
}
