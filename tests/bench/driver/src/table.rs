//! The results for people, as Markdown tables that also line up in a terminal.

use crate::cell::{Group, Summary};
use crate::system::Side;

/// The ratios shown: one of our systems, and the side whose fastest system divides it.
const RATIOS: [(&str, &str, Side); 4] = [
    ("trunkline", "best Rust peer", Side::RustPeer),
    ("trunkline-pool", "best Rust peer", Side::RustPeer),
    ("trunkline-busy-poll", "best Rust peer", Side::RustPeer),
    ("trunkline-hadoop", "hadoop", Side::JavaPeer),
];

pub fn render(groups: &[Group]) -> String {
    let header = "Workload|System|Calls/s|Spread|p50 µs|p99 µs|p99.9 µs|CPU µs/call|Variant";
    let mut rows = vec![header.split('|').map(String::from).collect()];
    rows.extend(groups.iter().flat_map(|group| &group.summaries).map(figures));
    let mut text = markdown(&rows, |column| (2..8).contains(&column));
    if let Some(rows) = ratios(groups) {
        text += "\n";
        text += &markdown(&rows, |column| column > 0);
    }
    text
}

/// A rate to three significant digits, such as `5.90M`.
pub fn rate(value: f64) -> String {
    match value {
        999_500.0.. => digits(value / 1e6) + "M",
        999.5.. => digits(value / 1e3) + "k",
        _ => digits(value),
    }
}

fn digits(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

fn figures(cell: &Summary) -> Vec<String> {
    let mut row = vec![cell.workload.into(), cell.system.into(), rate(cell.calls_per_s as f64)];
    row.push(format!("{:.0}%", cell.spread * 100.0));
    row.extend([cell.p50_us, cell.p99_us, cell.p999_us, cell.cpu_us_per_call].map(digits));
    row.push(if cell.variant == cell.system { "" } else { cell.variant }.into());
    row
}

/// A column for each ratio whose two sides ran, if any did.
fn ratios(groups: &[Group]) -> Option<Vec<Vec<String>>> {
    let names = groups.iter().map(|group| group.workload.name);
    let labels = ["Workload"].into_iter().chain(names).chain(["geometric mean"]);
    let mut rows: Vec<_> = labels.map(|label| vec![label.to_owned()]).collect();
    for (ours, theirs, side) in RATIOS {
        let values: Vec<_> = groups.iter().map(|group| ratio(group, ours, side)).collect();
        if values.iter().all(Option::is_none) {
            continue;
        }
        let common = groups.iter().zip(&values).filter(|(group, _)| group.workload.is_common());
        let mean = geometric_mean(common.filter_map(|(_, &value)| value).collect());
        rows[0].push(format!("{ours} ÷ {theirs}"));
        for (row, value) in rows[1..].iter_mut().zip(values.into_iter().chain([mean])) {
            row.push(value.map_or_else(String::new, |value| format!("{value:.2}")));
        }
    }
    (rows[0].len() > 1).then_some(rows)
}

fn ratio(group: &Group, ours: &str, theirs: Side) -> Option<f64> {
    let ours = group.summaries.iter().find(|cell| cell.system == ours)?;
    let theirs = group.summaries.iter().filter(|cell| cell.side == theirs);
    Some(ours.calls_per_s as f64 / theirs.map(|cell| cell.calls_per_s).max()? as f64)
}

fn geometric_mean(values: Vec<f64>) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().product::<f64>().powf(1.0 / values.len() as f64))
}

fn markdown(rows: &[Vec<String>], numeric: fn(usize) -> bool) -> String {
    let mut lines = vec![String::from("|"); rows.len() + 1];
    for column in 0..rows[0].len() {
        let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let rule = "-".repeat(width - 1) + if numeric(column) { ":" } else { "-" };
        let mut texts: Vec<_> = rows.iter().map(|row| &row[column]).collect();
        texts.insert(1, &rule);
        for (line, text) in lines.iter_mut().zip(texts) {
            *line +=
                &if numeric(column) { format!(" {text:>width$} |") } else { format!(" {text:<width$} |") };
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use harness::Report;

    use super::*;
    use crate::cell::{Cell, Run, groups};
    use crate::system::SYSTEMS;
    use crate::workload::WORKLOADS;

    fn cell(workload: &str, system: &str, rounds: &[usize]) -> Cell {
        let run = |&calls| Run {
            client: Report { calls, seconds: 1.0, p50_us: 1.0, p99_us: 1.0, p999_us: 1.0, cpu_us: 1.0 },
            server_cpu: Duration::ZERO,
        };
        let workload = WORKLOADS.iter().find(|it| it.name == workload).unwrap();
        let system = SYSTEMS.iter().find(|it| it.name == system).unwrap();
        Cell { runs: rounds.iter().map(run).collect(), ..Cell::new(workload, system) }
    }

    #[test]
    fn ratios_divide_medians_by_the_best_rust_peer_and_average_the_common_workloads() {
        let cells = [
            cell("serial", "raw", &[900]),
            cell("serial", "tarpc", &[50]),
            cell("serial", "volo", &[100]),
            cell("serial", "trunkline", &[900, 100, 200]),
            cell("1m", "tonic", &[5, 15]),
            cell("1m", "trunkline", &[80]),
            cell("stream", "tonic", &[10]),
            cell("stream", "trunkline", &[1000]),
        ];
        let expected = [
            ["Workload", "trunkline ÷ best Rust peer"],
            ["serial", "2.00"],
            ["1m", "8.00"],
            ["stream", "100.00"],
            ["geometric mean", "4.00"],
        ];
        assert_eq!(ratios(&groups(&cells)).unwrap(), expected);
    }

    #[test]
    fn rates_keep_three_digits() {
        let rates = [580.0, 9_996.0, 31_040.0, 999_900.0].map(rate);
        assert_eq!(rates, ["580", "10.0k", "31.0k", "1.00M"]);
    }
}
