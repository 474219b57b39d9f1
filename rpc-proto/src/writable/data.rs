//! Java's `DataInput` and `DataOutput`, with Hadoop's strings and variable-length integers.

use super::CodecError;
use crate::wire::Writer;

/// Java cuts a longer string without a word.
const MAX_UTF16_UNITS: usize = 21845;

/// What a [`Writable`](super::Writable) writes to. Numbers are big-endian: `out.bytes(&n.to_be_bytes())`.
pub struct DataOutput<'w, 'b> {
    pub(super) out: &'w mut Writer<'b>,
    /// Java packs arrays of primitives in arguments, and not in results.
    pub(super) packed: bool,
}

impl<'w, 'b> DataOutput<'w, 'b> {
    /// Starts the `count` arguments of a call.
    pub fn arguments(count: i32, out: &'w mut Writer<'b>) -> Self {
        out.put(&count.to_be_bytes());
        Self { out, packed: true }
    }

    /// Starts a result.
    pub fn result(out: &'w mut Writer<'b>) -> Self {
        Self { out, packed: false }
    }

    /// Writes bytes as they are.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.out.put(bytes);
    }

    /// Writes a length as an `int`.
    pub fn length(&mut self, len: usize) -> Result<(), CodecError> {
        i32::try_from(len).map(|len| self.bytes(&len.to_be_bytes())).map_err(|_| CodecError::TooLarge)
    }

    /// `WritableUtils.writeVLong`, which is also `writeVInt`.
    pub fn vlong(&mut self, value: i64) {
        if (-112..=127).contains(&value) {
            return self.out.byte(value as u8);
        }
        let (base, magnitude) = if value < 0 { (0x88, !value) } else { (0x90, value) };
        let skipped = magnitude.leading_zeros() as usize / 8;
        self.out.byte(base - (8 - skipped as u8));
        self.bytes(&magnitude.to_be_bytes()[skipped..]);
    }

    /// `Text.writeString`.
    pub fn text(&mut self, text: &str) {
        self.vlong(text.len() as i64);
        self.bytes(text.as_bytes());
    }

    /// `UTF8.writeString`. A string that Java would cut is an error.
    pub fn string(&mut self, text: &str) -> Result<(), CodecError> {
        write_string(text, self.out)
    }
}

/// Writes each UTF-16 unit as if it were a character, so one beyond U+FFFF takes six bytes.
pub(crate) fn write_string(text: &str, out: &mut Writer<'_>) -> Result<(), CodecError> {
    if text.len() > MAX_UTF16_UNITS && text.encode_utf16().nth(MAX_UTF16_UNITS).is_some() {
        return Err(CodecError::Invalid(
            "a Java String holds at most 21845 UTF-16 units on this wire: use Text",
        ));
    }
    let pairs = text.bytes().filter(|&byte| byte >= 0xf0).count();
    out.put(&((text.len() + 2 * pairs) as u16).to_be_bytes());
    if pairs == 0 {
        out.put(text.as_bytes());
        return Ok(());
    }
    for c in text.chars() {
        if c.len_utf16() == 1 {
            out.put(c.encode_utf8(&mut [0; 4]).as_bytes());
            continue;
        }
        for &mut unit in c.encode_utf16(&mut [0; 2]) {
            out.put(&[0xed, 0x80 | (unit >> 6) as u8 & 0x3f, 0x80 | unit as u8 & 0x3f]);
        }
    }
    Ok(())
}

/// What a [`Writable`](super::Writable) reads from. Numbers are big-endian: `i32::from_be_bytes(input.array()?)`.
pub struct DataInput<'a> {
    pub(super) rest: &'a mut [u8],
    /// Set while overloads are told apart, which must leave the bytes as they are.
    pub(super) probing: bool,
}

