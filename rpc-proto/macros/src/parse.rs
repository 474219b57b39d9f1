//! From a trait to a checked description of its service. Every mistake is reported here.

use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, ExprLit, GenericArgument, Ident, ItemTrait, Lit, LitInt, LitStr, Path,
    PathArguments, PathSegment, Result, ReturnType, TraitItem, TraitItemFn, Type, TypeParamBound,
    parse_quote, parse_quote_spanned,
};

use crate::param::Param;

pub(crate) struct Service {
    /// The path of `rpc_proto`.
    pub(crate) root: Path,
    pub(crate) item: ItemTrait,
    pub(crate) name: String,
    pub(crate) version: u64,
    pub(crate) native: bool,
    pub(crate) engine: Option<Engine>,
    pub(crate) java_interface: Option<String>,
    pub(crate) java_messages: Option<String>,
    pub(crate) methods: Vec<Method>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Engine {
    Writable,
    Protobuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Unary,
    OneWay,
    Stream,
}

pub(crate) struct Method {
    pub(crate) ident: Ident,
    /// The name of its type.
    pub(crate) marker: Ident,
    pub(crate) java_name: String,
    /// Doc comments and other attributes that are not ours.
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) kind: Kind,
    /// A variant of `Repeat`.
    pub(crate) repeat: Ident,
    pub(crate) high_priority: bool,
    pub(crate) deferred: bool,
    pub(crate) cancellable: bool,
    pub(crate) params: Vec<Param>,
    pub(crate) ok: Type,
    pub(crate) err: Type,
}

pub(crate) fn refuse<T>(at: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(at, message))
}

fn name_in(literal: &LitStr) -> Result<String> {
    if literal.value().is_empty() { refuse(literal, "a name cannot be empty") } else { Ok(literal.value()) }
}

fn is_generic(generics: &syn::Generics) -> bool {
    !generics.params.is_empty() || generics.where_clause.is_some()
}

impl Service {
    pub(crate) fn parse(root: Path, options: TokenStream, item: TokenStream) -> Result<Self> {
        let item = match syn::parse2(item)? {
            syn::Item::Trait(item) => item,
            other => return refuse(other, "`#[service]` goes on a trait"),
        };
        if let Some(keyword) = item.unsafety {
            return refuse(keyword, "a service cannot be `unsafe`: any peer can call it");
        }
        if is_generic(&item.generics) || !item.supertraits.is_empty() {
            return refuse(&item.ident, "a service has no generic parameters and no supertraits");
        }
        let mut service = Self {
            root,
            name: item.ident.unraw().to_string(),
            item,
            version: 1,
            native: true,
            engine: None,
            java_interface: None,
            java_messages: None,
            methods: Vec::new(),
        };
        let mut seen = Vec::new();
        let parser = syn::meta::parser(|option| {
            let name = option.path.to_token_stream().to_string();
            if seen.contains(&name) {
                return Err(option.error("this option is given twice"));
            }
            seen.push(name);
            service.option(&option)
        });
        parser.parse2(options)?;
        for member in std::mem::take(&mut service.item.items) {
            let TraitItem::Fn(function) = member else { return refuse(member, "a service has only methods") };
            let method = Method::parse(&service.root, function)?;
            service.check(&method)?;
            service.methods.push(method);
        }
        Ok(service)
    }

    /// The module of the methods' types.
    pub(crate) fn module(&self) -> Ident {
        format_ident!("{}_methods", self.item.ident.unraw().to_string().to_snake_case())
    }

