//! Moving a leader's start forward, which its followers then do too.

use std::sync::Arc;

use kraftd_replication::Until;
use kraftd_wire::{ErrorCode, Offset};

use super::facts::Registered;
use super::partition::Partition;
use super::waiters::Ack;
use crate::internal_topics::is_internal;

/// The offset that asks for everything below the high watermark to go.
const HIGH_WATERMARK: Offset = Offset(-1);

impl Partition {
    /// The answer ends once every live replica starts at `offset` or later.
    pub(crate) async fn delete_below(self: &Arc<Self>, offset: Offset) -> Result<Ack, ErrorCode> {
        if is_internal(&self.name.topic) {
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
        }
        self.prune_below(offset).await
    }

    /// The same, and also for a coordinator's own topic.
    pub(crate) async fn prune_below(self: &Arc<Self>, offset: Offset) -> Result<Ack, ErrorCode> {
        let partition = self.clone();
        self.dir().run(move || partition.delete_now(offset)).await
    }

    fn delete_now(self: &Arc<Self>, offset: Offset) -> Result<Ack, ErrorCode> {
        self.change(|open, _| {
            open.replica.leader()?;
            let settings = open.log.settings();
            if settings.rules.compacted && !settings.delete {
                return Err(ErrorCode::POLICY_VIOLATION);
            }
            let offset = if offset == HIGH_WATERMARK { open.log.high_watermark() } else { offset };
            let offset = offset.known().ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
            open.log.advance_start_offset(offset).map_err(|error| self.report(error).code)?;
            Ok(open.ack(Until::Deleted(offset), &self.shared))
        })
    }

    /// The least start among the live replicas.
    pub(crate) fn low_watermark(self: &Arc<Self>) -> Result<Offset, ErrorCode> {
        let metadata = self.shared.metadata.peek();
        let is_live = |id| Registered(&metadata.image).is_live(id);
        self.change(|open, _| Ok(open.replica.leader()?.low_watermark(open.log.start_offset(), is_live)))
    }
}
