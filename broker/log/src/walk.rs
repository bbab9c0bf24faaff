//! Walking through a segment's batches while checking the fields that no checksum covers: base offsets and leader epochs.

use std::sync::Arc;

use kraftd_wire::batch::{Batch, Header, crc32c};
use kraftd_wire::{LeaderEpoch, Offset};

use crate::cursor::Cursor;
use crate::epochs::Epochs;
use crate::error::{LogError, Result};
use crate::index::{Entries, OffsetEntry};
use crate::storage::LazyFile;

/// Which gaps between batches are rightful.
pub(crate) enum Gaps {
    /// Compaction has never been here.
    None,
    /// Those after which the offsets go on in order. A changed base offset passes only if it stays within a gap.
    InOrder,
    /// Those before a batch that the offset index names, in a segment that has this base. The entries must all be right.
    Indexed(Offset, Entries<OffsetEntry>),
}

/// A sum over where a segment's gaps are, and what follows each. It is zero without gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GapSum(pub u32);

impl GapSum {
    pub const NO_GAPS: Self = Self(0);

    pub fn add(&mut self, position: u64, base: Offset) {
        let fields = [u64::from(self.0), position, base.0 as u64].map(u64::to_be_bytes);
        self.0 = crc32c(fields.as_flattened()).max(1);
    }
}

/// Whether compaction has taken records out of the batch.
pub(crate) fn is_thinned(header: Header<'_>) -> bool {
    header.record_count() <= header.last_offset_delta()
}

pub(crate) struct Walk {
    pub cursor: Cursor,
    file: Arc<LazyFile>,
    /// The offset after the last batch, unless the walk has begun in the middle and has yet to see one.
    pub next: Option<Offset>,
    /// No batch reaches this offset.
    end: Offset,
    gaps: Gaps,
    epochs: Epochs,
    pub gap_sum: GapSum,
    /// Whether the current batch has passed, and if so whether the index names it.
    passed: Option<bool>,
}

impl Walk {
    pub fn new(cursor: Cursor, next: Option<Offset>, end: Offset, gaps: Gaps, epochs: Epochs) -> Self {
        let file = cursor.file().clone();
        Self { cursor, file, next, end, gaps, epochs, gap_sum: GapSum::NO_GAPS, passed: None }
    }

    pub fn position(&self) -> u64 {
        self.cursor.position()
    }

    /// The current batch's header if the batch is where it should be, or `None` at the end.
    pub fn header(&mut self) -> Result<Option<Header<'_>>> {
        self.check()?;
        self.cursor.header()
    }

    /// The same for the whole batch, with its checksum verified.
    pub fn batch(&mut self) -> Result<Option<Batch<'_>>> {
        self.check()?;
        self.cursor.batch()
    }

    /// Whether a wrong last offset in the current batch could pass for a rightful gap after it.
    pub fn may_hide_records(&self) -> bool {
        !matches!(self.gaps, Gaps::None) && self.passed != Some(true)
    }

    pub fn advance(&mut self) -> Result<()> {
        let position = self.position();
        if let Some((base, next)) = self.cursor.header()?.map(|it| (it.base_offset(), it.next_offset())) {
            if self.next.is_some_and(|expected| base > expected) {
                self.gap_sum.add(position, base);
            }
            self.next = Some(next);
        }
        self.passed = None;
        self.cursor.advance()
    }

    /// Moves from damage to the next sound batch, and gives its base offset; or else to the end.
    pub fn skip_damage(&mut self) -> Result<Option<Offset>> {
        let from = self.next.unwrap_or_default();
        self.passed = None;
        while let Some(base) = self.cursor.skip_damage(from..=self.end - 1)? {
            let next = self.cursor.header()?.map_or(base, |header| header.next_offset());
            if next <= self.end && self.cursor.successor()?.is_none_or(|(following, _)| following >= next) {
                self.next = Some(base);
                match self.check() {
                    Err(LogError::Corrupt { .. }) => {}
                    checked => return checked.map(|()| Some(base)),
                }
            }
        }
        Ok(None)
    }

    fn check(&mut self) -> Result<()> {
        if self.passed.is_some() {
            return Ok(());
        }
        let Some(header) = self.cursor.header()? else { return Ok(()) };
        let base = header.base_offset();
        let next = header.next_offset();
        let epoch = header.leader_epoch();
        self.check_epoch(base, epoch)?;
        if next > self.end || self.next.is_some_and(|expected| base < expected) {
            return Err(self.fault("the batch's offsets are out of order"));
        }
        let is_indexed = self.check_entry(next - 1)?;
        let expected = self.next.unwrap_or(base);
        let is_rightful = match self.gaps {
            Gaps::None => base == expected,
            Gaps::Indexed(..) => base == expected || is_indexed,
            Gaps::InOrder if self.next == Some(base) => true,
            Gaps::InOrder => self.cursor.successor()?.is_none_or(|(following, _)| following >= next),
        };
        if !is_rightful {
            return Err(self.fault(format!("the batch says that it starts at offset {base}, and not at {expected}")));
        }
        self.passed = Some(is_indexed);
        Ok(())
    }

    fn check_epoch(&self, base: Offset, found: LeaderEpoch) -> Result<()> {
        match self.epochs.at(base) {
            Some(expected) if expected != found && found != LeaderEpoch::NONE => {
                Err(self.fault(format!("the batch has leader epoch {found}, and offset {base} lies in {expected}")))
            }
            None if self.epochs.first().is_some_and(|(first, _)| found > first) => {
                Err(self.fault(format!("the batch has leader epoch {found}, and later ones have a lower one")))
            }
            _ => Ok(()),
        }
    }

    /// Returns whether the index names the current batch, which ends at `last`.
    fn check_entry(&mut self, last: Offset) -> Result<bool> {
        let position = self.position();
        let Gaps::Indexed(segment_base, entries) = &mut self.gaps else { return Ok(false) };
        let Some(entry) = entries.next_if(|entry| u64::from(entry.position) <= position)? else { return Ok(false) };
        let agrees = u64::from(entry.position) == position && i64::from(entry.offset) == last - *segment_base;
        if agrees { Ok(true) } else { Err(self.fault("the batch's offsets are not those in the index")) }
    }

    pub fn fault(&self, cause: impl ToString) -> LogError {
        self.file.corrupt(self.position(), cause)
    }
}
