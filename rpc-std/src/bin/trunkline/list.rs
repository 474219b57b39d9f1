//! `trunkline list`.

use std::collections::HashSet;
use std::io::{self, Write};

use clap::Args;
use rpc_std::Escaped;
use rpc_std::method::MethodKind;

use crate::description::{self, Method, Protocol};
use crate::failure::Failure;
use crate::server::Server;
use crate::types::{Type, declared, joined};

#[derive(Args)]
pub(crate) struct List {
    #[command(flatten)]
    server: Server,
    /// Also prints the built-in protocols, or all the types of a descriptor set
    #[arg(long, short)]
    all: bool,
}

impl List {
    pub(crate) fn run(self) -> Result<(), Failure> {
        if self.server.is_hadoop() {
            return crate::hadoop::list(&self.server.hadoop, self.all);
        }
        let mut protocols = description::fetch(&self.server, &self.server.client()?)?;
        protocols.retain(|protocol| self.all || !protocol.is_builtin());
        let mut out = io::stdout().lock();
        for (index, protocol) in protocols.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            lines(protocol).iter().try_for_each(|line| writeln!(out, "{}", Escaped(line)))?;
        }
        Ok(())
    }
}

/// A protocol's methods, and then the named types that they use, each once.
fn lines(protocol: &Protocol) -> Vec<String> {
    let mut lines = vec![format!("protocol {}, version {}", protocol.name, protocol.version)];
    lines.extend(protocol.methods.iter().map(|method| format!("    {}", signature(method))));
    let mut seen = HashSet::new();
    for method in &protocol.methods {
        for ty in method.args.iter().map(|(_, ty)| ty).chain([&method.ok, &method.err]) {
            ty.walk(&mut |ty| {
                let new = definition(ty).filter(|definition| seen.insert(definition.clone()));
                lines.extend(new.map(|definition| format!("    {definition}")));
            });
        }
    }
    lines
}

fn signature(Method { name, kind, markings, args, ok, err, .. }: &Method) -> String {
    let markings: String = ["#[idempotent] ", "#[at_most_once] ", "#[high_priority] "]
        .into_iter()
        .enumerate()
        .filter_map(|(bit, marking)| (markings >> bit & 1 == 1).then_some(marking))
        .collect();
    let head = format!("{markings}fn {name}({})", declared(args));
    match kind {
        MethodKind::Unary => format!("{head} -> Result<{ok}, {err}>;"),
        MethodKind::OneWay => format!("#[one_way] {head};"),
        MethodKind::Stream => format!("{head} -> impl Iterator<Item = Result<{ok}, {err}>>;"),
    }
}

fn definition(ty: &Type) -> Option<String> {
    let Type::Named(_, content) = ty else { return None };
    ty.as_result().is_none().then(|| match &**content {
        Type::Struct(_) => format!("struct {ty} {content}"),
        Type::Enum(_) => format!("enum {ty} {content}"),
        Type::Tuple(elements) if elements.is_empty() => format!("struct {ty};"),
        Type::Tuple(elements) => format!("struct {ty}({});", joined(elements)),
        _ => format!("struct {ty}({content});"),
    })
}
