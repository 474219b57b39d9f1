//! The options that say where a server is and how to reach it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use rpc_std::security::tls::ClientTls;
use rpc_std::{Address, Client};

use crate::failure::Failure;

/// The longest token or PEM file.
const MAX_FILE: u64 = 4 << 20;

#[derive(Args)]
pub(crate) struct Server {
    /// HOST:PORT, unix:PATH, hdfs://NAME, yarn://, or a serial port as /dev/ttyUSB0, COM3 or serial:PATH@BAUD
    #[arg(value_name = "ADDR")]
    pub(crate) address: String,
    #[command(flatten)]
    pub(crate) options: Options,
    #[command(flatten)]
    pub(crate) hadoop: crate::hadoop::HadoopOptions,
}

#[derive(Args, Clone)]
pub(crate) struct Options {
    /// Limits each call, or a whole stream, as in 500ms or 2m [default: 30s; an open stream has no limit]
    #[arg(long, short, value_name = "TIME", value_parser = duration, help_heading = "Connection")]
    timeout: Option<Duration>,
    /// Calls as this user, whom only a server with no authentication believes [default: your login name]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    user: Option<String>,
    /// Sends this bearer token. Other users can see a command line: prefer TRUNKLINE_TOKEN or a file
    #[arg(long, help_heading = "Connection")]
    token: Option<OsString>,
    /// Sends the bearer token in this file, in place of --token
    #[arg(long, value_name = "FILE", help_heading = "Connection")]
    token_file: Option<PathBuf>,
    /// Uses TLS, and trusts the system's authorities. The other TLS options imply it
    #[arg(long, help_heading = "TLS")]
    tls: bool,
    /// Trusts only the authorities in this PEM file
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    ca: Option<PathBuf>,
    /// Shows the client certificate in this PEM file
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    cert: Option<PathBuf>,
    /// Takes the certificate's key from this PEM file [default: the file of --cert]
    #[arg(long, value_name = "FILE", requires = "cert", help_heading = "TLS")]
    key: Option<PathBuf>,
    /// Expects this name in the server's certificate [default: the host of ADDR]
    #[arg(long, value_name = "NAME", help_heading = "TLS")]
    server_name: Option<String>,
}

impl Server {
    /// A client, which connects with its first call.
    pub(crate) fn client(&self) -> Result<Client, Failure> {
        self.client_with(None)
    }

    /// The same, with a time limit for each call that `--timeout` overrides.
    pub(crate) fn client_with(&self, timeout: Option<Duration>) -> Result<Client, Failure> {
        let (options, mut builder) = (&self.options, Client::builder());
        let usage = |error: io::Error| Failure::Usage(error.to_string());
        if let Some(user) = &options.user {
            builder = builder.user(user);
        }
        // A variable that is set for other servers must not shut out those that take no token.
        let variable = std::env::var_os("TRUNKLINE_TOKEN").filter(|_| !self.is_serial() && !self.is_hadoop());
        if let Some(token) = options.token(variable).map_err(usage)? {
            builder = builder.bearer_token(token);
        }
        if let Some(tls) = options.tls().map_err(usage)? {
            builder = builder.secure(tls);
        }
        let client =
            builder.connect(&self.address).map_err(|error| Failure::Usage(error.detail().to_string()))?;
        Ok(options.timeout.or(timeout).map_or_else(|| client.clone(), |timeout| client.with_timeout(timeout)))
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.options.timeout.unwrap_or(rpc_sans_io::client::DEFAULT_TIMEOUT)
    }

    pub(crate) fn is_hadoop(&self) -> bool {
        self.is_yarn()
            || self.address.to_ascii_lowercase().split(',').any(|one| one.trim().starts_with("hdfs://"))
    }

    pub(crate) fn is_yarn(&self) -> bool {
        self.address.trim().to_ascii_lowercase().starts_with("yarn://")
    }

    pub(crate) fn is_serial(&self) -> bool {
        matches!(self.address.parse(), Ok(Address::Serial { .. }))
    }
}

impl Options {
    fn token(&self, variable: Option<OsString>) -> io::Result<Option<Vec<u8>>> {
        let Some(path) = &self.token_file else {
            let token = self.token.clone().or(variable).unwrap_or_default();
            return match token.as_encoded_bytes().trim_ascii() {
                [] if self.token.is_some() => {
                    Err(io::Error::other("--token is blank: give a token, or leave it out"))
                }
                [] => Ok(None),
                token => Ok(Some(token.into())),
            };
        };
        let bytes = read(path)?;
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err(in_file(path, "it is UTF-16: save it as UTF-8"));
        }
        match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => Err(in_file(path, "it holds no token")),
            token => Ok(Some(token.into())),
        }
    }

    fn tls(&self) -> io::Result<Option<ClientTls>> {
        let mut tls = match &self.ca {
            Some(path) => ClientTls::with_roots(read(path)?).map_err(|error| in_file(path, error))?,
            None if self.tls || self.cert.is_some() || self.server_name.is_some() => {
                ClientTls::with_system_roots()?
            }
            None => return Ok(None),
        };
        if let Some(path) = &self.cert {
            let key = read(self.key.as_ref().unwrap_or(path))?;
            tls = tls.certificate(read(path)?, key).map_err(|error| match &self.key {
                Some(key) => io::Error::other(format!(
                    "cannot use {} with the key in {}: {error}",
                    path.display(),
                    key.display()
                )),
                None => in_file(path, error),
            })?;
        }
        if let Some(name) = &self.server_name {
            tls = tls.server_name(name)?;
        }
        Ok(Some(tls))
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, MAX_FILE)
}

pub(crate) fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        Ok(len) if len as u64 > limit => {
            Err(in_file(path, format_args!("it is longer than {} MiB", limit >> 20)))
        }
        Ok(_) => Ok(bytes),
        Err(error) => Err(in_file(path, error)),
    }
}

fn in_file(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot use {}: {cause}", path.display()))
}

/// Parses a time above zero. A bare number is in seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|time| !time.is_zero()).ok_or("write a time above zero, such as 500ms, 10s or 2m")
}
