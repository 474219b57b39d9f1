//! Streams and one-way calls over real sockets, with blocking and async code on each side.

mod endings;
mod flow;
mod one_way;
mod rig;
