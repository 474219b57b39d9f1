//! Headers of the native wire, as `docs/wire.md` specifies them.

use super::fields::{Cursor, Fields, Value, unzigzag, zigzag};
use super::metadata::{CREDIT, FLOOR, INCARNATION, RETRY, STATE_ID};
use super::{
    CallHeader, Extensions, Failure, Hello, Metadata, Once, ReplyTo, Request, Response, Target, Welcome,
    Window, Writer,
};
use crate::body::CodecError;
use crate::method::Key;
use crate::{ErrorKind, Outcome};

/// The fifth byte is the version. It also draws an error from Java, and the line end one from HTTP servers.
pub(super) const PREAMBLE: [u8; 7] = *b"TRNK1\r\n";
const VERSION: u8 = PREAMBLE[4];
pub(super) const OTHER_VERSION: &str = "the peer speaks another version of the native wire";
pub(super) const MALFORMED: &str = "a frame's header is malformed or of an unknown kind";

const HELLO: u8 = 0x01;
const CALL: u8 = 0x02;
const ONE_WAY: u8 = 0x03;
const CANCEL: u8 = 0x04;
const GRANT: u8 = 0x05;
const PING: u8 = 0x06;
const UPLOAD: u8 = 0x07;
const WELCOME: u8 = 0x11;
const SUCCESS: u8 = 0x12;
const ERROR: u8 = 0x13;
const FATAL: u8 = 0x14;
const OPEN: u8 = 0x15;
const ITEM: u8 = 0x16;
const END: u8 = 0x17;
const PONG: u8 = 0x18;
const GO_AWAY: u8 = 0x19;
const RESET: u8 = 0x1a;
const PACK: u8 = 0x1b;
const HEARTBEAT: u8 = 0x28;
const WINDOW: u8 = 0x29;
const UPLOAD_PACK: u8 = 0x2a;
const UPLOAD_END: u8 = 0x2b;
const UPLOAD_CREDIT: u8 = 0x2c;
const UPLOAD_STOP: u8 = 0x2d;

/// An upload needs an allocator on both sides, so other builds link no code for its frames.
const HAS_UPLOADS: bool = cfg!(feature = "alloc");

/// The field of a hello's metadata that lists the client's extensions.
const EXTENSIONS: u32 = 4;
/// And the one for [`Hello::requires_user`].
const REQUIRES_USER: u32 = 6;

/// Kinds with this bit may be skipped by a peer that does not know them.
const SKIPPABLE: u8 = 0x20;
const HAS_TIMEOUT: u8 = 0x40;
const HAS_METADATA: u8 = 0x80;

/// What every frame starts with.
struct Head<'a> {
    kind: u8,
    id: u64,
    timeout_ms: Option<u32>,
    metadata: &'a [u8],
}

#[inline(always)]
fn read_head<'a>(cursor: &mut Cursor<'a>) -> Option<Head<'a>> {
    let [first] = cursor.array()?;
    Some(Head {
        kind: first & !(HAS_TIMEOUT | HAS_METADATA),
        id: cursor.varint()?,
        timeout_ms: if first & HAS_TIMEOUT == 0 {
            None
        } else {
            Some(cursor.varint()?.min(u32::MAX.into()) as u32)
        },
        metadata: if first & HAS_METADATA == 0 { &[] } else { cursor.delimited()? },
    })
}

#[inline]
fn write_head(first: u8, id: u64, out: &mut Writer<'_>) {
    out.byte(first);
    out.varint(id);
}

/// Whether a client's frame that starts with this byte is a call.
#[inline]
pub(super) fn is_call(first: u8) -> bool {
    matches!(first & !(HAS_TIMEOUT | HAS_METADATA), CALL | ONE_WAY | UPLOAD)
}

#[inline]
pub(super) fn read_request<'a>(cursor: &mut Cursor<'a>) -> Option<Request<'a>> {
    read_after_head::<false>(read_head(cursor)?, cursor)
}

