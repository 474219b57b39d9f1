//! A client's TLS settings.

use std::boxed::Box;
use std::sync::{Arc, PoisonError, RwLock};
use std::{fmt, io};

use rpc_proto::wire::Dialect;
use rpc_proto::{Escaped, RpcError};
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::certificate::OwnCertificate;
use super::session::Session;
use super::{invalid, pem, provider, refused};
use crate::security::{Connector, Layer, Level, Peer};

/// A client's TLS settings. Clones share them: keep one to [`replace`](Self::replace) those of a running client.
///
/// [`certificate`](Self::certificate) and [`server_name`](Self::server_name) give new settings, which earlier
/// clones do not share.
#[derive(Clone)]
pub struct ClientTls(Arc<RwLock<Settings>>);

#[derive(Clone)]
struct Settings {
    config: Arc<ClientConfig>,
    server_name: Option<ServerName<'static>>,
    /// The certificate in `config`, if it was given as PEM text.
    certificate: Option<OwnCertificate>,
    /// How many replacements of a certificate have led to these.
    generation: u32,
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

    /// Uses a ready configuration, as for another provider or revocation lists. Its resumption is turned off.
    pub fn from_config(config: impl Into<Arc<ClientConfig>>) -> Self {
        let mut config = config.into();
        Arc::make_mut(&mut config).resumption = Resumption::disabled();
        Self::holding(Settings { config, server_name: None, certificate: None, generation: 0 })
    }

    /// Shows `chain` to a server that asks for a certificate. The client's own certificate comes first.
    pub fn certificate(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        let mut settings = self.settings();
        let own = OwnCertificate::load(chain.as_ref(), key.as_ref(), settings.config.crypto_provider())?;
        Arc::make_mut(&mut settings.config).client_auth_cert_resolver = own.resolver();
        Ok(Self::holding(Settings { certificate: Some(own), ..settings }))
    }

    /// Expects `name` in the server's certificate, in place of the host that the client connects to.
    pub fn server_name(self, name: &str) -> io::Result<Self> {
        Ok(Self::holding(Settings { server_name: Some(server_name(name)?), ..self.settings() }))
    }

    /// Gives all of `new`'s settings to every client that has a clone of this. Open connections stay as they are.
    ///
    /// It fails, and changes nothing, if only one of the two has a certificate, or if `new` has one from PEM
    /// text that is not valid now.
    pub fn replace(&self, new: Self) -> io::Result<()> {
        let new = new.settings();
        // A client decides once, when it is built, whether its user's name is a claim or a credential's.
        if new.has_certificate() != self.authenticates() {
            return Err(invalid(
                "a replacement cannot add or remove the client's certificate: build a new client",
            ));
        }
        new.certificate.iter().try_for_each(|own| own.check_dates(&*new.config.time_provider))?;
        let mut settings = self.0.write().unwrap_or_else(PoisonError::into_inner);
        *settings =
            Settings { generation: settings.generation.wrapping_add(new.has_certificate().into()), ..new };
        Ok(())
    }

    fn trusting(roots: RootCertStore) -> io::Result<Self> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .with_root_certificates(roots);
        Ok(Self::from_config(config.with_no_client_auth()))
    }

    fn holding(settings: Settings) -> Self {
        Self(Arc::new(RwLock::new(settings)))
    }

    fn settings(&self) -> Settings {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Settings {
    fn has_certificate(&self) -> bool {
        self.config.client_auth_cert_resolver.has_certs()
    }
}

impl Connector for ClientTls {
    fn level(&self) -> Level {
        Level::Tls
    }

    fn authenticates(&self) -> bool {
        self.settings().has_certificate()
    }

    fn connect(&self, _: Dialect, server: &Peer<'_>) -> Result<Box<dyn Layer>, RpcError> {
        let settings = self.settings();
        let name = settings.server_name.map_or_else(|| server_name(server.host), Ok).map_err(refused)?;
        let connection = ClientConnection::new(settings.config, name).map_err(refused)?;
        let mut session = Session::new(connection.into(), None);
        session.generation = settings.generation;
        Ok(Box::new(session))
    }
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTls").field("server_name", &self.settings().server_name).finish_non_exhaustive()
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
