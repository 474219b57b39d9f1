//! Gives every system the congestion control that Trunkline chooses for itself on loopback.

use std::fs;

use crate::Result;

/// Sets Reno on each of this process's TCP sockets. A listener passes it on to its connections.
pub(crate) fn use_reno() -> Result {
    const RENO: &[u8] = b"reno";
    for entry in fs::read_dir("/proc/self/fd")? {
        let descriptor = entry?.file_name().to_string_lossy().parse()?;
        let (value, len) = (RENO.as_ptr().cast(), RENO.len() as libc::socklen_t);
        // SAFETY: the kernel reads `len` bytes at `value`, and refuses a descriptor that is no TCP socket.
        unsafe { libc::setsockopt(descriptor, libc::IPPROTO_TCP, libc::TCP_CONGESTION, value, len) };
    }
    Ok(())
}
