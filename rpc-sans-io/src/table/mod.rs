//! Entries found by id, each with a timer, in one array of slots.
//!
//! Besides its own entry, slot `n` holds bucket `n` of a chained hash table and cell `n` of the timers'
//! heap, so fixed and growable storage need only the one array.

mod storage;
mod timers;

#[cfg(feature = "alloc")]
pub use storage::Growable;
pub use storage::{Fixed, Storage};
use timers::Timer;

use crate::Instant;

const NONE: u32 = u32::MAX;
/// An empty table with more slots than this gives them back.
const KEPT_SLOTS: usize = 4096;

pub(crate) struct Table<T, S: Storage> {
    slots: S::Slots<Slot<T>>,
    len: usize,
    free: u32,
    /// The first and the last of the timers that were set in order.
    list: (u32, u32),
    heap_len: u32,
}

struct Slot<T> {
    id: u64,
    /// The next in the entry's bucket, or the next free slot.
    chain: u32,
    bucket: u32,
    heap_cell: u32,
    due: Instant,
    timer: Timer,
    value: Option<T>,
}

impl<T, S: Storage> Table<T, S> {
    pub(crate) fn new() -> Self {
        Self { slots: Default::default(), len: 0, free: NONE, list: (NONE, NONE), heap_len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Makes sure that the next `insert` has a slot, if the storage allows.
    #[inline]
    pub(crate) fn reserve(&mut self) -> bool {
        self.free != NONE || self.grow()
    }

    /// Enters `value` under an id that is not in the table, after `reserve` has succeeded.
    #[inline]
    pub(crate) fn insert(&mut self, id: u64, due: Instant, value: T) {
        let at = self.free;
        self.free = self.slot(at).chain;
        let slot = self.slot(at);
        (slot.id, slot.value) = (id, Some(value));
        self.len += 1;
        self.link(at);
        self.start_timer(at, due);
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        let (_, at) = self.find(id)?;
        self.slot(at).value.as_mut()
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: u64) -> Option<T> {
        self.remove_with(id, Option::take)?
    }

    /// Removes an entry, dropping in place what `take` leaves of it.
    #[inline]
    pub(crate) fn remove_with<R>(&mut self, id: u64, take: impl FnOnce(&mut Option<T>) -> R) -> Option<R> {
        let (before, at) = self.find(id)?;
        self.stop_timer(at);
        let free = core::mem::replace(&mut self.free, at);
        let next = core::mem::replace(&mut self.slot(at).chain, free);
        match before {
            NONE => self.slot(self.bucket_of(id)).bucket = next,
            _ => self.slot(before).chain = next,
        }
        let taken = take(&mut self.slot(at).value);
        self.slot(at).value = None;
        self.len -= 1;
        if self.len == 0 && self.slots.len() > KEPT_SLOTS {
            *self = Self::new();
        }
        Some(taken)
    }

    /// Gives most slots back if few of very many are in use.
    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) fn shrink_if_sparse(&mut self) {
        if self.slots.len() > KEPT_SLOTS.max(self.len * 16) {
            self.rebuild();
        }
    }

    #[cfg(feature = "alloc")]
    #[cold]
    fn rebuild(&mut self) {
        for slot in core::mem::replace(self, Self::new()).slots.iter_mut() {
            if let Some(value) = slot.value.take() {
                self.reserve();
                self.insert(slot.id, slot.due, value);
            }
        }
    }

    #[inline]
    pub(crate) fn set_timer(&mut self, id: u64, due: Instant) {
        if let Some((_, at)) = self.find(id)
            && self.slot(at).due != due
        {
            self.stop_timer(at);
            self.start_timer(at, due);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.slots.iter().filter_map(|slot| Some((slot.id, slot.value.as_ref()?)))
    }

    #[cfg(all(feature = "alloc", target_has_atomic = "64"))]
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|slot| slot.value.as_mut())
    }

    /// The id of an entry at or after the slot `cursor`, which it moves there.
    pub(crate) fn next_from(&self, cursor: &mut usize) -> Option<u64> {
        *cursor += self.slots.get(*cursor..)?.iter().position(|slot| slot.value.is_some())?;
        Some(self.slots[*cursor].id)
    }

    /// The slot of `id`, after the one before it in its bucket.
    #[inline]
    fn find(&self, id: u64) -> Option<(u32, u32)> {
        if self.len == 0 {
            return None;
        }
        let (mut before, mut at) = (NONE, self.slots[self.bucket_of(id) as usize].bucket);
        loop {
            let slot = self.slots.get(at as usize)?;
            if slot.id == id {
                return Some((before, at));
            }
            (before, at) = (at, slot.chain);
        }
    }

    /// Neighbouring ids get neighbouring buckets, and the higher bits spread ids that come with a stride.
    #[inline]
    fn bucket_of(&self, id: u64) -> u32 {
        let bits = self.slots.len().ilog2();
        let (id, turn) = (id as u32, id as u32 >> bits);
        id.wrapping_add(turn).wrapping_add(turn >> bits) & ((1 << bits) - 1)
    }

    #[inline]
    fn link(&mut self, at: u32) {
        let bucket = self.bucket_of(self.slots[at as usize].id);
        self.slot(at).chain = core::mem::replace(&mut self.slot(bucket).bucket, at);
    }

    #[cold]
    fn grow(&mut self) -> bool {
        let at = self.slots.len() as u32;
        let (due, timer) = (Instant::NEVER, Timer::Off);
        let slot = Slot { id: 0, chain: NONE, bucket: NONE, heap_cell: NONE, due, timer, value: None };
        if at == NONE || !S::push(&mut self.slots, slot) {
            return false;
        }
        self.free = at;
        if self.slots.len().is_power_of_two() {
            self.slots.iter_mut().for_each(|slot| slot.bucket = NONE);
            (0..at).for_each(|live| self.link(live));
        }
        true
    }

    #[inline]
    fn slot(&mut self, at: u32) -> &mut Slot<T> {
        &mut self.slots[at as usize]
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() })]

        #[test]
        fn agrees_with_a_map(steps in prop::collection::vec((0..3u8, 0..48u64, 0..50u64), 0..400)) {
            let (mut table, mut model) = (Table::<u64, Fixed<37>>::new(), BTreeMap::new());
            for (step, id, due) in steps {
                let (id, due) = (id * 64, if due == 0 { Instant::NEVER } else { Instant::from_millis(due) });
                match (step, model.contains_key(&id)) {
                    (0, _) => prop_assert_eq!(table.remove(id), model.remove(&id).map(|_| id)),
                    (_, true) => {
                        table.set_timer(id, due);
                        model.insert(id, due);
                    }
                    _ if table.reserve() => {
                        table.insert(id, due, id);
                        model.insert(id, due);
                    }
                    _ => prop_assert_eq!(model.len(), 37),
                }
                prop_assert_eq!(table.len(), model.len());
                let first = table.next_timer();
                prop_assert_eq!(first.map(|(due, _)| due), model.values().min().and_then(|due| due.finite()));
                prop_assert!(first.is_none_or(|(due, id)| model[&id] == due));
            }
        }
    }
}
