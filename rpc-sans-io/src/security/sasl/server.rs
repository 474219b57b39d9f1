//! The server's settings, and its half of the negotiation.

use core::fmt;
use std::boxed::Box;
use std::sync::Arc;
use std::vec::Vec;

use rpc_proto::wire::hadoop::{AUTH_SASL, PREAMBLE, write_sasl_response};
use rpc_proto::wire::{Buffer, PREAMBLE_LEN};
use rpc_proto::{Outcome, RpcError};

use super::channel::{Channel, fill};
#[cfg(feature = "kerberos")]
use super::kerberos::{self, ServerKey};
use super::mechanism::{Method, Responder, Step};
use super::message::{Message, Side, State};
use super::{MAX_WRAPPED_FRAME, Protection, SecretStore, digest, list, refused};
use crate::security::{Acceptor, Identity, Layer, Level, Progress};

/// The credentials that a server takes on Hadoop's wire. It never offers SIMPLE.
#[derive(Clone)]
pub struct ServerSasl {
    protection: Protection,
    secrets: Option<Arc<dyn SecretStore>>,
    #[cfg(feature = "kerberos")]
    key: Option<ServerKey>,
    #[cfg(feature = "kerberos")]
    other_realms: Vec<std::string::String>,
    wrapped_limit: u32,
    pub(super) nonce: digest::Nonce,
}

impl ServerSasl {
    /// Settings that take no credential yet. Clients must use `protection` or a stronger level.
    pub fn new(protection: Protection) -> Self {
        Self {
            protection,
            secrets: None,
            #[cfg(feature = "kerberos")]
            key: None,
            #[cfg(feature = "kerberos")]
            other_realms: Vec::new(),
            wrapped_limit: MAX_WRAPPED_FRAME,
            nonce: digest::random_nonce,
        }
    }

    /// Takes the tokens that `secrets` knows.
    pub fn tokens(self, secrets: impl SecretStore) -> Self {
        Self { secrets: Some(Arc::new(secrets)), ..self }
    }

    /// Takes Kerberos tickets for `principal`, such as `nn/host.example.com@EXAMPLE.COM`. Its key must be in
    /// the default keytab, or the one that `KRB5_KTNAME` names. The realm may be left out. Only clients
    /// of the server's own realm are admitted, and of those given to [`trust_realm`](Self::trust_realm).
    #[cfg(feature = "kerberos")]
    pub fn kerberos(self, principal: &str) -> std::io::Result<Self> {
        Ok(Self { key: Some(ServerKey::load(principal)?), ..self })
    }

    /// Also admits the Kerberos principals of `realm`, which the KDC must trust. Case matters.
    #[cfg(feature = "kerberos")]
    pub fn trust_realm(mut self, realm: &str) -> Self {
        self.other_realms.push(realm.into());
        self
    }

    /// Sets the longest wrapped frame that a proven client may send. The default is 128 MiB and 1 KiB.
    pub fn max_wrapped_frame(self, bytes: u32) -> Self {
        Self { wrapped_limit: bytes, ..self }
    }
}

impl Acceptor for ServerSasl {
    fn level(&self) -> Level {
        Level::Sasl
    }

    fn authenticates(&self) -> bool {
        true
    }

    fn protects(&self) -> bool {
        self.protection > Protection::Authentication
    }

    fn accept(&self) -> Result<Box<dyn Layer>, RpcError> {
        let channel = Channel::new(Side::Server, self.wrapped_limit);
        Ok(Box::new(ServerLayer {
            settings: self.clone(),
            channel,
            preamble: Vec::new(),
            turn: Turn::Negotiate,
        }))
    }
}

impl fmt::Debug for ServerSasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerSasl").field("protection", &self.protection).finish_non_exhaustive()
    }
}

struct ServerLayer {
    settings: ServerSasl,
    channel: Channel,
    preamble: Vec<u8>,
    turn: Turn,
}

/// The message that the server waits for.
enum Turn {
    Negotiate,
    /// With each method on offer, and its mechanism.
    Initiate(Vec<(Method, Box<dyn Responder>)>),
    #[cfg(feature = "kerberos")]
    Response(Box<dyn Responder>),
}

