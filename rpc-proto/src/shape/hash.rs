//! The hash of a method's types. It is part of the native wire: `docs/wire.md` defines every byte.
//!
//! Types that encode alike and mean alike hash alike (`&str` and `String`, a newtype and its content).
//! Names of fields and variants count, and names of types do not.

use super::signature::Signature;
use super::{Definition, Member, Type};

/// The most named types that a method with a recursive type may use.
const MAX_DEFINITIONS: usize = 1024;

/// 64-bit FNV-1a.
#[derive(Clone, Copy)]
pub(crate) struct Hash(u64);

impl Hash {
    pub(crate) const NEW: Self = Self(0xcbf2_9ce4_8422_2325);

    pub(crate) const fn finish(self) -> u32 {
        (self.0 ^ (self.0 >> 32)) as u32
    }

    pub(super) const fn wide(self) -> u64 {
        self.0
    }

    pub(crate) const fn byte(self, byte: u8) -> Self {
        Self((self.0 ^ byte as u64).wrapping_mul(0x100_0000_01b3))
    }

    pub(crate) const fn text(self, text: &str) -> Self {
        self.count(text.len()).bytes(text.as_bytes())
    }

    pub(crate) const fn signature(self, signature: &Signature) -> Self {
        let unfolded = Walk::over(signature, self, false);
        if unfolded.is_recursive { Walk::over(signature, self, true).hash } else { unfolded.hash }
    }

    const fn count(self, count: usize) -> Self {
        self.bytes(&(count as u32).to_le_bytes())
    }

    const fn bytes(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            self = self.byte(*byte);
            bytes = rest;
        }
        self
    }
}

/// Whether no type of `signature` is recursive, in CBOR or unchecked.
pub(super) const fn is_plain(signature: &Signature) -> bool {
    let walk = Walk::over(signature, Hash::NEW, false);
    !walk.is_recursive && !walk.has_opaque_part
}

/// One pass over a method's types.
struct Walk {
    hash: Hash,
    /// Whether a named type that has been seen is hashed by its number. A pass that does not do this stops at
    /// the first type that contains itself.
    numbers_types: bool,
    is_recursive: bool,
    has_opaque_part: bool,
    /// The id of each numbered type, in the order of their first appearance.
    seen: [u64; MAX_DEFINITIONS],
    count: usize,
}

/// The named types that the walk is inside, innermost first.
struct Path<'a> {
    id: u64,
    number: usize,
    outer: Option<&'a Path<'a>>,
}

impl Walk {
    const fn over(signature: &Signature, hash: Hash, numbers_types: bool) -> Self {
        let seen = [0; MAX_DEFINITIONS];
        let mut walk =
            Self { hash, numbers_types, is_recursive: false, has_opaque_part: false, seen, count: 0 };
        walk.members(b'{', signature.args, None);
        walk.ty(signature.ok, None);
        walk.ty(signature.err, None);
        walk
    }

    const fn ty(&mut self, ty: &Type, path: Option<&Path<'_>>) {
        if self.is_recursive && !self.numbers_types {
            return;
        }
        match ty {
            Type::Scalar(scalar) => self.hash = self.hash.byte(*scalar as u8),
            Type::Option(inner) => self.around(b'?', inner, path),
            Type::Seq(element) => self.around(b'[', element, path),
            Type::Map(key, value) => {
                self.around(b':', key, path);
                self.ty(value, path);
            }
            Type::Array(len, element) => {
                self.hash = self.hash.byte(b'(').count(*len);
                let mut left = *len;
                while left > 0 {
                    self.ty(element, path);
                    left -= 1;
                }
            }
            Type::Tuple(elements) => {
                self.hash = self.hash.byte(b'(').count(elements.len());
                let mut left = *elements;
                while let [element, rest @ ..] = left {
                    self.ty(element, path);
                    left = rest;
                }
            }
            Type::Struct(fields) => self.members(b'{', fields, path),
            Type::Enum(variants) => self.members(b'|', variants, path),
            Type::Single(inner) => self.ty(inner, path),
            Type::Named(link) => self.named(link.get(), path),
            Type::Enclosing(id) => match enclosing(*id, path) {
                Some(number) => self.refer_to(number),
                None => panic!("`Type::Enclosing` is outside the type that it names"),
            },
            Type::Cbor => {
                self.has_opaque_part = true;
                self.hash = self.hash.byte(0x11);
            }
            Type::KeyedAs { keyed, actual } => {
                self.has_opaque_part |= actual.is_none();
                self.ty(keyed, path);
            }
        }
    }

    const fn named(&mut self, definition: &Definition, path: Option<&Path<'_>>) {
        let (id, number) = (definition.id, self.count);
        if !definition.is_generic {
            let earlier = if self.numbers_types { self.number_of(id) } else { enclosing(id, path) };
            if let Some(number) = earlier {
                return self.refer_to(number);
            }
        }
        if self.numbers_types {
            assert!(number < MAX_DEFINITIONS, "a method with a recursive type has over 1,024 named types");
            self.seen[number] = id;
            self.count += 1;
        }
        self.ty(definition.content, Some(&Path { id, number, outer: path }));
    }

    const fn number_of(&self, id: u64) -> Option<usize> {
        let mut number = 0;
        while number < self.count {
            if self.seen[number] == id {
                return Some(number);
            }
            number += 1;
        }
        None
    }

    const fn refer_to(&mut self, number: usize) {
        self.is_recursive = true;
        self.hash = self.hash.byte(b'^').count(number);
    }

    const fn around(&mut self, tag: u8, inner: &Type, path: Option<&Path<'_>>) {
        self.hash = self.hash.byte(tag);
        self.ty(inner, path);
    }

    const fn members(&mut self, tag: u8, mut members: &[Member], path: Option<&Path<'_>>) {
        self.hash = self.hash.byte(tag).count(members.len());
        while let [member, rest @ ..] = members {
            self.hash = self.hash.text(member.name);
            self.ty(member.ty, path);
            members = rest;
        }
    }
}

/// The number of the innermost type on `path` that has this id.
const fn enclosing(id: u64, mut path: Option<&Path<'_>>) -> Option<usize> {
    while let Some(step) = path {
        if step.id == id {
            return Some(step.number);
        }
        path = step.outer;
    }
    None
}
