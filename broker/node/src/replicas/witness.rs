//! Having a gap confirmed before a follower passes it, in a topic that is not compacted.
//!
//! The topic may have been compacted once. Or the leader is Apache Kafka, which sends a changed base offset or the segment
//! after a lost one as it finds them. Only another replica can tell the two apart.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_wire::batch::{Batch, batches};
use kraftd_wire::{ApiError, ErrorCode, Offset};

use super::copies::{Copies, Reader};
use super::follow::Position;
use super::partition::Partition;
use crate::shared::Metadata;
use crate::signal::Signal;

/// The ranges of offsets from `from` on that `records` pass over, and where the records end.
fn gaps(records: &[u8], from: Offset) -> (Vec<Range<Offset>>, Offset) {
    let mut next = from;
    let mut gaps = Vec::new();
    for batch in batches(records).map_while(Result::ok) {
        gaps.extend((batch.base_offset() > next).then(|| next..batch.base_offset()));
        next = batch.next_offset();
    }
    (gaps, next)
}

/// The batches at the start of `records` that `keeps`.
fn prefix(records: &Bytes, keeps: impl Fn(&Batch<'_>) -> bool) -> Bytes {
    records.slice(..batches(records).map_while(Result::ok).take_while(keeps).map(|batch| batch.size()).sum::<usize>())
}

/// What to append of the leader's and the witness's answers for `from`.
fn choose(leaders: &Bytes, witnesses: &Bytes, from: Offset, high_watermark: Offset) -> Bytes {
    let (claimed, _) = gaps(leaders, from);
    let committed = prefix(witnesses, |batch| batch.next_offset() <= high_watermark);
    let (confirmed, known_to) = gaps(&committed, from);
    let is_confirmed = |gap: &&Range<Offset>| confirmed.iter().any(|it| it.start <= gap.start && gap.end <= it.end);
    match claimed.iter().find(|gap| !is_confirmed(gap)) {
        None => leaders.clone(),
        Some(gap) if gap.start < known_to => committed,
        Some(gap) => prefix(leaders, |batch| batch.next_offset() <= gap.start),
    }
}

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
        let Some(gap) = gaps(&records, from.offset).0.into_iter().next() else { return Ok(records) };
        let Some(state) = self.state_in(&applied.peek().image).cloned() else { return Ok(records) };
        let witnesses =
            Vec::from_iter(state.isr.iter().copied().filter(|&id| id != state.leader && id != self.shared.id));
        // Compaction stays below the high watermark. With no witness, that and the order of the batches is all to go by.
        if witnesses.is_empty() && gap.start < high_watermark {
            return Ok(records);
        }
        for id in witnesses {
            let Ok(copy) = copies.read(self, (id, from.epoch), Reader::Inspector, from.offset).await else {
                continue;
            };
            let chosen = choose(&records, &copy.records, from.offset, high_watermark);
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

#[cfg(test)]
mod tests {
    use kraftd_wire::LeaderEpoch;
    use kraftd_wire::batch::BatchBuilder;

    use super::*;

    fn chosen(leaders: &[i64], witnesses: &[i64], high_watermark: i64) -> Vec<i64> {
        let batch = |&offset: &i64| {
            let mut batch = BatchBuilder::new(Offset(offset), LeaderEpoch(0));
            batch.push(0, None, None);
            batch.finish()
        };
        let [leaders, witnesses] = [leaders, witnesses].map(|offsets| offsets.iter().flat_map(batch).collect());
        let chosen = choose(&leaders, &witnesses, Offset(0), Offset(high_watermark));
        batches(&chosen).map(|batch| batch.unwrap().base_offset().0).collect()
    }

    #[test]
    fn a_gap_is_passed_only_where_the_witness_has_it_too() {
        assert_eq!(chosen(&[0, 5, 6], &[0, 6], 9), [0, 5, 6]);
        assert_eq!(chosen(&[0, 5, 6], &[0, 1, 2], 9), [0, 1, 2]);
        assert_eq!(chosen(&[0, 5, 8], &[0, 5], 9), [0, 5]);
        assert_eq!(chosen(&[5], &[], 9), [0; 0]);
    }

    #[test]
    fn nothing_uncommitted_is_taken_from_a_witness() {
        assert_eq!(chosen(&[5], &[0, 1, 2], 2), [0, 1]);
    }
}
