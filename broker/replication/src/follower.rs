//! Where a follower cuts its log when it disagrees with its leader's.

use kraftd_wire::{LeaderEpoch, Offset};

/// Where to truncate when the leader says that `epoch` ends at `leader_end` in its log (KIP-101, KIP-279).
///
/// `own` is this log's latest epoch that is not above that one, with its end. If it is lower, the follower never
/// knew the leader's epoch: it drops what came after its own, and the next fetch asks again.
pub fn truncation_point(
    (epoch, leader_end): (LeaderEpoch, Offset),
    own: Option<(LeaderEpoch, Offset)>,
    log_end: Offset,
) -> Offset {
    let agreed = match own {
        Some((own_epoch, own_end)) if own_epoch == epoch => own_end.min(leader_end),
        Some((_, own_end)) => own_end,
        None => leader_end,
    };
    agreed.min(log_end)
}

/// What a follower does when its log ends outside the leader's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutOfRange {
    /// It is ahead, after an unclean election.
    TruncateTo(Offset),
    /// The leader has deleted what it needs next.
    StartOverAt(Offset),
    /// The leader's log has moved since it refused.
    FetchAgain,
}

pub fn recover_out_of_range(log_end: Offset, leader_start: Offset, leader_end: Offset) -> OutOfRange {
    if leader_end < log_end {
        OutOfRange::TruncateTo(leader_end)
    } else if leader_start > log_end {
        OutOfRange::StartOverAt(leader_start)
    } else {
        OutOfRange::FetchAgain
    }
}
