//! Pairs the writer's fields or variants with the reader's.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use crate::schema::Member;

/// For each of `written`, the index of the one of `read` that shares a name or an alias with it. If one could be
/// either of two, this gives its name.
pub(super) fn pair<'a>(written: &'a [Member], read: &'a [Member]) -> Result<Vec<Option<usize>>, &'a str> {
    if written.iter().map(|member| &member.name).eq(read.iter().map(|member| &member.name)) {
        return Ok((0..written.len()).map(Some).collect());
    }
    let mut indices = BTreeMap::new();
    for (index, member) in read.iter().enumerate() {
        for name in names(member) {
            if *indices.entry(name).or_insert(index) != index {
                return Err(name);
            }
        }
    }
    let mut is_taken = vec![false; read.len()];
    let partner = |member: &'a Member| {
        let mut found = names(member).filter_map(|name| indices.get(name).copied());
        let Some(index) = found.next() else { return Ok(None) };
        if found.any(|other| other != index) || core::mem::replace(&mut is_taken[index], true) {
            return Err(member.name.as_str());
        }
        Ok(Some(index))
    };
    written.iter().map(partner).collect()
}

fn names(member: &Member) -> impl Iterator<Item = &String> {
    member.aliases.iter().chain([&member.name])
}
