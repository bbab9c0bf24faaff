//! Asking other replicas to confirm a gap before a follower passes it. [`kraftd_replication::gaps`] says why.

use std::sync::Arc;

use bytes::Bytes;
use kraftd_replication::follower::Position;
use kraftd_replication::gaps;
use kraftd_replication::repair::Reader;
use kraftd_wire::{ApiError, ErrorCode, Offset};

use super::copies::Copies;
use super::facts::membership;
use super::partition::Partition;
use crate::shared::Metadata;
use crate::signal::Signal;

impl Partition {
    /// The leader's records as far as their gaps are confirmed, or those of a replica in sync that has more.
    pub(super) async fn confirm_gaps(
        self: &Arc<Self>,
        copies: &Copies,
        applied: &Signal<Metadata>,
        from: Position,
        records: Bytes,
        high_watermark: Offset,
    ) -> Result<Bytes, ApiError> {
        if self.batch_rules.load().compacted {
            return Ok(records);
        }
        let Some(gap) = gaps::first(&records, from.offset) else { return Ok(records) };
        let witnesses = self.state_in(&applied.peek().image).map(|state| membership(state).witnesses(self.shared.id));
        let Some(witnesses) = witnesses else { return Ok(records) };
        if gaps::may_pass_unconfirmed(&gap, witnesses.len(), high_watermark) {
            return Ok(records);
        }
        for id in witnesses {
            let Ok(copy) = copies.read(self, (id, from.epoch), Reader::Inspector, from.offset).await else {
                continue;
            };
            let chosen = gaps::choose(&records, &copy.records, from.offset, high_watermark);
            if !chosen.is_empty() {
                return Ok(chosen);
            }
        }
        Err(ErrorCode::CORRUPT_MESSAGE.with(format!(
            "The leader skips offsets {} up to {}, and no other replica in sync confirms that they are gone.",
            gap.start, gap.end
        )))
    }
}
