//! What can fail between the clients and servers of two releases.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::Schema;
use super::plan::{Plan, Severity};

/// Which release calls which.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// A client of the old release calls a server of the new one.
    OldClient,
    /// A client of the new release calls a server of the old one.
    NewClient,
}

/// A difference that makes some or all calls of a method fail.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The calls that it affects.
    pub direction: Direction,
    /// The method, as `Protocol.method@version`.
    pub method: String,
    /// Whether a call can fail that uses only what the old release has. Otherwise only a call that uses something
    /// new fails, such as a new method, variant or argument.
    pub is_breaking: bool,
    /// When a call fails, and why.
    pub cause: String,
}

impl Schema {
    /// The differences from this release to `new` that can make a call fail, by the plans that calls would follow.
    pub fn changes_to(&self, new: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        compare(Direction::OldClient, self, new, &mut changes);
        compare(Direction::NewClient, new, self, &mut changes);
        changes
    }
}

fn compare(direction: Direction, client: &Schema, server: &Schema, changes: &mut Vec<Change>) {
    let is_old_client = direction == Direction::OldClient;
    for protocol in client.protocols.iter().filter(|protocol| !protocol.is_builtin()) {
        for calling in &protocol.methods {
            let mut note = |is_breaking, cause| {
                let method = format!("{}.{}@{}", protocol.name, calling.name, protocol.version);
                changes.push(Change { direction, method, is_breaking, cause });
            };
            match server.method(&protocol.name, protocol.version, &calling.name) {
                None => note(is_old_client, "the server does not have it".into()),
                Some(served) if served.key == calling.key => {}
                Some(served) => {
                    for finding in Plan::survey(client, calling, server, served).1 {
                        let is_old_value = finding.is_in_request == is_old_client;
                        match finding.severity {
                            Severity::Sometimes => {
                                note(is_old_value, format!("a call fails if {}", finding.text))
                            }
                            Severity::Always | Severity::Incompatible => note(true, finding.text),
                        }
                    }
                }
            }
        }
    }
}
