//! The ways in which a lock ends: an acknowledgement, its timeout, and the end of its member's session.

use std::ops::Range;
use std::sync::Arc;

use kraftd_wire::{ApiError, ErrorCode, Instant, Offset};

use super::{Cause, SharePartition, Slot, State};
use crate::share::acknowledgement::{AckType, Acknowledgement};
use crate::share::settings::Rules;

fn size(offsets: &Range<Offset>) -> u64 {
    (offsets.end - offsets.start).unsigned_abs()
}

impl SharePartition {
    /// Takes all of a member's acknowledgements, or none. Offsets below the start are finished already, and pass.
    pub fn acknowledge(
        &mut self,
        member: &Arc<str>,
        acknowledgements: &[Acknowledgement],
        rules: &Rules,
        now: Instant,
    ) -> Result<(), ApiError> {
        let mut changes = Vec::new();
        for Acknowledgement { offsets, kind } in acknowledgements.iter().filter(|it| it.offsets.end > self.start) {
            if self.slots.end().is_some_and(|end| offsets.end > end) {
                let message = format!("Offset {} has not been delivered.", offsets.end - 1);
                return Err(ErrorCode::INVALID_REQUEST.with(message));
            }
            if *kind == AckType::Renew && !rules.may_renew {
                return Err(
                    ErrorCode::INVALID_RECORD_STATE.with("The group's share.renew.acknowledge.enable is false.")
                );
            }
            for (piece, slot) in self.slots.pieces(offsets.start.max(self.start)..offsets.end) {
                match slot {
                    Some(Slot { state: State::Locked { member: holder, .. }, deliveries }) if holder == member => {
                        changes.push((piece, *kind, *deliveries));
                    }
                    Some(Slot { state: State::Archived, .. }) if *kind == AckType::Gap => {}
                    _ => {
                        return Err(ErrorCode::INVALID_RECORD_STATE.with(format!(
                            "The member holds no lock on offset {}. It may have run out, or ended with a change of \
                             leader.",
                            piece.start
                        )));
                    }
                }
            }
        }
        for (offsets, kind, deliveries) in changes {
            self.tally.acknowledged[kind as usize] += size(&offsets);
            match kind {
                AckType::Gap => self.store(offsets, Slot { state: State::Archived, deliveries }),
                AckType::Accept => self.store(offsets, Slot { state: State::Acknowledged, deliveries }),
                AckType::Release => self.release(offsets, deliveries, rules),
                AckType::Reject => self.give_up(offsets, deliveries, Cause::Rejected, rules),
                AckType::Renew => {
                    let state = State::Locked { member: member.clone(), until: now + rules.lock_duration };
                    self.slots.set(offsets, Slot { state, deliveries });
                }
            }
        }
        self.advance_start();
        Ok(())
    }

    /// When the next lock runs out.
    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = self.slots.iter().filter_map(|(_, slot)| match slot.state {
            State::Locked { until, .. } => Some(until),
            _ => None,
        });
        deadlines.min()
    }

    pub fn expire(&mut self, rules: &Rules, now: Instant) {
        self.tally.timed_out += self.release_if(rules, |_, until| until <= now);
    }

    /// For a member whose session has ended.
    pub fn release_all_of(&mut self, member: &str, rules: &Rules) {
        self.release_if(rules, |holder, _| holder == member);
    }

    /// Gives how many records that was.
    fn release_if(&mut self, rules: &Rules, ends: impl Fn(&str, Instant) -> bool) -> u64 {
        let ended = self.slots.iter().filter_map(|(offsets, slot)| match &slot.state {
            State::Locked { member, until } if ends(member, *until) => Some((offsets, slot.deliveries)),
            _ => None,
        });
        let mut count = 0;
        for (offsets, deliveries) in Vec::from_iter(ended) {
            count += size(&offsets);
            self.release(offsets, deliveries, rules);
        }
        self.advance_start();
        count
    }

    fn release(&mut self, offsets: Range<Offset>, deliveries: i16, rules: &Rules) {
        if deliveries < rules.delivery_limit {
            self.store(offsets, Slot { state: State::Available, deliveries });
        } else {
            self.tally.exhausted += size(&offsets);
            self.give_up(offsets, deliveries, Cause::DeliveryLimit, rules);
        }
    }

    fn give_up(&mut self, offsets: Range<Offset>, deliveries: i16, cause: Cause, rules: &Rules) {
        let archiving = State::Archiving { cause, revision: self.revision + 1 };
        let state = if rules.has_dead_letters { archiving } else { State::Archived };
        self.store(offsets, Slot { state, deliveries });
    }
}
