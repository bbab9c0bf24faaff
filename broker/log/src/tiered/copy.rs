//! Reading a closed segment for tiered storage, away from its log's lock. Damage is never copied.

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, Offset};

use crate::epochs::Epochs;
use crate::error::Result;
use crate::index::{Entries, Entry};
use crate::producers::Producers;
use crate::segment::Segment;
use crate::walk::{Gaps, Walk};

/// A piece ends with the first batch that takes it past this size.
const PIECE_BYTES: usize = 1 << 20;

/// One segment, with all that is stored beside it.
pub struct SegmentCopy {
    pub base: Offset,
    /// The base of the next segment.
    pub end: Offset,
    pub size: u64,
    /// The time by which retention judges it.
    pub max_timestamp_ms: i64,
    /// Where each of its epochs starts. The first does so at `base`.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
    /// The `leader-epoch-checkpoint` of the log up to `end`.
    pub checkpoint: Bytes,
    /// The producer snapshot at `end`.
    pub snapshot: Bytes,
    segment: Segment,
    sparse_to: Offset,
    walk: Walk,
}

impl SegmentCopy {
    pub(crate) fn new(
        segment: &Segment,
        end: Offset,
        sparse_to: Offset,
        history: &Epochs,
        producers: &Producers,
    ) -> Result<Self> {
        let mut epochs = history.within(segment.base..end).starts().to_vec();
        match epochs.first_mut() {
            Some((_, start)) => *start = segment.base,
            // Apache Kafka cannot read the record of a segment without an epoch.
            None => epochs.push((LeaderEpoch(0), segment.base)),
        }
        let gaps = if segment.is_dense(sparse_to) { Gaps::None } else { Gaps::InOrder };
        Ok(Self {
            base: segment.base,
            end,
            size: segment.size,
            max_timestamp_ms: segment.age_basis_ms()?,
            epochs,
            checkpoint: history.encode().into(),
            snapshot: producers.encode(),
            segment: segment.clone(),
            sparse_to,
            walk: segment.walk(end, gaps, history),
        })
    }

    /// The offset index and the time index. It reads from the disk.
    pub fn indexes(&self) -> Result<[Bytes; 2]> {
        let (offsets, times) = self.segment.entries();
        Ok([encode(offsets)?, encode(times)?])
    }

    /// The index of aborted transactions, if there are any. It reads from the disk.
    pub fn aborted(&self) -> Result<Option<Bytes>> {
        let mut bytes = Vec::new();
        for entry in self.segment.aborted.entries_from(Offset::NONE) {
            entry?.encode(&mut bytes);
        }
        Ok((!bytes.is_empty()).then(|| bytes.into()))
    }

    /// The next whole and checked batches, or `None` after the last. It reads from the disk.
    pub fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let mut piece = Vec::with_capacity((self.size - self.walk.position()).min(2 * PIECE_BYTES as u64) as usize);
        while piece.len() < PIECE_BYTES {
            let Some(batch) = self.walk.batch()? else {
                self.segment.check_end(self.walk.next.unwrap_or(self.base)..self.end, self.sparse_to)?;
                break;
            };
            piece.extend_from_slice(batch.bytes());
            self.walk.advance()?;
        }
        Ok((!piece.is_empty()).then(|| piece.into()))
    }
}

fn encode<E: Entry>(mut entries: Entries<E>) -> Result<Bytes> {
    let mut bytes = Vec::new();
    while let Some(entry) = entries.next_if(|_| true)? {
        entry.encode(&mut bytes);
    }
    Ok(bytes.into())
}
