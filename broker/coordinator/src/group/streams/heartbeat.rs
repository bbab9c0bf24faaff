//! StreamsGroupHeartbeat: the one request with which a member joins, stays, rebalances and leaves.
//!
//! A shard cannot undo a change, so whatever can refuse a heartbeat comes before its first record.

use std::sync::Arc;

use kraftd_config::{StreamsSettings, broker};
use kraftd_protocol::create_topics_request::CreatableTopic;
use kraftd_protocol::streams_group_heartbeat_response::TaskIds;
use kraftd_protocol::{StreamsGroupHeartbeatRequest as Request, StreamsGroupHeartbeatResponse as Response};
use kraftd_wire::{ApiError, ErrorCode, millis};

use crate::group::step::{Caller, Step, size_limit};

use super::member::{Holdings, Member, OffsetSums, Profile, Progress};
use super::request::{JOIN_EPOCH, StreamsHeartbeat, UNCHANGED};
use super::status::{Status, StatusCode, first_few};
use super::tasks::{Role, Tasks, task_ids};
use super::topology::Topology;
use super::{AWAY_EPOCH, Duty, StreamsGroup, records};

/// Older clients fail on the status that this version brought.
const MISSING_TAGS_VERSION: i16 = 1;

/// The answer to a heartbeat, and the topics that the broker is to create in its member's name.
#[derive(Debug)]
pub struct StreamsAnswer {
    pub response: Response,
    pub missing_topics: Arc<[CreatableTopic]>,
}

impl StreamsAnswer {
    /// Tells the member why its internal topics are still missing.
    pub fn explain_missing_topics(&mut self, reasons: &[String]) {
        let statuses = self.response.status.iter_mut().flatten().filter(|_| !reasons.is_empty());
        for status in statuses.filter(|status| status.status_code == StatusCode::MissingInternalTopics as i8) {
            status.status_detail += &format!(" Their creation fails: {}", first_few(reasons));
        }
    }
}

impl StreamsGroup {
    /// Whether the group takes this heartbeat. It writes nothing.
    pub(super) fn admit(&mut self, beat: &StreamsHeartbeat, caller: &Caller, step: &Step) -> Result<(), ApiError> {
        let request = &beat.request;
        if request.member_epoch < JOIN_EPOCH {
            return Ok(());
        }
        self.refresh_survey(step.cluster);
        if let Some((topology, record)) = &beat.topology {
            self.check_place(request, step)?;
            self.check_topology(topology)?;
            check_size("topology", record.size(), step)?;
        } else {
            let progress = &self.member(&request.member_id, request.instance_id.as_deref())?.progress;
            check_epoch(progress, request.member_epoch, beat.owned.as_ref())?;
            self.check_tasks(progress, beat.owned.as_ref())?;
        }
        let known = self.predecessor(request).unwrap_or(&request.member_id);
        let profile = updated(self.members.get(known), request, caller);
        check_size("member's metadata", records::profile(step.group_id, &request.member_id, &profile).size(), step)
    }

    /// The member that holds a heartbeat's instance id.
    fn predecessor(&self, request: &Request) -> Option<&String> {
        self.instances.get(request.instance_id.as_ref()?)
    }

    fn check_place(&self, request: &Request, step: &Step) -> Result<(), ApiError> {
        if let Some(holder_id) = self.predecessor(request) {
            // A member may join again itself, as it does when it is fenced or an answer is lost.
            if *holder_id == request.member_id || self.member(holder_id, None)?.progress.epoch == AWAY_EPOCH {
                return Ok(());
            }
            let message = format!("Member {holder_id} has this instance id, and has not left the group.");
            return Err(ErrorCode::UNRELEASED_INSTANCE_ID.with(message));
        }
        let limit = size_limit(step.cluster.config.get(broker::GROUP_STREAMS_MAX_SIZE));
        if self.members.contains_key(&request.member_id) || self.members.len() < limit {
            return Ok(());
        }
        Err(ErrorCode::GROUP_MAX_SIZE_REACHED.with(format!("The group is full: group.streams.max.size is {limit}.")))
    }

