//! KERBEROS: the GSSAPI mechanism of RFC 4752, on the system's library.
//!
//! That library reads the keytab and the clock. What may wait for the KDC is handed out as [`Work`].

use core::fmt;
use std::boxed::Box;
use std::string::{String, ToString};
use std::sync::mpsc;
use std::vec::Vec;
use std::{format, io};

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext, ServerCtx};
use libgssapi::credential::{Cred, CredUsage};
use libgssapi::error::{Error, MajorFlags};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_KRB5_PRINCIPAL, OidSet};
use rpc_proto::{Escaped, Proof, RpcError};

use super::mechanism::{Agreement, Initiated, Initiator, MAX_TOKEN, Method, Responder, Step, Wrapper};
use super::message::Offer;
use super::{Acceptable, Protection, broken, invalid, refused, sasl_failure};
use crate::security::{Identity, Work};

pub(super) const METHOD: Method = ("KERBEROS", "GSSAPI");
const HOST: &str = "_HOST";
const ORDERED: CtxFlags = CtxFlags::GSS_C_REPLAY_FLAG.union(CtxFlags::GSS_C_SEQUENCE_FLAG);

/// A server's name: `service/host`, with or without `@REALM`.
#[derive(Clone, Debug)]
pub(super) struct Principal {
    service: String,
    host: String,
    realm: Option<String>,
}

impl Principal {
    pub(super) fn parse(text: &str) -> io::Result<Self> {
        let text = text.trim();
        let (name, realm) = text.split_once('@').map_or((text, None), |(name, realm)| (name, Some(realm)));
        match name.split_once('/') {
            Some((service, host)) if !service.is_empty() && !host.is_empty() && realm != Some("") => {
                Ok(Self { service: service.into(), host: host.into(), realm: realm.map(Into::into) })
            }
            _ => Err(invalid(format_args!(
                "\"{}\" is not a server's Kerberos principal, which is service/host or service/host@REALM",
                Escaped(text)
            ))),
        }
    }

    /// With `_HOST` replaced. DNS is not asked for another name, since its answer could be forged.
    pub(super) fn on(&self, host: &str) -> Self {
        let host =
            if self.host == HOST { host.trim_end_matches('.').to_lowercase() } else { self.host.clone() };
        Self { host, ..self.clone() }
    }

    pub(super) fn offer(&self) -> Offer<'_> {
        let ((method, mechanism), Self { service, host, .. }) = (METHOD, self);
        Offer { method, mechanism, protocol: Some(service), server_id: Some(host), challenge: None }
    }

    fn name(&self) -> Result<Name, Error> {
        Name::new(self.to_string().as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL))
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.service, self.host)?;
        self.realm.iter().try_for_each(|realm| write!(f, "@{realm}"))
    }
}

/// A client's first token, which may have to wait for the KDC.
pub(super) struct TicketRequest {
    pub(super) server: Principal,
    pub(super) work: Option<Work>,
    result: mpsc::Receiver<Result<Initiated, RpcError>>,
}

impl TicketRequest {
    /// Refuses an `offer` from any server but the expected one, since every host of a realm has some key.
    pub(super) fn new(
        offer: &Offer<'_>,
        server: Principal,
        acceptable: Acceptable,
    ) -> Result<Self, RpcError> {
        let (service, host) = (offer.protocol.unwrap_or_default(), offer.server_id.unwrap_or_default());
        if service != server.service || host != server.host {
            return Err(refused(format_args!(
                "the server's Kerberos principal is {service}/{host}, and `ClientSasl::kerberos` expects {server}"
            )));
        }
        let ((sender, result), target) = (mpsc::channel(), server.clone());
        let work = Box::new(move || drop(sender.send(initiate(&target, acceptable))));
        Ok(Self { server, work: Some(work), result })
    }

    pub(super) fn poll(&self) -> Option<Result<Initiated, RpcError>> {
        self.result.try_recv().ok()
    }
}

fn initiate(server: &Principal, acceptable: Acceptable) -> Result<Initiated, RpcError> {
    let flags =
        CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG | CtxFlags::GSS_C_CONF_FLAG | ORDERED;
    let mut context = ClientCtx::new(None, server.name().map_err(failed)?, flags, Some(GSS_MECH_KRB5));
    let token = context
        .step(None, None)
        .map_err(|error| refused(format_args!("no Kerberos ticket for {server} (see `kinit`): {error}")))?;
    Ok((token.as_deref().unwrap_or_default().into(), Box::new(Client { context, acceptable, chosen: None })))
}

struct Client {
    context: ClientCtx,
    acceptable: Acceptable,
    /// The protection, and the server's buffer.
    chosen: Option<(Protection, usize)>,
}

