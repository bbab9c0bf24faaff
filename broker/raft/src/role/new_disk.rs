//! A voter of a static quorum on a disk with no history. It may be a founder, or its last disk may have had records
//! and votes that others count on. So it helps found a quorum, and takes part in no other election until it has caught up.

use kraftd_wire::{LeaderEpoch, Offset};
use tracing::warn;

use crate::Raft;
use crate::error::Result;
use crate::store::{Debt, LogEnd};

impl Raft {
    /// Called before anything is written to a new disk.
    pub(crate) fn note_if_disk_is_new(&mut self) -> Result<()> {
        let is_new = self.state.epoch == LeaderEpoch(0) && self.end_offset() == Offset(0);
        if is_new && self.config.may_vote && self.is_voter() && self.kraft_version() == 0 && self.can_be_outvoted() {
            self.store.owe(Debt::Unknown)?;
        }
        Ok(())
    }

    /// Where a majority takes every voter, each of the others has all that was committed.
    fn can_be_outvoted(&self) -> bool {
        self.voters().majority() < self.voters().len()
    }

    /// Whether this voter must stay out of the election of a log that ends at `candidate`, be that its own.
    pub(crate) fn must_abstain(&self, candidate: LogEnd) -> bool {
        let is_founding = candidate.offset == Offset(0) && !self.has_seen_a_log;
        self.store.debt() == Some(Debt::Unknown) && self.can_be_outvoted() && !is_founding
    }

    /// A candidate with records shows that the quorum was founded. Two new disks must not found it again beside it.
    pub(crate) fn note_candidate(&mut self, theirs: LogEnd) {
        if theirs.offset > Offset(0) && !std::mem::replace(&mut self.has_seen_a_log, true) && self.must_abstain(theirs)
        {
            warn!(
                "This voter's disk is new and the quorum is not, so it votes only once it has caught up with a leader. \
                 Start the other voters. If most have lost their disks, run `kraftd storage recover-quorum` on a survivor"
            );
        }
    }

    /// Whoever votes for an empty log is a founder, and owes nothing. A stored vote may be older than the debt.
    pub(crate) fn note_vote_for(&mut self, theirs: LogEnd) -> Result<()> {
        let is_founder = theirs.offset == Offset(0) && self.store.debt() == Some(Debt::Unknown);
        if is_founder { self.store.clear_debt() } else { Ok(()) }
    }

    /// Ends the debt once the durable log has all that this voter may have acknowledged.
    pub(crate) fn settle_debt(&mut self) -> Result<()> {
        let is_paid = match self.store.debt() {
            None => false,
            Some(Debt::To(lost)) => self.store.end() >= lost,
            Some(Debt::Unknown) => {
                let has_caught_up =
                    self.quorum_high_watermark.is_some_and(|it| it > Offset(0) && it <= self.end_offset());
                has_caught_up || self.leading().is_some()
            }
        };
        if is_paid { self.store.clear_debt() } else { Ok(()) }
    }
}
