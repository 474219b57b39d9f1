//! One call on a server, and the frames that answer it.

use rpc_proto::body::CodecError;
use rpc_proto::serve::{Exchange, Responder, Service};
use rpc_proto::wire::{
    Buffer, CallHeader, ClientId, Dialect, Failure, Framer, Metadata, ReplyTo, Response, Wire, Writer,
};
use rpc_proto::{CallContext, Context, ErrorKind, Outcome};

use super::route;

/// A call that has come. It borrows the inbox; to answer later, copy what you need and keep its
/// [`replier`](Self::replier).
#[derive(Debug)]
pub struct Call<'a, W> {
    /// All but the arguments.
    pub header: CallHeader<'a>,
    /// The arguments.
    pub body: &'a mut [u8],
    framer: Framer<W>,
}

impl<'a, W: Wire> Call<'a, W> {
    #[inline]
    pub(super) fn new(framer: Framer<W>, header: CallHeader<'a>, body: &'a mut [u8]) -> Self {
        Self { header, body, framer }
    }

    /// What writes the answer.
    #[inline]
    pub fn replier(&self) -> Replier<W> {
        Replier::new(self.framer, self.header.reply_to(), self.header.one_way)
    }

    /// Runs the call on `service`, or refuses it, and writes the answer to `out`. Streams are refused.
    #[inline]
    pub fn serve<S: Service>(self, service: &S, out: &mut impl Buffer) {
        let found = route([S::PROTOCOL], &self.header.target, |_, method| S::accepts(method, self.body));
        let exchange = &mut self.exchange(out);
        match found {
            Ok(found) if !found.info.kind.is_streaming() => service.call(found.method, exchange),
            Ok(_) => exchange.fail(Failure::not_run(ErrorKind::Unsupported, "")),
            Err(kind) => exchange.fail(Failure::not_run(kind, "")),
        }
    }

    /// The call as a service takes it, with its answer going to `out`.
    #[inline(always)]
    pub fn exchange<'b, B: Buffer>(self, out: &'b mut B) -> impl Exchange + use<'a, 'b, W, B> {
        InPlace {
            answer: Answer { replier: self.replier(), out },
            header: Header(self.header),
            body: self.body,
        }
    }
}

/// Writes the answer to one call. For a one-way call it writes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Replier<W> {
    framer: Framer<W>,
    to: ReplyTo,
    one_way: bool,
}

impl<W: Wire> Replier<W> {
    #[inline]
    pub(super) fn new(framer: Framer<W>, to: ReplyTo, one_way: bool) -> Self {
        Self { framer, to, one_way }
    }

    /// The call's wire.
    #[inline]
    pub fn wire(&self) -> W {
        self.framer.wire
    }

    #[cfg(feature = "alloc")]
    pub(super) fn max_frame(&self) -> u32 {
        self.framer.limit
    }

    /// Whether the caller wants no answer.
    #[inline]
    pub fn is_one_way(&self) -> bool {
        self.one_way
    }

    /// The call's ids.
    #[inline]
    pub fn to(&self) -> &ReplyTo {
        &self.to
    }

    /// A responder that writes the reply to `out`: call its `finish` or `fail`.
    #[inline]
    pub fn responder<B: Buffer>(self, out: &mut B) -> impl Responder + use<'_, W, B> {
        Answer { replier: self, out }
    }

    /// Writes the reply, or the error that ends a stream.
    #[inline]
    pub fn reply(
        &self,
        ended: Result<(), Failure<'_>>,
        state_id: Option<i64>,
        out: &mut impl Buffer,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        self.write(&Response::Reply { to: self.to, state_id, ended }, out, body)
    }

    /// Says that the stream has started, and has sent `count` items.
    pub fn open(&self, count: u64, out: &mut impl Buffer) -> Result<(), CodecError> {
        self.write(&Response::Open { id: self.to.id, count }, out, |_| Ok(()))
    }

    /// Lets the call's upload send until its items have cost `total`.
    pub fn grant(&self, total: u64, out: &mut impl Buffer) -> Result<(), CodecError> {
        self.write(&Response::Credit { id: self.to.id, total }, out, |_| Ok(()))
    }

    /// Says that no more of the call's upload will be read.
    pub fn stop_upload(&self, out: &mut impl Buffer) -> Result<(), CodecError> {
        self.write(&Response::Stop(self.to.id), out, |_| Ok(()))
    }

    #[inline]
    pub(super) fn write(
        &self,
        response: &Response<'_>,
        out: &mut impl Buffer,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        if self.one_way { Ok(()) } else { self.framer.write_response(response, &mut out.writer(), body) }
    }
}

struct Answer<'a, W, B> {
    replier: Replier<W>,
    out: &'a mut B,
}

impl<'a, W: Wire, B: Buffer> Responder for Answer<'a, W, B> {
    #[inline]
    fn wire(&self) -> impl Wire + use<'a, W, B> {
        self.replier.wire()
    }

    #[inline]
    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        self.replier.reply(ended, None, self.out, body)
    }
}

struct InPlace<'a, 'b, W, B> {
    header: Header<'a>,
    body: &'a mut [u8],
    answer: Answer<'b, W, B>,
}

impl<'a, 'b, W: Wire, B: Buffer> Responder for InPlace<'a, 'b, W, B> {
    #[inline]
    fn wire(&self) -> impl Wire + use<'a, 'b, W, B> {
        self.answer.replier.wire()
    }

    #[inline]
    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        self.answer.respond(ended, body)
    }

    #[inline(always)]
    fn fail(&mut self, failure: Failure<'_>) {
        let Answer { replier: Replier { framer, to, one_way }, out } = &mut self.answer;
        match framer.wire.dialect() {
            Dialect::Line if *one_way => {}
            Dialect::Line => fail_on_line(*framer, to.id, (failure.kind, failure.outcome), *out),
            _ => self.answer.fail(failure),
        }
    }
}

/// Takes no words and no part of the call but its id, so that firmware need keep neither.
fn fail_on_line<W: Wire>(
    framer: Framer<W>,
    id: u64,
    (kind, outcome): (ErrorKind, Outcome),
    out: &mut impl Buffer,
) {
    let (to, ended) = (ReplyTo { id, ..ReplyTo::default() }, Err(Failure::new(kind, outcome, "")));
    let _ =
        framer.write_response(&Response::Reply { to, state_id: None, ended }, &mut out.writer(), |_| Ok(()));
}

impl<W: Wire, B: Buffer> Exchange for InPlace<'_, '_, W, B> {
    #[inline]
    fn request(&mut self) -> (&mut [u8], &Context<'_>) {
        (self.body, &self.header)
    }
}

struct Header<'a>(CallHeader<'a>);

impl CallContext for Header<'_> {
    fn call_id(&self) -> u64 {
        self.0.id
    }

    fn client_id(&self) -> Option<ClientId> {
        self.0.client
    }

    fn retry_count(&self) -> u32 {
        self.0.retry
    }

    fn metadata(&self) -> Metadata<'_> {
        self.0.metadata
    }
}
