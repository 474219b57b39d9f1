//! How the values of one version of a method become those of another.

mod matching;
mod planner;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use planner::Planner;
pub(super) use planner::{Finding, Severity};
use rpc_proto::method::{Key, MethodKind};
use rpc_proto::shape::Scalar;
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::translate::{Fault, translate};
use super::{Method, Schema, Type};

/// Translates a client's requests into a server's types, and that server's replies into the client's.
#[derive(Debug)]
pub struct Plan {
    key: Key,
    request: Program,
    /// For the items of an upload.
    item: Program,
    ok: Program,
    err: Program,
}

impl Plan {
    /// Plans calls of `calling`, a method of `client`, to `served`, the method of that name in `server`. It fails as
    /// `ChangedTypes` if their types differ in a way that has no translation.
    pub fn new(
        client: &Schema,
        calling: &Method,
        server: &Schema,
        served: &Method,
    ) -> Result<Self, RpcError> {
        let (plan, findings) = Self::survey(client, calling, server, served);
        match findings.into_iter().find(|finding| finding.severity == Severity::Incompatible) {
            Some(finding) => {
                Err(RpcError::new(ErrorKind::ChangedTypes, Outcome::NotRun).because(finding.text))
            }
            None => Ok(plan),
        }
    }

    /// The key by which the server knows the method.
    pub fn key(&self) -> Key {
        self.key
    }

    /// The server's form of the client's arguments.
    pub fn request(&self, body: &[u8]) -> Result<Vec<u8>, RpcError> {
        let mut out = Vec::new();
        translate(&self.request, body, &mut out).map_err(|fault| fault.into_error(Outcome::NotRun, ""))?;
        Ok(out)
    }

    /// The server's form of an item of the client's upload.
    pub fn item(&self, body: &[u8]) -> Result<Vec<u8>, RpcError> {
        let mut out = Vec::new();
        translate(&self.item, body, &mut out).map_err(|fault| fault.into_error(Outcome::NotRun, ITEM))?;
        Ok(out)
    }

    /// Appends the client's form of the server's result or item.
    pub fn result(&self, body: &[u8], out: &mut Vec<u8>) -> Result<(), RpcError> {
        translate(&self.ok, body, out).map_err(|fault| fault.into_error(Outcome::Failed, RESULT))
    }

    /// Appends the client's form of the server's error.
    pub fn error(&self, body: &[u8], out: &mut Vec<u8>) -> Result<(), RpcError> {
        translate(&self.err, body, out).map_err(|fault| fault.into_error(Outcome::Failed, ERROR))
    }

    /// A plan, and all that could make it fail. It must not be run if any finding is `Incompatible`.
    pub(super) fn survey(
        client: &Schema,
        calling: &Method,
        server: &Schema,
        served: &Method,
    ) -> (Self, Vec<Finding>) {
        let mut findings = Vec::new();
        if calling.kind != served.kind {
            let [ours, theirs] = [calling.kind, served.kind].map(|kind| match kind {
                MethodKind::Unary => "an ordinary method",
                MethodKind::OneWay => "one-way",
                MethodKind::Stream => "a stream",
                MethodKind::Upload => "an upload",
                MethodKind::TwoWay => "a two-way stream",
            });
            let text = format!("it is {ours} in the client, and {theirs} in the server");
            findings.push(Finding { severity: Severity::Incompatible, is_in_request: true, text });
        }
        let [sent, taken] = [calling, served].map(|method| Type::Struct(method.arguments().to_vec()));
        let unit = Type::Tuple(Vec::new());
        let [sent_item, taken_item] =
            [calling, served].map(|method| method.upload().map_or(&unit, |it| &it.ty));
        let plan = Self {
            key: served.key,
            request: Planner::request("", client.view(&sent), server.view(&taken), &mut findings),
            item: Planner::request(ITEM, client.view(sent_item), server.view(taken_item), &mut findings),
            ok: Planner::reply(RESULT, server.view(&served.ok), client.view(&calling.ok), &mut findings),
            err: Planner::reply(ERROR, server.view(&served.err), client.view(&calling.err), &mut findings),
        };
        (plan, findings)
    }
}

/// What the path to a field starts with. In a request it starts with the argument's name.
const ITEM: &str = "item";
const RESULT: &str = "result";
const ERROR: &str = "error";

impl Fault {
    fn into_error(self, outcome: Outcome, root: &str) -> RpcError {
        match self {
            Self::Refused { cause, path } => {
                let path = path.iter().rev().map(String::as_str);
                RpcError::new(ErrorKind::ChangedTypes, outcome).because(at_path(root, path, &cause))
            }
            Self::Unreadable(error) if outcome == Outcome::NotRun => error.in_request().into(),
            Self::Unreadable(error) => error.in_reply().into(),
        }
    }
}

/// A sentence about the field that `names` lead to from `root`.
fn at_path<'a>(root: &'a str, names: impl Iterator<Item = &'a str>, cause: &str) -> String {
    let names: Vec<_> = [root].into_iter().chain(names).filter(|name| !name.is_empty()).collect();
    if names.is_empty() { cause.into() } else { format!("`{}` {cause}", names.join(".")) }
}

/// The steps for one value. The first is the whole value's, and each refers to others by index.
pub(super) type Program = Vec<Step>;

/// Reads one value in the writer's type, and writes it in the reader's.
#[derive(Debug)]
pub(super) enum Step {
    /// Copies this many bytes.
    Fixed(usize),
    /// Copies a varint.
    Varint,
    /// Copies bytes behind their length.
    Delimited,
    Integer {
        from: Scalar,
        to: Scalar,
        refusal: String,
    },
    Option(usize),
    /// From `T` to `Option<T>`.
    Wrap(usize),
    /// From `Option<T>` to `T`.
    Unwrap {
        inner: usize,
        refusal: String,
    },
    /// A sequence's elements, or a map's keys and values in turn.
    Counted(Vec<usize>),
    Array(u32, usize),
    /// A tuple or a struct. `order` lists the parts as the reader has them, unless the writer has them so too.
    Record {
        parts: Vec<Part>,
        order: Option<Vec<usize>>,
    },
    /// An arm for each of the writer's variants.
    Enum(Vec<Arm>),
    /// The types differ, so the plan is never run.
    Incompatible,
}

/// One field of a record, in the writer's order.
#[derive(Debug)]
pub(super) struct Part {
    /// For the path in an error. A tuple's fields have their positions.
    pub(super) name: String,
    pub(super) action: Action,
}

#[derive(Debug)]
pub(super) enum Action {
    Keep(usize),
    /// Writes the default of a field that only the reader has.
    Insert(Vec<u8>),
    /// Reads past a field that only the writer has, by a step from the writer's type to itself.
    Ignore(usize),
    /// The same, but refuses any value other than `default`.
    Omit {
        step: usize,
        default: Option<Vec<u8>>,
        refusal: String,
    },
}

#[derive(Debug)]
pub(super) struct Arm {
    pub(super) name: String,
    /// The reader's index and what to do with the content, or why the variant is refused.
    pub(super) target: Result<(u32, Action), String>,
}
