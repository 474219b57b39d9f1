//! `trunkline list` for a descriptor set.

use std::io::{self, Write};

use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor};
use rpc_std::Escaped;
use rpc_std::hadoop_protocols::{Access, HadoopMethod, HadoopProtocol};
use rpc_std::method::Repeat;

use super::HadoopOptions;
use crate::failure::Failure;
use crate::types::joined;

/// Prints each method with the fields of its request and its response, and with `all` every type.
pub(crate) fn list(options: &HadoopOptions, all: bool) -> Result<(), Failure> {
    let (pool, mut lines) = (options.pool()?, Vec::new());
    for service in pool.services() {
        let (protocol, version) = options.protocol(&service)?;
        lines.push(format!("service {}: protocol {protocol}, version {version}", service.full_name()));
        let known = HadoopProtocol::named(&protocol);
        for method in service.methods() {
            let markings = known.and_then(|known| known.method(method.name())).map_or("", markings);
            let (request, response) = (fields(&method.input()), fields(&method.output()));
            lines.push(format!("    {markings}{} {request} -> {response}", method.name()));
        }
    }
    if all {
        lines.extend(
            pool.all_messages().map(|message| format!("message {} {}", message.name(), fields(&message))),
        );
        lines.extend(pool.all_enums().map(|item| {
            format!(
                "enum {} {{ {} }}",
                item.name(),
                joined(item.values().map(|value| value.name().to_owned()))
            )
        }));
    }
    let mut out = io::stdout().lock();
    Ok(lines.iter().try_for_each(|line| writeln!(out, "{}", Escaped(line)))?)
}

fn markings(method: HadoopMethod) -> &'static str {
    match (method.repeat, method.access) {
        (_, Access::Read | Access::ObserverRead) => "[read-only] ",
        (Repeat::Idempotent, _) => "[idempotent] ",
        (Repeat::AtMostOnce, _) => "[at most once] ",
        (Repeat::Never, _) => "",
    }
}

/// As in `{ src: string, unmasked?: FsPermissionProto, flags: [uint32] }`.
pub(super) fn fields(message: &MessageDescriptor) -> String {
    match joined(message.fields().map(|field| declared(&field))) {
        fields if fields.is_empty() => "{}".into(),
        fields => format!("{{ {fields} }}"),
    }
}

fn declared(field: &FieldDescriptor) -> String {
    let ty = match field.kind() {
        Kind::Message(message) => message.name().into(),
        Kind::Enum(item) => item.name().into(),
        scalar => format!("{scalar:?}"),
    };
    match field.cardinality() {
        Cardinality::Required => format!("{}: {ty}", field.name()),
        Cardinality::Optional => format!("{}?: {ty}", field.name()),
        Cardinality::Repeated => format!("{}: [{ty}]", field.name()),
    }
}
