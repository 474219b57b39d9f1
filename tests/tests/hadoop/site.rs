//! Directories of site files for the tests.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use rpc_std::{Client, RpcError};
use tempfile::TempDir;

pub(crate) const PROVIDER_KEY: &str = "dfs.client.failover.proxy.provider.prod-ns";

pub(crate) fn provider(class: &str) -> String {
    format!("org.apache.hadoop.hdfs.server.namenode.ha.{class}")
}

pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The HA nameservice `prod-ns`, which is also the default file system. `servers` has commas between.
    pub(crate) fn nameservice(servers: &str) -> Self {
        let mut site = Self::empty()
            .with("fs.defaultFS", "hdfs://prod-ns")
            .with("dfs.nameservices", "other-ns, prod-ns")
            .with(PROVIDER_KEY, provider("ConfiguredFailoverProxyProvider"));
        let mut ids = Vec::new();
        for (index, server) in servers.split(',').enumerate() {
            site = site.with(&format!("dfs.namenode.rpc-address.prod-ns.nn{index}"), server);
            ids.push(format!("nn{index}"));
        }
        site.with("dfs.ha.namenodes.prod-ns", ids.join(","))
    }

    /// Adds two ResourceManagers whose `key` has these values.
    pub(crate) fn with_resource_managers(self, key: &str, first: impl Display, second: impl Display) -> Self {
        self.with("yarn.resourcemanager.ha.enabled", true)
            .with("yarn.resourcemanager.ha.rm-ids", "rm1,rm2")
            .with(&format!("yarn.resourcemanager.{key}.rm1"), first)
            .with(&format!("yarn.resourcemanager.{key}.rm2"), second)
    }

    /// Adds a property to the file in which it belongs.
    pub(crate) fn with(self, key: &str, value: impl Display) -> Self {
        let file = self.path().join(match key.split('.').next() {
            Some("dfs") => "hdfs-site.xml",
            Some("yarn") => "yarn-site.xml",
            _ => "core-site.xml",
        });
        let text = fs::read_to_string(&file).unwrap_or("<configuration>\n</configuration>".into());
        let added =
            format!("<property><name>{key}</name><value>{value}</value></property>\n</configuration>");
        fs::write(file, text.replace("</configuration>", &added)).unwrap();
        self
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn connect(&self, address: &str) -> Result<Client, RpcError> {
        Client::builder().user("alice").hadoop_conf_dir(self.path()).connect(address)
    }
}
