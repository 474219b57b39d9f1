//! Fixed and growable byte storage behind one writer.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;
use core::ops::DerefMut;

use heapless::VecView;

use crate::body::CodecError;

/// Byte storage: a `heapless::Vec<u8, N>`, or a `Vec<u8>` with the `alloc` feature.
pub trait Buffer: DerefMut<Target = [u8]> {
    /// A writer that appends to it.
    fn writer(&mut self) -> Writer<'_>;
}

impl<const N: usize> Buffer for heapless::Vec<u8, N> {
    #[inline]
    fn writer(&mut self) -> Writer<'_> {
        Writer::over(Store::Fixed(self))
    }
}

#[cfg(feature = "alloc")]
impl Buffer for Vec<u8> {
    #[inline]
    fn writer(&mut self) -> Writer<'_> {
        Writer::over(Store::Heap(self))
    }
}

enum Store<'a> {
    Fixed(&'a mut VecView<u8>),
    #[cfg(feature = "alloc")]
    Heap(&'a mut Vec<u8>),
}

macro_rules! either {
    ($store:expr, $vec:ident => $action:expr) => {
        match $store {
            Store::Fixed($vec) => $action,
            #[cfg(feature = "alloc")]
            Store::Heap($vec) => $action,
        }
    };
}

/// Appends to a [`Buffer`]. Running out of room is remembered, and reported when the frame is finished.
pub struct Writer<'a> {
    store: Store<'a>,
    pub(super) overflowed: bool,
    pub(super) detached: usize,
}

impl<'a> Writer<'a> {
    #[inline]
    fn over(store: Store<'a>) -> Self {
        Self { store, overflowed: false, detached: 0 }
    }

    /// Appends bytes.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        match &mut self.store {
            Store::Fixed(vec) => self.overflowed |= vec.extend_from_slice(bytes).is_err(),
            #[cfg(feature = "alloc")]
            Store::Heap(vec) => vec.extend_from_slice(bytes),
        }
    }

    /// Appends one byte.
    #[inline]
    pub fn byte(&mut self, byte: u8) {
        match &mut self.store {
            // Firmware then has one routine that appends, and no copy of `push` at each use.
            Store::Fixed(_) => self.put(&[byte]),
            #[cfg(feature = "alloc")]
            Store::Heap(vec) => vec.push(byte),
        }
    }

    /// Appends a number, seven bits to a byte with the lowest first.
    #[inline]
    pub fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    /// Appends bytes behind their length as a varint.
    #[inline]
    pub fn delimited(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.put(bytes);
    }

    /// Ends the frame with `len` bytes that the caller will send from where they are. Not on a line.
    pub fn detach(&mut self, len: usize) {
        self.detached = len;
    }

    /// How many bytes the buffer holds.
    #[inline]
    pub fn position(&self) -> usize {
        either!(&self.store, vec => vec.len())
    }

    /// Whether all that was appended found room.
    #[inline]
    pub fn fits(&self) -> Result<(), CodecError> {
        if self.overflowed { Err(CodecError::Full) } else { Ok(()) }
    }

    /// How many more bytes fit.
    pub(super) fn room(&self) -> usize {
        match &self.store {
            Store::Fixed(vec) => vec.capacity() - vec.len(),
            #[cfg(feature = "alloc")]
            Store::Heap(_) => usize::MAX,
        }
    }

    /// What was written from `start` on.
    #[inline]
    pub(crate) fn since(&mut self, start: usize) -> &mut [u8] {
        either!(&mut self.store, vec => vec.get_mut(start..)).unwrap_or_default()
    }

    #[inline]
    pub(super) fn truncate(&mut self, len: usize) {
        either!(&mut self.store, vec => vec.truncate(len));
    }

    #[cfg(feature = "protobuf")]
    pub(crate) fn heap(&mut self) -> Option<&mut Vec<u8>> {
        match &mut self.store {
            Store::Fixed(_) => None,
            Store::Heap(vec) => Some(vec),
        }
    }
}
