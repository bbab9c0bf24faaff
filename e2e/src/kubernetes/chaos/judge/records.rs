//! No acknowledged record is lost, but for those that the step gave up.

use std::collections::BTreeSet;
use std::time::Instant;

use super::Violation;
use crate::kubernetes::chaos::client::Contents;
use crate::kubernetes::chaos::load::Record;

/// What a step did to the brokers' volumes.
#[derive(Debug, Default)]
pub struct Sacrifice {
    /// The fewest brokers that an acknowledgement has stood for.
    pub copies: usize,
    /// When the backup that was put back was taken.
    pub backup: Option<Instant>,
    /// The brokers whose volumes went back to that time.
    pub older: BTreeSet<i64>,
    /// The brokers whose claims were deleted. Alone this excuses nothing, since the operator must ask for consent.
    pub emptied: BTreeSet<i64>,
    /// The partitions that a person gave up, or had deleted.
    pub partitions: BTreeSet<i32>,
}

impl Sacrifice {
    fn covers(&self, record: &Record) -> bool {
        let rewound = !self.older.is_empty() && self.older.union(&self.emptied).count() >= self.copies;
        let after_backup = self.backup.is_some_and(|taken| record.acknowledged >= taken);
        self.partitions.contains(&record.partition) || rewound && after_backup
    }
}

pub fn is_kept(record: &Record, contents: &Contents) -> bool {
    contents.get(&(record.partition, record.offset)) == Some(&record.value)
}

pub fn check(acknowledged: &[Record], contents: &Contents, sacrifice: &Sacrifice) -> Result<(), Violation> {
    let mut lost = acknowledged.iter().filter(|record| !is_kept(record, contents) && !sacrifice.covers(record));
    let Some(first) = lost.next() else { return Ok(()) };
    Err(Violation::Records(format!(
        "{} of {} are lost. The first was acknowledged {:.0?} ago, at offset {} of partition {}",
        lost.count() + 1,
        acknowledged.len(),
        first.acknowledged.elapsed(),
        first.offset,
        first.partition
    )))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kraftd_wire::Offset;

    use super::*;

    /// Two partitions got a record in each of four seconds. The backup, if any, is from the third.
    fn passes(lost: &[(i32, i64)], sacrifice: Sacrifice) -> bool {
        let start = Instant::now();
        let at = |second: i64| start + Duration::from_secs(second as u64);
        let record = |partition, n| Record { partition, offset: Offset(n), value: n.to_string(), acknowledged: at(n) };
        let all: Vec<_> = (0..4).flat_map(|n| [record(0, n), record(1, n)]).collect();
        let value =
            |it: &Record| if lost.contains(&(it.partition, it.offset.0)) { "new".into() } else { it.value.clone() };
        let contents = all.iter().map(|it| ((it.partition, it.offset), value(it))).collect();
        check(&all, &contents, &Sacrifice { copies: 2, backup: Some(at(2)), ..sacrifice }).is_ok()
    }

    #[test]
    fn a_record_that_is_overwritten_or_missing_is_lost() {
        assert!(passes(&[], Sacrifice::default()));
        assert!(!passes(&[(1, 3)], Sacrifice::default()));
        let record = Record { partition: 0, offset: Offset(0), value: "0".into(), acknowledged: Instant::now() };
        assert!(check(&[record], &Contents::new(), &Sacrifice::default()).is_err());
    }

    #[test]
    fn older_copies_excuse_only_newer_records_and_only_on_enough_brokers() {
        let older = |brokers: &[i64]| Sacrifice { older: brokers.iter().copied().collect(), ..Sacrifice::default() };
        assert!(passes(&[(0, 2), (1, 3)], older(&[0, 1])));
        assert!(!passes(&[(0, 1)], older(&[0, 1, 2])));
        assert!(!passes(&[(0, 3)], older(&[0])));
        assert!(passes(&[(0, 3)], Sacrifice { emptied: [1].into(), ..older(&[0]) }));
    }

    #[test]
    fn deleted_claims_excuse_nothing_and_consent_only_its_partitions() {
        assert!(!passes(&[(0, 3)], Sacrifice { emptied: [0, 1].into(), ..Sacrifice::default() }));
        let consent = || Sacrifice { partitions: [0].into(), ..Sacrifice::default() };
        assert!(passes(&[(0, 0)], consent()));
        assert!(!passes(&[(1, 0)], consent()));
    }
}