impl Initiator for Client {
    fn challenge(&mut self, token: &[u8]) -> Result<Vec<u8>, RpcError> {
        if !self.context.is_complete() {
            return Ok(self
                .context
                .step(Some(token), None)
                .map_err(failed)?
                .as_deref()
                .unwrap_or_default()
                .into());
        }
        let offer = Layers::read(&mut self.context, token)?;
        let protection = self.acceptable.choose(|level| offer.bits & bit(level) != 0)?;
        self.chosen = Some((protection, offer.buffer));
        Layers::write(&mut self.context, bit(protection))
    }

    fn finish(self: Box<Self>, _: &[u8]) -> Result<Agreement, RpcError> {
        let (protection, buffer) =
            self.chosen.ok_or_else(|| sasl_failure("the server did not prove who it is"))?;
        agree(self.context, protection, buffer)
    }
}

/// A server's principal and its key.
#[derive(Clone)]
pub(super) struct ServerKey {
    principal: Principal,
    credential: Cred,
}

impl ServerKey {
    pub(super) fn load(principal: &str) -> io::Result<Self> {
        let principal = Principal::parse(principal)?;
        if principal.host == HOST {
            return Err(invalid("a server's own Kerberos principal must name its host, in place of _HOST"));
        }
        let acquire = || {
            let mechanisms = OidSet::singleton(GSS_MECH_KRB5)?;
            Cred::acquire(Some(&principal.name()?), None, CredUsage::Accept, Some(&mechanisms))
        };
        let credential = acquire().map_err(|error| {
            invalid(format!("no Kerberos key for {principal} (see KRB5_KTNAME): {error}"))
        })?;
        Ok(Self { principal, credential })
    }

    pub(super) fn offer(&self) -> Offer<'_> {
        self.principal.offer()
    }

    pub(super) fn responder(&self, least: Protection, other_realms: &[String]) -> Box<dyn Responder> {
        let context = ServerCtx::new(Some(self.credential.clone()));
        Box::new(Server { context, least, other_realms: other_realms.into(), offered: false })
    }
}

struct Server {
    context: ServerCtx,
    least: Protection,
    /// The realms whose principals are admitted, beside the server's own.
    other_realms: Vec<String>,
    offered: bool,
}

impl Server {
    /// The KDC also issues tickets to every realm that it trusts, each of which can have an `alice` of its own.
    fn check_realm(&self) -> Result<(), RpcError> {
        let (client, server) = (text(self.context.source_name())?, text(self.context.target_name())?);
        let realm = realm_of(&client);
        if realm == realm_of(&server) || self.other_realms.iter().any(|other| other == realm) {
            return Ok(());
        }
        Err(refused(format_args!(
            "{} is not of the server's realm: to admit its realm, call `ServerSasl::trust_realm`",
            Escaped(&client)
        )))
    }
}

/// What follows the first `@` that no backslash escapes.
fn realm_of(principal: &str) -> &str {
    let mut rest = principal.chars();
    while let Some(character) = rest.next() {
        match character {
            '@' => break,
            '\\' => _ = rest.next(),
            _ => {}
        }
    }
    rest.as_str()
}

fn text(principal: Result<Name, Error>) -> Result<String, RpcError> {
    let bytes = principal.and_then(|name| name.display_name()).map_err(failed)?;
    String::from_utf8(bytes.to_vec()).map_err(|_| sasl_failure("a Kerberos principal is not UTF-8"))
}

impl Responder for Server {
    fn respond(mut self: Box<Self>, token: &[u8]) -> Result<Step, RpcError> {
        if !self.context.is_complete()
            && let Some(answer) = self.context.step(token, None).map_err(failed)?
        {
            return Ok(Step::Challenge(answer.to_vec(), self));
        }
        if !core::mem::replace(&mut self.offered, true) {
            let offer = Layers::write(&mut self.context, self.least.and_stronger().map(bit).sum())?;
            return Ok(Step::Challenge(offer, self));
        }
        let choice = Layers::read(&mut self.context, token)?;
        let protection =
            self.least.admit(Protection::ALL.into_iter().find(|&level| bit(level) == choice.bits))?;
        self.check_realm()?;
        let agreement = agree(self.context, protection, choice.buffer)?;
        if !choice.acts_as.is_empty() && choice.acts_as != agreement.identity.name.as_bytes() {
            return Err(sasl_failure("the client's authorization id is not its principal"));
        }
        Ok(Step::Success(None, agreement))
    }
}

/// The server's offer of protections, or the client's choice of one.
struct Layers {
    bits: u8,
    buffer: usize,
    acts_as: Vec<u8>,
}

impl Layers {
    fn read(context: &mut impl SecurityContext, token: &[u8]) -> Result<Self, RpcError> {
        match *context.unwrap(token).map_err(failed)? {
            [bits, a, b, c, ref acts_as @ ..] => {
                Ok(Self { bits, buffer: u32::from_be_bytes([0, a, b, c]) as usize, acts_as: acts_as.into() })
            }
            _ => Err(sasl_failure("malformed GSSAPI protection message")),
        }
    }

