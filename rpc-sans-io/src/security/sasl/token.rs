//! Hadoop's tokens, as a client holds them and as a server knows them.

use core::fmt;
use core::time::Duration;
use std::string::String;
use std::vec::Vec;

use rpc_proto::RemoteError;
use rpc_proto::writable::{CodecError, DataInput};

/// A Hadoop token: a public identifier, and a password that only its holder and its issuer know.
#[derive(Clone)]
pub struct Token {
    pub(super) identifier: Vec<u8>,
    pub(super) password: Vec<u8>,
    pub(super) kind: String,
    pub(super) service: String,
}

impl Token {
    /// A token with no kind or service.
    pub fn new(identifier: impl Into<Vec<u8>>, password: impl Into<Vec<u8>>) -> Self {
        Self {
            identifier: identifier.into(),
            password: password.into(),
            kind: String::new(),
            service: String::new(),
        }
    }

    /// What the server looks the password up by.
    pub fn identifier(&self) -> &[u8] {
        &self.identifier
    }

    /// Its kind, such as `HDFS_DELEGATION_TOKEN`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The servers that it is for, such as `10.0.0.1:8020` or `ha-hdfs:cluster`.
    pub fn service(&self) -> &str {
        &self.service
    }

    /// The user, if it is a delegation token.
    pub(super) fn owner(&self) -> Option<String> {
        DelegationIdentifier::parse(&self.identifier).ok().map(|identifier| identifier.owner)
    }

    /// Whether `service` is one of those that it lists, with commas between.
    pub(super) fn is_for(&self, service: &str) -> bool {
        self.service.split(',').any(|own| own.trim().eq_ignore_ascii_case(service.trim()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token")
            .field("kind", &self.kind)
            .field("service", &self.service)
            .finish_non_exhaustive()
    }
}

/// The tokens that a server has issued. A closure can be one.
pub trait SecretStore: Send + Sync + 'static {
    /// The password and user of the token with `identifier`, which anyone may have sent. It runs on a reader's
    /// thread and must not block.
    ///
    /// An unknown, cancelled or expired token is an error, whose words the client sees. Its class is Java's
    /// `InvalidToken` unless it has its own: [`RemoteError::standby`] sends the client to another server.
    fn look_up(&self, identifier: &[u8]) -> Result<Secret, RemoteError>;
}

impl<F: Fn(&[u8]) -> Result<Secret, RemoteError> + Send + Sync + 'static> SecretStore for F {
    fn look_up(&self, identifier: &[u8]) -> Result<Secret, RemoteError> {
        self(identifier)
    }
}

/// What a server knows of a token.
#[derive(Clone)]
pub struct Secret {
    pub(super) user: String,
    pub(super) real_user: Option<String>,
    pub(super) password: Vec<u8>,
}

impl Secret {
    /// Whoever knows `password` is `user`.
    pub fn new(user: impl Into<String>, password: impl Into<Vec<u8>>) -> Self {
        Self { user: user.into(), real_user: None, password: password.into() }
    }

    /// Says that `real_user` got the token on the user's behalf.
    pub fn real_user(self, real_user: impl Into<String>) -> Self {
        Self { real_user: Some(real_user.into()), ..self }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret")
            .field("user", &self.user)
            .field("real_user", &self.real_user)
            .finish_non_exhaustive()
    }
}

/// The identifier of a delegation token from HDFS or YARN. Nothing in it is true until the password is checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DelegationIdentifier {
    /// The user.
    pub owner: String,
    /// Who may renew the token.
    pub renewer: Option<String>,
    /// Who got it on the owner's behalf.
    pub real_user: Option<String>,
    /// When it was issued, from the Unix epoch.
    pub issued: Duration,
    /// When it expires however often it is renewed, from the Unix epoch.
    pub max_date: Duration,
    /// Its number among the issuer's tokens.
    pub sequence: i64,
    /// The issuer's key that made its password.
    pub key_id: i64,
}

impl DelegationIdentifier {
    /// Reads `identifier`. Bytes that a subclass adds at the end are ignored.
    pub fn parse(identifier: &[u8]) -> Result<Self, RemoteError> {
        Self::read(&mut DataInput::new(&mut identifier.to_vec()))
            .map_err(|_| RemoteError::new("the token is not a delegation token"))
    }

    fn read(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
        let name = |text: &str| (!text.is_empty()).then(|| text.into());
        let date =
            |millis: i64| millis.try_into().map(Duration::from_millis).map_err(|_| CodecError::Malformed);
        let [0] = input.array()? else { return Err(CodecError::Malformed) };
        Ok(Self {
            owner: input.text()?.into(),
            renewer: name(input.text()?),
            real_user: name(input.text()?),
            issued: date(input.vlong()?)?,
            max_date: date(input.vlong()?)?,
            sequence: input.vlong()?,
            key_id: input.vlong()?,
        })
    }
}
