//! From records to the log's batches, and back.

use bytes::Bytes;
use kraftd_wire::batch::{Batch, BatchBuilder, BatchError, Scratch};
use kraftd_wire::{DecodeError, LeaderEpoch, Offset};

use super::record::Record;
use super::rounds::Round;
use super::shard::{Entry, Shard};

/// Why a log cannot be replayed. Only a repair of the log helps.
#[derive(Debug, thiserror::Error)]
#[error("the batch at offset {offset} is unreadable: {fault}")]
pub struct Unreadable {
    pub(super) offset: Offset,
    pub(super) fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Record(#[from] DecodeError),
    #[error("a record has no key")]
    NoKey,
}

/// Fills batches of up to `max_bytes`. One operation's records stay in one batch, and so last or are lost together,
/// unless no batch could hold them.
pub(super) fn pack(operations: &[Vec<Record>], max_bytes: usize, now_ms: i64) -> impl Iterator<Item = Bytes> + use<> {
    let mut batches: Vec<BatchBuilder> = Vec::new();
    for records in operations {
        let whole: usize = records.iter().map(Record::size).sum();
        for (position, record) in records.iter().enumerate() {
            let needed = if position == 0 { whole } else { record.size() };
            if batches.last().is_none_or(|batch| batch.size() + needed > max_bytes) {
                batches.push(BatchBuilder::new(Offset(0), LeaderEpoch::NONE));
            }
            if let Some(batch) = batches.last_mut() {
                batch.push(now_ms, Some(&record.key), record.value.as_deref());
            }
        }
    }
    batches.into_iter().map(BatchBuilder::finish)
}

/// Replays a batch that is committed with `round`.
pub(super) fn replay(shard: &mut impl Shard, batch: Batch, round: Round, scratch: &mut Scratch) -> Result<(), Fault> {
    let producer_id = batch.producer().id;
    if batch.is_control() {
        if let Some(marker) = batch.marker()? {
            shard.replay(Entry::Marker { producer_id, commit: marker.commit }, round)?;
        }
        return Ok(());
    }
    for record in batch.records(scratch)? {
        let record = record?;
        // Copies, so that what the shard keeps does not hold a whole chunk of the log in memory.
        let key = Bytes::copy_from_slice(record.key.ok_or(Fault::NoKey)?);
        let record = Record { key, value: record.value.map(Bytes::copy_from_slice) };
        let entry =
            if batch.is_transactional() { Entry::Transactional { producer_id, record } } else { Entry::Record(record) };
        shard.replay(entry, round)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_is_split_over_batches_only_if_it_exceeds_one() {
        let operation = |count| vec![Record { key: vec![0; 1000].into(), value: None }; count];
        let batches = pack(&[operation(1), operation(2), operation(2), operation(6)], 4500, 0);
        let counts: Vec<_> = batches.map(|batch| Batch::parse(&batch).unwrap().record_count()).collect();
        assert_eq!(counts, [3, 2, 4, 2]);
    }
}
