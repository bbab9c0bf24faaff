//! A change of the ISR on its way to the controller, and what the answer says of its fate.

use std::time::Duration;

use kraftd_wire::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId};

/// After a refusal, so that a follower which the controller does not accept yet is not proposed in a tight loop.
pub(crate) const BACKOFF: Duration = Duration::from_millis(50);

/// An ISR to ask the controller for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposal {
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// The followers, each with the broker epoch in which it last fetched, if it has. The leader is implied.
    pub followers: Vec<(NodeId, BrokerEpoch)>,
}

/// What has become of a proposal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Applied {
        isr: Vec<NodeId>,
        partition_epoch: i32,
    },
    /// It is certain that nothing was applied.
    Refused,
    /// The controller knows something newer, perhaps this very change. The metadata log will bring it.
    Overtaken,
    /// No answer came, or one that does not tell.
    Unknown,
}

impl Fate {
    pub fn of_error(error: ErrorCode) -> Self {
        match error {
            ErrorCode::INELIGIBLE_REPLICA | ErrorCode::OPERATION_NOT_ATTEMPTED => Self::Refused,
            ErrorCode::FENCED_LEADER_EPOCH
            | ErrorCode::INVALID_UPDATE_VERSION
            | ErrorCode::INVALID_REQUEST
            | ErrorCode::NEW_LEADER_ELECTED
            | ErrorCode::UNKNOWN_TOPIC_ID
            | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Self::Overtaken,
            _ => Self::Unknown,
        }
    }

    /// How long to wait before the leaders hear of it, and so may propose again.
    pub fn pause(&self) -> Option<Duration> {
        (!matches!(self, Self::Applied { .. })).then_some(BACKOFF)
    }
}

/// What the sender of a proposal does after the controller's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    SendAgain,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_is_not_known_proves_nothing() {
        let errors = [ErrorCode::INELIGIBLE_REPLICA, ErrorCode::INVALID_UPDATE_VERSION, ErrorCode::STALE_BROKER_EPOCH];
        assert_eq!(errors.map(Fate::of_error), [Fate::Refused, Fate::Overtaken, Fate::Unknown]);
    }

    #[test]
    fn only_a_change_that_was_applied_is_followed_by_no_pause() {
        let fates = [Fate::Applied { isr: Vec::new(), partition_epoch: 1 }, Fate::Refused, Fate::Unknown];
        assert_eq!(fates.map(|fate| fate.pause()), [None, Some(BACKOFF), Some(BACKOFF)]);
    }
}
