//! The proxy: one type, with a set of methods for each mode of client.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::param::Param;
use crate::parse::{Kind, Method, Service};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Shared,
    Exclusive,
    ExclusiveAsync,
}

pub(crate) fn expand(service: &Service) -> TokenStream {
    let (root, visibility) = (&service.root, &service.item.vis);
    let name = format_ident!("{}Proxy", service.item.ident);
    let doc = format!(
        "Calls [`{}`] through a client, which decides whether its methods block.",
        service.item.ident
    );
    let modes =
        [(Mode::Shared, "Shared"), (Mode::Exclusive, "Exclusive"), (Mode::ExclusiveAsync, "ExclusiveAsync")];
    let impls = modes.map(|(mode, marker)| {
        let (marker, caller) = (format_ident!("{marker}"), format_ident!("{marker}Caller"));
        // The clients that take one call at a time send no uploads.
        let methods = service.methods.iter().filter(|method| mode == Mode::Shared || method.upload().is_none());
        let methods = methods.map(|method| stub(service, method, mode));
        quote! {
            #[allow(dead_code, clippy::too_many_arguments, clippy::wrong_self_convention, clippy::should_implement_trait)]
            #[allow(clippy::result_large_err)]
            impl<TrunklineClient: #root::proxy::#caller> #name<TrunklineClient, #root::proxy::#marker> { #(#methods)* }
        }
    });
    quote! {
        #[doc = #doc]
        #[derive(Clone, Debug)]
        #[allow(dead_code)]
        #visibility struct #name<Client, Mode = <Client as #root::proxy::Caller>::Mode> {
            /// The client that carries the calls.
            pub client: Client,
            mode: ::core::marker::PhantomData<Mode>,
        }

        #[allow(dead_code)]
        impl<Client: #root::proxy::Caller> #name<Client> {
            /// Wraps a client, or a reference to one. Nothing is sent.
            pub const fn new(client: Client) -> Self {
                Self { client, mode: ::core::marker::PhantomData }
            }
        }

        #(#impls)*
    }
}

fn stub(service: &Service, method: &Method, mode: Mode) -> TokenStream {
    let (root, marker, Method { ident, attrs, ok, err, .. }) =
        (&service.root, service.marker(method), method);
    let fallible = |ok, err| quote!(::core::result::Result<#ok, #err>);
    let sender = quote!(TrunklineClient::Sender<#marker>);
    let bound = method.upload().map(|_| quote!(where TrunklineClient: #root::proxy::UploadCaller));
    let (call, output) = match (method.kind, mode) {
        (Kind::Stream, _) if bound.is_some() => {
            (quote!(two_way), quote!((#sender, TrunklineClient::Stream<#marker>)))
        }
        _ if bound.is_some() => (quote!(upload), quote!((#sender, TrunklineClient::Started<#marker>))),
        (Kind::OneWay, Mode::Shared) => (quote!(one_way), quote!(TrunklineClient::OneWay)),
        (Kind::OneWay, _) => (quote!(one_way), fallible(quote!(()), quote!(#root::RpcError))),
        (Kind::Stream, Mode::Shared) => (quote!(stream), quote!(TrunklineClient::Stream<#marker>)),
        (Kind::Stream, _) => {
            (quote!(stream), fallible(quote!(TrunklineClient::Stream<'_, #marker>), quote!(#root::RpcError)))
        }
        (_, Mode::Shared) => (quote!(unary), quote!(TrunklineClient::Unary<#marker>)),
        _ => (quote!(unary), fallible(quote!(#ok), quote!(#root::Error<#err>))),
    };
    let receiver = if mode == Mode::Shared { quote!(&self) } else { quote!(&mut self) };
    let (keyword, wait) = (mode == Mode::ExclusiveAsync).then(|| (quote!(async), quote!(.await))).unzip();
    let names: Vec<_> = method.args().map(|arg| &arg.ident).collect();
    let values = method.args().map(|Param { ident, lent, .. }| match lent {
        Some(_) => quote!(#root::body::Lent::Borrowed(#ident)),
        None => quote!(#ident),
    });
    let types = method.args().map(|arg| &arg.ty);
    // A client has one mode, so the docs show the methods once.
    let hidden = (mode != Mode::Shared).then(|| quote!(#[doc(hidden)]));
    quote! {
        #(#attrs)* #hidden
        pub #keyword fn #ident(#receiver, #(#names: #types),*) -> #output #bound {
            self.client.#call::<#marker>((#(#values,)*)) #wait
        }
    }
}
