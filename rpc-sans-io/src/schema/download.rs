//! Puts the pages of a description in version 1 together.

use alloc::vec::Vec;

use super::{MAX_LENGTH, Schema, TOO_LONG};
use crate::builtin::Page;

/// The pages that have come so far. Ask for the one at [`offset`](Self::offset) until they make a schema.
#[derive(Debug, Default)]
pub struct Download {
    bytes: Vec<u8>,
    /// The length and the digest that the first page gave.
    whole: Option<(u32, u32)>,
}

impl Download {
    /// Where the next page starts.
    pub fn offset(&self) -> u32 {
        self.bytes.len() as u32
    }

    /// Takes the next page. Gives the schema if that was the last, or why the description cannot be used.
    pub fn handle_page(&mut self, page: &Page) -> Result<Option<Schema>, &'static str> {
        let length = page.length as usize;
        if length > MAX_LENGTH {
            return Err(TOO_LONG);
        }
        if *self.whole.get_or_insert((page.length, page.digest)) != (page.length, page.digest) {
            return Err("it changed while it was being read");
        }
        self.bytes.extend_from_slice(&page.bytes);
        if self.bytes.len() > length || page.bytes.is_empty() && length > 0 {
            return Err("its pages do not add up to its length");
        }
        (self.bytes.len() == length).then(|| Schema::decode_version_1(&self.bytes)).transpose()
    }
}
