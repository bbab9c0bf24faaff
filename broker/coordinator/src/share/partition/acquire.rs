//! Choosing the records that a member gets, and then locking them or taking them back.

use std::ops::Range;
use std::sync::Arc;

use kraftd_wire::{Instant, Offset};

use super::{SharePartition, Slot, State};
use crate::share::settings::Rules;

/// How many records a member asks for.
#[derive(Debug, Clone, Copy)]
pub struct Wish {
    pub max_records: i64,
    /// Whether that limit holds exactly (KIP-1206). Otherwise a batch of the log is given out whole.
    pub is_exact: bool,
    /// The size of the ranges in which it would like to acknowledge them.
    pub batch_size: i64,
}

/// A batch of the log.
#[derive(Debug, Clone)]
pub struct LogBatch {
    pub offsets: Range<Offset>,
    /// Whether it has anything that this group may see.
    pub has_records: bool,
}

/// Consecutive records for one member.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Acquired {
    pub offsets: Range<Offset>,
    /// Counting this one.
    pub deliveries: i16,
}

/// How often a record has been delivered, if it may be again.
fn available(slot: Option<&Slot>) -> Option<i16> {
    slot.map_or(Some(0), |slot| (slot.state == State::Available).then_some(slot.deliveries))
}

/// The most of a run of `length` records to deliver together, if they have failed so often that one of them may be what
/// stops its consumers. The run is halved with each failure, and the last delivery is of one alone, so that such a
/// record takes no others with it.
fn caution(length: i64, deliveries: i16, limit: i16) -> Option<i64> {
    let threshold = (limit / 2 + limit % 2).max(2);
    let halvings = u32::try_from(deliveries - threshold).ok()? + 1;
    Some(if deliveries >= limit - 1 { 1 } else { length.checked_shr(halvings).unwrap_or(0).max(1) })
}

impl SharePartition {
    /// The offsets to read in order to find `max_records` that are available. `None` while too many are in flight.
    pub fn wanted(&self, max_records: i64, rules: &Rules) -> Option<Range<Offset>> {
        let mut wanted: Option<Range<Offset>> = None;
        let mut missing = max_records;
        for (offsets, slot) in self.slots.pieces(self.start..self.window_end(rules)) {
            if available(slot).is_some() && missing > 0 {
                let count = missing.min(offsets.end - offsets.start);
                missing -= count;
                wanted = Some(wanted.map_or(offsets.start, |wanted| wanted.start)..offsets.start + count);
            }
        }
        wanted
    }

    /// Reserves what is available in `batches`, which a read of the log from `from` has found. Offsets that they show
    /// to have no record are finished on the way. Call [`Self::deliver`] once the present revision is saved, or else
    /// [`Self::take_back`].
    pub fn reserve(
        &mut self,
        from: Offset,
        batches: impl IntoIterator<Item = LogBatch>,
        wish: Wish,
        rules: &Rules,
    ) -> Vec<Acquired> {
        let mut acquired = Vec::new();
        let mut room = wish.max_records;
        let mut next = from;
        for LogBatch { offsets, has_records } in batches {
            self.pass_over(next..if has_records { offsets.start } else { offsets.end });
            next = offsets.end;
            if room <= 0 {
                break;
            }
            if has_records {
                room = self.take(offsets, room, wish, rules, &mut acquired);
            }
        }
        for Acquired { offsets, deliveries } in &acquired {
            self.slots.set(offsets.clone(), Slot { state: State::Reserved, deliveries: deliveries - 1 });
            self.verify();
        }
        acquired
    }

    /// Locks reserved records for `member`, which counts as a delivery.
    pub fn deliver(&mut self, member: &Arc<str>, acquired: &[Acquired], rules: &Rules, now: Instant) {
        let state = State::Locked { member: member.clone(), until: now + rules.lock_duration };
        for Acquired { offsets, deliveries } in acquired {
            self.end_reservation(offsets, &Slot { state: state.clone(), deliveries: *deliveries });
        }
    }

    /// Makes reserved records available again. No delivery is counted.
    pub fn take_back(&mut self, acquired: &[Acquired]) {
        for Acquired { offsets, deliveries } in acquired {
            self.end_reservation(offsets, &Slot { state: State::Available, deliveries: deliveries - 1 });
        }
    }

    /// Retention may have taken some of them meanwhile.
    fn end_reservation(&mut self, offsets: &Range<Offset>, next: &Slot) {
        self.slots.update(offsets.clone(), |slot| slot.filter(|it| it.state == State::Reserved).map(|_| next.clone()));
    }

    /// Adds what is available of one batch to `acquired`, and gives how many records may follow.
    fn take(
        &self,
        batch: Range<Offset>,
        mut room: i64,
        wish: Wish,
        rules: &Rules,
        acquired: &mut Vec<Acquired>,
    ) -> i64 {
        let window_end = self.window_end(rules);
        for (mut offsets, slot) in self.slots.pieces(batch.start.max(self.start)..batch.end) {
            let Some(deliveries) = available(slot) else { continue };
            if offsets.start >= window_end || (wish.is_exact && room <= 0) {
                return 0;
            }
            if wish.is_exact {
                offsets.end = offsets.end.min(offsets.start + room).min(window_end);
            }
            let run = self.slots.pieces(offsets.start..window_end).next().map_or(1, |(run, _)| run.end - run.start);
            if let Some(most) = caution(run, deliveries, rules.delivery_limit) {
                if acquired.is_empty() {
                    offsets.end = offsets.end.min(offsets.start + most);
                    acquired.push(Acquired { offsets, deliveries: deliveries.saturating_add(1) });
                }
                return 0;
            }
            room -= offsets.end - offsets.start;
            let deliveries = deliveries.saturating_add(1);
            match acquired.last_mut() {
                Some(last)
                    if (last.offsets.end, last.deliveries) == (offsets.start, deliveries)
                        && (wish.is_exact || last.offsets.end - last.offsets.start < wish.batch_size) =>
                {
                    last.offsets.end = offsets.end;
                }
                _ => acquired.push(Acquired { offsets, deliveries }),
            }
        }
        room
    }

    /// Finishes offsets that have nothing to deliver.
    fn pass_over(&mut self, offsets: Range<Offset>) {
        let pieces = self.slots.pieces(offsets.start.max(self.start)..offsets.end);
        let empty = Vec::from_iter(pieces.filter_map(|(offsets, slot)| Some((offsets, available(slot)?))));
        for (offsets, deliveries) in empty {
            self.store(offsets, Slot { state: State::Archived, deliveries });
            self.advance_start();
        }
    }

    /// What has been in flight may always be delivered again, also after the limit was lowered.
    fn window_end(&self, rules: &Rules) -> Offset {
        self.end().max(self.start + rules.max_locks)
    }
}
