//! Whom a server lets in, and as whom.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddr;

use rpc_proto::wire::{ClientId, Hello};
use rpc_proto::{ErrorKind, Escaped, Outcome, Proof, RpcError, User};

use super::{Acceptor, Identity};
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
    pub fn cache_key(&self, client: ClientId, call: u64) -> crate::admission::CacheKey {
        crate::admission::CacheKey { user: self.name.clone(), client, call }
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
        let refuse = |kind| RpcError::new(kind, Outcome::NotRun);
        if [hello.user, hello.real_user, hello.protocol]
            .into_iter()
            .flatten()
            .any(|name| name.len() > MAX_NAME)
        {
            return Err(refuse(ErrorKind::BadRequest)
                .because(format_args!("a name in the hello is longer than {MAX_NAME} bytes")));
        }
        let proven = match (hello.token, &self.authenticator) {
            (Some(token), Some(check)) => {
                let name =
                    check(token).map_err(|reason| refuse(ErrorKind::Unauthenticated).because(reason))?;
                Some(Identity { name, real_user: None, proof: Proof::BearerToken })
            }
            _ => proven,
        };
        let claimed = hello.user.filter(|name| !name.is_empty());
        let (name, real) = match &proven {
            None if self.authenticates() => {
                let cause = "SIMPLE authentication is not enabled: the server requires credentials";
                return Err(refuse(ErrorKind::Unauthenticated).because(cause));
            }
            None => (claimed, hello.real_user),
            // Only SASL's clients leave their own name out, so only there does another name ask to act for it.
            Some(Identity { name, real_user, proof }) => match claimed.filter(|claimed| claimed != name) {
                Some(user)
                    if hello.real_user.is_some() || matches!(proof, Proof::Kerberos | Proof::HadoopToken) =>
                {
                    if *proof == Proof::HadoopToken
                        || !self.proxy_rule.as_ref().is_some_and(|rule| rule(name, user, peer))
                    {
                        let cause = alloc::format!(
                            "{} is not allowed to impersonate {}",
                            Escaped(name),
                            Escaped(user)
                        );
                        return Err(refuse(ErrorKind::Denied).because(cause));
                    }
                    (Some(user), Some(&**name))
                }
                _ => (Some(&**name), real_user.as_deref()),
            },
        };
        Ok(Admitted {
            client: hello.client,
            protocol: hello.protocol.map(Box::from),
            name: name.map(Arc::from),
            real: real.map(Box::from),
            proof: proven.as_ref().map(|identity| identity.proof),
        })
    }
}
