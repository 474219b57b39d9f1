//! `trunkline list`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use rpc_sans_io::schema::{Definition, Method, Protocol, Schema, Type};
use rpc_std::Escaped;
use rpc_std::method::{MethodKind, Repeat};

use crate::description;
use crate::failure::Failure;
use crate::server::Server;
use crate::types::{joined, with_named_errors};

#[derive(Args)]
pub(crate) struct List {
    #[command(flatten)]
    server: Server,
    /// Also prints the built-in protocols, or all the types of a descriptor set
    #[arg(long, short)]
    all: bool,
    /// Writes the description to this file, for `check`, in place of printing it
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

impl List {
    pub(crate) fn run(self) -> Result<(), Failure> {
        if self.server.is_hadoop() && self.save.is_none() {
            return crate::hadoop::list(&self.server.hadoop, self.all);
        }
        let mut schema = description::fetch(&self.server, &self.server.client()?)?;
        schema.protocols.retain(|protocol| self.all || !protocol.is_builtin());
        if let Some(path) = &self.save {
            return description::save(&schema, path);
        }
        let (schema, mut out) = (with_named_errors(schema), io::stdout().lock());
        for (index, protocol) in schema.protocols.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            print(&schema, protocol, &mut out)?;
        }
        Ok(())
    }
}

/// Prints a protocol's methods, and then the named types that they use, each once.
fn print(schema: &Schema, protocol: &Protocol, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "protocol {}, version {}", Escaped(&protocol.name), protocol.version)?;
    let mut pending = Vec::new();
    for method in &protocol.methods {
        writeln!(out, "    {}", Escaped(&signature(schema, method)))?;
        pending.extend(method.args.iter().map(|arg| &arg.ty).chain([&method.ok, &method.err]));
    }
    pending.reverse();
    // Version 1 of reflection repeats a definition at each use, so equal lines are merged too.
    let (mut visited, mut printed) = (HashSet::new(), HashSet::new());
    while let Some(ty) = pending.pop() {
        let Type::Named(index) = ty else {
            pending.extend(ty.parts().collect::<Vec<_>>().into_iter().rev());
            continue;
        };
        let Some(named) = schema.view(ty).definition().filter(|_| visited.insert(index)) else { continue };
        if let Some(line) = definition(schema, named).filter(|line| printed.insert(line.clone())) {
            writeln!(out, "    {}", Escaped(&line))?;
        }
        pending.push(&named.content);
    }
    Ok(())
}

fn signature(schema: &Schema, method: &Method) -> String {
    let repeat = match method.repeat {
        Repeat::Never => "",
        Repeat::Idempotent => "#[idempotent] ",
        Repeat::AtMostOnce => "#[at_most_once] ",
    };
    let priority = if method.high_priority { "#[high_priority] " } else { "" };
    let (ok, err) = (schema.view(&method.ok), schema.view(&method.err));
    let upload = method.upload().map(|item| format!("{}: Upload<{}>", item.name, ok.of(&item.ty)));
    let params = method.arguments().chunks(1).map(|arg| ok.declare(arg).to_string()).chain(upload);
    let head = format!("{repeat}{priority}fn {}({})", method.name, params.collect::<Vec<_>>().join(", "));
    match method.kind {
        MethodKind::Unary | MethodKind::Upload => format!("{head} -> Result<{ok}, {err}>;"),
        MethodKind::OneWay => format!("#[one_way] {head};"),
        MethodKind::Stream | MethodKind::TwoWay => {
            format!("{head} -> impl Iterator<Item = Result<{ok}, {err}>>;")
        }
    }
}

fn definition(schema: &Schema, Definition { name, content }: &Definition) -> Option<String> {
    let view = schema.view(content);
    (!name.starts_with("Result<")).then(|| match content {
        Type::Struct(_) => format!("struct {name} {view}"),
        Type::Enum(_) => format!("enum {name} {view}"),
        Type::Tuple(elements) if elements.is_empty() => format!("struct {name};"),
        Type::Tuple(elements) => format!("struct {name}({});", joined(elements.iter().map(|ty| view.of(ty)))),
        _ => format!("struct {name}({view});"),
    })
}
