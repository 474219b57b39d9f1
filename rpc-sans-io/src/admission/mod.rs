//! What a server with many clients decides: whom to read, whose call runs next, and which have run before.

mod cache;
mod flow;
mod queue;
mod throttle;
mod watch;

pub use cache::{CacheKey, Lookup, RetryCache};
pub use flow::{Budget, Flow, Limits};
pub use queue::{FairQueue, Lane};
pub use throttle::Throttle;
pub use watch::{Observation, Verdict, Watch};