/// A request borrows only from its head, so the body can stay mutable without a second pass.
#[inline(always)]
pub(super) fn split_request(frame: &mut [u8], tag: u32) -> Option<(Request<'_>, &mut [u8])> {
    let mut cursor = Cursor(frame);
    let Head { kind, id, timeout_ms, metadata } = read_head(&mut cursor)?;
    if kind == HELLO && id != tag.into() {
        return None;
    }
    let (end, metadata_len) = (frame.len() - cursor.0.len(), metadata.len());
    let (head, rest) = frame.split_at_mut_checked(end)?;
    let mut cursor = Cursor(rest);
    let metadata = head.get(end - metadata_len..)?;
    let request = read_after_head::<true>(Head { kind, id, timeout_ms, metadata }, &mut cursor)?;
    let start = rest.len() - cursor.0.len();
    Some((request, rest.get_mut(start..)?))
}

/// A line has no extensions, so firmware links no code for them.
#[inline(always)]
fn read_after_head<'a, const ON_LINE: bool>(head: Head<'a>, cursor: &mut Cursor<'_>) -> Option<Request<'a>> {
    let has_upload = HAS_UPLOADS && !ON_LINE && head.kind == UPLOAD;
    let head = if has_upload { Head { kind: CALL, ..head } } else { head };
    let options = read_options::<ON_LINE>(&head)?;
    Some(match head.kind {
        CALL | ONE_WAY => {
            let protocol = u16::from_le_bytes(cursor.array()?);
            let version = cursor.varint()?;
            let [m0, m1, shape @ ..] = cursor.array::<6>()?;
            let key = Key {
                protocol,
                version,
                method: u16::from_le_bytes([m0, m1]),
                shape: u32::from_le_bytes(shape),
            };
            Request::Call(CallHeader {
                retry: options.retry,
                timeout_ms: head.timeout_ms,
                one_way: head.kind == ONE_WAY,
                has_upload,
                credit: options.credit,
                once: options.incarnation.map(|incarnation| Once { incarnation, floor: options.floor }),
                metadata: Metadata(head.metadata),
                ..CallHeader::new(head.id, Target::Key(key))
            })
        }
        HELLO => {
            let [VERSION, client @ ..] = cursor.array::<17>()? else { return None };
            let Options { user, real_user, requires_user, token, extensions, .. } = options;
            Request::Hello(Hello {
                client,
                user,
                real_user,
                requires_user,
                protocol: None,
                token,
                extensions,
            })
        }
        CANCEL => Request::Cancel(head.id),
        GRANT => Request::Credit { id: head.id, total: cursor.varint()? },
        PING => Request::Ping([0; 16]),
        HEARTBEAT if !ON_LINE => Request::Heartbeat(head.id.min(u32::MAX.into()) as u32),
        UPLOAD_PACK if HAS_UPLOADS && !ON_LINE => Request::Pack { id: head.id, index: cursor.varint()? },
        UPLOAD_END if HAS_UPLOADS && !ON_LINE => Request::End { id: head.id, count: cursor.varint()? },
        SKIPPABLE.. => Request::Unknown,
        _ => return None,
    })
}

/// The metadata fields of a hello and of a call. Their numbers differ, so one loop reads either.
#[derive(Default)]
struct Options<'a> {
    user: Option<&'a str>,
    real_user: Option<&'a str>,
    requires_user: bool,
    token: Option<&'a [u8]>,
    extensions: Extensions,
    retry: u32,
    credit: u32,
    incarnation: Option<u64>,
    floor: u64,
}

#[inline(always)]
fn read_options<'a, const ON_LINE: bool>(head: &Head<'a>) -> Option<Options<'a>> {
    let mut options = Options::default();
    for field in Fields::new(if matches!(head.kind, HELLO..=ONE_WAY) { head.metadata } else { &[] }) {
        match field? {
            (number @ (1 | 2), Value::Bytes(name)) if head.kind == HELLO => {
                let name = Some(str::from_utf8(name).ok()?);
                if number == 1 { options.user = name } else { options.real_user = name }
            }
            (3, Value::Bytes(token)) => options.token = Some(token),
            (EXTENSIONS, Value::Number(bits)) if !ON_LINE => options.extensions = Extensions(bits as u32),
            // A server without an allocator takes no credentials, and so need not spend flash on this.
            (REQUIRES_USER, Value::Number(flag)) if cfg!(feature = "alloc") => {
                options.requires_user = flag != 0
            }
            (RETRY, Value::Number(retry)) => options.retry = unzigzag(retry).max(0) as u32,
            (CREDIT, Value::Number(credit)) => options.credit = credit.min(u32::MAX.into()) as u32,
            (INCARNATION, Value::Number(number)) => options.incarnation = Some(number),
            (FLOOR, Value::Number(id)) => options.floor = id,
            _ => {}
        }
    }
    Some(options)
}

