//! What a client is told when the server closes its connection.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rpc_smol::{RemoteError, Reply, Server, service};
use trunkline_tests::hadoop::{peer, server};
use trunkline_tests::wait::until;

use crate::frames::{connect, read_response};
use crate::support::{bind, succeeds};

#[test]
fn the_fatal_reply_to_a_bad_connection_context_carries_that_frames_id() {
    const CONTEXT_ID: i32 = -3;
    const FATAL: i32 = 2;
    // A request header with that id, and then a context that is no protobuf message.
    let frame = [&b"\x1a\x08\x02\x10\x00\x18\x05\x22\x10"[..], &[1; 16], b"\x28\x01", b"\x01\xff"].concat();
    let server = bind(server());
    let mut socket = connect(&server);
    socket.write_all(&[b"hrpc\x09\0\0", &(frame.len() as u32).to_be_bytes()[..], &frame].concat()).unwrap();
    let (header, _) = read_response(&mut socket).unwrap();
    assert_eq!((header.call as i32, header.status), (CONTEXT_ID, FATAL));
    assert!(read_response(&mut socket).is_none());
}

#[service(version = 1, wires(writable))]
trait AccountProtocol {
    #[deferred]
    fn transfer(&self) -> Result<i32, RemoteError>;
    #[deferred]
    #[idempotent]
    fn balance(&self) -> Result<i32, RemoteError>;
}

/// Notes its calls. With no answer, it leaves them open.
#[derive(Clone, Default)]
struct Account {
    answer: Option<i32>,
    calls: Arc<Mutex<Vec<&'static str>>>,
    open: Arc<Mutex<Vec<Reply<i32, RemoteError>>>>,
}

impl Account {
    fn take(&self, method: &'static str, reply: Reply<i32, RemoteError>) {
        self.calls.lock().unwrap().push(method);
        match self.answer {
            Some(answer) => reply.send(Ok(answer)),
            None => self.open.lock().unwrap().push(reply),
        }
    }
}

impl AccountProtocol for Account {
    fn transfer(&self, reply: Reply<i32, RemoteError>) {
        self.take("transfer", reply);
    }

    fn balance(&self, reply: Reply<i32, RemoteError>) {
        self.take("balance", reply);
    }
}

#[test]
#[ignore = "needs Java"]
fn javas_ha_client_repeats_only_the_idempotent_call_that_a_shutdown_cut_off() {
    succeeds(&mut peer(&["build"]));
    let (stuck, spare) = (Account::default(), Account { answer: Some(2), ..Account::default() });
    let [first, second] = [&stuck, &spare].map(|account| {
        bind(
            Server::builder()
                .grace(Duration::from_millis(100))
                .service(AccountProtocolService(account.clone())),
        )
    });
    let mut java =
        peer(&["client", &first.local_addr().to_string(), "failover", &second.local_addr().to_string()]);
    let client = std::thread::spawn(move || succeeds(&mut java));
    until("both calls are open", || stuck.calls.lock().unwrap().len() == 2 || client.is_finished());
    first.shutdown();
    assert_eq!(client.join().unwrap(), "2 passed, 0 failed\n");
    assert_eq!(*spare.calls.lock().unwrap(), ["balance"]);
}
