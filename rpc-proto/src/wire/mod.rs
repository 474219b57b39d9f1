//! Frames, and their layout on each wire. `docs/wire.md` specifies the native one.
//!
//! Both wires carry the same [`Request`]s and [`Response`]s, so the machines are written once. A
//! [`Framer`] turns them into bytes and back.

mod buffer;
pub mod fields;
mod frame;
mod framer;
pub mod hadoop;
mod inbox;
mod line;
mod metadata;
mod native;
mod window;

pub use buffer::{Buffer, Writer};
pub use frame::{
    CallHeader, ClientId, Failure, Hello, Once, PACK_CREDIT, ReplyTo, Request, Response, Target, Welcome,
    item_cost, pack_lengths, unpack,
};
pub use framer::{Frame, Framer, PREAMBLE_LEN};
pub use inbox::{Inbox, Input};
pub use metadata::Metadata;
#[cfg(feature = "alloc")]
pub use metadata::MetadataBuf;
pub use window::{Extensions, Window};

/// The longest frame by default, as in Hadoop.
pub const MAX_FRAME: u32 = 128 << 20;

/// A wire. With [`Native`], [`Line`] or [`Hadoop`] the choice is a constant, and the other wires' code is
/// not linked. With [`Dialect`] it is made at run time.
pub trait Wire: Copy + Send + Sync + 'static {
    /// Which wire this is.
    fn dialect(self) -> Dialect;
}

/// A wire chosen at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// See [`Native`].
    #[default]
    Native,
    /// See [`Line`].
    Line,
    /// See [`Hadoop`].
    Hadoop,
}

impl Wire for Dialect {
    #[inline(always)]
    fn dialect(self) -> Dialect {
        self
    }
}

macro_rules! wires {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl Wire for $name {
            #[inline(always)]
            fn dialect(self) -> Dialect {
                Dialect::$name
            }
        }
    )*};
}

wires! {
    /// The native wire on a reliable stream.
    Native
    /// The native wire on a serial line, which may damage bytes and whose ends may restart.
    Line
    /// Hadoop IPC, version 9.
    Hadoop
}
