//! The `metrics` facade.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use rpc_smol::Server;
use rpc_smol::method::Engine;
use rpc_smol::wire::{Dialect, Target};
use trunkline_tests::wait::until;

use crate::lab::lab_methods::Hold;
use crate::lab::{Kind, Rig};
use crate::process::alone;

static SERIES: Mutex<BTreeMap<String, Arc<AtomicU64>>> = Mutex::new(BTreeMap::new());

fn series(key: &Key) -> Arc<AtomicU64> {
    let name = key.labels().fold(key.name().to_owned(), |name, label| name + " " + label.value());
    SERIES.lock().unwrap().entry(name).or_default().clone()
}

fn value(name: &str) -> u64 {
    let series = SERIES.lock().unwrap();
    series
        .get(&format!("trunkline_{name}"))
        .unwrap_or_else(|| panic!("no {name} in {series:?}"))
        .load(Relaxed)
}

struct Samples(Arc<AtomicU64>);

impl HistogramFn for Samples {
    fn record(&self, _: f64) {
        self.0.fetch_add(1, Relaxed);
    }
}

struct Memory;

impl Recorder for Memory {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(series(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(series(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Samples(series(key))))
    }
}

#[test]
fn the_facade_gets_every_count_and_no_label_from_a_peer() {
    alone(|| {
        metrics::set_global_recorder(Memory).unwrap();
        let rig = Rig::new(Dialect::Hadoop, Kind::Blocking, Server::builder().handlers(1));
        let (client, known) = (rig.client(), SERIES.lock().unwrap().len());
        for method in ["one", "two", "three"] {
            let target = Target::Named {
                engine: Engine::Protobuf,
                protocol: method,
                version: 1,
                method,
                methods_hash: 0,
            };
            assert!(client.raw(target, Vec::new()).ended.is_err());
        }
        assert_eq!(SERIES.lock().unwrap().len(), known);
        assert_eq!(value("refused_calls_total"), 3);
        rig.proxy().blob(-1).unwrap_err();
        let mut raw = rig.raw("queued");
        raw.send::<Hold>([(1,); 3]);
        until("two are queued", || f64::from_bits(value("queue_length")) == 2.0);
        until("the gauge agrees", || {
            f64::from_bits(value("connections")) == rig.server.stats().connections as f64
        });
        rig.state.open();
        raw.expect_replies(3);
        let of_hold = ["calls_total", "queue_seconds", "processing_seconds"];
        assert_eq!(of_hold.map(|name| value(&format!("{name} Lab hold"))), [3, 3, 3]);
        assert_eq!(value("failures_total Lab blob Application"), 1);
        assert!(!SERIES.lock().unwrap().keys().any(|name| name.contains("org.apache")));
        let probe = rpc_smol::builtin::SignatureRequest::probe();
        drop(rpc_smol::builtin::MetaInfoProxy::new(&client).get_protocol_signature(probe));
        assert_eq!(value("calls_total org.apache.hadoop.ipc.ProtocolMetaInfoPB get_protocol_signature"), 1);
        assert_eq!(value("bytes_received_total"), rig.server.stats().bytes_received);
    });
}
