//! A server's TLS settings.

use std::boxed::Box;
use std::sync::{Arc, PoisonError, RwLock};
use std::vec::Vec;
use std::{fmt, io};

use rpc_proto::RpcError;
use rustls::server::{NoServerSessionStorage, ProducesTickets, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig, ServerConnection};

use super::certificate::OwnCertificate;
use super::session::Session;
use super::users::ClientRoots;
use super::{invalid, pem, provider, refused};
use crate::security::{Acceptor, Layer, Level};

/// A server's TLS settings. A server that has them takes no plain connection.
///
/// Clones share them: keep one to [`replace`](Self::replace) those of a running server.
/// [`require_client_certificate`](Self::require_client_certificate) gives new settings, which earlier clones do
/// not share.
#[derive(Clone)]
pub struct ServerTls(Arc<RwLock<Settings>>);

#[derive(Clone)]
struct Settings {
    config: Arc<ServerConfig>,
    client_roots: Option<Arc<ClientRoots>>,
    /// The certificate in `config`, unless the program made that configuration itself.
    certificate: Option<OwnCertificate>,
}

impl ServerTls {
    /// Shows `chain` to every client. The server's own certificate comes first.
    pub fn new(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::build(OwnCertificate::load(chain.as_ref(), key.as_ref(), &provider())?, None)
    }

    /// Uses a ready configuration, as for another provider or several certificates. Its resumption is turned off.
    ///
    /// A client's certificate then proves no user. For that, see [`from_mutual_config`](Self::from_mutual_config).
    pub fn from_config(config: impl Into<Arc<ServerConfig>>) -> Self {
        Self::holding(Settings { config: config.into(), client_roots: None, certificate: None })
    }

    /// Like [`from_config`](Self::from_config), for a configuration whose verifier asks for client certificates.
    /// One that it accepts proves a user, by the rules of [`require_client_certificate`](Self::require_client_certificate).
    ///
    /// `client_roots` are the verifier's roots, whose name constraints rustls does not show. A certificate from
    /// any other root names nobody. A client with no certificate needs another credential.
    pub fn from_mutual_config(
        config: impl Into<Arc<ServerConfig>>,
        client_roots: impl Into<Arc<RootCertStore>>,
    ) -> io::Result<Self> {
        let (config, roots) = (config.into(), client_roots.into());
        if roots.is_empty() {
            return Err(invalid("`client_roots` is empty: give the roots of the configuration's verifier"));
        }
        let roots = ClientRoots { roots, provider: config.crypto_provider().clone(), are_enforced: false };
        Ok(Self::holding(Settings { config, client_roots: Some(Arc::new(roots)), certificate: None }))
    }

    /// Takes only clients with a certificate from an authority in `roots`. The user is the certificate's
    /// last common name or, if it has none, its first DNS, URI or email name.
    ///
    /// Under a CA with name constraints the user is a DNS name, since only those are checked against them:
    /// the one that equals the common name, or else the first.
    pub fn require_client_certificate(self, roots: impl AsRef<[u8]>) -> io::Result<Self> {
        let own = self.settings().certificate.ok_or_else(|| {
            invalid("a ready configuration keeps its own verifier: use `ServerTls::from_mutual_config`")
        })?;
        let roots = pem::roots(roots.as_ref())?.into();
        Self::build(own, Some(ClientRoots { roots, provider: provider(), are_enforced: true }))
    }

    /// Gives all of `new`'s settings to every server that has a clone of this. Open connections stay as they are.
    ///
    /// It fails, and changes nothing, if only one of the two takes users from certificates or is a ready configuration, or if `new` has a
    /// certificate from PEM text that is not valid now.
    pub fn replace(&self, new: Self) -> io::Result<()> {
        let new = new.settings();
        // A server decides once, when it starts, whether it may listen where other machines can reach it.
        if new.client_roots.is_some() != self.authenticates() {
            return Err(invalid(
                "a replacement cannot turn client certificates on or off: start a new server",
            ));
        }
        // Whether a ready configuration demands a certificate cannot be seen.
        if new.certificate.is_some() != self.settings().certificate.is_some() {
            return Err(invalid(
                "a ready configuration and settings from PEM text cannot replace each other: start a new server",
            ));
        }
        new.certificate.iter().try_for_each(|own| own.check_dates(&*new.config.time_provider))?;
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = new;
        Ok(())
    }

    fn build(own: OwnCertificate, client_roots: Option<ClientRoots>) -> io::Result<Self> {
        let verifier = match &client_roots {
            Some(roots) => roots.verifier().map_err(invalid)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(own.resolver());
        let client_roots = client_roots.map(Arc::new);
        Ok(Self::holding(Settings { config: config.into(), client_roots, certificate: Some(own) }))
    }

    /// Turns resumption off, since a resumed session's certificates are not verified again.
    fn holding(mut settings: Settings) -> Self {
        let config = Arc::make_mut(&mut settings.config);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.ticketer = Arc::new(NoTickets);
        config.send_tls13_tickets = 0;
        Self(Arc::new(RwLock::new(settings)))
    }

    fn settings(&self) -> Settings {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Acceptor for ServerTls {
    fn level(&self) -> Level {
        Level::Tls
    }

    fn authenticates(&self) -> bool {
        self.settings().client_roots.is_some()
    }

    fn accept(&self) -> Result<Box<dyn Layer>, RpcError> {
        let settings = self.settings();
        let connection = ServerConnection::new(settings.config).map_err(refused)?;
        Ok(Box::new(Session::new(connection.into(), settings.client_roots)))
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerTls").field("authenticates", &self.authenticates()).finish_non_exhaustive()
    }
}

/// Issues no session ticket, and takes none.
#[derive(Debug)]
struct NoTickets;

impl ProducesTickets for NoTickets {
    fn enabled(&self) -> bool {
        false
    }

    fn lifetime(&self) -> u32 {
        0
    }

    fn encrypt(&self, _: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn decrypt(&self, _: &[u8]) -> Option<Vec<u8>> {
        None
    }
}
