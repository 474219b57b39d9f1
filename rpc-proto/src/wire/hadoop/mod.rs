//! Headers of Hadoop IPC version 9.

mod exception;
mod opening;

pub use opening::{AUTH_SASL, Opening, SASL_SUCCESS, write_sasl_request, write_sasl_response};

use super::fields::{Cursor, Fields, Value, unzigzag, zigzag};
use super::metadata::RETRY;
use super::{CallHeader, Failure, Hello, Metadata, ReplyTo, Request, Response, Target, Writer};
use crate::body::CodecError;
use crate::method::Engine;
use crate::writable::write_string;
use crate::{ErrorKind, Outcome};

/// What a client with no credentials opens with: the magic, the version, a service class, and no SASL.
pub const PREAMBLE: [u8; 7] = *b"hrpc\x09\0\0";
/// The highest id of a call. Negative ids have other meanings.
pub const MAX_CALL_ID: u64 = i32::MAX as u64;

/// What a FATAL repeats of the connection context that it refuses.
pub const CONTEXT_FRAME: ReplyTo =
    ReplyTo { id: CONTEXT as u32 as u64, client: None, retry: NO_RETRY, engine: None };

const VERSION: u8 = PREAMBLE[4];
const NO_CALL: i32 = -1;
const CONTEXT: i32 = -3;
const PING: i32 = -4;
const SASL: i32 = -33;
const INVOCATION_VERSION: i64 = 2;
/// The retry count of a frame that is no call.
const NO_RETRY: u32 = -1i32 as u32;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Success,
    Error,
    Fatal,
}

/// RpcRequestHeaderProto.
#[derive(Default)]
struct RequestHeader<'a> {
    kind: Option<u64>,
    operation: Option<u64>,
    id: Option<i32>,
    client: Option<&'a [u8]>,
    retry: Option<i32>,
    /// From the first field that is none of the above.
    rest: &'a [u8],
}

impl<'a> RequestHeader<'a> {
    #[inline]
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut header = Self::default();
        let (mut fields, mut rest) = (Fields::new(bytes), bytes);
        while let Some(field) = fields.next() {
            match field? {
                (1, Value::Number(kind)) => header.kind = Some(kind),
                (2, Value::Number(operation)) => header.operation = Some(operation),
                (3, Value::Number(id)) => header.id = Some(unzigzag(id)),
                (4, Value::Bytes(client)) => header.client = Some(client),
                (RETRY, Value::Number(retry)) => header.retry = Some(unzigzag(retry)),
                _ if header.rest.is_empty() => header.rest = rest,
                _ => {}
            }
            rest = fields.rest();
        }
        Some(header)
    }
}

pub(super) fn read_request<'a>(cursor: &mut Cursor<'a>) -> Result<Request<'a>, Response<'static>> {
    let header = cursor.delimited().and_then(RequestHeader::read);
    let Some(header @ RequestHeader { id: Some(id), client: Some(client), .. }) = header else {
        return Err(Response::Fatal {
            to: None,
            failure: Failure::garbage("the RPC request header cannot be parsed"),
        });
    };
    let client = client.try_into().ok();
    let to = Some(ReplyTo {
        id: (id as u32).into(),
        retry: header.retry.map_or(NO_RETRY, |n| n as u32),
        ..ReplyTo::default()
    });
    let unreadable = |message| Response::Fatal { to, failure: Failure::garbage(message) };
    let invalid = |message| Response::Fatal {
        to,
        failure: Failure { kind: ErrorKind::BadRequest, ..Failure::garbage(message) },
    };
    if header.operation != Some(0) {
        return Err(invalid("the RPC request header's rpcOp is absent or not RPC_FINAL_PACKET"));
    }
    let target = match (id, header.kind) {
        (_, None) => return Err(invalid("the RPC request header has no rpcKind")),
        (PING, _) => return Ok(Request::Ping(client.unwrap_or_default())),
        (SASL, _) => return Ok(Request::Sasl),
        (CONTEXT, _) => {
            let hello = read_context(cursor).ok_or(unreadable("the connection context cannot be parsed"))?;
            return Ok(Request::Hello(Hello { client: client.unwrap_or_default(), ..hello }));
        }
        (..0, _) => return Err(invalid("unknown out-of-band call id")),
        (_, Some(1)) => read_invocation(cursor),
        (_, Some(2)) => read_method(cursor),
        _ => return Err(invalid("unknown rpcKind")),
    };
    let target = target.ok_or(unreadable("the call's protocol and method cannot be read"))?;
    let retry = header.retry.map_or(0, |retry| retry.max(0) as u32);
    Ok(Request::Call(CallHeader {
        client,
        retry,
        metadata: Metadata(header.rest),
        ..CallHeader::new(id as u64, target)
    }))
}

