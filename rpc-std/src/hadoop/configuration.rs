//! The keys of several site files, merged, and their values by type.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rpc_sans_io::{ErrorKind, Escaped, Outcome, RpcError};

use super::{site_file, variables};

/// The old names of keys that a client reads, with today's.
const RENAMED: [(&str, &str); 2] =
    [("fs.default.name", "fs.defaultFS"), ("dfs.federation.nameservices", "dfs.nameservices")];

/// Site files, read as Hadoop's `Configuration` reads them. It has none of Hadoop's built-in defaults.
#[derive(Clone, Default)]
pub struct Configuration {
    entries: BTreeMap<String, Entry>,
    /// The files that were looked for, to name in an error about a missing key.
    searched: Vec<PathBuf>,
}

#[derive(Clone)]
struct Entry {
    value: String,
    /// `None` if the program set it.
    file: Option<PathBuf>,
}

impl Configuration {
    /// The directory that `HADOOP_CONF_DIR` names, or else `$HADOOP_HOME/etc/hadoop` if that exists.
    pub fn directory() -> Option<PathBuf> {
        let path = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
        let in_home = || Some(path("HADOOP_HOME")?.join("etc").join("hadoop")).filter(|path| path.is_dir());
        path("HADOOP_CONF_DIR").or_else(in_home)
    }

    /// Reads those of `files` that are in `directory`. A later value replaces an earlier one that is not final.
    pub fn read(directory: impl AsRef<Path>, files: &[&str]) -> Result<Self, ConfigurationError> {
        let directory = directory.as_ref();
        if let Err(error) = directory.read_dir() {
            let cause = format!("cannot read this directory of Hadoop's configuration: {error}");
            return Err(ConfigurationError::new(directory.display(), cause));
        }
        let searched = files.iter().map(|file| directory.join(file)).collect();
        let mut configuration = Self { entries: BTreeMap::new(), searched };
        let mut finals = BTreeSet::new();
        // A file that cannot be looked at is not skipped, so that reading it gives the cause.
        for file in files.iter().filter(|file| directory.join(file).try_exists().unwrap_or(true)) {
            for property in site_file::read(directory, file)? {
                let Some(key) = property.name.as_deref().map(current_name) else { continue };
                if let Some(value) = property.value.filter(|_| !finals.contains(key)) {
                    configuration.entries.insert(key.into(), Entry { value, file: Some(property.file) });
                }
                if property.is_final {
                    finals.insert(key.to_owned());
                }
            }
        }
        Ok(configuration)
    }

    /// The keys that have a value, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The value of `key`, with its variables expanded and no white space around it.
    pub fn get(&self, key: &str) -> Result<Option<String>, ConfigurationError> {
        let raw = |key: &str| self.entries.get(current_name(key)).map(|entry| entry.value.as_str());
        let Some(value) = raw(key) else { return Ok(None) };
        let expanded = variables::expand(value, raw).ok_or_else(|| {
            let limit = variables::MAX_EXPANSIONS;
            self.error(key, format_args!("its variables refer to each other, or there are {limit} or more"))
        })?;
        Ok(Some(expanded.trim_ascii().into()))
    }

    /// Sets a key, even a final one.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        self.entries.insert(current_name(key.trim()).into(), Entry { value: value.into(), file: None });
    }

    /// A value that the client is going to use: not empty, and with no variable left in it.
    pub(super) fn text(&self, key: &str) -> Result<Option<String>, ConfigurationError> {
        match self.get(key)? {
            Some(value) if value.contains("${") => {
                Err(self.error(key, format_args!("a variable in `{value}` has no value")))
            }
            value => Ok(value.filter(|value| !value.is_empty())),
        }
    }

    /// The entries of a list with commas or line ends between them.
    pub(super) fn list(&self, key: &str) -> Result<Vec<String>, ConfigurationError> {
        let text = self.text(key)?.unwrap_or_default();
        Ok(text.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()).map(Into::into).collect())
    }

    /// The value as `parse` reads it. `expected` completes "is not ..." in the error.
    pub(super) fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, ConfigurationError> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        parse(&text).map(Some).ok_or_else(|| self.error(key, format_args!("`{text}` is not {expected}")))
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>, ConfigurationError> {
        self.parsed(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    /// A whole number. A negative one counts as 0.
    pub(super) fn number(&self, key: &str) -> Result<Option<u32>, ConfigurationError> {
        self.parsed(key, "a whole number", |text| {
            let number = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
                Some(digits) => i64::from_str_radix(digits, 16),
                None => text.parse(),
            };
            Some(number.ok()?.clamp(0, u32::MAX.into()) as u32)
        })
    }

    /// A time in milliseconds, or with one of Hadoop's units. A negative one counts as unset.
    pub(super) fn time(&self, key: &str) -> Result<Option<Duration>, ConfigurationError> {
        let time = self.parsed(key, "a time, such as 500, 500ms or 20s", |text| {
            let text = text.to_ascii_lowercase();
            let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
            let unit = match &text[digits.len()..] {
                "ns" => Duration::from_nanos(1),
                "us" => Duration::from_micros(1),
                "ms" | "" => Duration::from_millis(1),
                "s" => Duration::from_secs(1),
                "m" => Duration::from_secs(60),
                "h" => Duration::from_secs(3600),
                "d" => Duration::from_secs(86_400),
                _ => return None,
            };
            let count = digits.parse::<i64>().ok()?;
            Some((count >= 0).then(|| unit.saturating_mul(count.try_into().unwrap_or(u32::MAX))))
        });
        Ok(time?.flatten())
    }

    /// An error about `key`. It names the file that sets the key, or else those that could have.
    pub(super) fn error(&self, key: &str, cause: impl Display) -> ConfigurationError {
        let files = match self.entries.get(key) {
            Some(entry) => entry.file.as_slice(),
            None => &self.searched,
        };
        let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        match files.is_empty() {
            true => ConfigurationError::new(key, cause),
            false => ConfigurationError::new(format_args!("{key} in {}", files.join(" or ")), cause),
        }
    }
}

/// Values may be passwords, so only the files are shown.
impl fmt::Debug for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Configuration").field(&self.searched).finish()
    }
}

fn current_name(key: &str) -> &str {
    RENAMED.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| new)
}

/// A site file that cannot be read, or a key that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigurationError(String);

impl ConfigurationError {
    pub(super) fn new(place: impl Display, cause: impl Display) -> Self {
        Self(format!("{place}: {cause}"))
    }
}

impl Display for ConfigurationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.0).fmt(f)
    }
}

impl std::error::Error for ConfigurationError {}

impl From<ConfigurationError> for RpcError {
    fn from(error: ConfigurationError) -> Self {
        Self::new(ErrorKind::Unreachable, Outcome::NotRun).because(error.0)
    }
}
