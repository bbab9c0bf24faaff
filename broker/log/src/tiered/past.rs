//! What a log must know of the tiered records before its first segment.

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, Offset};

use crate::epochs::Epochs;
use crate::producers::Producers;

/// The epochs and the producers, as they were where a tiered segment ends.
pub struct TieredPast {
    pub(crate) log_start: Offset,
    pub(crate) epochs: Epochs,
    pub(crate) producers: Producers,
}

impl TieredPast {
    /// For the log's records from `log_start` up to `end`. `None` if the producer snapshot is damaged.
    ///
    /// The `checkpoint` has no checksum, so it counts only if it agrees with `last_epochs`, those of the last segment.
    pub fn decode(
        log_start: Offset,
        end: Offset,
        snapshot: Bytes,
        checkpoint: &[u8],
        last_epochs: &[(LeaderEpoch, Offset)],
    ) -> Option<Self> {
        // Apache Kafka stores an empty file for a segment that is older than its snapshots.
        let producers = if snapshot.is_empty() { Producers::default() } else { Producers::decode(snapshot, end)? };
        let last = Epochs::from_starts(last_epochs.iter().copied());
        let agrees = |whole: &Epochs| {
            let mut offsets = last.starts().iter().map(|&(_, start)| start).chain([end - 1]);
            offsets.all(|offset| offset < log_start || whole.at(offset) == last.at(offset))
        };
        let whole = Epochs::decode(checkpoint).filter(agrees);
        let epochs = whole.unwrap_or(last).within(Offset(0)..end);
        Some(Self { log_start: log_start.min(end), epochs, producers })
    }

    /// For a log that has nothing before `start`.
    pub(crate) fn none(start: Offset) -> Self {
        Self { log_start: start, epochs: Epochs::default(), producers: Producers::default() }
    }
}
