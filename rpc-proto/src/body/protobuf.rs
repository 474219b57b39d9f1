//! Bodies of Hadoop's protobuf engine: one prost message behind its length.

use prost::Message;

use super::{CodecError, MAX_DECODED};
use crate::wire::Writer;
use crate::wire::fields::{Cursor, Fields, Value};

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
    Ok(())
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
    // A field that this reader cannot skip (a group) hides those after it; prost has accepted them.
    Fields::new(required)
        .flatten()
        .all(|(wanted, _)| Fields::new(bytes).any(|field| field.is_none_or(|f| f.0 == wanted)))
}

/// How many strings and messages `bytes` seems to hold, at any depth.
fn count_parts(bytes: &[u8], depth: u8) -> usize {
    let inside = |field| match field {
        (_, Value::Bytes(inner)) if depth < MAX_DEPTH => 1 + count_parts(inner, depth + 1),
        _ => 0,
    };
    Fields::new(bytes).map(|field| field.map(inside)).sum::<Option<usize>>().unwrap_or(0)
}
