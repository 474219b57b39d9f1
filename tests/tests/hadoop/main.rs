//! Trunkline as a Hadoop peer. The tests that are ignored run from `.ci/parts/hadoop`.

mod captures;
mod context;
mod deferred;
mod examples;
mod forwarding;
mod frames;
mod java;
#[path = "../../../examples/hadoop/protocol.rs"]
mod namenode;
mod observers;
mod openings;
mod outcomes;
mod support;
mod types;
mod users;
mod versions;
