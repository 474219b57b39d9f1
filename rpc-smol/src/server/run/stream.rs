//! The task that produces a stream.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use async_io::Timer;
use rpc_sans_io::serve::{Described, Responder, Source};
use rpc_sans_io::server::{Packer, Producer};
use rpc_sans_io::wire::{Dialect, Failure};
use rpc_sans_io::{ErrorKind, Outcome};
use rpc_std::__adapter::{now, recent, to_std};

use super::Job;
use crate::server::io::{Clearance, TIME_SLICE};

/// How many bytes of items an async source may yield before they are queued.
const GATHERED: usize = 8 << 10;

/// Runs the stream of `method`. If its source `blocks`, no item waits for the next.
pub(super) async fn produce<S: Described>(service: &S, method: usize, mut job: Box<Job>, blocks: bool) {
    let mut source = match service.open(method, &mut job.body, &job.facts) {
        Ok(source) => source,
        Err(failure) => {
            job.forget_stream();
            return job.fail(failure);
        }
    };
    let mut producer = Producer::new(job.facts.replier, job.facts.first_credit);
    let mut packer = Packer::new(&producer);
    let _ = producer.open(job.body.reuse());
    let mut timer = to_std(job.facts.deadline).map_or_else(Timer::never, Timer::at);
    let stopped = poll_fn(|cx| match Pin::new(&mut timer).poll(cx) {
        Poll::Ready(_) => Poll::Ready(Some(ErrorKind::TimedOut)),
        Poll::Pending => pump(&mut producer, &mut packer, &mut source, &mut job, blocks, cx),
    })
    .await;
    drop(source);
    job.forget_stream();
    match stopped {
        None if producer.has_failed() => {
            job.conclude(Err(Failure::new(ErrorKind::Application, Outcome::Failed, "")))
        }
        None => job.conclude(Ok(())),
        Some(ErrorKind::Cancelled) => {
            job.conclude(Err(Failure::new(ErrorKind::Cancelled, Outcome::Failed, "")))
        }
        Some(kind) => job.fail(Failure::new(kind, Outcome::Failed, "")),
    }
}

/// Sends items for as long as it may. Ends with why the stream was stopped, unless it ended by itself.
fn pump(
    producer: &mut Producer<Dialect>,
    packer: &mut Packer,
    source: &mut impl Source,
    job: &mut Job,
    blocks: bool,
    cx: &mut Context<'_>,
) -> Poll<Option<ErrorKind>> {
    let (connection, frames) = (&job.facts.connection, job.body.storage());
    let (slice_ends, mut is_dry) = (now() + TIME_SLICE, false);
    loop {
        match connection.produce(producer.id(), frames, cx.waker()) {
            Clearance::Credit(total) => producer.grant(total),
            Clearance::Clogged => return Poll::Pending,
            Clearance::Cancelled => return Poll::Ready(Some(ErrorKind::Cancelled)),
            Clearance::Closing => return Poll::Ready(Some(ErrorKind::Closing)),
        }
        if is_dry || !producer.has_credit() {
            return Poll::Pending;
        }
        if recent() > slice_ends {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        while !is_dry && producer.has_credit() && frames.len() < if blocks { 1 } else { GATHERED } {
            let (whole, count) = (frames.len(), producer.count());
            match catch_unwind(AssertUnwindSafe(|| packer.poll(producer, source, cx, frames))) {
                Ok(Poll::Ready(true)) => {}
                Ok(Poll::Ready(false)) => return Poll::Ready(None),
                Ok(Poll::Pending) => is_dry = true,
                Err(_) => {
                    // The items that have gathered go ahead of the error.
                    if producer.count() == count {
                        frames.truncate(whole);
                    }
                    connection.produce(producer.id(), frames, cx.waker());
                    return Poll::Ready(Some(ErrorKind::Panicked));
                }
            }
        }
        now();
    }
}
