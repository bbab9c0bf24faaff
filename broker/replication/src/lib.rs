//! A replica's life as state machines: leading, following, yielding on a full disk, and repair; and both ends of a fetch.
//!
//! Each takes what has happened, with the time, and says what to do. The node holds the logs and the connections.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod acks;
mod facts;
pub mod fetcher;
#[cfg(test)]
mod fixture;
pub mod follower;
pub mod gaps;
mod leader;
mod marks;
mod membership;
mod progress;
mod proposal;
pub mod repair;
mod replica;
mod serve;
pub mod session;
mod stance;
pub mod throttle;
pub mod yielding;

pub use acks::{Acks, Until};
pub use facts::{Brokers, EpochEnd, History, PartitionKey};
pub use leader::{Assignment, Leader, LogEnds, Rules};
pub use marks::{Change, Marks};
pub use membership::{Membership, Standing};
pub use progress::{Fetch, Progress};
pub use proposal::{Fate, Outcome, Proposal};
pub use replica::{Election, Replica, Transition};
pub use serve::{Credit, Wanted};
pub use stance::Stance;
