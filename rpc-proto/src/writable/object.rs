//! ObjectWritable: a value behind the name of its declared class.

#[cfg(feature = "alloc")]
use alloc::string::String;

use super::{Class, CodecError, DataInput, DataOutput, Writable};

pub(super) const WRITABLE: Class = Class::named("org.apache.hadoop.io.Writable");
const NULL: Class = Class::named("org.apache.hadoop.io.ObjectWritable$NullInstance");
pub(super) const PACKED: Class = Class::named("org.apache.hadoop.io.ArrayPrimitiveWritable$Internal");
const STRING: Class = Class::named("java.lang.String");

/// A type that the Writable engine can send. Any other is a compile error:
///
/// ```compile_fail,E0277
/// #[rpc_proto::service(wires(writable))]
/// trait Counter {
///     fn add(&self, count: u32) -> Result<(), rpc_proto::RemoteError>;
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "Hadoop's Writable engine cannot carry `{Self}`",
    note = "it carries Java's primitives (signed integers), strings, `Option`, `Vec`, and types that implement `Writable`"
)]
pub trait Object {
    /// The declared class.
    const CLASS: Class;
    /// For a primitive, the bytes that one takes.
    const WIDTH: usize = 0;

    /// Writes what follows the declared class's name.
    fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError>;

    /// Writes the whole object.
    #[inline]
    fn write_object(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        out.class(Self::CLASS);
        self.write_value(out)
    }

    /// Writes primitives one after another.
    fn write_packed(values: &[Self], out: &mut DataOutput<'_, '_>) -> Result<(), CodecError>
    where
        Self: Sized,
    {
        values.iter().try_for_each(|value| value.write_value(out))
    }
}

/// A type that the Writable engine can receive.
#[diagnostic::on_unimplemented(message = "Hadoop's Writable engine cannot read `{Self}`")]
pub trait ReadObject<'a>: Object + Sized {
    /// Reads what follows the declared class's name.
    fn read_value(input: &mut DataInput<'a>) -> Result<Self, CodecError>;

    /// Reads what follows the name of a packed array's element type.
    fn read_packed(_input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        Err(CodecError::WrongClass)
    }

    /// What Java's null becomes.
    fn null() -> Result<Self, CodecError> {
        Err(CodecError::Invalid("got null, which only an `Option` can hold"))
    }
}

/// What follows an object's opening names.
enum Layout {
    Value,
    Packed,
    Null,
}

impl DataOutput<'_, '_> {
    #[inline]
    pub(super) fn class(&mut self, class: Class) {
        let pieces = class.pieces();
        self.bytes(&(pieces.iter().map(|piece| piece.len()).sum::<usize>() as u16).to_be_bytes());
        pieces.iter().for_each(|piece| self.bytes(piece));
    }

    fn null(&mut self, class: Class) -> Result<(), CodecError> {
        [WRITABLE, NULL, class].into_iter().for_each(|class| self.class(class));
        Ok(())
    }
}

impl<'a> DataInput<'a> {
    /// Reads an object.
    #[inline]
    pub fn object<T: ReadObject<'a>>(&mut self) -> Result<T, CodecError> {
        match self.layout(T::CLASS)? {
            Layout::Value => T::read_value(self),
            Layout::Packed => T::read_packed(self),
            Layout::Null => T::null(),
        }
    }

    /// Whether the next object has the class of `T`. Unless it is the `last`, it is read to get past it.
    pub fn probe<T: ReadObject<'a>>(&mut self, last: bool) -> bool {
        if last { self.layout(T::CLASS).is_ok() } else { self.object::<Option<T>>().is_ok() }
    }

    #[inline]
    fn layout(&mut self, class: Class) -> Result<Layout, CodecError> {
        let declared = self.name()?;
        let (layout, matches) = if WRITABLE.is(declared) && self.next_name_is(NULL) {
            self.name()?;
            (Layout::Null, class.is(self.name()?))
        } else if PACKED.is(declared) {
            let element = self.name()?;
            (Layout::Packed, class.element().is_some_and(|class| class.is(element)))
        } else {
            (Layout::Value, class.is(declared))
        };
        if matches { Ok(layout) } else { Err(CodecError::WrongClass) }
    }

    /// Whether the next thing to read is the name of `class`.
    pub fn next_name_is(&mut self, class: Class) -> bool {
        DataInput::new(self.rest).name().is_ok_and(|name| class.is(name))
    }
}

