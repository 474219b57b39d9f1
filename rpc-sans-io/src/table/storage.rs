//! Where a table keeps its entries.

use core::ops::DerefMut;

/// How many calls a machine can hold: [`Fixed`], or `Growable` with the `alloc` feature.
pub trait Storage {
    #[doc(hidden)]
    type Slots<T>: Default + DerefMut<Target = [T]>;

    #[doc(hidden)]
    fn push<T>(slots: &mut Self::Slots<T>, slot: T) -> bool;
}

/// Room for `N` calls, inside the machine.
#[derive(Debug)]
pub enum Fixed<const N: usize> {}

impl<const N: usize> Storage for Fixed<N> {
    type Slots<T> = heapless::Vec<T, N>;

    fn push<T>(slots: &mut Self::Slots<T>, slot: T) -> bool {
        slots.push(slot).is_ok()
    }
}

/// Room for any number of calls, on the heap.
#[cfg(feature = "alloc")]
#[derive(Debug)]
pub enum Growable {}

#[cfg(feature = "alloc")]
impl Storage for Growable {
    type Slots<T> = alloc::vec::Vec<T>;

    fn push<T>(slots: &mut Self::Slots<T>, slot: T) -> bool {
        slots.push(slot);
        true
    }
}
