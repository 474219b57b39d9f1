//! A service that counts its calls, the credentials, and a way to call with either client.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rpc_smol::security::sasl::{
    ClientSasl, DelegationIdentifier, Protection, Secret, ServerSasl, Token, TokenFile,
};
use rpc_smol::security::tls::{ClientTls, ServerTls};
use rpc_smol::wire::Dialect;
use rpc_smol::{Context, Error, ErrorKind, Outcome, RemoteError, Server, ServerBuilder, service};

use crate::environment::pem;

pub(crate) const WIRES: [Dialect; 2] = [Dialect::Native, Dialect::Hadoop];
pub(crate) const LEVELS: [Protection; 3] =
    [Protection::Authentication, Protection::Integrity, Protection::Privacy];
pub(crate) const PASSWORD: &str = "test-password";
pub(crate) const BEARER: &str = "open-sesame";

#[service(name = "Vault", version = 1, wires(native, writable))]
pub(crate) trait Vault {
    /// As `alice by Kerberos`, `bob (for whom alice acts) by Kerberos` or `alice, unproven`.
    #[idempotent]
    fn whoami(&self, context: &Context) -> Result<String, RemoteError>;
    fn echo(&self, bytes: Vec<u8>) -> Result<Vec<u8>, RemoteError>;
}

struct Counting(Arc<AtomicUsize>);

impl Vault for Counting {
    fn whoami(&self, context: &Context) -> Result<String, RemoteError> {
        self.0.fetch_add(1, SeqCst);
        let user = context.user();
        let real = user.real_user().map(|real| format!(" (for whom {real} acts)")).unwrap_or_default();
        Ok(match user.proven_name().zip(user.proof()) {
            Some((name, proof)) => format!("{name}{real} by {proof:?}"),
            None => format!("{}{real}, unproven", user.claimed_name().unwrap_or_default()),
        })
    }

    fn echo(&self, bytes: Vec<u8>) -> Result<Vec<u8>, RemoteError> {
        self.0.fetch_add(1, SeqCst);
        Ok(bytes)
    }
}

pub(crate) struct Running {
    pub(crate) server: Server,
    calls: Arc<AtomicUsize>,
}

impl Running {
    pub(crate) fn new(builder: ServerBuilder) -> Self {
        let calls = Arc::new(AtomicUsize::new(0));
        let builder = builder.handlers(2).service(VaultService(Counting(calls.clone())));
        Self { server: builder.bind("127.0.0.1:0").unwrap(), calls }
    }

    /// How many times a handler has run.
    pub(crate) fn calls(&self) -> usize {
        self.calls.load(SeqCst)
    }
}

impl Display for Running {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.server.local_addr().fmt(f)
    }
}

/// Runs `$body` with `$builder` for a blocking client and then for an async one. `$wait` gives a call's result.
macro_rules! with_both_clients {
    (|$builder:ident, $wait:ident| $body:expr) => {{
        {
            use std::convert::identity as $wait;
            let $builder = || rpc_std::Client::builder();
            $body;
        }
        use smol::block_on as $wait;
        let $builder = || rpc_smol::AsyncClient::builder();
        $body;
    }};
}
pub(crate) use with_both_clients;

/// Checks that both clients, set up by the calls that follow, are `$user` to `$server` and carry bodies of any size.
macro_rules! assert_admitted {
    ($server:expr, $user:expr, $($setting:tt)*) => {
        crate::fixture::with_both_clients!(|builder, wait| {
            let vault = crate::fixture::VaultProxy::new(builder().$($setting)*.connect(&$server).unwrap());
            assert_eq!(wait(vault.whoami()).unwrap(), $user);
            for len in [0, 70_000] {
                let bytes: Vec<u8> = (0..len).map(|n| (n % 251) as u8).collect();
                assert!(wait(vault.echo(bytes.clone())).unwrap() == bytes);
            }
        })
    };
}
pub(crate) use assert_admitted;

/// Checks that both clients, set up by the calls that follow, fail as not run with `$kind` and `$cause`.
macro_rules! assert_turned_away {
    ($server:expr, $kind:ident, $cause:expr, $($setting:tt)*) => {
        crate::fixture::with_both_clients!(|builder, wait| {
            let vault = crate::fixture::VaultProxy::new(builder().$($setting)*.connect(&$server).unwrap());
            crate::fixture::assert_not_run(wait(vault.whoami()), rpc_smol::ErrorKind::$kind, $cause);
        })
    };
}
pub(crate) use assert_turned_away;

#[track_caller]
pub(crate) fn assert_not_run<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (kind, Outcome::NotRun), "{error}");
    let text = format!("{error} {error:?}");
    assert!(text.contains(cause) && !text.contains(PASSWORD) && !text.contains(BEARER), "{error}");
}

pub(crate) fn client_tls() -> ClientTls {
    ClientTls::with_roots(pem("root.pem")).unwrap()
}

pub(crate) fn client_tls_as(file: &str) -> ClientTls {
    client_tls().certificate(pem(file), pem(file)).unwrap()
}

pub(crate) fn server_tls_as(file: &str) -> ServerTls {
    ServerTls::new(pem(file), pem(file)).unwrap()
}

pub(crate) fn server_tls() -> ServerTls {
    server_tls_as("server.pem")
}

pub(crate) fn mutual_tls() -> ServerTls {
    server_tls().require_client_certificate(pem("root.pem")).unwrap()
}

/// A server that knows only `next-root.pem`.
pub(crate) fn next_mutual_tls() -> ServerTls {
    server_tls_as("next-server.pem").require_client_certificate(pem("next-root.pem")).unwrap()
}

/// A client that trusts only `next-root.pem`.
pub(crate) fn next_client_tls_as(file: &str) -> ClientTls {
    ClientTls::with_roots(pem("next-root.pem")).unwrap().certificate(pem(file), pem(file)).unwrap()
}

/// A token whose identifier is its user's name.
pub(crate) fn token(user: &str, password: &str, protection: Protection) -> ClientSasl {
    ClientSasl::new(protection).token(Token::new(user, password))
}

pub(crate) fn tokens(protection: Protection) -> ServerSasl {
    ServerSasl::new(protection).tokens(|identifier: &[u8]| match identifier {
        b"alice" => Ok(Secret::new("alice", PASSWORD)),
        _ => Err(RemoteError::new("the token has expired")),
    })
}

/// A server that takes [`BEARER`] as Alice's.
pub(crate) fn with_bearer() -> ServerBuilder {
    let check =
        |token: &[u8]| (token == BEARER.as_bytes()).then(|| "alice".into()).ok_or("unknown token".into());
    Server::builder().authenticate(check)
}

/// A file in the Writable format, from each token's owner and service.
pub(crate) fn token_file(tokens: &[(&str, &str)]) -> TokenFile {
    let text = |text: &str| format!("{}{text}", text.len() as u8 as char);
    let entry = |(owner, service): &(&str, &str)| {
        ["alias", &format!("\0{}\0\0\0\0\0\0", text(owner)), "test-password", "KIND", service]
            .map(text)
            .concat()
    };
    let entries: String = tokens.iter().map(entry).collect();
    TokenFile::parse(format!("HDTS\0{}{entries}\0", tokens.len() as u8 as char).as_bytes()).unwrap()
}

/// A server that takes any delegation token with [`PASSWORD`].
pub(crate) fn delegation_tokens(sasl: ServerSasl) -> ServerSasl {
    sasl.tokens(|identifier: &[u8]| Ok(Secret::new(DelegationIdentifier::parse(identifier)?.owner, PASSWORD)))
}