/// Gives whether the wire has such a frame.
#[inline]
pub(super) fn write_request(
    request: &Request<'_>,
    tag: u32,
    out: &mut Writer<'_>,
) -> Result<bool, CodecError> {
    match *request {
        Request::Call(ref call) => write_call(call, out)?,
        Request::Hello(hello) => {
            let fields = [hello.user.map(str::as_bytes), hello.real_user.map(str::as_bytes), hello.token];
            write_head(HELLO | HAS_METADATA, tag.into(), out);
            out.message(|out| {
                (1..)
                    .zip(fields)
                    .for_each(|(number, field)| field.map_or((), |bytes| out.bytes_field(number, bytes)));
                if hello.extensions.0 != 0 {
                    out.number_field(EXTENSIONS, hello.extensions.0.into());
                }
                if hello.requires_user {
                    out.number_field(REQUIRES_USER, 1);
                }
            });
            out.byte(VERSION);
            out.put(&hello.client);
        }
        Request::Cancel(id) => write_head(CANCEL, id, out),
        Request::Credit { id, total } => {
            write_head(GRANT, id, out);
            out.varint(total);
        }
        Request::Pack { id, index } => {
            write_head(UPLOAD_PACK, id, out);
            out.varint(index);
        }
        Request::End { id, count } => {
            write_head(UPLOAD_END, id, out);
            out.varint(count);
        }
        Request::Ping(_) => write_head(PING, 0, out),
        Request::Heartbeat(millis) => write_head(HEARTBEAT, millis.into(), out),
        Request::Sasl | Request::Unknown => return Ok(false),
    }
    Ok(true)
}

#[inline]
fn write_call(call: &CallHeader<'_>, out: &mut Writer<'_>) -> Result<(), CodecError> {
    let Target::Key(key) = call.target else { return Err(CodecError::WireNotDeclared) };
    let has_metadata =
        call.retry > 0 || call.credit > 0 || call.once.is_some() || !call.metadata.0.is_empty();
    let flags =
        if call.timeout_ms.is_some() { HAS_TIMEOUT } else { 0 } | if has_metadata { HAS_METADATA } else { 0 };
    let kind = match call {
        CallHeader { one_way: true, .. } => ONE_WAY,
        CallHeader { has_upload: true, .. } if HAS_UPLOADS => UPLOAD,
        _ => CALL,
    };
    write_head(kind | flags, call.id, out);
    if let Some(timeout) = call.timeout_ms {
        out.varint(timeout.into());
    }
    if has_metadata {
        out.message(|out| {
            if call.retry > 0 {
                out.number_field(RETRY, zigzag(call.retry as i32));
            }
            if call.credit > 0 {
                out.number_field(CREDIT, call.credit.into());
            }
            if let Some(once) = call.once {
                out.number_field(INCARNATION, once.incarnation);
                out.number_field(FLOOR, once.floor);
            }
            out.put(call.metadata.0);
        });
    }
    out.put(&key.protocol.to_le_bytes());
    out.varint(key.version);
    out.put(&key.method.to_le_bytes());
    out.put(&key.shape.to_le_bytes());
    Ok(())
}

