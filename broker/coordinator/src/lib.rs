//! Consumer groups and transactions.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod group;
mod record;
mod shard;
mod timers;
pub mod transaction;

pub use record::{Record, partition_for};
pub use shard::{Entry, LogState, Outbox, Round, STALL, Shard};
