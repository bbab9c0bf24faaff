//! The topics that only coordinators write.

use kraftd_coordinator::group::GroupShard;
use kraftd_coordinator::runtime::Shard;
use kraftd_coordinator::transaction::TransactionShard;

pub const OFFSETS_TOPIC: &str = GroupShard::TOPIC;
pub const TRANSACTIONS_TOPIC: &str = TransactionShard::TOPIC;
pub const SHARE_STATE_TOPIC: &str = "__share_group_state";

pub fn is_internal(topic: &str) -> bool {
    [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC].contains(&topic)
}
