//! Runs cells: the trial that picks each one's variant, then the rounds.

use std::time::Duration;

use harness::{LISTENING, MEASURING, Report, Result, cpu_time};

use crate::cell::{Cell, Run};
use crate::launcher::Launcher;
use crate::process::Process;
use crate::table::rate;

const TRIAL_PASSES: usize = 2;
const TRIAL_LENGTH: Duration = Duration::from_millis(400);
/// How much longer than planned a step may take before it counts as hung.
const PATIENCE: Duration = Duration::from_secs(30);

/// Measures every cell. One that fails is reported, removed from `cells` and not run again.
pub fn all(launcher: &Launcher, cells: &mut Vec<Cell>, rounds: u16, length: Duration) {
    each(cells, "trial", |cell| pick_variant(launcher, cell, length.min(TRIAL_LENGTH)));
    for round in 1..=rounds {
        each(cells, &format!("round {round}/{rounds}"), |cell| {
            let run = once(launcher, cell, length)?;
            let outcome = format!("{}/s", rate(run.calls_per_s()));
            cell.runs.push(run);
            Ok(Some(outcome))
        });
    }
}

/// Takes `step` for each cell, and shows as progress what it returns.
fn each(cells: &mut Vec<Cell>, stage: &str, step: impl Fn(&mut Cell) -> Result<Option<String>>) {
    let (mut done, total) = (0, cells.len());
    cells.retain_mut(|cell| {
        done += 1;
        let result = step(cell);
        let passed = result.is_ok();
        if let Some(outcome) = result.unwrap_or_else(|error| Some(format!("FAILED: {error}"))) {
            let (workload, system) = (cell.workload.name, cell.system.name);
            eprintln!("{stage} [{done:2}/{total}] {workload:13} {system:19} {outcome}");
        }
        passed
    });
}

/// Interference only ever slows a run, so the variant with the fastest single run wins.
fn pick_variant(launcher: &Launcher, cell: &mut Cell, length: Duration) -> Result<Option<String>> {
    let variants = cell.system.variants();
    if variants.len() == 1 {
        return Ok(None);
    }
    let mut best = (0.0, cell.variant);
    for &variant in (0..TRIAL_PASSES).flat_map(|_| variants) {
        cell.variant = variant;
        let speed = once(launcher, cell, length)?.calls_per_s();
        if speed > best.0 {
            best = (speed, variant);
        }
    }
    cell.variant = best.1;
    Ok(Some(cell.variant.into()))
}

fn once(launcher: &Launcher, cell: &Cell, length: Duration) -> Result<Run> {
    let server = Process::spawn("server", launcher.server(cell))?;
    let listening = server.line(LISTENING, PATIENCE)?;
    let address = &listening[LISTENING.len()..];
    let client = Process::spawn("client", launcher.client(cell, address, length))?;
    client.line(MEASURING, cell.system.program.warmup() + PATIENCE)?;
    let cpu_before = cpu_time(server.id())?;
    let report = client.line("{", length + PATIENCE)?;
    let server_cpu = cpu_time(server.id())? - cpu_before;
    let client: Report = serde_json::from_str(&report)?;
    if client.calls == 0 {
        return Err("no call ended in the measured time".into());
    }
    Ok(Run { client, server_cpu })
}
