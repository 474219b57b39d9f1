//! `#[message]`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::visit_mut::VisitMut;
use syn::{Attribute, DeriveInput, Error, Meta, Path, Token};

/// Options under which serde writes other fields than the schema lists, or needs a format with names.
const REFUSED: &[&str] = &[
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
    let mut check = Check(Vec::new());
    if !options.is_empty() {
        check.0.push(Error::new_spanned(options, "`#[message]` takes no options"));
    }
    match syn::parse2::<DeriveInput>(item.clone()) {
        Ok(mut input) => check.visit_derive_input_mut(&mut input),
        Err(error) => {
            return Error::new(error.span(), "`#[message]` goes on a struct or an enum").into_compile_error();
        }
    }
    let errors = check.0.into_iter().map(Error::into_compile_error);
    let (serde, schema) = (quote!(#root::__private::serde), quote!(#root::__private::postcard_schema));
    let serde_path = serde.to_token_stream().to_string();
    quote! {
        #(#errors)*
        #[derive(#serde::Serialize, #serde::Deserialize, #schema::Schema)]
        #[serde(crate = #serde_path)]
        #[postcard(crate = #schema)]
        #item
    }
}

struct Check(Vec<Error>);

impl VisitMut for Check {
    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        self.meta(&attribute.meta);
    }
}

impl Check {
    fn meta(&mut self, meta: &Meta) {
        let Meta::List(list) = meta else { return };
        if list.path.is_ident("cfg_attr") {
            let inner = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            inner.iter().flatten().for_each(|meta| self.meta(meta));
        }
        for token in list.tokens.clone().into_iter().filter(|_| list.path.is_ident("serde")) {
            if matches!(&token, TokenTree::Ident(option) if REFUSED.iter().any(|refused| option == refused)) {
                let message =
                    format!("the native wire cannot carry `#[serde({token})]`: its fields go by position");
                self.0.push(Error::new_spanned(token, message));
            }
        }
    }
}
