//! Serving until a future ends.

use std::future::{pending, ready};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rpc_smol::{AsyncClient, Server};
use smol::future::poll_once;

use crate::worker::{AsyncPlainService, Handler, PlainProxy, WorkerProxy, plain_server, runtimes};

#[test]
fn a_shutdown_leaves_the_runtime_free_to_finish_the_calls() {
    for runtime in runtimes() {
        for kind in 0..2 {
            let handler = Handler::new();
            let builder = handler.builders().into_iter().nth(kind).unwrap();
            runtime.block_on(async {
                let server = builder.grace(Duration::from_secs(3_600)).bind("127.0.0.1:0").unwrap();
                let call =
                    tokio::spawn(WorkerProxy::new(AsyncClient::connect(server.local_addr()).unwrap()).hold());
                let mut serving = Box::pin(server.serve_until(ready(())));
                drop(handler.started.acquire().await);
                assert_eq!(poll_once(&mut serving).await, None);
                handler.gate.close();
                assert!(serving.await);
                assert_eq!(call.await.unwrap(), Ok(()));
            });
            assert_eq!(Arc::strong_count(&handler.gate), 1);
        }
    }
}

#[test]
fn the_blocking_form_serves_until_its_future_ends() {
    let server =
        Server::builder().async_service(AsyncPlainService(Handler::new())).bind("127.0.0.1:0").unwrap();
    let plain = PlainProxy::new(AsyncClient::connect(server.local_addr()).unwrap());
    assert!(server.serve_until_blocking(async { assert_eq!(plain.echo(vec![1]).await.unwrap(), [1]) }));
    assert_eq!(server.stats().connections, 0);

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let refusal = server.adopt(TcpStream::connect(listener.local_addr().unwrap()).unwrap()).unwrap_err();
    assert!(refusal.to_string().contains("shut down"), "{refusal}");
    assert!(server.shutdown());
}

#[test]
fn a_server_goes_on_if_the_future_is_dropped_before_it_ends() {
    let server = plain_server();
    assert_eq!(smol::block_on(poll_once(server.serve_until(pending::<()>()))), None);
    let plain = PlainProxy::new(rpc_std::Client::connect(server.local_addr()).unwrap());
    assert_eq!(plain.echo(vec![1]).unwrap(), [1]);
}

#[test]
fn a_handler_that_outlasts_the_grace_period_is_reported() {
    let ([_, runtime], handler) = (runtimes(), Handler::new());
    let [_, blocking] = handler.builders();
    let has_ended = runtime.block_on(async {
        let server = blocking.grace(Duration::ZERO).bind("127.0.0.1:0").unwrap();
        tokio::spawn(WorkerProxy::new(AsyncClient::connect(server.local_addr()).unwrap()).hold());
        let started = handler.started.clone().acquire_owned();
        tokio::spawn(async move { server.serve_until(started).await }).await.unwrap()
    });
    assert!(!has_ended);
    handler.gate.close();
}
