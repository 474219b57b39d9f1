//! A type together with the definitions that it refers to, and its name in Rust.

use core::fmt::{self, Display, Write};

use rpc_proto::shape::Scalar;

use super::{Definition, MAX_NAME, Member, Schema, Type, unraw};

/// The most names that may stand for each other in a row. A longer chain is taken for a cycle.
const MAX_CHAIN: usize = 128;

/// A type of a [`Schema`]. It displays as Rust would write it, with a named type as its name.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    schema: &'a Schema,
    /// The type, which may be a name.
    pub ty: &'a Type,
}

impl Schema {
    /// A view of one of this schema's types.
    pub fn view<'a>(&'a self, ty: &'a Type) -> View<'a> {
        View { schema: self, ty }
    }

    /// A definition under the name that people know it by. Generic standard types come with such names as
    /// `Range<T>`. They lose the parameters, except that a `Result` gets its real ones.
    pub(super) fn define(&self, name: &str, content: Type) -> Definition {
        let mut result = heapless::String::<MAX_NAME>::new();
        if let ("Result<T, E>", Type::Enum(variants)) = (name, &content)
            && let [ok, err] = &variants[..]
            && write!(result, "Result<{}, {}>", self.view(&ok.ty).payload(), self.view(&err.ty).payload())
                .is_ok()
        {
            return Definition { name: result.as_str().into(), content };
        }
        Definition { name: unraw(name.split('<').next().unwrap_or(name)).into(), content }
    }
}

impl<'a> View<'a> {
    /// A view of another type of the same schema.
    pub fn of(self, ty: &'a Type) -> Self {
        Self { ty, ..self }
    }

    /// The definition, if the type is a name.
    pub fn definition(self) -> Option<&'a Definition> {
        let Type::Named(index) = self.ty else { return None };
        self.schema.definitions.get(*index as usize)
    }

    /// The type under any names. It is never [`Type::Named`].
    pub fn content(self) -> &'a Type {
        let named = |view: &Self| Some(view.of(&view.definition()?.content));
        let mut chain = core::iter::successors(Some(self), named).take(MAX_CHAIN).map(|view| view.ty);
        chain.find(|ty| !matches!(ty, Type::Named(_))).unwrap_or(&Type::Unknown)
    }

    /// For a variant's content, the type of its value: a single unnamed field stands alone.
    pub fn payload(self) -> Self {
        match self.ty {
            Type::Tuple(elements) if elements.len() == 1 => self.of(&elements[0]),
            _ => self,
        }
    }

    /// Shows fields or arguments as Rust declares them.
    pub fn declare(self, members: &'a [Member]) -> impl Display + 'a {
        List(members.iter().map(move |member| Declared(&member.name, self.of(&member.ty))))
    }

    fn elements(self, types: &'a [Type]) -> impl Display + 'a {
        List(types.iter().map(move |ty| self.of(ty)))
    }
}

impl Display for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::Scalar(scalar) => f.write_str(scalar_name(*scalar)),
            Type::Option(inner) => write!(f, "Option<{}>", self.of(inner)),
            Type::Seq(element) => write!(f, "Vec<{}>", self.of(element)),
            Type::Array(len, element) => write!(f, "[{}; {len}]", self.of(element)),
            Type::Map(key, value) => write!(f, "Map<{}, {}>", self.of(key), self.of(value)),
            Type::Tuple(elements) if elements.len() == 1 => write!(f, "({},)", self.payload()),
            Type::Tuple(elements) => write!(f, "({})", self.elements(elements)),
            Type::Struct(fields) => write!(f, "{{ {} }}", self.declare(fields)),
            Type::Enum(variants) => {
                write!(f, "{{ {} }}", List(variants.iter().map(|it| Variant(&it.name, self.of(&it.ty)))))
            }
            Type::Named(_) => f.write_str(self.definition().map_or("?", |definition| &definition.name)),
            Type::Cbor => f.write_str("Cbor"),
            Type::Unknown => f.write_str("Unchecked"),
        }
    }
}

pub(super) fn scalar_name(scalar: Scalar) -> &'static str {
    const NAMES: [&str; 15] = [
        "bool", "u8", "u16", "u32", "u64", "u128", "i8", "i16", "i32", "i64", "i128", "f32", "f64", "char",
        "String",
    ];
    NAMES[scalar as usize - 1]
}

/// Items with commas between them.
struct List<I>(I);

impl<I: Iterator<Item: Display> + Clone> Display for List<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .clone()
            .enumerate()
            .try_for_each(|(index, item)| write!(f, "{}{item}", if index > 0 { ", " } else { "" }))
    }
}

struct Declared<'a>(&'a str, View<'a>);

impl Display for Declared<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0, self.1)
    }
}

struct Variant<'a>(&'a str, View<'a>);

impl Display for Variant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(name, content) = self;
        match content.ty {
            Type::Struct(_) => write!(f, "{name} {content}"),
            Type::Tuple(elements) if elements.is_empty() => f.write_str(name),
            Type::Tuple(elements) => write!(f, "{name}({})", content.elements(elements)),
            _ => write!(f, "{name}({content})"),
        }
    }
}