macro_rules! primitives {
    ($($ty:ty, $name:literal $({ $($extra:tt)* })?;)*) => {$(
        impl Object for $ty {
            const CLASS: Class = Class::named($name);
            const WIDTH: usize = size_of::<$ty>();

            #[inline]
            fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
                out.bytes(&self.to_be_bytes());
                Ok(())
            }

            $($($extra)*)?
        }

        impl ReadObject<'_> for $ty {
            #[inline]
            fn read_value(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
                input.array().map(Self::from_be_bytes)
            }
        }
    )*};
}

primitives! {
    i8, "byte"; i16, "short"; u16, "char"; i32, "int"; i64, "long"; f32, "float"; f64, "double";
    u8, "byte" {
        fn write_packed(values: &[u8], out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
            out.bytes(values);
            Ok(())
        }
    };
}

impl Object for bool {
    const CLASS: Class = Class::named("boolean");
    const WIDTH: usize = 1;

    fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        u8::from(*self).write_value(out)
    }
}

impl ReadObject<'_> for bool {
    fn read_value(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
        u8::read_value(input).map(|byte| byte != 0)
    }
}

impl Object for char {
    const CLASS: Class = u16::CLASS;
    const WIDTH: usize = 2;

    fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        u16::try_from(*self).map_err(|_| CodecError::Invalid("a Java char ends at U+FFFF"))?.write_value(out)
    }
}

impl ReadObject<'_> for char {
    fn read_value(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
        Self::from_u32(u16::read_value(input)?.into())
            .ok_or(CodecError::Invalid("a Java char is a surrogate: use u16"))
    }
}

/// Java sends the result of a `void` method as a null, and reads it in either form.
impl Object for () {
    const CLASS: Class = Class::named("void");

    fn write_value(&self, _: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        Ok(())
    }

    fn write_object(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        out.null(Self::CLASS)
    }
}

impl ReadObject<'_> for () {
    fn read_value(_: &mut DataInput<'_>) -> Result<Self, CodecError> {
        Ok(())
    }

    fn null() -> Result<Self, CodecError> {
        Ok(())
    }
}

macro_rules! strings {
    ($($(#[$cfg:meta])* [$($generics:tt)*] $ty:ty, $from_str:expr;)*) => {$(
        $(#[$cfg])*
        impl<'a, $($generics)*> Object for $ty {
            const CLASS: Class = STRING;

            fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
                out.string(self)
            }
        }

        $(#[$cfg])*
        impl<'a, $($generics)*> ReadObject<'a> for $ty {
            fn read_value(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
                input.string().and_then($from_str)
            }
        }
    )*};
}

pub(super) const TOO_LONG: CodecError = CodecError::Invalid("a value does not fit its type's capacity");

strings! {
    [] &'a str, Ok;
    #[cfg(feature = "alloc")] [] String, |text| Ok(text.into());
    [const N: usize] heapless::String<N>, |text| text.try_into().map_err(|_| TOO_LONG);
}

impl<T: Object> Object for Option<T> {
    const CLASS: Class = T::CLASS;
    const WIDTH: usize = T::WIDTH;

    fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        self.as_ref().ok_or(CodecError::Invalid("only a Java object can be null"))?.write_value(out)
    }

    fn write_object(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        match self {
            Some(value) => value.write_object(out),
            None if T::WIDTH > 0 => self.write_value(out),
            None => out.null(T::CLASS),
        }
    }
}

impl<'a, T: ReadObject<'a>> ReadObject<'a> for Option<T> {
    fn read_value(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        T::read_value(input).map(Some)
    }

    fn read_packed(input: &mut DataInput<'a>) -> Result<Self, CodecError> {
        T::read_packed(input).map(Some)
    }

    fn null() -> Result<Self, CodecError> {
        Ok(None)
    }
}

impl<T: Writable> Object for T {
    const CLASS: Class = Class::named(<T as Writable>::CLASS);

    fn write_value(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        if !T::IS_ENUM {
            out.class(<T as Object>::CLASS);
        }
        self.write(out)
    }
}

impl<T: Writable> ReadObject<'_> for T {
    fn read_value(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
        if !T::IS_ENUM && !<T as Object>::CLASS.is(input.name()?) {
            return Err(CodecError::Invalid("a Writable is of a subclass, whose layout is unknown"));
        }
        T::read(input)
    }
}
