//! Serves the protocols of `tests/captures/README.md`, for Java's clients to call.

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::sync::mpsc;

use clap::{ArgGroup, Parser};
use rpc_smol::security::sasl::{DelegationIdentifier, Protection, Secret, ServerSasl};

/// Serves ClientProtocol, TypesProtocol and EchoProtocol until SIGTERM or Ctrl-C.
#[derive(Parser)]
#[command(name = "test-server", group = ArgGroup::new("credential").multiple(true))]
struct Options {
    /// Where to listen; port 0 takes any
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// Requires a Hadoop token, and gives every token this password
    #[arg(long, value_name = "P", group = "credential", allow_hyphen_values = true)]
    token_password: Option<String>,
    /// Requires a Kerberos ticket for this principal, whose key is in the default keytab
    #[arg(long, value_name = "PRINCIPAL", group = "credential", num_args = 0..=1, default_missing_value = "nn/localhost")]
    kerberos: Option<String>,
    /// The least that a client must use: authentication (the default), integrity or privacy
    #[arg(long, value_name = "LEVEL", requires = "credential")]
    protection: Option<Protection>,
}

fn main() -> ExitCode {
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("test-server: {error}");
    ExitCode::FAILURE
}

fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let (stop, stopped) = mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(()))?;
    let mut builder = trunkline_tests::hadoop::server();
    if options.token_password.is_some() || options.kerberos.is_some() {
        builder = builder.secure(sasl(&options)?);
    }
    let server = builder.bind(&options.listen)?;
    // It serves whether or not anyone reads its output.
    let _ = writeln!(std::io::stdout(), "listening on {}", server.local_addr());
    stopped.recv()?;
    server.shutdown();
    Ok(())
}

fn sasl(options: &Options) -> Result<ServerSasl, Box<dyn Error>> {
    let mut sasl = ServerSasl::new(options.protection.unwrap_or(Protection::Authentication));
    if let Some(password) = options.token_password.clone() {
        sasl = sasl.tokens(move |identifier: &[u8]| {
            let owner = DelegationIdentifier::parse(identifier).map(|identifier| identifier.owner);
            Ok(Secret::new(owner.as_deref().unwrap_or("token-holder"), password.clone()))
        });
    }
    match &options.kerberos {
        None => Ok(sasl),
        #[cfg(feature = "kerberos")]
        Some(principal) => Ok(sasl.kerberos(principal)?),
        #[cfg(not(feature = "kerberos"))]
        Some(_) => Err("--kerberos needs a build with `--features kerberos`".into()),
    }
}
