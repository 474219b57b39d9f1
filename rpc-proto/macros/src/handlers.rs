//! The blocking and the async handler trait, and the service that wraps each.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::Ident;

use crate::methods::{borrows, signature};
use crate::param::Param;
use crate::parse::{Engine, Kind, Method, Service};

pub(crate) fn expand(service: &Service) -> TokenStream {
    let [blocking, asynchronous] = [false, true].map(|is_async| Flavor { service, is_async }.expand());
    quote!(#blocking #asynchronous)
}

struct Flavor<'a> {
    service: &'a Service,
    is_async: bool,
}

/// A name that no argument of the user's can shadow.
fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

impl Flavor<'_> {
    fn expand(&self) -> TokenStream {
        let Service { root, item, methods, .. } = self.service;
        let (visibility, attrs) = (&item.vis, &item.attrs);
        let name = format_ident!("{}{}", if self.is_async { "Async" } else { "" }, item.ident);
        let wrapper = format_ident!("{name}Service");
        let doc = format!("Serves a handler that implements [`{name}`].");
        let declarations = methods.iter().map(|method| self.declaration(method));
        let exchange = local("exchange");
        let arms = methods.iter().enumerate().filter(|(_, method)| !self.returns_items(method)).map(
            |(index, method)| {
                let body = self.dispatch(method);
                quote!(#index => { #body })
            },
        );
        let (supertraits, service_trait, call) = match self.is_async {
            true => (
                quote!(: ::core::marker::Sync),
                quote!(AsyncService),
                quote!(async fn call(&self, method: usize, #exchange: &mut (impl #root::serve::Exchange + ::core::marker::Send))),
            ),
            false => (
                quote!(),
                quote!(Service),
                quote!(fn call(&self, method: usize, #exchange: &mut impl #root::serve::Exchange)),
            ),
        };
        let described = self.described();
        let blocking = &item.ident;
        let pairs = format!(
            "`{blocking}Service` wraps a handler that implements `{blocking}`, \
             and `Async{blocking}Service` one that implements `Async{blocking}`"
        );
        quote! {
            #(#attrs)*
            #[diagnostic::on_unimplemented(note = #pairs)]
            #[allow(dead_code, clippy::too_many_arguments, clippy::result_large_err)]
            #visibility trait #name #supertraits { #(#declarations)* }

            #[doc = #doc]
            #[derive(Clone, Debug)]
            #[allow(dead_code)]
            #visibility struct #wrapper<Handler>(pub Handler);

            #[allow(unused, deprecated)]
            impl<TrunklineHandler: #name> #root::serve::Described for #wrapper<TrunklineHandler> { #described }

            #[allow(unused, deprecated, clippy::let_unit_value)]
            impl<TrunklineHandler: #name> #root::serve::#service_trait for #wrapper<TrunklineHandler> {
                #call {
                    use ::core::result::Result::{Err, Ok};
                    match method { #(#arms)* _ => #exchange.unknown() }
                }
            }
        }
    }

    /// Whether the handler answers through a `Reply` or a `Feed`, which is its last parameter.
    fn defers(&self, method: &Method) -> bool {
        method.deferred && !self.is_async
    }

    fn returns_items(&self, method: &Method) -> bool {
        method.kind == Kind::Stream && !self.defers(method)
    }

    fn declaration(&self, method: &Method) -> TokenStream {
        let (root, Method { ident, attrs, ok, err, params, .. }) = (&self.service.root, method);
        let result = quote!(::core::result::Result<#ok, #err>);
        let send = quote!(::core::marker::Send);
        let future = |output| quote!(-> impl ::core::future::Future<Output = #output> + #send);
        let mut reply = None;
        let output = match (method.kind, self.is_async) {
            (kind, _) if self.defers(method) => {
                let (name, handle) =
                    if kind == Kind::Stream { ("feed", quote!(Feed)) } else { ("reply", quote!(Reply)) };
                let name = local(name);
                reply = Some(quote!(#name: #root::#handle<#ok, #err>));
                quote!()
            }
            (Kind::Unary, false) => quote!(-> #result),
            (Kind::Unary, true) => future(result),
            (Kind::OneWay, false) => quote!(),
            (Kind::OneWay, true) => future(quote!(())),
            (Kind::Stream, is_async) => {
                // A stream outlives the frame and the context that it was opened with.
                let captures = params.iter().any(|param| borrows(&param.ty)).then(|| quote!(+ use<'_, Self>));
                match is_async {
                    true => {
                        quote!(-> impl #root::__private::Stream<Item = #result> + #root::__private::UnpinUnlessAlloc + #send #captures)
                    }
                    false => quote!(-> impl ::core::iter::Iterator<Item = #result> + #send #captures),
                }
            }
        };
        let names = params.iter().map(|param| &param.ident);
        let types = params.iter().map(|Param { ty, item, .. }| match item {
            // The blocking trait keeps the type as it was written, so that its import is used.
            Some(item) if self.is_async => quote!(#root::AsyncUpload<#item>),
            _ => quote!(#ty),
        });
        quote!(#(#attrs)* fn #ident(&self, #(#names: #types,)* #reply) #output;)
    }

    /// A statement that takes the call's upload, if its method has one, or else does `refuse` with the `failure`.
    fn take_upload(&self, method: &Method, refuse: TokenStream) -> Option<TokenStream> {
        let (root, marker) = (&self.service.root, self.service.marker(method));
        let (upload, context) = (local("upload"), local("context"));
        let handle = if self.is_async { quote!(AsyncUpload) } else { quote!(Upload) };
        method.upload().map(|_| {
            quote!(let #upload = match #root::#handle::take::<#marker>(#context) {
                Ok(upload) => upload,
                ::core::result::Result::Err(failure) => return #refuse,
            };)
        })
    }

    /// The pattern for a method's arguments, and the call of its handler with `extra` last.
    fn invocation(method: &Method, extra: TokenStream) -> (TokenStream, TokenStream) {
        let (ident, context) = (&method.ident, local("context"));
        let name = |index: usize| local(&format!("argument{index}"));
        let params = || method.params.iter().enumerate();
        let args = params().filter(|(_, param)| param.is_argument()).map(|(index, _)| name(index));
        let values = params().map(|(index, param)| {
            let value = match param {
                Param { is_context: true, .. } => context.clone(),
                Param { item: Some(_), .. } => local("upload"),
                _ => name(index),
            };
            if param.lent.is_some() { quote!(&*#value) } else { quote!(#value) }
        });
        (quote!((#(#args,)*)), quote!(TrunklineHandler::#ident(&self.0, #(#values,)* #extra)))
    }

    fn dispatch(&self, method: &Method) -> TokenStream {
        let marker = self.service.marker(method);
        let [exchange, context, reply] = ["exchange", "context", "reply"].map(local);
        if self.defers(method) {
            let defer = if method.kind == Kind::Stream { quote!(defer_stream) } else { quote!(defer) };
            let (args, call) = Self::invocation(method, quote!(#reply));
            let upload = self.take_upload(method, quote!(#reply.fail(failure)));
            return quote!(match #exchange.#defer::<#marker>() {
                Ok(#reply) => match #exchange.args::<#marker>() {
                    Ok((#args, #context)) => { #upload #call }
                    Err(failure) => #reply.fail(failure),
                },
                Err(failure) => #exchange.fail(failure),
            });
        }
        let (args, call) = Self::invocation(method, quote!());
        let upload = self.take_upload(method, quote!(#exchange.fail(failure)));
        // A statement of its own, so that an argument that is not `Send` is not held across the `await`.
        let read = quote! {
            let (#args, #context) = match #exchange.args::<#marker>() {
                Ok(request) => request,
                Err(failure) => return #exchange.fail(failure),
            };
            #upload
        };
        if method.cancellable && self.is_async {
            let root = &self.service.root;
            return quote! {
                let result = { #read #root::__private::until_cancelled(#context, #call).await };
                match &result {
                    ::core::option::Option::Some(result) => #exchange.finish::<#marker>(result),
                    ::core::option::Option::None => #exchange.fail(#root::__private::HANDLER_CANCELLED),
                }
            };
        }
        let wait = self.is_async.then(|| quote!(.await));
        let result = if method.kind == Kind::OneWay { quote!(Ok(result)) } else { quote!(result) };
        quote! {
            let result = { #read #call #wait };
            #exchange.finish::<#marker>(&#result)
        }
    }

    /// Whether `body` is meant for `method`. Getting to an argument's class takes decoding those before it,
    /// so only overloads look past the first.
    fn probe(&self, method: &Method) -> TokenStream {
        let Service { root, methods, .. } = self.service;
        let is_overloaded = methods.iter().filter(|other| other.java_name == method.java_name).count() > 1;
        let count = method.args().count() as i32;
        let probed = if is_overloaded { count } else { 1 };
        let (types, last) =
            (method.args().map(|arg| arg.owned(root)), (1..=probed).map(|position| position == probed));
        quote!(#root::writable::DataInput::arguments(#count, body, true)
            .is_ok_and(|mut input| true #(&& input.probe::<#types>(#last))*))
    }

    fn described(&self) -> TokenStream {
        let service @ Service { root, name, version, methods, .. } = self.service;
        let java_interface = service.java_interface.as_ref().unwrap_or(name);
        let markers = methods.iter().map(|method| service.marker(method));
        let signatures = methods.iter().filter(|_| service.native).map(|method| signature(service, method));
        let writable = methods.iter().enumerate().filter(|_| service.engine == Some(Engine::Writable));
        let probes = writable.map(|(index, method)| {
            let probe = self.probe(method);
            quote!(#index => #probe,)
        });
        let (context, private) = (local("context"), quote!(#root::__private));
        let items = if self.is_async { quote!(AsyncItems) } else { quote!(Items) };
        let streams = methods.iter().enumerate().filter(|(_, method)| self.returns_items(method));
        let open = streams.fold(quote!(#private::NoStreams::UNKNOWN), |rest, (index, method)| {
            let (marker, (args, call)) = (service.marker(method), Self::invocation(method, quote!()));
            let upload = self.take_upload(method, quote!(::core::result::Result::Err(failure)));
            quote!(if method == #index {
                let #args = #root::serve::read_args::<#marker>(#root::wire::Native, body, #context)?;
                #upload
                Ok(#private::Either::First(#private::#items::<#marker, _>::new(#call)))
            } else {
                (#rest).map(#private::Either::Rest)
            })
        });
        quote! {
            const PROTOCOL: &'static #root::method::Protocol = &#root::method::Protocol {
                name: #name, version: #version, java_interface: #java_interface,
                methods: &[#(<#markers as #root::method::Method>::INFO),*],
            };
            const SIGNATURES: &'static [&'static #root::method::Signature] = &[#(#signatures),*];

            #[allow(clippy::nonminimal_bool)]
            fn accepts(method: usize, body: &mut [u8]) -> bool {
                match method { #(#probes)* _ => true }
            }

            fn open<'s>(&'s self, method: usize, body: &mut [u8], #context: &#root::Context<'_>)
                -> ::core::result::Result<impl #root::serve::Source + ::core::marker::Send + use<'s, TrunklineHandler>, #root::wire::Failure<'static>>
            {
                use ::core::result::Result::Ok;
                #open
            }
        }
    }
}
