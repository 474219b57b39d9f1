//! A type for each method, with its names and codecs.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Index, Lifetime, Path, Type, TypeReference, Visibility, parse_quote};

use crate::adapter::adapter;
use crate::options::Options;
use crate::param::Param;
use crate::parse::{Engine, Kind, Method, Service, message_name};
use crate::shape;

pub(crate) fn expand(service: &Service) -> TokenStream {
    let (root, visibility, module) = (&service.root, &service.item.vis, service.module());
    let inner = match visibility {
        Visibility::Inherited => quote!(pub(super)),
        Visibility::Restricted(to) if to.path.is_ident("self") => quote!(pub(super)),
        Visibility::Restricted(to) if to.path.segments[0].ident != "crate" => {
            let path = &to.path;
            quote!(pub(in super::#path))
        }
        _ => quote!(#visibility),
    };
    let markers = service.methods.iter().map(|Method { ident, marker, .. }| {
        let doc = format!("The method `{}`.", ident.unraw());
        quote!(#[doc = #doc] #[derive(Debug)] #inner enum #marker {})
    });
    let methods_hash = if service.engine == Some(Engine::Writable) {
        let fingerprints = service.methods.iter().map(|method| fingerprint(service, method));
        quote!(#root::writable::methods_hash([#(#fingerprints),*]))
    } else {
        quote!(0)
    };
    let impls = service.methods.iter().map(|method| method_impl(service, method));
    let overloads = service.methods.iter().enumerate().flat_map(|(index, method)| {
        let earlier = service.methods[..index].iter().filter(|other| other.java_name == method.java_name);
        earlier.filter(|_| service.engine.is_some()).map(|other| distinct_overloads(service, method, other))
    });
    let doc = format!("The methods of [`{}`] as types.", service.item.ident);
    quote! {
        #[doc = #doc]
        #visibility mod #module { #(#markers)* }

        const _: () = {
            #[allow(dead_code)]
            const METHODS_HASH: i32 = #methods_hash;
            #(#impls)*
            #(#overloads)*
        };
    }
}

/// Points errors at `ty`, and still finds the expansion's variables if `ty` came through another macro.
pub(crate) fn at(ty: &Type) -> Span {
    ty.span().resolved_at(Span::call_site())
}

/// Gives every reference in a type, and every lifetime but `'static`, one name, and notes whether there was any.
struct Lifetimes(Lifetime, bool);

impl VisitMut for Lifetimes {
    fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
        reference.lifetime = Some(self.0.clone());
        self.1 = true;
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident != "static" {
            *lifetime = self.0.clone();
            self.1 = true;
        }
    }
}

fn with_lifetime(ty: &Type, lifetime: Lifetime) -> (Type, bool) {
    let (mut ty, mut visitor) = (ty.clone(), Lifetimes(lifetime, false));
    visitor.visit_type_mut(&mut ty);
    (ty, visitor.1)
}

pub(crate) fn borrows(ty: &Type) -> bool {
    with_lifetime(ty, parse_quote!('static)).1
}

pub(crate) fn as_static(ty: &Type) -> Type {
    with_lifetime(ty, parse_quote!('static)).0
}

/// A `&'static Signature`, for a method on the native wire.
pub(crate) fn signature(service: &Service, method: &Method) -> TokenStream {
    let (root, marker) = (&service.root, service.marker(method));
    quote!(<#marker as #root::method::Method>::SIGNATURE.unwrap())
}

/// The value of `Method::SIGNATURE`.
fn new_signature(service: &Service, method: &Method) -> TokenStream {
    if !service.native {
        return quote!(::core::option::Option::None);
    }
    let root = &service.root;
    let args = method.args().map(|arg| {
        let (options, owned) = (&arg.options, as_static(&arg.owned(root)));
        let default = options.default_value().map(|value| {
            let write = shape::write(root, &owned, options.is_marked("serde"), quote!(&trunkline_value));
            quote!(let trunkline_value: #owned = #value; #write)
        });
        let (name, layout) =
            (arg.ident.unraw().to_string(), shape::layout(root, &as_static(arg.value()), options));
        shape::member(root, &name, layout, options, &options.aliases().collect::<Vec<_>>(), default)
    });
    let [ok, err] = [&method.ok, &method.err].map(|ty| shape::layout(root, ty, &Options::default()));
    let upload = method.upload().map(|(name, item)| {
        let (name, plain) = (name.unraw().to_string(), Options::default());
        shape::member(root, &name, shape::layout(root, item, &plain), &plain, &[], None)
    });
    let new = if upload.is_some() { quote!(with_upload) } else { quote!(new) };
    let args = args.chain(upload);
    quote!(::core::option::Option::Some(const { &#root::method::Signature::#new(const { &[#(#args),*] }, #ok, #err) }))
}

/// The method's name on Hadoop's wire. In Hadoop's own protocols, it takes Hadoop's capitals.
fn exact_name(service: &Service, method: &Method) -> TokenStream {
    let (root, protocol, name) = (&service.root, &service.name, &method.java_name);
    quote!(#root::hadoop_protocols::exact_name(#protocol, #name))
}

fn fingerprint(service: &Service, method: &Method) -> TokenStream {
    let (root, name) = (&service.root, exact_name(service, method));
    let class = |ty: &Type| {
        if service.engine == Some(Engine::Writable) {
            let ty = as_static(ty);
            return quote_spanned!(at(&ty)=> <#ty as #root::writable::Object>::CLASS);
        }
        let message = message_name(ty).unwrap_or_default();
        let class =
            service.java_messages.as_ref().map_or(message.clone(), |outer| format!("{outer}${message}"));
        quote!(#root::writable::Class::named(#class))
    };
    let controller = (service.engine == Some(Engine::Protobuf)).then(
        || quote!(#root::writable::Class::named("org.apache.hadoop.thirdparty.protobuf.RpcController"),),
    );
    let (result, args) = (class(&method.ok), method.args().map(|arg| class(&arg.owned(root))));
    quote!(#root::writable::fingerprint(#name, #result, &[#controller #(#args),*]))
}

/// Refuses two overloads that Java cannot tell apart, since a call of one would run the other.
fn distinct_overloads(service: &Service, method: &Method, other: &Method) -> TokenStream {
    let root = &service.root;
    let [ours, theirs] = [method, other].map(|method| {
        let types = method.args().map(|arg| as_static(&arg.owned(root)));
        quote!(&[#(<#types as #root::writable::Object>::CLASS),*])
    });
    let message = format!(
        "`{}` and `{}` have the same name and argument classes in Java",
        other.ident.unraw(),
        method.ident.unraw()
    );
    quote_spanned!(method.ident.span()=> ::core::assert!(!#root::__private::same_classes(#ours, #theirs), #message);)
}

fn info(service: &Service, method: &Method) -> TokenStream {
    let Service { root, name: protocol, version, .. } = service;
    let Method { repeat, high_priority, deferred, cancellable, .. } = method;
    let name = method.ident.unraw().to_string();
    let kind = match method.kind {
        Kind::Unary if method.upload().is_some() => quote!(#root::method::MethodKind::Upload),
        Kind::Stream if method.upload().is_some() => quote!(#root::method::MethodKind::TwoWay),
        Kind::Unary => quote!(#root::method::MethodKind::Unary),
        Kind::OneWay => quote!(#root::method::MethodKind::OneWay),
        Kind::Stream => quote!(#root::method::MethodKind::Stream),
    };
    let optional = |value: Option<TokenStream>| {
        value.map_or(
            quote!(::core::option::Option::None),
            |value| quote!(::core::option::Option::Some(#value)),
        )
    };
    let key = optional(service.native.then(|| {
        let signature = signature(service, method);
        quote!(#root::method::Key::new(#protocol, #version, #name, #kind, #signature))
    }));
    let java = optional(service.engine.map(|engine| {
        let engine = format_ident!("{}", if engine == Engine::Writable { "Writable" } else { "Protobuf" });
        let (java_name, fingerprint) = (exact_name(service, method), fingerprint(service, method));
        quote!(#root::method::JavaMethod {
            engine: #root::method::Engine::#engine, name: #java_name, fingerprint: #fingerprint, methods_hash: METHODS_HASH,
        })
    }));
    quote!(&#root::method::MethodInfo {
        protocol: #protocol, version: #version, name: #name, kind: #kind, repeat: #root::method::Repeat::#repeat,
        high_priority: #high_priority, deferred: #deferred, cancellable: #cancellable, key: #key, java: #java,
    })
}

/// The bodies of `encode_args`, `decode_args`, `encode_ok` and `decode_ok` for one encoding.
type Codec = [TokenStream; 4];

/// A reference to the value of the argument at `index` in `args`.
fn sent(index: usize, arg: &Param) -> TokenStream {
    let index = Index::from(index);
    if arg.lent.is_some() { quote!(&*args.#index) } else { quote!(&args.#index) }
}

/// An element of `Args` from a decoded `value`.
fn received(root: &Path, arg: &Param, value: TokenStream) -> TokenStream {
    if arg.lent.is_some() { quote!(#root::body::Lent::Owned(#value)) } else { value }
}

fn postcard_codec(service: &Service, method: &Method) -> Codec {
    let root = &service.root;
    let writes = method.args().enumerate().map(|(index, arg)| {
        // A slice goes as itself, so that the encoder can see that it is bytes.
        let is_borrowed = matches!(arg.value(), Type::Reference(_));
        let value = sent(index, arg);
        let value = if is_borrowed { quote!(*#value) } else { value };
        shape::write(root, arg.value(), arg.options.is_marked("serde"), value)
    });
    let reads = method
        .args()
        .map(|arg| received(root, arg, read(root, &arg.owned(root), arg.options.is_marked("serde"))));
    let [encode_ok, decode_ok] = value_codec(root, &method.ok);
    [
        quote!({ let trunkline_out = out; #(#writes?;)* ::core::result::Result::Ok(()) }),
        read_body(root, quote!((#(#reads,)*))),
        encode_ok,
        decode_ok,
    ]
}

/// Expressions that write `value` to `out` and read it from `body`, for a result, an error or an item.
fn value_codec(root: &Path, ty: &Type) -> [TokenStream; 2] {
    let write = shape::write(root, ty, false, quote!(value));
    [quote!({ let trunkline_out = out; #write }), read_body(root, read(root, ty, false))]
}

/// An expression that reads a `ty` from the decoder `input`.
fn read(root: &Path, ty: &Type, is_cbor: bool) -> TokenStream {
    match adapter(root, ty, is_cbor) {
        Some(adapter) => quote_spanned!(at(ty)=>
            input.read::<#root::__private::serde_with::de::DeserializeAsWrap<_, #adapter>>()?.into_inner()),
        None => quote_spanned!(at(ty)=> input.read()?),
    }
}

fn read_body(root: &Path, value: TokenStream) -> TokenStream {
    quote!({
        let mut input = #root::body::Decoder::metered(wire, body);
        let value = #value;
        input.end_metered(wire).map(|()| value)
    })
}

fn writable_codec(service: &Service, method: &Method) -> Codec {
    let (root, count) = (&service.root, method.args().count() as i32);
    let writable = quote!(#root::writable);
    let writes = method.args().enumerate().map(|(index, arg)| {
        let value = sent(index, arg);
        quote_spanned!(at(&arg.ty)=> #writable::Object::write_object(#value, &mut data)?;)
    });
    let reads = method.args().map(|arg| received(root, arg, quote_spanned!(at(&arg.ty)=> input.object()?)));
    [
        quote!({ let mut data = #writable::DataOutput::arguments(#count, out); #(#writes)* out.fits() }),
        quote!({
            let mut input = #writable::DataInput::arguments(#count, body, false)?;
            let args = (#(#reads,)*);
            input.end().map(|()| args)
        }),
        quote_spanned!(at(&method.ok)=> {
            #writable::Object::write_object(value, &mut #writable::DataOutput::result(out))?;
            out.fits()
        }),
        quote_spanned!(at(&method.ok)=> {
            let mut input = #writable::DataInput::new(body);
            let value = input.object()?;
            input.end().map(|()| value)
        }),
    ]
}

fn protobuf_codec(service: &Service, method: &Method) -> Codec {
    let root = &service.root;
    let arg = method.args().next().expect("a protobuf method has been checked to take one message");
    let (value, request) = (sent(0, arg), received(root, arg, quote!(request)));
    [
        quote_spanned!(at(&arg.ty)=> #root::body::protobuf::encode(#value, out)),
        quote_spanned!(at(&arg.ty)=> #root::body::protobuf::decode_metered(wire, body).map(|request| (#request,))),
        quote_spanned!(at(&method.ok)=> #root::body::protobuf::encode(value, out)),
        quote_spanned!(at(&method.ok)=> #root::body::protobuf::decode_metered(wire, body)),
    ]
}

fn method_impl(service: &Service, method: &Method) -> TokenStream {
    let (root, Method { ok, err, .. }) = (&service.root, method);
    let undeclared = quote!(::core::result::Result::Err(#root::body::CodecError::WireNotDeclared));
    let absent = || [(); 4].map(|()| undeclared.clone());
    let native = if service.native { postcard_codec(service, method) } else { absent() };
    let hadoop = match service.engine {
        Some(Engine::Writable) => writable_codec(service, method),
        Some(Engine::Protobuf) => protobuf_codec(service, method),
        None => absent(),
    };
    let by_wire = |hadoop: &TokenStream, native: &TokenStream| quote!(match #root::body::Meter::wire(wire) { #root::wire::Dialect::Hadoop => #hadoop, _ => #native });
    let [encode_args, encode_ok] = [0, 2].map(|part| by_wire(&hadoop[part], &native[part]));
    // Only Writables need the body to be mutable.
    let decoders = |part: usize, shared: TokenStream| match service.engine {
        Some(Engine::Writable) => (by_wire(&hadoop[part], &shared), by_wire(&undeclared, &native[part])),
        _ => (shared, by_wire(&hadoop[part], &native[part])),
    };
    let (decode_args, decode_args_in) = decoders(1, quote!(Self::decode_args_in(wire, body)));
    let (decode_ok, decode_ok_in) = decoders(3, quote!(Self::decode_ok_in(wire, body)));
    let [encode_err, decode_err] = match service.native {
        true => value_codec(root, err),
        false => [undeclared.clone(), undeclared.clone()],
    };
    let from_exception = match service.engine {
        Some(_) => quote_spanned!(at(err)=> <#err as #root::Exception>::from_remote(exception)),
        None => quote!(::core::option::Option::None),
    };
    let (marker, info) = (service.marker(method), info(service, method));
    let args = method.args().map(|arg| with_lifetime(&arg.held(root), parse_quote!('a)).0);
    let (wire, writer) = (quote!(impl #root::wire::Wire), quote!(&mut #root::wire::Writer<'_>));
    let (meter, signature) = (quote!(impl #root::body::Meter), new_signature(service, method));
    let result = |ok: TokenStream| quote!(::core::result::Result<#ok, #root::body::CodecError>);
    let [done, read_args, read_ok, read_err] =
        [quote!(()), quote!(Self::Args<'_>), quote!(#ok), quote!(#err)].map(result);
    let upload = method.upload().map(|(_, item)| {
        let ([encode, decode], read_item) = (value_codec(root, item), result(quote!(#item)));
        quote! {
            #[allow(clippy::let_unit_value)]
            impl #root::method::UploadMethod for #marker {
                type Item = #item;

                #[inline] fn encode_item(value: &#item, out: #writer) -> #done { #encode }
                #[inline] fn decode_item(wire: #meter, body: &[u8]) -> #read_item { #decode }
            }
        }
    });
    quote! {
        #upload

        #[allow(unused, long_running_const_eval, clippy::let_unit_value)]
        impl #root::method::Method for #marker {
            type Args<'a> = (#(#args,)*);
            type Ok = #ok;
            type Err = #err;
            const INFO: &'static #root::method::MethodInfo = #info;
            const SIGNATURE: ::core::option::Option<&'static #root::method::Signature> = #signature;

            #[inline] fn encode_args(wire: #wire, args: &Self::Args<'_>, out: #writer) -> #done { #encode_args }
            #[inline] fn decode_args(wire: #meter, body: &mut [u8]) -> #read_args { #decode_args }
            #[inline] fn encode_ok(wire: #wire, value: &#ok, out: #writer) -> #done { #encode_ok }
            #[inline] fn decode_ok(wire: #meter, body: &mut [u8]) -> #read_ok { #decode_ok }
            #[inline(always)] fn decode_args_in(wire: #meter, body: &[u8]) -> #read_args { #decode_args_in }
            #[inline(always)] fn decode_ok_in(wire: #meter, body: &[u8]) -> #read_ok { #decode_ok_in }
            fn encode_err(value: &#err, out: #writer) -> #done { #encode_err }
            fn decode_err(wire: #meter, body: &mut [u8]) -> #read_err { #decode_err }
            fn to_exception(error: &#err) -> ::core::option::Option<#root::RemoteError> {
                use #root::__private::AnyError as _;
                #root::__private::Classify(error).java_form()
            }
            fn from_exception(exception: &#root::RemoteError) -> ::core::option::Option<#err> { #from_exception }
        }
    }
}
