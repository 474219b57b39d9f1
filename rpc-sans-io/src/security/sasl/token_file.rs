//! Hadoop's credentials files, in the Writable and the protobuf format.

use std::path::Path;
use std::string::String;
use std::vec::Vec;
use std::{env, format, fs, io};

use rpc_proto::wire::fields::{Cursor, Fields, Value};
use rpc_proto::writable::{CodecError, DataInput};

use super::{Token, invalid, list};
use crate::security::Peer;

const LOCATION: &str = "HADOOP_TOKEN_FILE_LOCATION";

/// The tokens of a file that YARN, `hdfs fetchdt` or `hadoop dtutil` wrote. Its secret keys are skipped.
#[derive(Clone, Debug)]
pub struct TokenFile {
    tokens: Vec<Token>,
}

impl TokenFile {
    /// Reads the files that `HADOOP_TOKEN_FILE_LOCATION` names, with commas between them.
    pub fn from_environment() -> io::Result<Self> {
        let paths = env::var(LOCATION).map_err(|error| invalid(format_args!("{LOCATION}: {error}")))?;
        let paths: Vec<_> = paths.split(',').map(str::trim).filter(|path| !path.is_empty()).collect();
        if paths.is_empty() {
            return Err(invalid(format_args!("{LOCATION} names no file")));
        }
        let mut tokens = Vec::new();
        for path in paths {
            tokens.extend(Self::read(path).map_err(|error| within(LOCATION, &error))?.tokens);
        }
        Ok(Self { tokens })
    }

    /// Reads the file at `path`.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        fs::read(&path)
            .and_then(|bytes| Self::parse(&bytes))
            .map_err(|error| within(path.as_ref().display(), &error))
    }

    /// Reads a file's contents.
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let tokens = match bytes.strip_prefix(b"HDTS") {
            Some([0, rest @ ..]) => read_writable(&mut DataInput::new(&mut rest.to_vec())).ok(),
            Some([1, rest @ ..]) => read_protobuf(rest),
            Some([format, ..]) => return Err(invalid(format_args!("unknown token file format {format}"))),
            Some([]) => None,
            None => return Err(invalid("not a Hadoop token file, which starts with HDTS")),
        };
        tokens.map(|tokens| Self { tokens }).ok_or_else(|| invalid("the token file is damaged or cut short"))
    }

    /// Every token, in the file's order.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// The last token for `service`, such as `ha-hdfs:cluster`. A token may list several, with commas between.
    pub fn find(&self, service: &str) -> Option<&Token> {
        let names = |token: &&Token| {
            token.service.split(',').any(|own| own.trim().eq_ignore_ascii_case(service.trim()))
        };
        self.tokens.iter().rfind(names)
    }

    /// The token for `server`, or why there is none. Java names a service by address, or by host if
    /// `hadoop.security.token.service.use_ip` is false.
    pub(super) fn select(&self, server: &Peer<'_>) -> Result<&Token, String> {
        let mut names = Vec::new();
        if let Some(address) = server.address {
            names.extend([format!("{address}"), format!("{}:{}", server.host, address.port())]);
            names.dedup();
        }
        names.iter().find_map(|name| self.find(name)).or_else(|| self.find_ipv6(server)).ok_or_else(|| {
            let services = list(self.tokens.iter().map(Token::service));
            format!("it has no token for {} (its tokens are for: {services})", names.join(" or "))
        })
    }

    /// Java writes every group of an IPv6 address, and no brackets.
    fn find_ipv6(&self, server: &Peer<'_>) -> Option<&Token> {
        let core::net::SocketAddr::V6(address) = server.address? else { return None };
        let groups = address.ip().segments().map(|group| format!("{group:x}"));
        self.find(&format!("{}:{}", groups.join(":"), address.port()))
    }
}

fn within(place: impl core::fmt::Display, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{place}: {error}"))
}

fn read_writable(input: &mut DataInput<'_>) -> Result<Vec<Token>, CodecError> {
    let length =
        |input: &mut DataInput<'_>| usize::try_from(input.vlong()?).map_err(|_| CodecError::Malformed);
    let bytes =
        |input: &mut DataInput<'_>| length(input).and_then(|len| input.bytes(len)).map(<[u8]>::to_vec);
    let tokens = (0..length(input)?).map(|_| {
        let _alias = input.text()?;
        let (identifier, password) = (bytes(input)?, bytes(input)?);
        Ok(Token { identifier, password, kind: input.text()?.into(), service: input.text()?.into() })
    });
    tokens.collect()
}

/// CredentialsProto, whose field 1 holds pairs of an alias and a TokenProto.
fn read_protobuf(bytes: &[u8]) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    for field in Fields::new(Cursor(bytes).delimited()?) {
        if let (1, Value::Bytes(pair)) = field? {
            let token = Fields::new(Fields::new(pair).bytes(2)?);
            tokens.push(Token {
                identifier: token.clone().bytes(1)?.into(),
                password: token.clone().bytes(2)?.into(),
                kind: token.clone().text(3)?.into(),
                service: token.text(4)?.into(),
            });
        }
    }
    Some(tokens)
}
