//! Between our kinds of error and Java's classes and codes.
//!
//! Hadoop's wire has no field for whether a call ran. An error reads as "not run" only if the RPC layer
//! raised it before the handler, or if the handler said so by a standby or retriable exception.

use crate::method::Engine;
use crate::remote::{IO_EXCEPTION, RETRIABLE, STANDBY, meaning_of};
use crate::wire::{Failure, Writer};
use crate::{ErrorKind as Kind, Outcome};

const RPC_SERVER: &str = "org.apache.hadoop.ipc.RpcServerException";
pub(super) const VERSION_MISMATCH: &str = "org.apache.hadoop.ipc.RPC$VersionMismatch";
const NO_SUCH_METHOD: &str = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
const NO_SUCH_PROTOCOL: &str = "org.apache.hadoop.ipc.RpcNoSuchProtocolException";
const INVALID_PROTOBUF: &str = "org.apache.hadoop.thirdparty.protobuf.InvalidProtocolBufferException";
const ACCESS_CONTROL: &str = "org.apache.hadoop.security.AccessControlException";
const AUTHORIZATION: &str = "org.apache.hadoop.security.authorize.AuthorizationException";
const UNEXPECTED: &str = "org.apache.hadoop.ipc.UnexpectedServerException";
const ILLEGAL_ARGUMENT: &str = "org.apache.hadoop.HadoopIllegalArgumentException";
/// Java has no class for a call that a proxy passed on and then lost sight of.
const OUTCOME_UNKNOWN: &str = "trunkline.OutcomeUnknownException";
/// How the Writable engine starts the message for an unknown method; its class is a plain IOException.
const NO_SUCH_WRITABLE_METHOD: &str = "java.lang.NoSuchMethodException: ";
/// And that for an unknown protocol, whose class and code other refusals share.
const NO_SUCH_WRITABLE_PROTOCOL: &str = "Unknown protocol: ";

/// Writes the class, message and code of a response header.
pub(super) fn write(failure: &Failure<'_>, engine: Option<Engine>, fatal: bool, out: &mut Writer<'_>) {
    let writable = engine == Some(Engine::Writable);
    // Whatever its cause, a call that may have run must not get a class that invites another try.
    let unknown = !fatal && failure.outcome == Outcome::Unknown;
    let may_have_run = failure.outcome != Outcome::NotRun;
    let (class, code) = match failure.kind {
        _ if unknown => (OUTCOME_UNKNOWN, 1),
        Kind::Protocol => (RPC_SERVER, 13),
        Kind::BadRequest if fatal => (RPC_SERVER, 12),
        // The next three codes would tell the client that none of the connection's calls has run.
        Kind::WrongPeer | Kind::Unauthenticated | Kind::Denied if fatal && may_have_run => (RPC_SERVER, 10),
        Kind::WrongPeer => (VERSION_MISMATCH, 14),
        Kind::Unauthenticated => (ACCESS_CONTROL, 15),
        Kind::Denied => (AUTHORIZATION, 15),
        Kind::Busy => (RETRIABLE, 4),
        _ if fatal => (RPC_SERVER, 10),
        Kind::UnknownProtocol if writable => (RPC_SERVER, 4),
        Kind::UnknownProtocol => (NO_SUCH_PROTOCOL, 3),
        Kind::VersionMismatch => (VERSION_MISMATCH, 6),
        Kind::UnknownMethod if writable => (IO_EXCEPTION, 1),
        Kind::UnknownMethod => (NO_SUCH_METHOD, 2),
        Kind::BadRequest if writable => (ILLEGAL_ARGUMENT, 4),
        Kind::BadRequest => (INVALID_PROTOBUF, 1),
        Kind::BadReply | Kind::TooLarge if failure.outcome == Outcome::Failed => (IO_EXCEPTION, 5),
        Kind::Panicked => (UNEXPECTED, 1),
        Kind::Standby | Kind::Closing | Kind::Unreachable => (STANDBY, 1),
        Kind::Retriable => (RETRIABLE, 1),
        _ if failure.outcome == Outcome::NotRun => (RPC_SERVER, 4),
        _ => (IO_EXCEPTION, 1),
    };
    let class = if unknown || failure.class.is_empty() { class } else { failure.class };
    if may_have_run && !fatal && read_error(class, failure.message, code).outcome == Outcome::NotRun {
        return write_wrapped(class, failure.message, out);
    }
    out.bytes_field(4, class);
    out.message_field(5, |out| {
        let opening = match failure.kind {
            _ if may_have_run => "",
            Kind::UnknownMethod if writable => NO_SUCH_WRITABLE_METHOD,
            Kind::UnknownProtocol if writable => NO_SUCH_WRITABLE_PROTOCOL,
            _ => "",
        };
        if !failure.message.starts_with(opening) {
            out.put(opening.as_bytes());
        }
        out.put(failure.message.as_bytes());
    });
    out.number_field(6, code);
}

