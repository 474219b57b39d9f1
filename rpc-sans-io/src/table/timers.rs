//! A table's timers. Calls with one timeout fall due in the order that they start, so those go on a list
//! at a constant cost; the others go in a binary heap.

use super::{NONE, Storage, Table};
use crate::Instant;

#[derive(Clone, Copy)]
pub(super) enum Timer {
    Off,
    Listed { before: u32, after: u32 },
    Heaped { cell: u32 },
}

impl<T, S: Storage> Table<T, S> {
    /// The earliest timer, and its entry's id.
    #[inline]
    pub(crate) fn next_timer(&self) -> Option<(Instant, u64)> {
        let first = self.slots.get(self.earliest() as usize)?;
        Some((first.due, first.id))
    }

    /// When that is due.
    #[inline]
    pub(crate) fn next_due(&self) -> Instant {
        self.slots.get(self.earliest() as usize).map_or(Instant::NEVER, |first| first.due)
    }

    #[inline]
    fn earliest(&self) -> u32 {
        match self.slots.get(self.list.0 as usize) {
            _ if self.heap_len == 0 => self.list.0,
            Some(listed) if listed.due <= self.due_in(0) => self.list.0,
            _ => self.slots[0].heap_cell,
        }
    }

    #[inline]
    pub(super) fn start_timer(&mut self, at: u32, due: Instant) {
        self.slot(at).due = due;
        if due == Instant::NEVER {
            return;
        }
        // One long timer at the end of the list must not keep all later ones off it.
        let last = self.list.1;
        if last != NONE && self.slot(last).due > due {
            self.stop_timer(last);
            self.push_heap(last);
        }
        let last = self.list.1;
        if last != NONE && self.slot(last).due > due {
            return self.push_heap(at);
        }
        self.slot(at).timer = Timer::Listed { before: NONE, after: NONE };
        self.join(last, at);
        self.list.1 = at;
    }

    #[inline]
    pub(super) fn stop_timer(&mut self, at: u32) {
        match core::mem::replace(&mut self.slot(at).timer, Timer::Off) {
            Timer::Off => {}
            Timer::Listed { before, after } => self.join(before, after),
            Timer::Heaped { cell } => {
                self.heap_len -= 1;
                if cell != self.heap_len {
                    let last = self.slot(self.heap_len).heap_cell;
                    self.settle(last, cell);
                }
            }
        }
    }

    /// Makes `second` follow `first` on the list.
    #[inline]
    fn join(&mut self, first: u32, second: u32) {
        match self.slots.get_mut(first as usize).map(|slot| &mut slot.timer) {
            Some(Timer::Listed { after, .. }) => *after = second,
            _ => self.list.0 = second,
        }
        match self.slots.get_mut(second as usize).map(|slot| &mut slot.timer) {
            Some(Timer::Listed { before, .. }) => *before = first,
            _ => self.list.1 = first,
        }
    }

    fn push_heap(&mut self, at: u32) {
        self.heap_len += 1;
        self.settle(at, self.heap_len - 1);
    }

    /// Puts the timer of slot `at` in the heap, starting from the vacant `cell`.
    fn settle(&mut self, at: u32, mut cell: u32) {
        let due = self.slot(at).due;
        loop {
            let children = (2 * cell + 1..=2 * cell + 2).filter(|&child| child < self.heap_len);
            let next = match children.min_by_key(|&child| self.due_in(child)) {
                _ if cell > 0 && self.due_in((cell - 1) / 2) > due => (cell - 1) / 2,
                Some(child) if self.due_in(child) < due => child,
                _ => return self.place(at, cell),
            };
            let moved = self.slot(next).heap_cell;
            self.place(moved, cell);
            cell = next;
        }
    }

    fn due_in(&self, cell: u32) -> Instant {
        self.slots[self.slots[cell as usize].heap_cell as usize].due
    }

    fn place(&mut self, at: u32, cell: u32) {
        self.slot(cell).heap_cell = at;
        self.slot(at).timer = Timer::Heaped { cell };
    }
}