    fn check_topology(&self, offered: &Topology) -> Result<(), ApiError> {
        if self.topology.as_ref().is_none_or(|own| offered.epoch < own.epoch || offered == own) {
            return Ok(());
        }
        Err(ErrorCode::INVALID_REQUEST.with(
            "The group has another topology, and that cannot be changed. Use a new application.id; or stop the \
             application and delete the group, which also deletes its offsets.",
        ))
    }

    fn check_tasks(&self, progress: &Progress, owned: Option<&Tasks>) -> Result<(), ApiError> {
        if self.topology.is_none() {
            return Err(ErrorCode::FENCED_MEMBER_EPOCH.with("The group has lost its topology. Join again."));
        }
        let Some(layout) = self.layout() else { return Ok(()) };
        // A task that the member was given may have gone since, with its topic.
        match owned.into_iter().flatten().find(|task| !layout.has(&task.id) && progress.held_since(task).is_none()) {
            None => Ok(()),
            Some(task) => Err(ErrorCode::INVALID_REQUEST
                .with(format!("The topology has no task {}_{}.", task.id.subtopology, task.id.partition))),
        }
    }

    /// For a heartbeat that has been admitted.
    pub(super) fn heartbeat(
        &mut self,
        beat: StreamsHeartbeat,
        caller: &Caller,
        step: &mut Step,
    ) -> Result<StreamsAnswer, ApiError> {
        let is_joining = beat.is_joining();
        let StreamsHeartbeat { request, topology, owned, offsets, end_offsets } = beat;
        if request.member_epoch < JOIN_EPOCH {
            return self.leave(&request, step);
        }
        let member_id = &request.member_id;
        let settings = step.group_config().streams();
        if let Some((topology, record)) = topology.filter(|_| self.topology.is_none()) {
            step.write(record);
            self.topology = Some(topology);
            self.refresh_survey(step.cluster);
        }
        if self.is_empty() && self.gathering_until.is_none() && settings.initial_delay_ms > 0 {
            self.gathering_until = step.after(millis(settings.initial_delay_ms));
        }
        if is_joining {
            self.succeed_predecessor(&request, step);
        }
        let must_reassign = self.update_profile(&request, caller, step);
        self.note_offsets(member_id, offsets, end_offsets);
        self.refresh_epoch(must_reassign, &settings, step);
        let delay = self.refresh_targets(&settings, step);
        self.reconcile(member_id, owned.as_ref(), step);
        self.timers.set((member_id.clone(), Duty::Heartbeat), step.after(millis(settings.session_timeout_ms)));
        self.note_shutdown(&request);

        let member = self.member(member_id, None)?;
        let is_news = is_joining || member.owes_confirmation;
        let tasks = |role| is_news.then(|| task_ids!(TaskIds, member.progress.assigned.keys(), role));
        let statuses = self.statuses(member, delay, &settings, caller.version);
        let has_old_endpoints = request.endpoint_information_epoch != self.endpoints_epoch;
        let response = Response {
            member_id: member_id.clone(),
            member_epoch: member.progress.epoch,
            heartbeat_interval_ms: settings.heartbeat_interval_ms,
            task_offset_interval_ms: settings.task_offset_interval_ms,
            acceptable_recovery_lag: settings.acceptable_recovery_lag,
            status: Some(statuses.into_iter().map(Into::into).collect()),
            active_tasks: tasks(Role::Active),
            standby_tasks: tasks(Role::Standby),
            warmup_tasks: tasks(Role::Warmup),
            endpoint_information_epoch: self.endpoints_epoch,
            partitions_by_user_endpoint: has_old_endpoints.then(|| self.endpoints(&step.cluster.image)),
            ..Default::default()
        };
        Ok(StreamsAnswer { response, missing_topics: self.obstacle().map(|it| it.missing.clone()).unwrap_or_default() })
    }