    fn write(context: &mut impl SecurityContext, bits: u8) -> Result<Vec<u8>, RpcError> {
        let buffer = if bits == bit(Protection::Authentication) { 0 } else { MAX_TOKEN as u32 };
        let [_, a, b, c] = buffer.to_be_bytes();
        Ok(context.wrap(false, &[bits, a, b, c]).map_err(failed)?.to_vec())
    }
}

fn bit(protection: Protection) -> u8 {
    1 << protection as u8
}

fn agree(
    context: impl SecurityContext + Send + 'static,
    protection: Protection,
    peer_buffer: usize,
) -> Result<Agreement, RpcError> {
    let flags = context.flags().map_err(failed)?;
    if flags.contains(CtxFlags::GSS_C_ANON_FLAG) {
        return Err(sasl_failure("an anonymous Kerberos ticket proves nobody"));
    }
    if protection > Protection::Authentication && !flags.intersects(ORDERED) {
        return Err(sasl_failure("the Kerberos context cannot detect replayed frames"));
    }
    let identity = Identity { name: text(context.source_name())?, real_user: None, proof: Proof::Kerberos };
    Agreement::new(
        identity,
        protection,
        peer_buffer,
        Seal { context, encrypt: protection == Protection::Privacy },
    )
}

struct Seal<C> {
    context: C,
    encrypt: bool,
}

impl<C: SecurityContext + Send> Wrapper for Seal<C> {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, RpcError> {
        let token = self.context.wrap(self.encrypt, plain);
        Ok(token.map_err(|error| broken(format_args!("Kerberos cannot wrap a frame: {error}")))?.to_vec())
    }

    fn unwrap(&mut self, token: &[u8], plain: &mut Vec<u8>) -> Result<(), RpcError> {
        const OUT_OF_SEQUENCE: MajorFlags = MajorFlags::GSS_S_DUPLICATE_TOKEN
            .union(MajorFlags::GSS_S_OLD_TOKEN)
            .union(MajorFlags::GSS_S_UNSEQ_TOKEN)
            .union(MajorFlags::GSS_S_GAP_TOKEN);
        let unwrapped = self.context.unwrap(token).map_err(|error| {
            if error.major.intersects(OUT_OF_SEQUENCE) {
                broken("a wrapped frame is out of sequence: it was replayed, or another was lost")
            } else {
                broken(format_args!("a wrapped frame fails its integrity check: it was altered: {error}"))
            }
        })?;
        if self.encrypt && !is_encrypted(token) {
            return Err(broken(
                "privacy was agreed, and a frame is only signed: the peer must encrypt each one",
            ));
        }
        plain.extend_from_slice(&unwrapped);
        Ok(())
    }
}

/// Whether the header of a genuine wrap token says that it is encrypted. GSSAPI unwraps signed and encrypted
/// tokens alike, and its Rust binding does not say which one it was given.
fn is_encrypted(token: &[u8]) -> bool {
    const SEALED: u8 = 0x02;
    /// Kerberos's object identifier, with its tag and length.
    const OID_LEN: usize = 11;
    // RFC 2743, 3.1: the tokens of older ciphers start with a tag, a DER length and the mechanism.
    let header = match *token {
        [0x60, 0..0x80, ref rest @ ..] => rest.get(OID_LEN..),
        [0x60, length, ref rest @ ..] => rest.get(usize::from(length & 0x7f) + OID_LEN..),
        _ => Some(token),
    };
    match header {
        // RFC 4121, 4.2.6.2.
        Some([0x05, 0x04, flags, ..]) => flags & SEALED != 0,
        // RFC 1964, 1.2.2: the algorithm that signs, and then the one that seals.
        Some([0x02, 0x01, _, _, first, second, ..]) => [*first, *second] != [0xff, 0xff],
        _ => false,
    }
}

fn failed(error: Error) -> RpcError {
    sasl_failure(format_args!("Kerberos: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_at_sign_does_not_start_the_realm() {
        assert_eq!(realm_of(r"bob\@EXAMPLE.COM@OTHER.COM"), "OTHER.COM");
        assert_eq!(realm_of(r"bob@OTHER\@EXAMPLE.COM"), r"OTHER\@EXAMPLE.COM");
        assert_eq!(realm_of(r"bob\\@EXAMPLE.COM"), "EXAMPLE.COM");
    }

    #[test]
    fn the_tokens_of_older_ciphers_say_whether_they_are_encrypted() {
        let oid = b"\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
        for start in [&b"\x60\x30"[..], b"\x60\x82\x01\x30"] {
            assert!(is_encrypted(&[start, oid, b"\x02\x01\x11\x00\x10\x00\xff\xff"].concat()));
            assert!(!is_encrypted(&[start, oid, b"\x02\x01\x11\x00\xff\xff\xff\xff"].concat()));
            assert!(!is_encrypted(start));
        }
    }
}
