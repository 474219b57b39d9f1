//! Turns .proto files into prost's messages and Trunkline's `#[service]` traits, in a build script. It needs no
//! `protoc`. `docs/proto.md` is the guide.
//!
//! ```no_run
//! rpc_proto_build::Builder::new()
//!     .protocol("calc.Calc", "com.example.CalcProtocol", 1)
//!     .compile(&["calc.proto"], &["proto"])?;
//! # Ok::<(), rpc_proto_build::Error>(())
//! ```
//!
//! The crate then has a module for each package, from `include!(concat!(env!("OUT_DIR"), "/protos.rs"));`.

mod generator;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use prost::Message;
use prost_types::FileDescriptorSet;

/// What to generate.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    runtime: String,
    only: Vec<String>,
    /// The name and version on the wire, by service.
    protocols: BTreeMap<String, (String, u64)>,
    /// Pairs of a method and an attribute.
    attributes: Vec<(String, String)>,
    out_dir: Option<PathBuf>,
}

impl Default for Builder {
    fn default() -> Self {
        let (only, protocols, attributes, out_dir) = Default::default();
        Self { runtime: "rpc_std".into(), only, protocols, attributes, out_dir }
    }
}

impl Builder {
    /// Generates every service, for a crate that depends on `rpc-std` and `prost`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the crate whose `#[service]` to use in place of `rpc_std`, such as `rpc_smol`.
    pub fn runtime(self, name: &str) -> Self {
        Self { runtime: name.replace('-', "_"), ..self }
    }

    /// Generates only these services (`package.Service`) and methods (`package.Service.method`).
    pub fn only(mut self, names: &[&str]) -> Self {
        self.only.extend(names.iter().map(|&name| name.into()));
        self
    }

    /// Sets the name and version that `service` has on the wire, which Java gives in `@ProtocolInfo`.
    /// Hadoop's own client protocols need none. For any other, the defaults are the service's full name and 1.
    pub fn protocol(mut self, service: &str, name: &str, version: u64) -> Self {
        self.protocols.insert(service.into(), (name.into(), version));
        self
    }

    /// Puts an attribute such as `#[at_most_once]` or `#[deferred]` on `package.Service.method`.
    pub fn method_attribute(mut self, method: &str, attribute: &str) -> Self {
        self.attributes.push((method.into(), attribute.into()));
        self
    }

    /// Writes to this directory in place of `OUT_DIR`.
    pub fn out_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { out_dir: Some(directory.into()), ..self }
    }

    /// Generates from `files` and all that they import, which are looked for in the directories `includes`.
    pub fn compile(self, files: &[impl AsRef<Path>], includes: &[impl AsRef<Path>]) -> Result<(), Error> {
        includes.iter().for_each(|directory| rerun_if_changed(directory.as_ref()));
        let set = protox::compile(files, includes).map_err(|error| {
            // The debug form has the file and the line, except at the end of a file.
            let text = format!("{error:?}");
            Error(
                error
                    .file()
                    .filter(|file| !text.contains(file))
                    .map_or(text.clone(), |file| format!("{file}: {text}")),
            )
        })?;
        self.generate(set)
    }

    /// Generates from a file such as `protoc --include_imports --descriptor_set_out` writes.
    pub fn compile_descriptor_set(self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        rerun_if_changed(path);
        let failed = |cause: &dyn fmt::Display| Error(format!("{}: {cause}", path.display()));
        let bytes = fs::read(path).map_err(|error| failed(&error))?;
        let set = FileDescriptorSet::decode(&bytes[..])
            .map_err(|error| failed(&format_args!("it is not a descriptor set: {error}")))?;
        let mut imports = set.file.iter().flat_map(|file| &file.dependency);
        if let Some(import) = imports.find(|&import| set.file.iter().all(|file| file.name() != import)) {
            return Err(failed(&format_args!("it lacks {import}: write it with --include_imports")));
        }
        self.generate(set)
    }

    fn generate(self, mut set: FileDescriptorSet) -> Result<(), Error> {
        self.select(&mut set)?;
        let mut config = prost_build::Config::new();
        // rustdoc would run the indented parts of a comment as tests.
        config.include_file("protos.rs").disable_comments(["."]);
        // Hadoop's names and sizes are not the user's to change.
        config.enum_attribute(".", "#[allow(clippy::enum_variant_names, clippy::large_enum_variant)]");
        config.type_attribute(".", "#[allow(dead_code)]");
        if let Some(directory) = &self.out_dir {
            config.out_dir(directory);
        }
        config.service_generator(Box::new(generator::Generator(self)));
        config.compile_fds(set).map_err(|error| Error(error.to_string()))
    }

    /// Removes the services and methods that are not wanted, and checks the names that the builder was given.
    fn select(&self, set: &mut FileDescriptorSet) -> Result<(), Error> {
        let is_wanted = |name: &String| self.only.is_empty() || self.only.contains(name);
        let (mut services, mut methods) = (Vec::new(), Vec::new());
        for file in &mut set.file {
            let package = file.package().to_owned();
            for service in &mut file.service {
                let service_name = full_name(&package, service.name());
                let mut kept = Vec::new();
                for method in service.method.drain(..) {
                    let name = full_name(&service_name, method.name());
                    if !is_wanted(&service_name) && !is_wanted(&name) {
                        continue;
                    }
                    if method.client_streaming() || method.server_streaming() {
                        return Err(Error(format!(
                            "{name}: Hadoop's wire has no streams; leave it out with `only`"
                        )));
                    }
                    kept.push(method);
                    methods.push(name);
                }
                service.method = kept;
                services.push(service_name);
            }
            file.service.retain(|service| !service.method.is_empty());
        }
        let unknown = (self.protocols.keys().find(|name| !services.contains(name)))
            .or(self.attributes.iter().map(|(name, _)| name).find(|name| !methods.contains(name)))
            .or(self.only.iter().find(|name| !services.contains(name) && !methods.contains(name)));
        match unknown {
            Some(name) => {
                Err(Error(format!("there is no `{name}`; the services are {}", services.join(", "))))
            }
            None => Ok(()),
        }
    }
}

fn full_name(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.into() } else { format!("{scope}.{name}") }
}

fn rerun_if_changed(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Why nothing was generated.
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, since this is the form that a failed `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
