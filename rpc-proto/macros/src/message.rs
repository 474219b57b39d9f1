//! `#[message]`: checks a type's serde options, and adds the derives and the adapters that it needs.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Field, LitStr, Meta, Path, parse_quote};

use crate::adapter::{adapter, is_option};
use crate::options::{HELPER, Options, is_serde_bytes, name_of};
use crate::shape::mentions;

/// Options that leave a value's bytes as its shape describes them.
const HARMLESS: &[&str] = &[
    "alias",
    "borrow",
    "bound",
    "crate",
    "default",
    "deny_unknown_fields",
    "expecting",
    "other",
    "rename",
    "rename_all",
    "rename_all_fields",
    "transparent",
];

/// Options under which serde writes other fields than the type has, or needs a format with names.
const POSITIONAL: &[&str] = &[
    "skip",
    "skip_serializing",
    "skip_deserializing",
    "skip_serializing_if",
    "flatten",
    "untagged",
    "tag",
    "content",
];

pub(crate) fn expand(root: Path, options: TokenStream, item: TokenStream) -> TokenStream {
    let mut input = match syn::parse2::<DeriveInput>(item) {
        Ok(input) if !matches!(input.data, Data::Union(_)) => input,
        other => {
            let at = other.map_or_else(|error| error.span(), |union| union.ident.span());
            return Error::new(at, "`#[message]` goes on a struct or an enum").into_compile_error();
        }
    };
    let mut expansion = Expansion {
        parameters: input.generics.type_params().map(|parameter| parameter.ident.clone()).collect(),
        is_unchecked: options.to_string() == "unchecked",
        has_default: Options::of(&input.attrs).serde("default").is_some(),
        errors: Vec::new(),
        root: &root,
    };
    if !options.is_empty() && !expansion.is_unchecked {
        expansion.refuse(&options, "the only option of `#[message]` on a type is `unchecked`");
    }
    expansion.check_serde(&Options::of(&input.attrs), false);
    match &mut input.data {
        Data::Struct(data) => data.fields.iter_mut().for_each(|field| expansion.field(field)),
        Data::Enum(data) => data.variants.iter_mut().for_each(|variant| {
            let options = take_options(&mut variant.attrs);
            options.message.iter().for_each(|it| expansion.refuse(it, "this marking goes on a field"));
            expansion.check_serde(&options, false);
            variant.fields.iter_mut().for_each(|field| expansion.field(field));
        }),
        Data::Union(_) => {}
    }
    let (private, helper) = (quote!(#root::__private), format_ident!("{HELPER}"));
    let serde_path = quote!(#private::serde).to_string();
    let unchecked = expansion.is_unchecked.then(|| quote!(unchecked));
    let errors = expansion.errors.into_iter().map(Error::into_compile_error);
    quote! {
        #(#errors)*
        #[derive(#private::macros::Shape, #private::serde::Serialize, #private::serde::Deserialize)]
        #[serde(crate = #serde_path)]
        #[#helper(root = #root, #unchecked)]
        #input
    }
}

/// Reads an item's options, and renames its `#[message]` attributes for the derive.
fn take_options(attributes: &mut [Attribute]) -> Options {
    for attribute in attributes.iter_mut() {
        if let Meta::List(list) = &mut attribute.meta
            && list.path.is_ident("message")
        {
            list.path = format_ident!("{HELPER}").into();
        }
    }
    Options::of(attributes)
}

struct Expansion<'a> {
    root: &'a Path,
    parameters: Vec<Ident>,
    /// Whether the whole type is `#[message(unchecked)]`.
    is_unchecked: bool,
    /// Whether the whole type is `#[serde(default)]`, which a field's own default would override.
    has_default: bool,
    errors: Vec<Error>,
}

impl Expansion<'_> {
    fn field(&mut self, field: &mut Field) {
        let options = take_options(&mut field.attrs);
        for marking in &options.message {
            if !matches!(
                (marking, name_of(marking).as_str()),
                (Meta::Path(_), "serde" | "hint" | "unchecked")
            ) {
                self.refuse(marking, "the markings of a field are `serde`, `hint` and `unchecked`");
            }
        }
        let is_cbor = options.is_marked("serde");
        let own_encoding =
            ["with", "serialize_with", "deserialize_with"].iter().find_map(|it| options.serde(it));
        match own_encoding {
            Some(option) if is_cbor => {
                self.refuse(
                    option,
                    "`#[message(serde)]` takes the type's own serde form: put this in a newtype",
                );
            }
            Some(_) => self.check_serde(&options, options.is_marked("unchecked")),
            None => {
                self.check_serde(&options, options.is_marked("unchecked"));
                self.adapt(field, &options);
            }
        }
    }

    /// Sends the field through its adapter, if it needs one.
    fn adapt(&self, field: &mut Field, options: &Options) {
        let (root, ty, is_cbor) = (self.root, field.ty.clone(), options.is_marked("serde"));
        let Some(adapter) = adapter(root, &ty, is_cbor) else { return };
        let text = |tokens: TokenStream| LitStr::new(&tokens.to_string(), ty.span());
        let serde = quote!(#root::__private::serde);
        let with = text(quote!(#root::__private::serde_with::As::<#adapter>));
        field.attrs.push(parse_quote!(#[serde(with = #with)]));
        // Under `with`, serde infers no bounds, and no longer takes a missing `Option` for `None`.
        let used: Vec<_> = self.parameters.iter().filter(|parameter| mentions(&ty, parameter)).collect();
        if !used.is_empty() && options.serde("bound").is_none() {
            let read = if is_cbor { quote!(de::DeserializeOwned) } else { quote!(Deserialize<'de>) };
            let writes = text(quote!(#(#used: #serde::Serialize),*));
            let reads = text(quote!(#(#used: #serde::#read),*));
            field.attrs.push(parse_quote!(#[serde(bound(serialize = #writes, deserialize = #reads))]));
        }
        if is_option(&ty) && field.ident.is_some() && options.serde("default").is_none() && !self.has_default
        {
            field.attrs.push(parse_quote!(#[serde(default = "::core::option::Option::default")]));
        }
    }

    fn check_serde(&mut self, options: &Options, is_unchecked: bool) {
        for option in &options.serde {
            let name = name_of(option);
            if POSITIONAL.contains(&name.as_str()) {
                let message = format!(
                    "the native wire cannot carry `#[serde({name})]`: its fields go by position. Derive serde's \
                     traits for this type yourself, and mark the field or argument that holds it `#[message(serde)]`"
                );
                self.refuse(option.path(), &message);
            } else if !(HARMLESS.contains(&name.as_str())
                || is_serde_bytes(option)
                || is_unchecked
                || self.is_unchecked)
            {
                let message = format!(
                    "`#[serde({name})]` changes the bytes and not the method's key, so a peer without it would read \
                     a wrong value. Remove it, or keep the bytes of deployed peers by writing \
                     `#[message(unchecked)]` on this field or type"
                );
                self.refuse(option.path(), &message);
            }
        }
    }

    fn refuse(&mut self, at: impl ToTokens, message: &str) {
        self.errors.push(Error::new_spanned(at, message));
    }
}
