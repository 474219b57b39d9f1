//! The derive behind `#[message]`, which implements `shape::Message`. As a derive it sees the type after `cfg`.

use heck::{ToSnakeCase, ToUpperCamelCase};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Data, DeriveInput, Field, Fields, Generics, Meta, Path, Type, Variant, parse_quote};

use crate::adapter::adapter;
use crate::methods::{as_static, at};
use crate::options::{Options, renamed};
use crate::parse::last_segment;

pub(crate) fn derive(input: &DeriveInput) -> syn::Result<TokenStream> {
    let options = Options::of(&input.attrs);
    let root = options.message.iter().find_map(|option| match option {
        Meta::NameValue(root) => syn::parse2::<Path>(root.value.to_token_stream()).ok(),
        _ => None,
    });
    let root = root
        .ok_or_else(|| syn::Error::new_spanned(&input.ident, "write `#[message]` in place of this derive"))?;
    let (ident, (_, arguments, _)) = (&input.ident, input.generics.split_for_impl());
    let mut shape = Shape {
        root: &root,
        own: parse_quote!(#ident #arguments),
        is_generic: input.generics.params.len() > input.generics.lifetimes().count(),
        renames_all: options.serde("rename_all").or(options.serde("rename_all_fields")).is_some(),
        options: &options,
        generics: input.generics.clone(),
    };
    let mut content = match &input.data {
        Data::Struct(data) => shape.fields(&data.fields),
        Data::Enum(data) => {
            let variants: Vec<_> = data.variants.iter().map(|variant| shape.variant(variant)).collect();
            quote!(&#root::shape::Type::Enum(const { &[#(#variants),*] }))
        }
        Data::Union(_) => return Err(syn::Error::new_spanned(ident, "a union cannot travel")),
    };
    if options.is_marked("unchecked") {
        content = unchecked(&root, content);
    }
    let (name, is_generic) = (renamed(&input.attrs).unwrap_or_else(|| ident.to_string()), shape.is_generic);
    let definition = quote!(#root::shape::Definition {
        name: #name, id: <TrunklineId as #root::__private::Identified>::ID, is_generic: #is_generic, content: #content,
    });
    // A static can refer to itself, and a generic type cannot have one.
    let definition = match is_generic {
        true => quote!(const { &#definition }),
        false => {
            quote!({ static TRUNKLINE_DEFINITION: #root::shape::Definition = #definition; &TRUNKLINE_DEFINITION })
        }
    };
    let (parameters, _, bounds) = shape.generics.split_for_impl();
    Ok(quote! {
        #[allow(deprecated)]
        const _: () = {
            struct TrunklineId;

            impl #root::__private::Identified for TrunklineId {
                const ID: u64 = #root::shape::Definition::id_at(::core::concat!(
                    ::core::file!(), ::core::line!(), ":", ::core::column!(), ::core::module_path!(), ":", ::core::stringify!(#ident)
                ));
            }

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters #root::shape::Message for #ident #arguments #bounds {
                const TYPE: &'static #root::shape::Type = &#root::shape::Type::Named(#root::shape::Link::new(#definition));
            }
        };
    })
}

struct Shape<'a> {
    root: &'a Path,
    /// The type with its parameters.
    own: Type,
    /// Whether it has parameters other than lifetimes.
    is_generic: bool,
    renames_all: bool,
    options: &'a Options,
    /// The type's generics, with the bounds that its fields have needed so far.
    generics: Generics,
}

impl Shape<'_> {
    fn variant(&mut self, variant: &Variant) -> TokenStream {
        let (root, options) = (self.root, Options::of(&variant.attrs));
        let mut content = self.fields(&variant.fields);
        if matches!(&variant.fields, Fields::Unnamed(fields) if fields.unnamed.len() == 1) {
            content = quote!(&#root::shape::Type::Single(const { #content }));
        }
        let name = renamed(&variant.attrs).unwrap_or_else(|| variant.ident.to_string());
        let aliases = self.aliases(&options, str::to_upper_camel_case);
        member(root, &name, quote!(const { #content }), &options, &aliases, None)
    }

    /// A `&Type` for the fields of a struct or a variant.
    fn fields(&mut self, fields: &Fields) -> TokenStream {
        let root = self.root;
        let parts: Vec<_> = fields.iter().map(|field| self.field(field)).collect();
        match fields {
            Fields::Named(_) => quote!(&#root::shape::Type::Struct(const { &[#(#parts),*] })),
            _ if parts.len() == 1 => quote!(#(#parts)*),
            _ => quote!(&#root::shape::Type::Tuple(const { &[#(#parts),*] })),
        }
    }

    /// A `Member` for a named field, and a `&Type` for an unnamed one.
    fn field(&mut self, field: &Field) -> TokenStream {
        let (root, options) = (self.root, Options::of(&field.attrs));
        let is_unchecked = options.is_marked("unchecked") || self.options.is_marked("unchecked");
        let mut layout = layout(root, &self.described(&field.ty), &options);
        if let Some(option) = options.serde_bytes().filter(|_| !is_unchecked) {
            let message = "`serde_bytes` changes the bytes of this type and not the method's key. Remove it, or \
                           keep the bytes of deployed peers by writing `#[message(unchecked)]` on this field";
            let check = quote_spanned!(syn::spanned::Spanned::span(option)=> ::core::assert!(#layout.is_bytes(), #message));
            layout = quote!({ #check; #layout });
        }
        if options.is_marked("unchecked") {
            layout = unchecked(root, layout);
        }
        if !options.is_marked("serde") && last_segment(&field.ty).is_none_or(|it| it.ident != "PhantomData") {
            self.bound(&field.ty, quote!(#root::shape::Message));
        }
        let Some(ident) = &field.ident else { return layout };
        let name = renamed(&field.attrs).unwrap_or_else(|| ident.to_string());
        let default = if is_unchecked { None } else { self.default(field, &options) };
        member(root, &name, layout, &options, &self.aliases(&options, str::to_snake_case), default)
    }

    /// Statements that write a field's default, which may be a part of the whole type's.
    fn default(&mut self, field: &Field, options: &Options) -> Option<TokenStream> {
        let (root, ident, ty) = (self.root, &field.ident, self.nameable(&field.ty));
        let (source, owner, part) = match options.serde("default") {
            Some(_) => (options, ty.clone(), None),
            None => (self.options, self.nameable(&self.own), Some(quote!(.#ident))),
        };
        let value = source.default_value()?;
        if self.is_generic {
            self.bound(&field.ty, quote!(#root::__private::serde::Serialize));
            if matches!(source.serde("default"), Some(Meta::Path(_))) {
                self.generics
                    .make_where_clause()
                    .predicates
                    .push(parse_quote!(#owner: ::core::default::Default));
            }
        }
        let write = write(root, &ty, options.is_marked("serde"), quote!(&trunkline_value #part));
        Some(quote!(let trunkline_value: #owner = #value; #write))
    }

    /// Under `rename_all` an alias is in that style, while the wire has the names as Rust writes them.
    fn aliases(&self, options: &Options, rust_style: fn(&str) -> String) -> Vec<String> {
        let mut aliases: Vec<_> = options.aliases().collect();
        aliases.extend(options.aliases().filter(|_| self.renames_all).map(|alias| rust_style(&alias)));
        aliases
    }

    /// Bounds each type parameter that `ty` uses.
    fn bound(&mut self, ty: &Type, by: TokenStream) {
        for parameter in self.generics.type_params_mut().filter(|parameter| mentions(ty, &parameter.ident)) {
            let bound = parse_quote!(#by);
            if !parameter.bounds.iter().any(|old| old.to_token_stream().to_string() == by.to_string()) {
                parameter.bounds.push(bound);
            }
        }
    }

    /// `ty` as the definition can name it: a static has neither `Self` nor lifetime parameters.
    fn nameable(&self, ty: &Type) -> Type {
        if self.is_generic { ty.clone() } else { as_static(&self.replace_own(ty, &self.own)) }
    }

    /// The type whose layout is that of `ty`.
    fn described(&self, ty: &Type) -> Type {
        let root = self.root;
        match self.is_generic {
            true => self.replace_own(ty, &parse_quote!(#root::__private::Itself<TrunklineId>)),
            false => self.nameable(ty),
        }
    }

    fn replace_own(&self, ty: &Type, by: &Type) -> Type {
        let mut ty = ty.clone();
        ReplaceOwn { own: self.own.to_token_stream().to_string(), by }.visit_type_mut(&mut ty);
        ty
    }
}

/// Replaces a type's mentions of itself, by name or as `Self`.
struct ReplaceOwn<'a> {
    own: String,
    by: &'a Type,
}

impl VisitMut for ReplaceOwn<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        let text = ty.to_token_stream().to_string();
        if text == "Self" || text.replace(' ', "") == self.own.replace(' ', "") {
            *ty = self.by.clone();
        } else {
            visit_mut::visit_type_mut(self, ty);
        }
    }
}

pub(crate) fn mentions(ty: &Type, name: &Ident) -> bool {
    fn holds(tokens: TokenStream, name: &Ident) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(ident) => ident == *name,
            TokenTree::Group(group) => holds(group.stream(), name),
            _ => false,
        })
    }
    holds(ty.to_token_stream(), name)
}

/// The `&Type` of a field or an argument.
pub(crate) fn layout(root: &Path, ty: &Type, options: &Options) -> TokenStream {
    let in_cbor = options.is_marked("serde").then(|| adapter(root, ty, true)).flatten();
    let described = in_cbor.as_ref().unwrap_or(ty);
    quote_spanned!(at(ty)=> <#described as #root::shape::Message>::TYPE)
}

fn unchecked(root: &Path, layout: TokenStream) -> TokenStream {
    quote!(const { &#root::shape::Type::KeyedAs { keyed: #layout, actual: ::core::option::Option::None } })
}

/// An expression that encodes `value`, a `&ty`, to the writer `trunkline_out`.
pub(crate) fn write(root: &Path, ty: &Type, is_cbor: bool, value: TokenStream) -> TokenStream {
    let value = match adapter(root, ty, is_cbor) {
        Some(adapter) => {
            quote!(&#root::__private::serde_with::ser::SerializeAsWrap::<_, #adapter>::new(#value))
        }
        None => value,
    };
    quote_spanned!(at(ty)=> #root::body::encode(#value, trunkline_out))
}

/// A `Member`. `default` is the statements that write its default value.
pub(crate) fn member(
    root: &Path,
    name: &str,
    layout: TokenStream,
    options: &Options,
    aliases: &[String],
    default: Option<TokenStream>,
) -> TokenStream {
    let (is_hint, is_other) = (options.is_marked("hint"), options.serde("other").is_some());
    if aliases.is_empty() && default.is_none() && !is_hint && !is_other {
        return quote!(#root::shape::Member::new(#name, #layout));
    }
    let default = match default {
        Some(statements) => quote!(::core::option::Option::Some(|trunkline_out| { #statements })),
        None => quote!(::core::option::Option::None),
    };
    quote!(#root::shape::Member::evolving(#name, #layout, const {
        &#root::shape::Evolution { aliases: &[#(#aliases),*], default: #default, is_hint: #is_hint, is_other: #is_other }
    }))
}
