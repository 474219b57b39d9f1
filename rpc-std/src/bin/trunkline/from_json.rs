//! JSON to postcard, by a described type. Numbers are read from their digits, and so stay exact.

use std::fmt::Display;
use std::str::FromStr;

use rpc_sans_io::body::encode;
use rpc_sans_io::schema::{Member, Type, View};
use rpc_sans_io::shape::Scalar;
use rpc_std::wire::Writer;
use serde_json::{Map, Value};

use crate::cbor;
use crate::types::{is_nullable, joined};

/// The most characters of a wrong value that an error repeats.
const MAX_QUOTED: usize = 60;
/// The floats that JSON has no number for.
const NOT_FINITE: [&str; 3] = ["NaN", "inf", "-inf"];

/// Where a value is wrong, and how.
pub(crate) struct Mismatch {
    /// Such as `.points[2].x`.
    pub(crate) path: String,
    pub(crate) cause: String,
}

impl Mismatch {
    fn new(ty: View<'_>, cause: impl Display) -> Self {
        Self { path: String::new(), cause: format!("expected {ty}, {cause}") }
    }

    fn found(ty: View<'_>, json: &Value) -> Self {
        Self::new(ty, format_args!("but got {}", shortened(&json.to_string())))
    }

    fn inside(self, step: impl Display) -> Self {
        Self { path: format!("{step}{}", self.path), ..self }
    }
}

/// Appends the value that `word` holds: JSON, or else a string that needs no quotes.
pub(crate) fn argument(ty: View<'_>, word: &str, out: &mut Writer<'_>) -> Result<(), Mismatch> {
    let text = word.trim_start_matches('\u{feff}').trim();
    match (serde_json::from_str::<Value>(text), bare(ty, word, text)) {
        (Ok(json), Some(_)) if is_text(ty) => write(ty, &json, out).map_err(|wrong| Mismatch {
            cause: format!("{}: quote it, as in '{}'", wrong.cause, Value::from(shortened(text))),
            ..wrong
        }),
        (Ok(json), _) => write(ty, &json, out),
        (Err(_), Some(string)) => write(ty, &string.into(), out),
        (Err(error), None) => {
            Err(Mismatch::new(ty, format_args!("but `{}` is not JSON ({error})", shortened(text))))
        }
    }
}

/// The string that `word` is without quotes, unless it may be JSON with a mistake. `text` is `word` trimmed.
fn bare<'a>(ty: View<'_>, word: &'a str, text: &'a str) -> Option<&'a str> {
    match ty.content() {
        _ if text.starts_with('"') => None,
        Type::Option(inner) if !is_nullable(ty.of(inner)) => bare(ty.of(inner), word, text),
        Type::Scalar(Scalar::String | Scalar::Char) => Some(word),
        Type::Scalar(Scalar::F32 | Scalar::F64) if NOT_FINITE.contains(&text) => Some(text),
        Type::Cbor if !text.starts_with(['{', '[']) => Some(word),
        Type::Enum(_) if !text.starts_with('{') => Some(text),
        _ => None,
    }
}

/// Whether its values, but for `None`, are strings in JSON.
fn is_text(ty: View<'_>) -> bool {
    let content = match ty.content() {
        Type::Option(inner) => ty.of(inner).content(),
        content => content,
    };
    matches!(content, Type::Scalar(Scalar::String | Scalar::Char))
}

fn write(ty: View<'_>, json: &Value, out: &mut Writer<'_>) -> Result<(), Mismatch> {
    match (ty.content(), json) {
        (Type::Scalar(kind), _) => scalar(*kind, json, out).ok_or_else(|| Mismatch::found(ty, json))?,
        (Type::Cbor, _) => out.delimited(&cbor::encode(json).ok_or_else(|| Mismatch::found(ty, json))?),
        (Type::Unknown, _) => return Err(Mismatch::new(ty, "whose layout is not described")),
        (Type::Option(_), Value::Null) => out.byte(0),
        (Type::Option(inner), _) => {
            out.byte(1);
            match json {
                _ if !is_nullable(ty.of(inner)) => write(ty.of(inner), json, out)?,
                Value::Array(wrapped) if wrapped.len() == 1 => write(ty.of(inner), &wrapped[0], out)?,
                _ => return Err(Mismatch::new(ty, "which is null or a value in brackets")),
            }
        }
        (Type::Seq(element), Value::String(text)) if **element == Type::Scalar(Scalar::U8) => {
            out.delimited(text.as_bytes());
        }
        (Type::Seq(element), Value::Array(values)) => {
            out.varint(values.len() as u64);
            elements(std::iter::repeat(ty.of(element)), values, out)?;
        }
        (Type::Array(len, element), Value::Array(values)) if values.len() == *len as usize => {
            elements(std::iter::repeat(ty.of(element)), values, out)?;
        }
        (Type::Tuple(types), Value::Null) if types.is_empty() => {}
        (Type::Tuple(types), Value::Array(values)) if values.len() == types.len() => {
            elements(types.iter().map(|element| ty.of(element)), values, out)?
        }
        (Type::Map(key, value), Value::Object(entries)) => object(ty.of(key), ty.of(value), entries, out)?,
        (Type::Map(key, value), Value::Array(_)) => {
            let pair = Type::Tuple(vec![Type::clone(key), Type::clone(value)]);
            write(ty.of(&Type::Seq(Box::new(pair))), json, out)?;
        }
        (Type::Struct(fields), Value::Object(values)) => structure(ty, fields, values, out)?,
        (Type::Enum(variants), Value::String(name)) => variant(ty, variants, name, &Value::Null, out)?,
        (Type::Enum(variants), Value::Object(entry)) if entry.len() == 1 => {
            entry.iter().try_for_each(|(name, content)| variant(ty, variants, name, content, out))?;
        }
        _ => return Err(Mismatch::found(ty, json)),
    }
    Ok(())
}

