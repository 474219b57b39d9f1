//! Runs a plan's steps over a value. Neither the value nor the types that the plan was made from are trusted.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use rpc_proto::body::{CodecError, Decoder, Meter, encode};
use rpc_proto::shape::Scalar;
use rpc_proto::wire::fields::Cursor;
use rpc_proto::wire::{Buffer, Native};

use super::plan::{Action, Arm, Part, Step};

/// A value within the decoder's 128 levels takes at most this many steps inside each other.
const MAX_DEPTH: usize = 3 * 128;
/// A value may take this many steps, and [`STEPS_PER_BYTE`] more for each of its bytes. Some steps read none.
const BASE_STEPS: usize = 4 << 20;
const STEPS_PER_BYTE: usize = 64;
/// The bytes of the longest varint, which holds 128 bits.
const MAX_VARINT: usize = 19;

const CUT_SHORT: CodecError = CodecError::Invalid("the body ends inside a value");
const OUT_OF_RANGE: CodecError = CodecError::Invalid("a value does not fit its type");
const TOO_COSTLY: CodecError =
    CodecError::Invalid("translating the value would take too much time or memory");

/// Why a value has no translation.
#[derive(Debug)]
pub(super) enum Fault {
    /// The reader has no place for it. `path` has the names that lead to it, innermost first.
    Refused { cause: String, path: Vec<String> },
    /// It is not a value of the writer's type.
    Unreadable(CodecError),
}

/// The fault is boxed so that the result of each step fits a register.
type Translated<T = ()> = Result<T, Box<Fault>>;

impl From<CodecError> for Box<Fault> {
    #[cold]
    fn from(error: CodecError) -> Self {
        Self::new(Fault::Unreadable(error))
    }
}

#[cold]
fn refuse<T>(cause: &str) -> Translated<T> {
    Err(Box::new(Fault::Refused { cause: cause.into(), path: Vec::new() }))
}

#[cold]
fn inside(name: &str, mut fault: Box<Fault>) -> Box<Fault> {
    if let Fault::Refused { path, .. } = &mut *fault {
        path.push(name.into());
    }
    fault
}

/// Appends the translation of `body`, which holds one value. After a fault `out` may hold a part of it.
pub(super) fn translate(steps: &[Step], body: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    out.reserve(body.len());
    let mut translator = Translator {
        steps,
        input: Cursor(body),
        uncopied: body,
        max_len: out.len().saturating_add(Native.limit(body.len())),
        out,
        fuel: body.len().saturating_mul(STEPS_PER_BYTE).saturating_add(BASE_STEPS),
        bounds: Vec::new(),
        scratch: Vec::new(),
    };
    translator.run(0, 0).map_err(|fault| *fault)?;
    translator.flush();
    match translator.input.0 {
        [] => Ok(()),
        _ => Err(Fault::Unreadable(CodecError::Invalid("bytes follow the last value"))),
    }
}

/// Most bytes pass unchanged. Reading them only moves `input`, and they are copied in one piece when something
/// else has to be written.
struct Translator<'a> {
    steps: &'a [Step],
    input: Cursor<'a>,
    /// The body from the first byte that has been read and not yet copied.
    uncopied: &'a [u8],
    out: &'a mut Vec<u8>,
    max_len: usize,
    fuel: usize,
    /// Where in `out` each part starts, for the records that are being reordered.
    bounds: Vec<usize>,
    scratch: Vec<u8>,
}

