//! The server's counts for one stream: how many items it has sent, and how much credit is left.

use core::task::{Context, Poll};

use rpc_proto::body::CodecError;
use rpc_proto::serve::{Responder, Source};
use rpc_proto::wire::{Buffer, Failure, Response, Wire, Writer};

use super::Replier;
use crate::stream::SendHalf;

/// Turns what a [`Source`] yields into a stream's frames, within the client's credit.
#[derive(Debug)]
pub struct Producer<W> {
    pub(super) replier: Replier<W>,
    pub(super) half: SendHalf,
    ended: bool,
}

impl<W: Wire> Producer<W> {
    /// A stream with the first `credit` of its call's header. Call [`open`](Self::open) next.
    pub fn new(replier: Replier<W>, credit: u32) -> Self {
        Self { replier, half: SendHalf::new(credit), ended: false }
    }

    /// The id of the stream's call.
    pub fn id(&self) -> u64 {
        self.replier.to().id
    }

    /// Tells the client that the stream is open. On a line it also answers each credit.
    pub fn open(&self, out: &mut impl Buffer) -> Result<(), CodecError> {
        self.replier.open(self.count(), out)
    }

    /// Takes the `total` of a credit frame.
    pub fn grant(&mut self, total: u64) {
        self.half.grant(total);
    }

    /// Whether an item may be sent. The last one may overdraw the credit, so no item is too long for it.
    #[inline]
    pub fn has_credit(&self) -> bool {
        self.half.has_credit()
    }

    /// Writes the source's next item, its error or its end. Gives whether the stream goes on. Call it only
    /// while there [is credit](Self::has_credit), and with room in `out` for the longest item.
    #[inline]
    pub fn poll(
        &mut self,
        source: &mut impl Source,
        cx: &mut Context<'_>,
        out: &mut impl Buffer,
    ) -> Poll<bool> {
        let polled = source.poll_item(cx, &mut Sink { producer: self, out });
        self.conclude(polled, out)
    }

    /// Writes the end, if the source has not yielded.
    #[inline]
    pub(super) fn conclude(&mut self, polled: Poll<bool>, out: &mut impl Buffer) -> Poll<bool> {
        polled.map(|yielded| {
            if !yielded {
                // If this does not fit, a client on a line learns of the end from its next credit.
                let _ = self.replier.write(
                    &Response::End { id: self.id(), count: self.count() },
                    out,
                    |_| Ok(()),
                );
            }
            yielded && !self.ended
        })
    }

    /// How many items it has written.
    #[inline]
    pub fn count(&self) -> u64 {
        self.half.count()
    }

    /// Whether the stream ended with an error.
    pub fn has_failed(&self) -> bool {
        self.ended
    }
}

pub(super) struct Sink<'a, W, B> {
    pub(super) producer: &'a mut Producer<W>,
    pub(super) out: &'a mut B,
}

impl<'a, W: Wire, B: Buffer> Responder for Sink<'a, W, B> {
    #[inline]
    fn wire(&self) -> impl Wire + use<'a, W, B> {
        self.producer.replier.wire()
    }

    #[inline]
    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        let producer = &mut *self.producer;
        if let Err(mut failure) = ended {
            producer.ended = true;
            // After an item, a standby or retriable error must not invite the client to start again.
            if producer.count() > 0 {
                failure.outcome = rpc_proto::Outcome::Failed;
            }
            return producer.replier.reply(Err(failure), None, self.out, body);
        }
        let mut len = 0;
        producer.replier.write(
            &Response::Item { id: producer.id(), index: producer.count() },
            self.out,
            |out| {
                let start = out.position();
                body(out).map(|()| len = out.position() - start)
            },
        )?;
        producer.half.note_item(len);
        Ok(())
    }
}
