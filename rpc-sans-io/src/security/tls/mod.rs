//! TLS 1.3 and 1.2 by rustls, under either wire. Names and chains are always verified.
//!
//! Certificates and keys are given as the contents of PEM files. One file may hold both a chain and its key.

mod clients;
mod pem;
mod session;

use std::boxed::Box;
use std::sync::Arc;
use std::{fmt, io};

use rpc_proto::wire::Dialect;
use rpc_proto::{Escaped, RpcError};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::ServerName;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection};

use self::clients::ClientRoots;
use self::session::Session;
use super::errors::{self, invalid};
use super::{Acceptor, Connector, Layer, Level, Peer};

/// A client's TLS settings.
#[derive(Clone)]
pub struct ClientTls {
    config: Arc<ClientConfig>,
    server_name: Option<ServerName<'static>>,
}

impl ClientTls {
    /// Trusts the certificate authorities in `roots`, and no others.
    pub fn with_roots(roots: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::trusting(pem::roots(roots.as_ref())?)
    }

    /// Trusts the system's certificate authorities, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub fn with_system_roots() -> io::Result<Self> {
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        match found.errors.first() {
            _ if !roots.is_empty() => Self::trusting(roots),
            Some(error) => Err(invalid(format_args!("cannot read the system's root certificates: {error}"))),
            None => Err(invalid("the system has no root certificates")),
        }
    }

    /// Shows `chain` to a server that asks for a certificate. The client's own certificate comes first.
    pub fn certificate(mut self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        let certificate = certified(chain.as_ref(), key.as_ref())?;
        Arc::make_mut(&mut self.config).client_auth_cert_resolver = certificate;
        Ok(self)
    }

    /// Expects `name` in the server's certificate, in place of the host that the client connects to.
    pub fn server_name(self, name: &str) -> io::Result<Self> {
        Ok(Self { server_name: Some(server_name(name)?), ..self })
    }

    fn trusting(roots: RootCertStore) -> io::Result<Self> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .with_root_certificates(roots);
        let mut config = config.with_no_client_auth();
        // Clones share a session store, and one with another certificate must not resume this one's session.
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self { config: Arc::new(config), server_name: None })
    }
}

impl Connector for ClientTls {
    fn level(&self) -> Level {
        Level::Tls
    }

    fn authenticates(&self) -> bool {
        self.config.client_auth_cert_resolver.has_certs()
    }

    fn connect(&self, _: Dialect, server: &Peer<'_>) -> Result<Box<dyn Layer>, RpcError> {
        let name = self.server_name.clone().map_or_else(|| server_name(server.host), Ok).map_err(refused)?;
        let connection = ClientConnection::new(self.config.clone(), name).map_err(refused)?;
        Ok(Box::new(Session::new(connection.into(), None)))
    }
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTls").field("server_name", &self.server_name).finish_non_exhaustive()
    }
}

/// A server's TLS settings. A server that has them takes no plain connection.
#[derive(Clone)]
pub struct ServerTls {
    config: Arc<ServerConfig>,
    client_roots: Option<Arc<ClientRoots>>,
}

impl ServerTls {
    /// Shows `chain` to every client. The server's own certificate comes first.
    pub fn new(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::build(certified(chain.as_ref(), key.as_ref())?, None)
    }

    /// Takes only clients with a certificate from an authority in `roots`. The user is the certificate's
    /// last common name or, if it has none, its first DNS, URI or email name.
    ///
    /// Under a CA with name constraints the user is a DNS name, since only those are checked against them:
    /// the one that equals the common name, or else the first.
    pub fn require_client_certificate(self, roots: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::build(self.config.cert_resolver.clone(), Some(pem::roots(roots.as_ref())?))
    }

    fn build(
        certificate: Arc<dyn rustls::server::ResolvesServerCert>,
        client_roots: Option<RootCertStore>,
    ) -> io::Result<Self> {
        let client_roots = client_roots.map(|roots| Arc::new(ClientRoots(roots)));
        let verifier = match &client_roots {
            Some(roots) => roots.verifier().map_err(invalid)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(certificate);
        // Connections are long-lived, and without resumption each one checks the certificates afresh.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self { config: Arc::new(config), client_roots })
    }
}

impl Acceptor for ServerTls {
    fn level(&self) -> Level {
        Level::Tls
    }

    fn authenticates(&self) -> bool {
        self.client_roots.is_some()
    }

    fn accept(&self) -> Result<Box<dyn Layer>, RpcError> {
        let connection = ServerConnection::new(self.config.clone()).map_err(refused)?;
        Ok(Box::new(Session::new(connection.into(), self.client_roots.clone())))
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerTls").field("authenticates", &self.authenticates()).finish_non_exhaustive()
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, as docs/security.md says")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn certified(chain: &[u8], key: &[u8]) -> io::Result<Arc<SingleCertAndKey>> {
    match CertifiedKey::from_der(pem::certificates(chain)?, pem::private_key(key)?, &provider()) {
        Ok(certified) => Ok(Arc::new(certified.into())),
        Err(rustls::Error::InconsistentKeys(_)) => {
            Err(invalid("the private key does not belong to the first certificate of the chain"))
        }
        Err(error) => Err(invalid(format_args!("cannot use the certificate and key: {error}"))),
    }
}

fn server_name(name: &str) -> io::Result<ServerName<'static>> {
    match ServerName::try_from(name.trim().trim_matches(['[', ']'])) {
        Ok(name) => Ok(name.to_owned()),
        Err(_) => Err(invalid(format_args!(
            "a certificate cannot name \"{}\": give `ClientTls::server_name` a DNS name or an IP address, with no port",
            Escaped(name)
        ))),
    }
}

fn refused(cause: impl fmt::Display) -> RpcError {
    errors::refused(format_args!("TLS: {cause}"))
}
