//! What reaches the log.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rpc_smol::wire::Dialect;
use rpc_smol::{Escaped, Server};
use rpc_std::Client;
use tracing::Level;

use crate::lab::lab_methods::Hold;
use crate::lab::{Kind, LabProxy, Rig};
use crate::process::alone;
use crate::raw::last_words;

const FORGERY: &str = "eve\nERROR forged\r\x1b[2J\u{202e}";

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Sink;

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn logging(level: Level, test: impl FnOnce()) {
    alone(|| {
        let format =
            tracing_subscriber::fmt().with_span_events(tracing_subscriber::fmt::format::FmtSpan::NEW);
        format.with_max_level(level).with_ansi(false).without_time().with_writer(|| Sink).init();
        test();
    });
}

fn take_log() -> String {
    String::from_utf8(std::mem::take(&mut LOG.lock().unwrap())).unwrap()
}

#[test]
fn only_a_slow_call_is_logged_with_its_method_user_and_times() {
    logging(Level::WARN, || {
        for rig in Rig::each(|| Server::builder().slow_call(Duration::from_millis(300))) {
            rig.assert_serves();
            let mut raw = rig.raw("alice");
            raw.send::<Hold>([(1,)]);
            rig.state.await_started(1);
            std::thread::sleep(Duration::from_millis(300));
            rig.state.open();
            raw.expect_replies(1);
            let log = take_log();
            assert_eq!(log.lines().count(), 1, "{log}");
            for part in ["slow call", "protocol=\"Lab\" method=\"hold\"", "alice", "queued=", "processed="] {
                assert!(log.contains(part), "{log}");
            }
        }
    });
}

#[test]
fn a_peer_cannot_flood_the_log() {
    logging(Level::INFO, || {
        let rig = Rig::new(Dialect::Native, Kind::Async, Server::builder().slow_call(Duration::ZERO));
        let (lab, began) = (rig.proxy(), Instant::now());
        let offend = || {
            let mut raw = rig.raw("noisy");
            raw.stall(u32::MAX, 0);
            last_words(&raw.socket);
            lab.beat(0).unwrap();
        };
        (0..300).for_each(|_| offend());
        let log = take_log();
        let lines = log.lines().count() as u64;
        assert!((20..=22 * (began.elapsed().as_secs() + 1)).contains(&lines), "{lines}");
        std::thread::sleep(Duration::from_secs(1));
        offend();
        assert!((log + &take_log()).contains("some events were left out of the log"));
    });
}

#[test]
fn a_peer_cannot_forge_a_line_even_in_a_debug_log() {
    logging(Level::DEBUG, || {
        for rig in Rig::each(|| Server::builder().slow_call(Duration::ZERO)) {
            LabProxy::new(rig.client().with_user(FORGERY)).beat(0).unwrap();
        }
        let strict = Server::builder().authenticate(|token| Err(String::from_utf8_lossy(token).into()));
        let rig = Rig::new(Dialect::Native, Kind::Async, strict);
        let client = Client::builder().bearer_token(FORGERY).connect(rig.server.local_addr()).unwrap();
        LabProxy::new(client).beat(0).unwrap_err();
        drop(rig);
        let log = take_log();
        assert!(log.contains("call{protocol=\"Lab\" method=\"beat\""), "{log}");
        assert!(log.contains(&Escaped(FORGERY).to_string()), "{log}");
        assert!(!log.contains("\nERROR") && !log.contains(['\r', '\x1b', '\u{202e}']), "{log}");
    });
}
