//! Streams and one-way calls over real sockets, with blocking and async code on each side.
#![allow(clippy::result_large_err, reason = "errors are what these tests look at")]

mod endings;
mod flow;
mod one_way;
mod rig;
