//! Frames to bytes and back, for any wire.

use super::fields::Cursor;
use super::{Dialect, Failure, Input, Request, Response, Wire, Writer, hadoop, line, native};
use crate::ErrorKind;
use crate::body::CodecError;

/// How many bytes open a connection, on either wire.
pub const PREAMBLE_LEN: usize = 7;

/// Reads and writes the frames of one connection.
#[derive(Clone, Copy, Debug)]
pub struct Framer<W> {
    /// The wire.
    pub wire: W,
    /// The longest frame that may be read or written.
    pub limit: u32,
    /// On a line, the link tag that seals the frames written.
    pub tag: u32,
}

/// A received frame, without its framing.
#[derive(Debug)]
pub struct Frame<'a> {
    /// The header and the body.
    pub bytes: &'a mut [u8],
    /// On a line, the link tag that sealed it. Damage makes it a random number.
    pub tag: u32,
}

impl<'a> Frame<'a> {
    /// On a line: a client's frame as its header and its body. A malformed frame gives `None`, and so does
    /// a hello that does not name the tag that sealed it.
    #[inline(always)]
    pub fn into_request(self) -> Option<(Request<'a>, &'a mut [u8])> {
        native::split_request(self.bytes, self.tag)
    }
}

impl<W: Wire> Framer<W> {
    /// Writes what a client opens with. A native server opens with the same.
    pub fn write_preamble(&self, out: &mut Writer<'_>) -> Result<(), CodecError> {
        let preamble: &[u8] = match self.wire.dialect() {
            Dialect::Native => &native::PREAMBLE,
            Dialect::Hadoop => &hadoop::PREAMBLE,
            Dialect::Line => return Ok(()),
        };
        if out.room() < preamble.len() {
            return Err(CodecError::Full);
        }
        out.put(preamble);
        Ok(())
    }

    /// Consumes and checks what a server opens with. Gives `false` until enough has come.
    pub fn read_server_preamble(&self, input: &mut Input<'_>) -> Result<bool, Failure<'static>> {
        const NEITHER: &str = "the server speaks neither Trunkline nor Hadoop IPC";
        let Some(&opening) = input.rest.first_chunk::<4>() else { return Ok(false) };
        let wrong = |message| Err(Failure::not_run(ErrorKind::WrongPeer, message));
        match (self.wire.dialect(), &opening) {
            (Dialect::Line, _) => Ok(true),
            (_, b"HTTP" | [b'<', ..]) => wrong("this is an HTTP port, not an RPC port"),
            (_, [0x15 | 0x16, 3, ..]) => wrong("the server expects TLS"),
            (Dialect::Native, b"TRNK") => match input.take(PREAMBLE_LEN) {
                Some(preamble) if *preamble != native::PREAMBLE => wrong(native::OTHER_VERSION),
                preamble => Ok(preamble.is_some()),
            },
            (Dialect::Native, [0, 0, ..]) => {
                wrong("the server speaks only Hadoop IPC: write `hdfs://` before its address")
            }
            (Dialect::Hadoop, [0xff, 0xff, 0xff, 0xff]) => {
                wrong("the server speaks a Hadoop IPC version other than 9")
            }
            (Dialect::Hadoop, [..0x20, ..]) => Ok(true),
            // It may also be the length of a real reply of over 512 MiB.
            (Dialect::Hadoop, _) => Err(Failure { kind: ErrorKind::WrongPeer, ..Failure::garbage(NEITHER) }),
            _ => wrong(NEITHER),
        }
    }

    /// The wire that a client's `preamble` asks for, or why the native wire cannot serve it. Hadoop's is
    /// the wire of every opening that is not native, since Java has an answer for each.
    pub fn dialect_of(preamble: &[u8]) -> Result<Dialect, Failure<'static>> {
        match preamble {
            _ if preamble == native::PREAMBLE => Ok(Dialect::Native),
            [b'T', b'R', b'N', b'K', ..] => {
                Err(Failure::not_run(ErrorKind::WrongPeer, native::OTHER_VERSION))
            }
            _ => Ok(Dialect::Hadoop),
        }
    }

