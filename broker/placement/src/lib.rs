//! Where replicas go.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod new_partitions;

pub use new_partitions::{Candidate, PlacementError, place};
