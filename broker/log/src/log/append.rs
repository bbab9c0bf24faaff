//! Appending as leader and as follower, and rolling to a new segment.

use kraftd_wire::batch::{self, Batch, Header, Marker, Producer, TimestampType, ValidBatch};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset};

use super::{Log, Tail};
use crate::epoch_marks::{EpochMark, EpochMarks};
use crate::error::{LogError, Result};
use crate::producers::{TransactionCheck, VerificationGuard};
use crate::segment::{MAX_SPAN, Segment};
use crate::walk::is_thinned;

const RECENT_BATCHES: usize = 256;
/// About a thousand producers.
const NEGLIGIBLE_SNAPSHOT_BYTES: u64 = 256 << 10;
/// A larger snapshot waits until so many times its size have been written since the last.
const LOG_TO_SNAPSHOT: u64 = 4;

/// Where a leader put a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub first_offset: Offset,
    pub last_offset: Offset,
    /// -1 unless the topic uses `LogAppendTime`. As in Kafka, a duplicate always gets its original's timestamp.
    pub log_append_time: i64,
    /// Whether the batch was there already, at these offsets.
    pub duplicate: bool,
}

impl Log {
    /// Call before asking the coordinator whether `producer`'s transaction includes this partition, and give the result
    /// to the append. `None` means that the transaction is already open here, so there is no need to ask.
    pub fn begin_verification(
        &mut self,
        producer: Producer,
        base_sequence: i32,
        epoch_bumps: bool,
        now_ms: i64,
    ) -> Result<Option<VerificationGuard>> {
        self.producers.begin_verification(producer, base_sequence, epoch_bumps, now_ms)
    }

    /// Gives `batch` the next offsets and `epoch`, and writes it.
    pub fn append_as_leader(
        &mut self,
        mut batch: ValidBatch,
        epoch: LeaderEpoch,
        transaction: TransactionCheck,
        now_ms: i64,
    ) -> Result<Appended> {
        self.folder.check_sound()?;
        self.check_fits(&batch)?;
        if let Some(original) = self.producers.admit(&batch, transaction, self.settings.late_retries)? {
            let (last_offset, log_append_time) = (original.last_offset, original.timestamp);
            let first_offset = last_offset - i64::from(original.offset_delta);
            return Ok(Appended { first_offset, last_offset, log_append_time, duplicate: true });
        }
        batch.assign(self.end, epoch);
        let header = batch.header();
        self.make_room(header, now_ms)?;
        self.write(header, &batch.parts())?;
        self.note(header, batch.marker(), now_ms);
        let stamped = header.timestamp_type() == TimestampType::LogAppendTime;
        Ok(Appended {
            first_offset: header.base_offset(),
            last_offset: header.last_offset(),
            log_append_time: if stamped { header.max_timestamp() } else { -1 },
            duplicate: false,
        })
    }

    fn check_fits(&self, batch: &ValidBatch) -> Result<()> {
        let (size, limit) = (batch.header().size(), self.settings.segment_bytes);
        if batch.is_from_client() && size > limit as usize {
            let message = format!("The record batch has {size} bytes, and the topic's segment.bytes is {limit}.");
            return Err(LogError::refused(ErrorCode::RECORD_LIST_TOO_LARGE, message));
        }
        if self.end.0 >= i64::MAX - MAX_SPAN {
            return Err(LogError::refused(
                ErrorCode::INVALID_RECORD,
                "The partition has run out of offsets.".to_owned(),
            ));
        }
        Ok(())
    }

    /// Writes the leader's batches as they are, and returns how many bytes that was. It stops at a partial batch, and at
    /// one from an epoch above `fetch_epoch`, which the leader may have read after losing that leadership (KAFKA-18723).
    pub fn append_as_follower(&mut self, records: &[u8], fetch_epoch: LeaderEpoch, now_ms: i64) -> Result<usize> {
        self.folder.check_sound()?;
        let batches = self.check_replicated(records, fetch_epoch)?;
        let Some((first, _)) = batches.first() else { return Ok(0) };
        if first.base_offset() < self.end {
            let start = self.start;
            self.truncate_fully(first.base_offset(), now_ms)?;
            // The log starts inside this batch, whether or not all of it can be written.
            let appended = self.write_replicated(records, &batches, now_ms);
            self.move_start(start.min(self.end));
            return appended;
        }
        self.write_replicated(records, &batches, now_ms)
    }

