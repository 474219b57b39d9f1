//! The client's settings, and its half of the negotiation.

use std::boxed::Box;
use std::vec::Vec;
use std::{format, io};

use rpc_proto::wire::hadoop::{AUTH_SASL, PREAMBLE};
use rpc_proto::wire::{Dialect, Framer, Hadoop, Inbox, PREAMBLE_LEN};
use rpc_proto::{ErrorKind, Escaped, Outcome, RemoteError, RpcError};

use super::channel::{Channel, fill};
#[cfg(feature = "kerberos")]
use super::kerberos::{self, Principal, TicketRequest};
use super::mechanism::{Agreement, Initiated, Initiator, Method};
use super::message::{Message, Offer, Side, State};
use super::token_file::NoToken;
use super::{Acceptable, MAX_WRAPPED_FRAME, Protection, Token, TokenFile, digest, list, refused};
use crate::security::{Connector, Identity, Layer, Level, Peer, Progress};

const SIMPLE: Method = ("SIMPLE", "");

/// A client's credentials for Hadoop's wire.
///
/// With both a token and Kerberos it uses the one that the server lists first, as Java does. If the server
/// refuses that one, the call fails and the other is not tried.
#[derive(Clone, Debug)]
pub struct ClientSasl {
    protection: Acceptable,
    token: Option<Token>,
    token_file: Option<TokenFile>,
    #[cfg(feature = "kerberos")]
    server_principal: Option<Principal>,
    simple_fallback: bool,
    wrapped_limit: u32,
    pub(super) nonce: digest::Nonce,
}

impl ClientSasl {
    /// Settings with no credential yet. The client uses `protection`, or the next stronger level that the
    /// server offers, and never a weaker one.
    pub fn new(protection: Protection) -> Self {
        Self {
            protection: Acceptable { least: protection, preferred: [None; 3] },
            token: None,
            token_file: None,
            #[cfg(feature = "kerberos")]
            server_principal: None,
            simple_fallback: false,
            wrapped_limit: MAX_WRAPPED_FRAME,
            nonce: digest::random_nonce,
        }
    }

    /// Settings with the tokens of [`TokenFile::from_environment`], as a YARN container needs.
    pub fn from_environment(protection: Protection) -> io::Result<Self> {
        Ok(Self::new(protection).token_file(TokenFile::from_environment()?))
    }

    /// Uses `protection` if the server offers it and no level that was preferred earlier. It never lowers the
    /// level that [`new`](Self::new) was given.
    pub fn prefer(mut self, protection: Protection) -> Self {
        let mut places = self.protection.preferred.iter_mut();
        if let Some(place) = places.find(|place| place.is_none_or(|level| level == protection)) {
            *place = Some(protection);
        }
        self
    }

    /// Shows `token` to every server, whatever its service.
    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Shows each server the token in `file` whose service is its `host:port` or `address:port`.
    ///
    /// A token for a logical name, such as `ha-hdfs:cluster`, does not say which servers it is for. Give it to
    /// [`token`](Self::token): while it is only in `file`, the client refuses to call as anyone but its owner
    /// where it has no other token.
    pub fn token_file(self, file: TokenFile) -> Self {
        Self { token_file: Some(file), ..self }
    }

    /// Uses the ticket cache that `kinit` fills, with servers that run as `server_principal`, such as
    /// `nn/_HOST@EXAMPLE.COM`. `_HOST` stands for the host that the client connects to, and the realm may be left out.
    #[cfg(feature = "kerberos")]
    pub fn kerberos(self, server_principal: &str) -> io::Result<Self> {
        Ok(Self { server_principal: Some(Principal::parse(server_principal)?), ..self })
    }

    /// Goes on with no authentication and no protection if the server takes none of the credentials' methods.
    /// Anyone on the path can then pose as such a server. Java's name for this is
    /// `ipc.client.fallback-to-simple-auth-allowed`.
    pub fn allow_simple_fallback(self) -> Self {
        Self { simple_fallback: true, ..self }
    }

    /// Sets the longest wrapped frame that a server may send. The default is 128 MiB and 1 KiB.
    pub fn max_wrapped_frame(self, bytes: u32) -> Self {
        Self { wrapped_limit: bytes, ..self }
    }

