//! Bodies of Hadoop's protobuf engine: one prost message behind its length.

use prost::Message;

use super::{CodecError, Meter, required, sharing};
use crate::wire::fields::Cursor;
use crate::wire::{Hadoop, Writer};

/// prost cannot be metered, so each string or message in a body is taken to build this much.
const ASSUMED_COST: usize = 128;
/// prost's own limit.
const MAX_DEPTH: u8 = 100;
/// A shorter body is taken to build its own length.
const COUNTED_FROM: usize = 1024;
/// The wire type that opens a group. The next one closes it.
pub(super) const GROUP: u64 = 3;

/// Appends `message`.
pub fn encode(message: &impl Message, out: &mut Writer<'_>) -> Result<(), CodecError> {
    let len = message.encoded_len();
    out.varint(len as u64);
    match out.heap() {
        Some(vec) => {
            vec.reserve(len);
            message.encode_raw(vec);
        }
        None => out.put(&message.encode_to_vec()),
    }
    out.fits()
}

/// Reads a message within the default limit, and refuses one that lacks a required field at any depth.
pub fn decode<T: Message + Default + 'static>(body: &[u8]) -> Result<T, CodecError> {
    decode_metered(Hadoop, body)
}

/// Like [`decode`], with the limit of `meter`.
pub fn decode_metered<T: Message + Default + 'static>(
    meter: impl Meter,
    body: &[u8],
) -> Result<T, CodecError> {
    const UNREADABLE: CodecError = CodecError::Invalid("the protobuf message cannot be parsed");
    let mut cursor = Cursor(body);
    let bytes = cursor.delimited().ok_or(UNREADABLE)?;
    CodecError::end_of(cursor.0)?;
    let parts = if bytes.len() < COUNTED_FROM { 0 } else { count_parts(bytes, 0) };
    let (cost, limit) =
        (parts.saturating_mul(ASSUMED_COST).saturating_add(bytes.len()), meter.limit(body.len()));
    if cost > limit {
        return Err(CodecError::TOO_COSTLY);
    }
    let message =
        sharing::share(bytes).map_or_else(|| T::decode(bytes), T::decode).map_err(|_| UNREADABLE)?;
    required::check::<T>(bytes, limit)?;
    meter.record(cost);
    Ok(message)
}

/// How many strings and messages `bytes` seems to hold, at any depth.
fn count_parts(bytes: &[u8], depth: u8) -> usize {
    let mut fields = fields(bytes);
    let inside = |content| if depth < MAX_DEPTH { count_parts(content, depth + 1) } else { 0 };
    // A group's fields are counted as they come, since prost builds them before it misses the group's end.
    core::iter::from_fn(|| fields.next_token())
        .map(|field| field.content.map_or(usize::from(field.key & 7 == GROUP), |content| 1 + inside(content)))
        .sum()
}

pub(super) struct Field<'a> {
    /// The number and the wire type.
    pub(super) key: u64,
    /// The content of a string, a message or a group.
    pub(super) content: Option<&'a [u8]>,
}

impl Field<'_> {
    pub(super) fn number(&self) -> u64 {
        self.key >> 3
    }
}

/// A message's own fields, up to the first malformed one.
pub(super) fn fields(bytes: &[u8]) -> Fields<'_> {
    Fields(bytes)
}

pub(super) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Whether the fields reach the end of the bytes.
    pub(super) fn reach_the_end(mut self) -> bool {
        while !self.0.is_empty() {
            if self.next().is_none() {
                return false;
            }
        }
        true
    }

    /// The next field, where a group's start and its end count as fields with no content.
    #[inline]
    fn next_token(&mut self) -> Option<Field<'a>> {
        let mut cursor = Cursor(self.0);
        let key = cursor.varint().filter(|key| key >> 3 > 0)?;
        let content = match key & 7 {
            0 => cursor.varint().map(|_| None)?,
            1 => cursor.take(8).map(|_| None)?,
            2 => Some(cursor.delimited()?),
            3 | 4 => None,
            5 => cursor.take(4).map(|_| None)?,
            _ => return None,
        };
        self.0 = cursor.0;
        Some(Field { key, content })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let mut field = self.next_token().filter(|field| field.key & 7 != GROUP + 1)?;
        let (start, mut open) = (self.0, usize::from(field.key & 7 == GROUP));
        while open > 0 {
            field.content = Some(&start[..start.len() - self.0.len()]);
            match self.next_token()?.key & 7 {
                GROUP => open += 1,
                end if end == GROUP + 1 => open -= 1,
                _ => {}
            }
        }
        Some(field)
    }
}
