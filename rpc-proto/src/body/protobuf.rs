//! Bodies of Hadoop's protobuf engine: one prost message behind its length.

use prost::Message;

use super::{CodecError, MAX_DECODED};
use crate::wire::Writer;
use crate::wire::fields::Cursor;

/// prost cannot be metered, so each string or message in a body is taken to build this much.
const ASSUMED_COST: usize = 128;
/// prost's own limit.
const MAX_DEPTH: u8 = 100;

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

/// Reads a message, and refuses one that lacks a required field of its own.
pub fn decode<T: Message + Default>(body: &[u8]) -> Result<T, CodecError> {
    const UNREADABLE: CodecError = CodecError::Invalid("the protobuf message cannot be parsed");
    let mut cursor = Cursor(body);
    let bytes = cursor.delimited().ok_or(UNREADABLE)?;
    CodecError::end_of(cursor.0)?;
    // Each string or message takes two bytes or more, so only a long body can hold too many.
    if bytes.len() / 2 > MAX_DECODED / ASSUMED_COST && count_parts(bytes, 0) > MAX_DECODED / ASSUMED_COST {
        return Err(CodecError::TOO_COSTLY);
    }
    let mut message = T::default();
    // prost does not check for required fields, but it writes exactly those for a default message.
    let mut room = [0; 128];
    let spilled;
    let required = match message.encode(&mut &mut room[..]) {
        Ok(()) => &room[..message.encoded_len()],
        Err(_) => {
            spilled = message.encode_to_vec();
            &spilled
        }
    };
    message.merge(bytes).map_err(|_| UNREADABLE)?;
    if has_fields_of(required, bytes) {
        Ok(message)
    } else {
        Err(CodecError::Invalid("the protobuf message lacks a required field"))
    }
}

fn has_fields_of(required: &[u8], bytes: &[u8]) -> bool {
    let numbers = |bytes| fields(bytes).filter(|field| !field.in_group).map(|field| field.number);
    numbers(required).all(|wanted| numbers(bytes).any(|number| number == wanted))
}

/// How many strings and messages `bytes` seems to hold, at any depth.
fn count_parts(bytes: &[u8], depth: u8) -> usize {
    let inside = |part| if depth < MAX_DEPTH { count_parts(part, depth + 1) } else { 0 };
    fields(bytes).filter_map(|field| field.part).map(|part| 1 + inside(part)).sum()
}

struct Field<'a> {
    number: u64,
    in_group: bool,
    /// The content of a string or a message. A group has none: its fields follow it.
    part: Option<&'a [u8]>,
}

/// A message's fields, as far as prost would read: through groups, and up to the first malformed one.
fn fields(bytes: &[u8]) -> impl Iterator<Item = Field<'_>> {
    let (mut cursor, mut groups) = (Cursor(bytes), 0usize);
    core::iter::from_fn(move || {
        let (key, in_group) = (cursor.varint()?, groups > 0);
        let part = match key & 7 {
            _ if key >> 3 == 0 => return None,
            0 => cursor.varint().map(|_| None)?,
            1 => cursor.take(8).map(|_| None)?,
            2 => Some(cursor.delimited()?),
            3 => {
                groups += 1;
                Some(&[][..])
            }
            4 => {
                groups = groups.checked_sub(1)?;
                None
            }
            5 => cursor.take(4).map(|_| None)?,
            _ => return None,
        };
        Some(Field { number: key >> 3, in_group, part })
    })
}