    /// The token for `server`, or why there is none.
    fn token_for(&self, server: &Peer<'_>) -> Result<Token, NoToken> {
        match (&self.token, &self.token_file) {
            (Some(token), _) => Ok(token.clone()),
            (None, Some(file)) => file.select(server).cloned(),
            (None, None) => Err(NoToken { cause: "it has no token".into(), candidates: Vec::new() }),
        }
    }
}

impl Connector for ClientSasl {
    fn level(&self) -> Level {
        Level::Sasl
    }

    fn authenticates(&self) -> bool {
        true
    }

    fn connect(&self, wire: Dialect, server: &Peer<'_>) -> Result<Box<dyn Layer>, RpcError> {
        if wire != Dialect::Hadoop {
            return Err(refused("SASL needs Hadoop's wire: on the native one, use TLS and a bearer token"));
        }
        Ok(Box::new(ClientLayer {
            channel: Channel::new(Side::Client, self.wrapped_limit),
            protection: self.protection,
            token: self.token_for(server),
            server_takes_tokens: false,
            #[cfg(feature = "kerberos")]
            server_principal: self.server_principal.as_ref().map(|principal| principal.on(server.host)),
            #[cfg(feature = "kerberos")]
            ticket: None,
            simple_fallback: self.simple_fallback,
            nonce: self.nonce,
            started: false,
            opening: Vec::new(),
            mechanism: None,
            to_skip: PREAMBLE_LEN,
        }))
    }
}

struct ClientLayer {
    channel: Channel,
    protection: Acceptable,
    token: Result<Token, NoToken>,
    server_takes_tokens: bool,
    #[cfg(feature = "kerberos")]
    server_principal: Option<Principal>,
    #[cfg(feature = "kerberos")]
    ticket: Option<TicketRequest>,
    simple_fallback: bool,
    nonce: digest::Nonce,
    started: bool,
    /// The server's first four bytes.
    opening: Vec<u8>,
    mechanism: Option<Box<dyn Initiator>>,
    /// What is left of the machine's own preamble, which ours has replaced.
    to_skip: usize,
}

impl ClientLayer {
    fn handshake(&mut self, input: &mut &[u8], output: &mut Vec<u8>) -> Result<(), RpcError> {
        if !core::mem::replace(&mut self.started, true) {
            output.extend(PREAMBLE[..PREAMBLE_LEN - 1].iter().chain([&AUTH_SASL]));
            Side::Client.write(State::Negotiate, None, &[], output)?;
        }
        if self.opening.len() < 4 && fill(&mut self.opening, 4, &mut { *input }) {
            let framer = Framer { wire: Hadoop, limit: 0, tag: 0 };
            framer.read_server_preamble(&mut Inbox::new(self.opening.clone()).input())?;
        }
        #[cfg(feature = "kerberos")]
        if let Some(initiated) = self.ticket.as_ref().and_then(TicketRequest::poll)
            && let Some(ticket) = self.ticket.take()
        {
            self.initiate(ticket.server.offer(), initiated?, output)?;
        }
        while !self.channel.is_open() {
            let Some(frame) = self.channel.next_frame(input)? else { break };
            self.step(&Side::Client.read(&frame[4..]).map_err(verdict)?, output)?;
        }
        Ok(())
    }

    fn step(&mut self, message: &Message<'_>, output: &mut Vec<u8>) -> Result<(), RpcError> {
        match (message.state, self.mechanism.take()) {
            #[cfg(feature = "kerberos")]
            _ if self.ticket.is_some() => return Err(message.out_of_turn()),
            (State::Negotiate, None) => self.negotiate(message, output)?,
            (State::Success, None) if self.simple_fallback => self.open(None)?,
            (State::Success, None) => return Err(self.no_method("SIMPLE", true)),
            (State::Challenge, Some(mut mechanism)) => {
                Side::Client.write(
                    State::Response,
                    Some(&mechanism.challenge(message.token)?),
                    &[],
                    output,
                )?;
                self.mechanism = Some(mechanism);
            }
            (State::Success, Some(mechanism)) => self.open(Some(mechanism.finish(message.token)?))?,
            _ => return Err(message.out_of_turn()),
        }
        Ok(())
    }