    /// Gives the place of a static member that is away, with its tasks, to its next incarnation.
    fn succeed_predecessor(&mut self, request: &Request, step: &mut Step) {
        let is_away = |id: &&String| self.members.get(*id).is_some_and(|it| it.progress.epoch == AWAY_EPOCH);
        let Some(old_id) = self.predecessor(request).filter(is_away).cloned() else { return };
        let member_id = &request.member_id;
        if old_id != *member_id {
            self.expel(member_id, step);
        }
        let Some(mut member) = self.remove(&old_id, step) else { return };
        member.progress.epoch = JOIN_EPOCH;
        member.progress.previous_epoch = JOIN_EPOCH;
        records::store_member(member_id, &member, step);
        self.insert(member_id.clone(), member);
    }

    /// Adds a member, or changes what it has said of itself. Returns whether that calls for a new assignment.
    fn update_profile(&mut self, request: &Request, caller: &Caller, step: &mut Step) -> bool {
        let member_id = &request.member_id;
        let known = self.members.get(member_id);
        let profile = updated(known, request, caller);
        if known.is_some_and(|member| member.profile == profile) {
            return false;
        }
        // A static member that restarts under another client id or on another host disturbs nobody.
        let is_alike = request.instance_id.is_some() && known.is_some_and(|it| it.profile.is_assigned_like(&profile));
        step.write(records::profile(step.group_id, member_id, &profile));
        let member = self.take(member_id).unwrap_or_default();
        if member.profile.endpoint != profile.endpoint {
            self.note_change_of_endpoints();
        }
        self.insert(member_id.clone(), Member { profile, ..member });
        !is_alike
    }

    /// Only those of real tasks are kept, which bounds them.
    fn note_offsets(&mut self, member_id: &str, offsets: Option<OffsetSums>, end_offsets: Option<OffsetSums>) {
        let [offsets, end_offsets] = [offsets, end_offsets].map(|sums| {
            let mut sums = sums?;
            sums.retain(|task, _| self.layout().is_some_and(|layout| layout.has(task)));
            Some(sums)
        });
        let Some(member) = self.members.get_mut(member_id) else { return };
        if let Some(offsets) = offsets {
            member.offsets = offsets;
        }
        if let Some(end_offsets) = end_offsets {
            member.end_offsets = end_offsets;
        }
    }

    /// Moves a member a step towards its target.
    fn reconcile(&mut self, member_id: &str, owned: Option<&Tasks>, step: &mut Step) {
        let Some(member) = self.members.get_mut(member_id) else { return };
        if let Some(owned) = owned {
            member.owes_confirmation = !owned.iter().eq(member.progress.assigned.keys());
        }
        if !member.progress.has_reached(self.assignment_epoch) {
            let member = &*member;
            let is_blocked = |task: &_| self.holders.block(task, member_id, member);
            let progress = member.next_progress(self.assignment_epoch, owned, is_blocked);
            self.set_progress(member_id, progress, step);
        }
    }

    fn note_shutdown(&mut self, request: &Request) {
        if request.shutdown_application && !self.is_empty() {
            self.shutdown_by.get_or_insert_with(|| request.member_id.clone());
        }
    }

    fn statuses(
        &self,
        member: &Member,
        delay: Option<Status>,
        settings: &StreamsSettings,
        version: i16,
    ) -> Vec<Status> {
        let own_epoch = member.profile.topology_epoch;
        let stale = self.topology.as_ref().filter(|it| own_epoch < it.epoch).map(|topology| Status {
            code: StatusCode::StaleTopology,
            detail: format!("The member's topology has epoch {own_epoch}, and the group's {}.", topology.epoch),
        });
        let obstacle = self.obstacle().map(|obstacle| obstacle.status.clone());
        let shutdown = self.shutdown_by.as_ref().map(|member_id| Status {
            code: StatusCode::ShutdownApplication,
            detail: format!("Member {member_id} has failed, and asks the whole application to stop."),
        });
        let lacking = Vec::from_iter(settings.rack_tags.iter().filter(|tag| !member.profile.tags.contains_key(*tag)));
        let untagged = (version >= MISSING_TAGS_VERSION && !lacking.is_empty()).then(|| Status {
            code: StatusCode::MissingClientTags,
            detail: format!("The member lacks these tags: {}. Set each as client.tag.TAG.", first_few(lacking)),
        });
        [stale, delay, obstacle, shutdown, untagged].into_iter().flatten().collect()
    }