/// Our own field of the connection context, for [`Hello::requires_user`]. Java skips it.
const REQUIRES_USER: u32 = 100;

/// IpcConnectionContextProto.
fn read_context<'a>(cursor: &mut Cursor<'a>) -> Option<Hello<'a>> {
    let text =
        |fields: &Fields<'a>, number| fields.clone().bytes(number).map(str::from_utf8).transpose().ok();
    let context = Fields::new(cursor.delimited()?);
    let user = Fields::new(context.clone().bytes(2).unwrap_or_default());
    context.clone().chain(user.clone()).try_for_each(|field| field.map(drop))?;
    Some(Hello {
        user: text(&user, 1)?,
        real_user: text(&user, 2)?,
        requires_user: context.clone().number(REQUIRES_USER).is_some_and(|flag| flag != 0),
        protocol: text(&context, 3)?,
        ..Hello::default()
    })
}

/// The Writable engine's Invocation, up to the count of its arguments.
fn read_invocation<'a>(cursor: &mut Cursor<'a>) -> Option<Target<'a>> {
    let name = |cursor: &mut Cursor<'a>| {
        let len = u16::from_be_bytes(cursor.array()?);
        str::from_utf8(cursor.take(len.into())?).ok()
    };
    let known = i64::from_be_bytes(cursor.array()?) == INVOCATION_VERSION;
    let (protocol, method) = (name(cursor)?, name(cursor)?);
    Some(Target::Named {
        engine: Engine::Writable,
        // Java refuses another Invocation version with the class and code of an unknown protocol.
        protocol: if known { protocol } else { "(an Invocation whose rpcVersion is not 2)" },
        method,
        version: u64::from_be_bytes(cursor.array()?),
        methods_hash: i32::from_be_bytes(cursor.array()?),
    })
}

/// The protobuf engine's RequestHeaderProto.
#[inline]
fn read_method<'a>(cursor: &mut Cursor<'a>) -> Option<Target<'a>> {
    let (mut method, mut protocol, mut version) = (None, None, None);
    for field in Fields::new(cursor.delimited()?) {
        match field? {
            (1, Value::Bytes(name)) => method = str::from_utf8(name).ok(),
            (2, Value::Bytes(name)) => protocol = str::from_utf8(name).ok(),
            (3, Value::Number(number)) => version = Some(number),
            _ => {}
        }
    }
    Some(Target::Named {
        engine: Engine::Protobuf,
        protocol: protocol?,
        version: version?,
        method: method?,
        methods_hash: 0,
    })
}

#[inline]
fn write_request_header(
    engine: Engine,
    id: i32,
    client: &[u8],
    retry: u32,
    rest: &[u8],
    out: &mut Writer<'_>,
) {
    out.message(|out| {
        out.number_field(1, engine as u64);
        out.number_field(2, 0);
        out.number_field(3, zigzag(id));
        out.bytes_field(4, client);
        out.number_field(RETRY, zigzag(retry as i32));
        out.put(rest);
    });
}

/// Gives whether the wire has such a frame.
pub(super) fn write_request(request: &Request<'_>, out: &mut Writer<'_>) -> Result<bool, CodecError> {
    match request {
        Request::Call(call) => write_call(call, out)?,
        Request::Ping(client) => write_request_header(Engine::Protobuf, PING, client, NO_RETRY, &[], out),
        Request::Hello(hello) => {
            write_request_header(Engine::Protobuf, CONTEXT, &hello.client, NO_RETRY, &[], out);
            let optional = |out: &mut Writer<'_>, number, text: Option<&str>| {
                text.map_or((), |t| out.bytes_field(number, t))
            };
            out.message(|out| {
                out.message_field(2, |out| {
                    optional(out, 1, hello.user);
                    optional(out, 2, hello.real_user);
                });
                optional(out, 3, hello.protocol);
                if hello.requires_user {
                    out.number_field(REQUIRES_USER, 1);
                }
            });
        }
        Request::Cancel(_)
        | Request::Credit { .. }
        | Request::Pack { .. }
        | Request::End { .. }
        | Request::Heartbeat(_)
        | Request::Sasl
        | Request::Unknown => return Ok(false),
    }
    Ok(true)
}

