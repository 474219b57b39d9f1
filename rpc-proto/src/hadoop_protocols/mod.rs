//! What Hadoop's Java interfaces say about its client protocols, and its .proto files do not.

mod table;

use crate::method::Repeat;

/// One of Hadoop's own protocols, for HDFS, HA or YARN.
#[derive(Debug)]
pub struct HadoopProtocol {
    /// The full name of its `service` in Hadoop's .proto files.
    pub service: &'static str,
    /// Its name on the wire.
    pub name: &'static str,
    /// Its version.
    pub version: u64,
    /// The interface by which `ProtocolMetaInfoPB` is asked about it.
    pub java_interface: &'static str,
    /// The methods' names, grouped by their markings.
    groups: &'static [(Repeat, Access, &'static [&'static str])],
}

/// A method of a [`HadoopProtocol`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HadoopMethod {
    /// Its name on the wire.
    pub name: &'static str,
    /// When a call may be sent again.
    pub repeat: Repeat,
    /// Whether it only reads.
    pub access: Access,
}

/// What Hadoop's `@ReadOnly` says of a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing: it may write.
    Other,
    /// It only reads, but an observer NameNode may refuse it or answer from an old state.
    Read,
    /// It only reads, and an observer NameNode answers it once it has reached the caller's state id.
    ObserverRead,
}

impl HadoopProtocol {
    /// All that Trunkline knows.
    pub const ALL: &'static [Self] = table::PROTOCOLS;

    /// The protocol with this name on the wire.
    pub const fn named(name: &str) -> Option<&'static Self> {
        let mut protocols = Self::ALL;
        while let [protocol, rest @ ..] = protocols {
            if protocol.name.eq_ignore_ascii_case(name) {
                return Some(protocol);
            }
            protocols = rest;
        }
        None
    }

    /// The protocol of the `service` with this full name, such as `hadoop.hdfs.ClientNamenodeProtocol`.
    pub fn of_service(service: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|protocol| protocol.service == service)
    }

    /// The method with this name, in any case.
    pub const fn method(&self, wanted: &str) -> Option<HadoopMethod> {
        let mut groups = self.groups;
        while let &[(repeat, access, mut names), ref other_groups @ ..] = groups {
            while let &[name, ref rest @ ..] = names {
                if name.eq_ignore_ascii_case(wanted) {
                    return Some(HadoopMethod { name, repeat, access });
                }
                names = rest;
            }
            groups = other_groups;
        }
        None
    }

    /// Every method.
    pub fn methods(&self) -> impl Iterator<Item = HadoopMethod> {
        self.groups.iter().flat_map(|&(repeat, access, names)| {
            names.iter().map(move |&name| HadoopMethod { name, repeat, access })
        })
    }
}

/// `method` as Hadoop spells it, if it is one of a known `protocol`. Camel case alone would turn
/// `get_ez_for_path` into `getEzForPath`, where Hadoop has `getEZForPath`.
#[doc(hidden)]
pub const fn exact_name(protocol: &str, method: &'static str) -> &'static str {
    let Some(protocol) = HadoopProtocol::named(protocol) else { return method };
    match protocol.method(method) {
        Some(known) => known.name,
        None => method,
    }
}
