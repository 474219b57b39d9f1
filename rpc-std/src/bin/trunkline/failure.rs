//! Why the command failed, and its exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use rpc_std::{Escaped, RpcError};

pub(crate) enum Failure {
    /// The handler's own error, as JSON.
    Handler(String),
    /// Some calls of a load have failed, or a check has found a break.
    Verdict(String),
    /// The command line is wrong.
    Usage(String),
    /// The server cannot be reached, or gave no usable answer.
    Server(String),
    Output(io::Error),
}

impl Failure {
    pub(crate) fn report(self) -> ExitCode {
        let said = |text: &str| format!("trunkline: {}", Escaped(text));
        let (status, line) = match self {
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
            Self::Handler(json) => (1, json),
            Self::Verdict(text) => (1, said(&text)),
            Self::Usage(text) => (2, said(&text)),
            Self::Server(text) => (3, said(&text)),
            Self::Output(error) => (3, said(&format!("cannot write the output: {error}"))),
        };
        // With no standard error there is nowhere left to complain.
        let _ = writeln!(io::stderr(), "{line}");
        ExitCode::from(status)
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Server(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}
