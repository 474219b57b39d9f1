//! Measures what hostile and heavy clients cost a server with default limits. It needs Linux's `/proc`.

mod fairness;
mod leaving;
mod memory;
mod service;
mod soak;
mod subject;
mod transfer;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use rpc_smol::wire::Dialect;
use service::Kind;
use subject::Setup;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const MIB: f64 = (1 << 20) as f64;
const SETUPS: [Setup; 4] = [
    Setup { wire: Dialect::Native, kind: Kind::Blocking },
    Setup { wire: Dialect::Native, kind: Kind::Async },
    Setup { wire: Dialect::Hadoop, kind: Kind::Blocking },
    Setup { wire: Dialect::Hadoop, kind: Kind::Async },
];

/// Prints a table of figures, and fails if any misses its target.
#[derive(Parser)]
#[command(name = "run --stress")]
struct Options {
    /// How long the soak lasts; 0 leaves it out
    #[arg(long, default_value_t = 300)]
    soak_seconds: u64,
    /// How long each other load lasts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    #[arg(long, hide = true)]
    serve: Option<Kind>,
    #[arg(long, hide = true)]
    handlers: Option<usize>,
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let (needed, limit) = (memory::IDLE as u64 + 100, rlimit::increase_nofile_limit(u64::MAX)?);
    if limit < needed {
        return Err(
            format!("this needs {needed} descriptors and may open {limit}: raise `ulimit -Hn`").into()
        );
    }
    if let Some(kind) = options.serve {
        return service::serve(kind, options.handlers).map(|()| ExitCode::SUCCESS);
    }
    println!("| Figure | Target | native, blocking | native, async | Hadoop, blocking | Hadoop, async |");
    println!("|---|---|---|---|---|---|");
    // These come first, while this process has no freed memory that would hide its growth.
    let mut is_met = transfers()?;
    is_met &= loads(Duration::from_secs(options.seconds))?;
    is_met &= leavers()?;
    if options.soak_seconds > 0 {
        let rows = [
            ("Soak: connections, thousands", Target::None),
            ("Soak: resident in the second fifth, MiB", Target::None),
            ("Soak: growth from there to the last fifth, MiB", Target::AtMost(2.0)),
        ];
        let time = Duration::from_secs(options.soak_seconds);
        let soaks = SETUPS.map(|setup| std::thread::spawn(move || soak::run(setup, time)));
        is_met &= report(rows, soaks.map(|soak| soak.join().expect("a soak has panicked")))?;
    }
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn transfers() -> Result<bool> {
    let mut is_met = true;
    for (name, way) in [("Uploading", transfer::Way::Up), ("Downloading", transfer::Way::Down)] {
        let server = format!("{name} 1 GiB: the server's MiB");
        let rows = [
            (&*server, Target::AtMost(32.0)),
            ("The client's MiB", Target::AtMost(32.0)),
            ("With 25 ms of delay each way: MB/s", Target::AtLeast(100.0)),
        ];
        let native = SETUPS.into_iter().filter(|setup| setup.wire == Dialect::Native);
        is_met &= report(rows, native.map(|setup| transfer::run(setup, way)))?;
    }
    Ok(is_met)
}

fn loads(time: Duration) -> Result<bool> {
    use Target::{AtLeast, AtMost};
    use memory::Deaf;

    let idle = [("10,000 idle connections: KiB each", AtMost(2.5)), ("Their CPU, ms a second", AtMost(0.0))];
    let mut is_met = report(idle, SETUPS.map(|setup| memory::idle(setup, time)))?;
    for (name, deaf, target) in [
        ("Never reads, 32 B echoes: MiB", Deaf::Echo(32), 32.0),
        ("Never reads, 1 MiB echoes: MiB", Deaf::Echo(1 << 20), 32.0),
        ("Never reads, small requests for 1 MiB replies: MiB", Deaf::Blob, 32.0),
        ("Never reads, deferred 1 MiB echoes: MiB", Deaf::DeferredEcho, 32.0),
        // Nothing can hold a deferred reply back, so here only the server's whole budget bounds the cost.
        ("Never reads, small requests for deferred 1 MiB replies: MiB", Deaf::DeferredBlob, 512.0 + 32.0),
    ] {
        is_met &= report([(name, AtMost(target))], SETUPS.map(|setup| memory::deaf(setup, deaf, time)))?;
    }
    let stalled = [("200 frames that claim 60 MiB and stall: MiB", AtMost(16.0))];
    is_met &= report(stalled, SETUPS.map(memory::stalled))?;
    let fair =
        [("The light user's p99, ms", AtMost(15.0)), ("The heavy user's calls a second", AtLeast(250.0))];
    is_met &= report(fair, SETUPS.map(|setup| fairness::run(setup, time)))?;
    let bystander = [("A bystander's p99, ms", AtMost(20.0))];
    Ok(is_met & report(bystander, SETUPS.map(|setup| fairness::bystander(setup, time)))?)
}

fn leavers() -> Result<bool> {
    let polls = [
        ("100,000 abandoned polls: a new client's call, ms", Target::AtMost(100.0)),
        ("What they hold, MiB", Target::None),
    ];
    let is_met = report(polls, SETUPS.map(leaving::polls))?;
    let native = SETUPS.into_iter().filter(|setup| setup.wire == Dialect::Native);
    let one_way = [("A million one-way calls of a client that leaves: lost", Target::AtMost(0.0))];
    Ok(is_met & report(one_way, native.map(leaving::one_way))?)
}

/// Prints a row for each of the figures that the first set-ups gave. Gives whether all meet their targets.
fn report<const N: usize>(
    rows: [(&str, Target); N],
    columns: impl IntoIterator<Item = Result<[f64; N]>>,
) -> Result<bool> {
    let (columns, mut is_met) = (columns.into_iter().collect::<Result<Vec<_>>>()?, true);
    for (row, (name, target)) in rows.into_iter().enumerate() {
        let (words, allowed) = match target {
            Target::AtMost(most) => (format!("≤ {most}"), f64::MIN..=most),
            Target::AtLeast(least) => (format!("≥ {least}"), least..=f64::MAX),
            Target::None => (String::new(), f64::MIN..=f64::MAX),
        };
        print!("| {name} | {words} |");
        for figure in columns.iter().map(|column| column[row]) {
            let (digits, mark) =
                (usize::from(figure < 100.0), if allowed.contains(&figure) { "" } else { " (missed)" });
            is_met &= mark.is_empty();
            print!(" {figure:.digits$}{mark} |");
        }
        println!("{}", " n/a |".repeat(SETUPS.len() - columns.len()));
    }
    Ok(is_met)
}
