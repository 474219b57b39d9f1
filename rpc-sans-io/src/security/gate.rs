//! Whom a server lets in, and as whom.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddr;

use rpc_proto::wire::{ClientId, Hello};
use rpc_proto::{ErrorKind, Escaped, Outcome, Proof, RpcError, User};

use super::claim::{ANONYMOUS, non_blank};
use super::errors::{another_users_credential, denied, refused};
use super::{Acceptor, Identity, Level};
use crate::transport::Pipe;

/// The longest name of a user or a protocol in a hello.
const MAX_NAME: usize = 1024;

type Authenticator = dyn Fn(&[u8]) -> Result<String, String> + Send + Sync;
type ProxyRule = dyn Fn(&str, &str, Option<SocketAddr>) -> bool + Send + Sync;

/// A server's security settings. If anything in it can prove who a client is, every client must be proven.
#[derive(Default)]
pub struct Gate {
    acceptors: Vec<Box<dyn Acceptor>>,
    authenticator: Option<Box<Authenticator>>,
    proxy_rule: Option<Box<ProxyRule>>,
}

/// A client whose hello was accepted.
#[derive(Debug)]
pub struct Admitted {
    /// The client's id.
    pub client: ClientId,
    /// The protocol that a Hadoop client named.
    pub protocol: Option<Box<str>>,
    name: Option<Arc<str>>,
    real: Option<Box<str>>,
    proof: Option<Proof>,
}

impl Admitted {
    /// Who it is.
    pub fn user(&self) -> User<'_> {
        User::new(self.name.as_deref(), self.real.as_deref(), self.proof)
    }

    /// The user's name, without a copy of it.
    pub fn shared_name(&self) -> Option<Arc<str>> {
        self.name.clone()
    }
}

impl Gate {
    /// Adds a layer to every connection.
    pub fn add(&mut self, acceptor: impl Acceptor) {
        self.acceptors.push(Box::new(acceptor));
        self.acceptors.sort_by_key(|acceptor| acceptor.level());
    }

    /// Sets what turns a bearer token into a user's name, or into the reason for refusing it.
    pub fn set_authenticator(
        &mut self,
        check: impl Fn(&[u8]) -> Result<String, String> + Send + Sync + 'static,
    ) {
        self.authenticator = Some(Box::new(check));
    }

    /// Sets what says whether a user (first) may act for another (second) from an address. Without a rule,
    /// nobody may on a server with authentication, and everybody may on one without.
    pub fn set_proxy_rule(
        &mut self,
        rule: impl Fn(&str, &str, Option<SocketAddr>) -> bool + Send + Sync + 'static,
    ) {
        self.proxy_rule = Some(Box::new(rule));
    }

