//! Addresses as people type them.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::str::FromStr;

use rpc_proto::{ErrorKind, Escaped, Outcome, RpcError};

const NAMENODE_PORT: u16 = 8020;
const DEFAULT_BAUD: u32 = 115_200;
const COMMA_IN_PATH: &str =
    "a comma separates servers, so a socket's path cannot have one: rename or link it";

/// Where a server is.
///
/// | Written | Means |
/// |---|---|
/// | `host:port`, `10.0.0.1:port`, `[::1]:port`, `tcp://host:port` | TCP |
/// | `[fe80::1%2]:port` | TCP, through the interface with that number |
/// | `hdfs://host:port/any/path` | TCP, and Hadoop's wire; the port is 8020 unless given |
/// | `unix:PATH`, or a path that starts with `/` or `.` | a Unix socket |
/// | `serial:PATH@BAUD`, `/dev/ttyUSB0`, `COM3` | a serial port; 115,200 baud unless given |
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    /// An IP address and a port.
    Ip(SocketAddr),
    /// A name, which is looked up for each connection.
    Name {
        /// The name, in lower case.
        host: String,
        /// The port.
        port: u16,
    },
    /// The path of a Unix socket.
    Unix(String),
    /// A serial port.
    Serial {
        /// The device.
        path: String,
        /// Its speed.
        baud: u32,
    },
}

impl Address {
    /// Parses a comma-separated list. Also gives whether any entry is an `hdfs://` address.
    pub fn parse_list(text: &str) -> Result<(Vec<Self>, bool), AddressError> {
        let entries = || text.split(',').map(trim).filter(|entry| !entry.is_empty());
        let mut list = Vec::new();
        for entry in entries() {
            let follows_path = matches!(list.last(), Some(Self::Unix(_)));
            list.push(entry.parse().map_err(|error| match follows_path && !entry.contains(':') {
                true => AddressError { text: text.into(), cause: COMMA_IN_PATH },
                false => error,
            })?);
        }
        if list.is_empty() {
            return Err(AddressError { text: text.into(), cause: "it is empty" });
        }
        Ok((list, entries().any(|entry| strip_scheme(entry, "hdfs://").is_some())))
    }

    /// The IP address and port, if that is what it is.
    pub fn socket_addr(&self) -> Option<SocketAddr> {
        if let Self::Ip(address) = self { Some(*address) } else { None }
    }

    /// Whether bytes for this address stay on the machine. A name is not known to.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Ip(address) => address.ip().to_canonical().is_loopback(),
            Self::Name { .. } => false,
            Self::Unix(_) | Self::Serial { .. } => true,
        }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let path = |path: &str| match path.strip_prefix("//").unwrap_or(path) {
            "" => Err("the path is missing"),
            path => Ok(path.to_string()),
        };
        let is_com =
            strip_scheme(text, "com").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let is_device = text.starts_with("/dev/") && !text.starts_with("/dev/shm/")
            || is_com && !text.contains([':', '.']);
        if let Some(device) =
            strip_scheme(text, "serial:").filter(|rest| !is_port(rest)).or(is_device.then_some(text))
        {
            let (device, baud) = match device.rsplit_once('@') {
                Some((device, baud)) => (device, baud.trim().parse().ok().filter(|&baud| baud > 0)),
                None => (device, Some(DEFAULT_BAUD)),
            };
            return Ok(Self::Serial {
                path: path(device.trim())?,
                baud: baud.ok_or("the baud rate is not a number above 0")?,
            });
        }
        match strip_scheme(text, "unix:").filter(|rest| !is_port(rest)) {
            Some(socket) => path(socket).map(Self::Unix),
            None if text.starts_with(['/', '.']) => Ok(Self::Unix(text.into())),
            None => match (strip_scheme(text, "hdfs://"), strip_scheme(text, "tcp://")) {
                (Some(rest), _) => {
                    Self::parse_tcp(rest.split('/').next().unwrap_or(rest), Some(NAMENODE_PORT))
                }
                (_, None) if text.contains("://") => {
                    Err("the schemes are tcp://, hdfs://, unix: and serial:")
                }
                (_, rest) => Self::parse_tcp(rest.unwrap_or(text).trim_end_matches('/'), None),
            },
        }
    }

    fn parse_tcp(text: &str, default_port: Option<u16>) -> Result<Self, &'static str> {
        if let Ok(address) = text.parse() {
            return Ok(Self::Ip(address));
        }
        if text.parse::<Ipv6Addr>().is_ok() || !text.starts_with('[') && text.matches(':').count() > 1 {
            return Err("an IPv6 address goes in brackets, as in [::1]:8020");
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => {
                (host.trim(), port.trim().parse().map_err(|_| "the port is not a number from 0 to 65535")?)
            }
            None => (text, default_port.ok_or("write it as host:port")?),
        };
        if host.starts_with('[') && host.contains('%') {
            return alloc::format!("{host}:{port}").parse().map(Self::Ip).map_err(|_| {
                "write an IPv6 zone as the interface's number, which `ip link` shows, as in [fe80::1%2]:8020"
            });
        }
        if let Ok(ip) = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
            return Ok(Self::Ip((ip, port).into()));
        }
        match host {
            "" => Err("the host is missing"),
            _ if host.chars().all(|c| c.is_ascii_digit() || c == '.') => Err("the IP address is malformed"),
            _ if host.starts_with('.') => Err("a host name cannot start with a dot"),
            _ if host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) => {
                Ok(Self::Name { host: host.to_ascii_lowercase(), port })
            }
            _ => Err("a host name has only ASCII letters, digits, dots, hyphens and underscores"),
        }
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// A host may be called `unix` or `serial`.
fn is_port(text: &str) -> bool {
    text.parse::<u16>().is_ok()
}

