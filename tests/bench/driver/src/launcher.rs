//! Builds the systems, and knows their command lines.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use clap::ValueEnum;
use harness::{Load, Result, Tls};
use tempfile::TempDir;

use crate::cell::Cell;
use crate::system::Program;

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.toml");
const HADOOP_PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../hadoop/peer");

/// Keeps glibc's `memcpy` from using `rep movsb`, which is erratically slow on some processors.
const TUNABLES: &str = "glibc.cpu.x86_rep_movsb_threshold=0x40000000";

pub struct Launcher {
    binaries: PathBuf,
    certificates: TempDir,
}

impl Launcher {
    /// Builds what `cells` need, and makes a certificate.
    pub fn prepare(cells: &[Cell]) -> Result<Self> {
        let mut built = Vec::new();
        for program in cells.iter().map(|cell| cell.system.program) {
            if !built.contains(&program) {
                build(program)?;
                built.push(program);
            }
        }
        let certificates = TempDir::new()?;
        let tls = Tls(certificates.path().into());
        let certified = rcgen::generate_simple_self_signed([Tls::NAME.into()])?;
        fs::write(tls.certificate(), certified.cert.pem())?;
        fs::write(tls.key(), certified.signing_key.serialize_pem())?;
        Ok(Self { binaries: env::current_exe()?.with_file_name(""), certificates })
    }

    pub fn server(&self, cell: &Cell) -> Command {
        let mut command = self.command(cell, "server");
        let load = &cell.workload.load;
        if cell.system.program == Program::Hadoop {
            let serial = load.connections * load.in_flight == 1;
            let (readers, handlers) = if serial { ("1", "10") } else { ("2", "4") };
            command.args(["--readers", readers, "--handlers", handlers]);
        } else {
            command.args(load_arguments(load));
        }
        command
    }

    pub fn client(&self, cell: &Cell, address: &str, length: Duration) -> Command {
        let mut command = self.command(cell, "client");
        command.arg(address).args(load_arguments(&cell.workload.load));
        for (option, time) in [("--warmup", cell.system.program.warmup()), ("--seconds", length)] {
            command.arg(option).arg(time.as_secs_f64().to_string());
        }
        command
    }

    fn command(&self, cell: &Cell, role: &str) -> Command {
        let Program::Rust(package) = cell.system.program else {
            let mut command = Command::new(HADOOP_PEER);
            command.arg(format!("bench-{role}"));
            return command;
        };
        let shape = cell.workload.load.shape.to_possible_value().expect("no shape is hidden");
        let mut command = Command::new(self.binaries.join(package));
        command.args([role, "--variant", cell.variant, "--shape", shape.get_name()]);
        if cell.workload.tls {
            command.arg("--tls").arg(self.certificates.path());
        }
        if env::var_os("GLIBC_TUNABLES").is_none() {
            command.env("GLIBC_TUNABLES", TUNABLES);
        }
        command
    }
}

/// Packages are built one by one, so that no system turns on features in another's dependencies.
fn build(program: Program) -> Result {
    let (tool, arguments) = match program {
        Program::Rust(package) => {
            ("cargo", &["build", "--release", "--package", package, "--manifest-path", MANIFEST][..])
        }
        Program::Hadoop => (HADOOP_PEER, &["build"][..]),
    };
    let status = Command::new(tool).args(arguments).status();
    if !status.map_err(|error| format!("cannot start {tool}: {error}"))?.success() {
        return Err(format!("`{tool} {}` failed", arguments.join(" ")).into());
    }
    Ok(())
}

fn load_arguments(load: &Load) -> impl Iterator<Item = String> {
    [("--connections", load.connections), ("--in-flight", load.in_flight), ("--size", load.size)]
        .into_iter()
        .flat_map(|(option, value)| [option.into(), value.to_string()])
}