    /// Gives what is wrong with the settings, if anything is. Call it before serving.
    pub fn check(&self) -> Result<(), &'static str> {
        Level::check_distinct(self.acceptors.iter().map(|acceptor| acceptor.level()))
    }

    /// Whether every client must prove who it is.
    pub fn authenticates(&self) -> bool {
        self.authenticator.is_some() || self.acceptors.iter().any(|acceptor| acceptor.authenticates())
    }

    /// The pipe for a new connection.
    pub fn pipe(&self) -> Result<Pipe, RpcError> {
        self.acceptors.iter().map(|acceptor| acceptor.accept()).collect::<Result<_, _>>().map(Pipe::new)
    }

    /// Judges a hello, given what the connection's layers have proven.
    pub fn admit(
        &self,
        hello: &Hello<'_>,
        proven: Option<Identity>,
        peer: Option<SocketAddr>,
    ) -> Result<Admitted, RpcError> {
        let names = [hello.user, hello.real_user, hello.protocol];
        if names.into_iter().flatten().any(|name| name.len() > MAX_NAME) {
            let cause = alloc::format!("a name in the hello is longer than {MAX_NAME} bytes");
            return Err(RpcError::new(ErrorKind::BadRequest, Outcome::NotRun).because(cause));
        }
        let proven = self.prove(hello, proven)?;
        let user = match &proven {
            Some(identity) => self.proven_user(identity, hello, peer)?,
            None => self.claimed_user(hello, peer)?,
        };
        Ok(Admitted {
            client: hello.client,
            protocol: hello.protocol.map(Box::from),
            name: user.claimed_name().map(Arc::from),
            real: user.real_user().map(Box::from),
            proof: user.proof(),
        })
    }

    /// A bearer token outranks a certificate, which may name only the machine.
    fn prove(&self, hello: &Hello<'_>, by_layers: Option<Identity>) -> Result<Option<Identity>, RpcError> {
        let proven = match (hello.token, &self.authenticator) {
            (Some(_), Some(_)) if self.protects_only_by_sasl() => {
                return Err(refused(
                    "the server requires SASL's integrity or privacy, which a bearer token does not give: \
                     add `ServerTls` to it, or take bearer tokens on a server of their own",
                ));
            }
            (Some(token), Some(check)) => {
                let name = check(token).map_err(refused)?;
                Some(Identity { name, real_user: None, proof: Proof::BearerToken })
            }
            (Some(_), None) if by_layers.is_some() => {
                return Err(refused(
                    "the server takes no bearer token, and would run the calls as the certificate's user: \
                     leave the token out, or give the server `authenticate`",
                ));
            }
            _ => by_layers,
        };
        match proven {
            Some(identity) if non_blank(Some(&identity.name)).is_none() => {
                Err(refused(match identity.proof {
                    Proof::Certificate => {
                        "the certificate names nobody: issue it with a common name or, if its CA has name \
                     constraints, with a DNS name that they list"
                    }
                    _ => "the credential names nobody",
                }))
            }
            None if self.authenticates() => Err(refused(self.demand())),
            proven => Ok(proven),
        }
    }

    fn has(&self, level: Level) -> bool {
        self.acceptors.iter().any(|acceptor| acceptor.level() == level)
    }

    /// Whether calls must be signed or encrypted, and those on the native wire would not be.
    fn protects_only_by_sasl(&self) -> bool {
        !self.has(Level::Tls) && self.acceptors.iter().any(|acceptor| acceptor.protects())
    }

    /// It starts as Java's does, for those who search for that.
    fn demand(&self) -> String {
        let takes_bearer = self.authenticator.is_some() && !self.protects_only_by_sasl();
        let wanted = match (takes_bearer, self.has(Level::Sasl)) {
            (true, true) => "a bearer token on the native wire, or SASL on Hadoop's",
            (true, false) => "a bearer token, on the native wire",
            (false, true) => "a token or Kerberos, by SASL on Hadoop's wire",
            (false, false) if self.has(Level::Tls) => "a client certificate, and its TLS handshake had none",
            (false, false) => "credentials",
        };
        alloc::format!("SIMPLE authentication is not enabled: the server requires {wanted}")
    }

    /// The user of a proven client's calls.
    fn proven_user<'a>(
        &self,
        identity: &'a Identity,
        hello: &Hello<'a>,
        peer: Option<SocketAddr>,
    ) -> Result<User<'a>, RpcError> {
        let (own, proof) = (identity.name.as_str(), identity.proof);
        if hello.requires_user && hello.user != Some(own) {
            return Err(another_users_credential(hello.user.unwrap_or_default(), own));
        }
        // Only SASL's clients leave their own name out, so only there does another name ask to act for it.
        let by_sasl = matches!(proof, Proof::Kerberos | Proof::HadoopToken);
        let names_another = by_sasl && hello.user.is_some_and(|user| user != own);
        if hello.real_user.is_none() && !names_another {
            let real = non_blank(identity.real_user.as_deref()).filter(|&real| real != own);
            return Ok(User::new(Some(own), real, Some(proof)));
        }
        // Asking to act for oneself takes the rule too, or a gateway's caller could claim the gateway's name.
        let user = proxy_user(own, hello, |user| {
            proof != Proof::HadoopToken && self.proxy_rule.as_ref().is_some_and(|rule| rule(own, user, peer))
        })?;
        Ok(User::new(Some(user), Some(own), Some(proof)))
    }

    /// The user of a client's calls on a server with no authentication.
    fn claimed_user<'a>(&self, hello: &Hello<'a>, peer: Option<SocketAddr>) -> Result<User<'a>, RpcError> {
        if hello.real_user.is_none() {
            return Ok(User::new(non_blank(hello.user), None, None));
        }
        let real = non_blank(hello.real_user).unwrap_or(ANONYMOUS);
        let user = proxy_user(real, hello, |user| {
            self.proxy_rule.as_ref().is_none_or(|rule| rule(real, user, peer))
        })?;
        Ok(User::new(Some(user), Some(real), None))
    }
}

/// The user for whom `real` asks to act in `hello`, if it names one and that `is_allowed`.
fn proxy_user<'a>(
    real: &str,
    hello: &Hello<'a>,
    is_allowed: impl FnOnce(&str) -> bool,
) -> Result<&'a str, RpcError> {
    let real = Escaped(real);
    match non_blank(hello.user) {
        Some(user) if is_allowed(user) => Ok(user),
        Some(user) => Err(denied(format_args!(
            "{real} is not allowed to impersonate {} (see `allow_proxy_users`)",
            Escaped(user)
        ))),
        None => Err(denied(format_args!(
            "{real} is not allowed to impersonate a blank name: give the proxy user a name"
        ))),
    }
}
