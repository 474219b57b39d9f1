//! From an `hdfs://` or `yarn://` address to the daemons that it stands for.

use std::time::Duration;

use rpc_sans_io::transport::Address;

use super::{Configuration, ConfigurationError};

const NAMENODE_PORT: u16 = 8020;
const DEFAULT_RETRY_CACHE: Duration = Duration::from_secs(600);
const OBSERVER_PROVIDER: &str = "ObserverReadProxyProvider";
const IP_PROVIDER: &str = "IPFailoverProxyProvider";
const HDFS_PROVIDERS: [&str; 4] =
    ["ConfiguredFailoverProxyProvider", "RequestHedgingProxyProvider", OBSERVER_PROVIDER, IP_PROVIDER];

/// The daemons behind an address, and how to talk to them.
#[derive(Default)]
pub(super) struct Cluster {
    /// Empty if the address names its servers itself.
    pub(super) servers: Vec<Address>,
    pub(super) nameservice: Option<String>,
    /// For how long the servers all remember at-most-once calls, if they are known to.
    pub(super) retry_cache: Option<Duration>,
    /// Whether the nameservice's provider asks for observer reads.
    pub(super) observer_reads: bool,
    pub(super) msync_interval: Option<Duration>,
    /// The kind of token that the servers take.
    pub(super) token_kind: &'static str,
    /// The key of their Kerberos principal.
    pub(super) principal_key: &'static str,
    /// The key that limits a call's failovers.
    pub(super) failovers_key: &'static str,
    /// Whether a server on standby refuses connections, as a ResourceManager does.
    pub(super) standby_is_closed: bool,
}

impl Cluster {
    /// The NameNodes of `hdfs://NAME`. `name` is `None` for a list of servers, and empty for the default.
    pub(super) fn hdfs(conf: &Configuration, name: Option<&str>) -> Result<Self, ConfigurationError> {
        let mut cluster = Self {
            token_kind: "HDFS_DELEGATION_TOKEN",
            principal_key: "dfs.namenode.kerberos.principal",
            failovers_key: "dfs.client.failover.max.attempts",
            ..Self::default()
        };
        let Some(name) = name else { return Ok(cluster) };
        let is_default = name.is_empty();
        let name = if is_default { default_file_system(conf)? } else { name.into() };
        // Java ignores a port after a nameservice.
        let host = name.split(':').next().unwrap_or_default();
        let provider =
            provider(conf, &format!("dfs.client.failover.proxy.provider.{host}"), &HDFS_PROVIDERS)?;
        if let Some(servers) = name_nodes(conf, host, provider)? {
            cluster.observer_reads = provider == Some(OBSERVER_PROVIDER);
            cluster.msync_interval =
                conf.time(&format!("dfs.client.failover.observer.auto-msync-period.{host}"))?;
            cluster.servers = servers;
            cluster.nameservice = Some(host.into());
        } else if is_default {
            cluster.servers = vec![address(conf, "fs.defaultFS", &name, NAMENODE_PORT)?];
        } else if name.contains(['.', ':']) || is_known_host(conf, &name) {
            return Ok(cluster);
        } else {
            let known = conf.list("dfs.nameservices")?.join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            let cause = format!(
                "there is no nameservice `{name}` (it lists {known}); for a host, write hdfs://{name}:{NAMENODE_PORT}"
            );
            return Err(conf.error("dfs.nameservices", cause));
        }
        if conf.flag("dfs.namenode.enable.retrycache")? != Some(false) {
            let expiry = conf.time("dfs.namenode.retrycache.expirytime.millis")?;
            cluster.retry_cache = Some(expiry.unwrap_or(DEFAULT_RETRY_CACHE));
        }
        Ok(cluster)
    }

    /// The ResourceManagers of `yarn://NAME/SERVICE`. The name is empty, the cluster's id, or `host:port`.
    pub(super) fn yarn(conf: &Configuration, name: &str, service: &str) -> Result<Self, ConfigurationError> {
        let (key, port, token_kind) = match service.trim_end_matches('/') {
            "" => ("yarn.resourcemanager.address", 8032, "RM_DELEGATION_TOKEN"),
            "admin" => ("yarn.resourcemanager.admin.address", 8033, "RM_DELEGATION_TOKEN"),
            "scheduler" => ("yarn.resourcemanager.scheduler.address", 8030, super::credentials::MASTER_TOKEN),
            _ => {
                let cause = "after the name comes nothing, /admin or /scheduler";
                return Err(ConfigurationError::new(format_args!("yarn://{name}/{service}"), cause));
            }
        };
        let mut cluster = Self {
            token_kind,
            principal_key: "yarn.resourcemanager.principal",
            failovers_key: "yarn.client.failover-max-attempts",
            ..Self::default()
        };
        if name.contains(':') {
            let server = name.parse().map_err(|error| ConfigurationError::new("yarn://", error))?;
            return Ok(Self { servers: vec![server], ..cluster });
        }
        let id_key = "yarn.resourcemanager.cluster-id";
        if !name.is_empty() && conf.text(id_key)?.as_deref() != Some(name) {
            let cause = format!("it is not `{name}`; for a host, write yarn://{name}:{port}");
            return Err(conf.error(id_key, cause));
        }
        let mut suffixes = vec![String::new()];
        if conf.flag("yarn.resourcemanager.ha.enabled")? == Some(true) {
            let supported = ["ConfiguredRMFailoverProxyProvider", "RequestHedgingRMFailoverProxyProvider"];
            provider(conf, "yarn.client.failover-proxy-provider", &supported)?;
            let ids_key = "yarn.resourcemanager.ha.rm-ids";
            suffixes = conf.list(ids_key)?.iter().map(|id| format!(".{id}")).collect();
            if suffixes.is_empty() {
                return Err(conf.error(ids_key, "it is not set, but yarn.resourcemanager.ha.enabled is"));
            }
            cluster.standby_is_closed = true;
        }
        for suffix in suffixes {
            let (key, host_key) =
                (format!("{key}{suffix}"), format!("yarn.resourcemanager.hostname{suffix}"));
            cluster.servers.push(match (conf.text(&key)?, conf.text(&host_key)?) {
                (Some(text), _) => address(conf, &key, &text, port)?,
                (None, Some(host)) => address(conf, &host_key, &host, port)?,
                (None, None) => {
                    return Err(conf.error(&key, format_args!("it is not set, nor is {host_key}")));
                }
            });
        }
        Ok(cluster)
    }
}

