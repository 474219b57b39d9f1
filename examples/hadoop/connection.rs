//! The options with which `hdfs` and `proxy` reach a daemon. Each overrides the cluster's configuration.

use std::error::Error;

use clap::Args;
use rpc_std::Escaped;
use rpc_std::hadoop::{Configuration, ConfigurationError};
use rpc_std::security::sasl::{ClientSasl, Protection, TokenFile};

#[derive(Args)]
pub(crate) struct Connection {
    /// Uses the ticket from kinit, with daemons that run as this principal, such as nn/_HOST@EXAMPLE.COM
    #[arg(long, global = true, value_name = "PRINCIPAL")]
    kerberos: Option<String>,
    /// Uses the token for this service, such as ha-hdfs:cluster, in place of the configuration's credentials
    #[arg(long, global = true, value_name = "SERVICE")]
    token_service: Option<String>,
    /// The least to accept: authentication, integrity or privacy [default: hadoop.rpc.protection]
    #[arg(long, global = true, value_name = "LEVEL")]
    protection: Option<Protection>,
    /// Goes on without credentials if the daemon has no security
    #[arg(long, global = true)]
    allow_simple_fallback: bool,
}

/// Applies a [`Connection`] to the builder of a blocking or an async client.
macro_rules! configured {
    ($builder:expr, $connection:expr) => {{
        let mut builder = $builder.hadoop();
        // Naming the directory makes it count for a bare HOST:PORT too.
        if let Some(directory) = rpc_std::hadoop::Configuration::directory() {
            builder = builder.hadoop_conf_dir(directory);
        }
        for (key, value) in $connection.properties() {
            builder = builder.hadoop_property(key, &value);
        }
        match $connection.chosen_token()? {
            Some(sasl) => builder.secure(sasl),
            None => builder,
        }
    }};
}
pub(crate) use configured;

impl Connection {
    /// The keys of Hadoop's configuration that the options stand for.
    pub(crate) fn properties(&self) -> Vec<(&'static str, String)> {
        let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
        let has_tokens = ["HADOOP_TOKEN_FILE_LOCATION", "HADOOP_TOKEN"].into_iter().any(is_set);
        // With no configuration to say otherwise, whoever has a token expects a secure cluster.
        let is_secure = self.kerberos.is_some()
            || self.protection.is_some()
            || has_tokens && Configuration::directory().is_none();
        let properties = [
            ("hadoop.security.authentication", is_secure.then(|| "kerberos".into())),
            ("dfs.namenode.kerberos.principal", self.kerberos.clone()),
            ("yarn.resourcemanager.principal", self.kerberos.clone()),
            ("hadoop.rpc.protection", self.protection.map(|level| level.to_string())),
            ("ipc.client.fallback-to-simple-auth-allowed", self.allow_simple_fallback.then(|| "true".into())),
        ];
        properties.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// The settings for `--token-service`.
    pub(crate) fn chosen_token(&self) -> Result<Option<ClientSasl>, Box<dyn Error>> {
        let Some(service) = &self.token_service else { return Ok(None) };
        let token = TokenFile::from_environment()?.find(service).cloned();
        let token = token.ok_or_else(|| format!("there is no token for {}", Escaped(service)))?;
        let sasl = match self.protection {
            Some(level) => ClientSasl::new(level),
            None => site_files()?.client_sasl()?,
        };
        let sasl = sasl.token(token);
        Ok(Some(if self.allow_simple_fallback { sasl.allow_simple_fallback() } else { sasl }))
    }
}

/// The cluster's configuration, which is empty if the environment names none.
pub(crate) fn site_files() -> Result<Configuration, ConfigurationError> {
    let read = |directory| Configuration::read(directory, &["core-site.xml", "hdfs-site.xml"]);
    Configuration::directory().map_or_else(|| Ok(Configuration::default()), read)
}
