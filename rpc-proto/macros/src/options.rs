//! The `#[serde(...)]` and `#[message(...)]` options of a type, a variant, a field or an argument.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, ExprPath, Lit, LitStr, Meta, Path, Token};

/// What `#[message(...)]` inside a type is renamed to, as a derive's helper cannot share a macro's name.
pub(crate) const HELPER: &str = "trunkline";

/// The options of one item, from all of its attributes.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) serde: Vec<Meta>,
    pub(crate) message: Vec<Meta>,
}

impl Options {
    /// Options inside a `cfg_attr` count whatever its condition. A derive sees none: they are resolved by then.
    pub(crate) fn of(attributes: &[Attribute]) -> Self {
        let mut options = Self::default();
        attributes.iter().for_each(|attribute| options.add(&attribute.meta));
        options
    }

    fn add(&mut self, meta: &Meta) {
        let Meta::List(list) = meta else { return };
        let inner = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).unwrap_or_default();
        match name_of(meta).as_str() {
            "cfg_attr" => inner.iter().skip(1).for_each(|meta| self.add(meta)),
            "serde" => self.serde.extend(inner),
            "message" | HELPER => self.message.extend(inner),
            _ => {}
        }
    }

    pub(crate) fn serde(&self, name: &str) -> Option<&Meta> {
        self.serde.iter().find(|option| option.path().is_ident(name))
    }

    pub(crate) fn is_marked(&self, name: &str) -> bool {
        self.message.iter().any(|option| option.path().is_ident(name))
    }

    pub(crate) fn aliases(&self) -> impl Iterator<Item = String> {
        self.serde
            .iter()
            .filter(|option| option.path().is_ident("alias"))
            .filter_map(text_of)
            .map(LitStr::value)
    }

    /// An expression for the value that `#[serde(default)]` gives.
    pub(crate) fn default_value(&self) -> Option<TokenStream> {
        match text_of(self.serde("default")?) {
            Some(function) => function.parse::<ExprPath>().ok().map(|function| quote!(#function())),
            None => Some(quote!(::core::default::Default::default())),
        }
    }

    /// The `#[serde(with = "serde_bytes")]`, if there is one.
    pub(crate) fn serde_bytes(&self) -> Option<&Meta> {
        self.serde("with").filter(|option| is_serde_bytes(option))
    }
}

pub(crate) fn is_serde_bytes(option: &Meta) -> bool {
    let module = text_of(option).and_then(|text| text.parse::<Path>().ok());
    option.path().is_ident("with")
        && module.is_some_and(|path| path.segments.last().is_some_and(|last| last.ident == "serde_bytes"))
}

pub(crate) fn name_of(option: &Meta) -> String {
    option.path().to_token_stream().to_string()
}

fn text_of(option: &Meta) -> Option<&LitStr> {
    match &option.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        _ => None,
    }
}

/// The `#[serde(rename = "...")]` that names an item on the wire. One that follows another option with a value in
/// the same attribute does not count: deployed keys were hashed by that rule.
pub(crate) fn renamed(attributes: &[Attribute]) -> Option<String> {
    let mut name = None;
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("serde")) {
        let _ = attribute.parse_nested_meta(|option| {
            if option.path.is_ident("rename") {
                name = Some(option.value()?.parse::<LitStr>()?.value());
            }
            Ok(())
        });
    }
    name
}