#[inline]
pub(super) fn read_response<'a>(cursor: &mut Cursor<'a>) -> Option<Response<'a>> {
    let Head { kind, id, metadata, .. } = read_head(cursor)?;
    let to = ReplyTo { id, ..ReplyTo::default() };
    Some(match kind {
        SUCCESS | ERROR => Response::Reply {
            to,
            state_id: if metadata.is_empty() { None } else { Metadata(metadata).state_id() },
            ended: if kind == SUCCESS { Ok(()) } else { Err(read_failure(cursor)?) },
        },
        FATAL => Response::Fatal { to: (id != 0).then_some(to), failure: read_failure(cursor)? },
        WELCOME => {
            let retention_ms = cursor.varint()?.try_into().ok()?;
            Response::Welcome(Welcome {
                incarnation: id,
                retention_ms,
                max_frame: cursor.varint()?.try_into().ok()?,
            })
        }
        OPEN => Response::Open { id, count: cursor.varint()? },
        ITEM => Response::Item { id, index: cursor.varint()? },
        PACK => Response::Pack { id, index: cursor.varint()? },
        END => Response::End { id, count: cursor.varint()? },
        UPLOAD_CREDIT if HAS_UPLOADS => Response::Credit { id, total: cursor.varint()? },
        UPLOAD_STOP if HAS_UPLOADS => Response::Stop(id),
        PONG => Response::Pong,
        WINDOW => {
            Response::Window(Window { acknowledged: id, calls: cursor.varint()?, bytes: cursor.varint()? })
        }
        GO_AWAY => Response::GoAway,
        RESET => Response::Reset((id != 0).then_some(id)),
        SKIPPABLE.. => Response::Unknown,
        _ => return None,
    })
}

/// Gives whether the wire has such a frame.
#[inline(always)]
pub(super) fn write_response(response: &Response<'_>, out: &mut Writer<'_>) -> bool {
    let (kind, id) = match *response {
        Response::Reply { to, state_id, ended } => (
            if ended.is_ok() { SUCCESS } else { ERROR } | if state_id.is_some() { HAS_METADATA } else { 0 },
            to.id,
        ),
        Response::Fatal { to, .. } => (FATAL, to.map_or(0, |to| to.id)),
        Response::Welcome(welcome) => (WELCOME, welcome.incarnation),
        Response::Open { id, .. } => (OPEN, id),
        Response::Item { id, .. } => (ITEM, id),
        Response::Pack { id, .. } => (PACK, id),
        Response::End { id, .. } => (END, id),
        Response::Credit { id, .. } => (UPLOAD_CREDIT, id),
        Response::Stop(id) => (UPLOAD_STOP, id),
        Response::Pong => (PONG, 0),
        Response::Window(window) => (WINDOW, window.acknowledged),
        Response::GoAway => (GO_AWAY, 0),
        Response::Reset(id) => (RESET, id.unwrap_or(0)),
        Response::Unknown => return false,
    };
    write_head(kind, id, out);
    if let Response::Reply { state_id: Some(state_id), .. } = *response {
        // A key and a varint: too short to need the general way of writing a length.
        out.byte(1 + (64 - (state_id as u64 | 1).leading_zeros() as u8).div_ceil(7));
        out.number_field(STATE_ID, state_id as u64);
    }
    match *response {
        Response::Reply { ended: Err(failure), .. } | Response::Fatal { failure, .. } => {
            out.byte((failure.outcome as u8) << 6 | failure.kind as u8);
            out.delimited(failure.class.as_bytes());
            out.delimited(failure.message.as_bytes());
        }
        Response::Welcome(welcome) => {
            out.varint(welcome.retention_ms.into());
            out.varint(welcome.max_frame.into());
        }
        Response::Window(window) => {
            out.varint(window.calls);
            out.varint(window.bytes);
        }
        Response::Item { index: number, .. }
        | Response::Pack { index: number, .. }
        | Response::Open { count: number, .. }
        | Response::Credit { total: number, .. }
        | Response::End { count: number, .. } => out.varint(number),
        _ => {}
    }
    true
}

fn read_failure<'a>(cursor: &mut Cursor<'a>) -> Option<Failure<'a>> {
    let [code] = cursor.array()?;
    let outcome = match code >> 6 {
        0 => Outcome::NotRun,
        1 => Outcome::Failed,
        _ => Outcome::Unknown,
    };
    Some(Failure {
        kind: ErrorKind::from_code(code & 0x3f),
        outcome,
        class: cursor.text()?,
        message: cursor.text()?,
    })
}
