//! Java's arrays, in both layouts: packed primitives, or a whole object for each element.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;

use super::object::{PACKED, TOO_LONG};
use super::{Class, CodecError, DataInput, DataOutput, Object, ReadObject};

macro_rules! arrays {
    ($($(#[$cfg:meta])* [$($generics:tt)*] $ty:ty: $element:ty;)*) => {$(
        $(#[$cfg])*
        impl<$($generics)*> Object for $ty {
            const CLASS: Class = <$element>::CLASS.array();

            fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
                out.length(self.len())?;
                self.iter().try_for_each(|value| value.write_object(out))
            }

            fn write_object(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
                if !out.packed || <$element>::WIDTH == 0 {
                    out.class(Self::CLASS);
                    return self.write_value(out);
                }
                out.class(PACKED);
                out.class(<$element>::CLASS);
                out.length(self.len())?;
                <$element>::write_packed(self, out)
            }
        }
    )*};
}

arrays! {
    [] &[u8]: u8;
    #[cfg(feature = "alloc")] [T: Object] Vec<T>: T;
    [T: Object, const N: usize] heapless::Vec<T, N>: T;
}

impl<'a> ReadObject<'a> for &'a [u8] {
    /// Gathers the bytes from between their class names, where they stand.
    fn read_value(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        const ELEMENT: &[u8; 6] = b"\0\x04byte";
        const STRIDE: usize = ELEMENT.len() + 1;
        let count = input.length()?;
        let bytes = input.rest.split_off_mut(..count.saturating_mul(STRIDE)).ok_or(CodecError::Malformed)?;
        if !bytes.chunks(STRIDE).all(|element| element.starts_with(ELEMENT)) {
            return Err(CodecError::Malformed);
        }
        if !input.probing {
            (0..count).for_each(|at| bytes[at] = bytes[at * STRIDE + ELEMENT.len()]);
        }
        Ok(&bytes[..count])
    }

    fn read_packed(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        let count = input.length()?;
        input.bytes(count)
    }
}

/// The count of a packed array, whose bytes must all be there.
fn packed_count<T: Object>(input: &mut DataInput<'_>) -> Result<usize, CodecError> {
    let count = input.length()?;
    let fits = T::WIDTH > 0 && count <= input.rest.len() / T::WIDTH;
    if fits { Ok(count) } else { Err(CodecError::Malformed) }
}

#[cfg(feature = "alloc")]
impl<'a, T: ReadObject<'a>> ReadObject<'a> for Vec<T> {
    fn read_value(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        (0..input.length()?).map(|_| input.object()).collect()
    }

    fn read_packed(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        let count = packed_count::<T>(input)?;
        let mut values = Self::with_capacity(count);
        match castaway::cast!(&mut values, &mut Vec<u8>) {
            Ok(bytes) => bytes.extend_from_slice(input.bytes(count)?),
            Err(values) => {
                (0..count).try_for_each(|_| T::read_value(input).map(|value| values.push(value)))?
            }
        }
        Ok(values)
    }
}

impl<'a, T: ReadObject<'a>, const N: usize> ReadObject<'a> for heapless::Vec<T, N> {
    fn read_value(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        bounded(input.length()?, || input.object())
    }

    fn read_packed(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        bounded(packed_count::<T>(input)?, || T::read_value(input))
    }
}

fn bounded<T, const N: usize>(
    count: usize,
    mut read: impl FnMut() -> Result<T, CodecError>,
) -> Result<heapless::Vec<T, N>, CodecError> {
    if count > N { Err(TOO_LONG) } else { (0..count).map(|_| read()).collect() }
}
