//! A broker's part in share groups as the leader of partitions: it hands their records out, and takes acknowledgements.
//!
//! [`kraftd_coordinator::share`] makes the decisions. Here each share partition gets its log, its clock, and a task
//! that keeps its state at the share coordinator.

mod dead_letters;
mod gather;
mod hosted;
mod led;
mod sessions;
mod upkeep;

pub(crate) use gather::{Demand, Gathering};
pub use hosted::ShareGauges;
pub(crate) use hosted::ShareLeader;
pub(crate) use led::Receipt;
pub(crate) use sessions::{CLOSING_EPOCH, MemberKey, OPENING_EPOCH};
