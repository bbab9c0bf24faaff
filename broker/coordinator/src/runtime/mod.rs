//! What every coordinator runs on.

mod record;
mod shard;
mod timers;

pub use record::{Record, partition_for};
pub use shard::{Entry, LogState, Outbox, Round, STALL, Shard};
pub(crate) use timers::Timers;
