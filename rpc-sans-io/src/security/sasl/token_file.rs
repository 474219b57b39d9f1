//! Hadoop's credentials files, in the Writable and the protobuf format.

use std::path::Path;
use std::string::String;
use std::vec::Vec;
use std::{env, format, fs, io};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rpc_proto::wire::fields::{Cursor, Fields, Value};
use rpc_proto::writable::{CodecError, DataInput};

use super::{Token, invalid, list};
use crate::security::Peer;

const LOCATION: &str = "HADOOP_TOKEN_FILE_LOCATION";
const ENCODED: &str = "HADOOP_TOKEN";

/// The tokens of a file that YARN, `hdfs fetchdt` or `hadoop dtutil` wrote. Its secret keys are skipped.
#[derive(Clone, Debug)]
pub struct TokenFile {
    tokens: Vec<Token>,
    /// The files that the environment names and that do not exist.
    missing: Vec<String>,
}

/// Why a client shows a server no token.
pub(super) struct NoToken {
    pub(super) cause: String,
    /// The tokens that may be meant for the server all the same.
    pub(super) candidates: Vec<Token>,
}

impl TokenFile {
    /// Reads the files that `HADOOP_TOKEN_FILE_LOCATION` names, and then the tokens that `HADOOP_TOKEN` holds
    /// in Hadoop's URL encoding. Each is a list with commas between, and one of them must have an entry.
    ///
    /// As in Java, a file that does not exist is skipped. A client that then lacks a token names it in its error.
    pub fn from_environment() -> io::Result<Self> {
        let (paths, encoded) = (entries(LOCATION)?, entries(ENCODED)?);
        if paths.is_empty() && encoded.is_empty() {
            return Err(invalid(format_args!("{LOCATION} names no file")));
        }
        let (mut tokens, mut missing) = (Vec::new(), Vec::new());
        for path in paths {
            match Self::read(&path) {
                Ok(file) => tokens.extend(file.tokens),
                Err(error) if error.kind() == io::ErrorKind::NotFound => missing.push(path),
                Err(error) => return Err(within(LOCATION, &error)),
            }
        }
        for text in encoded {
            tokens
                .push(decode(&text).ok_or_else(|| invalid(format_args!("{ENCODED} holds a damaged token")))?);
        }
        Ok(Self { tokens, missing })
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
        let tokens = tokens.ok_or_else(|| invalid("the token file is damaged or cut short"))?;
        Ok(Self { tokens, missing: Vec::new() })
    }

    /// Every token, in the file's order.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// Keeps only the tokens that `is_wanted` accepts.
    pub fn retain(&mut self, is_wanted: impl FnMut(&Token) -> bool) {
        self.tokens.retain(is_wanted);
    }

    /// The last token for `service`, such as `ha-hdfs:cluster`. A token may list several, with commas between.
    pub fn find(&self, service: &str) -> Option<&Token> {
        self.tokens.iter().rfind(|token| token.is_for(service))
    }

    /// The token for `server`. Of several for one user it is the last, which is the newest.
    pub(super) fn select(&self, server: &Peer<'_>) -> Result<&Token, NoToken> {
        let names = service_names(server);
        let Some((name, token)) = names.iter().find_map(|name| Some((name, self.find(name)?))) else {
            let mut services = list(self.tokens.iter().map(Token::service));
            if !self.missing.is_empty() {
                services += &format!("; these files of {LOCATION} do not exist: {}", list(&self.missing));
            }
            // Java learns from its configuration which servers a name such as `ha-hdfs:cluster` stands for.
            let is_logical = |token: &&Token| token.service.starts_with("ha-") && !has_port(&token.service);
            return Err(NoToken {
                cause: format!("it has no token for {} (its tokens are for: {services})", names.join(" or ")),
                candidates: self.tokens.iter().filter(is_logical).cloned().collect(),
            });
        };
        let matching = self.tokens.iter().filter(|token| token.is_for(name));
        if matching.clone().all(|other| other.owner() == token.owner()) {
            return Ok(token);
        }
        Err(NoToken {
            cause: format!("its tokens for {name} are not all one user's"),
            candidates: matching.cloned().collect(),
        })
    }
}

/// Java names a service by address, or by host if `hadoop.security.token.service.use_ip` is false.
fn service_names(server: &Peer<'_>) -> Vec<String> {
    let Some(address) = server.address else { return Vec::new() };
    let mut names = Vec::from([format!("{address}"), format!("{}:{}", server.host, address.port())]);
    if let core::net::IpAddr::V6(ip) = address.ip() {
        // Java writes every group, and no brackets.
        let groups = ip.segments().map(|group| format!("{group:x}"));
        names.push(format!("{}:{}", groups.join(":"), address.port()));
    }
    names.dedup();
    names
}

fn has_port(service: &str) -> bool {
    service.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// The entries of the list in `variable`.
fn entries(variable: &str) -> io::Result<Vec<String>> {
    let text = env::var_os(variable).unwrap_or_default();
    let text = text.to_str().ok_or_else(|| invalid(format_args!("{variable} is not UTF-8")))?;
    Ok(text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(Into::into).collect())
}

/// Reads what Java's `Token.encodeToUrlString` writes.
fn decode(text: &str) -> Option<Token> {
    read_token(&mut DataInput::new(&mut BASE64_URL_SAFE_NO_PAD.decode(text).ok()?)).ok()
}

fn within(place: impl core::fmt::Display, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{place}: {error}"))
}

fn read_writable(input: &mut DataInput<'_>) -> Result<Vec<Token>, CodecError> {
    let tokens = (0..read_length(input)?).map(|_| {
        let _alias = input.text()?;
        read_token(input)
    });
    tokens.collect()
}

fn read_token(input: &mut DataInput<'_>) -> Result<Token, CodecError> {
    let mut bytes = || read_length(input).and_then(|len| input.bytes(len)).map(<[u8]>::to_vec);
    let (identifier, password) = (bytes()?, bytes()?);
    Ok(Token { identifier, password, kind: input.text()?.into(), service: input.text()?.into() })
}

fn read_length(input: &mut DataInput<'_>) -> Result<usize, CodecError> {
    usize::try_from(input.vlong()?).map_err(|_| CodecError::Malformed)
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
