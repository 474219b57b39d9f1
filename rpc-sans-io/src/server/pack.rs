//! Puts a stream's short items in shared frames, which cost both ends far less than a frame apiece.

use alloc::vec::Vec;
use core::task::{Context, Poll};

use rpc_proto::body::CodecError;
use rpc_proto::serve::{Responder, Source};
use rpc_proto::wire::{Buffer, Dialect, Failure, PACK_CREDIT, Response, Wire, Writer};

use super::Producer;
use super::stream::Sink;

/// A pack takes no more once it is this long, and no item longer than half of this.
const FULL: usize = PACK_CREDIT as usize / 8;

/// Polls a [`Producer`] so that its items share frames, if its client takes that.
#[derive(Debug)]
pub struct Packer {
    is_on: bool,
    /// Where the last frame starts, if it is a pack with room.
    open: Option<usize>,
}

impl Packer {
    /// For a producer that is new.
    pub fn new(producer: &Producer<impl Wire>) -> Self {
        let is_on = producer.half.may_pack()
            && producer.replier.wire().dialect() == Dialect::Native
            && producer.replier.max_frame() >= PACK_CREDIT / 4;
        Self { is_on, open: None }
    }

    /// Does what [`Producer::poll`] does, but may lengthen the last frame that it wrote. Between polls, `out`
    /// must be left alone or emptied.
    #[inline]
    pub fn poll(
        &mut self,
        producer: &mut Producer<impl Wire>,
        source: &mut impl Source,
        cx: &mut Context<'_>,
        out: &mut Vec<u8>,
    ) -> Poll<bool> {
        let polled = source.poll_item(cx, &mut Packing { packer: self, plain: Sink { producer, out } });
        producer.conclude(polled, out)
    }
}

struct Packing<'a, W> {
    packer: &'a mut Packer,
    plain: Sink<'a, W, Vec<u8>>,
}

impl<'a, W: Wire> Responder for Packing<'a, W> {
    #[inline]
    fn wire(&self) -> impl Wire + use<'a, W> {
        self.plain.producer.replier.wire()
    }

    #[inline]
    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        if ended.is_err() || !self.packer.is_on {
            return self.plain.respond(ended, body);
        }
        let Sink { producer, out } = &mut self.plain;
        let before = out.len();
        let open = self.packer.open.take().filter(|_| before > 0);
        if open.is_none() {
            producer.replier.write(
                &Response::Pack { id: producer.id(), index: producer.count() },
                *out,
                |_| Ok(()),
            )?;
        }
        let (frame, item) = (open.unwrap_or(before), out.len() + 4);
        out.extend_from_slice(&[0; 4]);
        body(&mut out.writer()).inspect_err(|_| out.truncate(before))?;
        let (len, frame_len) = (out.len() - item, out.len() - frame - 4);
        if len > FULL / 2 {
            // A stream of long items gains nothing from packs.
            self.packer.is_on = false;
            let item = out.split_off(item);
            out.truncate(before);
            return self.plain.respond(ended, |out| {
                out.put(&item);
                Ok(())
            });
        }
        out[item - 4..item].copy_from_slice(&(len as u32).to_le_bytes());
        out[frame..frame + 4].copy_from_slice(&(frame_len as u32).to_be_bytes());
        self.packer.open = (frame_len < FULL).then_some(frame);
        producer.half.note_item(len);
        Ok(())
    }
}
