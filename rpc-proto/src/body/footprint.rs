//! How much heap memory the standard containers take.
//!
//! serde tells a decoder the type that it is building, but not how that type allocates. The name of the type tells
//! the standard containers apart. Names are constants, so the optimizer keeps only the branch that applies.

use core::any::type_name;

/// What an allocator adds to each block, on average.
pub(super) const BLOCK: usize = 16;
/// The entries in one node of a `BTreeMap`, and the fewest buckets of a `HashMap`.
const NODE_ENTRIES: usize = 11;
const MIN_BUCKETS: usize = 4;

/// The memory of a collection `C` that holds `len` elements of `size` bytes each.
#[inline]
pub(super) fn of_collection<C>(len: usize, size: usize) -> usize {
    let name = name_of::<C>();
    // An element of no size takes no memory, but the count of them must still be bounded.
    let size = if size == 0 { BLOCK } else { size };
    let bytes = if name.starts_with("alloc::collections::btree") {
        // Entries arrive in order, which leaves the nodes a little over half full.
        let nodes = if len <= NODE_ENTRIES { 1 } else { len / 6 + 1 };
        nodes.saturating_mul(NODE_ENTRIES * size + 2 * BLOCK)
    } else if name.starts_with("std::collections::hash") {
        let buckets = len.saturating_add(len / 7 + 1).checked_next_power_of_two().unwrap_or(usize::MAX);
        buckets.max(MIN_BUCKETS).saturating_mul(size + 1)
    } else if name.starts_with("alloc::collections::linked_list") {
        len.saturating_mul(size + 2 * BLOCK)
    } else {
        len.saturating_mul(size)
    };
    bytes.saturating_add(BLOCK)
}

/// The memory that `T` takes beside its content's, if it is a pointer to a block of its own.
#[inline]
pub(super) fn of_pointer<T>() -> usize {
    match name_of::<T>() {
        name if name.starts_with("alloc::sync::Arc<") || name.starts_with("alloc::rc::Rc<") => 2 * BLOCK,
        name if name.starts_with("alloc::boxed::Box<") => BLOCK,
        _ => 0,
    }
}

#[inline]
fn name_of<T>() -> &'static str {
    let name = type_name::<T>();
    name.strip_prefix("core::option::Option<").unwrap_or(name)
}
