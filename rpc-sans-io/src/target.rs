//! A call's target, owned.

use alloc::string::String;

use rpc_proto::wire::Target;

/// A [`Target`] that owns its names.
#[derive(Clone, Debug)]
pub(crate) struct TargetBuf {
    /// All but the names, which are empty in it.
    nameless: Target<'static>,
    protocol: String,
    method: String,
}

impl TargetBuf {
    pub(crate) fn view(&self) -> Target<'_> {
        let mut target = self.nameless;
        if let Target::Named { protocol, method, .. } = &mut target {
            (*protocol, *method) = self.names();
        }
        target
    }

    /// The names of the protocol and the method. On the native wire they are empty.
    pub(crate) fn names(&self) -> (&str, &str) {
        (&self.protocol, &self.method)
    }
}

impl From<Target<'_>> for TargetBuf {
    fn from(target: Target<'_>) -> Self {
        match target {
            Target::Key(key) => {
                Self { nameless: Target::Key(key), protocol: String::new(), method: String::new() }
            }
            Target::Named { engine, protocol, version, method, methods_hash } => Self {
                nameless: Target::Named { engine, protocol: "", version, method: "", methods_hash },
                protocol: protocol.into(),
                method: method.into(),
            },
        }
    }
}