impl Translator<'_> {
    #[inline(always)]
    fn run(&mut self, step: usize, depth: usize) -> Translated {
        match &self.steps[step] {
            Step::Fixed(len) => self.take(*len),
            Step::Varint => self.skip_varint(),
            Step::Delimited => self.input.delimited().map(drop).ok_or_else(|| CUT_SHORT.into()),
            compound => self.run_compound(compound, depth + 1),
        }
    }

    fn run_compound(&mut self, step: &Step, depth: usize) -> Translated {
        self.spend(1)?;
        if depth > MAX_DEPTH {
            return Err(CodecError::Invalid("the value is nested more than 128 deep").into());
        }
        match step {
            Step::Integer { from, to, refusal } => self.integer(*from, *to, refusal),
            Step::Option(inner) if self.is_some()? => self.run(*inner, depth),
            Step::Option(_) => Ok(()),
            Step::Wrap(inner) => {
                self.insert(&[1])?;
                self.run(*inner, depth)
            }
            Step::Unwrap { inner, refusal } => match self.consume(Self::is_some)? {
                true => self.run(*inner, depth),
                false => refuse(refusal),
            },
            Step::Counted(steps) => {
                let count = self.input.varint().ok_or(CUT_SHORT)?;
                self.repeat(count, steps, depth)
            }
            Step::Array(len, element) => self.repeat((*len).into(), &[*element], depth),
            Step::Record { parts, order: None } => {
                self.spend(parts.len())?;
                parts.iter().try_for_each(|part| self.act(&part.name, &part.action, depth))
            }
            Step::Record { parts, order: Some(order) } => self.reorder(parts, order, depth),
            Step::Enum(arms) => self.variant(arms, depth),
            Step::Fixed(_) | Step::Varint | Step::Delimited | Step::Incompatible => Err(OUT_OF_RANGE.into()),
        }
    }

    fn repeat(&mut self, count: u64, steps: &[usize], depth: usize) -> Translated {
        if let [step] = *steps
            && let Step::Fixed(len) = self.steps[step]
        {
            return self.take(usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(len));
        }
        (0..count).try_for_each(|_| steps.iter().try_for_each(|&step| self.run(step, depth)))
    }

    #[inline(always)]
    fn act(&mut self, name: &str, action: &Action, depth: usize) -> Translated {
        let done = match action {
            Action::Keep(step) => self.run(*step, depth),
            Action::Insert(default) => self.insert(default),
            Action::Ignore(step) => self.skip(*step, depth).map(drop),
            Action::Omit { step, default, refusal } => match self.skip(*step, depth)? {
                value if Some(value) == default.as_deref() => Ok(()),
                _ => refuse(refusal),
            },
        };
        done.map_err(|fault| inside(name, fault))
    }

    fn reorder(&mut self, parts: &[Part], order: &[usize], depth: usize) -> Translated {
        self.spend(parts.len())?;
        let first = self.bounds.len();
        self.bounds.push(self.position());
        for part in parts {
            self.act(&part.name, &part.action, depth)?;
            self.bounds.push(self.position());
        }
        self.flush();
        let bounds = &self.bounds[first..];
        self.scratch.clear();
        order
            .iter()
            .for_each(|&part| self.scratch.extend_from_slice(&self.out[bounds[part]..bounds[part + 1]]));
        self.out[bounds[0]..].copy_from_slice(&self.scratch);
        self.bounds.truncate(first);
        self.spend(self.scratch.len() / STEPS_PER_BYTE)
    }

    fn variant(&mut self, arms: &[Arm], depth: usize) -> Translated {
        let written = Cursor(self.input.0).varint().ok_or(CUT_SHORT)?;
        let arm = usize::try_from(written).ok().and_then(|index| arms.get(index)).ok_or(OUT_OF_RANGE)?;
        let (index, content) = match &arm.target {
            Ok(target) => target,
            Err(refusal) => return refuse(refusal).map_err(|fault| inside(&arm.name, fault)),
        };
        if u64::from(*index) == written {
            self.skip_varint()?;
        } else {
            self.consume(Self::skip_varint)?;
            self.out.writer().varint((*index).into());
        }
        self.act(&arm.name, content, depth)
    }

    fn integer(&mut self, from: Scalar, to: Scalar, refusal: &str) -> Translated {
        let start = self.input.0;
        self.consume(
            |it| if matches!(from, Scalar::U8 | Scalar::I8) { it.take(1) } else { it.skip_varint() },
        )?;
        let bytes = &start[..start.len() - self.input.0.len()];
        // A varint reads the same at any width.
        let value = match from {
            Scalar::U8 => Range::of(bytes[0]),
            Scalar::I8 => Range::of(bytes[0] as i8),
            Scalar::I16 | Scalar::I32 | Scalar::I64 | Scalar::I128 => {
                Range::of(Decoder::only::<i128>(bytes)?)
            }
            _ => Range { min: 0, max: Decoder::only(bytes)? },
        };
        let fits = |scalar| range_of(scalar).is_some_and(|range| range.covers(value));
        if !fits(from) {
            return Err(OUT_OF_RANGE.into());
        }
        if !fits(to) {
            return refuse(refusal);
        }
        let (signed, out) = (value.min + value.max as i128, &mut self.out.writer());
        Ok(match to {
            Scalar::U8 | Scalar::I8 => encode(&(signed as u8), out),
            Scalar::I16 | Scalar::I32 | Scalar::I64 | Scalar::I128 => encode(&signed, out),
            _ => encode(&value.max, out),
        }?)
    }

    /// Reads past a value by a step that changes nothing, and gives its bytes.
    fn skip(&mut self, step: usize, depth: usize) -> Translated<&[u8]> {
        let start = self.input.0;
        self.consume(|translator| translator.run(step, depth))?;
        Ok(&start[..start.len() - self.input.0.len()])
    }

    /// Reads something that is not to be copied.
    #[inline]
    fn consume<T>(&mut self, read: impl FnOnce(&mut Self) -> Translated<T>) -> Translated<T> {
        self.flush();
        let value = read(self)?;
        self.uncopied = self.input.0;
        Ok(value)
    }

    #[inline]
    fn insert(&mut self, bytes: &[u8]) -> Translated {
        self.flush();
        self.out.extend_from_slice(bytes);
        if self.out.len() > self.max_len { Err(TOO_COSTLY.into()) } else { Ok(()) }
    }

    #[inline]
    fn flush(&mut self) {
        self.out.extend_from_slice(&self.uncopied[..self.uncopied.len() - self.input.0.len()]);
        self.uncopied = self.input.0;
    }

    /// The length that `out` would have after a flush.
    #[inline]
    fn position(&self) -> usize {
        self.out.len() + self.uncopied.len() - self.input.0.len()
    }

    #[inline]
    fn is_some(&mut self) -> Translated<bool> {
        match self.input.array().ok_or(CUT_SHORT)? {
            [tag @ (0 | 1)] => Ok(tag == 1),
            _ => Err(OUT_OF_RANGE.into()),
        }
    }

    #[inline]
    fn skip_varint(&mut self) -> Translated {
        let last = self.input.0.iter().take(MAX_VARINT).position(|&byte| byte < 0x80).ok_or(CUT_SHORT)?;
        self.take(last + 1)
    }

    #[inline]
    fn take(&mut self, len: usize) -> Translated {
        self.input.take(len).map(drop).ok_or_else(|| CUT_SHORT.into())
    }

    #[inline]
    fn spend(&mut self, steps: usize) -> Translated {
        self.fuel = self.fuel.checked_sub(steps).ok_or(TOO_COSTLY)?;
        Ok(())
    }
}

