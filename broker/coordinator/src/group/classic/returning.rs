//! A static member that returns under a new id (KIP-345).

use kraftd_protocol::JoinGroupResponse;
use kraftd_wire::ErrorCode;

use crate::group::step::{Step, Waiter};
use crate::runtime::Round;

use super::{ClassicGroup, Member, Seat, State, Timeout};

/// From this version a static leader that returns can be told not to assign (KIP-814).
const SKIP_ASSIGNMENT_VERSION: i16 = 9;

/// A return that waits for its record to be committed.
pub(super) struct Return {
    round: Round,
    /// Of the JoinGroup request.
    version: i16,
    generation: i32,
    old_id: String,
    old_seat: Seat,
    old_leader: String,
}

impl ClassicGroup {
    /// A stable group hands the member its old assignment without a rebalance, once the new id is committed.
    pub(super) fn replace(
        &mut self,
        old_id: &str,
        new_id: String,
        seat: Seat,
        version: i16,
        mut waiter: Waiter<JoinGroupResponse>,
        step: &mut Step,
    ) {
        let old_leader = self.leader.clone().unwrap_or_default();
        let Some(old_seat) = self.reseat(old_id, &new_id, seat, step) else { return };
        let can_stay = self.state == State::Stable && self.vote() == self.protocol;
        let record = can_stay.then(|| self.record(step.group_id)).filter(|record| step.cluster.fits(record.size()));
        let Some(record) = record else {
            self.hold_join(&new_id, waiter);
            return self.rebalance(step, "a static member returned");
        };
        waiter.mark_timed();
        self.hold_join(&new_id, waiter);
        let round = self.store(record, Timeout::Return(new_id.clone()), step);
        let generation = self.generation;
        let old_id = old_id.to_owned();
        self.returns.insert(new_id, Return { round, version, generation, old_id, old_seat, old_leader });
    }

    /// Fences the member `from`, whose seat it gives, and passes its assignment and its lead on to `to`.
    fn reseat(&mut self, from: &str, to: &str, seat: Seat, step: &Step) -> Option<Seat> {
        let is_leader = self.leader.as_deref() == Some(from);
        let Member { seat: old_seat, .. } = self.remove(from, ErrorCode::FENCED_INSTANCE_ID)?;
        self.insert(to.to_owned(), Seat { assignment: old_seat.assignment.clone(), ..seat }.into());
        if is_leader {
            self.leader = Some(to.to_owned());
        }
        self.renew_session(to, step);
        Some(old_seat)
    }

    pub(super) fn confirm_returns(&mut self, step: &Step) {
        let committed: Vec<_> = self.returns.extract_if(.., |_, it| step.log.is_committed(it.round)).collect();
        for (member_id, Return { version, old_leader, .. }) in committed {
            self.timers.set(Timeout::Return(member_id.clone()), None);
            let Some(waiter) = self.take_joining(&member_id) else { continue };
            self.renew_session(&member_id, step);
            let response = self.join_response(&member_id);
            waiter.answer(if version >= SKIP_ASSIGNMENT_VERSION {
                JoinGroupResponse { skip_assignment: response.leader == member_id, ..response }
            } else {
                // An older client assigns whenever it finds itself the leader, so it must not.
                JoinGroupResponse { leader: old_leader, members: Vec::new(), ..response }
            });
        }
    }

    /// Gives the instance back to its old id.
    pub(super) fn revoke_return(&mut self, new_id: &str, step: &Step) {
        let Some(Return { generation, old_id, mut old_seat, old_leader, .. }) = self.returns.remove(new_id) else {
            return;
        };
        tracing::warn!(group = step.group_id, member = new_id, "a static member's new id was not committed in time");
        if let Some(waiter) = self.take_joining(new_id) {
            waiter.answer(JoinGroupResponse {
                error_code: ErrorCode::COORDINATOR_NOT_AVAILABLE,
                leader: old_leader,
                ..self.join_response("")
            });
        }
        // Since then the group may have come to rely on a protocol that only the new instance has.
        if (generation != self.generation || self.offers.shared_with(&old_seat.protocols).is_none())
            && let Some(member) = self.members.get(new_id)
        {
            old_seat.protocols = member.seat.protocols.clone();
        }
        self.reseat(new_id, &old_id, old_seat, step);
    }
}
