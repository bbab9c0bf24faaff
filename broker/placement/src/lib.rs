//! Where replicas go.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod new_partitions;
mod rebalance;
mod resize;

pub use new_partitions::{Candidate, PlacementError, place};
pub use rebalance::{Move, Weighed, drain, rebalance};
pub use resize::{Placed, resize};