impl ServerLayer {
    fn handshake(
        &mut self,
        input: &mut &[u8],
        plain: &mut Vec<u8>,
        output: &mut Vec<u8>,
    ) -> Result<(), RpcError> {
        if self.channel.is_open() || !fill(&mut self.preamble, PREAMBLE_LEN, input) {
            return Ok(());
        }
        if !matches!(&self.preamble[..], [start @ .., _service_class, AUTH_SASL] if PREAMBLE.starts_with(start))
        {
            self.channel.open(None);
            plain.append(&mut self.preamble);
            return Ok(());
        }
        while let Some(frame) = self.channel.next_frame(input)? {
            self.step(&Side::Server.read(&frame[4..])?, output)?;
            if self.channel.is_open() {
                plain.extend(PREAMBLE);
                break;
            }
        }
        Ok(())
    }

    fn step(&mut self, message: &Message<'_>, output: &mut Vec<u8>) -> Result<(), RpcError> {
        let mechanism = match (message.state, core::mem::replace(&mut self.turn, Turn::Negotiate)) {
            (State::Negotiate, Turn::Negotiate) => return self.offer(output),
            (State::Initiate, Turn::Initiate(mut offered)) => {
                let chosen = message.offers().next().unwrap_or_default();
                let Some(index) = offered.iter().position(|(method, _)| chosen.is(*method)) else {
                    let available = list(offered.iter().map(|((method, _), _)| method));
                    let method = chosen.method;
                    return Err(refused(format_args!("the server takes {available}, and not {method:.32}")));
                };
                offered.swap_remove(index).1
            }
            #[cfg(feature = "kerberos")]
            (State::Response, Turn::Response(mechanism)) => mechanism,
            _ => return Err(message.out_of_turn()),
        };
        match mechanism.respond(message.token)? {
            #[cfg(feature = "kerberos")]
            Step::Challenge(token, mechanism) => {
                self.turn = Turn::Response(mechanism);
                Side::Server.write(State::Challenge, Some(&token), &[], output)
            }
            Step::Success(token, agreement) => {
                self.channel.open(Some(agreement));
                Side::Server.write(State::Success, token.as_deref(), &[], output)
            }
        }
    }

    fn offer(&mut self, output: &mut Vec<u8>) -> Result<(), RpcError> {
        let ServerSasl { protection, secrets, nonce, .. } = &self.settings;
        let (mut offers, mut mechanisms) = (Vec::new(), Vec::<(_, Box<dyn Responder>)>::new());
        let challenge;
        if let Some(secrets) = secrets {
            let digest =
                digest::Server { secrets: secrets.clone(), protection: *protection, nonce: nonce()? };
            challenge = digest.challenge();
            offers.push(digest::offer(&challenge));
            mechanisms.push((digest::METHOD, Box::new(digest)));
        }
        #[cfg(feature = "kerberos")]
        if let Some(key) = &self.settings.key {
            offers.push(key.offer());
            mechanisms.push((kerberos::METHOD, key.responder(*protection, &self.settings.other_realms)));
        }
        if offers.is_empty() {
            return Err(refused(
                "the server takes no credential: it needs `ServerSasl::tokens` or `kerberos`",
            ));
        }
        self.turn = Turn::Initiate(mechanisms);
        Side::Server.write(State::Negotiate, None, &offers, output)
    }
}

impl Layer for ServerLayer {
    fn receive(
        &mut self,
        mut input: &[u8],
        plain: &mut Vec<u8>,
        output: &mut Vec<u8>,
    ) -> Result<(), RpcError> {
        let shaken =
            self.handshake(&mut input, plain, output).map_err(|error| error.with_outcome(Outcome::NotRun));
        shaken.and_then(|()| self.channel.receive(input, plain)).inspect_err(|error| {
            // Never wrapped: the wrapped stream may stand in the middle of a reply.
            let _ = write_sasl_response(Err(error.as_failure()), &mut output.writer(), |_| {});
        })
    }

    fn send(&mut self, plain: &[u8], output: &mut Vec<u8>) -> Result<(), RpcError> {
        self.channel.send(plain, output)
    }

    fn progress(&self) -> Progress {
        self.channel.progress()
    }

    fn identity(&self) -> Option<&Identity> {
        self.channel.identity.as_ref()
    }

    fn held(&self) -> usize {
        self.channel.held()
    }
}