    fn leave(&mut self, request: &Request, step: &mut Step) -> Result<StreamsAnswer, ApiError> {
        // A member that has failed may have been removed already. The others must still hear of it.
        self.note_shutdown(request);
        let member_id = &request.member_id;
        let progress = &self.member(member_id, request.instance_id.as_deref())?.progress;
        if request.member_epoch == AWAY_EPOCH {
            // The successor starts from epoch 0, and may commit for these tasks from then on.
            let assigned = progress.assigned.keys().map(|task| (task.clone(), 0)).collect();
            let away = Progress { epoch: AWAY_EPOCH, assigned, revoking: Holdings::new(), ..*progress };
            self.set_progress(member_id, away, step);
        } else {
            self.expel(member_id, step);
        }
        let response =
            Response { member_id: member_id.clone(), member_epoch: request.member_epoch, ..Default::default() };
        Ok(StreamsAnswer { response, missing_topics: Arc::default() })
    }
}

/// The previous epoch passes if the member has nothing but what it is assigned: only the last answer was lost.
fn check_epoch(progress: &Progress, epoch: i32, owned: Option<&Tasks>) -> Result<(), ApiError> {
    let has_only_assigned = || owned.is_some_and(|owned| owned.iter().all(|it| progress.assigned.contains_key(it)));
    if epoch == progress.epoch || (epoch < progress.epoch && epoch == progress.previous_epoch && has_only_assigned()) {
        return Ok(());
    }
    let message = format!("The member's epoch is {}, not {epoch}. Give up all tasks and join again.", progress.epoch);
    Err(ErrorCode::FENCED_MEMBER_EPOCH.with(message))
}

fn check_size(what: &str, record_bytes: usize, step: &Step) -> Result<(), ApiError> {
    if step.cluster.fits(record_bytes) {
        return Ok(());
    }
    Err(ErrorCode::UNKNOWN_SERVER_ERROR
        .with(format!("The {what} is larger than max.message.bytes of __consumer_offsets.")))
}

/// A heartbeat leaves out what has not changed. Only a join can take an endpoint away.
fn updated(known: Option<&Member>, request: &Request, caller: &Caller) -> Profile {
    let old = known.map(|member| member.profile.clone()).unwrap_or_default();
    let timeout_ms = Some(request.rebalance_timeout_ms).filter(|timeout| *timeout != UNCHANGED);
    let endpoint = request.user_endpoint.as_ref().map(|it| (it.host.clone(), it.port));
    let tags =
        request.client_tags.as_ref().map(|tags| tags.iter().map(|it| (it.key.clone(), it.value.clone())).collect());
    Profile {
        instance_id: request.instance_id.clone().or(old.instance_id),
        rack_id: request.rack_id.clone().or(old.rack_id),
        client_id: caller.client_id.clone(),
        client_host: caller.client_host.clone(),
        rebalance_timeout_ms: timeout_ms.unwrap_or(old.rebalance_timeout_ms),
        topology_epoch: request.topology.as_ref().map_or(old.topology_epoch, |topology| topology.epoch),
        process_id: request.process_id.clone().unwrap_or(old.process_id),
        endpoint: endpoint.or(old.endpoint.filter(|_| request.member_epoch != JOIN_EPOCH)),
        tags: tags.unwrap_or(old.tags),
    }
}
