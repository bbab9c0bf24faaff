//! What the members of a share group were given and told, for one partition.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kraftd_wire::{LeaderEpoch, NodeId, Offset};

use super::{Checked, Invariant};
use crate::plan::{SHARE_DELIVERY_LIMIT, SHARE_LOCK_DURATION};

/// When a fetch was sent, and what was known then.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Asked {
    pub at: Duration,
    /// The broker, and the epoch in which it held itself to be the leader.
    pub term: (NodeId, Option<LeaderEpoch>),
    /// All below this was finished.
    pub start: Offset,
}

/// A lock that its member has not given up.
struct Hold {
    member: usize,
    asked: Asked,
    count: i16,
}

#[derive(Default)]
pub struct Shares {
    /// The highest start offset that was reported.
    pub start: Offset,
    holds: BTreeMap<Offset, Hold>,
    /// By member: a record that another was given under its lock, unless its session has ended unnoticed.
    suspicions: BTreeMap<usize, String>,
    /// When each record's acceptance was first confirmed.
    accepted: BTreeMap<Offset, Duration>,
    /// The records that a member has tried to accept or reject.
    settled: BTreeSet<Offset>,
    /// The highest delivery count that a member has seen.
    counts: BTreeMap<Offset, i16>,
    /// How many fetches that got no answer may have delivered each record.
    unseen: BTreeMap<Offset, i16>,
}

impl Shares {
    /// Takes a delivery. `is_same_term` says whether the broker still leads as it did when it was asked.
    pub fn see(
        &mut self,
        member: usize,
        offset: Offset,
        count: i16,
        asked: Asked,
        is_same_term: bool,
        now: Duration,
    ) -> Checked {
        if let Some(at) = self.accepted.get(&offset).filter(|at| **at < asked.at) {
            let detail = format!("offset {offset} was accepted at {at:?}, and given to a fetch of {:?}", asked.at);
            return Err((Invariant::AcceptedIsNeverDeliveredAgain, detail));
        }
        let highest = self.counts.entry(offset).or_default();
        *highest = count.max(*highest);
        if let Some(hold) = self.holds.insert(offset, Hold { member, asked, count })
            && is_same_term
            && hold.asked.term == asked.term
            && hold.count <= count
            && now < hold.asked.at + SHARE_LOCK_DURATION
        {
            let detail = format!("member {member} was given offset {offset} while member {} held it", hold.member);
            self.suspicions.insert(hold.member, detail);
        }
        Ok(())
    }

    /// Takes an answer that shows the member's session to have lasted until the request was sent. `suspicion` is what
    /// [`Self::give_up_locks`] gave then.
    pub fn confirm_session(suspicion: Option<String>) -> Checked {
        suspicion.map_or(Ok(()), |detail| Err((Invariant::OneLockARecord, detail)))
    }

    /// For a member that is about to send its next request.
    pub fn give_up_locks(&mut self, member: usize) -> Option<String> {
        self.holds.retain(|_, hold| hold.member != member);
        self.suspicions.remove(&member)
    }

    pub fn settle(&mut self, offset: Offset) {
        self.settled.insert(offset);
    }

    pub fn accept(&mut self, offset: Offset, now: Duration) {
        self.accepted.entry(offset).or_insert(now);
    }

    /// Takes a fetch that got no answer, while the log ended below `end`.
    pub fn lose_fetch(&mut self, asked: Asked, end: Offset) {
        (asked.start.0..end.0).for_each(|offset| *self.unseen.entry(Offset(offset)).or_default() += 1);
    }

    /// Takes the offsets of all records, when the run is over.
    pub fn see_all(&self, offsets: impl Iterator<Item = Offset>) -> Checked {
        for offset in offsets.filter(|offset| *offset < self.start && !self.settled.contains(offset)) {
            let [seen, unseen] = [&self.counts, &self.unseen].map(|counts| counts.get(&offset).copied().unwrap_or(0));
            if seen + unseen < SHARE_DELIVERY_LIMIT {
                let detail = format!("offset {offset} was given up after {seen} deliveries and {unseen} lost fetches");
                return Err((Invariant::NoRecordDroppedEarly, detail));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: Offset = Offset(0);

    fn deliver(shares: &mut Shares, member: usize, count: i16, at: Duration) -> Result<(), Invariant> {
        let asked = Asked { at, term: (NodeId(0), Some(LeaderEpoch(0))), start: Offset(0) };
        shares.see(member, RECORD, count, asked, true, at).map_err(|(broken, _)| broken)
    }

    #[test]
    fn each_anomaly_breaks_its_invariant() {
        let shares = &mut Shares { start: Offset(1), ..Shares::default() };
        deliver(shares, 0, 1, Duration::ZERO).unwrap();
        deliver(shares, 1, 2, SHARE_LOCK_DURATION).unwrap();
        assert_eq!(Shares::confirm_session(shares.give_up_locks(0)), Ok(()), "its lock had run out");
        assert_eq!(shares.see_all([RECORD].into_iter()).unwrap_err().0, Invariant::NoRecordDroppedEarly);

        deliver(shares, 0, SHARE_DELIVERY_LIMIT, SHARE_LOCK_DURATION).unwrap();
        assert_eq!(Shares::confirm_session(shares.give_up_locks(1)).unwrap_err().0, Invariant::OneLockARecord);
        assert_eq!(shares.see_all([RECORD].into_iter()), Ok(()));

        shares.accept(RECORD, SHARE_LOCK_DURATION);
        assert_eq!(deliver(shares, 1, 1, SHARE_LOCK_DURATION * 2), Err(Invariant::AcceptedIsNeverDeliveredAgain));
    }
}