/// What follows `hdfs://` in `fs.defaultFS`.
fn default_file_system(conf: &Configuration) -> Result<String, ConfigurationError> {
    let name = conf.parsed("fs.defaultFS", "an hdfs:// address: name the NameNodes", |text| {
        // Java takes a bare `host:port` too.
        let (scheme, rest) = text.split_once("://").unwrap_or(("hdfs", text));
        let name = rest.split('/').next()?;
        (scheme.eq_ignore_ascii_case("hdfs") && !name.is_empty()).then(|| name.to_owned())
    })?;
    name.ok_or_else(|| conf.error("fs.defaultFS", "it is not set, so hdfs:// needs a name after it"))
}

/// The NameNodes of a nameservice, or `None` if `name` is not one.
fn name_nodes(
    conf: &Configuration,
    name: &str,
    provider: Option<&str>,
) -> Result<Option<Vec<Address>>, ConfigurationError> {
    let ids_key = format!("dfs.ha.namenodes.{name}");
    let ids = conf.list(&ids_key)?;
    let is_listed = conf.list("dfs.nameservices")?.iter().any(|listed| listed == name);
    // With failover by IP address, the name is a host's that moves with the active NameNode.
    if provider == Some(IP_PROVIDER) || provider.is_none() && ids.is_empty() && !is_listed {
        return Ok(None);
    }
    let resolve_key = format!("dfs.client.failover.resolve-needed.{name}");
    if conf.flag(&resolve_key)? == Some(true) {
        return Err(conf.error(&resolve_key, "finding NameNodes by one DNS name is not supported: list each"));
    }
    let prefix = format!("dfs.namenode.rpc-address.{name}");
    let mut keys: Vec<_> = ids.iter().map(|id| format!("{prefix}.{id}")).collect();
    if keys.is_empty() {
        keys.push(prefix);
    }
    let mut servers = Vec::new();
    for key in &keys {
        match conf.text(key)? {
            Some(text) => servers.push(address(conf, key, &text, NAMENODE_PORT)?),
            None => tracing::warn!("{}", conf.error(key, "it is not set, so that NameNode is left out")),
        }
    }
    if servers.is_empty() {
        let key = if ids.is_empty() { &ids_key } else { &keys[0] };
        return Err(conf.error(key, format_args!("it is not set, so `{name}` has no NameNode")));
    }
    let order_key = "dfs.client.failover.random.order";
    if conf.flag(&format!("{order_key}.{name}"))?.or(conf.flag(order_key)?) == Some(true) {
        fastrand::Rng::with_seed(getrandom::u64().unwrap_or_default()).shuffle(&mut servers);
    }
    Ok(Some(servers))
}

/// Which of the `supported` classes `key` names, if it is set.
fn provider(
    conf: &Configuration,
    key: &str,
    supported: &[&'static str],
) -> Result<Option<&'static str>, ConfigurationError> {
    conf.parsed(key, &format!("supported, unlike Hadoop's {}", supported.join(", ")), |class| {
        let name = class.strip_prefix("org.apache.hadoop.")?.rsplit('.').next()?;
        supported.iter().copied().find(|&known| known == name)
    })
}

/// Whether a name with no dot or port is meant as a host. Any other is taken for a misspelt nameservice.
fn is_known_host(conf: &Configuration, name: &str) -> bool {
    let names_it = |key| {
        let Ok(Some(value)) = conf.get(key) else { return false };
        value.trim_start_matches("hdfs://").split([':', '.', '/']).next() == Some(name)
    };
    let is_host_key = |key: &&str| *key == "fs.defaultFS" || key.starts_with("dfs.namenode.rpc-address");
    name == "localhost"
        || conf.keys().filter(is_host_key).any(names_it)
        || conf.keys().any(|key| key.strip_prefix("dfs.client.failover.proxy.provider.") == Some(name))
}

/// Parses the value of `key`: a host, with or without a scheme and a port.
fn address(conf: &Configuration, key: &str, text: &str, port: u16) -> Result<Address, ConfigurationError> {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
    let has_port = text.contains(':') && !text.ends_with(']');
    let text = if has_port { format!("tcp://{text}") } else { format!("tcp://{text}:{port}") };
    text.parse().map_err(|error| conf.error(key, error))
}
