//! Chooses the adapter for a value that serde cannot carry as it is: an array of over 32 or `#[message(serde)]`.
//! A `Bytes` gets one too, to avoid a copy.

use syn::{Expr, ExprLit, GenericArgument, Lit, Path, PathArguments, Type, parse_quote};

use crate::parse::{last_segment, ungrouped};

/// The longest array that serde has implementations for.
const SERDE_ARRAYS: usize = 32;

/// The type to give serde_with's `As` for a value of `ty`, if it needs one.
pub(crate) fn adapter(root: &Path, ty: &Type, is_cbor: bool) -> Option<Type> {
    match is_cbor {
        true if is_option(ty) => Some(parse_quote!(::core::option::Option<#root::__private::Cbor>)),
        true => Some(parse_quote!(#root::__private::Cbor)),
        false => for_parts(root, ty),
    }
}

pub(crate) fn is_option(ty: &Type) -> bool {
    last_segment(ty).is_some_and(|segment| segment.ident == "Option")
}

/// `ty` with `Same` in place of each part that needs no adapter. `None` if no part needs one.
fn for_parts(root: &Path, ty: &Type) -> Option<Type> {
    let mut adapted = ungrouped(ty).clone();
    let mut is_needed = false;
    let mut adapt = |part: &mut Type| {
        let inner = for_parts(root, part);
        is_needed |= inner.is_some();
        *part = inner.unwrap_or_else(|| parse_quote!(#root::__private::serde_with::Same));
    };
    match &mut adapted {
        Type::Array(array) => {
            adapt(&mut array.elem);
            is_needed |= !is_short(&array.len);
        }
        Type::Slice(slice) => adapt(&mut slice.elem),
        Type::Tuple(tuple) => tuple.elems.iter_mut().for_each(adapt),
        Type::Path(path) => {
            let last = path.path.segments.last_mut()?;
            if cfg!(feature = "bytes") && last.ident == "Bytes" && last.arguments.is_none() {
                return Some(parse_quote!(#root::__private::Shared));
            }
            let PathArguments::AngleBracketed(arguments) = &mut last.arguments else { return None };
            let (name, count) = (last.ident.to_string(), arguments.args.len());
            let parts = match (name.as_str(), count) {
                ("Option" | "Box" | "Arc" | "Rc" | "VecDeque" | "BTreeSet", 1) | ("Vec" | "HashSet", _) => 1,
                ("Result" | "BTreeMap", 2) | ("HashMap", 2 | 3) => 2,
                _ => return None,
            };
            for argument in arguments.args.iter_mut().take(parts) {
                let GenericArgument::Type(part) = argument else { return None };
                adapt(part);
            }
            // Only heapless's `Vec` has a second parameter.
            if name == "Vec" && count > 1 {
                let element = arguments.args[0].clone();
                adapted = parse_quote!(#root::__private::Bounded<#element>);
            }
        }
        _ => {}
    }
    is_needed.then_some(adapted)
}

fn is_short(len: &Expr) -> bool {
    match len {
        Expr::Lit(ExprLit { lit: Lit::Int(len), .. }) => {
            len.base10_parse::<usize>().is_ok_and(|len| len <= SERDE_ARRAYS)
        }
        _ => false,
    }
}
