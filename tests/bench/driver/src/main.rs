//! Builds the chosen systems, measures them in interleaved rounds, and reports.

mod cell;
mod chart;
mod launcher;
mod measure;
mod process;
mod system;
mod table;
mod workload;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};
use harness::Result;

use cell::{Cell, Group};
use launcher::Launcher;
use system::SYSTEMS;
use workload::WORKLOADS;

/// Measures Trunkline beside other RPC systems.
#[derive(Parser)]
#[command(bin_name = "tests/bench/run")]
struct Options {
    /// Print a line of JSON for each cell instead of the tables.
    #[arg(long)]
    json: bool,
    /// Run only these workloads.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|it| it.name)))]
    workloads: Vec<String>,
    /// Run only these systems.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(SYSTEMS.iter().map(|it| it.name)))]
    systems: Vec<String>,
    /// How many times to measure each cell.
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of one measurement, after its warm-up.
    #[arg(long, value_name = "S", default_value = "1", value_parser = harness::duration)]
    seconds: Duration,
    /// Also draw the results in this file.
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
}

fn main() -> ExitCode {
    harness::exit_code(Options::parse().run())
}

impl Options {
    fn run(&self) -> Result {
        let mut cells = self.cells();
        let planned = cells.len();
        if planned == 0 {
            return Err("none of these systems runs any of these workloads".into());
        }
        let launcher = Launcher::prepare(&cells)?;
        measure::all(&launcher, &mut cells, self.rounds, self.seconds);
        self.report(&cell::groups(&cells))?;
        match planned - cells.len() {
            0 => Ok(()),
            failed => Err(format!("{failed} of {planned} cells failed and are left out").into()),
        }
    }

    /// Ordered by workload, so that the figures to be compared are taken close together.
    fn cells(&self) -> Vec<Cell> {
        let chosen = |names: &[String], name| names.is_empty() || names.iter().any(|it| it == name);
        let workloads = WORKLOADS.iter().filter(|it| chosen(&self.workloads, it.name));
        let systems = SYSTEMS.iter().filter(|it| chosen(&self.systems, it.name));
        workloads
            .flat_map(|workload| systems.clone().map(move |system| Cell::new(workload, system)))
            .filter(|cell| cell.system.runs(cell.workload))
            .collect()
    }

    fn report(&self, groups: &[Group]) -> Result {
        let mut stdout = io::stdout().lock();
        if self.json {
            for summary in groups.iter().flat_map(|group| &group.summaries) {
                writeln!(stdout, "{}", serde_json::to_string(summary)?)?;
            }
        } else {
            write!(stdout, "{}", table::render(groups))?;
        }
        if let Some(path) = &self.chart {
            fs::write(path, chart::render(groups))
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        Ok(())
    }
}
