//! From the topology and the settings to targets: the group's epoch, and when the assignor runs.

use kraftd_config::StreamsSettings;
use kraftd_protocol::streams_group_metadata_value::LastAssignmentConfig;

use crate::group::consumer::hash;
use crate::group::step::{Cluster, Step};

use super::layout::{Layout, Obstacle};
use super::status::{Status, StatusCode};
use super::tasks::TaskId;
use super::{StreamsGroup, assignor, records};

/// As the validated epoch of a topology: its topics are not in order.
const NOT_VALIDATED: i32 = -1;

/// What the cluster's topics make of the topology.
pub(super) struct Survey {
    /// The [`Cluster::topics_version`] that it was made at.
    topics_version: u64,
    metadata_hash: i64,
    layout: Result<Layout, Obstacle>,
}

/// The settings that an assignment depends on, under the names that Apache Kafka stores.
fn assignment_configs(settings: &StreamsSettings) -> Vec<LastAssignmentConfig> {
    let standbys = ("num.standby.replicas", settings.standby_replicas.to_string());
    let tags = ("rack.aware.assignment.tags", settings.rack_tags.join(","));
    let set = [standbys, tags].into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(key, value)| LastAssignmentConfig { key: key.to_owned(), value, ..Default::default() }).collect()
}

impl StreamsGroup {
    pub(super) fn layout(&self) -> Option<&Layout> {
        self.survey.as_ref()?.layout.as_ref().ok()
    }

    pub(super) fn obstacle(&self) -> Option<&Obstacle> {
        self.survey.as_ref()?.layout.as_ref().err()
    }

    /// It writes nothing, so a heartbeat may still be refused afterwards.
    pub(super) fn refresh_survey(&mut self, cluster: &Cluster) {
        let Some(topology) = &self.topology else { return };
        let topics_version = cluster.topics_version;
        if self.survey.as_ref().is_some_and(|survey| survey.topics_version == topics_version) {
            return;
        }
        let metadata_hash = hash(topology.required_topics().into_iter().filter_map(|name| cluster.image.topic(name)));
        match &mut self.survey {
            Some(survey) if survey.metadata_hash == metadata_hash => survey.topics_version = topics_version,
            stale => {
                *stale = Some(Survey { topics_version, metadata_hash, layout: Layout::of(topology, &cluster.image) })
            }
        }
    }

    /// Raises the epoch if `must_reassign`, or if the topics or the settings have changed.
    pub(super) fn refresh_epoch(&mut self, must_reassign: bool, settings: &StreamsSettings, step: &mut Step) {
        let (Some(survey), Some(topology)) = (&self.survey, &self.topology) else { return };
        let mut metadata = self.metadata.clone();
        metadata.metadata_hash = survey.metadata_hash;
        metadata.validated_topology_epoch = if survey.layout.is_ok() { topology.epoch } else { NOT_VALIDATED };
        metadata.last_assignment_configs = Some(assignment_configs(settings));
        if metadata.metadata_hash != self.metadata.metadata_hash && self.has_endpoints() {
            self.note_change_of_endpoints();
        }
        if must_reassign || metadata != self.metadata {
            self.metadata = metadata;
            self.raise_epoch(step);
        }
    }

    pub(super) fn raise_epoch(&mut self, step: &mut Step) {
        self.metadata.epoch = self.metadata.epoch.saturating_add(1);
        step.write(records::metadata(step.group_id, &self.metadata));
    }

    /// Computes the targets for the group's epoch, or says why that must wait.
    pub(super) fn refresh_targets(&mut self, settings: &StreamsSettings, step: &mut Step) -> Option<Status> {
        let delayed = |setting| {
            let detail = format!("The next assignment waits for {setting}.");
            Some(Status { code: StatusCode::AssignmentDelayed, detail })
        };
        if self.gathering_until.is_some() {
            return delayed("streams.initial.rebalance.delay.ms");
        }
        if self.assignment_epoch >= self.metadata.epoch {
            return None;
        }
        let elapsed_ms = step.now.unix_ms.saturating_sub(self.assignment_time_ms);
        if self.assignment_time_ms != 0 && (0..settings.assignment_interval_ms.into()).contains(&elapsed_ms) {
            return delayed("streams.assignment.interval.ms");
        }
        self.assign(usize::try_from(settings.standby_replicas).unwrap_or(0), step);
        None
    }

    /// While the topology cannot run, no member has a task.
    fn assign(&mut self, standby_replicas: usize, step: &mut Step) {
        let counts = self.layout().into_iter().flat_map(|layout| &layout.task_counts);
        let tasks = Vec::from_iter(
            counts.flat_map(|(id, count)| (0..*count).map(|partition| TaskId { subtopology: id.clone(), partition })),
        );
        let standbys = |task: &TaskId| {
            let subtopology = self.topology.as_ref().and_then(|it| it.subtopologies.get(&task.subtopology));
            let has_state = subtopology.is_some_and(|it| !it.state_changelog_topics.is_empty());
            if has_state { standby_replicas } else { 0 }
        };
        let targets = assignor::assign(&Vec::from_iter(self.members.values()), &tasks, standbys);
        for ((member_id, member), target) in self.members.iter_mut().zip(targets) {
            if member.target != target {
                step.write(records::target(step.group_id, member_id, &target));
                member.target = target;
            }
        }
        // Last, so that a log which ends among the targets has them computed again.
        self.complete_assignment(step.now.unix_ms, step);
        let members = self.members.len();
        tracing::info!(group = step.group_id, epoch = self.assignment_epoch, members, "computed a new assignment");
    }

    pub(super) fn complete_assignment(&mut self, time_ms: i64, step: &mut Step) {
        self.assignment_epoch = self.metadata.epoch;
        self.assignment_time_ms = time_ms;
        step.write(records::assignment_epoch(step.group_id, self.assignment_epoch, time_ms));
    }
}
