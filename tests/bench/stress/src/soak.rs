//! Connections come and go, each under a new name, and many leave badly.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::service::stress_methods::{Blob, Echo, Work};
use crate::service::{StressProxy, bytes};
use crate::subject::{Setup, Subject};
use crate::{MIB, Result};

const PACE: Duration = Duration::from_millis(5);
/// How many of the bad clients are connected at a time.
const LINGERING: usize = 100;

/// The connections in thousands, the median resident MiB of the second fifth, and its growth to the last's.
pub fn run(setup: Setup, time: Duration) -> Result<[f64; 3]> {
    let (server, mut random) = (Subject::start(setup, &[])?, fastrand::Rng::with_seed(5));
    let misdeeds = [
        server.calls::<Work>(&(), 1_000)?,
        server.calls::<Blob>(&(100_000,), 200)?,
        server.calls::<Echo>(&(bytes(1 << 20),), 1)?[..20_000].to_vec(),
        vec![0xff; 8],
    ];
    let (began, mut lingering, mut fifths) = (Instant::now(), VecDeque::new(), [const { Vec::new() }; 5]);
    let mut connections = 0u32;
    while let Some(samples) = fifths.get_mut((5.0 * began.elapsed().div_duration_f64(time)) as usize) {
        samples.push(server.resident()?);
        connections += 1;
        let user = format!("user-{connections}");
        if random.bool() {
            let (stress, len) = (StressProxy::new(server.client(&user)?), 1 << random.usize(..19));
            if stress.echo(bytes(len))? != bytes(len) || stress.pad(bytes(1), len as i32)? != bytes(len) {
                return Err("a reply came back changed".into());
            }
        } else {
            let mut socket = server.socket(&user)?;
            socket.write_all(&misdeeds[random.usize(..misdeeds.len())])?;
            if random.bool() {
                lingering.push_front(socket);
                lingering.truncate(LINGERING);
            }
        }
        std::thread::sleep((PACE * connections).saturating_sub(began.elapsed()));
    }
    let [_, early, _, _, late] = fifths.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples.get(samples.len() / 2).map_or(f64::NAN, |median| median / MIB)
    });
    Ok([f64::from(connections) / 1000.0, early, late - early])
}
