//! What a share group has consumed (KIP-932).
//!
//! The members of a share group take records one by one, as from a queue. For each group and partition, the partition's
//! leader keeps a [`SharePartition`], which knows who has locked which records and how often each was delivered. It
//! stores all but the locks with the share coordinator, a [`ShareShard`]. Who is a member is the business of
//! [`group`](crate::group).

mod acknowledgement;
mod dead_letters;
mod key;
mod partition;
mod requests;
mod settings;
mod shard;
mod spans;
mod stored;
#[cfg(test)]
mod tests;

pub use acknowledgement::{AckType, Acknowledgement, acknowledgements};
pub use dead_letters::Destination;
pub use key::{PartitionId, ShareKey};
pub use partition::{Acquired, Cause, DeadLetters, LogBatch, Save, SharePartition, Tally, Wish};
pub use requests::StateRequest;
pub use settings::{Rules, ShareSettings, check_share_protocol};
pub use shard::{Prune, STATE_TOPIC, ShareShard};
pub use stored::StateBatch;
