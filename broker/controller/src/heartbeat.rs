//! Heartbeats: fencing, unfencing and controlled shutdown.

use kraftd_metadata::Broker;
use kraftd_protocol::{BrokerHeartbeatRequest, BrokerHeartbeatResponse, BrokerRegistrationChangeRecord};
use kraftd_wire::{ApiError, NodeId, Offset};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::election::Departure;

impl ControllerRequest for BrokerHeartbeatRequest {
    const ATOMIC: bool = false;

    fn refuse(&self, _: i16, error: &ApiError) -> BrokerHeartbeatResponse {
        BrokerHeartbeatResponse { error_code: error.code, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, call: Call) -> Result<BrokerHeartbeatResponse, ApiError> {
        let id = self.broker_id;
        let applied = self.current_metadata_offset;
        let broker = draft.broker_at(id, self.broker_epoch)?.clone();
        let sessions = &mut draft.soft.sessions;
        let is_fresh = sessions.follows_fencing(id, applied, call.quorum.log_end_offset() - 1);
        if is_fresh || !sessions.is_presumed_dead(id) {
            sessions.renew(id, applied, call.now);
        }
        // First, so that unfencing elects no replica in a failed directory.
        draft.note_offline_dirs(&broker, &self.offline_log_dirs);
        draft.note_cordoned_dirs(&broker, self.cordoned_log_dirs.as_deref());

        let is_caught_up = applied >= broker.epoch().registration_offset();
        let should_shut_down = self.want_shut_down
            && (broker.is_fenced() || self.want_fence || draft.hand_over(&broker, call.quorum.log_end_offset()));
        if should_shut_down {
            draft.fence(id, "it is shutting down");
        } else if self.want_fence {
            draft.fence(id, "it asked for that");
        } else if broker.is_fenced() && is_caught_up && is_fresh {
            tracing::info!(broker = %id, "Unfenced a broker");
            draft.push(BrokerRegistrationChangeRecord { fenced: -1, ..no_change(&broker) });
            draft.elect_for_offline_partitions();
        }
        let is_fenced = draft.image().broker(id).is_none_or(Broker::is_fenced);
        Ok(BrokerHeartbeatResponse { is_caught_up, is_fenced, should_shut_down, ..Default::default() })
    }
}

impl Draft<'_> {
    /// The registration changes last, so a controller that takes over midway still has a broker to fence.
    pub(crate) fn fence(&mut self, id: NodeId, reason: &str) {
        let Some(change) = self.image().broker(id).filter(|broker| !broker.is_fenced()).map(no_change) else { return };
        tracing::info!(broker = %id, "Fenced a broker, because {reason}");
        self.soft.sessions.note_fencing(id);
        self.depart(Departure { broker: id, log_intact: true }, |_| true);
        self.push(BrokerRegistrationChangeRecord { fenced: 1, ..change });
    }

    /// Moves leadership away from `broker`. Whether it may stop: every active broker has then applied the moves.
    fn hand_over(&mut self, broker: &Broker, log_end: Offset) -> bool {
        let id = broker.id();
        if let Some(handover) = self.soft.sessions.get(id).and_then(|session| session.handover) {
            let applied =
                |other: &Broker| self.soft.sessions.get(other.id()).map_or(Offset::NONE, |session| session.applied);
            return self.image().brokers().filter(|other| other.is_active()).all(|other| applied(other) >= handover);
        }
        if !broker.in_controlled_shutdown() {
            if self.image().topics().all(|topic| topic.partitions().all(|(_, partition)| partition.leader != id)) {
                return true;
            }
            tracing::info!(broker = %id, "Began a controlled shutdown");
            self.push(BrokerRegistrationChangeRecord { in_controlled_shutdown: 1, ..no_change(broker) });
        }
        self.depart(Departure { broker: id, log_intact: true }, |_| true);
        let last_record = log_end + self.record_count() - 1;
        self.soft.sessions.note_handover(id, last_record);
        false
    }
}

/// A change of `broker`'s registration with nothing filled in.
pub(crate) fn no_change(broker: &Broker) -> BrokerRegistrationChangeRecord {
    BrokerRegistrationChangeRecord { broker_id: broker.id(), broker_epoch: broker.epoch(), ..Default::default() }
}