    /// Consumes the next whole frame. On a line this never fails: what is no frame is skipped.
    #[inline]
    pub fn next_frame<'a>(&self, input: &mut Input<'a>) -> Result<Option<Frame<'a>>, Failure<'static>> {
        if self.wire.dialect() == Dialect::Line {
            return Ok(line::next_frame(input, self.limit));
        }
        let Some(&prefix) = input.rest.first_chunk() else { return Ok(None) };
        let len = u32::from_be_bytes(prefix);
        let total = usize::try_from(len).unwrap_or(usize::MAX).saturating_add(4);
        if len > self.limit || total > input.capacity {
            let message = "the peer announced a frame longer than the limit";
            return Err(Failure { kind: ErrorKind::TooLarge, ..Failure::garbage(message) });
        }
        Ok(input.take(total).map(|frame| Frame { bytes: &mut frame[4..], tag: 0 }))
    }

    /// Whether the next of a client's frames in `unread` has begun to arrive, and may be a call. Not on a line.
    #[inline]
    pub fn is_call_next(&self, unread: &[u8]) -> bool {
        unread.get(4).is_some_and(|&first| self.wire.dialect() == Dialect::Hadoop || native::is_call(first))
    }

    /// Parses a client's frame into its header and the length of its body. An error is the FATAL that answers it.
    #[inline]
    pub fn read_request<'a>(&self, frame: &'a [u8]) -> Result<(Request<'a>, usize), Response<'static>> {
        let mut cursor = Cursor(frame);
        let request = match self.wire.dialect() {
            Dialect::Hadoop => hadoop::read_request(&mut cursor)?,
            Dialect::Native | Dialect::Line => native::read_request(&mut cursor)
                .ok_or(Response::Fatal { to: None, failure: Failure::garbage(native::MALFORMED) })?,
        };
        Ok((request, cursor.0.len()))
    }

    /// Parses a server's frame into its header and the length of its body.
    #[inline]
    pub fn read_response<'a>(&self, frame: &'a [u8]) -> Result<(Response<'a>, usize), Failure<'static>> {
        let mut cursor = Cursor(frame);
        let response = match self.wire.dialect() {
            Dialect::Hadoop => hadoop::read_response(&mut cursor),
            Dialect::Native | Dialect::Line => native::read_response(&mut cursor),
        };
        Ok((response.ok_or(Failure::garbage(native::MALFORMED))?, cursor.0.len()))
    }

    /// Writes a client's frame, whole or not at all. A frame that the wire lacks is left out.
    #[inline]
    pub fn write_request(
        &self,
        request: &Request<'_>,
        out: &mut Writer<'_>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        self.write_frame(out, |out| {
            let exists = match self.wire.dialect() {
                Dialect::Hadoop => hadoop::write_request(request, out)?,
                Dialect::Native | Dialect::Line => native::write_request(request, self.tag, out)?,
            };
            body(out).map(|()| exists)
        })
    }

    /// Writes a server's frame, whole or not at all. A frame that the wire lacks is left out.
    #[inline]
    pub fn write_response(
        &self,
        response: &Response<'_>,
        out: &mut Writer<'_>,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        self.write_frame(out, |out| {
            let exists = match self.wire.dialect() {
                Dialect::Hadoop => hadoop::write_response(response, out),
                Dialect::Native | Dialect::Line => native::write_response(response, out),
            };
            body(out).map(|()| exists)
        })
    }

    /// Frames what `content` writes, if it gives `true`.
    #[inline]
    pub(super) fn write_frame(
        &self,
        out: &mut Writer<'_>,
        content: impl FnOnce(&mut Writer<'_>) -> Result<bool, CodecError>,
    ) -> Result<(), CodecError> {
        let start = self.begin(out);
        let keep = content(out);
        match (self.finish(start, matches!(keep, Ok(true)), out), keep) {
            (_, Ok(false)) | (None, Ok(true)) => Ok(()),
            (Some(Unfit::Full), _) => Err(CodecError::Full),
            (Some(Unfit::TooLarge), Ok(true)) => Err(CodecError::TooLarge),
            (_, Err(error)) => Err(error),
        }
    }

    #[inline]
    fn begin(&self, out: &mut Writer<'_>) -> usize {
        let start = out.position();
        out.put(if self.wire.dialect() == Dialect::Line { &line::LEAD } else { &[0; 4] });
        start
    }

    /// Completes the frame at `start` if it is to be kept and fits, and otherwise removes it.
    #[inline]
    fn finish(&self, start: usize, keep: bool, out: &mut Writer<'_>) -> Option<Unfit> {
        let lead = if self.wire.dialect() == Dialect::Line { line::LEAD.len() } else { 4 };
        let len = (out.position() - start).saturating_sub(lead) + core::mem::take(&mut out.detached);
        let mut unfit = u32::try_from(len).map_or(true, |len| len > self.limit).then_some(Unfit::TooLarge);
        if keep && unfit.is_none() {
            if self.wire.dialect() == Dialect::Line {
                line::seal(start, self.tag, out);
            } else if let Some(prefix) = out.since(start).first_chunk_mut() {
                *prefix = (len as u32).to_be_bytes();
            }
        }
        if core::mem::take(&mut out.overflowed) {
            unfit = Some(Unfit::Full);
        }
        if !keep || unfit.is_some() {
            out.truncate(start);
        }
        unfit
    }
}

/// Why a frame was removed. It fits a register, which a `CodecError` does not.
enum Unfit {
    Full,
    TooLarge,
}
