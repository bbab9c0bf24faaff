//! ShareGroupHeartbeat: the one request with which a member joins, learns its partitions, stays and leaves.

use kraftd_config::{broker, group};
use kraftd_metadata::Topic;
use kraftd_protocol::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kraftd_protocol::{ShareGroupHeartbeatRequest as Request, ShareGroupHeartbeatResponse as Response};
use kraftd_wire::{ApiError, ErrorCode};

use super::{Initialization, Profile, Progress, ShareGroup, assignor, records};
use crate::group::assignor::{Partitions, by_topic};
use crate::group::consumer::hash;
use crate::group::step::{Caller, Step, size_limit};
use crate::group::tally::Topics;

pub(super) const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;

/// The checks that any broker can make, be it the coordinator or not.
pub fn validate_share_heartbeat(request: &Request) -> Result<(), ApiError> {
    let is_blank = |text: &str| text.trim().is_empty();
    let has_topics = request.subscribed_topic_names.as_ref().is_some_and(|names| !names.is_empty());
    let faults = [
        (is_blank(&request.member_id), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.rack_id.as_deref().is_some_and(is_blank), "The rack id is empty. Send null for none."),
        (request.member_epoch == JOIN_EPOCH && !has_topics, "A join must name a topic."),
        (request.member_epoch < LEAVE_EPOCH, "The member epoch is below -1."),
    ];
    match faults.into_iter().find(|(is_found, _)| *is_found) {
        Some((_, fault)) => Err(ErrorCode::INVALID_REQUEST.with(fault)),
        None => Ok(()),
    }
}

impl ShareGroup {
    /// Also gives the state that the share coordinator should be asked to create.
    pub(super) fn heartbeat(
        &mut self,
        request: &Request,
        caller: &Caller,
        step: &mut Step,
    ) -> Result<(Response, Option<Initialization>), ApiError> {
        let member_id = &request.member_id;
        self.admit(request, step)?;
        let mut response = Response { member_id: Some(member_id.clone()), ..Default::default() };
        if request.member_epoch == LEAVE_EPOCH {
            self.remove(member_id, step);
            return Ok((Response { member_epoch: LEAVE_EPOCH, ..response }, None));
        }
        if self.set_profile(request, caller, step) {
            self.raise_epoch(step);
        }
        let initialization = self.follow_topics(step);
        let (progress, has_changed) = self.advance(member_id, step);
        response.member_epoch = progress.epoch;
        response.heartbeat_interval_ms = step.group_config().get(group::SHARE_HEARTBEAT_INTERVAL_MS);
        // A member that has lost track sends its subscription. One with an old epoch has missed an answer.
        if has_changed || request.subscribed_topic_names.is_some() || request.member_epoch != progress.epoch {
            let topics = by_topic(&progress.assigned);
            let topics =
                topics.map(|(topic_id, partitions)| TopicPartitions { topic_id, partitions, ..Default::default() });
            response.assignment = Some(Assignment { topic_partitions: topics.collect(), ..Default::default() });
        }
        self.renew_session(member_id.clone(), step);
        Ok((response, initialization))
    }

    fn admit(&self, request: &Request, step: &Step) -> Result<(), ApiError> {
        let limit = size_limit(step.cluster.config.get(broker::GROUP_SHARE_MAX_SIZE));
        let epoch = request.member_epoch;
        match self.members.get(&request.member_id).map(|member| &member.progress) {
            None if epoch != JOIN_EPOCH => {
                Err(ErrorCode::UNKNOWN_MEMBER_ID.with(format!("The group has no member {}.", request.member_id)))
            }
            None if self.members.len() >= limit => {
                let message = format!("The group is full: group.share.max.size is {limit}.");
                Err(ErrorCode::GROUP_MAX_SIZE_REACHED.with(message))
            }
            Some(known) if ![JOIN_EPOCH, LEAVE_EPOCH, known.epoch, known.previous_epoch].contains(&epoch) => {
                let message = format!("The member's epoch is {}, not {epoch}. Join again.", known.epoch);
                Err(ErrorCode::FENCED_MEMBER_EPOCH.with(message))
            }
            _ => Ok(()),
        }
    }

