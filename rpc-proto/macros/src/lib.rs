//! Trunkline's attributes. Each crate that re-exports them has a pair whose expansion names that crate,
//! so an application needs no other dependency.

mod adapter;
mod handlers;
mod message;
mod methods;
mod options;
mod param;
mod parse;
mod proxy;
mod shape;

use proc_macro::TokenStream;
use quote::quote;

macro_rules! attributes {
    ($($service:ident $message:ident => $root:path;)*) => {$(
        #[doc = include_str!("service.md")]
        #[proc_macro_attribute]
        pub fn $service(options: TokenStream, item: TokenStream) -> TokenStream {
            expand_service(syn::parse_quote!($root), options, item).unwrap_or_else(syn::Error::into_compile_error).into()
        }

        #[doc = include_str!("message.md")]
        #[proc_macro_attribute]
        pub fn $message(options: TokenStream, item: TokenStream) -> TokenStream {
            message::expand(syn::parse_quote!($root), options.into(), item.into()).into()
        }
    )*};
}

attributes! {
    service message => ::rpc_proto;
    sans_io_service sans_io_message => ::rpc_sans_io::__proto;
    std_service std_message => ::rpc_std::__proto;
    smol_service smol_message => ::rpc_smol::__proto;
}

/// What `#[message]` derives. Not for direct use.
#[doc(hidden)]
#[proc_macro_derive(Shape, attributes(serde, trunkline))]
pub fn derive_shape(item: TokenStream) -> TokenStream {
    shape::derive(&syn::parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand_service(
    root: syn::Path,
    options: TokenStream,
    item: TokenStream,
) -> syn::Result<proc_macro2::TokenStream> {
    let service = parse::Service::parse(root, options.into(), item.into())?;
    let (methods, handlers, proxy) =
        (methods::expand(&service), handlers::expand(&service), proxy::expand(&service));
    Ok(quote!(#methods #handlers #proxy))
}
