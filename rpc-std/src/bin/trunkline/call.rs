//! `trunkline call`, and the prepared call that `load` repeats.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::mpsc;

use clap::Args;
use rpc_sans_io::schema::{Member, Method, Protocol, Schema, Type};
use rpc_std::method::MethodKind;
use rpc_std::wire::{Buffer, Target};
use rpc_std::{Answer, Client, Error, ErrorKind};

use crate::description;
use crate::failure::Failure;
use crate::from_json::{self, Mismatch};
use crate::input;
use crate::server::Server;
use crate::to_json;
use crate::types::{joined, with_named_errors};

pub(crate) const AFTER_HELP: &str = r#"JSON for each kind of type:
  integer, float, bool   -5   1.5   true
  String, char           hello   '"42"'
  Option                 null, or the value
  Vec, array, tuple      '[1, 2]'
  struct, map            '{"x": 1, "y": 2}'
  enum                   Empty   '{"Circle": 2.5}'

A string needs its quotes only inside other JSON, or where it would be JSON without them.
An upload reads standard input: its bytes if the item is bytes, and otherwise an item from each line.
A stream prints a line for each item. A handler's error goes to standard error, as JSON."#;

/// The most names that an error offers in place of a wrong one.
const MAX_OFFERED: usize = 20;

#[derive(Args)]
pub(crate) struct Call {
    #[command(flatten)]
    pub(crate) server: Server,
    /// PROTOCOL.METHOD, or METHOD if only one protocol has it. Add @VERSION for a version other than the highest
    method: String,
    /// One JSON value for each argument
    #[arg(value_name = "ARG")]
    args: Vec<String>,
    /// Takes the argument NAME from a file: its bytes or its text if NAME has such a type, and otherwise JSON
    #[arg(long = "file", value_name = "NAME=PATH", value_parser = name_and_path)]
    files: Vec<(String, String)>,
}

fn name_and_path(text: &str) -> Result<(String, String), &'static str> {
    let (name, path) = text.split_once('=').ok_or("write the argument's name, `=` and the file's path")?;
    Ok((name.trim().into(), path.into()))
}

/// A method with its arguments encoded.
pub(crate) struct Prepared {
    /// `Protocol.method`.
    name: String,
    pub(crate) method: Method,
    /// The definitions of its types.
    schema: Schema,
    body: Vec<u8>,
}

/// The bytes of a result or an item, or of the handler's error.
pub(crate) type Reply = Result<Vec<u8>, Error<Vec<u8>>>;

impl Call {
    pub(crate) fn run(self) -> Result<(), Failure> {
        if self.server.is_hadoop() {
            let mut args = self.args;
            // A method of Hadoop's has one argument, whatever it is called.
            for (_, path) in &self.files {
                let unreadable = |error| Failure::Usage(format!("cannot read {path}: {error}"));
                args.push(std::fs::read_to_string(path).map_err(unreadable)?);
            }
            return crate::hadoop::call(&self.server, &self.method, &args);
        }
        let client = self.server.client()?;
        let (call, mut out) = (self.prepare(&client)?, io::stdout().lock());
        let (mistake, mistakes) = mpsc::channel();
        let replies =
            if call.method.kind.has_upload() { call.upload(&client, mistake) } else { call.send(&client) };
        for reply in replies {
            let body = reply.map_err(|error| mistakes.try_recv().unwrap_or_else(|_| call.explain(error)))?;
            writeln!(out, "{}", call.json(&call.method.ok, &body)?)?;
            out.flush()?;
        }
        Ok(())
    }

    /// Finds the method in the server's description, and checks the arguments against it.
    pub(crate) fn prepare(&self, client: &Client) -> Result<Prepared, Failure> {
        let mut schema = with_named_errors(description::fetch(&self.server, client)?);
        let protocols = std::mem::take(&mut schema.protocols);
        let (name, method) = find(protocols, self.method.trim()).map_err(Failure::Usage)?;
        let file_of =
            |arg: &Member| self.files.iter().rfind(|(name, _)| *name == arg.name).map(|(_, path)| path);
        let declared = schema.view(&method.ok).declare(method.arguments()).to_string();
        if let Some((unknown, _)) =
            self.files.iter().find(|(it, _)| method.arguments().iter().all(|arg| arg.name != *it))
        {
            return Err(Failure::Usage(format!(
                "{name}({declared}) has no argument `{unknown}` to read from a file"
            )));
        }
        let on_line: Vec<_> = method.arguments().iter().filter(|arg| file_of(arg).is_none()).collect();
        let (wanted, given) = (on_line.len(), self.args.len());
        if given != wanted {
            let plural = if wanted == 1 { "" } else { "s" };
            let beside = if self.files.is_empty() { "" } else { " beside those from files" };
            let missing = on_line.get(given).map_or_else(String::new, |arg| {
                format!(": `{}: {}` is missing", arg.name, schema.view(&arg.ty))
            });
            return Err(Failure::Usage(format!(
                "{name}({declared}) takes {wanted} argument{plural}{beside}, but got {given}{missing}"
            )));
        }
        let (mut body, mut words) = (Vec::new(), self.args.iter());
        for arg in method.arguments() {
            let (ty, out) = (schema.view(&arg.ty), &mut body.writer());
            match file_of(arg) {
                Some(path) => input::file(ty, path, out),
                None => from_json::argument(ty, words.next().map_or("", |word| unshield(word)), out),
            }
            .map_err(|Mismatch { path, cause }| {
                Failure::Usage(format!("{name}: argument `{}{path}`: {cause}", arg.name))
            })?;
        }
        Ok(Prepared { name, method, schema, body })
    }
}

