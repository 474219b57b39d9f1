//! Between our kinds of error and Java's classes and codes.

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
    let (class, code) = match failure.kind {
        _ if unknown => (OUTCOME_UNKNOWN, 1),
        Kind::Protocol => (RPC_SERVER, 13),
        Kind::BadRequest if fatal => (RPC_SERVER, 12),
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
    out.bytes_field(4, if unknown || failure.class.is_empty() { class } else { failure.class });
    out.message_field(5, |out| {
        let opening = match failure.kind {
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

pub(super) fn read_error<'a>(class: &'a str, message: &'a str, code: u64) -> Failure<'a> {
    let not_run = |kind| (kind, Outcome::NotRun);
    let (kind, outcome) = match (code, class) {
        (2, _) => not_run(Kind::UnknownMethod),
        (3, _) => not_run(Kind::UnknownProtocol),
        (6, _) => not_run(Kind::VersionMismatch),
        (4, RETRIABLE) => not_run(Kind::Busy),
        (4, RPC_SERVER) if message.starts_with(NO_SUCH_WRITABLE_PROTOCOL) => not_run(Kind::UnknownProtocol),
        // The RPC layer's own error, which does not say whether the handler was reached.
        (4, RPC_SERVER) => (Kind::Other, Outcome::Unknown),
        (4, ILLEGAL_ARGUMENT) => not_run(Kind::BadRequest),
        (5, _) => (Kind::BadReply, Outcome::Failed),
        (15, AUTHORIZATION) => not_run(Kind::Denied),
        (15, _) => not_run(Kind::Unauthenticated),
        (_, IO_EXCEPTION) if message.starts_with(NO_SUCH_WRITABLE_METHOD) => not_run(Kind::UnknownMethod),
        // A Java handler may throw this too, so it does not prove that nothing ran.
        (_, INVALID_PROTOBUF) => (Kind::BadRequest, Outcome::Failed),
        (_, UNEXPECTED) => (Kind::Panicked, Outcome::Failed),
        (_, OUTCOME_UNKNOWN) => (Kind::Other, Outcome::Unknown),
        _ => meaning_of(class),
    };
    // The default class is left out, so that a `RemoteError` arrives equal to the one that was sent.
    Failure { kind, outcome, class: if class == IO_EXCEPTION { "" } else { class }, message }
}

/// The outcome is that of the connection's other calls. A SASL failure can come after some have run.
pub(super) fn read_fatal<'a>(class: &'a str, message: &'a str, code: u64, in_sasl: bool) -> Failure<'a> {
    let kind = match (code, class) {
        (14, _) => Kind::WrongPeer,
        (15, AUTHORIZATION) => Kind::Denied,
        (15, _) => Kind::Unauthenticated,
        (_, RETRIABLE) => Kind::Busy,
        (_, STANDBY) => Kind::Standby,
        _ => Kind::Protocol,
    };
    let outcome = if matches!(code, 14 | 15) && !in_sasl { Outcome::NotRun } else { Outcome::Unknown };
    Failure { kind, outcome, class, message }
}
