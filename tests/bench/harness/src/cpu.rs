//! CPU time, read the same way for clients and servers.

use std::fs;
use std::time::Duration;

use crate::Result;

/// The unit of `/proc/PID/stat`, which Linux fixes whatever its timer frequency.
const TICK: Duration = Duration::from_millis(10);

/// The user and system time that all threads of a process have used so far.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The command's name, in parentheses, may hold spaces.
    let (_, fields) = stat.rsplit_once(')').ok_or("malformed process status")?;
    let user_and_system = fields.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| Ok(TICK * ticks.parse::<u32>()?)).sum()
}
