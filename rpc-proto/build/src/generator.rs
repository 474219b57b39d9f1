//! Writes a `#[service]` trait for each service.

use prost_build::{Method, Service, ServiceGenerator};
use prost_types::method_options::IdempotencyLevel;
use rpc_proto::hadoop_protocols::{Access, HadoopProtocol};
use rpc_proto::method::Repeat;

use crate::{Builder, full_name};

pub(crate) struct Generator(pub(crate) Builder);

impl ServiceGenerator for Generator {
    fn generate(&mut self, service: Service, out: &mut String) {
        let (runtime, service_name) = (&self.0.runtime, full_name(&service.package, &service.proto_name));
        let known = HadoopProtocol::of_service(&service_name);
        let (name, version) = match (self.0.protocols.get(&service_name), known) {
            (Some((name, version)), _) => (name.as_str(), *version),
            (None, Some(known)) => (known.name, known.version),
            (None, None) => (service_name.as_str(), 1),
        };
        let interface = known.map_or(name, |known| known.java_interface);
        *out += &format!(
            "/// The service `{service_name}`.\n\
             #[::{runtime}::service(name = {name:?}, version = {version}, wires(protobuf), java_interface = {interface:?})]\n\
             pub trait {} {{\n",
            service.name
        );
        for method in &service.methods {
            let Method { name, proto_name, input_type, output_type, .. } = method;
            // The proxy's constructor has that name.
            let name = if name == "new" { "new_" } else { name };
            *out += &format!("    /// Calls `{proto_name}`.\n");
            for line in self.attributes(&full_name(&service_name, proto_name), method, known) {
                *out += &format!("    {line}\n");
            }
            *out += &format!(
                "    #[java_name = {proto_name:?}]\n    \
                 fn {name}(&self, context: &::{runtime}::Context, request: {input_type}) \
                 -> ::core::result::Result<{output_type}, ::{runtime}::RemoteError>;\n"
            );
        }
        *out += "}\n";
    }
}

impl Generator {
    /// A marking that the builder was given replaces Hadoop's, and Hadoop's that of the .proto file.
    fn attributes(&self, name: &str, method: &Method, protocol: Option<&HadoopProtocol>) -> Vec<&str> {
        const MARKINGS: [&str; 2] = ["#[idempotent]", "#[at_most_once]"];
        let given = self.0.attributes.iter().filter(|(method, _)| method == name);
        let mut lines: Vec<_> = given.map(|(_, attribute)| attribute.trim()).collect();
        let known = protocol.and_then(|protocol| protocol.method(&method.proto_name));
        let repeat = match (known, method.options.idempotency_level()) {
            _ if lines.iter().any(|line| MARKINGS.contains(line)) => Repeat::Never,
            (Some(known), _) => known.repeat,
            (None, IdempotencyLevel::IdempotencyUnknown) => Repeat::Never,
            (None, IdempotencyLevel::Idempotent | IdempotencyLevel::NoSideEffects) => Repeat::Idempotent,
        };
        if known.is_some_and(|known| known.access != Access::Other) {
            lines.insert(0, "/// It only reads.");
        }
        match repeat {
            Repeat::Never => {}
            Repeat::Idempotent => lines.push(MARKINGS[0]),
            Repeat::AtMostOnce => lines.push(MARKINGS[1]),
        }
        lines
    }
}