/// Writes the error of a call that ran, but that looks like a refusal, as the cause of a plain IOException.
fn write_wrapped(class: &str, message: &str, out: &mut Writer<'_>) {
    out.bytes_field(4, IO_EXCEPTION);
    out.message_field(5, |out| [class, ": ", message].iter().for_each(|part| out.put(part.as_bytes())));
    out.number_field(6, 1);
}

pub(super) fn read_error<'a>(class: &'a str, message: &'a str, code: u64) -> Failure<'a> {
    let not_run = |kind| (kind, Outcome::NotRun);
    // A Java handler can throw what the engine throws for a call that it cannot dispatch, code and all.
    let undispatched = |kind| match is_from_engine(message) {
        true => not_run(kind),
        false => (Kind::Application, Outcome::Failed),
    };
    let (kind, outcome) = match (code, class) {
        (2, _) => undispatched(Kind::UnknownMethod),
        (3, _) => undispatched(Kind::UnknownProtocol),
        (6, _) => undispatched(Kind::VersionMismatch),
        (4, RETRIABLE) => not_run(Kind::Busy),
        (4, RPC_SERVER) if message.starts_with(NO_SUCH_WRITABLE_PROTOCOL) => {
            undispatched(Kind::UnknownProtocol)
        }
        // The RPC layer's own error, which does not say whether the handler was reached.
        (4, RPC_SERVER) => (Kind::Other, Outcome::Unknown),
        (4, ILLEGAL_ARGUMENT) => not_run(Kind::BadRequest),
        (5, _) => (Kind::BadReply, Outcome::Failed),
        (15, AUTHORIZATION) => not_run(Kind::Denied),
        (15, _) => not_run(Kind::Unauthenticated),
        (_, IO_EXCEPTION) if message.starts_with(NO_SUCH_WRITABLE_METHOD) => {
            undispatched(Kind::UnknownMethod)
        }
        // A Java handler may throw this too, so it does not prove that nothing ran.
        (_, INVALID_PROTOBUF) => (Kind::BadRequest, Outcome::Failed),
        (_, UNEXPECTED) => (Kind::Panicked, Outcome::Failed),
        (_, OUTCOME_UNKNOWN) => (Kind::Other, Outcome::Unknown),
        _ => meaning_of(class),
    };
    // The default class is left out, so that a `RemoteError` arrives equal to the one that was sent.
    Failure { kind, outcome, class: if class == IO_EXCEPTION { "" } else { class }, message }
}

/// Whether the stack trace in `message` shows that the engine threw the exception, with no handler on the
/// stack. Trunkline's refusals have no trace, and [`write`] lets nothing else look like them.
fn is_from_engine(message: &str) -> bool {
    let mut frames = message.lines().filter_map(|line| line.strip_prefix("\tat ")).peekable();
    if frames.peek().is_none() {
        return true;
    }
    let is_dispatch = |frame: &str| frame.contains(".RPC$Server.call(");
    let is_engine = |frame: &str| frame.contains("RpcEngine") || frame.contains("java.lang.Class.getMethod(");
    // A second dispatch means that a handler has passed on another server's refusal, with its trace.
    frames.find(|frame| !is_engine(frame)).is_some_and(is_dispatch) && !frames.any(is_dispatch)
}

/// The outcome is that of the connection's other calls. A refusal of the connection itself comes before any
/// has run, unless it `may_be_late`, as a SASL failure or a handler's FATAL may be.
pub(super) fn read_fatal<'a>(class: &'a str, message: &'a str, code: u64, may_be_late: bool) -> Failure<'a> {
    let kind = match (code, class) {
        (14, _) => Kind::WrongPeer,
        (15, AUTHORIZATION) => Kind::Denied,
        (15, _) => Kind::Unauthenticated,
        (_, RETRIABLE) => Kind::Busy,
        (_, STANDBY) => Kind::Standby,
        // Java's code for a reply that the server has aborted.
        (4, _) => Kind::Other,
        _ => Kind::Protocol,
    };
    let outcome = if matches!(code, 14 | 15) && !may_be_late { Outcome::NotRun } else { Outcome::Unknown };
    Failure { kind, outcome, class, message }
}
