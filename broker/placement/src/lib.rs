//! Where replicas go.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod new_partitions;
mod rebalance;
mod resize;
mod traffic;

pub use new_partitions::{Candidate, PlacementError, place};
pub use rebalance::{Move, Weighed, drain, rebalance};
pub use resize::{Placed, resize};
pub use traffic::{Balance, Flow, Loaded, Obstacle, TOLERANCE_PERCENT, Taker, balance, spread_quiet};
