//! postcard to one line of JSON, by a described type. Neither the type nor the bytes are trusted.

use std::fmt::{Debug, Display, Write};

use rpc_sans_io::body::{CodecError, Decoder};
use rpc_sans_io::schema::{Member, Type, View};
use rpc_sans_io::shape::Scalar;
use rpc_std::Escaped;

use crate::cbor;
use crate::types::{is_nullable, is_unit};

const MAX_DEPTH: usize = 256;
/// A body may print as this much, and [`OUTPUT_PER_BYTE`] more for each byte that it has. A value of no bytes
/// prints as something too, so this also bounds the time.
const BASE_OUTPUT: usize = 4 << 20;
const OUTPUT_PER_BYTE: usize = 256;
const MAX_OUTPUT: usize = 1 << 30;

/// The JSON of the one value in `body`.
pub(crate) fn line(ty: View<'_>, body: &[u8]) -> Result<String, CodecError> {
    let limit = body.len().saturating_mul(OUTPUT_PER_BYTE).saturating_add(BASE_OUTPUT).min(MAX_OUTPUT);
    let mut printer = Printer { root: ty, input: Decoder::new(body), json: String::new(), limit, depth: 0 };
    printer.value(ty.ty)?;
    printer.input.end().map(|()| printer.json)
}

struct Printer<'a> {
    /// The whole value's type, through which the names in its parts are looked up.
    root: View<'a>,
    input: Decoder<'a>,
    json: String,
    limit: usize,
    depth: usize,
}

impl<'a> Printer<'a> {
    fn value(&mut self, ty: &'a Type) -> Result<(), CodecError> {
        if self.depth == MAX_DEPTH {
            return Err(CodecError::Invalid("the value is nested more than 256 deep"));
        }
        if self.json.len() > self.limit {
            return Err(CodecError::Invalid("it would print as far more than was sent"));
        }
        self.depth += 1;
        match self.root.of(ty).content() {
            Type::Scalar(kind) => self.scalar(*kind)?,
            Type::Cbor => {
                let value =
                    cbor::decode(self.input.read()?).ok_or(CodecError::Invalid("a value is not CBOR"))?;
                self.escaped(&value);
            }
            Type::Named(_) | Type::Unknown => return Err(CodecError::Invalid("its layout is not described")),
            Type::Option(inner) => match self.input.read()? {
                false => self.put("null"),
                true if is_nullable(self.root.of(inner)) => self.list("[]", [&**inner], Self::value)?,
                true => self.value(inner)?,
            },
            Type::Seq(element) => {
                let len = self.input.read::<u64>()?;
                self.list("[]", 0..len, |printer, _| printer.value(element))?;
            }
            Type::Array(len, element) => self.list("[]", 0..*len, |printer, _| printer.value(element))?,
            Type::Map(key, value) => self.map(key, value)?,
            Type::Tuple(types) if types.is_empty() => self.put("null"),
            Type::Tuple(types) => self.list("[]", types, Self::value)?,
            Type::Struct(fields) => {
                self.list("{}", fields, |printer, field| printer.entry(&field.name, &field.ty))?
            }
            Type::Enum(variants) => self.variant(variants)?,
        }
        self.depth -= 1;
        Ok(())
    }

    /// An object where JSON allows the keys, and otherwise an array of pairs.
    fn map(&mut self, key: &'a Type, value: &'a Type) -> Result<(), CodecError> {
        let entries = 0..self.input.read::<u64>()?;
        let quote = match self.root.of(key).content() {
            Type::Scalar(Scalar::String | Scalar::Char) => "",
            Type::Scalar(kind) if !matches!(kind, Scalar::F32 | Scalar::F64) => "\"",
            _ => return self.list("[]", entries, |printer, _| printer.list("[]", [key, value], Self::value)),
        };
        self.list("{}", entries, |printer, _| {
            printer.put(quote);
            printer.value(key)?;
            printer.put(format_args!("{quote}:"));
            printer.value(value)
        })
    }

    fn variant(&mut self, variants: &'a [Member]) -> Result<(), CodecError> {
        let index = self.input.read::<u32>()? as usize;
        let Member { name, ty, .. } =
            variants.get(index).ok_or(CodecError::Invalid("an enum has no such variant"))?;
        let content = self.root.of(ty);
        if is_unit(content) {
            self.text(name);
            return Ok(());
        }
        self.list("{}", [content.payload().ty], |printer, ty| printer.entry(name, ty))
    }

    fn entry(&mut self, name: &str, ty: &'a Type) -> Result<(), CodecError> {
        self.text(name);
        self.put(':');
        self.value(ty)
    }

    fn list<T>(
        &mut self,
        brackets: &str,
        parts: impl IntoIterator<Item = T>,
        print: impl Fn(&mut Self, T) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        self.json.push_str(&brackets[..1]);
        for (index, part) in parts.into_iter().enumerate() {
            self.json.extend((index > 0).then_some(','));
            print(self, part)?;
        }
        self.json.push_str(&brackets[1..]);
        Ok(())
    }

    fn scalar(&mut self, kind: Scalar) -> Result<(), CodecError> {
        match kind {
            Scalar::Bool => self.input.read().map(|value: bool| self.put(value)),
            Scalar::U8 => self.input.read().map(|value: u8| self.put(value)),
            Scalar::U16 => self.input.read().map(|value: u16| self.put(value)),
            Scalar::U32 => self.input.read().map(|value: u32| self.put(value)),
            Scalar::U64 => self.input.read().map(|value: u64| self.put(value)),
            Scalar::U128 => self.input.read().map(|value: u128| self.put(value)),
            Scalar::I8 => self.input.read().map(|value: i8| self.put(value)),
            Scalar::I16 => self.input.read().map(|value: i16| self.put(value)),
            Scalar::I32 => self.input.read().map(|value: i32| self.put(value)),
            Scalar::I64 => self.input.read().map(|value: i64| self.put(value)),
            Scalar::I128 => self.input.read().map(|value: i128| self.put(value)),
            Scalar::F32 => self.input.read().map(|value: f32| self.float(value, value.is_finite())),
            Scalar::F64 => self.input.read().map(|value: f64| self.float(value, value.is_finite())),
            Scalar::Char => self.input.read().map(|value: char| self.text(&value.to_string())),
            Scalar::String => self.input.read().map(|value: &str| self.text(value)),
        }
    }

    /// JSON has no number for `NaN`, `inf` and `-inf`, so those are strings.
    fn float(&mut self, value: impl Debug, is_finite: bool) {
        let quote = if is_finite { "" } else { "\"" };
        self.put(format_args!("{quote}{value:?}{quote}"));
    }

    fn text(&mut self, text: &str) {
        self.escaped(&text.into());
    }

    /// Also escapes what JSON allows but a terminal would act on.
    fn escaped(&mut self, json: &serde_json::Value) {
        for c in json.to_string().chars() {
            let mut buffer = [0; 4];
            let alone = &*c.encode_utf8(&mut buffer);
            match c < '\x7f' || Escaped(alone).to_string() == alone {
                true => self.json.push(c),
                false => self.put(format_args!("\\u{:04x}", u32::from(c))),
            }
        }
    }

    fn put(&mut self, text: impl Display) {
        write!(self.json, "{text}").expect("a string takes any text");
    }
}
