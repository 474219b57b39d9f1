//! TOKEN: DIGEST-MD5 (RFC 2831), with the token's identifier as the user and both it and the password in base64.

mod directives;
mod seal;

use std::boxed::Box;
use std::format;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::string::String;
use std::sync::Arc;
use std::vec::Vec;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use md5::{Digest, Md5};
use rpc_proto::{Proof, RemoteError, RpcError};
use subtle::ConstantTimeEq;

use self::directives::{Directives, quoted};
use self::seal::{CIPHER, Seal, check_cipher};
use super::mechanism::{Agreement, Initiated, Initiator, MAX_TOKEN, Method, Responder, Step};
use super::message::{Offer, Side};
use super::{Acceptable, Protection, Secret, SecretStore, Token, refused, sasl_failure};
use crate::security::Identity;

pub(super) const METHOD: Method = ("TOKEN", "DIGEST-MD5");
const REALM: &str = "default";
const URI: &str = "/default";
const FIRST_USE: &str = "00000001";
const INVALID_TOKEN: &str = "org.apache.hadoop.security.token.SecretManager$InvalidToken";

/// Where nonces come from. Only a test that replays a capture has another source than [`random_nonce`].
pub(super) type Nonce = fn() -> Result<String, RpcError>;

pub(super) fn random_nonce() -> Result<String, RpcError> {
    let mut bytes = [0; 30];
    getrandom::fill(&mut bytes).map_err(|error| refused(format_args!("no random nonce: {error}")))?;
    Ok(BASE64.encode(bytes))
}

pub(super) fn offer(challenge: &str) -> Offer<'_> {
    let ((method, mechanism), challenge) = (METHOD, Some(challenge.as_bytes()));
    Offer { method, mechanism, protocol: Some(""), server_id: Some(REALM), challenge }
}

/// Answers the challenge in `offer`.
pub(super) fn initiate(
    offer: &Offer<'_>,
    token: &Token,
    acceptable: Acceptable,
    cnonce: &str,
) -> Result<Initiated, RpcError> {
    let challenge = Directives::parse(offer.challenge.unwrap_or_default())?;
    let protection = acceptable.choose(|level| challenge.lists("qop", "auth", qop(level)))?;
    check_cipher(protection, challenge.lists("cipher", "", CIPHER))?;
    let user = BASE64.encode(&token.identifier);
    let uri = format!("{}/{}", offer.protocol.unwrap_or_default(), offer.server_id.unwrap_or_default());
    let (realm, nonce) = (challenge.get("realm").unwrap_or_default(), challenge.require("nonce")?);
    let exchange = Exchange { user: &user, realm, nonce, cnonce, uri: &uri, protection };
    let key = exchange.key(&token.password);

    let (proof, qop) = (exchange.proof(&key, Side::Client), qop(protection));
    let [user, realm, nonce, cnonce, uri] = [&user, realm, nonce, cnonce, &uri].map(quoted);
    let cipher_choice =
        if protection == Protection::Privacy { format!(",cipher={}", quoted(CIPHER)) } else { String::new() };
    let response = format!(
        "charset=utf-8,username={user},realm={realm},nonce={nonce},nc={FIRST_USE},cnonce={cnonce},\
         digest-uri={uri},maxbuf={MAX_TOKEN},response={proof},qop={qop}{cipher_choice}"
    );

    // Only the server knows whom a token of another kind names.
    let name = token.owner().unwrap_or_default();
    let identity = Identity { name, real_user: None, proof: Proof::HadoopToken };
    let seal = Seal::new(&key, protection, Side::Client);
    let agreement = Agreement::new(identity, protection, challenge.max_buffer()?, seal)?;
    Ok((response.into(), Box::new(Client { server_proof: exchange.proof(&key, Side::Server), agreement })))
}

struct Client {
    server_proof: String,
    agreement: Agreement,
}

impl Initiator for Client {
    fn challenge(&mut self, _: &[u8]) -> Result<Vec<u8>, RpcError> {
        Err(sasl_failure("the server sent a second DIGEST-MD5 challenge"))
    }

    fn finish(self: Box<Self>, token: &[u8]) -> Result<Agreement, RpcError> {
        if !same(Directives::parse(token)?.get("rspauth").unwrap_or_default(), &self.server_proof) {
            return Err(sasl_failure("the server did not prove that it knows the token's password"));
        }
        Ok(self.agreement)
    }
}

