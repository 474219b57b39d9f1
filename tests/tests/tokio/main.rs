//! Servers and async clients inside tokio runtimes of both flavours, and outside any.

mod clients;
mod handlers;
mod serving;
mod worker;
