//! What the command's JSON makes of a described type.

use std::fmt::Display;

use rpc_sans_io::schema::{Member, Schema, Type, View};
use rpc_sans_io::shape::Scalar;

/// `RemoteError` is a pair on the wire. This names its parts, so that its JSON explains itself.
pub(crate) fn with_named_errors(mut schema: Schema) -> Schema {
    let text = || Type::Scalar(Scalar::String);
    for definition in &mut schema.definitions {
        if definition.name == "RemoteError" && definition.content == Type::Tuple(vec![text(), text()]) {
            definition.content =
                Type::Struct(vec![Member::new("class", text()), Member::new("message", text())]);
        }
    }
    schema
}

pub(crate) fn is_unit(ty: View<'_>) -> bool {
    matches!(ty.content(), Type::Tuple(elements) if elements.is_empty())
}

/// Whether JSON's `null` is one of its values, so that `Some` of it needs brackets.
pub(crate) fn is_nullable(ty: View<'_>) -> bool {
    is_unit(ty) || matches!(ty.content(), Type::Option(_))
}

pub(crate) fn joined(parts: impl IntoIterator<Item = impl Display>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}
