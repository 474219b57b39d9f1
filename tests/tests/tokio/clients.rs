//! Who drives an async client.

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Wake, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;

use rpc_smol::{AsyncClient, ErrorKind, Server};
use trunkline_tests::wait::until;

use crate::worker::{PlainProxy, plain_server, runtimes};

const SHORT: Duration = Duration::from_millis(20);

fn connect(server: &Server) -> AsyncClient {
    AsyncClient::connect(server.local_addr()).unwrap()
}

/// Checks replies and timers, which both need the driver.
async fn assert_is_driven(client: &AsyncClient) {
    assert_eq!(PlainProxy::new(client).echo(vec![1]).await.unwrap(), [1]);
    assert_eq!(
        PlainProxy::new(client.with_timeout(SHORT)).never().await.unwrap_err().kind(),
        ErrorKind::TimedOut
    );
}

#[test]
fn a_client_in_a_runtime_carries_many_calls_and_large_ones_and_ends_with_its_handles() {
    for runtime in runtimes() {
        let server = plain_server();
        runtime.block_on(async {
            let client = connect(&server);
            assert_is_driven(&client).await;
            let lengths = (0..500).chain([8 << 20]);
            let calls = lengths.map(|len| (len, tokio::spawn(PlainProxy::new(&client).echo(vec![7; len]))));
            for (len, call) in calls.collect::<Vec<_>>() {
                assert!(call.await.unwrap().unwrap() == vec![7; len]);
            }
        });
        until("its connection and its task have ended", || {
            runtime.block_on(tokio::task::yield_now());
            server.stats().connections + runtime.metrics().num_alive_tasks() == 0
        });
    }
}

#[cfg(unix)]
#[test]
fn a_call_is_woken_by_the_runtime_only_if_its_client_was_made_there() {
    struct Witness(Sender<ThreadId>);

    impl Wake for Witness {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(thread::current().id());
        }
    }

    let ([runtime, _], server) = (runtimes(), plain_server());
    let (outside, inside) = (connect(&server), runtime.block_on(async { connect(&server) }));
    for (client, is_on_runtime) in [(outside, false), (inside, true)] {
        let (sender, wakers) = channel();
        let call = pin!(PlainProxy::new(client.with_timeout(SHORT * 10)).never());
        assert!(call.poll(&mut Context::from_waker(&Waker::from(Arc::new(Witness(sender))))).is_pending());
        until("the call is woken", || {
            runtime.block_on(tokio::task::yield_now());
            wakers.try_recv().map(|id| assert_eq!(id == thread::current().id(), is_on_runtime)).is_ok()
        });
    }
}

#[test]
fn a_client_outlives_its_runtime_with_the_calls_that_it_has() {
    for runtime in runtimes() {
        let server = plain_server();
        let client = runtime.block_on(async { connect(&server) });
        let mut waiting = PlainProxy::new(client.with_timeout(SHORT * 10)).never();
        let ended = runtime.block_on(smol::future::poll_once(&mut waiting));
        drop(runtime);
        assert_eq!(ended.unwrap_or_else(|| smol::block_on(waiting)).unwrap_err().kind(), ErrorKind::TimedOut);
        smol::block_on(assert_is_driven(&client));
    }
}

#[test]
fn a_client_works_in_a_runtime_with_no_reactor_or_timers() {
    let (runtime, server) = (tokio::runtime::Builder::new_current_thread().build().unwrap(), plain_server());
    runtime.block_on(async { assert_is_driven(&connect(&server)).await });
}
