//! The server's sockets: the listener, the readers, and what each connection shares with the handlers.

mod connection;
mod ending;
mod frames;
mod listener;
mod mailbox;
mod output;
mod peer;
mod reader;

pub(super) use connection::{Clearance, Connection};
pub(super) use listener::{Bound, Listener};
pub(super) use mailbox::Mailbox;
pub(super) use peer::TIME_SLICE;
pub(super) use reader::Reader;
