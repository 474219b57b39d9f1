//! One system under one workload, and its figures.

use std::time::Duration;

use harness::Report;
use serde::Serialize;

use crate::system::{Side, System};
use crate::workload::Workload;

pub struct Cell {
    pub workload: &'static Workload,
    pub system: &'static System,
    pub variant: &'static str,
    pub runs: Vec<Run>,
}

pub struct Run {
    pub client: Report,
    pub server_cpu: Duration,
}

/// A cell's line of JSON. Each figure is the median of the rounds unless its name says otherwise.
#[derive(Serialize)]
pub struct Summary {
    pub workload: &'static str,
    pub system: &'static str,
    pub calls_per_s: u64,
    pub min_calls_per_s: u64,
    pub max_calls_per_s: u64,
    /// The range of the rounds, as a fraction of their median.
    pub spread: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub cpu_us_per_call: f64,
    pub client_cpu_us_per_call: f64,
    pub server_cpu_us_per_call: f64,
    pub rounds: usize,
    pub variant: &'static str,
    #[serde(skip)]
    pub side: Side,
}

/// A workload and the figures of the systems that ran it.
pub struct Group {
    pub workload: &'static Workload,
    pub summaries: Vec<Summary>,
}

/// Summarises cells that are ordered by workload.
pub fn groups(cells: &[Cell]) -> Vec<Group> {
    let group = |cells: &[Cell]| Group {
        workload: cells[0].workload,
        summaries: cells.iter().map(Cell::summary).collect(),
    };
    cells.chunk_by(|a, b| a.workload.name == b.workload.name).map(group).collect()
}

impl Cell {
    pub fn new(workload: &'static Workload, system: &'static System) -> Self {
        Self { workload, system, variant: system.variants()[0], runs: Vec::new() }
    }

    fn summary(&self) -> Summary {
        let speeds = self.sorted(Run::calls_per_s);
        let (min, median, max) = (speeds[0], middle(&speeds), speeds[speeds.len() - 1]);
        let figure = |of: fn(&Run) -> f64| three_places(middle(&self.sorted(of)));
        Summary {
            workload: self.workload.name,
            system: self.system.name,
            calls_per_s: median.round() as u64,
            min_calls_per_s: min.round() as u64,
            max_calls_per_s: max.round() as u64,
            spread: three_places((max - min) / median),
            p50_us: figure(|run| run.client.p50_us),
            p99_us: figure(|run| run.client.p99_us),
            p999_us: figure(|run| run.client.p999_us),
            cpu_us_per_call: figure(|run| run.client_cpu_per_call() + run.server_cpu_per_call()),
            client_cpu_us_per_call: figure(Run::client_cpu_per_call),
            server_cpu_us_per_call: figure(Run::server_cpu_per_call),
            rounds: self.runs.len(),
            variant: self.variant,
            side: self.system.side,
        }
    }

    fn sorted(&self, figure: fn(&Run) -> f64) -> Vec<f64> {
        let mut values: Vec<_> = self.runs.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values
    }
}

impl Run {
    pub fn calls_per_s(&self) -> f64 {
        self.client.calls as f64 / self.client.seconds
    }

    fn client_cpu_per_call(&self) -> f64 {
        self.client.cpu_us / self.client.calls as f64
    }

    fn server_cpu_per_call(&self) -> f64 {
        self.server_cpu.as_micros() as f64 / self.client.calls as f64
    }
}

fn middle(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn three_places(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}
