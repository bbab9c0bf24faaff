//! Where replicas go.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod new_partitions;
mod resize;

pub use new_partitions::{Candidate, PlacementError, place};
pub use resize::{Placed, resize};
