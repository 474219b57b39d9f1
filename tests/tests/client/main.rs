//! The blocking and the async client over real sockets, on both wires.

#[macro_use]
mod clients;

#[cfg(unix)]
mod balance;
mod calls;
mod concurrency;
mod connecting;
mod deadlines;
mod lab;
#[cfg(target_os = "linux")]
mod processes;
mod relay;
mod retries;
mod streams;
