//! The `.snapshot` file, which holds the producers' state at one offset, with only the last batch of each.

use bytes::Bytes;
use kraftd_protocol::Message;
use kraftd_protocol::producer_snapshot::{ProducerEntry, ProducerSnapshot};
use kraftd_wire::Offset;
use kraftd_wire::batch::crc32c;

use super::{Producers, Remembered, State};

const VERSION: i16 = 1;
/// The version and the checksum.
const PREFIX_LEN: usize = 6;

impl Producers {
    pub fn encode(&self) -> Bytes {
        let entry = |(&producer_id, state): (&i64, &State)| ProducerEntry {
            producer_id,
            epoch: state.epoch,
            last_sequence: state.last_sequence(),
            last_offset: state.batches.back().map_or(Offset::NONE, |batch| batch.last_offset),
            offset_delta: state.batches.back().map_or(0, |batch| batch.offset_delta),
            timestamp: state.last_timestamp,
            coordinator_epoch: state.coordinator_epoch,
            current_txn_first_offset: state.transaction_start.unwrap_or(Offset::NONE),
            ..Default::default()
        };
        let snapshot =
            ProducerSnapshot { producer_entries: self.states.iter().map(entry).collect(), ..Default::default() };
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
            let batch = Remembered { last_sequence, last_offset, offset_delta, timestamp };
            let state = State {
                epoch: entry.epoch,
                coordinator_epoch: entry.coordinator_epoch,
                last_timestamp: timestamp,
                transaction_start: Some(entry.current_txn_first_offset).filter(|start| start.0 >= 0),
                batches: (last_offset.0 >= 0).then_some(batch).into_iter().collect(),
            };
            producers.open.extend(state.transaction_start);
            producers.states.insert(entry.producer_id, state);
            producers.settled_from = offset;
        }
        Some(producers)
    }
}