    /// The path of a method's type.
    pub(crate) fn marker(&self, method: &Method) -> Path {
        let (module, marker) = (self.module(), &method.marker);
        parse_quote!(#module::#marker)
    }

    fn option(&mut self, option: &syn::meta::ParseNestedMeta<'_>) -> Result<()> {
        let text = || name_in(&option.value()?.parse()?);
        match option.path.to_token_stream().to_string().as_str() {
            "name" => self.name = text()?,
            "java_interface" => self.java_interface = Some(text()?),
            "java_messages" => self.java_messages = Some(text()?),
            "version" => self.version = option.value()?.parse::<LitInt>()?.base10_parse()?,
            "wires" => {
                self.native = false;
                option.parse_nested_meta(|wire| {
                    let engine = match wire.path.to_token_stream().to_string().as_str() {
                        "native" => None,
                        "writable" => Some(Engine::Writable),
                        "protobuf" => Some(Engine::Protobuf),
                        _ => return Err(wire.error("the wires are `native`, `writable` and `protobuf`")),
                    };
                    if engine.is_some() && self.engine.is_some() {
                        return Err(wire.error("a service has one Hadoop engine: define a trait for each"));
                    }
                    (self.native, self.engine) = (self.native || engine.is_none(), self.engine.or(engine));
                    Ok(())
                })?;
            }
            _ => {
                let known =
                    "the options are `name`, `version`, `wires`, `java_interface` and `java_messages`";
                return Err(option.error(known));
            }
        }
        Ok(())
    }

    fn check(&self, method: &Method) -> Result<()> {
        let at = &method.ident;
        let overloads =
            |other: &Method| self.engine == Some(Engine::Protobuf) && other.java_name == method.java_name;
        match (self.engine, method.kind) {
            (Some(_), Kind::OneWay) => refuse(at, "Hadoop's wire has no one-way calls: use `wires(native)`"),
            (Some(_), Kind::Stream) => refuse(at, "Hadoop's wire has no streams: use `wires(native)`"),
            (Some(_), _) if method.upload().is_some() => {
                refuse(at, "Hadoop's wire has no uploads: use `wires(native)`")
            }
            (Some(Engine::Protobuf), _) if method.args().count() != 1 => {
                refuse(at, "a method of the protobuf engine takes exactly one message")
            }
            _ if self.methods.iter().any(overloads) => refuse(at, "the protobuf engine has no overloads"),
            _ if self.methods.iter().any(|other| other.marker == method.marker) => {
                refuse(at, "another method has this name, but for case or underscores")
            }
            _ => Ok(()),
        }
    }
}

impl Method {
    /// The parameters that travel.
    pub(crate) fn args(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().filter(|param| param.is_argument())
    }

    /// The name of its upload, and the type of an item.
    pub(crate) fn upload(&self) -> Option<(&Ident, &Type)> {
        self.params.iter().find_map(|param| Some((&param.ident, param.item.as_ref()?)))
    }

    fn parse(root: &Path, function: TraitItemFn) -> Result<Self> {
        let signature = &function.sig;
        let ident = signature.ident.clone();
        if let Some(body) = &function.default {
            return refuse(body, "a service's method has no body: implement the trait instead");
        }
        if let Some(keyword) = signature.asyncness {
            return refuse(
                keyword,
                "leave out `async`: the attribute also writes an async version of this trait",
            );
        }
        if let syn::Safety::Unsafe(keyword) = signature.safety {
            return refuse(keyword, "a method cannot be `unsafe`: any peer can call it");
        }
        if is_generic(&signature.generics) {
            return refuse(&ident, "a method cannot be generic; leave lifetimes out, as in `&str`");
        }
        if ident == "new" {
            return refuse(ident, "`new` is the proxy's constructor: choose another name");
        }
        if !signature.receiver().is_some_and(|it| matches!(it.kind, syn::ReceiverKind::Reference(_, _, None)))
        {
            return refuse(signature, "a method takes `&self`, since calls run at the same time");
        }
        let name = ident.unraw().to_string();
        let mut method = Self {
            marker: syn::parse_str(&name.to_upper_camel_case())
                .or_else(|_| refuse(&ident, "this name makes no name for a type: choose another"))?,
            java_name: if name.contains('_') { name.to_lower_camel_case() } else { name },
            ident,
            attrs: Vec::new(),
            kind: Kind::Unary,
            repeat: parse_quote!(Never),
            high_priority: false,
            deferred: false,
            cancellable: false,
            params: signature.inputs.iter().skip(1).map(Param::parse).collect::<Result<_>>()?,
            ok: parse_quote!(()),
            err: parse_quote!(()),
        };
        function.attrs.iter().try_for_each(|attribute| method.attribute(attribute))?;
        method.output(root, &signature.output)?;
        if let Some(second) = method.params.iter().filter(|param| param.item.is_some()).nth(1) {
            return refuse(&second.ty, "a method has one upload: make its item an enum");
        }
        if method.kind == Kind::OneWay && method.upload().is_some() {
            return refuse(
                &method.ident,
                "a method with an upload cannot be `#[one_way]`: return `Result<(), E>`",
            );
        }
        if method.repeat != "Never" && (method.kind != Kind::Unary || method.upload().is_some()) {
            return refuse(&method.ident, "a stream or one-way call is not sent again: remove the marking");
        }
        if method.cancellable && method.kind == Kind::OneWay {
            return refuse(
                &method.ident,
                "nobody waits for a one-way call, so it cannot be `#[cancellable]`",
            );
        }
        Ok(method)
    }