fn write_call(call: &CallHeader<'_>, out: &mut Writer<'_>) -> Result<(), CodecError> {
    let Target::Named { engine, protocol, version, method, methods_hash } = call.target else {
        return Err(CodecError::WireNotDeclared);
    };
    let id = call.id.try_into().map_err(|_| CodecError::Invalid("a Hadoop call id has 31 bits"))?;
    let client = call.client.as_ref().map_or(&[][..], |client| client);
    write_request_header(engine, id, client, call.retry, call.metadata.0, out);
    match engine {
        Engine::Protobuf => out.message(|out| {
            out.bytes_field(1, method);
            out.bytes_field(2, protocol);
            out.number_field(3, version);
        }),
        Engine::Writable => {
            out.put(&INVOCATION_VERSION.to_be_bytes());
            write_string(protocol, out)?;
            write_string(method, out)?;
            out.put(&version.to_be_bytes());
            out.put(&methods_hash.to_be_bytes());
        }
    }
    Ok(())
}

/// RpcResponseHeaderProto.
pub(super) fn read_response<'a>(cursor: &mut Cursor<'a>) -> Option<Response<'a>> {
    // Java replaces what it cannot encode, so its text is UTF-8; keep the valid start of any other.
    let text = |bytes: &'a [u8]| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let (mut id, mut status, mut state_id) = (None, None, None);
    let (mut class, mut message, mut code) = ("", "", 0);
    let mut to = ReplyTo::default();
    for field in Fields::new(cursor.delimited()?) {
        match field? {
            (1, Value::Number(number)) => id = Some(number as u32),
            (2, Value::Number(number)) => status = Some(number),
            (4, Value::Bytes(bytes)) => class = text(bytes),
            (5, Value::Bytes(bytes)) => message = text(bytes),
            (6, Value::Number(number)) => code = number,
            (7, Value::Bytes(bytes)) => to.client = bytes.try_into().ok(),
            (8, Value::Number(number)) => to.retry = unzigzag(number) as u32,
            (9, Value::Number(number)) => state_id = Some(number as i64),
            _ => {}
        }
    }
    to.id = id?.into();
    Some(match status? {
        0 => Response::Reply { to, state_id, ended: Ok(()) },
        1 => Response::Reply { to, state_id, ended: Err(exception::read_error(class, message, code)) },
        2 => Response::Fatal {
            // A named call counts as not run. Java's reader refuses a call without its client id, whereas a
            // FATAL with one comes from a handler, as by `abortResponse` after the call has run.
            to: (to.id <= MAX_CALL_ID && to.client.is_none()).then_some(to),
            failure: exception::read_fatal(class, message, code, to.id as i32 == SASL || to.client.is_some()),
        },
        _ => return None,
    })
}

/// Whether a call's failure goes out as a FATAL, after which the connection must close. Java answers so to a
/// request that it cannot deserialize.
pub fn is_fatal(failure: &Failure<'_>) -> bool {
    failure.kind == ErrorKind::Protocol && failure.outcome == Outcome::NotRun
}

/// Gives whether the wire has such a frame.
pub(super) fn write_response(response: &Response<'_>, out: &mut Writer<'_>) -> bool {
    let no_call = ReplyTo { id: (NO_CALL as u32).into(), retry: NO_RETRY, ..ReplyTo::default() };
    let (to, status, failure, state_id) = match *response {
        Response::Reply { to, state_id, ended: Ok(()) } => (to, Status::Success, None, state_id),
        Response::Reply { to, ended: Err(failure), .. } if is_fatal(&failure) => {
            (ReplyTo { client: None, ..to }, Status::Fatal, Some(failure), None)
        }
        Response::Reply { to, state_id, ended: Err(failure) } => (to, Status::Error, Some(failure), state_id),
        // Java closes without a word in these cases, and its clients reconnect.
        Response::Fatal { failure, .. }
            if matches!(failure.kind, ErrorKind::TooLarge | ErrorKind::Closing | ErrorKind::TimedOut) =>
        {
            return false;
        }
        Response::Fatal { to, failure } => (to.unwrap_or(no_call), Status::Fatal, Some(failure), None),
        _ => return false,
    };
    out.message(|out| {
        out.number_field(1, to.id);
        out.number_field(2, status as u64);
        out.number_field(3, VERSION.into());
        if let Some(failure) = failure {
            exception::write(&failure, to.engine, status == Status::Fatal, out);
        }
        out.bytes_field(7, to.client.as_ref().map_or(&[][..], |client| client));
        out.number_field(8, zigzag(to.retry as i32));
        if let Some(state_id) = state_id {
            out.number_field(9, state_id as u64);
        }
    });
    true
}
