//! Founds a new cluster from a restore point. Each node works alone, and from the same input comes to the same plan.

pub mod held;
mod metadata;
mod node;
mod plan;
mod replica;

pub use node::{Restored, restore_node};
pub use plan::{Broker, Plan, fitted};
