//! The snapshot.

use std::time::Duration;

use rpc_smol::{ErrorKind, Server};

use crate::lab::lab_methods::Hold;
use crate::lab::{Kind, Rig, bytes, settled};

#[test]
fn a_snapshot_counts_calls_failures_and_bytes() {
    for rig in Rig::each(Server::builder) {
        let lab = rig.proxy();
        (0..5).for_each(|_| drop(lab.echo(bytes(10_000)).unwrap()));
        lab.blob(-1).unwrap_err();
        lab.blob(20_000).unwrap();
        lab.crash().unwrap_err();
        settled(|| rig.server.stats().bytes_sent);
        let stats = rig.server.stats();
        let counts: Vec<_> =
            stats.methods.iter().map(|m| (m.protocol, m.method, m.calls, m.failures)).collect();
        assert_eq!(counts, [("Lab", "echo", 5, 0), ("Lab", "blob", 2, 1), ("Lab", "crash", 1, 1)]);
        let kinds: Vec<_> = stats.methods.iter().map(|m| &m.failures_by_kind[..]).collect();
        assert_eq!(kinds, [&[][..], &[(ErrorKind::Application, 1)], &[(ErrorKind::Panicked, 1)]]);
        assert_eq!((stats.connections, stats.queue_len, stats.refused_calls, stats.bytes_held), (1, 0, 0, 0));
        assert!((50_000..53_000).contains(&stats.bytes_received), "{stats:?}");
        assert!((70_000..73_000).contains(&stats.bytes_sent), "{stats:?}");
    }
}

#[test]
fn a_snapshot_tells_waiting_from_running() {
    const HELD: Duration = Duration::from_millis(100);
    for rig in Rig::each(|| Server::builder().handlers(1)) {
        let mut raw = rig.raw("timed");
        raw.send::<Hold>([(1,), (-1,), (-1,)]);
        rig.state.await_started(1);
        settled(|| rig.server.stats().queue_len);
        std::thread::sleep(HELD);
        rig.state.open();
        raw.expect_replies(3);
        let hold = &rig.server.stats().methods[0];
        assert!(hold.processing_time.p50 < HELD && hold.processing_time.max >= HELD, "{hold:?}");
        assert_eq!(hold.queue_time.p50 >= HELD, rig.kind == Kind::Blocking, "{hold:?}");
    }
}
