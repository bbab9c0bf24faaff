//! Working out the producers' state and the aborted transactions anew, around segments that are rebuilt. What was worked
//! out over damaged or stale records can be wrong long after them.

use bytes::Bytes;
use kraftd_wire::Offset;
use kraftd_wire::batch::{Header, Marker};

use super::Original;
use crate::error::{LogError, Result};
use crate::folder::Rewriting;
use crate::index::AbortedTransaction;
use crate::producers::Producers;
use crate::segment::Segment;

/// What a later segment should have.
pub(crate) struct Corrected {
    pub base: Offset,
    /// The producer snapshot at its base.
    pub snapshot: Bytes,
    pub aborted: Vec<AbortedTransaction>,
}

pub(crate) struct Replay {
    pub producers: Producers,
    /// The first offset that is rebuilt.
    from: Offset,
    high_watermark: Offset,
    pub corrected: Vec<Corrected>,
    /// The base of the first segment that has not been read, or `None` if the log's own state is right from some point on.
    pub unread: Option<Offset>,
}

impl Replay {
    /// The state at the base of the segment at the place `at`.
    pub(super) fn up_to(rewriting: &Rewriting, original: &Original, at: usize) -> Result<Self> {
        let Original { segments, snapshots, high_watermark, .. } = original;
        let from = segments[at].base;
        let place = |offset| segments[..=at].binary_search_by_key(&offset, |segment| segment.base).ok();
        let snapshot = snapshots.latest(&rewriting.folder, |offset| place(offset).is_some())?;
        let first = snapshot.as_ref().and_then(|(offset, _)| place(*offset)).unwrap_or(0);
        let producers = snapshot.map(|(_, producers)| producers).unwrap_or_default();
        let mut replay = Self { producers, from, high_watermark: *high_watermark, corrected: Vec::new(), unread: None };
        for segment in &segments[first..at] {
            rewriting.check()?;
            replay.read(segment)?;
        }
        Ok(replay)
    }

    pub fn apply(&mut self, header: Header<'_>, marker: Option<Marker>) -> Option<AbortedTransaction> {
        let aborted = self.producers.apply(header, marker);
        self.producers.replicated_to(self.high_watermark);
        aborted
    }

    /// Goes on through the closed segments from the place `first`, until the log's own snapshot agrees.
    pub(super) fn catch_up(&mut self, rewriting: &Rewriting, original: &Original, first: usize) -> Result<()> {
        let Original { segments, snapshots, settings, now_ms, .. } = original;
        for (at, segment) in segments.iter().enumerate().skip(first) {
            rewriting.check()?;
            self.producers.expire(settings.producer_id_expiration_ms, *now_ms);
            let own = snapshots.latest(&rewriting.folder, |offset| offset == segment.base)?;
            // Damage further on has a rebuild of its own, which starts from the snapshot that this one leaves.
            if own.is_some_and(|(_, own)| self.agrees_with(&own)) {
                return Ok(());
            }
            if segment.damage.is_some() {
                let snapshot = self.producers.encode();
                self.corrected.push(Corrected { base: segment.base, snapshot, aborted: Vec::new() });
                return Ok(());
            }
            if at + 1 == segments.len() {
                self.unread = Some(segment.base);
                return Ok(());
            }
            self.correct(segment)?;
        }
        Ok(())
    }

    fn agrees_with(&self, own: &Producers) -> bool {
        let open = |producers: &Producers| {
            Vec::from_iter(producers.active().filter_map(|it| Some((it.producer.id, it.transaction_start?))))
        };
        let own_ends = std::collections::BTreeMap::from_iter(own.active().map(|it| (it.producer, it.last_offset)));
        let mut rebuilt = self.producers.active().filter(|it| it.last_offset >= Some(self.from));
        open(&self.producers) == open(own) && rebuilt.all(|it| own_ends.get(&it.producer) == Some(&it.last_offset))
    }

    /// Reads the next segment, and notes what it should have.
    pub fn correct(&mut self, segment: &Segment) -> Result<(), LogError> {
        let snapshot = self.producers.encode();
        let aborted = self.read(segment)?;
        self.corrected.push(Corrected { base: segment.base, snapshot, aborted });
        Ok(())
    }

    fn read(&mut self, segment: &Segment) -> Result<Vec<AbortedTransaction>> {
        let mut aborted = Vec::new();
        let mut cursor = segment.scan();
        while let Some(batch) = cursor.batch()? {
            aborted.extend(self.apply(*batch, batch.marker()?));
            cursor.advance()?;
        }
        Ok(aborted)
    }
}
