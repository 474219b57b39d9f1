//! How a server and a generated service meet.
//!
//! A server holds each call as an [`Exchange`] and hands it to a [`Service`], which reads the arguments,
//! runs the handler and writes the answer back into it.

use core::future::Future;
use core::task::{self, Poll};

use crate::body::CodecError;
use crate::method::{Method, Protocol, Signature, UNKNOWN_METHOD};
use crate::remote::meaning_of;
use crate::wire::{Dialect, Failure, Wire, Writer};
use crate::{Context, ErrorKind, Outcome};

/// What blocking and async services have in common.
pub trait Described {
    /// The protocol that it serves.
    const PROTOCOL: &'static Protocol;
    /// Each method's types, if it is served on the native wire.
    const SIGNATURES: &'static [&'static Signature];

    /// Whether the Writable arguments in `body` are meant for `method`, and not for another of its name.
    fn accepts(method: usize, body: &mut [u8]) -> bool;

    /// Starts the stream of `method`.
    fn open<'s>(
        &'s self,
        method: usize,
        body: &mut [u8],
        context: &Context<'_>,
    ) -> Result<impl Source + Send + use<'s, Self>, Failure<'static>>;
}

/// A service whose handlers may block: `CalcService(handler)` for a trait `Calc`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a service with blocking handlers",
    note = "wrap the handler: `CalcService(handler)` for a trait `Calc`",
    note = "`AsyncCalcService(handler)` goes to `async_service`"
)]
pub trait Service: Described {
    /// Runs `method` and answers.
    fn call(&self, method: usize, exchange: &mut impl Exchange);
}

/// A service with async handlers: `AsyncCalcService(handler)` for a trait `Calc`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a service with async handlers",
    note = "wrap the handler: `AsyncCalcService(handler)` for a trait `Calc`",
    note = "`CalcService(handler)` goes to `service`"
)]
pub trait AsyncService: Described {
    /// Runs `method` and answers.
    fn call(&self, method: usize, exchange: &mut (impl Exchange + Send)) -> impl Future<Output = ()> + Send;
}

/// Where the answer to a call goes, or the items of a stream.
pub trait Responder {
    /// The wire of the call.
    fn wire(&self) -> impl Wire + use<Self>;

    /// Writes one frame, whole or not at all.
    fn respond(
        &mut self,
        ended: Result<(), Failure<'_>>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError>;

    /// Answers with a failure, leaving out its words if they do not fit.
    fn fail(&mut self, failure: Failure<'_>) {
        for failure in [failure, Failure { message: "", ..failure }] {
            if self.respond(Err(failure), |_| Ok(())).is_ok() {
                break;
            }
        }
    }

    /// Answers with what the handler of `M` returned.
    fn finish<M: Method>(&mut self, result: &Result<M::Ok, M::Err>) {
        let wire = self.wire();
        let written = match result {
            // A line has one server, so standby means nothing there and firmware links no class names.
            _ if wire.dialect() == Dialect::Line => {
                let failure = Failure::new(ErrorKind::Application, Outcome::Failed, "");
                self.respond(result.as_ref().map(drop).map_err(|_| failure), |out| match result {
                    Ok(value) => M::encode_ok(wire, value, out),
                    Err(error) => M::encode_err(error, out),
                })
            }
            Ok(value) => self.respond(Ok(()), |out| M::encode_ok(wire, value, out)),
            Err(error) => {
                let exception = M::to_exception(error);
                let java = exception.as_ref().map(|exception| {
                    let ((kind, outcome), (class, message)) =
                        (meaning_of(exception.class()), exception.parts());
                    Failure { kind, outcome, class, message }
                });
                match java.filter(|java| wire.dialect() == Dialect::Hadoop || java.outcome == Outcome::NotRun)
                {
                    Some(failure) => self.respond(Err(failure), |_| Ok(())),
                    None => {
                        let failure = Failure::new(ErrorKind::Application, Outcome::Failed, "");
                        self.respond(Err(failure), |out| M::encode_err(error, out))
                    }
                }
            }
        };
        if let Err(error) = written {
            self.fail(error.in_reply().terse(wire));
        }
    }
}

/// One call as a server holds it.
pub trait Exchange: Responder {
    /// The request's body, and the call's context.
    fn request(&mut self) -> (&mut [u8], &Context<'_>);

    /// Moves the duty to answer into a handle that may leave the thread. Not every server can.
    #[cfg(feature = "alloc")]
    fn defer<M: Method>(&mut self) -> Result<crate::Reply<M::Ok, M::Err>, Failure<'static>> {
        Err(Failure::not_run(ErrorKind::Unsupported, "this server cannot defer a reply"))
    }

