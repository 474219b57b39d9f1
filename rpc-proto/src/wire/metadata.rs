//! The optional fields of a call. Both wires write them as protobuf, with Hadoop's field numbers.

use super::fields::{Fields, Value};

pub(super) const RETRY: u32 = 5;
const CALLER_CONTEXT: u32 = 7;
pub(super) const STATE_ID: u32 = 8;
pub(super) const CREDIT: u32 = 100;
pub(super) const INCARNATION: u32 = 101;
pub(super) const FLOOR: u32 = 102;
const ENTRY: u32 = 103;

/// The optional fields that came with a call. They are parsed only when asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Metadata<'a>(pub &'a [u8]);

impl<'a> Metadata<'a> {
    /// Hadoop's caller context: a label for audit logs.
    pub fn caller_context(self) -> Option<&'a str> {
        Fields::new(Fields::new(self.0).bytes(CALLER_CONTEXT)?).text(1)
    }

    /// The highest state id that the client has seen.
    pub fn state_id(self) -> Option<i64> {
        Fields::new(self.0).number(STATE_ID).map(|id| id as i64)
    }

    /// The entry called `key`.
    pub fn get(self, key: &str) -> Option<&'a [u8]> {
        self.entries().filter(|entry| entry.0 == key).last().map(|entry| entry.1)
    }

    /// The entries that the application added.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        Fields::new(self.0).flatten().filter_map(|field| match field {
            (ENTRY, Value::Bytes(entry)) => Some((Fields::new(entry).text(1)?, Fields::new(entry).bytes(2)?)),
            _ => None,
        })
    }
}

/// Entries may be secret, so only the size is shown.
impl core::fmt::Debug for Metadata<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "Metadata({} bytes)", self.0.len())
    }
}

#[cfg(feature = "alloc")]
pub use owned::MetadataBuf;

#[cfg(feature = "alloc")]
mod owned {
    use alloc::vec::Vec;

    use super::*;
    use crate::wire::Buffer;

    /// [`Metadata`] that is being built, or kept. A later value replaces an earlier one.
    #[derive(Clone, Default)]
    pub struct MetadataBuf(Vec<u8>);

    impl MetadataBuf {
        /// The fields.
        #[inline]
        pub fn view(&self) -> Metadata<'_> {
            Metadata(&self.0)
        }

        /// Sets Hadoop's caller context.
        pub fn set_caller_context(&mut self, context: &str) {
            self.remove(|number, _| number == CALLER_CONTEXT);
            self.0.writer().message_field(CALLER_CONTEXT, |out| out.bytes_field(1, context));
        }

        /// Sets the state id.
        pub fn set_state_id(&mut self, state_id: i64) {
            self.remove(|number, _| number == STATE_ID);
            self.0.writer().number_field(STATE_ID, state_id as u64);
        }

        /// Sets the entry called `key`. A Java server ignores it.
        pub fn insert(&mut self, key: &str, value: &[u8]) {
            self.remove(|number, field| {
                matches!((number, field), (ENTRY, Value::Bytes(entry)) if Fields::new(entry).text(1) == Some(key))
            });
            self.0.writer().message_field(ENTRY, |out| {
                out.bytes_field(1, key);
                out.bytes_field(2, value);
            });
        }

        fn remove(&mut self, is_unwanted: impl Fn(u32, Value<'_>) -> bool) {
            *self = Self::without(self.view(), is_unwanted);
        }

        /// A copy of `metadata` that lacks the unwanted fields.
        #[inline]
        fn without(metadata: Metadata<'_>, is_unwanted: impl Fn(u32, Value<'_>) -> bool) -> Self {
            let mut kept = Vec::new();
            let mut fields = Fields::new(metadata.0);
            let mut rest = metadata.0;
            while let Some(Some((number, value))) = fields.next() {
                if !is_unwanted(number, value) {
                    kept.extend_from_slice(&rest[..rest.len() - fields.rest().len()]);
                }
                rest = fields.rest();
            }
            Self(kept)
        }
    }

    /// Keeps every field, known or not, but those that describe one attempt on one connection.
    impl From<Metadata<'_>> for MetadataBuf {
        #[inline]
        fn from(metadata: Metadata<'_>) -> Self {
            Self::without(metadata, |number, _| matches!(number, 0..=RETRY | CREDIT | INCARNATION | FLOOR))
        }
    }

    impl core::fmt::Debug for MetadataBuf {
        fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
            self.view().fmt(f)
        }
    }
}
