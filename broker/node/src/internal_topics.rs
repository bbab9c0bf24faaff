//! The topics that the brokers themselves write.

use kraftd_coordinator::group::GroupShard;
use kraftd_coordinator::runtime::Shard;
use kraftd_coordinator::share::ShareShard;
use kraftd_coordinator::transaction::TransactionShard;

pub const OFFSETS_TOPIC: &str = GroupShard::TOPIC;
pub const TRANSACTIONS_TOPIC: &str = TransactionShard::TOPIC;
pub const SHARE_STATE_TOPIC: &str = ShareShard::TOPIC;
pub const COORDINATORS_TOPICS: [&str; 3] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC];
/// As in Kafka, it does not count as internal.
pub const TIERING_TOPIC: &str = kraftd_remote::metadata::TOPIC;

pub fn is_internal(topic: &str) -> bool {
    COORDINATORS_TOPICS.contains(&topic)
}
