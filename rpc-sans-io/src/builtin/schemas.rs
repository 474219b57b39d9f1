//! The services that describe a server as a [`Schema`]: whole, and one method at a time.

use alloc::vec::Vec;

use rpc_proto::method::{Key, MethodInfo, Signature};
use rpc_proto::{message, service};

use super::Catalog;
use crate::schema::Schema;

/// Version 2 of `trunkline.Reflection`, which can describe every type. A [`Catalog`] is its handler.
#[service(name = "trunkline.Reflection", version = 2)]
pub trait Schemas {
    /// Every protocol that the server has on the native wire.
    #[idempotent]
    fn describe(&self) -> Result<Schema, ()>;
}

/// Tells a client how one of the server's methods differs from its own. A [`Catalog`] is its handler.
#[service(name = "trunkline.Evolution", version = 1)]
pub trait Evolution {
    /// Compares the server's method `name`, in the protocol and the version of `key`, with the shape of `key`.
    #[idempotent]
    #[high_priority]
    fn compare(&self, name: &str, key: Key) -> Result<Comparison, ()>;
}

/// How a server's method relates to a client's.
#[message]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// It has the same key.
    Same,
    /// The server has no such method.
    Absent,
    /// It has other types. These are the bytes of a schema with that method alone, for [`Schema::decode`].
    Changed(Vec<u8>),
}

impl Catalog {
    /// The description of the services that have been added. `trunkline list --save` writes the same as JSON.
    pub fn schema(&self) -> Schema {
        Schema::of(self.native_methods())
    }

    /// The method that a client means, whatever its types are.
    pub(crate) fn counterpart(
        &self,
        name: &str,
        key: Key,
    ) -> Option<(&'static MethodInfo, &'static Signature)> {
        let is_meant = |own: Key| Key { shape: key.shape, ..own } == key;
        self.native_methods().find(|(info, _)| info.key.is_some_and(is_meant) && info.name == name)
    }

    fn native_methods(&self) -> impl Iterator<Item = (&'static MethodInfo, &'static Signature)> {
        self.entries
            .iter()
            .flat_map(|(protocol, types)| protocol.methods.iter().copied().zip(types.iter().copied()))
    }
}

impl Schemas for Catalog {
    fn describe(&self) -> Result<Schema, ()> {
        Ok(self.schema())
    }
}

impl AsyncSchemas for Catalog {
    async fn describe(&self) -> Result<Schema, ()> {
        Ok(self.schema())
    }
}

impl Evolution for Catalog {
    fn compare(&self, name: &str, key: Key) -> Result<Comparison, ()> {
        Ok(match self.counterpart(name, key) {
            None => Comparison::Absent,
            Some((info, _)) if info.key == Some(key) => Comparison::Same,
            Some(method) => Comparison::Changed(Schema::of([method]).encode()),
        })
    }
}

impl AsyncEvolution for Catalog {
    async fn compare(&self, name: &str, key: Key) -> Result<Comparison, ()> {
        Evolution::compare(self, name, key)
    }
}
