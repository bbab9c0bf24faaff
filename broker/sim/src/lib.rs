//! Clusters of real nodes in virtual time, from a seed.
//!
//! A seed makes a [`Plan`]. [`run`] starts its nodes on simulated machines, sets clients and faults on them, checks
//! every [`Invariant`] on the way, and requires the cluster to recover. The same seed always takes the same steps.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod balancers;
mod bucket;
mod checks;
mod cluster;
mod crowd;
mod damage;
mod disk;
mod executor;
mod faults;
mod full_disks;
mod harm;
mod host;
mod lone;
mod network;
mod plan;
mod refusals;
mod rot;
mod run;
#[cfg(test)]
mod scenarios;
mod shortage;
mod sockets;
mod volumes;
mod workload;

pub use checks::{Event, Invariant, Reached, Violation};
pub use lone::{Listener, Mishap, endure};
pub use plan::{Chore, Compaction, Faults, Plan, Protocol, Sabotage};
pub use run::{Outcome, run, run_many, run_with_log};
