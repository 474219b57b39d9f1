//! How a Hadoop connection opens: the preamble, Java's answers to bad ones, and SASL's frames.

use core::fmt::Write;

use super::exception::VERSION_MISMATCH;
use super::{NO_RETRY, PREAMBLE, SASL, VERSION, write_request_header};
use crate::ErrorKind;
use crate::body::CodecError;
use crate::method::Engine;
use crate::wire::{Failure, Framer, Hadoop, MAX_FRAME, PREAMBLE_LEN, ReplyTo, Response, Writer};

/// The preamble's last byte when SASL follows.
pub const AUTH_SASL: u8 = 0xdf;
/// The RpcSaslProto that ends an exchange, with no token.
pub const SASL_SUCCESS: [u8; 2] = [0x10, 0];

const FRAMER: Framer<Hadoop> = Framer { wire: Hadoop, limit: MAX_FRAME + (1 << 16), tag: 0 };
const HTTP_ANSWER: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-type: text/plain\r\n\r\n\
    This is a Hadoop IPC port, which takes no HTTP request. A web interface has a port of its own.\r\n";

/// What a good preamble announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// The connection context comes next.
    Simple,
    /// A SASL exchange comes next.
    Sasl,
}

impl Opening {
    /// Judges a client's preamble. For a bad one, writes what Java would answer before it closes.
    pub fn read(preamble: [u8; PREAMBLE_LEN], out: &mut Writer<'_>) -> Result<Self, Failure<'static>> {
        let [magic @ .., version, _service_class, auth] = preamble;
        let wrong = |message| Failure::not_run(ErrorKind::WrongPeer, message);
        let mut text = heapless::String::<80>::new();
        if magic == *b"GET " {
            out.put(HTTP_ANSWER);
            return Err(wrong("the client sent an HTTP request"));
        }
        if let [0x16, 3, ..] = magic {
            let failure = wrong("the client opened with TLS, which this server does not use");
            write_fatal(failure, out);
            return Err(failure);
        }
        if magic != PREAMBLE[..4] || version != VERSION {
            let version = version as i8;
            let _ =
                write!(text, "Server IPC version {VERSION} cannot communicate with client version {version}");
            match version {
                9.. => write_fatal(Failure::not_run(ErrorKind::WrongPeer, &text), out),
                2.. => {
                    out.put(if version == 2 { &[0, 0, 0, 0, 1] } else { &[0xff; 8] });
                    for text in [VERSION_MISMATCH, &text] {
                        out.put(&(text.len() as u32).to_be_bytes());
                        out.put(text.as_bytes());
                    }
                }
                _ => {}
            }
            return Err(wrong(
                "the client opened with neither Trunkline's preamble nor that of Hadoop IPC 9",
            ));
        }
        match auth {
            0 => Ok(Self::Simple),
            AUTH_SASL => Ok(Self::Sasl),
            _ => {
                let _ = write!(text, "Unknown auth protocol:{}", auth as i8);
                let failure =
                    Failure::not_run(ErrorKind::Unauthenticated, "the client named an unknown auth protocol");
                write_fatal(
                    Failure { class: "org.apache.hadoop.ipc.IpcException", message: &text, ..failure },
                    out,
                );
                Err(failure)
            }
        }
    }
}

fn write_fatal(failure: Failure<'_>, out: &mut Writer<'_>) {
    // The connection closes whether or not the answer fits.
    let _ = FRAMER.write_response(&Response::Fatal { to: None, failure }, out, |_| Ok(()));
}

/// Writes a client's SASL frame around the RpcSaslProto that `message` writes.
pub fn write_sasl_request(
    out: &mut Writer<'_>,
    message: impl FnOnce(&mut Writer<'_>),
) -> Result<(), CodecError> {
    FRAMER.write_frame(out, |out| {
        write_request_header(Engine::Protobuf, SASL, &[], NO_RETRY, &[], out);
        out.message(message);
        Ok(true)
    })
}

/// Writes a server's SASL frame: the RpcSaslProto that `message` writes, or a FATAL.
pub fn write_sasl_response(
    ended: Result<(), Failure<'_>>,
    out: &mut Writer<'_>,
    message: impl FnOnce(&mut Writer<'_>),
) -> Result<(), CodecError> {
    let to = ReplyTo { id: (SASL as u32).into(), retry: NO_RETRY, ..ReplyTo::default() };
    match ended {
        Ok(()) => FRAMER.write_response(&Response::Reply { to, state_id: None, ended }, out, |out| {
            out.message(message);
            Ok(())
        }),
        Err(failure) => FRAMER.write_response(&Response::Fatal { to: Some(to), failure }, out, |_| Ok(())),
    }
}