    /// Opens the call's stream, and moves it into a handle that may leave the thread. Not every server can.
    #[cfg(feature = "alloc")]
    fn defer_stream<M: Method>(&mut self) -> Result<crate::Feed<M::Ok, M::Err>, Failure<'static>> {
        Err(Failure::not_run(ErrorKind::Unsupported, "this server cannot defer a stream"))
    }

    /// The arguments of `M`, and the call's context.
    fn args<M: Method>(&mut self) -> Result<(M::Args<'_>, &Context<'_>), Failure<'static>> {
        let wire = self.wire();
        let (body, context) = self.request();
        Ok((read_args::<M>(wire, body, context)?, context))
    }

    /// Answers a call of a method that the service cannot run this way.
    fn unknown(&mut self) {
        self.fail(UNKNOWN_METHOD);
    }
}

/// The server's side of a [`Reply`](crate::Reply).
#[cfg(feature = "alloc")]
pub trait Deferred: Responder + Send + 'static {
    /// Whether nobody waits for the answer any longer.
    fn is_cancelled(&self) -> bool;

    /// After the answer: whether its caller still waited for it.
    fn was_awaited(&self) -> bool;
}

/// The server's side of a [`Feed`](crate::Feed).
#[cfg(feature = "alloc")]
pub trait DeferredStream: Send + 'static {
    /// Whether the stream is over.
    fn is_cancelled(&self) -> bool;

    /// Whether an item need not wait: there is room for it, or the stream is over.
    fn is_ready(&mut self) -> bool;

    /// Waits until it [is ready](Self::is_ready).
    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<()>;

    /// Sends what one poll of `source` gives. Gives `false` if the stream was over.
    fn send(&mut self, source: &mut impl Source) -> bool;

    /// Ends the stream with a failure.
    fn fail(&mut self, failure: Failure<'_>);
}

/// The server's side of an [`Upload`](crate::Upload). Dropping it tells the caller to stop sending.
#[cfg(feature = "alloc")]
pub trait UploadSource: Send + 'static {
    /// One or more whole items, laid out for [`unpack`](crate::wire::unpack). Gives `None` only if the caller has ended the
    /// upload, and all its items have been given.
    fn poll_pack(
        &mut self,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<bytes::Bytes, crate::RpcError>>>;
}

/// Decodes the arguments of `M`, or gives the failure that refuses them.
#[inline(always)]
pub fn read_args<'a, M: Method>(
    wire: impl Wire,
    body: &'a mut [u8],
    _context: &Context<'_>,
) -> Result<M::Args<'a>, Failure<'static>> {
    #[cfg(feature = "alloc")]
    return within_budget(wire, _context, |budget| M::decode_args(budget, body));
    #[cfg(not(feature = "alloc"))]
    M::decode_args(wire, body).map_err(|error| error.in_request().terse(wire))
}

/// Runs `decode` within the server's limit for one call's arguments, and counts what it builds.
#[cfg(feature = "alloc")]
#[inline]
pub fn within_budget<W: Wire, T>(
    wire: W,
    context: &Context<'_>,
    decode: impl FnOnce(&crate::body::Budget<W>) -> Result<T, CodecError>,
) -> Result<T, Failure<'static>> {
    /// Smaller arguments are covered by the limit on the number of calls.
    const COUNTED_FROM: usize = 1024;

    let budget = crate::body::Budget::new(wire, context.decode_limit());
    let args = decode(&budget).map_err(|error| error.in_request().terse(wire))?;
    if budget.built() >= COUNTED_FROM && !context.hold_arguments(budget.built()) {
        return Err(Failure::not_run(
            ErrorKind::Busy,
            "the arguments of running calls fill the server's memory",
        ));
    }
    Ok(args)
}

/// The server's end of a stream.
pub trait Source {
    /// Writes the next item or an error to `sink`. Gives `false`, having written nothing, at the end.
    fn poll_item(&mut self, cx: &mut task::Context<'_>, sink: &mut impl Responder) -> Poll<bool>;

    /// The least and the most items that it has left, as an iterator gives them.
    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, None)
    }
}
