//! The workloads.

use harness::{Load, Shape};

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub load: Load,
    pub tls: bool,
}

impl Workload {
    const fn new(name: &'static str, about: &'static str, load: Load) -> Self {
        Self { name, about, load, tls: false }
    }

    const fn over_tls(self) -> Self {
        Self { tls: true, ..self }
    }

    /// Plain echo calls, which every system runs and the geometric mean covers.
    pub fn is_common(&self) -> bool {
        !self.tls && matches!(self.load.shape, Shape::Calls | Shape::Threads)
    }
}

pub const WORKLOADS: &[Workload] = &[
    Workload::new("serial", "one call at a time, 32 B", SERIAL),
    Workload::new("pipelined", "128 in flight, 32 B", PIPELINED),
    Workload::new("connections", "64 connections, 32 B", Load { connections: 64, ..SERIAL }),
    Workload::new("64k", "8 in flight, 64 KiB", LARGE),
    Workload::new("1m", "2 in flight, 1 MiB", Load { in_flight: 2, size: 1 << 20, ..SERIAL }),
    Workload::new("threads", "64 threads, one client, 32 B", THREADS),
    Workload::new("tls-pipelined", "128 in flight, 32 B", PIPELINED).over_tls(),
    Workload::new("tls-64k", "8 in flight, 64 KiB", LARGE).over_tls(),
    Workload::new("stream", "items of 32 B", Load { shape: Shape::Stream, ..SERIAL }),
    Workload::new("upload", "items of 64 KiB", Load { shape: Shape::Upload, size: 64 << 10, ..SERIAL }),
    Workload::new("two-way", "items of 32 B, sent back", Load { shape: Shape::TwoWay, ..SERIAL }),
];

const SERIAL: Load = Load { shape: Shape::Calls, connections: 1, in_flight: 1, size: 32 };
const PIPELINED: Load = Load { in_flight: 128, ..SERIAL };
const LARGE: Load = Load { in_flight: 8, size: 64 << 10, ..SERIAL };
const THREADS: Load = Load { shape: Shape::Threads, in_flight: 64, ..SERIAL };
