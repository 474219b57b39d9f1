//! Compiles and runs the Rust blocks of the README and the manual.
#![cfg(doctest)]

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/client.md")]
struct Client;

#[doc = include_str!("../../docs/cluster.md")]
struct Cluster;

#[doc = include_str!("../../docs/embedding.md")]
struct Embedding;

#[doc = include_str!("../../docs/hadoop.md")]
struct Hadoop;

#[doc = include_str!("../../docs/proxy.md")]
struct Proxy;

#[doc = include_str!("../../docs/server.md")]
struct Server;

#[doc = include_str!("../../docs/services.md")]
struct Services;

#[doc = include_str!("../../docs/tokio.md")]
struct Tokio;

#[doc = include_str!("../../docs/streams.md")]
struct Streams;

#[doc = include_str!("../../docs/callbacks.md")]
struct Callbacks;

#[doc = include_str!("../../docs/wire.md")]
struct Wire;

#[doc = include_str!("../../docs/security.md")]
struct Security;

#[doc = include_str!("../../docs/cli.md")]
struct Cli;