pub(super) struct Server {
    pub(super) secrets: Arc<dyn SecretStore>,
    pub(super) protection: Protection,
    pub(super) nonce: String,
}

impl Server {
    pub(super) fn challenge(&self) -> String {
        let levels = self.protection.and_stronger().map(qop).collect::<Vec<_>>().join(",");
        let nonce = &self.nonce;
        format!(
            r#"realm="{REALM}",nonce="{nonce}",qop="{levels}",charset=utf-8,cipher="{CIPHER}",algorithm=md5-sess"#
        )
    }

    /// Anyone chooses the identifier, so a store that panics on it must end no other connection.
    fn look_up(&self, identifier: &[u8]) -> Result<Secret, RpcError> {
        catch_unwind(AssertUnwindSafe(|| self.secrets.look_up(identifier)))
            .map_err(|_| refused("the server's secret store panicked"))?
            .map_err(invalid_token)
    }
}

impl Responder for Server {
    fn respond(self: Box<Self>, token: &[u8]) -> Result<Step, RpcError> {
        let response = Directives::parse(token)?;
        for (name, expected) in
            [("realm", REALM), ("nonce", &self.nonce), ("nc", FIRST_USE), ("digest-uri", URI)]
        {
            if response.require(name)? != expected {
                return Err(sasl_failure(format_args!("the response's {name} does not match the challenge")));
            }
        }
        let chosen = response.get("qop").unwrap_or("auth");
        let protection =
            self.protection.admit(Protection::ALL.into_iter().find(|&level| qop(level) == chosen))?;
        check_cipher(protection, response.get("cipher") == Some(CIPHER))?;
        let (user, cnonce) = (response.require("username")?, response.require("cnonce")?);
        let identifier =
            BASE64.decode(user).map_err(|_| sasl_failure("the token's identifier is not base64"))?;
        let secret = self.look_up(&identifier)?;

        let exchange = Exchange { user, realm: REALM, nonce: &self.nonce, cnonce, uri: URI, protection };
        let key = exchange.key(&secret.password);
        if !same(response.require("response")?, &exchange.proof(&key, Side::Client)) {
            return Err(sasl_failure("the token's password is wrong"));
        }
        let identity = Identity { name: secret.user, real_user: secret.real_user, proof: Proof::HadoopToken };
        let seal = Seal::new(&key, protection, Side::Server);
        let agreement = Agreement::new(identity, protection, response.max_buffer()?, seal)?;
        Ok(Step::Success(Some(format!("rspauth={}", exchange.proof(&key, Side::Server)).into()), agreement))
    }
}

fn invalid_token(error: RemoteError) -> RpcError {
    let classless = error.class() == RemoteError::new("").class();
    refused("").with_detail(if classless {
        RemoteError::with_class(INVALID_TOKEN, error.message())
    } else {
        error
    })
}

/// What both sides hash.
struct Exchange<'a> {
    user: &'a str,
    realm: &'a str,
    nonce: &'a str,
    cnonce: &'a str,
    uri: &'a str,
    protection: Protection,
}

impl Exchange<'_> {
    /// The RFC's H(A1).
    fn key(&self, password: &[u8]) -> [u8; 16] {
        let Self { user, realm, nonce, cnonce, .. } = self;
        let secret = Md5::digest(format!("{user}:{realm}:{}", BASE64.encode(password)));
        Md5::new_with_prefix(secret).chain_update(format!(":{nonce}:{cnonce}")).finalize().into()
    }

    /// The client's `response`, or the server's `rspauth`.
    fn proof(&self, key: &[u8; 16], side: Side) -> String {
        let Self { nonce, cnonce, uri, protection, .. } = *self;
        let hex = |digest: [u8; 16]| format!("{:032x}", u128::from_be_bytes(digest));
        let verb = if side == Side::Client { "AUTHENTICATE" } else { "" };
        let zeros =
            if protection == Protection::Authentication { "" } else { ":00000000000000000000000000000000" };
        let (a1, a2) = (hex(*key), hex(Md5::digest(format!("{verb}:{uri}{zeros}")).into()));
        hex(Md5::digest(format!("{a1}:{nonce}:{FIRST_USE}:{cnonce}:{}:{a2}", qop(protection))).into())
    }
}

fn qop(protection: Protection) -> &'static str {
    ["auth", "auth-int", "auth-conf"][protection as usize]
}

fn same(given: &str, expected: &str) -> bool {
    given.as_bytes().ct_eq(expected.as_bytes()).into()
}
