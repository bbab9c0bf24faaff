//! The coordinator of consumer groups and their offsets.

use std::sync::Arc;

use kraftd_coordinator::group::{Answer, GroupShard};
use kraftd_wire::ErrorCode;

use super::runtime::{Address, Coordinator, Shards, Term};
use crate::shared::Shared;

/// The groups that this broker coordinates.
pub(crate) type Groups = Shards<GroupShard>;

/// The shard of a group, for the APIs that refuse the empty group id.
pub(crate) fn named_group(group_id: &str) -> Result<Address<'_>, ErrorCode> {
    if group_id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(Address::Key(group_id)) }
}

pub(super) struct GroupCoordinator {
    shared: Arc<Shared>,
}

impl GroupCoordinator {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone() }
    }
}

impl Coordinator for GroupCoordinator {
    type Shard = GroupShard;

    fn new_shard(&self) -> GroupShard {
        GroupShard::new(self.shared.id, self.shared.config.settings.clone(), self.shared.host.seed())
    }

    fn carry_out(&self, answer: Answer, _: Term) {
        answer.deliver();
    }
}