    fn negotiate(&mut self, message: &Message<'_>, output: &mut Vec<u8>) -> Result<(), RpcError> {
        self.server_takes_tokens = message.offers().any(|offer| offer.is(digest::METHOD));
        for offer in message.offers() {
            if let (true, Ok(token)) = (offer.is(digest::METHOD), &self.token) {
                let initiated = digest::initiate(&offer, token, self.protection, &(self.nonce)()?)?;
                return self.initiate(offer, initiated, output);
            }
            #[cfg(feature = "kerberos")]
            if let (true, Some(server)) = (offer.is(kerberos::METHOD), &self.server_principal) {
                self.ticket = Some(TicketRequest::new(&offer, server.clone(), self.protection)?);
                return Ok(());
            }
        }
        match message.offers().find(|offer| offer.is(SIMPLE)) {
            Some(simple) if self.simple_fallback => {
                self.open(None)?;
                Side::Client.write(State::Initiate, None, &[simple], output)
            }
            simple => {
                Err(self.no_method(&list(message.offers().map(|offer| offer.method)), simple.is_some()))
            }
        }
    }

    /// Ends the handshake, unless Java would have used a token, and so called as another user.
    fn open(&mut self, agreement: Option<Agreement>) -> Result<(), RpcError> {
        let user = agreement.as_ref().map(|agreement| &agreement.identity.name);
        if self.server_takes_tokens
            && let Err(NoToken { candidates, .. }) = &self.token
            && let Some(token) =
                candidates.iter().find(|token| user.is_none() || token.owner().as_ref() != user)
        {
            return Err(refused(format_args!(
                "the calls would not run as the owner of the token for {}: pass the token that is meant to \
                 `ClientSasl::token`, or leave the token file out",
                Escaped(token.service())
            )));
        }
        self.channel.open(agreement);
        Ok(())
    }

    fn initiate(
        &mut self,
        offer: Offer<'_>,
        (token, mechanism): Initiated,
        output: &mut Vec<u8>,
    ) -> Result<(), RpcError> {
        self.mechanism = Some(mechanism);
        Side::Client.write(State::Initiate, Some(&token), &[Offer { challenge: None, ..offer }], output)
    }

    fn no_method(&self, offered: &str, simple: bool) -> RpcError {
        let mut cause = format!("the server offers {offered}, and the client has no credential for that");
        if let (true, Err(missing)) = (self.server_takes_tokens, &self.token) {
            cause += &format!(": {}", missing.cause);
            if !missing.candidates.is_empty() {
                cause += "; pass the token that is meant to `ClientSasl::token`";
            }
        }
        if offered.contains("KERBEROS") {
            cause += "; Kerberos needs `ClientSasl::kerberos`";
        }
        if simple {
            cause += "; to go on without authentication, call `ClientSasl::allow_simple_fallback`";
        }
        refused(cause)
    }
}

impl Layer for ClientLayer {
    fn receive(
        &mut self,
        mut input: &[u8],
        plain: &mut Vec<u8>,
        output: &mut Vec<u8>,
    ) -> Result<(), RpcError> {
        self.handshake(&mut input, output).map_err(|error| error.with_outcome(Outcome::NotRun))?;
        self.channel.receive(input, plain)
    }

    fn send(&mut self, plain: &[u8], output: &mut Vec<u8>) -> Result<(), RpcError> {
        let skipped = self.to_skip.min(plain.len());
        self.to_skip -= skipped;
        self.channel.send(&plain[skipped..], output)
    }

    fn progress(&self) -> Progress {
        match self.channel.progress() {
            Progress::Transparent if self.to_skip > 0 => Progress::Transforming,
            progress => progress,
        }
    }

    fn identity(&self) -> Option<&Identity> {
        self.channel.identity.as_ref()
    }

    fn held(&self) -> usize {
        self.channel.held()
    }

    #[cfg(feature = "kerberos")]
    fn poll_work(&mut self) -> Option<crate::security::Work> {
        self.ticket.as_mut()?.work.take()
    }
}

/// A NameNode that is on standby or starting cannot check tokens, and says so with the code of a refusal.
fn verdict(error: RpcError) -> RpcError {
    let kind = match error.detail().class() {
        class if class == RemoteError::standby("").class() => ErrorKind::Standby,
        class if class == RemoteError::retriable("").class() => ErrorKind::Retriable,
        _ => return error,
    };
    RpcError::new(kind, Outcome::NotRun).with_detail(error.detail().clone())
}