/// The integers from `min` to `max`, with zero among them. One number is the range from it to zero.
#[derive(Clone, Copy)]
pub(super) struct Range {
    min: i128,
    max: u128,
}

impl Range {
    fn of(number: impl Into<i128>) -> Self {
        let number = number.into();
        Self { min: number.min(0), max: number.max(0) as u128 }
    }

    pub(super) fn covers(self, other: Self) -> bool {
        self.min <= other.min && other.max <= self.max
    }
}

/// The values of an integer type.
pub(super) fn range_of(scalar: Scalar) -> Option<Range> {
    let unsigned = |bits: u32| Range { min: 0, max: u128::MAX >> (128 - bits) };
    let signed = |bits: u32| Range { min: i128::MIN >> (128 - bits), max: u128::MAX >> (129 - bits) };
    Some(match scalar {
        Scalar::U8 => unsigned(8),
        Scalar::U16 => unsigned(16),
        Scalar::U32 => unsigned(32),
        Scalar::U64 => unsigned(64),
        Scalar::U128 => unsigned(128),
        Scalar::I8 => signed(8),
        Scalar::I16 => signed(16),
        Scalar::I32 => signed(32),
        Scalar::I64 => signed(64),
        Scalar::I128 => signed(128),
        Scalar::Bool | Scalar::F32 | Scalar::F64 | Scalar::Char | Scalar::String => return None,
    })
}
