//! RpcSaslProto, and the frames that carry it.

use std::vec::Vec;

use rpc_proto::wire::fields::{Cursor, Fields, Value};
use rpc_proto::wire::hadoop::{write_sasl_request, write_sasl_response};
use rpc_proto::wire::{Buffer, Framer, Hadoop, Request, Response, Writer};
use rpc_proto::{ErrorKind, Outcome, RpcError};

use super::broken;
use super::mechanism::Method;

/// The call id of every SASL frame.
const CALL_ID: u64 = -33i32 as u32 as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Success,
    Negotiate,
    Initiate,
    Challenge,
    Response,
    Wrap,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Server,
}

impl Side {
    /// Writes a frame from this side.
    pub(super) fn write(
        self,
        state: State,
        token: Option<&[u8]>,
        offers: &[Offer<'_>],
        output: &mut Vec<u8>,
    ) -> Result<(), RpcError> {
        let message = |out: &mut Writer<'_>| {
            out.number_field(2, state as u64);
            token.inspect(|token| out.bytes_field(3, token));
            offers.iter().for_each(|offer| out.message_field(4, |out| offer.write(out)));
        };
        Ok(match self {
            Self::Client => write_sasl_request(&mut output.writer(), message),
            Self::Server => write_sasl_response(Ok(()), &mut output.writer(), message),
        }?)
    }

    /// Reads a frame that came to this side. A server's FATAL is the error.
    pub(super) fn read(self, frame: &[u8]) -> Result<Message<'_>, RpcError> {
        let framer = Framer { wire: Hadoop, limit: 0, tag: 0 };
        let body_len = match self {
            Self::Server => match framer.read_request(frame) {
                Ok((Request::Sasl, body_len)) => Some(body_len),
                _ => None,
            },
            Self::Client => match framer.read_response(frame) {
                Ok((Response::Reply { to, ended: Ok(()), .. }, body_len)) if to.id == CALL_ID => {
                    Some(body_len)
                }
                Ok((Response::Reply { ended: Err(failure), .. } | Response::Fatal { failure, .. }, _)) => {
                    return Err(failure.into());
                }
                _ => None,
            },
        };
        body_len
            .and_then(|len| Message::read(Cursor(&frame[frame.len() - len..]).delimited()?))
            .ok_or_else(|| broken("expected a SASL frame, and got another kind or a malformed one"))
    }
}

pub(super) struct Message<'a> {
    pub(super) state: State,
    pub(super) token: &'a [u8],
    fields: Fields<'a>,
}

impl<'a> Message<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        use State::{Challenge, Initiate, Negotiate, Response, Success, Wrap};
        let fields = Fields::new(bytes);
        fields.clone().try_for_each(|field| field.map(drop))?;
        let number = usize::try_from(fields.clone().number(2)?).ok()?;
        let state = *[Success, Negotiate, Initiate, Challenge, Response, Wrap].get(number)?;
        Some(Self { state, token: fields.clone().bytes(3).unwrap_or_default(), fields })
    }

    pub(super) fn offers(&self) -> impl Iterator<Item = Offer<'a>> + use<'a> {
        self.fields.clone().filter_map(|field| match field? {
            (4, Value::Bytes(offer)) => Offer::read(Fields::new(offer)),
            _ => None,
        })
    }

    pub(super) fn out_of_turn(&self) -> RpcError {
        let cause = alloc::format!("the SASL message {:?} came out of turn", self.state);
        RpcError::new(ErrorKind::Protocol, Outcome::NotRun).because(cause)
    }
}

/// SaslAuth: a method that the server offers, or the one that the client takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Offer<'a> {
    pub(super) method: &'a str,
    pub(super) mechanism: &'a str,
    pub(super) protocol: Option<&'a str>,
    pub(super) server_id: Option<&'a str>,
    pub(super) challenge: Option<&'a [u8]>,
}

impl<'a> Offer<'a> {
    pub(super) fn is(&self, (method, mechanism): Method) -> bool {
        self.method == method && self.mechanism == mechanism
    }

    fn read(fields: Fields<'a>) -> Option<Self> {
        Some(Self {
            method: fields.clone().text(1)?,
            mechanism: fields.clone().text(2)?,
            protocol: fields.clone().text(3),
            server_id: fields.clone().text(4),
            challenge: fields.bytes(5),
        })
    }

    fn write(&self, out: &mut Writer<'_>) {
        out.bytes_field(1, self.method);
        out.bytes_field(2, self.mechanism);
        self.protocol.inspect(|protocol| out.bytes_field(3, protocol));
        self.server_id.inspect(|id| out.bytes_field(4, id));
        self.challenge.inspect(|challenge| out.bytes_field(5, challenge));
    }
}
