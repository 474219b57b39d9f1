//! The schema of this program's own methods.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use rpc_proto::method::{MethodInfo, Signature};
use rpc_proto::shape;
use rpc_proto::wire::Buffer;

use super::{Member, Method, Protocol, Schema, Type, unraw};

impl Schema {
    /// Describes methods of this program. Those of one protocol must follow each other, and any that are not on
    /// the native wire are left out.
    pub fn of<'a>(methods: impl IntoIterator<Item = (&'a MethodInfo, &'a Signature)>) -> Self {
        let mut builder = Builder::default();
        let mut protocols = Vec::<Protocol>::new();
        for (info, signature) in methods {
            let Some(key) = info.key else { continue };
            let method = Method {
                name: info.name.into(),
                kind: info.kind,
                repeat: info.repeat,
                high_priority: info.high_priority,
                key,
                args: builder.members(signature.args),
                ok: builder.ty(signature.ok),
                err: builder.ty(signature.err),
            };
            match protocols
                .last_mut()
                .filter(|last| last.name == info.protocol && last.version == info.version)
            {
                Some(protocol) => protocol.methods.push(method),
                None => protocols.push(Protocol {
                    name: info.protocol.into(),
                    version: info.version,
                    methods: vec![method],
                }),
            }
        }
        Self { protocols, ..builder.schema }
    }
}

#[derive(Default)]
struct Builder {
    /// The definitions so far.
    schema: Schema,
    /// The index of each definition by its id. For a generic one it is that of the innermost one being built.
    indices: BTreeMap<u64, u32>,
}

impl Builder {
    fn ty(&mut self, ty: &shape::Type) -> Type {
        let mut boxed = |inner| Box::new(self.ty(inner));
        match ty {
            shape::Type::Scalar(scalar) => Type::Scalar(*scalar),
            shape::Type::Option(inner) => Type::Option(boxed(inner)),
            shape::Type::Seq(element) => Type::Seq(boxed(element)),
            shape::Type::Array(len, element) => Type::Array(*len as u32, boxed(element)),
            shape::Type::Map(key, value) => Type::Map(boxed(key), boxed(value)),
            shape::Type::Tuple(elements) => Type::Tuple(elements.iter().map(|it| self.ty(it)).collect()),
            shape::Type::Single(inner) => Type::Tuple(vec![self.ty(inner)]),
            shape::Type::Struct(fields) => Type::Struct(self.members(fields)),
            shape::Type::Enum(variants) => Type::Enum(self.members(variants)),
            shape::Type::Named(link) => Type::Named(self.named(link.get())),
            shape::Type::Enclosing(id) => {
                self.indices.get(id).map_or(Type::Unknown, |&index| Type::Named(index))
            }
            shape::Type::Cbor => Type::Cbor,
            shape::Type::KeyedAs { actual, .. } => actual.map_or(Type::Unknown, |actual| self.ty(actual)),
        }
    }

    fn named(&mut self, definition: &shape::Definition) -> u32 {
        if let Some(&index) = self.indices.get(&definition.id).filter(|_| !definition.is_generic) {
            return index;
        }
        let index = self.schema.definitions.len() as u32;
        self.schema.definitions.push(self.schema.define(definition.name, Type::Unknown));
        let outer = self.indices.insert(definition.id, index);
        let content = self.ty(definition.content);
        self.schema.definitions[index as usize] = self.schema.define(definition.name, content);
        self.indices.extend(outer.map(|outer| (definition.id, outer)));
        index
    }

    fn members(&mut self, members: &[shape::Member]) -> Vec<Member> {
        let member = |member: &shape::Member| Member {
            aliases: member.evolution.aliases.iter().map(|&alias| alias.into()).collect(),
            default: default_of(member),
            is_hint: member.evolution.is_hint,
            is_other: member.evolution.is_other,
            ..Member::new(unraw(member.name), self.ty(member.ty))
        };
        members.iter().map(member).collect()
    }
}

fn default_of(member: &shape::Member) -> Option<Vec<u8>> {
    let Some(write) = member.evolution.default else {
        return matches!(member.ty, shape::Type::Option(_)).then(|| vec![0]);
    };
    let evaluate = || {
        let mut bytes = Vec::new();
        write(&mut bytes.writer()).ok().map(|()| bytes)
    };
    // A plan uses one copy for all calls. That is wrong for a default such as a fresh id, so it counts as none.
    evaluate().filter(|first| Some(first) == evaluate().as_ref())
}
