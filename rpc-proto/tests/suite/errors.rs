//! Errors as people read them, and as handlers pass them on.

use rpc_proto::method::Method;
use rpc_proto::{Error, ErrorKind, Outcome, RemoteError, RpcError};

use crate::writable::calc_methods::Add;

#[test]
fn an_error_names_the_method_the_cause_and_the_outcome() {
    let error =
        RpcError::new(ErrorKind::Unreachable, Outcome::NotRun).because("refused").in_method(Add::INFO);
    assert_eq!(error.to_string(), "ClientProtocol.add: cannot connect: refused (not run)");
}

#[test]
fn a_peers_text_stays_text() {
    let error = RemoteError::with_class("a\rb", "é\n\x1b[2J\u{202e}");
    assert_eq!(error.to_string(), r"a\rb: é\n\u{1b}[2J\u{202e}");
}

#[test]
fn a_handler_that_passes_on_a_standby_answer_does_not_claim_to_be_on_standby() {
    let standby = RemoteError::standby("passive");
    let refused = RpcError::new(ErrorKind::Standby, Outcome::NotRun).with_detail(standby.clone());
    for error in [Error::Application(standby), Error::Rpc(refused)] {
        let passed = RemoteError::from(error);
        assert!(passed.class() == "java.io.IOException" && passed.message().contains("passive"), "{passed}");
    }
    let own = RemoteError::with_class("test.QuotaException", "full");
    assert_eq!(RemoteError::from(Error::Application(own.clone())), own);
}

#[test]
fn the_question_mark_keeps_an_errors_chain_of_causes() {
    #[derive(Debug, thiserror::Error)]
    #[error("cannot open the log")]
    struct Open(#[source] std::io::Error);

    fn passed_on<E>(error: E) -> Result<(), RemoteError>
    where
        RemoteError: From<E>,
    {
        Err(error)?
    }
    let open = || Open(std::io::Error::other("disk on fire"));
    for error in [
        passed_on(std::io::Error::other(open())),
        passed_on(Box::<dyn std::error::Error>::from(open())),
        passed_on(Box::<dyn std::error::Error + Send + Sync>::from(open())),
        passed_on(anyhow::Error::new(open().0).context("cannot open the log")),
    ] {
        assert_eq!(error.unwrap_err().message(), "cannot open the log: disk on fire");
    }
}
