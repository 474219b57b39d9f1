//! Trunkline alone, through each of its interfaces and on inputs of every size.

mod bodies;
mod clients;
mod evolution;
mod machines;
mod server;
mod service;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use harness::Result;

type Section = fn() -> Result;

const SECTIONS: [(&str, Section); 5] = [
    ("machines", machines::run),
    ("clients", clients::run),
    ("connections", clients::connections),
    ("bodies", bodies::run),
    ("evolution", evolution::run),
];
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(200);

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let is_known = |word: &String| SECTIONS.iter().any(|(name, _)| name == word);
    harness::exit_code(match &arguments[..] {
        [role, address] if role == "server" => server::serve(address),
        chosen if chosen.iter().all(is_known) => SECTIONS
            .iter()
            .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
            .try_for_each(|(_, section)| section()),
        _ => Err(format!("the sections are {:?}", SECTIONS.map(|(name, _)| name)).into()),
    })
}

/// The median seconds per call. `step` makes some calls and says how many; its first run does not count.
fn time(mut step: impl FnMut() -> Result<usize>) -> Result<f64> {
    step()?;
    let mut round = || {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < ROUND {
            calls += step()?;
        }
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    let mut rounds = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[ROUNDS / 2])
}

fn check<T: PartialEq>(reply: T, expected: T) -> Result {
    if reply == expected { Ok(()) } else { Err("a reply differs from its request".into()) }
}

fn heading(cells: &[&str]) {
    println!("\n| {} |\n|---{}|", cells.join(" | "), "|--:".repeat(cells.len() - 1));
}

/// Prints times, to three figures.
fn row(name: impl std::fmt::Display, seconds: impl IntoIterator<Item = Result<f64>>) -> Result {
    let show = |seconds: f64| {
        let (scale, unit) = [(1e9, "ns"), (1e6, "µs")]
            .into_iter()
            .find(|(scale, _)| seconds * scale < 999.5)
            .unwrap_or((1e3, "ms"));
        let decimals = 2 - (seconds * scale).log10().clamp(0.0, 2.0) as usize;
        format!("{:.decimals$} {unit}", seconds * scale)
    };
    let cells = seconds.into_iter().map(|seconds| seconds.map(show)).collect::<Result<Vec<_>>>()?;
    println!("| {name} | {} |", cells.join(" | "));
    Ok(())
}
