//! Trunkline as a Hadoop peer. The tests that are ignored run from `.ci/parts/hadoop`.

mod captures;
mod closing;
mod cluster;
mod commands;
mod context;
mod deferred;
#[allow(dead_code)]
#[path = "../security/environment.rs"]
mod environment;
mod examples;
mod forwarding;
mod frames;
mod given_ids;
mod java;
mod mock_namenode;
#[path = "../../../examples/hadoop/protocol.rs"]
mod namenode;
mod nameservices;
mod observer_reads;
mod observers;
mod openings;
mod other_peers;
mod outcomes;
mod protocols;
mod proxy;
mod site;
mod site_files;
mod support;
mod types;
mod users;
mod versions;
