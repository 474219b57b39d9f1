//! Just enough protobuf for headers and metadata, with no allocator.

use super::Writer;

/// Reads from the front of a slice. Every method gives `None` if the bytes end too soon.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// The next `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    /// A varint of at most 64 bits.
    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        // A 32-bit processor multiplies in place, but needs a routine to shift by a variable.
        let mut scale = 1;
        loop {
            let &byte = self.0.split_off_first()?;
            if scale == 1 << 63 && byte > 1 {
                return None;
            }
            value |= u64::from(byte & 0x7f) * scale;
            if byte < 0x80 {
                return Some(value);
            }
            scale <<= 7;
        }
    }

    /// Bytes behind their length as a varint.
    #[inline]
    pub fn delimited(&mut self) -> Option<&'a [u8]> {
        let len = self.varint()?.try_into().ok()?;
        self.take(len)
    }

    /// UTF-8 behind its length as a varint.
    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.delimited()?).ok()
    }
}

/// The value of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A varint.
    Number(u64),
    /// A string, bytes or a message.
    Bytes(&'a [u8]),
    /// Four or eight bytes, which no header uses.
    Fixed,
}

/// The numbered fields of a message. A malformed one is `None`, and the last.
#[derive(Clone, Debug)]
pub struct Fields<'a>(Cursor<'a>);

impl<'a> Fields<'a> {
    /// Starts on `message`.
    #[inline]
    pub fn new(message: &'a [u8]) -> Self {
        Self(Cursor(message))
    }

    /// The bytes of the last field numbered `number`.
    pub fn bytes(self, number: u32) -> Option<&'a [u8]> {
        match self.value(number)? {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The text of the last field numbered `number`.
    pub fn text(self, number: u32) -> Option<&'a str> {
        str::from_utf8(self.bytes(number)?).ok()
    }

    /// The varint of the last field numbered `number`.
    pub fn number(self, number: u32) -> Option<u64> {
        match self.value(number)? {
            Value::Number(value) => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        self.0.0
    }

    fn value(self, number: u32) -> Option<Value<'a>> {
        self.flatten().filter(|field| field.0 == number).last().map(|field| field.1)
    }

    #[inline]
    fn field(&mut self) -> Option<(u32, Value<'a>)> {
        let key = u32::try_from(self.0.varint()?).ok().filter(|key| key >> 3 != 0)?;
        let value = match key & 7 {
            0 => Value::Number(self.0.varint()?),
            2 => Value::Bytes(self.0.delimited()?),
            1 => self.0.take(8).map(|_| Value::Fixed)?,
            5 => self.0.take(4).map(|_| Value::Fixed)?,
            _ => return None,
        };
        Some((key >> 3, value))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Option<(u32, Value<'a>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest().is_empty() {
            return None;
        }
        let field = self.field();
        if field.is_none() {
            self.0.0 = &[];
        }
        Some(field)
    }
}

impl Writer<'_> {
    /// Appends a varint field.
    #[inline]
    pub fn number_field(&mut self, number: u32, value: u64) {
        self.varint(u64::from(number) << 3);
        self.varint(value);
    }

    /// Appends a string or bytes field.
    #[inline]
    pub fn bytes_field(&mut self, number: u32, bytes: impl AsRef<[u8]>) {
        self.varint(u64::from(number) << 3 | 2);
        self.delimited(bytes.as_ref());
    }

    /// Appends a field that holds the message that `fields` writes.
    pub fn message_field(&mut self, number: u32, fields: impl FnOnce(&mut Self)) {
        self.varint(u64::from(number) << 3 | 2);
        self.message(fields);
    }

    /// Appends what `fields` writes, behind its length as a varint.
    #[inline]
    pub fn message(&mut self, fields: impl FnOnce(&mut Self)) {
        let start = self.position();
        self.byte(0);
        fields(self);
        match self.since(start) {
            [prefix, rest @ ..] if rest.len() < 0x80 => *prefix = rest.len() as u8,
            [] => {}
            _ => self.widen_prefix(start),
        }
    }

    /// Writes a long message's length behind it, and turns that to the front over the one byte kept there.
    #[cold]
    fn widen_prefix(&mut self, start: usize) {
        let len = self.position() - start - 1;
        self.varint(len as u64);
        let message = self.since(start);
        let end = message.len() - 1;
        rotate_left(message, 1);
        rotate_left(&mut message[..end], len);
        self.truncate(start + end);
    }
}

fn rotate_left(bytes: &mut [u8], by: usize) {
    if cfg!(feature = "alloc") {
        return bytes.rotate_left(by);
    }
    // By three reversals, firmware needs no `memmove`.
    let (front, back) = bytes.split_at_mut(by);
    front.reverse();
    back.reverse();
    bytes.reverse();
}

pub(super) fn zigzag(value: i32) -> u64 {
    u64::from(((value << 1) ^ (value >> 31)) as u32)
}

pub(super) fn unzigzag(value: u64) -> i32 {
    (value as u32 >> 1) as i32 ^ -((value & 1) as i32)
}
