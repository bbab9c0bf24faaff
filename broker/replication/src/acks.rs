//! Which writes a leader takes, and when it acknowledges them.

use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset};

use crate::leader::Leader;
use crate::marks::Marks;
use crate::replica::Replica;

/// When an append is acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    /// Once this broker has it.
    Local,
    /// Once the ISR has it. Below the minimum ISR it is refused.
    All,
    /// Once it is committed, however long the ISR stays below its minimum.
    Committed,
}

impl Leader {
    /// Whether it takes an append, which may be meant for one `epoch` alone.
    pub fn admit_append(&self, acks: Acks, epoch: Option<LeaderEpoch>) -> Result<(), ErrorCode> {
        if epoch.is_some_and(|expected| expected != self.epoch()) {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        if acks == Acks::All && self.is_under_min_isr() {
            return Err(ErrorCode::NOT_ENOUGH_REPLICAS);
        }
        Ok(())
    }
}

/// What an acknowledgement waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Until {
    /// All below `end` is where `acks` asks for it, and if `flushed` also on this broker's disk.
    Safe { end: Offset, acks: Acks, flushed: bool },
    /// Every live replica has deleted all below this offset.
    Deleted(Offset),
}

impl Until {
    /// The answer, once it is due.
    pub fn outcome(self, log: Marks, replica: &Replica, is_live: impl Fn(NodeId) -> bool) -> Option<ErrorCode> {
        match (self, replica.leader()) {
            // A follower's log was cut, so no flush would end the wait, which holds up its fetcher.
            (Self::Safe { end, .. }, _) if log.end < end => Some(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            (Self::Safe { end, flushed: true, .. }, _) if log.flushed < end => None,
            (Self::Safe { acks: Acks::Local, .. }, _) => Some(ErrorCode::NONE),
            (_, Err(not_leader)) => Some(not_leader),
            (Self::Safe { end, .. }, _) if log.high_watermark < end => None,
            (Self::Safe { acks: Acks::All, .. }, Ok(leader)) if leader.is_under_min_isr() => {
                Some(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)
            }
            (Self::Safe { .. }, _) => Some(ErrorCode::NONE),
            (Self::Deleted(offset), Ok(leader)) => {
                (leader.low_watermark(log.start, is_live) >= offset).then_some(ErrorCode::NONE)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;
    use crate::progress::Fetch;
    use crate::replica::tests::replica;

    const DONE: Option<ErrorCode> = Some(ErrorCode::NONE);
    const DEPOSED: Option<ErrorCode> = Some(ErrorCode::NOT_LEADER_OR_FOLLOWER);

    fn marks(flushed: i64, high_watermark: i64, end: i64) -> Marks {
        Marks { flushed: Offset(flushed), high_watermark: Offset(high_watermark), end: Offset(end), ..Marks::default() }
    }

    /// Of a write that ends at 20, for `Local`, `All` and `Committed`.
    fn outcomes(replica: &Replica, log: Marks, flushed: bool) -> [Option<ErrorCode>; 3] {
        let outcome = |acks| Until::Safe { end: Offset(20), acks, flushed }.outcome(log, replica, |_| true);
        [Acks::Local, Acks::All, Acks::Committed].map(outcome)
    }

    #[test]
    fn a_replicated_write_waits_for_the_high_watermark() {
        let leader = replica(1, &[1, 2]);
        assert_eq!(outcomes(&leader, marks(0, 19, 20), false), [DONE, None, None]);
        assert_eq!(outcomes(&leader, marks(0, 20, 20), false), [DONE; 3]);
    }

    #[test]
    fn a_synced_write_waits_for_its_flush_unless_it_was_cut() {
        let leader = replica(1, &[1, 2]);
        assert_eq!(outcomes(&leader, marks(19, 20, 20), true), [None; 3]);
        assert_eq!(outcomes(&leader, marks(20, 20, 20), true), [DONE; 3]);
        assert_eq!(outcomes(&replica(2, &[1, 2]), marks(10, 10, 19), true), [DEPOSED; 3]);
    }

    #[test]
    fn a_follower_acknowledges_nothing_as_replicated() {
        assert_eq!(outcomes(&replica(2, &[1, 2]), marks(20, 20, 20), false), [DONE, DEPOSED, DEPOSED]);
    }

    #[test]
    fn below_the_minimum_isr_only_acks_all_is_refused() {
        let too_few = Some(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND);
        assert_eq!(outcomes(&replica(1, &[1]), marks(0, 20, 20), false), [DONE, too_few, DONE]);
        let admitted =
            [Acks::Local, Acks::All, Acks::Committed].map(|acks| leader(&[1]).admit_append(acks, None).err());
        assert_eq!(admitted, [None, Some(ErrorCode::NOT_ENOUGH_REPLICAS), None]);
    }

    #[test]
    fn an_append_for_an_earlier_epoch_is_refused() {
        let admit = |epoch| leader(&[1, 2]).admit_append(Acks::Committed, Some(LeaderEpoch(epoch))).err();
        assert_eq!([4, 5].map(admit), [DEPOSED, None]);
    }

    #[test]
    fn a_deletion_waits_for_every_live_replica_even_outside_the_isr() {
        let mut replica = replica(1, &[1, 2]);
        let fetch = Fetch { log_start: Offset(8), ..from(2, 20) };
        replica.leader_mut().unwrap().on_fetch(fetch, log(20, 20), &HEALTHY, at(1));
        let own = Marks { start: Offset(9), ..marks(0, 20, 20) };
        let outcome = |offset, dead| Until::Deleted(Offset(offset)).outcome(own, &replica, |id| id.0 != dead);
        assert_eq!([outcome(8, 0), outcome(8, 3), outcome(9, 3)], [None, DONE, None]);
    }
}
