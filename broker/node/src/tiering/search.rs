//! Looking offsets up by time among a replica's tiered records.

use std::cmp::Reverse;
use std::ops::Range;

use kraftd_log::Found;
use kraftd_remote::metadata::Stretch;
use kraftd_wire::{ErrorCode, Offset};

use super::parts::Parts;
use super::read::{note, stretch_at, unless_expired};
use crate::remote::Halt;
use crate::replicas::{Partition, Target};

/// The answer for the whole log, of which `tiered` is in the store and the rest has given `local`.
pub(super) async fn search(
    parts: &Parts,
    partition: &Partition,
    tiered: Range<Offset>,
    target: Target,
    local: Option<Found>,
) -> Result<Option<Found>, ErrorCode> {
    let search = Search { parts, partition };
    let _turn = parts.reading.enter().await;
    let found = match target {
        Target::Time(timestamp) => search.first_reaching(tiered, timestamp).await.map(|found| found.or(local)),
        _ => search.latest(tiered, local).await,
    };
    found.or(Err(ErrorCode::KAFKA_STORAGE_ERROR))
}

struct Search<'a> {
    parts: &'a Parts,
    partition: &'a Partition,
}

impl Search<'_> {
    async fn first_reaching(&self, mut offsets: Range<Offset>, timestamp: i64) -> Result<Option<Found>, Halt> {
        while let Some(stretch) = self.next_stretch(&mut offsets).await? {
            if let Some(found) = self.within(&stretch, timestamp).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The first record that has the largest timestamp.
    async fn latest(&self, mut offsets: Range<Offset>, mut best: Option<Found>) -> Result<Option<Found>, Halt> {
        let mut stretches = Vec::new();
        while let Some(stretch) = self.next_stretch(&mut offsets).await? {
            stretches.push(stretch);
        }
        stretches.sort_by_key(|stretch| Reverse(stretch.segment.max_timestamp_ms));
        for stretch in stretches {
            let floor =
                best.map_or(0, |best| best.timestamp.saturating_add(i64::from(best.offset < stretch.offsets.start)));
            let found = self.latest_within(&stretch, floor).await?;
            best = found.or(best);
        }
        Ok(best)
    }

    /// Of those from the time `floor` on. The record that gave the copy its time may lie outside the stretch.
    async fn latest_within(&self, stretch: &Stretch, mut floor: i64) -> Result<Option<Found>, Halt> {
        let mut ceiling = stretch.segment.max_timestamp_ms;
        let mut probe = ceiling;
        let mut best = None;
        while floor <= ceiling {
            match self.within(stretch, probe).await? {
                Some(found) if found.timestamp >= ceiling => return Ok(Some(found)),
                Some(found) => floor = best.insert(found).timestamp + 1,
                None => ceiling = probe - 1,
            }
            probe = floor.midpoint(ceiling);
        }
        Ok(best)
    }

    async fn next_stretch(&self, offsets: &mut Range<Offset>) -> Result<Option<Stretch>, Halt> {
        if offsets.is_empty() {
            return Ok(None);
        }
        let stretch = stretch_at(self.parts, self.partition, offsets.start).await;
        let stretch = self.noted(offsets.start, stretch)?.ok_or(Halt::Quietly)?;
        offsets.start = stretch.offsets.end;
        Ok(Some(stretch))
    }

    async fn within(&self, stretch: &Stretch, timestamp: i64) -> Result<Option<Found>, Halt> {
        if stretch.segment.max_timestamp_ms < timestamp {
            return Ok(None);
        }
        let owned = stretch.clone();
        let found = self.parts.remote.store.read(|reader| async move { reader.search(&owned, timestamp).await }).await;
        self.noted(stretch.offsets.start, unless_expired(self.parts, stretch, found).await)
    }

    fn noted<T>(&self, offset: Offset, outcome: Result<T, Halt>) -> Result<T, Halt> {
        if outcome.is_err() {
            note(self.parts, self.partition, offset, &outcome);
        }
        outcome
    }
}
