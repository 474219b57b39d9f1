//! A client's SASL settings, from the configuration and the tokens in the environment.

use std::env;

use rpc_sans_io::security::sasl::{ClientSasl, Protection, TokenFile};

use super::cluster::Cluster;
use super::{Configuration, ConfigurationError};

/// The kind of token with which an application master calls the scheduler. It has no service.
pub(super) const MASTER_TOKEN: &str = "YARN_AM_RM_TOKEN";
const AUTHENTICATION: &str = "hadoop.security.authentication";
const PROTECTION: &str = "hadoop.rpc.protection";

impl Configuration {
    /// The weakest level that `hadoop.rpc.protection` allows.
    pub fn least_protection(&self) -> Result<Protection, ConfigurationError> {
        Ok(self.protections()?.into_iter().min().unwrap_or(Protection::Authentication))
    }

    /// SASL settings with no credential yet. As in Java, they choose the first level in `hadoop.rpc.protection`
    /// that the server offers.
    pub fn client_sasl(&self) -> Result<ClientSasl, ConfigurationError> {
        Ok(self
            .protections()?
            .into_iter()
            .fold(ClientSasl::new(self.least_protection()?), ClientSasl::prefer))
    }

    fn protections(&self) -> Result<Vec<Protection>, ConfigurationError> {
        let parse = |level: &String| level.parse().map_err(|error| self.error(PROTECTION, error));
        self.list(PROTECTION)?.iter().map(parse).collect()
    }
}

/// The SASL settings for `cluster`, or `None` if the client only claims a name.
pub(super) fn sasl(
    conf: &Configuration,
    cluster: &Cluster,
) -> Result<Option<ClientSasl>, ConfigurationError> {
    let is_kerberos = conf.parsed(AUTHENTICATION, "simple or kerberos", |text| {
        ["simple", "kerberos"]
            .iter()
            .position(|known| text.eq_ignore_ascii_case(known))
            .map(|index| index == 1)
    })? == Some(true);
    let tokens = tokens(cluster)?;
    let kinds: Vec<_> = tokens.iter().flat_map(TokenFile::tokens).map(|token| token.kind()).collect();
    let has_token = !kinds.is_empty();
    if !is_kerberos && !kinds.contains(&cluster.token_kind) {
        return Ok(None);
    }

    let mut sasl = conf.client_sasl()?;
    if let Some(file) = tokens {
        let logical = match &cluster.nameservice {
            Some(name) => file.find(&format!("ha-hdfs:{name}")),
            None => file.tokens().iter().rfind(|token| token.kind() == MASTER_TOKEN),
        };
        sasl = match logical.filter(|token| token.kind() == cluster.token_kind) {
            Some(token) => sasl.token(token.clone()),
            None => sasl.token_file(file),
        };
    }
    // As in Java, a client of a cluster without Kerberos needs no permission to go on unauthenticated.
    if !is_kerberos || conf.flag("ipc.client.fallback-to-simple-auth-allowed")? == Some(true) {
        sasl = sasl.allow_simple_fallback();
    }
    if !is_kerberos {
        return Ok(Some(sasl));
    }
    match conf.text(cluster.principal_key)? {
        #[cfg(feature = "kerberos")]
        Some(principal) => {
            sasl.kerberos(&principal).map(Some).map_err(|error| conf.error(cluster.principal_key, error))
        }
        _ if has_token => Ok(Some(sasl)),
        #[cfg(not(feature = "kerberos"))]
        Some(_) => {
            Err(conf.error(AUTHENTICATION, "Kerberos needs a token, or a build with the `kerberos` feature"))
        }
        None => {
            Err(conf.error(cluster.principal_key, "it is not set, and Kerberos needs the servers' principal"))
        }
    }
}

/// The environment's tokens, without those that are known to be for other clusters.
fn tokens(cluster: &Cluster) -> Result<Option<TokenFile>, ConfigurationError> {
    let is_set = |variable| env::var_os(variable).is_some_and(|value| !value.is_empty());
    if !["HADOOP_TOKEN_FILE_LOCATION", "HADOOP_TOKEN"].into_iter().any(is_set) {
        return Ok(None);
    }
    let mut file = TokenFile::from_environment().map_err(|error| ConfigurationError::new("tokens", error))?;
    // Where the address names its servers itself, they may belong to any nameservice.
    if !cluster.servers.is_empty() {
        file.retain(|token| match token.service().strip_prefix("ha-hdfs:") {
            Some(name) => cluster.nameservice.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name)),
            None => true,
        });
    }
    Ok(Some(file))
}
