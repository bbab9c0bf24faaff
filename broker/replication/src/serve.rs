//! The answering side of a fetch: who may read, where a reader's log parts from this one, and who should serve it.

use kraftd_wire::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset};

use crate::facts::{Brokers, EpochEnd, History};
use crate::leader::Leader;
use crate::progress::Fetch;
use crate::replica::Replica;

/// What a reader asks of one partition, and says of its own log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Wanted {
    pub current_epoch: LeaderEpoch,
    pub offset: Offset,
    /// The epoch of its record before `offset`.
    pub last_epoch: LeaderEpoch,
    pub log_start: Offset,
    /// What a follower knows to be committed, if it says.
    pub high_watermark: Option<Offset>,
    pub max_bytes: usize,
}

impl Wanted {
    /// Where the reader's last epoch ends in `log`, if it names one.
    pub fn epoch_end(&self, log: &impl History) -> Result<Option<EpochEnd>, ErrorCode> {
        if self.last_epoch.known().is_none() {
            return Ok(None);
        }
        let known = log.end_of_epoch(self.last_epoch).filter(|_| self.offset >= log.start());
        known.map(Some).ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)
    }

    /// Where the reader must cut its log, if it has records beyond `own`, which is [`Wanted::epoch_end`].
    ///
    /// For a follower, `vouched` is how far this log can prove those records in spite of its own gaps.
    pub fn divergence(&self, own: EpochEnd, vouched: Option<Offset>) -> Option<EpochEnd> {
        // What the follower knows to be committed needs no proof, and may hold a tombstone that is gone here.
        let proved = vouched.map(|vouched| vouched.max(self.high_watermark.unwrap_or(vouched)));
        let end = proved.filter(|&proved| proved < own.end && proved < self.offset).unwrap_or(own.end);
        (own.epoch < self.last_epoch || end < self.offset).then_some(EpochEnd { end, ..own })
    }
}

/// What a leader makes of a fetch whose log does not part from its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Credit {
    /// It counts, and no throttle holds it back.
    InSync,
    /// It counts, and may earn the follower its place in the ISR.
    CatchingUp,
    /// Its records end where this log starts, so they cannot be compared, and may never have been committed. The follower
    /// drops them once it hears of that start, and must not be elected before.
    Unproven,
}

impl Replica {
    /// Whether it serves the follower `id`, which fetches in `broker_epoch` and takes the leader epoch to be `claimed`.
    pub fn admit_follower(
        &self,
        id: NodeId,
        broker_epoch: BrokerEpoch,
        claimed: LeaderEpoch,
        brokers: &impl Brokers,
    ) -> Result<(), ErrorCode> {
        self.check_epoch(claimed)?;
        if self.leader()?.follower(id).is_none() {
            // With the right epoch, it knows of a reassignment that this leader has yet to hear of.
            let is_ahead = claimed != LeaderEpoch::NONE;
            return Err(if is_ahead { ErrorCode::UNKNOWN_LEADER_EPOCH } else { ErrorCode::NOT_LEADER_OR_FOLLOWER });
        }
        let has_restarted =
            broker_epoch != BrokerEpoch::NONE && brokers.epoch(id).is_some_and(|latest| latest > broker_epoch);
        if has_restarted { Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) } else { Ok(()) }
    }

    /// Whether it serves any other reader.
    pub fn admit_reader(&self, claimed: LeaderEpoch, leader_only: bool) -> Result<(), ErrorCode> {
        self.check_epoch(claimed)?;
        if leader_only { self.leader().map(drop) } else { Ok(()) }
    }

    /// Whether the previous leader may have shown a higher high watermark. A consumer must never see it go back (KIP-207).
    pub fn may_trail_predecessor(&self, high_watermark: Offset) -> bool {
        self.leader().is_ok_and(|leader| leader.epoch_start() > high_watermark)
    }
}

impl Leader {
    pub fn credit(&self, follower: NodeId, wanted: &Wanted, log_start: Offset) -> Credit {
        let has_records = wanted.log_start < wanted.offset && wanted.last_epoch.known().is_some();
        if self.is_in_sync(follower) {
            Credit::InSync
        } else if has_records && wanted.offset == log_start {
            Credit::Unproven
        } else {
            Credit::CatchingUp
        }
    }

