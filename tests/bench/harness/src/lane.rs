//! One call in flight, made again and again.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use bytes::Bytes;

use crate::Result;
use crate::meter::{Phase, Shared};
use crate::samples::Samples;

/// Counts, times and checks a series of calls. It never blocks, so any runtime can drive it:
///
/// ```
/// # fn run(mut lane: harness::Lane, echo: fn(&[u8]) -> Vec<u8>) -> harness::Result {
/// while lane.start() {
///     let reply = echo(lane.request());
///     lane.finish(&reply)?;
/// }
/// # Ok(()) }
/// ```
///
/// Its figures reach the report when it is dropped.
pub struct Lane {
    shared: Arc<Shared>,
    index: usize,
    request: Bytes,
    calls: usize,
    samples: Samples,
    started: Option<Instant>,
}

impl Lane {
    pub(crate) fn new(shared: Arc<Shared>, index: usize, size: usize, samples: Samples) -> Self {
        Self { shared, index, request: noise(index, size), calls: 0, samples, started: None }
    }

    /// What to send. Lanes differ in it, so a reply that reaches the wrong caller is caught.
    #[inline]
    pub fn request(&self) -> &Bytes {
        &self.request
    }

    /// Marks the start of a call, or returns false because the run is over.
    #[inline]
    pub fn start(&mut self) -> bool {
        let phase = self.shared.phase();
        if phase == Phase::Connecting {
            self.shared.begin();
        }
        // The index keeps lanes that move in step from all timing the same batch.
        if phase == Phase::Measuring && self.samples.wants(self.calls + self.index) {
            self.started = Some(Instant::now());
        }
        phase != Phase::Over
    }

    /// Marks the end of a call, and fails unless `reply` equals the request.
    #[inline]
    pub fn finish(&mut self, reply: &[u8]) -> Result {
        self.count();
        if reply == self.request { Ok(()) } else { Err("a reply differs from its request".into()) }
    }

    /// Marks the end of a call that has no reply to check.
    #[inline]
    pub fn count(&mut self) {
        if let Some(started) = self.started.take() {
            self.samples.push(started.elapsed());
        }
        self.calls += usize::from(self.shared.phase() == Phase::Measuring);
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.shared.add(self.calls, &self.samples);
    }
}

/// Runs `work` on each item in a thread of its own, and waits for all.
pub fn on_threads<T: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> Result + Sync) -> Result {
    thread::scope(|scope| {
        let spawn = |item| scope.spawn(|| work(item));
        let threads: Vec<_> = items.into_iter().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a caller panicked")?)
    })
}

/// Bytes from Knuth's linear congruential generator.
fn noise(seed: usize, size: usize) -> Bytes {
    let mut state = seed as u64;
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..size).map(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lanes_own_request_passes_as_a_reply() {
        let [mut lane, other] = [0, 1].map(|i| Lane::new(Arc::default(), i, 32, Samples::new(2)));
        let request = lane.request().clone();
        assert!(lane.finish(&request).is_ok());
        assert!(lane.finish(&request[1..]).is_err());
        assert!(lane.finish(other.request()).is_err());
    }
}
