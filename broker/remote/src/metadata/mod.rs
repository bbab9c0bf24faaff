//! What `__remote_log_metadata` says of the copies of segments, and what a replica makes of that.

mod catalog;
mod copies;
mod expiry;
mod lineage;
mod record;
#[cfg(test)]
mod tests;

pub use catalog::Catalog;
pub use copies::{Copies, Listed, Stretch};
pub use expiry::{Retention, expired_to, unwanted};
pub use lineage::Lineage;
pub use record::{Event, State, TOPIC, shard_of};
