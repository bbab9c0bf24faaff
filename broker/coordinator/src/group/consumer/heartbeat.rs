//! ConsumerGroupHeartbeat: the one request with which a member joins, stays, rebalances and leaves.

use kraftd_config::{BrokerConfig, broker, group};
use kraftd_metadata::{Image, feature};
use kraftd_protocol::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kraftd_protocol::{ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response};
use kraftd_wire::{ApiError, ErrorCode, Uuid};

use crate::group::assignor::{Partitions, by_topic};
use crate::group::step::{Caller, Step, size_limit};
use crate::group::tally::Topics;

use super::ConsumerGroup;
use super::member::{Holdings, Profile, Progress};
use super::target::{compile, enabled_assignors};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;
/// A static member leaves, and means to come back within its session.
const AWAY_EPOCH: i32 = -2;
/// In a heartbeat: the rebalance timeout is as it was.
const UNCHANGED: i32 = -1;

/// Whether this broker serves the protocol of KIP-848.
pub fn check_consumer_protocol(config: &BrokerConfig, image: &Image) -> Result<(), ApiError> {
    let protocols = config.get(broker::GROUP_COORDINATOR_REBALANCE_PROTOCOLS);
    if image.feature_level(feature::GROUP_VERSION) < 1
        || !protocols.iter().any(|it| it.eq_ignore_ascii_case("consumer"))
    {
        return Err(ErrorCode::UNSUPPORTED_VERSION.with(
            "The consumer protocol is off. It needs the feature group.version=1, and `consumer` in \
             group.coordinator.rebalance.protocols; or set group.protocol=classic in the client.",
        ));
    }
    Ok(())
}

/// The checks of a ConsumerGroupHeartbeat that any broker can make, be it the coordinator or not.
pub fn validate_heartbeat(
    request: &Request,
    version: i16,
    config: &BrokerConfig,
    image: &Image,
) -> Result<(), ApiError> {
    check_consumer_protocol(config, image)?;
    if let Some(fault) = malformation(request, version) {
        return Err(ErrorCode::INVALID_REQUEST.with(fault));
    }
    if let Some(assignor) = &request.server_assignor {
        let enabled: Vec<_> = enabled_assignors(config).into_iter().map(|assignor| assignor.name()).collect();
        if !enabled.contains(&assignor.as_str()) {
            let message = format!("There is no assignor {assignor}. This broker has: {}.", enabled.join(", "));
            return Err(ErrorCode::UNSUPPORTED_ASSIGNOR.with(message));
        }
    }
    if let Some(Err(fault)) = request.subscribed_topic_regex.as_deref().filter(|it| !it.is_empty()).map(compile) {
        let message = format!("The subscribed regex is not valid RE2: {fault}.");
        return Err(ErrorCode::INVALID_REGULAR_EXPRESSION.with(message));
    }
    Ok(())
}

fn malformation(request: &Request, version: i16) -> Option<&'static str> {
    let is_blank = |text: &str| text.trim().is_empty();
    let epoch = request.member_epoch;
    let is_joining = epoch == JOIN_EPOCH;
    let needs_id = version >= 1 || epoch > JOIN_EPOCH || epoch == LEAVE_EPOCH;
    let has_subscription = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let faults = [
        (needs_id && is_blank(&request.member_id), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.instance_id.as_deref().is_some_and(is_blank), "The instance id is empty. Send null for none."),
        (request.rack_id.as_deref().is_some_and(is_blank), "The rack id is empty. Send null for none."),
        (is_joining && request.rebalance_timeout_ms == UNCHANGED, "A join must have a rebalance timeout."),
        (is_joining && !owns_nothing, "A join must have an empty list of partitions."),
        (is_joining && !has_subscription, "A join must have topic names or a regex."),
        (epoch == AWAY_EPOCH && request.instance_id.is_none(), "Only a static member can leave with epoch -2."),
        (epoch < AWAY_EPOCH, "The member epoch is below -2."),
    ];
    faults.into_iter().find_map(|(is_found, fault)| is_found.then_some(fault))
}

