//! What a server serves.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use rpc_proto::method::{Protocol, Signature};
use rpc_proto::serve::Described;
use rpc_proto::wire::Target;
use rpc_proto::{ErrorKind, Outcome, RpcError};

/// The most of a peer's name that an error repeats.
const MAX_QUOTED: usize = 200;

/// A server's protocols. It is the handler of the built-in services.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub(super) entries: Vec<(&'static Protocol, &'static [&'static Signature])>,
}

impl Catalog {
    /// Adds a service, unless a call could not tell it from one that is there.
    pub fn add<S: Described>(&mut self) -> Result<(), RpcError> {
        let new = S::PROTOCOL;
        let clashes = |old: &&Protocol| {
            let shares_a_wire = old.methods.first().zip(new.methods.first()).is_some_and(|(old, new)| {
                old.key.and(new.key).is_some()
                    || old.java.zip(new.java).is_some_and(|(old, new)| old.engine == new.engine)
            });
            (old.name, old.version) == (new.name, new.version) && shares_a_wire
        };
        if self.protocols().any(|old| clashes(&old)) {
            let cause = format!("version {} of {} is served twice", new.version, new.name);
            return Err(RpcError::new(ErrorKind::Unsupported, Outcome::NotRun).because(cause));
        }
        self.entries.push((new, S::SIGNATURES));
        Ok(())
    }

    /// The protocols, in the order that they were added.
    #[inline]
    pub fn protocols(&self) -> impl Iterator<Item = &'static Protocol> {
        self.entries.iter().map(|entry| entry.0)
    }

    /// The words for a call that [`route`](crate::server::route) has failed with `kind`. A native client
    /// adds the names itself.
    pub fn explain(&self, target: &Target<'_>, kind: ErrorKind) -> String {
        let is_meant = |protocol: &&Protocol| match target {
            Target::Key(wanted) => {
                protocol.methods.iter().filter_map(|info| info.key).any(|key| key.protocol == wanted.protocol)
            }
            Target::Named { protocol: name, .. } => protocol.name == *name,
        };
        let served = || {
            self.protocols()
                .filter(is_meant)
                .map(|protocol| format!("{}", protocol.version))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match (*target, kind) {
            (Target::Key(key), ErrorKind::VersionMismatch) => {
                format!("client = {}, server = {}", key.version, served())
            }
            (Target::Key(_), _) => String::new(),
            (Target::Named { protocol, version, .. }, ErrorKind::VersionMismatch) => {
                format!("Protocol {protocol} version mismatch. (client = {version}, server = {})", served())
            }
            (Target::Named { protocol, .. }, ErrorKind::UnknownProtocol) => {
                format!("Unknown protocol: {protocol:.MAX_QUOTED$}")
            }
            (Target::Named { protocol, method, .. }, _) => {
                format!("{protocol} has no method {method:.MAX_QUOTED$} with these parameter types")
            }
        }
    }
}
