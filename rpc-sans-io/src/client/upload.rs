//! The frames of an upload. Their caller counts the items, and keeps to the server's credit.

use rpc_proto::RpcError;
use rpc_proto::wire::{Buffer, Framer, Request, Wire, Writer};

use super::Client;
use crate::table::Storage;

impl<W: Wire, T: Copy, S: Storage> Client<W, T, S> {
    /// Sends items of the upload `id`, after `index` others. `pack` writes each behind its length, as a `u32le`.
    pub fn send_pack(
        &self,
        id: u64,
        index: u64,
        out: &mut impl Buffer,
        pack: impl FnOnce(&mut Writer<'_>),
    ) -> Result<(), RpcError> {
        let framer = Framer { limit: self.max_frame(), ..self.framer };
        Ok(framer.write_request(&Request::Pack { id, index }, &mut out.writer(), |out| {
            pack(out);
            Ok(())
        })?)
    }

    /// Says that the upload `id` is complete, with `count` items.
    pub fn end_upload(&self, id: u64, count: u64, out: &mut impl Buffer) -> Result<(), RpcError> {
        Ok(self.framer.write_request(&Request::End { id, count }, &mut out.writer(), |_| Ok(()))?)
    }
}