impl ConsumerGroup {
    pub fn heartbeat(&mut self, request: &Request, caller: &Caller, step: &mut Step) -> Result<Response, ApiError> {
        if request.member_epoch < JOIN_EPOCH {
            return self.leave(request, step);
        }
        let member_id = match request.member_id.as_str() {
            "" => Uuid::random(step.rng).to_string(),
            chosen => chosen.to_owned(),
        };
        let instance_id = request.instance_id.as_deref();
        let owned: Option<Partitions> = request.topic_partitions.as_ref().map(|topics| {
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index))).collect()
        });
        self.check_room(&member_id, instance_id, step)?;
        if request.member_epoch == JOIN_EPOCH {
            self.claim_instance(&member_id, instance_id, step)?;
        } else {
            check_epoch(&self.member(&member_id, instance_id)?.progress, request.member_epoch, owned.as_ref())?;
        }

        let known = self.members.get(&member_id);
        let assigned_before = known.map(|member| member.progress.assigned.clone()).unwrap_or_default();
        let profile = updated(known.map(|member| member.profile.clone()).unwrap_or_default(), request, caller);
        self.advance(&member_id, profile, owned.as_ref(), caller, step);

        let progress = &self.member(&member_id, None)?.progress;
        // A member that has lost track sends every field, and gets the assignment even if that is unchanged.
        let has_subscription = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
        let is_full = has_subscription && owned.is_some() && request.rebalance_timeout_ms != UNCHANGED;
        let is_news = is_full || !progress.assigned.keys().eq(assigned_before.keys());
        Ok(Response {
            member_epoch: progress.epoch,
            heartbeat_interval_ms: step.group_config().get(group::CONSUMER_HEARTBEAT_INTERVAL_MS),
            assignment: is_news.then(|| assignment(&progress.assigned)),
            member_id: Some(member_id),
            ..Default::default()
        })
    }

    pub(super) fn check_room(&self, member_id: &str, instance_id: Option<&str>, step: &Step) -> Result<(), ApiError> {
        let limit = size_limit(step.cluster.config.get(broker::GROUP_CONSUMER_MAX_SIZE));
        let has_place =
            self.members.contains_key(member_id) || instance_id.is_some_and(|id| self.instances.contains_key(id));
        if has_place || self.len() < limit {
            return Ok(());
        }
        Err(ErrorCode::GROUP_MAX_SIZE_REACHED.with(format!("The group is full: group.consumer.max.size is {limit}.")))
    }

    /// A static member takes over from its predecessor, which must have left. A classic one never says that it has.
    fn claim_instance(&mut self, member_id: &str, instance_id: Option<&str>, step: &mut Step) -> Result<(), ApiError> {
        let Some(holder_id) = instance_id.and_then(|id| self.instances.get(id)).cloned() else { return Ok(()) };
        let holder = self.member(&holder_id, None)?;
        if holder.progress.epoch != AWAY_EPOCH && !holder.is_classic() {
            let message = format!("Member {holder_id} has this instance id, and has not left the group.");
            return Err(ErrorCode::UNRELEASED_INSTANCE_ID.with(message));
        }
        self.hand_over(&holder_id, member_id, step);
        Ok(())
    }

    fn leave(&mut self, request: &Request, step: &mut Step) -> Result<Response, ApiError> {
        let member_id = &request.member_id;
        let progress = &self.member(member_id, request.instance_id.as_deref())?.progress;
        if request.member_epoch == AWAY_EPOCH {
            // The successor starts from epoch 0, and may commit for these partitions from then on.
            let assigned = progress.assigned.keys().map(|partition| (*partition, 0)).collect();
            let away = Progress { epoch: AWAY_EPOCH, assigned, revoking: Holdings::new(), ..*progress };
            self.set_progress(member_id, away, step);
            self.timers.set((member_id.clone(), super::Duty::Revoke), None);
        } else {
            self.remove(member_id, step);
            self.advance_after_removal(step);
        }
        Ok(Response { member_id: Some(member_id.clone()), member_epoch: request.member_epoch, ..Default::default() })
    }
}

/// The previous epoch passes if the member has nothing but what it is assigned: only the last answer was lost.
fn check_epoch(progress: &Progress, epoch: i32, owned: Option<&Partitions>) -> Result<(), ApiError> {
    let has_only_assigned = || owned.is_some_and(|owned| owned.iter().all(|it| progress.assigned.contains_key(it)));
    if epoch == progress.epoch || (epoch < progress.epoch && epoch == progress.previous_epoch && has_only_assigned()) {
        return Ok(());
    }
    let message =
        format!("The member's epoch is {}, not {epoch}. Give up all partitions and join again.", progress.epoch);
    Err(ErrorCode::FENCED_MEMBER_EPOCH.with(message))
}

/// A heartbeat leaves out what has not changed.
fn updated(old: Profile, request: &Request, caller: &Caller) -> Profile {
    let timeout_ms = Some(request.rebalance_timeout_ms).filter(|timeout| *timeout != UNCHANGED);
    Profile {
        instance_id: request.instance_id.clone().or(old.instance_id),
        rack_id: request.rack_id.clone().or(old.rack_id),
        client_id: caller.client_id.clone(),
        client_host: caller.client_host.clone(),
        topics: request
            .subscribed_topic_names
            .as_ref()
            .map_or(old.topics, |names| Topics::new(names.iter().cloned().collect())),
        regex: request.subscribed_topic_regex.clone().unwrap_or(old.regex),
        rebalance_timeout_ms: timeout_ms.unwrap_or(old.rebalance_timeout_ms),
        assignor: request.server_assignor.clone().or(old.assignor),
        classic: None,
    }
}

fn assignment(assigned: &Holdings) -> Assignment {
    let topics = by_topic(assigned.keys());
    let topics = topics.map(|(topic_id, partitions)| TopicPartitions { topic_id, partitions, ..Default::default() });
    Assignment { topic_partitions: topics.collect(), ..Default::default() }
}
