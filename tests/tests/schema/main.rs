//! Descriptions, and the translation between two of them.

mod model;
mod property;
mod rules;
mod untrusted;

use rpc_sans_io::RpcError;
use rpc_sans_io::method::{Key, MethodKind, Repeat};
use rpc_sans_io::schema::{Definition, Member, Method, Plan, Protocol, Schema, Type};

/// A schema whose one method takes and returns its first definition.
fn echoing(contents: impl IntoIterator<Item = Type>) -> Schema {
    let method = Method {
        name: "echo".into(),
        kind: MethodKind::Unary,
        repeat: Repeat::Never,
        high_priority: false,
        key: Key { protocol: 0, version: 1, method: 0, shape: 0 },
        args: vec![Member::new("value", Type::Named(0))],
        ok: Type::Named(0),
        err: Type::Tuple(Vec::new()),
    };
    Schema {
        protocols: vec![Protocol { name: "Echo".into(), version: 1, methods: vec![method] }],
        definitions: contents.into_iter().map(|content| Definition { name: "T".into(), content }).collect(),
    }
}

/// The plan between the first methods of two schemas.
fn plan(client: &Schema, server: &Schema) -> Result<Plan, RpcError> {
    Plan::new(client, &client.protocols[0].methods[0], server, &server.protocols[0].methods[0])
}
