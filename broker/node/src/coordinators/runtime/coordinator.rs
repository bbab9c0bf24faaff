//! What the node must know of a kind of coordinator, besides its state machine.

use kraftd_coordinator::runtime::Shard;
use kraftd_wire::{LeaderEpoch, Uuid};

pub(crate) trait Coordinator: Send + Sync + 'static {
    type Shard: Shard;

    /// An empty shard, to be loaded.
    fn new_shard(&self) -> Self::Shard;

    /// Carries out an effect, now that the records before it are committed. It must not block.
    fn carry_out(&self, effect: <Self::Shard as Shard>::Effect, term: Term);
}

/// One leadership of one partition of an internal topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Term {
    pub topic_id: Uuid,
    pub partition: i32,
    pub leader_epoch: LeaderEpoch,
}
