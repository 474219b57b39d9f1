//! `trunkline call` on Hadoop's protobuf engine, with protobuf's own JSON mapping.

use std::fmt::Write as _;
use std::io::{self, Write};

use prost_reflect::prost::Message;
use prost_reflect::{
    Cardinality, DynamicMessage, MessageDescriptor, ReflectMessage, SerializeOptions, Value,
};
use rpc_std::method::Engine;
use rpc_std::wire::Target;
use rpc_std::{ErrorKind, Escaped};

use super::{descriptors, list};
use crate::failure::Failure;
use crate::server::Server;

pub(crate) fn call(server: &Server, wanted: &str, args: &[String]) -> Result<(), Failure> {
    let preferred = match server.is_yarn() {
        true => "hadoop.yarn.ApplicationClientProtocolService",
        false => "hadoop.hdfs.ClientNamenodeProtocol",
    };
    let method = descriptors::find(&server.hadoop.pool()?, wanted.trim(), preferred)?;
    let (name, (protocol, version)) = (method.name(), server.hadoop.protocol(method.parent_service())?);
    let request = match args {
        [] => parse(method.input(), "{}"),
        [json] => parse(method.input(), json),
        _ => Err(format!("got {} arguments", args.len())),
    };
    let request = request.map_err(|cause| {
        Failure::Usage(format!("{name} takes one JSON object, {}: {cause}", list::fields(&method.input())))
    })?;

    let target = Target::Named {
        engine: Engine::Protobuf,
        protocol: &protocol,
        version,
        method: name,
        methods_hash: 0,
    };
    let answer = server.client()?.raw(target, request.encode_length_delimited_to_vec());
    answer.ended.map_err(|error| match (error.kind(), error.detail()) {
        (ErrorKind::Application, thrown) => {
            let json = serde_json::json!({ "class": thrown.class(), "message": thrown.message() });
            Failure::Handler(printable(&json.to_string()))
        }
        _ => Failure::Server(format!("{name}: {error}")),
    })?;
    let json = to_json(method.output(), &answer.body).map_err(|cause| {
        Failure::Server(format!("{name}: the reply is no {}: {cause}", method.output().name()))
    })?;
    Ok(writeln!(io::stdout(), "{}", printable(&json))?)
}

fn parse(descriptor: MessageDescriptor, json: &str) -> Result<DynamicMessage, String> {
    // With `arbitrary_precision`, serde_json hands a float to a message only from a parsed value.
    let value: serde_json::Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let message = DynamicMessage::deserialize(descriptor, value).map_err(|error| error.to_string())?;
    check_required(&message).map(|()| message)
}

fn to_json(descriptor: MessageDescriptor, body: &[u8]) -> Result<String, Box<dyn std::error::Error>> {
    let mut message = DynamicMessage::new(descriptor);
    message.merge_length_delimited(body)?;
    check_required(&message)?;
    let options = SerializeOptions::new().stringify_64_bit_integers(false).use_proto_field_name(true);
    let mut serializer = serde_json::Serializer::new(Vec::new());
    message.serialize_with_options(&mut serializer, &options)?;
    Ok(String::from_utf8(serializer.into_inner())?)
}

/// Refuses a message that lacks a required field at any depth, as Java would.
fn check_required(message: &DynamicMessage) -> Result<(), String> {
    let descriptor = message.descriptor();
    let mut required = descriptor.fields().filter(|field| field.cardinality() == Cardinality::Required);
    if let Some(field) = required.find(|field| !message.has_field(field)) {
        return Err(format!("the field `{}` of {} is missing", field.name(), descriptor.name()));
    }
    let values =
        message.fields().flat_map(|(_, value)| value.as_list().unwrap_or(std::slice::from_ref(value)));
    values.filter_map(Value::as_message).try_for_each(check_required)
}

/// JSON may hold control characters above ASCII's as they are, and a terminal would obey them.
fn printable(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if c < '\x7f' || Escaped(&c.to_string()).to_string().starts_with(c) {
            text.push(c);
        } else {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(text, "\\u{unit:04x}"));
        }
    }
    text
}