    /// The follower in a consumer's rack that has the most, unless the leader is in that rack itself (KIP-392).
    pub fn nearer_replica(&self, rack: &str, offset: Offset, brokers: &impl Brokers) -> Option<NodeId> {
        let has_offset = |fetch: &Fetch| (fetch.log_start..=fetch.log_end).contains(&offset);
        let candidates = self.followers().iter().filter_map(|follower| follower.last_fetch).filter(has_offset);
        let near = candidates.filter(|it| self.is_in_sync(it.follower) && brokers.serves_in(it.follower, rack));
        let best = near.max_by_key(|fetch| fetch.log_end)?;
        (!brokers.serves_in(self.id(), rack)).then_some(best.follower)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;
    use crate::replica::tests::replica;

    const LOG: Log = Log { start: 10, high_watermark: 70, end: 80, epochs: &[(1, 0), (3, 50), (5, 70)] };

    fn wanted(last_epoch: i32, offset: i64) -> Wanted {
        Wanted { last_epoch: LeaderEpoch(last_epoch), offset: Offset(offset), ..Wanted::default() }
    }

    fn divergence(wanted: Wanted, vouched: Option<i64>) -> Result<Option<EpochEnd>, ErrorCode> {
        Ok(wanted.epoch_end(&LOG)?.and_then(|own| wanted.divergence(own, vouched.map(Offset))))
    }

    #[test]
    fn a_reader_diverges_if_it_has_more_of_an_epoch_or_one_that_this_log_never_had() {
        assert_eq!(divergence(wanted(1, 50), None), Ok(None));
        assert_eq!(divergence(wanted(1, 51), None), Ok(Some(epoch_end(1, 50))));
        assert_eq!(divergence(wanted(2, 40), None), Ok(Some(epoch_end(1, 50))));
        assert_eq!(divergence(wanted(-1, 99), None), Ok(None));
    }

    #[test]
    fn a_reader_below_the_start_or_in_a_later_epoch_is_out_of_range() {
        for wanted in [wanted(1, 9), wanted(6, 75)] {
            assert_eq!(divergence(wanted, None), Err(ErrorCode::OFFSET_OUT_OF_RANGE));
        }
    }

    #[test]
    fn a_follower_keeps_what_gaps_hide_only_as_far_as_it_is_committed() {
        let told = |offset| Wanted { high_watermark: Some(Offset(offset)), ..wanted(1, 48) };
        assert_eq!(divergence(wanted(1, 48), Some(30)), Ok(Some(epoch_end(1, 30))));
        assert_eq!(divergence(told(40), Some(30)), Ok(Some(epoch_end(1, 40))));
        assert_eq!(divergence(told(48), Some(30)), Ok(None));
    }

    #[test]
    fn only_an_assigned_follower_in_its_latest_registration_is_served() {
        let admit = |id, broker_epoch, claimed| {
            replica(1, &[1, 2]).admit_follower(NodeId(id), BrokerEpoch(broker_epoch), LeaderEpoch(claimed), &HEALTHY)
        };
        assert_eq!([admit(3, 7, 5), admit(3, -1, 5), admit(3, i64::MAX, 5)], [Ok(()); 3]);
        assert_eq!([admit(3, 6, 5), admit(4, 7, -1)], [Err(ErrorCode::NOT_LEADER_OR_FOLLOWER); 2]);
        assert_eq!(admit(4, 7, 5), Err(ErrorCode::UNKNOWN_LEADER_EPOCH));
    }

    #[test]
    fn a_follower_serves_only_readers_that_allow_it() {
        let admit = |leader_only| replica(2, &[1, 2]).admit_reader(LeaderEpoch(5), leader_only);
        assert_eq!([false, true].map(admit), [Ok(()), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)]);
    }

    #[test]
    fn a_new_leader_may_trail_until_the_start_of_its_epoch_is_committed() {
        let trails = |leader, high_watermark| replica(leader, &[1, 2]).may_trail_predecessor(Offset(high_watermark));
        assert_eq!([trails(1, 9), trails(1, 10), trails(2, 9)], [true, false, false]);
    }

    #[test]
    fn records_that_end_where_the_log_starts_earn_nothing() {
        let credit = |id, wanted| leader(&[1, 2]).credit(NodeId(id), &wanted, Offset(10));
        assert_eq!(credit(3, wanted(1, 10)), Credit::Unproven);
        assert_eq!(credit(3, Wanted { log_start: Offset(10), ..wanted(1, 10) }), Credit::CatchingUp);
        assert_eq!(credit(3, wanted(1, 11)), Credit::CatchingUp);
        assert_eq!(credit(2, wanted(1, 10)), Credit::InSync);
    }

    #[test]
    fn a_consumer_is_sent_to_the_fullest_live_replica_in_its_rack() {
        let mut leader = leader(&[1, 2, 3]);
        leader.on_fetch(from(2, 15), log(10, 20), &HEALTHY, at(1));
        leader.on_fetch(from(3, 18), log(10, 20), &HEALTHY, at(1));
        let nearer = |rack, offset, fenced| leader.nearer_replica(rack, Offset(offset), &Cluster { fenced });
        assert_eq!([nearer("b", 12, 0), nearer("b", 12, 3)], [Some(NodeId(3)), Some(NodeId(2))]);
        assert_eq!([nearer("b", 19, 0), nearer("a", 12, 0)], [None; 2]);
    }
}
