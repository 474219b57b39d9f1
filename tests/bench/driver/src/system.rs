//! The systems under test.

use std::time::Duration;

use crate::workload::Workload;

pub struct System {
    pub name: &'static str,
    pub side: Side,
    pub program: Program,
    /// Configurations to try; the fastest for each workload is the one reported.
    variants: &'static [&'static str],
    tls_and_streams: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Yardstick,
    RustPeer,
    JavaPeer,
    Ours,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Program {
    /// The binary of this workspace's package of that name.
    Rust(&'static str),
    /// `tests/hadoop/peer`.
    Hadoop,
}

impl Program {
    pub fn warmup(self) -> Duration {
        match self {
            Self::Rust(_) => Duration::from_millis(300),
            // Two JIT compilers must finish, on cores that the calls keep busy.
            Self::Hadoop => Duration::from_secs(8),
        }
    }
}

impl System {
    const fn new(name: &'static str, side: Side, program: Program) -> Self {
        Self { name, side, program, variants: &[], tls_and_streams: false }
    }

    const fn ours(name: &'static str) -> Self {
        Self::new(name, Side::Ours, Program::Rust("bench-trunkline"))
    }

    const fn peer(name: &'static str, package: &'static str, variants: &'static [&str]) -> Self {
        Self { variants, ..Self::new(name, Side::RustPeer, Program::Rust(package)) }
    }

    const fn with_tls_and_streams(self) -> Self {
        Self { tls_and_streams: true, ..self }
    }

    pub fn runs(&self, workload: &Workload) -> bool {
        workload.is_common() || self.tls_and_streams
    }

    /// A system with one configuration gets its own name as the variant.
    pub fn variants(&self) -> &[&'static str] {
        match self.variants {
            [] => std::slice::from_ref(&self.name),
            variants => variants,
        }
    }
}

pub const SYSTEMS: &[System] = &[
    System::new("raw", Side::Yardstick, Program::Rust("bench-raw")),
    System::peer("tarpc", "bench-tarpc", &["current-thread", "multi-thread", "mixed"]),
    System::peer("volo", "bench-volo", VOLO),
    System::peer("tonic", "bench-tonic", TONIC).with_tls_and_streams(),
    System::new("hadoop", Side::JavaPeer, Program::Hadoop),
    System::ours("trunkline").with_tls_and_streams(),
    System::ours("trunkline-pool"),
    System::ours("trunkline-hadoop"),
    System::ours("trunkline-busy-poll"),
];

const VOLO: &[&str] = &[
    "current-thread+multiplex",
    "current-thread+ping-pong",
    "multi-thread+multiplex",
    "multi-thread+ping-pong",
    "mixed+ping-pong",
];

const TONIC: &[&str] =
    &["current-thread", "current-thread+large-frames", "multi-thread", "multi-thread+large-frames"];
