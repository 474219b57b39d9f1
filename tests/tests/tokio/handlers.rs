//! Handlers that use tokio.

use rpc_smol::{AsyncClient, ErrorKind, Outcome};
use smol::stream::StreamExt;

use crate::worker::{Handler, WorkerProxy, runtimes};

#[test]
fn handlers_of_a_server_that_starts_in_a_runtime_use_its_timers_files_sockets_and_tasks() {
    for runtime in runtimes() {
        for builder in Handler::new().builders() {
            runtime.block_on(async {
                let server = builder.bind("127.0.0.1:0").unwrap();
                let client = AsyncClient::builder().user("alice").connect(server.local_addr()).unwrap();
                let worker = WorkerProxy::new(client);
                assert_eq!(worker.relay("word").await.unwrap(), "word word alice");
                assert_eq!(worker.ticks(3).collect::<Vec<_>>().await, [Ok(0), Ok(1), Ok(2)]);
            });
        }
    }
}

#[test]
fn a_handler_that_uses_tokio_outside_a_runtime_tells_its_caller_of_the_feature() {
    for builder in Handler::new().builders() {
        let server = builder.bind("127.0.0.1:0").unwrap();
        let error =
            WorkerProxy::new(rpc_std::Client::connect(server.local_addr()).unwrap()).relay("").unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Panicked, Outcome::Failed));
        assert!(error.to_string().contains("feature `tokio`"), "{error}");
    }
}
