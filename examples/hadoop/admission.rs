//! The options that say who may call `proxy`.

use std::error::Error;
use std::path::{Path, PathBuf};

use clap::Args;
use rpc_smol::ServerBuilder;
use rpc_smol::security::sasl::Protection;
use rpc_smol::security::tls::ServerTls;

#[derive(Args)]
#[command(next_help_heading = "Callers")]
pub(crate) struct Admission {
    /// Requires a Kerberos ticket for this principal, whose key is in KRB5_KTNAME
    #[arg(long, value_name = "PRINCIPAL")]
    listen_kerberos: Option<String>,
    /// The least to accept from a Kerberos caller: authentication, integrity or privacy [default: hadoop.rpc.protection]
    #[arg(long, value_name = "LEVEL", requires = "listen_kerberos")]
    listen_protection: Option<Protection>,
    /// Requires TLS, with the certificate chain and the key in this PEM file
    #[arg(long, value_name = "FILE")]
    listen_tls: Option<PathBuf>,
    /// Requires a client certificate from an authority in this PEM file
    #[arg(long, value_name = "FILE", requires = "listen_tls")]
    client_ca: Option<PathBuf>,
    /// Listens on a public address with no authentication, so that anyone can call as any user
    #[arg(long, conflicts_with_all = ["listen_kerberos", "client_ca"])]
    allow_unauthenticated_remote: bool,
}

impl Admission {
    pub(crate) fn configure(&self, mut server: ServerBuilder) -> Result<ServerBuilder, Box<dyn Error>> {
        if let Some(path) = &self.listen_tls {
            let mut tls = with_file(path, |pem| ServerTls::new(&pem, &pem))?;
            if let Some(path) = &self.client_ca {
                tls = with_file(path, |roots| tls.require_client_certificate(roots))?;
            }
            server = server.secure(tls);
        }
        if self.allow_unauthenticated_remote {
            server = server.allow_unauthenticated_remote();
        }
        match &self.listen_kerberos {
            None => Ok(server),
            #[cfg(feature = "kerberos")]
            Some(principal) => {
                let least = match self.listen_protection {
                    Some(level) => level,
                    None => crate::connection::site_files()?.least_protection()?,
                };
                Ok(server.secure(rpc_smol::security::sasl::ServerSasl::new(least).kerberos(principal)?))
            }
            #[cfg(not(feature = "kerberos"))]
            Some(_) => Err("--listen-kerberos needs a build with `--features kerberos`".into()),
        }
    }
}

/// The server's refusal to listen in public names its builder's methods. This names the options instead.
pub(crate) fn explain(error: Box<dyn Error>) -> Box<dyn Error> {
    if !error.to_string().contains("allow_unauthenticated_remote") {
        return error;
    }
    "a public address needs --listen-kerberos, --client-ca or --allow-unauthenticated-remote".into()
}

fn with_file<T>(path: &Path, parse: impl FnOnce(Vec<u8>) -> std::io::Result<T>) -> Result<T, String> {
    std::fs::read(path).and_then(parse).map_err(|error| format!("cannot use {}: {error}", path.display()))
}
