//! A type as a server describes it, and its name in Rust.

use std::fmt::{self, Display};
use std::sync::LazyLock;

pub(crate) type Field = (String, Type);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Scalar(Scalar),
    /// A value that is itself a type of postcard-schema, laid out as [`SCHEMA`].
    Schema,
    Option(Box<Type>),
    Seq(Box<Type>),
    Array(u32, Box<Type>),
    Map(Box<Type>, Box<Type>),
    Tuple(Vec<Type>),
    Struct(Vec<Field>),
    /// Each variant holds a tuple or a struct.
    Enum(Vec<Field>),
    Named(String, Box<Type>),
}

macro_rules! scalars {
    ($($name:ident $text:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Scalar { $($name),* }

        impl Scalar {
            /// In the order of their tags, from 1.
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];

            fn name(self) -> &'static str {
                match self { $(Self::$name => $text),* }
            }
        }
    };
}

scalars! {
    Bool "bool" U8 "u8" U16 "u16" U32 "u32" U64 "u64" U128 "u128" I8 "i8" I16 "i16" I32 "i32" I64 "i64"
    I128 "i128" F32 "f32" F64 "f64" Char "char" String "String"
}

impl Type {
    /// The type under any names.
    pub(crate) fn content(&self) -> &Self {
        match self {
            Self::Named(_, content) => content.content(),
            Self::Schema => &SCHEMA,
            other => other,
        }
    }

    pub(crate) fn is_unit(&self) -> bool {
        matches!(self.content(), Self::Tuple(elements) if elements.is_empty())
    }

    /// Whether JSON's `null` is one of its values, so that `Some` of it needs brackets.
    pub(crate) fn is_nullable(&self) -> bool {
        self.is_unit() || matches!(self.content(), Self::Option(_))
    }

    /// The type of a variant's JSON value: a single unnamed field stands alone.
    pub(crate) fn payload(&self) -> &Self {
        match self {
            Self::Tuple(elements) if elements.len() == 1 => &elements[0],
            other => other,
        }
    }

    /// The two sides of a `Result`.
    pub(crate) fn as_result(&self) -> Option<(&Self, &Self)> {
        match (self, self.content()) {
            (Self::Named(name, _), Self::Enum(variants)) if name == "Result<T, E>" => match &variants[..] {
                [(_, ok), (_, err)] => Some((ok.payload(), err.payload())),
                _ => None,
            },
            _ => None,
        }
    }

    /// Calls `visit` for this type and for each one inside it.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::Scalar(_) | Self::Schema => {}
            Self::Option(inner) | Self::Seq(inner) | Self::Array(_, inner) | Self::Named(_, inner) => {
                inner.walk(visit)
            }
            Self::Map(key, value) => [key, value].into_iter().for_each(|ty| ty.walk(visit)),
            Self::Tuple(elements) => elements.iter().for_each(|ty| ty.walk(visit)),
            Self::Struct(fields) | Self::Enum(fields) => fields.iter().for_each(|(_, ty)| ty.walk(visit)),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((ok, err)) = self.as_result() {
            return write!(f, "Result<{ok}, {err}>");
        }
        match self {
            Self::Scalar(scalar) => f.write_str(scalar.name()),
            Self::Schema => f.write_str("OwnedNamedType"),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::Seq(element) => write!(f, "Vec<{element}>"),
            Self::Array(len, element) => write!(f, "[{element}; {len}]"),
            Self::Map(key, value) => write!(f, "Map<{key}, {value}>"),
            Self::Tuple(elements) if elements.len() == 1 => write!(f, "({},)", elements[0]),
            Self::Tuple(elements) => write!(f, "({})", joined(elements)),
            Self::Struct(fields) => write!(f, "{{ {} }}", declared(fields)),
            Self::Enum(variants) => write!(f, "{{ {} }}", joined(variants.iter().map(variant))),
            // The schemas of generic standard types have such names as `Range<T>`.
            Self::Named(name, _) => f.write_str(name.split('<').next().unwrap_or(name)),
        }
    }
}

fn variant((name, content): &Field) -> String {
    match content {
        Type::Struct(_) => format!("{name} {content}"),
        Type::Tuple(elements) if elements.is_empty() => name.clone(),
        Type::Tuple(elements) => format!("{name}({})", joined(elements)),
        other => format!("{name}({other})"),
    }
}

/// Fields or arguments as Rust declares them.
pub(crate) fn declared(fields: &[Field]) -> String {
    joined(fields.iter().map(|(name, ty)| format!("{name}: {ty}")))
}

pub(crate) fn joined(parts: impl IntoIterator<Item = impl Display>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}

/// postcard-schema's `NamedType`, which is recursive and so has a tag in place of a description.
static SCHEMA: LazyLock<Type> = LazyLock::new(|| {
    let named = |ty| Type::Struct(vec![("name".into(), Type::Scalar(Scalar::String)), ("ty".into(), ty)]);
    let unit = |name: &str| (name.into(), Type::Tuple(Vec::new()));
    let one = |name: &str| (name.into(), Type::Tuple(vec![Type::Schema]));
    let many = |name: &str, element| (name.into(), Type::Tuple(vec![Type::Seq(Box::new(element))]));
    let variant = Type::Enum(vec![
        unit("UnitVariant"),
        one("NewtypeVariant"),
        many("TupleVariant", Type::Schema),
        many("StructVariant", named(Type::Schema)),
    ]);
    let plain = "Bool I8 U8 I16 I32 I64 I128 U16 U32 U64 U128 Usize Isize F32 F64 Char String ByteArray";
    let rest = [
        one("Option"),
        unit("Unit"),
        unit("UnitStruct"),
        one("NewtypeStruct"),
        one("Seq"),
        many("Tuple", Type::Schema),
        many("TupleStruct", Type::Schema),
        ("Map".into(), Type::Struct(vec![("key".into(), Type::Schema), ("val".into(), Type::Schema)])),
        many("Struct", named(Type::Schema)),
        many("Enum", named(variant)),
        unit("Schema"),
    ];
    named(Type::Enum(plain.split(' ').map(unit).chain(rest).collect()))
});
