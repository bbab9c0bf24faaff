//! The APIs of consumer groups and their offsets.

mod admin;
mod members;
mod offsets;
mod transactional;

use std::sync::Arc;

use kraftd_coordinator::group::{Answer, GroupShard, OFFSETS_TOPIC};
use kraftd_wire::{ErrorCode, Now};

use crate::broker::Broker;
use crate::coordination::{Coordinator, Shards, Term};

pub use admin::{consumer_group_describe, delete_groups, describe_groups, list_groups};
pub use members::{consumer_group_heartbeat, heartbeat, join_group, leave_group, sync_group};
pub use offsets::{offset_commit, offset_delete, offset_fetch};
pub use transactional::txn_offset_commit;

/// The group coordinator.
pub struct Groups;

impl Coordinator for Groups {
    type Shard = GroupShard;
    const TOPIC: &'static str = OFFSETS_TOPIC;
    const EFFECTS_ARE_ANSWERS: bool = true;

    fn shards(broker: &Broker) -> &Shards<Self> {
        &broker.groups
    }

    fn new_shard(broker: &Arc<Broker>) -> GroupShard {
        let shared = &broker.shared;
        GroupShard::new(shared.id, shared.config.settings.clone(), shared.host.seed())
    }

    fn release(_: &Arc<Broker>, _: Term, answer: Answer) {
        answer.deliver();
    }
}

/// Runs `operation` on the shard of a group, for the APIs that refuse the empty group id.
async fn run_named<R: Send + 'static>(
    broker: &Broker,
    group_id: String,
    operation: impl FnOnce(&mut GroupShard, Now) -> Result<R, ErrorCode> + Send + 'static,
) -> Result<R, ErrorCode> {
    broker.groups.try_run(named(&group_id)?, operation).await
}

fn named(group_id: &str) -> Result<&str, ErrorCode> {
    if group_id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(group_id) }
}