/// What must stand between a scheme and `path`, for the text to parse as that path again.
fn slashes(path: &str) -> &'static str {
    if path.starts_with("//") || path.starts_with(char::is_whitespace) || is_port(path) { "//" } else { "" }
}

fn strip_scheme<'a>(text: &'a str, scheme: &str) -> Option<&'a str> {
    text.split_at_checked(scheme.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
        .map(|(_, rest)| rest)
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        Self::parse(trim(text)).map_err(|cause| AddressError { text: text.into(), cause })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Name { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "unix:{}{path}", slashes(path)),
            Self::Serial { path, baud } => write!(f, "serial:{}{path}@{baud}", slashes(path)),
        }
    }
}

/// Text that is not an [`Address`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressError {
    text: String,
    cause: &'static str,
}

impl fmt::Display for AddressError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not an address: {}", Escaped(&self.text), self.cause)
    }
}

impl core::error::Error for AddressError {}

impl From<AddressError> for RpcError {
    fn from(error: AddressError) -> Self {
        Self::new(ErrorKind::Unreachable, Outcome::NotRun).because(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_parse_as_people_type_them() {
        for (typed, meant) in [
            (" 127.0.0.1:80\r\n", "127.0.0.1:80"),
            ("\u{feff}Example.COM : 80", "example.com:80"),
            ("TCP://[::1]:80/", "[::1]:80"),
            ("HDFS://nn/user/x", "nn:8020"),
            ("hdfs://[::1]", "[::1]:8020"),
            ("[fe80::1%2]:80", "[fe80::1%2]:80"),
            ("hdfs://[fe80::1%2]", "[fe80::1%2]:8020"),
            ("hdfs://nn:9000/", "nn:9000"),
            ("unix:///run/a b.sock", "unix:/run/a b.sock"),
            ("./a.sock", "unix:./a.sock"),
            ("unix:80", "unix:80"),
            ("/dev/ttyUSB0", "serial:/dev/ttyUSB0@115200"),
            ("com3@9600", "serial:com3@9600"),
            ("com1:80", "com1:80"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().to_string(), meant);
        }
        assert_eq!(
            Address::parse_list("a:1, hdfs://b ,").map(|(list, hdfs)| (list.len(), hdfs)),
            Ok((2, true))
        );
    }

    #[test]
    fn a_printed_path_parses_as_the_same_path() {
        for typed in ["//tmp/a.sock", "unix://80", "serial://///dev/x", "serial:// x"] {
            let address = typed.parse::<Address>().unwrap();
            assert_eq!(address.to_string().parse(), Ok(address));
        }
    }

    #[test]
    fn a_bad_address_names_its_fault() {
        for (typed, cause) in [
            (" , ", "empty"),
            ("localhost", "host:port"),
            ("::1:80", "brackets"),
            ("[fe80::1%eth0]:80", "the interface's number"),
            ("unix:/run/a,b.sock", "`unix:/run/a,b.sock` is not an address: a comma separates"),
            ("/run/a.sock,b:x", "`b:x` is not an address: the port"),
            ("a:65536", "port"),
            (":80", "host is missing"),
            ("1.2.3:80", "malformed"),
            ("a b:80", "host name"),
            ("hdfs://.nn", "start with a dot"),
            ("http://a:80", "schemes"),
            ("serial:/dev/x@fast", "baud"),
        ] {
            let error = Address::parse_list(typed).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