fn elements<'a>(
    types: impl IntoIterator<Item = View<'a>>,
    values: &[Value],
    out: &mut Writer<'_>,
) -> Result<(), Mismatch> {
    types.into_iter().zip(values).enumerate().try_for_each(|(index, (ty, json))| {
        write(ty, json, out).map_err(|wrong| wrong.inside(format_args!("[{index}]")))
    })
}

fn object(
    key: View<'_>,
    value: View<'_>,
    entries: &Map<String, Value>,
    out: &mut Writer<'_>,
) -> Result<(), Mismatch> {
    out.varint(entries.len() as u64);
    entries.iter().try_for_each(|(name, json)| {
        // An object's keys are strings, so a number or a `bool` comes in quotes.
        let parsed =
            serde_json::from_str(name).ok().filter(|_| !is_text(key)).unwrap_or_else(|| name.as_str().into());
        let written = write(key, &parsed, out).and_then(|()| write(value, json, out));
        written.map_err(|wrong| wrong.inside(format_args!("[{name:?}]")))
    })
}

fn structure(
    ty: View<'_>,
    fields: &[Member],
    values: &Map<String, Value>,
    out: &mut Writer<'_>,
) -> Result<(), Mismatch> {
    if let Some(extra) = values.keys().find(|&key| fields.iter().all(|field| field.name != *key)) {
        let names = joined(fields.iter().map(|field| &field.name));
        return Err(Mismatch::new(ty, format_args!("which has no field `{extra}`, only {names}")));
    }
    fields.iter().try_for_each(|Member { name, ty: field, default, .. }| match (values.get(name), default) {
        (Some(json), _) => {
            write(ty.of(field), json, out).map_err(|wrong| wrong.inside(format_args!(".{name}")))
        }
        (None, Some(default)) => {
            out.put(default);
            Ok(())
        }
        (None, None) => {
            Err(Mismatch::new(ty, format_args!("but its field `{name}: {}` is missing", ty.of(field))))
        }
    })
}

fn variant(
    ty: View<'_>,
    variants: &[Member],
    name: &str,
    json: &Value,
    out: &mut Writer<'_>,
) -> Result<(), Mismatch> {
    let Some(index) = variants.iter().position(|variant| variant.name == name) else {
        let names = joined(variants.iter().map(|variant| &variant.name));
        return Err(Mismatch::new(ty, format_args!("which has no variant `{name}`, only {names}")));
    };
    out.varint(index as u64);
    write(ty.of(&variants[index].ty).payload(), json, out)
        .map_err(|wrong| wrong.inside(format_args!(".{name}")))
}

fn scalar(kind: Scalar, json: &Value, out: &mut Writer<'_>) -> Option<()> {
    let written = match kind {
        Scalar::Bool => encode(&json.as_bool()?, out),
        Scalar::U8 => encode(&number::<u8>(json)?, out),
        Scalar::U16 => encode(&number::<u16>(json)?, out),
        Scalar::U32 => encode(&number::<u32>(json)?, out),
        Scalar::U64 => encode(&number::<u64>(json)?, out),
        Scalar::U128 => encode(&number::<u128>(json)?, out),
        Scalar::I8 => encode(&number::<i8>(json)?, out),
        Scalar::I16 => encode(&number::<i16>(json)?, out),
        Scalar::I32 => encode(&number::<i32>(json)?, out),
        Scalar::I64 => encode(&number::<i64>(json)?, out),
        Scalar::I128 => encode(&number::<i128>(json)?, out),
        Scalar::F32 => encode(&float(json, f32::is_finite)?, out),
        Scalar::F64 => encode(&float(json, f64::is_finite)?, out),
        Scalar::Char => encode(&json.as_str()?.parse::<char>().ok()?, out),
        Scalar::String => encode(json.as_str()?, out),
    };
    written.ok()
}

fn number<T: FromStr>(json: &Value) -> Option<T> {
    json.as_number()?.as_str().parse().ok()
}

/// A number that is too large for its type is refused, and does not become infinity.
fn float<T: FromStr + Copy>(json: &Value, is_finite: fn(T) -> bool) -> Option<T> {
    match json.as_str() {
        Some(word) if NOT_FINITE.contains(&word) => word.parse().ok(),
        _ => number(json).filter(|&value| is_finite(value)),
    }
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(MAX_QUOTED).map_or_else(|| text.into(), |(end, _)| format!("{}...", &text[..end]))
}
