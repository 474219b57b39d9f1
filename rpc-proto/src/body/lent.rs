//! Arguments that are declared by reference, but cannot borrow from a frame.

use core::borrow::Borrow;
use core::ops::Deref;

/// What a method's `Args` hold for an argument that is declared as `&T`.
pub enum Lent<'a, T: Lend + ?Sized> {
    /// The caller's value.
    Borrowed(&'a T),
    /// The value that the server has decoded, to lend to the handler.
    Owned(T::Owned),
}

impl<T: Lend + ?Sized> Deref for Lent<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Borrowed(value) => value,
            Self::Owned(value) => value.borrow(),
        }
    }
}

/// A type that an argument can take by reference. Unlike `ToOwned`, it needs no `Clone`.
#[diagnostic::on_unimplemented(
    message = "an argument cannot be `&{Self}`",
    note = "take it by value. A slice of anything but bytes needs the feature `alloc`"
)]
pub trait Lend {
    /// What the server decodes.
    type Owned: Borrow<Self>;
}

impl<T> Lend for T {
    type Owned = T;
}

#[cfg(feature = "alloc")]
impl<T> Lend for [T] {
    type Owned = alloc::vec::Vec<T>;
}

#[cfg(feature = "std")]
impl Lend for std::path::Path {
    type Owned = std::path::PathBuf;
}