impl<'a> DataInput<'a> {
    /// Starts on `bytes`.
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { rest: bytes, probing: false }
    }

    /// Starts on the arguments of a call, of which there must be `count`.
    pub fn arguments(count: i32, body: &'a mut [u8], probing: bool) -> Result<Self, CodecError> {
        let mut input = Self { rest: body, probing };
        if i32::from_be_bytes(input.array()?) == count { Ok(input) } else { Err(CodecError::WrongClass) }
    }

    /// Checks that nothing is left.
    pub fn end(self) -> Result<(), CodecError> {
        CodecError::end_of(self.rest)
    }

    /// Reads `len` bytes.
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8], CodecError> {
        self.bytes_mut(len).map(|bytes| &*bytes)
    }

    /// Reads `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], CodecError> {
        self.bytes(N)?.try_into().map_err(|_| CodecError::Malformed)
    }

    /// Reads a length as an `int`.
    pub fn length(&mut self) -> Result<usize, CodecError> {
        i32::from_be_bytes(self.array()?).try_into().map_err(|_| CodecError::Malformed)
    }

    /// `WritableUtils.readVLong`, which is also `readVInt`.
    pub fn vlong(&mut self) -> Result<i64, CodecError> {
        let [first] = self.array()?;
        let (len, flip) = match first {
            0x80..0x88 => (0x88 - first, -1),
            0x88..0x90 => (0x90 - first, 0),
            _ => return Ok((first as i8).into()),
        };
        Ok(self.bytes(len.into())?.iter().fold(0, |value, &byte| value << 8 | i64::from(byte)) ^ flip)
    }

    /// `Text.readString`.
    pub fn text(&mut self) -> Result<&'a str, CodecError> {
        let len = self.vlong()?.try_into().map_err(|_| CodecError::Malformed)?;
        simdutf8::basic::from_utf8(self.bytes(len)?).map_err(|_| CodecError::Invalid("a Text is not UTF-8"))
    }

    /// `UTF8.readString`. Surrogate pairs become UTF-8 where they stand. A string of the length to which Java
    /// cuts longer ones is an error.
    pub fn string(&mut self) -> Result<&'a str, CodecError> {
        let bytes = self.name()?;
        let len = match bytes.contains(&0xed) || bytes.contains(&0xc0) {
            true if self.probing => str::from_utf8(bytes).map_or(0, str::len),
            true => join_surrogates(bytes)?,
            false => bytes.len(),
        };
        let text = str::from_utf8(&bytes[..len]).map_err(|_| CodecError::Malformed)?;
        if !self.probing && len >= MAX_UTF16_UNITS && text.encode_utf16().count() == MAX_UTF16_UNITS {
            return Err(CodecError::Invalid(
                "a String has 21845 UTF-16 units, so Java may have cut it short: use Text",
            ));
        }
        Ok(text)
    }

    /// A string's bytes as they were sent.
    #[inline]
    pub(super) fn name(&mut self) -> Result<&'a mut [u8], CodecError> {
        let len = u16::from_be_bytes(self.array()?);
        self.bytes_mut(len.into())
    }

    #[inline]
    fn bytes_mut(&mut self, len: usize) -> Result<&'a mut [u8], CodecError> {
        self.rest.split_off_mut(..len).ok_or(CodecError::Malformed)
    }
}

/// Rewrites surrogate pairs and Java's two-byte NUL as UTF-8, and gives the new length.
fn join_surrogates(bytes: &mut [u8]) -> Result<usize, CodecError> {
    let bits = |a: u8, b: u8| u32::from(a & 0x0f) << 6 | u32::from(b & 0x3f);
    let (mut from, mut to) = (0, 0);
    loop {
        let (c, width) = match bytes[from..] {
            [] => return Ok(to),
            [0xed, a @ 0xa0..0xb0, b @ 0x80..0xc0, 0xed, c @ 0xb0..0xc0, d @ 0x80..0xc0, ..] => {
                (char::from_u32(0x10000 + (bits(a, b) << 10 | bits(c, d))).ok_or(CodecError::Malformed)?, 6)
            }
            [0xed, 0xa0..0xc0, ..] => {
                return Err(CodecError::Invalid("a Java String holds half a surrogate pair"));
            }
            [0xc0, 0x80, ..] => ('\0', 2),
            [byte, ..] => {
                bytes[to] = byte;
                (from, to) = (from + 1, to + 1);
                continue;
            }
        };
        to += c.encode_utf8(&mut bytes[to..]).len();
        from += width;
    }
}
