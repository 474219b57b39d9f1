//! Whom a server lets in, and as whom.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddr;

use rpc_proto::wire::{ClientId, Hello};
use rpc_proto::{ErrorKind, Escaped, Outcome, Proof, RpcError, User};

use super::errors::refused;
use super::{Acceptor, Identity, Level};
use crate::admission::CacheKey;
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

    /// What names one of its calls in the retry cache.
    pub fn cache_key(&self, client: ClientId, call: u64) -> CacheKey {
        CacheKey { user: self.name.clone(), client, call }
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

    /// Sets what says whether a proven user (first) may act for another (second) from an address.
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
        let (name, real) = match &proven {
            Some(identity) => self.users(identity, hello, peer)?,
            None => (hello.user.filter(|name| !name.is_empty()), hello.real_user),
        };
        Ok(Admitted {
            client: hello.client,
            protocol: hello.protocol.map(Box::from),
            name: name.map(Arc::from),
            real: real.map(Box::from),
            proof: proven.as_ref().map(|identity| identity.proof),
        })
    }

    /// A bearer token outranks a certificate, which may name only the machine.
    fn prove(&self, hello: &Hello<'_>, by_layers: Option<Identity>) -> Result<Option<Identity>, RpcError> {
        let proven = match (hello.token, &self.authenticator) {
            (Some(token), Some(check)) => {
                let name = check(token).map_err(refused)?;
                Some(Identity { name, real_user: None, proof: Proof::BearerToken })
            }
            _ => by_layers,
        };
        match proven {
            Some(identity) if identity.name.is_empty() => Err(refused("the credential names nobody")),
            None if self.authenticates() => Err(refused(self.demand())),
            proven => Ok(proven),
        }
    }

    /// It starts as Java's does, for those who search for that.
    fn demand(&self) -> String {
        let has_sasl = self.acceptors.iter().any(|acceptor| acceptor.level() == Level::Sasl);
        let wanted = match (self.authenticator.is_some(), has_sasl) {
            (true, true) => "a bearer token on the native wire, or SASL on Hadoop's",
            (true, false) => "a bearer token, on the native wire",
            (false, true) => "a token or Kerberos, by SASL on Hadoop's wire",
            (false, false) => "credentials",
        };
        alloc::format!("SIMPLE authentication is not enabled: the server requires {wanted}")
    }

    /// The user of a proven client's calls, and who acts for that user.
    fn users<'a>(
        &self,
        identity: &'a Identity,
        hello: &Hello<'a>,
        peer: Option<SocketAddr>,
    ) -> Result<(Option<&'a str>, Option<&'a str>), RpcError> {
        let Identity { name, real_user, proof } = identity;
        // Only SASL's clients leave their own name out, so only there does another name ask to act for it.
        let by_sasl = matches!(proof, Proof::Kerberos | Proof::HadoopToken);
        // Asking to act for oneself takes the rule too, or a gateway's caller could claim the gateway's name.
        let Some(user) = hello.user.filter(|user| hello.real_user.is_some() || by_sasl && user != name)
        else {
            return Ok((Some(name), real_user.as_deref()));
        };
        let allows = |rule: &ProxyRule| !user.is_empty() && rule(name, user, peer);
        if *proof != Proof::HadoopToken && self.proxy_rule.as_deref().is_some_and(allows) {
            return Ok((Some(user), Some(name)));
        }
        let (name, user) = (Escaped(name), Escaped(user));
        Err(RpcError::new(ErrorKind::Denied, Outcome::NotRun)
            .because(format_args!("{name} is not allowed to impersonate {user}")))
    }
}