    fn check_replicated<'a>(&self, records: &'a [u8], epoch: LeaderEpoch) -> Result<Vec<(Batch<'a>, Option<Marker>)>> {
        let mut checked = Vec::new();
        let mut end = self.end;
        for batch in batch::batches(records) {
            let batch = batch?;
            if batch.leader_epoch() > epoch {
                break;
            }
            batch.verify()?;
            let (base, last) = (batch.base_offset(), batch.last_offset());
            let holds_log_start = end == self.start && last >= end;
            if base < end && !holds_log_start {
                let message = format!("The leader sent offsets {base} to {last}, and the log already ends at {end}.");
                return Err(LogError::refused(ErrorCode::INVALID_RECORD, message));
            }
            end = batch.next_offset();
            checked.push((batch, batch.marker()?));
        }
        Ok(checked)
    }

    /// Writes as many batches at a time as have one epoch and fit the active segment.
    fn write_replicated(
        &mut self,
        bytes: &[u8],
        mut rest: &[(Batch<'_>, Option<Marker>)],
        now_ms: i64,
    ) -> Result<usize> {
        self.note_compaction(rest);
        let mut written = 0;
        while let Some((first, _)) = rest.first() {
            self.make_room(**first, now_ms)?;
            let (mut count, mut len) = (1, first.size());
            while let Some((next, _)) = rest.get(count)
                && next.leader_epoch() == first.leader_epoch()
                && self.active().has_room(len, **next, &self.settings)
            {
                (count, len) = (count + 1, len + next.size());
            }
            self.write(**first, &[&bytes[written..written + len]])?;
            rest[..count].iter().for_each(|(batch, marker)| self.note(**batch, *marker, now_ms));
            (written, rest) = (written + len, &rest[count..]);
        }
        Ok(written)
    }

    /// Notes how far compaction has been in the leader's batches. It may have removed tombstones and markers there, whose
    /// records it had removed before, but this log may still hold those.
    fn note_compaction(&mut self, batches: &[(Batch<'_>, Option<Marker>)]) {
        let mut next = self.end;
        for (batch, _) in batches {
            if std::mem::replace(&mut next, batch.next_offset()) < batch.base_offset() || is_thinned(**batch) {
                self.sparse_to = next;
                self.is_stale |= self.end > self.start && self.settings.keeps_seals;
            }
        }
        if self.sparse_to > self.end {
            self.close_forgotten_transactions();
        }
    }

    fn make_room(&mut self, header: Header<'_>, now_ms: i64) -> Result<()> {
        if self.active().has_room(0, header, &self.settings) && !self.is_due_to_roll(header.max_timestamp(), now_ms) {
            return Ok(());
        }
        // Segments join without gaps wherever they can, which lets recovery notice a lost tail.
        let base = if header.last_offset() - self.end <= MAX_SPAN { self.end } else { header.base_offset() };
        let next = Segment::create(&self.folder, base, "", now_ms)?;
        self.active_mut().index_peak();
        let takes_snapshot = self.is_snapshot_due();
        self.start_segment(next, takes_snapshot, now_ms);
        Ok(())
    }

    /// Whether the next segment gets a producer snapshot. With very many producers and small segments, the snapshots would
    /// outweigh the records. Compaction waits for one, and Apache Kafka cannot tier a segment without.
    pub(super) fn is_snapshot_due(&self) -> bool {
        let snapshot_bytes = self.producers.most_snapshot_bytes();
        let is_needed = self.settings.rules.compacted || self.settings.tiering.is_some();
        is_needed
            || snapshot_bytes <= NEGLIGIBLE_SNAPSHOT_BYTES
            || self.snapshots.last().is_none_or(|last| self.bytes_from(last) >= snapshot_bytes * LOG_TO_SNAPSHOT)
    }

    fn is_due_to_roll(&self, timestamp: i64, now_ms: i64) -> bool {
        let age = match self.tail.first_timestamp {
            None => return false,
            Some(first @ 0..) => timestamp.saturating_sub(first),
            Some(_) => now_ms.saturating_sub(self.tail.began_ms),
        };
        let settings = &self.settings;
        let lag_limit = if settings.rules.compacted { settings.max_compaction_lag_ms } else { i64::MAX };
        let jitter = match settings.segment_jitter_ms.min(settings.segment_ms) {
            ..=0 => 0,
            most => i64::from(batch::crc32c(self.active().data.path.as_os_str().as_encoded_bytes())) % most,
        };
        age > settings.segment_ms.min(lag_limit).saturating_sub(jitter)
    }

    /// Starts a new active segment at `base`, which is above the base of the present one.
    pub(super) fn roll(&mut self, base: Offset, now_ms: i64) -> Result<()> {
        let next = Segment::create(&self.folder, base, "", now_ms)?;
        self.active_mut().index_peak();
        self.start_segment(next, true, now_ms);
        Ok(())
    }

    pub(super) fn start_segment(&mut self, segment: Segment, takes_snapshot: bool, now_ms: i64) {
        self.end = segment.base;
        self.tail = Tail::new(segment.base, now_ms);
        if takes_snapshot {
            self.snapshots.take(segment.base, &self.producers);
        }
        self.segments.push(segment);
        self.unflushed.wanted = true;
    }

    /// Writes batches of one epoch, of which `first` is the first.
    fn write(&mut self, first: Header<'_>, parts: &[&[u8]]) -> Result<()> {
        let written = self.mark_epoch(first).and_then(|()| {
            let active = self.segments.last_mut().expect("a log has a segment");
            if active.has_full_index_block() {
                active.write_indexes(&self.folder)?;
            }
            active.data.append(parts, active.size)
        });
        written.map_err(|error| if error.is_disk_failure() { self.folder.fail(error) } else { error })
    }

    /// Makes the marks speak for `next`, which is about to be written, and for the batch before it.
    fn mark_epoch(&mut self, next: Header<'_>) -> Result<()> {
        let epoch = next.leader_epoch();
        let is_marked = |marks: &EpochMarks| marks.last().is_some_and(|last| last.epoch == epoch);
        if is_marked(&self.epoch_marks) || !self.settings.keeps_seals || epoch.known().is_none() {
            return Ok(());
        }
        // Left by a write that failed.
        self.epoch_marks.remove(&self.folder, self.end..)?;
        if self.epoch_marks.last().is_none()
            && let Some((epoch, start)) = self.epochs.within(self.end - 1..self.end).first()
        {
            self.epoch_marks.add(&self.folder, EpochMark { start, epoch })?;
        }
        if is_marked(&self.epoch_marks) {
            return Ok(());
        }
        self.epoch_marks.add(&self.folder, EpochMark { start: self.end, epoch })
    }

    /// Takes in a batch that is now at the end of the active segment's file.
    pub(super) fn note(&mut self, header: Header<'_>, marker: Option<Marker>, now_ms: i64) {
        let active = self.segments.last_mut().expect("a log has a segment");
        let place = active.note(header, &self.settings);
        active.modified_ms = now_ms;
        if let Some(aborted) = self.producers.apply(header, marker) {
            active.aborted.push(aborted);
        }
        if self.epochs.record(header.leader_epoch(), header.base_offset()) == header.base_offset() {
            // The seals then say where the epoch begins, also once its mark is gone.
            self.unflushed.wanted |= self.settings.keeps_seals && header.leader_epoch() > LeaderEpoch(0);
        }
        self.tail.freshen(self.end, now_ms);
        self.end = header.next_offset();

        let tail = &mut self.tail;
        tail.first_timestamp.get_or_insert(header.max_timestamp());
        if tail.recent.len() == RECENT_BATCHES
            && let Some(oldest) = tail.recent.pop_front()
        {
            tail.recent_from = oldest.last_offset + 1;
        }
        tail.recent.push_back(place);
    }
}
