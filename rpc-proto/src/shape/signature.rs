//! The types of one method.

use super::{Member, Type, hash};

/// A method's types on the native wire.
#[derive(Debug)]
pub struct Signature {
    /// The arguments.
    pub args: &'static [Member],
    /// The result, or one item of a stream.
    pub ok: &'static Type,
    /// The error.
    pub err: &'static Type,
    /// Whether version 1 of `trunkline.Reflection` can describe them.
    pub is_plain: bool,
}

impl Signature {
    /// The signature of a method with these types.
    pub const fn new(args: &'static [Member], ok: &'static Type, err: &'static Type) -> Self {
        let mut signature = Self { args, ok, err, is_plain: false };
        signature.is_plain = hash::is_plain(&signature);
        signature
    }

    /// The same for a method with an upload, whose item is the last of `args`.
    pub const fn with_upload(args: &'static [Member], ok: &'static Type, err: &'static Type) -> Self {
        Self { args, ok, err, is_plain: false }
    }
}
