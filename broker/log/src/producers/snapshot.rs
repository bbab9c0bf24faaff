//! The `.snapshot` file, which holds the producers' state at one offset.
//!
//! Apache Kafka writes only the last batch of each producer. A replica that has loaded such a file takes the retry of
//! an earlier batch for a gap, and the producer then sends it again under a new epoch: a duplicate. For `late_retries`,
//! which the next start may turn on, each remembered batch gets an entry here, oldest first. Apache Kafka reads that file
//! too, and keeps each producer's last entry.

use bytes::Bytes;
use kraftd_protocol::Message;
use kraftd_protocol::producer_snapshot::{ProducerEntry, ProducerSnapshot};
use kraftd_wire::batch::crc32c;
use kraftd_wire::{Offset, ProducerId};

use super::{Producers, REMEMBERED_BATCHES, Remembered, State};

const VERSION: i16 = 1;
/// The version and the checksum.
const PREFIX_LEN: usize = 6;
const ENTRY_LEN: usize = 46;

impl State {
    fn entries(&self, producer_id: ProducerId) -> Vec<ProducerEntry> {
        let idle = ProducerEntry {
            producer_id,
            epoch: self.epoch,
            last_sequence: -1,
            last_offset: Offset::NONE,
            offset_delta: 0,
            timestamp: self.last_timestamp,
            coordinator_epoch: self.coordinator_epoch,
            current_txn_first_offset: self.transaction_start.unwrap_or(Offset::NONE),
            ..Default::default()
        };
        // Kafka skips expired entries, so none may be newer than the last.
        let entry = |&Remembered { last_sequence, last_offset, offset_delta, timestamp, .. }: &Remembered| {
            let timestamp = timestamp.min(self.last_timestamp);
            ProducerEntry { last_sequence, last_offset, offset_delta, timestamp, ..idle.clone() }
        };
        let mut entries: Vec<_> = self.batches.iter().map(entry).collect();
        match entries.last_mut() {
            Some(last) => last.timestamp = self.last_timestamp,
            None => entries.push(idle),
        }
        entries
    }
}

impl Producers {
    /// The most that [`Producers::encode`] gives.
    pub fn most_snapshot_bytes(&self) -> u64 {
        (self.states.len() * REMEMBERED_BATCHES * ENTRY_LEN) as u64
    }

    pub fn encode(&self) -> Bytes {
        let producer_entries = self.states.iter().flat_map(|(id, state)| state.entries(*id)).collect();
        let snapshot = ProducerSnapshot { producer_entries, ..Default::default() };
        let mut bytes = [&VERSION.to_be_bytes()[..], &snapshot.encode(VERSION)].concat();
        let crc = crc32c(&bytes[PREFIX_LEN..]);
        bytes[size_of_val(&VERSION)..PREFIX_LEN].copy_from_slice(&crc.to_be_bytes());
        bytes.into()
    }

    /// The state in a snapshot that was taken at `offset`, or `None` if it is damaged.
    pub fn decode(bytes: Bytes, offset: Offset) -> Option<Self> {
        let body = bytes.slice_ref(bytes.strip_prefix(&VERSION.to_be_bytes())?);
        let snapshot = ProducerSnapshot::decode(body, VERSION).ok()?;
        if snapshot.crc != crc32c(bytes.get(PREFIX_LEN..)?) {
            return None;
        }
        let mut producers = Self::default();
        for entry in snapshot.producer_entries {
            let ProducerEntry { last_sequence, last_offset, offset_delta, timestamp, .. } = entry;
            let batch = Remembered { last_sequence, last_offset, offset_delta, timestamp, is_late: false };
            let mut batches =
                producers.states.remove(&entry.producer_id).map(|state| state.batches).unwrap_or_default();
            batches.extend((last_offset.0 >= 0).then_some(batch));
            batches.drain(..batches.len().saturating_sub(REMEMBERED_BATCHES));
            let state = State {
                epoch: entry.epoch,
                coordinator_epoch: entry.coordinator_epoch,
                last_timestamp: timestamp,
                silent_since_ms: None,
                transaction_start: Some(entry.current_txn_first_offset).filter(|start| start.0 >= 0),
                batches,
                leader_epoch: None,
                inherited: Default::default(),
            };
            producers.open.extend(state.transaction_start);
            producers.states.insert(entry.producer_id, state);
            producers.settled_from = offset;
        }
        producers.mark_earlier_batches_late();
        Some(producers)
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::LeaderEpoch;
    use kraftd_wire::batch::{Batch, BatchBuilder, Producer, Rules, Scratch, validate};

    use super::*;
    use crate::TransactionCheck;

    fn batch(offset: i64, sequence: i32) -> Bytes {
        let mut batch = BatchBuilder::new(Offset(offset), LeaderEpoch(0))
            .producer(Producer { id: ProducerId(7), epoch: 0 }, sequence);
        batch.push(1000, None, None);
        batch.finish()
    }

    #[test]
    fn after_loading_a_snapshot_only_late_retries_know_every_batch_in_flight() {
        let mut producers = Producers::default();
        for sequence in 0..7 {
            producers.apply(*Batch::parse(&batch(sequence.into(), sequence)).unwrap(), None);
        }
        let loaded = Producers::decode(producers.encode(), Offset(7)).unwrap();
        for sequence in 2..7 {
            let retry = validate(batch(0, sequence), &Rules::default(), 1000, &mut Scratch::default()).unwrap();
            assert_eq!(loaded.admit(&retry, TransactionCheck::None, false).is_ok(), sequence == 6);
            let original = loaded.admit(&retry, TransactionCheck::None, true).unwrap();
            assert_eq!(original.map(|batch| batch.last_offset), Some(Offset(sequence.into())));
        }
    }
}
