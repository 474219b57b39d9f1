//! JSON to and from the CBOR of a `#[message(serde)]` value.

use ciborium::Value as Cbor;
use serde_json::{Number, Value as Json};

/// `None` if a number is out of range.
pub(crate) fn encode(json: &Json) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(&from_json(json)?, &mut bytes).ok().map(|()| bytes)
}

/// `None` if the bytes are not one CBOR item. A byte string becomes an array, and a key that is no string its JSON.
pub(crate) fn decode(mut bytes: &[u8]) -> Option<Json> {
    ciborium::from_reader(&mut bytes)
        .ok()
        .filter(|_| bytes.is_empty())
        .and_then(|value| to_json(value, false))
}

fn from_json(json: &Json) -> Option<Cbor> {
    Some(match json {
        Json::Null => Cbor::Null,
        Json::Bool(flag) => Cbor::Bool(*flag),
        Json::Number(number) => match number.as_i128() {
            Some(integer) => integer.into(),
            None if number.is_f64() => Cbor::Float(number.as_f64()?),
            None => number.as_u128()?.into(),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(values) => Cbor::Array(values.iter().map(from_json).collect::<Option<_>>()?),
        Json::Object(entries) => {
            let entry = |(key, value): (&String, _)| Some((key.as_str().into(), from_json(value)?));
            Cbor::Map(entries.iter().map(entry).collect::<Option<_>>()?)
        }
    })
}

fn to_json(cbor: Cbor, is_in_key: bool) -> Option<Json> {
    Some(match cbor {
        Cbor::Bool(flag) => flag.into(),
        Cbor::Integer(integer) => Number::from_i128(integer.into())?.into(),
        Cbor::Float(float) => {
            Number::from_f64(float).map_or_else(|| format!("{float:?}").into(), Json::Number)
        }
        Cbor::Text(text) => text.into(),
        Cbor::Bytes(bytes) => bytes.into(),
        Cbor::Tag(_, value) => to_json(*value, is_in_key)?,
        Cbor::Array(values) => {
            values.into_iter().map(|value| to_json(value, is_in_key)).collect::<Option<_>>()?
        }
        Cbor::Map(entries) => {
            let entry = |(key, value)| {
                let key = match to_json(key, true)? {
                    Json::String(text) => text,
                    // Each level of keys inside keys would double the escapes.
                    _ if is_in_key => return None,
                    other => other.to_string(),
                };
                Some((key, to_json(value, is_in_key)?))
            };
            Json::Object(entries.into_iter().map(entry).collect::<Option<_>>()?)
        }
        _ => Json::Null,
    })
}
