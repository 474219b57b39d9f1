//! What takes a process of its own: being killed, and counting threads and CPU time.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use rpc_sans_io::server::{Event, Server};
use rpc_sans_io::wire::{Dialect, Inbox};
use rpc_smol::AsyncClient;
use rpc_std::Client;
use rustix::process::{Resource, getrlimit, setrlimit};
use trunkline_tests::wait::until;

use crate::clients::{SETUPS, each};
use crate::lab::{Host, LabProxy};

const CHILD: &str = "TRUNKLINE_TEST_CHILD";
const REPORT: &str = "the child reports: ";

/// Runs `work` in a new process, by running `test` alone there. Gives the process and what `work` gave,
/// which lives until the process is dropped.
fn in_child<T>(test: &str, work: impl FnOnce() -> (String, T)) -> (Child, String) {
    if std::env::var_os(CHILD).is_some() {
        let (report, _kept) = work();
        println!("{REPORT}{report}");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", &format!("processes::{test}")])
        .env(CHILD, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let report =
        lines.find_map(|line| Some(line.split_once(REPORT)?.1.to_owned())).expect("the child failed");
    (child, report)
}

fn alone(test: &str, work: impl FnOnce()) {
    let (mut child, _) = in_child(test, || (String::new(), work()));
    assert!(child.wait().unwrap().success());
}

#[test]
fn no_idempotent_call_fails_when_one_of_two_servers_is_killed() {
    let [(mut doomed, first), (mut survivor, second)] = [(); 2].map(|()| {
        in_child("no_idempotent_call_fails_when_one_of_two_servers_is_killed", || {
            let host = Host::start();
            (host.address.clone(), host)
        })
    });
    let (calls, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let ready = std::sync::Barrier::new(SETUPS + 1);
    thread::scope(|scope| {
        scope.spawn(|| {
            ready.wait();
            until("there is load", || calls.load(SeqCst) > 500);
            doomed.kill().unwrap();
            doomed.wait().unwrap();
            is_over.store(true, SeqCst);
        });
        each(|setup| {
            let lab = connect!(setup, format!("{first},{second}"));
            // With the connection open, no call passes the first server over for being slow to answer.
            let opened = handle!(lab, with_servers(&first).unwrap()).add(0, 0);
            ready.wait();
            opened.unwrap();
            let load = || {
                let mut afterwards = 0;
                while afterwards < 20 {
                    let value = calls.fetch_add(1, SeqCst) as i32;
                    assert_eq!(lab.add(value, 1), Ok(value + 1));
                    afterwards += u32::from(is_over.load(SeqCst));
                }
            };
            thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(load)));
        });
    });
    assert!(survivor.wait().unwrap().success());
}

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

/// Takes a call on each listener, and answers none before it has them all. Gives the count of threads then.
fn answer_all(listeners: &[TcpListener], wire: Dialect) -> (usize, Vec<TcpStream>) {
    use rpc_sans_io::serve::Responder;

    let take_call = |(index, listener): (i32, &TcpListener)| {
        let (mut socket, mut server) = (listener.accept().unwrap().0, Server::new(wire, 1));
        let (mut inbox, mut out, mut bytes) = (Inbox::<Vec<u8>>::default(), Vec::new(), [0; 512]);
        loop {
            match server.handle_input(&mut inbox, &mut out).unwrap() {
                Some(Event::Call(call)) => {
                    call.replier().responder(&mut out).finish::<crate::lab::lab_methods::Bump>(&Ok(index));
                    return (socket, out);
                }
                Some(_) => {}
                None => {
                    let count = socket.read(&mut bytes).unwrap();
                    assert!(inbox.extend(&bytes[..count]) > 0, "the client has left");
                }
            }
        }
    };
    let calls = Vec::from_iter((0..).zip(listeners).map(take_call));
    (
        threads(),
        calls.into_iter().map(|(mut socket, out)| socket.write_all(&out).map(|()| socket).unwrap()).collect(),
    )
}

#[test]
fn one_thread_has_calls_in_flight_to_a_thousand_servers() {
    alone("one_thread_has_calls_in_flight_to_a_thousand_servers", || {
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, rustix::process::Rlimit { current: limit.maximum, ..limit }).unwrap();
        let listeners = Vec::from_iter((0..1000).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
        let addresses = Vec::from_iter(listeners.iter().map(|listener| listener.local_addr().unwrap()));
        let (before, patience) = (threads(), Duration::from_secs(60));
        for (wire, is_async) in [(Dialect::Native, false), (Dialect::Hadoop, false), (Dialect::Native, true)]
        {
            thread::scope(|scope| {
                let servers = scope.spawn(|| answer_all(&listeners, wire));
                let results: Vec<_> = if is_async {
                    let client = AsyncClient::builder().dead_after(patience).connect(addresses[0]).unwrap();
                    let executor = smol::LocalExecutor::new();
                    let start =
                        |address| executor.spawn(LabProxy::new(client.with_servers(address).unwrap()).bump());
                    let calls = Vec::from_iter(addresses.iter().map(start));
                    calls.into_iter().map(|call| smol::block_on(executor.run(call))).collect()
                } else {
                    let client = Client::builder()
                        .wire(wire)
                        .dead_after(patience)
                        .connect(addresses[0])
                        .unwrap()
                        .pipelined();
                    let start = |address| LabProxy::new(client.with_servers(address).unwrap()).bump();
                    Vec::from_iter(addresses.iter().map(start)).into_iter().map(|call| call.wait()).collect()
                };
                assert!(results.into_iter().map(Result::unwrap).eq(0..1000));
                // One thread plays the servers, and async-io has one for the whole process.
                assert_eq!(servers.join().unwrap().0, before + 1 + usize::from(is_async));
            });
        }
    });
}

#[test]
fn idle_and_waiting_clients_use_no_cpu() {
    alone("idle_and_waiting_clients_use_no_cpu", || {
        let cpu = || {
            Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)).unwrap()
        };
        let (host, steps) = (Host::start(), std::sync::Barrier::new(SETUPS + 1));
        thread::scope(|scope| {
            scope.spawn(|| {
                each(|setup| {
                    let (idle, waiting) = (connect!(setup, &host.address), connect!(setup, &host.address));
                    let opened = (idle.add(5, 6), waiting.add(5, 6));
                    steps.wait();
                    assert_eq!((opened, waiting.meet(1, SETUPS as i32 + 1)), ((Ok(11), Ok(11)), Ok(1)));
                });
            });
            steps.wait();
            thread::sleep(Duration::from_millis(500));
            let before = cpu();
            thread::sleep(Duration::from_secs(2));
            let used = cpu() - before;
            LabProxy::new(Client::connect(&host.address).unwrap()).meet(1, SETUPS as i32 + 1).unwrap();
            assert!(used < Duration::from_millis(60), "{used:?} of CPU in 2 s");
        });
    });
}
