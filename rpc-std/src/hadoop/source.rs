//! Where a builder finds the configuration, and how that becomes its settings.

use std::path::PathBuf;
use std::time::Duration;

use rpc_sans_io::pool::Settings;
use rpc_sans_io::security::Level;
use rpc_sans_io::transport::Address;
use rpc_sans_io::wire::Dialect;

use super::cluster::Cluster;
use super::{Configuration, ConfigurationError, credentials};

/// With waits of up to a second between them, this many rounds outlast a call's default timeout.
const ROUNDS_WHILE_FAILING_OVER: u32 = 60;

/// What a builder was told about the configuration.
#[derive(Default)]
pub(crate) struct Source {
    pub(crate) directory: Option<PathBuf>,
    pub(crate) overrides: Vec<(String, String)>,
    /// The names of the settings that the program has chosen. The configuration leaves these alone.
    pub(crate) chosen: Vec<&'static str>,
}

impl Source {
    /// Applies the configuration, if `address` is a Hadoop cluster's and there is one. Gives the servers, if
    /// `address` does not name them itself.
    pub(crate) fn configure(
        &self,
        address: &str,
        settings: &mut Settings,
    ) -> Result<Option<Vec<Address>>, ConfigurationError> {
        let address = address.trim();
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_yarn = scheme.eq_ignore_ascii_case("yarn");
        let is_hdfs = address.to_ascii_lowercase().split(',').any(|one| one.trim().starts_with("hdfs://"));
        let was_asked = self.directory.is_some() || !self.overrides.is_empty();
        if !(is_yarn || is_hdfs || was_asked && settings.wire == Dialect::Hadoop) {
            return Ok(None);
        }
        let directory = self.directory.clone().or_else(Configuration::directory);
        let mut conf = match &directory {
            Some(directory) => {
                let own = if is_yarn { "yarn-site.xml" } else { "hdfs-site.xml" };
                Configuration::read(directory, &["core-site.xml", own])?
            }
            None if was_asked || is_yarn && name.contains(':') => Configuration::default(),
            None if is_yarn || name.is_empty() => {
                let cause = "it needs the cluster's configuration: set HADOOP_CONF_DIR";
                return Err(ConfigurationError::new(address, cause));
            }
            None => return Ok(None),
        };
        self.overrides.iter().for_each(|(key, value)| conf.set(key, value));

        let has_names = directory.is_some() || name.is_empty() || conf.text("dfs.nameservices")?.is_some();
        let cluster = match is_yarn {
            true => Cluster::yarn(&conf, name, path)?,
            false => Cluster::hdfs(&conf, (is_hdfs && has_names && !address.contains(',')).then_some(name))?,
        };
        settings.wire = Dialect::Hadoop;
        self.tune(&conf, &cluster, settings)?;
        if !settings.connectors.iter().any(|connector| connector.level() == Level::Sasl)
            && let Some(sasl) = credentials::sasl(&conf, &cluster)?
        {
            settings.connectors.push(Box::new(sasl));
        }
        Ok(Some(cluster.servers).filter(|servers| !servers.is_empty()))
    }

    fn tune(
        &self,
        conf: &Configuration,
        cluster: &Cluster,
        settings: &mut Settings,
    ) -> Result<(), ConfigurationError> {
        // A value is not even read for a setting that the program has chosen, so a bad one does no harm.
        macro_rules! set {
            ($($name:ident = $value:expr;)*) => {$(
                if !self.chosen.contains(&stringify!($name)) && let Some(value) = $value {
                    settings.$name = value;
                }
            )*};
        }
        // For these keys 0 means no limit.
        let limit = |key| {
            let time = conf.time(key)?;
            Ok::<_, ConfigurationError>(time.map(|time| if time.is_zero() { Duration::MAX } else { time }))
        };
        set! {
            timeout = limit("ipc.client.rpc-timeout.ms")?;
            connect_timeout = limit("ipc.client.connect.timeout")?;
            connect_retries = match cluster.standby_is_closed {
                true => Some(ROUNDS_WHILE_FAILING_OVER),
                false => conf.number("ipc.client.connect.max.retries")?,
            };
            idle_timeout = conf.time("ipc.client.connection.maxidletime")?;
            ping_interval = match conf.flag("ipc.client.ping")? {
                Some(false) => Some(Duration::MAX),
                _ => limit("ipc.ping.interval")?,
            };
            max_frame = conf.number("ipc.maximum.response.length")?.map(|len| if len == 0 { u32::MAX } else { len });
            max_failovers = match conf.text(cluster.failovers_key)?.as_deref() {
                // YARN's own default, which stands for no choice.
                Some("-1") => None,
                _ => conf.number(cluster.failovers_key)?,
            };
            max_retries = conf.number("dfs.client.retry.max.attempts")?;
            shared_retry_cache = cluster.retry_cache.map(Some);
            observer_reads = Some(cluster.observer_reads);
            msync_interval = cluster.msync_interval;
        }
        Ok(())
    }
}
