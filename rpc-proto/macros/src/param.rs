//! A method's parameters.

use syn::{FnArg, GenericArgument, Ident, Meta, Pat, Path, Result, Type, TypeReference, parse_quote};

use crate::options::{Options, name_of};
use crate::parse::{arguments_of, last_segment, refuse, ungrouped};

pub(crate) struct Param {
    pub(crate) ident: Ident,
    /// The type as it was declared.
    pub(crate) ty: Type,
    pub(crate) is_context: bool,
    /// The `T` of an `Upload<T>`.
    pub(crate) item: Option<Type>,
    /// The `T` of a `&T` that cannot borrow from a frame, so that the server decodes a value to lend.
    pub(crate) lent: Option<Type>,
    pub(crate) options: Options,
}

impl Param {
    pub(crate) fn parse(input: &FnArg) -> Result<Self> {
        let FnArg::Typed(typed) = input else { return refuse(input, "`self` comes first") };
        let Pat::Ident(pattern) = &*typed.pat else {
            return refuse(&typed.pat, "an argument needs a plain name, which is part of the method's shape");
        };
        let ty = ungrouped(&typed.ty);
        let options = options(&typed.attrs)?;
        let (ident, item) = (pattern.ident.clone(), item_of_upload(ty));
        let mut param = Self { ident, ty: ty.clone(), is_context: false, item, lent: None, options };
        let is_named = |ty, name| last_segment(ty).is_some_and(|it| it.ident == name);
        match ty {
            Type::ImplTrait(_) => {
                return refuse(
                    &typed.ty,
                    "an argument needs a concrete type, or `Upload<T>` for a stream of items",
                );
            }
            _ if param.item.as_ref().is_some_and(crate::methods::borrows) => {
                return refuse(ty, "an upload's item is owned: use `String`, `Vec` or `Bytes`");
            }
            _ if param.item.is_some() && !typed.attrs.is_empty() => {
                return refuse(
                    &typed.attrs[0],
                    "an upload takes no attribute: put it on a field of the item",
                );
            }
            Type::Reference(reference) if reference.mutability.is_some() => {
                return refuse(
                    reference,
                    "an argument cannot be `&mut`: the caller would not see the change",
                );
            }
            Type::Reference(TypeReference { lifetime: Some(lifetime), .. }) if lifetime.ident != "_" => {
                return refuse(lifetime, "an argument borrows only for its call: leave the lifetime out");
            }
            Type::Reference(reference) => match ungrouped(&reference.elem) {
                Type::Slice(slice) if is_named(&slice.elem, "u8") => {}
                target if is_named(target, "str") => {}
                target if is_named(target, "Context") => param.is_context = true,
                target => param.lent = Some(target.clone()),
            },
            _ => {}
        }
        Ok(param)
    }

    /// Whether it travels in the call's own frame.
    pub(crate) fn is_argument(&self) -> bool {
        !self.is_context && self.item.is_none()
    }

    /// The type of the value that travels.
    pub(crate) fn value(&self) -> &Type {
        self.lent.as_ref().unwrap_or(&self.ty)
    }

    /// The type that the server decodes.
    pub(crate) fn owned(&self, root: &Path) -> Type {
        match &self.lent {
            None => self.ty.clone(),
            Some(Type::Slice(slice)) => {
                let element = &slice.elem;
                parse_quote!(#root::__private::Vec<#element>)
            }
            Some(path) if last_segment(path).is_some_and(|it| it.ident == "Path") => {
                parse_quote!(<#path as #root::body::Lend>::Owned)
            }
            Some(sized) => sized.clone(),
        }
    }

    /// Its type in the method's `Args`.
    pub(crate) fn held(&self, root: &Path) -> Type {
        self.lent.as_ref().map_or_else(|| self.ty.clone(), |lent| parse_quote!(#root::body::Lent<'_, #lent>))
    }
}

fn item_of_upload(ty: &Type) -> Option<Type> {
    match arguments_of(last_segment(ty).filter(|last| last.ident == "Upload")?)[..] {
        [GenericArgument::Type(item)] => Some(item.clone()),
        _ => None,
    }
}

fn options(attributes: &[syn::Attribute]) -> Result<Options> {
    const KNOWN: &str = "an argument takes only `#[serde(default)]`, `#[serde(alias)]`, `#[message(serde)]` and \
                         `#[message(hint)]`";
    let is_ours = |it: &&syn::Attribute| it.path().is_ident("serde") || it.path().is_ident("message");
    if let Some(attribute) = attributes.iter().find(|attribute| !is_ours(attribute)) {
        return refuse(attribute, KNOWN);
    }
    let options = Options::of(attributes);
    let unknown = |options: &[Meta], known: [&str; 2]| {
        options.iter().find(|option| !known.contains(&name_of(option).as_str())).cloned()
    };
    match unknown(&options.serde, ["default", "alias"]).or(unknown(&options.message, ["serde", "hint"])) {
        Some(option) => refuse(option, KNOWN),
        None => Ok(options),
    }
}
