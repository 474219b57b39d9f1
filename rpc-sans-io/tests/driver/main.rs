//! The driver's client and server on a simulated serial line, with a clock that moves only while they wait.
#![allow(clippy::result_large_err, reason = "with no allocator an error holds its text in place")]

mod calls;
mod cancel_safety;
mod device;
mod line;
mod noise;
mod order;
mod streams;
