//! What is limited or measured for a whole process. Each test runs again in a process of its own.

use std::process::Command;

/// Runs `test` in a child process, whose only test it is.
pub(crate) fn alone(test: impl FnOnce()) {
    const MARK: &str = "TRUNKLINE_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let output =
        Command::new(program).args(["--exact", thread.name().unwrap()]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("ok. 1 passed"), "{text}");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::{self, File};
    use std::time::Duration;

    use rpc_smol::Server;
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    use socket2::{Domain, Socket, Type};
    use trunkline_tests::wait::until;

    use super::alone;
    use crate::lab::lab_methods::{Beat, Later};
    use crate::lab::{Rig, settled};
    use crate::raw::Raw;

    /// The given file of each of the server's threads.
    fn of_threads(file: &str) -> Vec<String> {
        let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
        tasks
            .filter(|task| fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with("rpc-")))
            .filter_map(|task| fs::read_to_string(task.join(file)).ok())
            .collect()
    }

    fn cpu_time() -> Duration {
        let nanos = |stat: &String| stat.split(' ').next().unwrap().parse::<u64>().unwrap();
        Duration::from_nanos(of_threads("schedstat").iter().map(nanos).sum())
    }

    fn limit_descriptors(count: Option<u64>) {
        setrlimit(Resource::Nofile, Rlimit { current: count, ..getrlimit(Resource::Nofile) }).unwrap();
    }

    #[test]
    fn out_of_descriptors_it_serves_old_clients_without_spinning_and_new_ones_afterwards() {
        alone(|| {
            limit_descriptors(Some(128));
            for rig in Rig::each(Server::builder) {
                let (mut old, new) = (rig.raw("old"), Socket::new(Domain::IPV4, Type::STREAM, None).unwrap());
                old.send::<Beat>([(0,)]);
                old.expect_replies(1);
                let (before, address) = (cpu_time(), old.socket.peer_addr().unwrap());
                let hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
                new.connect(&address.into()).unwrap();
                let mut new = Raw::open(new.into(), rig.wire, "new");
                new.send::<Beat>([(1,)]);
                std::thread::sleep(Duration::from_millis(400));
                old.send::<Beat>([(2,)]);
                old.expect_replies(1);
                assert_eq!(rig.state.started(), [0, 2]);
                drop(hoard);
                new.expect_replies(1);
                assert!(cpu_time() - before < Duration::from_millis(40));
            }
        });
    }

    #[test]
    fn thousands_of_workers_that_connect_together_all_get_in() {
        alone(|| {
            limit_descriptors(getrlimit(Resource::Nofile).maximum);
            for rig in Rig::each(Server::builder) {
                let mut workers: Vec<_> = (0..1_500).map(|_| rig.raw("worker")).collect();
                workers.iter_mut().for_each(|worker| worker.send::<Beat>([(0,)]));
                workers.iter_mut().for_each(|worker| worker.expect_replies(1));
                assert_eq!(rig.server.stats().connections, 1_500);
            }
        });
    }

    #[test]
    fn idle_connections_cost_no_thread_and_no_cpu() {
        alone(|| {
            let rigs: Vec<_> = Rig::each(Server::builder).collect();
            let threads = settled(|| of_threads("comm").len());
            let mut idle: Vec<_> = rigs.iter().cycle().take(200).map(|rig| rig.raw("idle")).collect();
            idle.iter_mut().for_each(|raw| raw.send::<Beat>([(0,)]));
            idle.iter_mut().for_each(|raw| raw.expect_replies(1));
            // Each connection is looked at once more, two seconds after its last input.
            std::thread::sleep(Duration::from_millis(2_200));
            let before = settled(cpu_time);
            std::thread::sleep(Duration::from_millis(2_200));
            assert_eq!((of_threads("comm").len(), cpu_time()), (threads, before));
        });
    }

    #[test]
    fn shutdown_leaves_no_thread_and_no_descriptor() {
        alone(|| {
            let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
            // The first server starts async-io's reactor, which belongs to the process.
            drop(Rig::each(Server::builder).next());
            let before = descriptors();
            for rig in Rig::each(|| Server::builder().grace(Duration::from_millis(50))) {
                let mut waiting = rig.raw("waiting");
                waiting.send::<Later>([(1,)]);
                rig.state.await_started(1);
                assert!(rig.server.shutdown());
                drop((waiting, rig.state));
                assert_eq!(descriptors(), before);
                until("the system has removed the threads", || of_threads("comm").is_empty());
            }
        });
    }
}
