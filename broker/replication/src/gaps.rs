//! Which gaps in its leader's records a follower may pass, in a topic that is not compacted.
//!
//! The topic may have been compacted once. Or the leader is Apache Kafka, which sends a changed base offset or the segment
//! after a lost one as it finds them. Only another replica, a witness, can tell the two apart.

use std::ops::Range;

use bytes::Bytes;
use kraftd_wire::Offset;
use kraftd_wire::batch::{Batch, batches};

/// The first range of offsets from `from` on that `records` pass over.
pub fn first(records: &[u8], from: Offset) -> Option<Range<Offset>> {
    gaps(records, from).0.into_iter().next()
}

/// Compaction stays below the high watermark. With no witness, that and the order of the batches is all to go by.
pub fn may_pass_unconfirmed(gap: &Range<Offset>, witnesses: usize, high_watermark: Offset) -> bool {
    witnesses == 0 && gap.start < high_watermark
}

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
pub fn choose(leaders: &Bytes, witnesses: &Bytes, from: Offset, high_watermark: Offset) -> Bytes {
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

    #[test]
    fn without_a_witness_only_a_committed_gap_is_passed() {
        let passes = |start, witnesses| may_pass_unconfirmed(&(Offset(start)..Offset(20)), witnesses, Offset(10));
        assert_eq!([passes(9, 0), passes(10, 0), passes(9, 1)], [true, false, false]);
    }
}
