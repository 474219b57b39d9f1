//! The services in a descriptor set.

use std::fmt::Display;

use prost_reflect::{DescriptorPool, MethodDescriptor, ServiceDescriptor};
use rpc_std::hadoop_protocols::HadoopProtocol;

use super::HadoopOptions;
use crate::failure::Failure;
use crate::types::joined;

impl HadoopOptions {
    pub(super) fn pool(&self) -> Result<DescriptorPool, Failure> {
        let missing = || Failure::Usage("Hadoop's wire describes no types: give --descriptors FILE".into());
        let path = self.descriptors.as_ref().ok_or_else(missing)?;
        let unusable =
            |cause: &dyn Display| Failure::Usage(format!("cannot use {}: {cause}", path.display()));
        let bytes = std::fs::read(path).map_err(|error| unusable(&error))?;
        let pool = DescriptorPool::decode(&bytes[..]).map_err(|error| {
            unusable(&format_args!("{error}; write it with `protoc --include_imports --descriptor_set_out`"))
        })?;
        if pool.services().len() == 0 { Err(unusable(&"it has no service")) } else { Ok(pool) }
    }

    /// The name and version that `service` has on the wire.
    pub(super) fn protocol(&self, service: &ServiceDescriptor) -> Result<(String, u64), Failure> {
        let Some(given) = &self.protocol else {
            return Ok(match HadoopProtocol::of_service(service.full_name()) {
                Some(known) => (known.name.into(), known.version),
                None => (service.full_name().into(), 1),
            });
        };
        let (name, version) = given.rsplit_once('@').unwrap_or((given, "1"));
        let version = version
            .parse()
            .map_err(|_| Failure::Usage(format!("the version in `{given}` is not a number")))?;
        Ok((name.into(), version))
    }
}

/// The method that `wanted` names: `method`, `Service.method` or `package.Service.method`. Where several services
/// have it, the one called `preferred` wins.
pub(super) fn find(
    pool: &DescriptorPool,
    wanted: &str,
    preferred: &str,
) -> Result<MethodDescriptor, Failure> {
    let is_meant = |method: &MethodDescriptor| {
        format!(".{}", method.full_name()).to_lowercase().ends_with(&format!(".{}", wanted.to_lowercase()))
    };
    let methods = pool.services().flat_map(|service| service.methods().collect::<Vec<_>>());
    let mut found: Vec<_> = methods.filter(is_meant).collect();
    if found.iter().any(|method| method.parent_service().full_name() == preferred) {
        found.retain(|method| method.parent_service().full_name() == preferred);
    }
    match &found[..] {
        [method] => Ok(method.clone()),
        [] => {
            Err(Failure::Usage(format!("the descriptor set has no method `{wanted}`: see `trunkline list`")))
        }
        _ => {
            let names = joined(found.iter().map(MethodDescriptor::full_name));
            Err(Failure::Usage(format!("`{wanted}` could be any of {names}")))
        }
    }
}
