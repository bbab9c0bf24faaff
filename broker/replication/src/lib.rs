//! A partition's leader and follower: the ISR and the high watermark; and the repair of a replica.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod follower;
mod leader;
mod progress;
pub mod repair;
mod stance;
#[cfg(test)]
mod tests;

pub use follower::{OutOfRange, recover_out_of_range, truncation_point};
pub use leader::{Assignment, Brokers, Leader, LogEnds, Outcome, Proposal, Rules};
pub use progress::{Fetch, Progress};
pub use stance::{Guess, Others, Stance};