    fn attribute(&mut self, attribute: &Attribute) -> Result<()> {
        match attribute.path().to_token_stream().to_string().as_str() {
            "idempotent" | "at_most_once" | "one_way" | "deferred" | "high_priority" | "cancellable"
                if attribute.meta.require_path_only().is_err() =>
            {
                return refuse(attribute, "this marking takes no value: write it bare, or leave it out");
            }
            "idempotent" | "at_most_once" if self.repeat != "Never" => {
                return refuse(attribute, "choose one of `#[idempotent]` and `#[at_most_once]`");
            }
            "one_way" | "deferred" if self.deferred || self.kind == Kind::OneWay => {
                return refuse(attribute, "choose one of `#[one_way]` and `#[deferred]`");
            }
            "idempotent" => self.repeat = parse_quote!(Idempotent),
            "at_most_once" => self.repeat = parse_quote!(AtMostOnce),
            "one_way" => self.kind = Kind::OneWay,
            "deferred" => self.deferred = true,
            "cancellable" => self.cancellable = true,
            "high_priority" => self.high_priority = true,
            "java_name" => match &attribute.meta.require_name_value()?.value {
                Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) => self.java_name = name_in(name)?,
                other => return refuse(other, "write `#[java_name = \"name\"]`"),
            },
            "cfg" => return refuse(attribute, "put `#[cfg]` on the whole service"),
            _ => self.attrs.push(attribute.clone()),
        }
        Ok(())
    }

    fn output(&mut self, root: &Path, output: &ReturnType) -> Result<()> {
        const SHAPE: &str = "a method returns `Result<T, E>`, or `impl Iterator<Item = Result<T, E>>` for a stream; \
                             one that returns nothing is marked `#[one_way]`";
        let result = match (output, self.kind) {
            (ReturnType::Default, Kind::OneWay) => return Ok(()),
            (_, Kind::OneWay) => return refuse(output, "a one-way method returns nothing"),
            (ReturnType::Default, _) => return refuse(&self.ident, SHAPE),
            (ReturnType::Type(_, ty), _) => match item_of_iterator(ty) {
                Some(item) => {
                    self.kind = Kind::Stream;
                    item
                }
                None => ty,
            },
        };
        let Some(last) = last_segment(result).filter(|last| may_be_alias(&last.ident)) else {
            return refuse(result, SHAPE);
        };
        (self.ok, self.err) = match arguments_of(last)[..] {
            [GenericArgument::Type(ok), GenericArgument::Type(err)] if last.ident == "Result" => {
                (ok.clone(), err.clone())
            }
            _ => {
                let side = |name: Ident| parse_quote_spanned!(result.span()=> <#result as #root::__private::Fallible>::#name);
                (side(parse_quote!(Ok)), side(parse_quote!(Err)))
            }
        };
        if let Some(borrowed) = [&self.ok, &self.err].into_iter().find(|ty| crate::methods::borrows(ty)) {
            return refuse(borrowed, "a result is owned: return `String`, `Vec` or a heapless type");
        }
        Ok(())
    }
}

/// Whether a return type of this name could stand for a `Result`. For the others the macro has the clearer error.
fn may_be_alias(name: &Ident) -> bool {
    let name = name.to_string();
    name.starts_with(char::is_uppercase) && !["Option", "Vec", "String", "Box"].contains(&name.as_str())
}

/// The name of a message in Java. For a result behind an alias, it is that of the alias's first parameter.
pub(crate) fn message_name(ty: &Type) -> Option<String> {
    let Type::Path(syn::TypePath { qself: Some(alias), .. }) = ungrouped(ty) else {
        return last_segment(ty).map(|segment| segment.ident.to_string());
    };
    match arguments_of(last_segment(&alias.ty)?).first()? {
        GenericArgument::Type(ok) => message_name(ok),
        _ => None,
    }
}

/// A type that came through a `macro_rules!` parameter is wrapped in an invisible group.
pub(crate) fn ungrouped(ty: &Type) -> &Type {
    if let Type::Group(group) = ty { ungrouped(&group.elem) } else { ty }
}

pub(crate) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ungrouped(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

pub(crate) fn arguments_of(segment: &PathSegment) -> Vec<&GenericArgument> {
    match &segment.arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().collect(),
        _ => Vec::new(),
    }
}

fn item_of_iterator(ty: &Type) -> Option<&Type> {
    let Type::ImplTrait(opaque) = ungrouped(ty) else { return None };
    let TypeParamBound::Trait(bound) = opaque.bounds.first()? else { return None };
    match *arguments_of(bound.path.segments.last().filter(|segment| segment.ident == "Iterator")?) {
        [GenericArgument::AssocType(item)] => Some(&item.ty),
        _ => None,
    }
}
