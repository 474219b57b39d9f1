//! Which method a call is for.

use rpc_proto::ErrorKind;
use rpc_proto::method::{MethodInfo, Protocol};
use rpc_proto::wire::Target;

/// A method that was found.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// The protocol's place among those searched.
    pub service: usize,
    /// The method's place in its protocol.
    pub method: usize,
    /// The method.
    pub info: &'static MethodInfo,
}

/// Finds the method that `target` names. The error says how near the nearest one came: an unknown
/// protocol, another version, an unknown method, or changed types.
///
/// `accepts` is given the places of a service and a method, and tells Java's overloads apart.
#[inline]
pub fn route(
    protocols: impl IntoIterator<Item = &'static Protocol>,
    target: &Target<'_>,
    mut accepts: impl FnMut(usize, usize) -> bool,
) -> Result<Route, ErrorKind> {
    const MISSES: [ErrorKind; 4] = [
        ErrorKind::UnknownProtocol,
        ErrorKind::VersionMismatch,
        ErrorKind::UnknownMethod,
        ErrorKind::ChangedTypes,
    ];
    let mut nearest = 0;
    for (service, protocol) in protocols.into_iter().enumerate() {
        for (method, &info) in protocol.methods.iter().enumerate() {
            let matched = match (*target, &info.key, &info.java) {
                (Target::Key(wanted), Some(key), _) => match () {
                    _ if wanted.protocol != key.protocol => 0,
                    _ if wanted.version != key.version => 1,
                    _ if wanted.method != key.method => 2,
                    _ => 3 + usize::from(wanted.shape == key.shape),
                },
                (Target::Named { engine, protocol: name, version, method: wanted, .. }, _, Some(java)) => {
                    match () {
                        _ if method == 0 && (engine != java.engine || name != protocol.name) => 0,
                        _ if version != protocol.version => 1,
                        _ if wanted != java.name || !accepts(service, method) => 2,
                        _ => 4,
                    }
                }
                _ => 0,
            };
            if matched == MISSES.len() {
                return Ok(Route { service, method, info });
            }
            nearest = nearest.max(matched);
            if matched < 2 {
                break;
            }
        }
    }
    Err(MISSES[nearest % MISSES.len()])
}
