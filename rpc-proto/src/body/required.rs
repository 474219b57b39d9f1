//! Finds a missing required field at any depth of a protobuf message.
//!
//! prost does not check for required fields, and shows nothing of a message's schema. But it writes every required
//! field of a message that has none set. So this decodes a tiny sample that leads to a nested message, encodes it
//! again, and reads the required fields from what comes out. It does so once for each path that a body has, and with
//! `std` each thread remembers the answers.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use prost::Message;

use super::CodecError;
use super::protobuf::{Field, GROUP, fields};
use crate::wire::Buffer;

/// A field with the number 19,000, which protobuf reserves. A message drops it, and a string keeps it or fails.
const UNKNOWN_FIELD: &[u8] = &[0xc0, 0xa3, 0x09, 0x00];
/// What a sample is charged for each level of its path, so that a body cannot ask for endless ones.
const SAMPLE_COST: usize = 64;
const MISSING: CodecError = CodecError::Invalid("the protobuf message lacks a required field");
/// The most paths that a thread remembers for one type. A recursive type has no end of them.
#[cfg(feature = "std")]
const MAX_REMEMBERED: usize = 1024;

/// Checks `bytes`, which prost has decoded as a `T`. `budget` bounds the work.
pub(super) fn check<T: Message + Default + 'static>(bytes: &[u8], budget: usize) -> Result<(), CodecError> {
    let reencode = |sample: &[u8]| T::decode(sample).ok().map(|message| message.encode_to_vec());
    let check = |root: &mut Root| {
        has_fields_of(root.empty.get_or_insert_with(|| T::default().encode_to_vec()), bytes)?;
        Checker { reencode: &reencode, path: Vec::new(), budget, paths: &mut root.paths }
            .parts(bytes, &mut root.parts)
    };
    #[cfg(feature = "std")]
    {
        use core::any::TypeId;
        use core::cell::RefCell;

        std::thread_local!(static ROOTS: RefCell<BTreeMap<TypeId, Root>> = const { RefCell::new(BTreeMap::new()) });
        let remembered = ROOTS.try_with(|roots| {
            let mut roots = roots.try_borrow_mut().ok()?;
            let root = roots.entry(TypeId::of::<T>()).or_default();
            let checked = check(root);
            if root.paths > MAX_REMEMBERED {
                *root = Root::default();
            }
            Some(checked)
        });
        if let Ok(Some(checked)) = remembered {
            return checked;
        }
    }
    check(&mut Root::default())
}

/// What is known of one type.
#[derive(Default)]
struct Root {
    /// How it is written when none of its fields is set.
    empty: Option<Vec<u8>>,
    parts: Learned,
    /// How many entries `parts` has, at any depth.
    paths: usize,
}

fn has_fields_of(required: &[u8], bytes: &[u8]) -> Result<(), CodecError> {
    let is_whole =
        fields(required).all(|wanted| fields(bytes).any(|field| field.number() == wanted.number()));
    if is_whole { Ok(()) } else { Err(MISSING) }
}

/// What a sample has shown of each field of one message, by key.
type Learned = BTreeMap<u64, Part>;

enum Part {
    /// A string, packed numbers, or a field that the message does not have.
    Other,
    /// A message, and how it is written when none of its fields is set.
    Message { empty: Vec<u8>, parts: Learned },
    /// A message in a map's value, which prost leaves out while it has no field set.
    Omitted { parts: Learned },
}

struct Checker<'a> {
    reencode: &'a dyn Fn(&[u8]) -> Option<Vec<u8>>,
    /// The keys of the fields that lead to the message being checked.
    path: Vec<u64>,
    budget: usize,
    paths: &'a mut usize,
}

impl Checker<'_> {
    /// Checks the messages inside `bytes`. The depth is bounded, since prost has accepted each of them.
    fn parts(&mut self, bytes: &[u8], learned: &mut Learned) -> Result<(), CodecError> {
        for Field { key, content } in fields(bytes) {
            let Some(content) = content else { continue };
            self.path.push(key);
            let part = match learned.get_mut(&key) {
                Some(part) => part,
                None => learned.entry(key).or_insert(self.learn()?),
            };
            match part {
                Part::Other => {}
                _ if !fields(content).reach_the_end() => {}
                Part::Message { empty, parts } => {
                    has_fields_of(empty, content)?;
                    self.parts(content, parts)?;
                }
                Part::Omitted { parts } => {
                    has_fields_of(&self.sample(content)?.flatten().unwrap_or_default(), content)?;
                    self.parts(content, parts)?;
                }
            }
            self.path.pop();
        }
        Ok(())
    }

    /// Finds out what the field at the end of the path is.
    fn learn(&mut self) -> Result<Part, CodecError> {
        *self.paths += 1;
        let is_message = |written: &[u8]| written != UNKNOWN_FIELD && fields(written).reach_the_end();
        Ok(match self.sample(UNKNOWN_FIELD)? {
            Some(Some(empty)) if is_message(&empty) => Part::Message { empty, parts: Learned::new() },
            // A zero is no field, but is a number, and a field that the message lacks takes any content.
            Some(None) if self.sample(&[0; 8])?.is_none() => Part::Omitted { parts: Learned::new() },
            _ => Part::Other,
        })
    }

    /// Puts `content` at the end of the path, and gives what is there after decoding and encoding. The outer
    /// `None` means that it could not be decoded.
    fn sample(&mut self, content: &[u8]) -> Result<Option<Option<Vec<u8>>>, CodecError> {
        let cost = self.path.len().saturating_mul(SAMPLE_COST + content.len());
        self.budget = self.budget.checked_sub(cost).ok_or(CodecError::TOO_COSTLY)?;
        let sample = self.path.iter().rev().fold(content.to_vec(), |inner, &key| {
            let mut outer = Vec::new();
            let mut out = outer.writer();
            out.varint(key);
            if key & 7 == GROUP {
                out.put(&inner);
                out.varint(key + 1);
            } else {
                out.delimited(&inner);
            }
            outer
        });
        Ok((self.reencode)(&sample).map(|written| {
            let at = |bytes, &key| fields(bytes).find(|field| field.key == key)?.content;
            self.path.iter().try_fold(&written[..], at).map(<[u8]>::to_vec)
        }))
    }
}