impl Prepared {
    /// Makes the call, and gives what comes back: one reply, a stream's, or none for a one-way call.
    pub(crate) fn send(&self, client: &Client) -> Box<dyn Iterator<Item = Reply>> {
        let (key, body) = (self.method.key, self.body.clone());
        match self.method.kind {
            MethodKind::Stream => Box::new(client.raw_stream(key, body)),
            MethodKind::OneWay => {
                Box::new(client.raw_one_way(key, body).err().map(|error| Err(error.into())).into_iter())
            }
            _ => Box::new(std::iter::once(reply_in(client.raw(Target::Key(key), body)))),
        }
    }

    /// The same for a method with an upload, whose items a thread takes from standard input. If those are wrong, it
    /// tells `mistake` before it cancels the call.
    fn upload(&self, client: &Client, mistake: mpsc::Sender<Failure>) -> Box<dyn Iterator<Item = Reply>> {
        let (key, body) = (self.method.key, self.body.clone());
        let (mut sender, replies): (_, Box<dyn Iterator<Item = Reply>>) = if self.method.kind.returns_items()
        {
            let (sender, items) = client.raw_two_way(key, body);
            (sender, Box::new(items))
        } else {
            let (sender, answer) = client.raw_upload(key, body);
            (sender, Box::new(std::iter::once_with(|| reply_in(answer.wait()))))
        };
        let (name, schema) = (self.name.clone(), self.schema.clone());
        let ty = self.method.upload().map_or(Type::Unknown, |item| item.ty.clone());
        std::thread::spawn(move || match input::items(schema.view(&ty), |item| sender.send(item).is_ok()) {
            Ok(()) => sender.end(),
            Err(cause) => {
                _ = mistake.send(Failure::Server(format!("{name}: {cause}: the call was cancelled")))
            }
        });
        replies
    }

    pub(crate) fn explain(&self, error: Error<Vec<u8>>) -> Failure {
        match error {
            Error::Application(body) => {
                self.json(&self.method.err, &body).map_or_else(|unread| unread, Failure::Handler)
            }
            Error::Rpc(error) => Failure::Server(format!("{}: {error}", self.name)),
        }
    }

    fn json(&self, ty: &Type, body: &[u8]) -> Result<String, Failure> {
        let ty = self.schema.view(ty);
        to_json::line(ty, body)
            .map_err(|error| Failure::Server(format!("{}: the reply is no {ty}: {error}", self.name)))
    }
}

fn reply_in(answer: Answer) -> Reply {
    match answer.ended {
        Ok(()) => Ok(answer.body.to_vec()),
        Err(error) if error.kind() == ErrorKind::Application => Err(Error::Application(answer.body.to_vec())),
        Err(error) => Err(error.into()),
    }
}

/// Puts a space before a word such as `-1e-5`, which clap takes for an option even where it allows negative numbers.
pub(crate) fn shield(word: OsString) -> OsString {
    match word.to_str() {
        Some(text) if looks_negative(text) => format!(" {text}").into(),
        _ => word,
    }
}

/// The word as it was typed.
fn unshield(word: &str) -> &str {
    word.strip_prefix(' ').filter(|typed| looks_negative(typed)).unwrap_or(word)
}

fn looks_negative(word: &str) -> bool {
    matches!(word.trim_start_matches(' ').as_bytes(), [b'-', b'0'..=b'9', ..])
}

/// The method that the user means by `wanted`, and its full name.
fn find(protocols: Vec<Protocol>, wanted: &str) -> Result<(String, Method), String> {
    let (path, version) = match wanted.rsplit_once('@') {
        Some((path, version)) => (
            path,
            Some(version.parse::<u64>().map_err(|_| format!("the version in `{wanted}` is not a number"))?),
        ),
        None => (wanted, None),
    };
    let (owner, short) = path.rsplit_once('.').map_or((None, path), |(owner, short)| (Some(owner), short));
    let is_owner = |protocol: &Protocol| owner.map_or(!protocol.is_builtin(), |owner| owner == protocol.name);
    if let Some(owner) = owner.filter(|_| !protocols.iter().any(is_owner)) {
        let names = offered(protocols.iter().map(|protocol| protocol.name.clone()));
        return Err(format!("the server has no protocol `{owner}`, only {names}"));
    }
    let (named, others): (Vec<_>, Vec<_>) = protocols
        .into_iter()
        .filter(is_owner)
        .flat_map(|Protocol { name, methods, .. }| {
            methods.into_iter().map(move |method| (format!("{name}.{}", method.name), method))
        })
        .partition(|(_, method)| method.name == short);
    let names = |methods: &[(String, Method)]| offered(methods.iter().map(|(name, _)| name.clone()));
    let Some((first, _)) = named.first() else {
        return Err(format!("the server has no method `{path}`, only {}", names(&others)));
    };
    if named.iter().any(|(name, _)| name != first) {
        return Err(format!("`{path}` could be any of {}", names(&named)));
    }
    let versions = offered(named.iter().map(|(_, method)| method.key.version.to_string()));
    named
        .into_iter()
        .filter(|(_, method)| version.is_none_or(|version| version == method.key.version))
        .max_by_key(|(_, method)| method.key.version)
        .ok_or_else(|| format!("the server has no `{wanted}`: its versions are {versions}"))
}

fn offered(names: impl Iterator<Item = String>) -> String {
    let names: std::collections::BTreeSet<_> = names.collect();
    match names.len() {
        0 => "the built-in ones".into(),
        1..=MAX_OFFERED => joined(names),
        _ => format!("{} and more", joined(names.iter().take(MAX_OFFERED))),
    }
}
