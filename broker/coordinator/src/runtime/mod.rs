//! What every coordinator runs on.
//!
//! A coordinator keeps its state in a compacted internal topic. A [`Shard`] is the state of one partition of it, on
//! that partition's leader, and is all that a coordinator has to provide. The rest is here:
//!
//! - **Load.** A [`Replay`] reads the log into an empty shard, and [`Loaded`] says when that shard may serve.
//! - **Write.** The [`Driver`] runs each [`Request`] in turn. It changes the shard at once, and its records are packed
//!   into the next append. Appends do not wait for earlier ones to commit, and a record is never taken back.
//! - **Commit.** Appends are numbered in [`Round`]s, and the high watermark commits them in order. Whatever must wait
//!   for the log, in the driver or in a shard, notes a round and compares it with the last committed one.
//! - **Read.** A read waits like a write. If the log stalls, a second copy of the shard answers it.

mod batches;
mod driver;
mod held;
mod load;
mod reads;
mod record;
mod request;
mod rounds;
mod shard;
#[cfg(test)]
mod tests;
mod timers;
mod writer;

pub use batches::Unreadable;
pub use driver::{Action, Driver, Limits};
pub use load::{Loaded, ReloadPause, Replay};
pub use record::{Record, partition_for};
pub(crate) use record::{java_hash, key};
pub use request::{Outcome, ProducerWrite, ReplyTo, Request, View};
pub use rounds::{LogState, Round, STALL};
pub use shard::{Entry, Outbox, Shard};
pub(crate) use timers::Timers;
pub use writer::{Append, AppendError};