    /// Adds a member, or changes what it has said of itself. Returns whether its subscription is another now.
    fn set_profile(&mut self, request: &Request, caller: &Caller, step: &mut Step) -> bool {
        let old = &mut self.members.entry(request.member_id.clone()).or_default().profile;
        let names = request.subscribed_topic_names.as_ref();
        let mut profile = Profile {
            rack_id: request.rack_id.clone().or_else(|| old.rack_id.clone()),
            client_id: caller.client_id.clone(),
            client_host: caller.client_host.clone(),
            topics: names.map_or_else(|| old.topics.clone(), |names| Topics::new(names.iter().cloned().collect())),
        };
        let has_resubscribed = profile.topics != old.topics;
        if profile != *old {
            step.write(records::profile(step.group_id, &request.member_id, &profile));
            self.subscriptions.add(&mut profile.topics);
            self.subscriptions.remove(&old.topics);
            *old = profile;
        }
        has_resubscribed
    }

    /// Brings the epoch and the targets up to date with the subscribed topics and their state.
    fn follow_topics(&mut self, step: &mut Step) -> Option<Initialization> {
        let cluster = step.cluster;
        if self.settled_at == Some(cluster.topics_version) {
            return None;
        }
        let topics = self.subscribed(&cluster.image);
        let has_unassigned = self.assignment_epoch >= self.epoch && self.leaves_out_any_of(&topics);
        if has_unassigned || hash(topics.iter().copied()) != self.metadata_hash {
            self.raise_epoch(step);
        }
        self.refresh_targets(step);
        let are_all_ready = topics.iter().all(|topic| self.ledger.ready(topic).count() == topic.partition_count());
        self.settled_at = (are_all_ready && self.assignment_epoch >= self.epoch).then_some(cluster.topics_version);
        self.ledger.initialize_missing(&topics, self.epoch, step)
    }

    /// Whether a partition that has its state is in no member's target.
    fn leaves_out_any_of(&self, topics: &[&Topic]) -> bool {
        let targeted = Partitions::from_iter(self.members.values().flat_map(|member| &member.target).copied());
        topics.iter().any(|topic| self.ledger.ready(topic).any(|index| !targeted.contains(&(topic.id, index))))
    }

    /// Computes the targets for the group's epoch, at most once in `share.assignment.interval.ms` (KIP-1263).
    fn refresh_targets(&mut self, step: &mut Step) {
        let interval_ms = step.group_config().get(group::SHARE_ASSIGNMENT_INTERVAL_MS);
        let elapsed_ms = step.now.unix_ms.saturating_sub(self.assignment_time_ms);
        let is_too_soon = self.assignment_time_ms != 0 && (0..interval_ms.into()).contains(&elapsed_ms);
        if self.assignment_epoch >= self.epoch || is_too_soon {
            return;
        }
        let mut targets = vec![Partitions::new(); self.members.len()];
        for topic in self.subscribed(&step.cluster.image) {
            let indexes = Vec::from_iter(self.ledger.ready(topic));
            let members = self.members.values().enumerate();
            let subscribers = Vec::from_iter(members.filter(|(_, it)| it.profile.topics.contains(&*topic.name)));
            let had = |member: usize, at: usize| subscribers[member].1.target.contains(&(topic.id, indexes[at]));
            for (member, at) in assignor::assign(subscribers.len(), indexes.len(), had) {
                targets[subscribers[member].0].insert((topic.id, indexes[at]));
            }
        }
        for ((member_id, member), target) in self.members.iter_mut().zip(targets) {
            if member.target != target {
                step.write(records::target(step.group_id, member_id, &target));
                member.target = target;
            }
        }
        // Last, so that a log which ends among the targets has them computed again.
        self.set_assignment_epoch(step.now.unix_ms, step);
    }

    /// Gives a member what it still subscribes to of its target. Also returns whether its partitions are others now.
    fn advance(&mut self, member_id: &str, step: &mut Step) -> (&Progress, bool) {
        let member = self.members.entry(member_id.to_owned()).or_default();
        let image = &step.cluster.image;
        let is_subscribed = |id| image.topic_by_id(id).is_some_and(|it| member.profile.topics.contains(&*it.name));
        let assigned = Partitions::from_iter(member.target.iter().filter(|(id, _)| is_subscribed(*id)).copied());
        let has_changed = assigned != member.progress.assigned;
        if has_changed || member.progress.epoch != self.assignment_epoch {
            member.progress =
                Progress { epoch: self.assignment_epoch, previous_epoch: member.progress.epoch, assigned };
            step.write(records::progress(step.group_id, member_id, &member.progress));
        }
        (&member.progress, has_changed)
    }
}
