//! The records of a streams group, written and read.
//!
//! Apache Kafka refuses to load a log in which a member's tombstone comes before those of its assignments, or a
//! group's before that of its assignment epoch. The order of the writes here is therefore part of the format.

use kraftd_protocol::streams_group_current_member_assignment_value::TaskIds as HeldIds;
use kraftd_protocol::streams_group_member_metadata_value::{Endpoint, KeyValue};
use kraftd_protocol::streams_group_target_assignment_member_value::TaskIds as TargetIds;
use kraftd_protocol::{
    StreamsGroupCurrentMemberAssignmentKey as ProgressKey, StreamsGroupCurrentMemberAssignmentValue as ProgressValue,
    StreamsGroupMemberMetadataKey as ProfileKey, StreamsGroupMemberMetadataValue as ProfileValue,
    StreamsGroupMetadataKey as MetadataKey, StreamsGroupMetadataValue as MetadataValue,
    StreamsGroupTargetAssignmentMemberKey as TargetKey, StreamsGroupTargetAssignmentMemberValue as TargetValue,
    StreamsGroupTargetAssignmentMetadataKey as AssignmentEpochKey,
    StreamsGroupTargetAssignmentMetadataValue as AssignmentEpochValue, StreamsGroupTopologyKey as TopologyKey,
    StreamsGroupTopologyValue as TopologyValue,
};

use crate::group::step::Step;
use crate::runtime::Record;

use super::StreamsGroup;
use super::member::{Holdings, Member, MemberState, Profile, Progress};
use super::tasks::{Role, Tasks, listed, task_ids};
use super::topology::Topology;

/// A key from its fields, all of which are strings.
macro_rules! key {
    ($type:ident { $($field:ident),* }) => {
        &$type { $($field: $field.to_owned(),)* ..Default::default() }
    };
}

pub(super) fn metadata(group_id: &str, value: &MetadataValue) -> Record {
    Record::new(key!(MetadataKey { group_id }), value, 0)
}

pub(super) fn topology(group_id: &str, value: &TopologyValue) -> Record {
    Record::new(key!(TopologyKey { group_id }), value, 0)
}

pub(super) fn assignment_epoch(group_id: &str, assignment_epoch: i32, assignment_timestamp: i64) -> Record {
    let value = AssignmentEpochValue { assignment_epoch, assignment_timestamp, ..Default::default() };
    Record::new(key!(AssignmentEpochKey { group_id }), &value, 0)
}

pub(super) fn profile(group_id: &str, member_id: &str, profile: &Profile) -> Record {
    let profile = profile.clone();
    let value = ProfileValue {
        instance_id: profile.instance_id,
        rack_id: profile.rack_id,
        client_id: profile.client_id,
        client_host: profile.client_host,
        rebalance_timeout_ms: profile.rebalance_timeout_ms,
        topology_epoch: profile.topology_epoch,
        process_id: profile.process_id,
        user_endpoint: profile.endpoint.map(|(host, port)| Endpoint { host, port, ..Default::default() }),
        client_tags: profile
            .tags
            .into_iter()
            .map(|(key, value)| KeyValue { key, value, ..Default::default() })
            .collect(),
        ..Default::default()
    };
    Record::new(key!(ProfileKey { group_id, member_id }), &value, 0)
}

pub(super) fn target(group_id: &str, member_id: &str, target: &Tasks) -> Record {
    let [active_tasks, standby_tasks, warmup_tasks] = Role::ALL.map(|role| task_ids!(TargetIds, target, role));
    let value = TargetValue { active_tasks, standby_tasks, warmup_tasks, ..Default::default() };
    Record::new(key!(TargetKey { group_id, member_id }), &value, 0)
}

pub(super) fn progress(group_id: &str, member_id: &str, progress: &Progress) -> Record {
    let [active_tasks, standby_tasks, warmup_tasks] = lists(&progress.assigned);
    let [active_tasks_pending_revocation, standby_tasks_pending_revocation, warmup_tasks_pending_revocation] =
        lists(&progress.revoking);
    let value = ProgressValue {
        member_epoch: progress.epoch,
        previous_member_epoch: progress.previous_epoch,
        state: progress.state as i8,
        active_tasks,
        standby_tasks,
        warmup_tasks,
        active_tasks_pending_revocation,
        standby_tasks_pending_revocation,
        warmup_tasks_pending_revocation,
        ..Default::default()
    };
    Record::new(key!(ProgressKey { group_id, member_id }), &value, 0)
}

/// A list for each role.
fn lists(holdings: &Holdings) -> [Vec<HeldIds>; 3] {
    let [mut active, standby, warmup] = Role::ALL.map(|role| task_ids!(HeldIds, holdings.keys(), role));
    // The active tasks come first in the holdings.
    let mut epochs = holdings.values().copied();
    for entry in &mut active {
        entry.assignment_epochs = Some(epochs.by_ref().take(entry.partitions.len()).collect());
    }
    [active, standby, warmup]
}

/// Records of Kafka 4.1 have no epochs for their tasks; the member's stands in.
fn holdings(lists: [&[HeldIds]; 3], member_epoch: i32) -> Holdings {
    let mut holdings = Holdings::new();
    for (role, list) in Role::ALL.into_iter().zip(lists) {
        let otherwise = if role == Role::Active { member_epoch.max(0) } else { 0 };
        for entry in list {
            let epochs = entry.assignment_epochs.iter().flatten().copied().chain(std::iter::repeat(otherwise));
            holdings.extend(listed(role, &entry.subtopology_id, &entry.partitions).zip(epochs));
        }
    }
    holdings
}

pub(super) fn store_member(member_id: &str, member: &Member, step: &mut Step) {
    step.write(profile(step.group_id, member_id, &member.profile));
    step.write(target(step.group_id, member_id, &member.target));
    step.write(progress(step.group_id, member_id, &member.progress));
}

pub(super) fn erase_member(member_id: &str, step: &mut Step) {
    let group_id = step.group_id;
    step.write(Record::tombstone(key!(ProgressKey { group_id, member_id })));
    step.write(Record::tombstone(key!(TargetKey { group_id, member_id })));
    step.write(Record::tombstone(key!(ProfileKey { group_id, member_id })));
}

impl StreamsGroup {
    pub fn erase(self, step: &mut Step) {
        let group_id = step.group_id;
        self.members.keys().for_each(|member_id| erase_member(member_id, step));
        step.write(Record::tombstone(key!(AssignmentEpochKey { group_id })));
        step.write(Record::tombstone(key!(MetadataKey { group_id })));
        step.write(Record::tombstone(key!(TopologyKey { group_id })));
    }

    pub(super) fn load_metadata(&mut self, value: Option<MetadataValue>) {
        if let Some(value) = value {
            self.metadata = value;
        }
    }

    pub(super) fn load_topology(&mut self, value: Option<TopologyValue>) {
        self.topology = value.map(Topology::new);
    }

    pub(super) fn load_assignment_epoch(&mut self, value: Option<AssignmentEpochValue>) {
        self.assignment_epoch = value.as_ref().map_or(-1, |value| value.assignment_epoch);
        self.assignment_time_ms = value.map_or(0, |value| value.assignment_timestamp);
    }

    pub(super) fn load_profile(&mut self, member_id: String, value: Option<ProfileValue>) {
        let Some(value) = value else {
            self.members.remove(&member_id);
            return;
        };
        self.members.entry(member_id).or_default().profile = Profile {
            instance_id: value.instance_id,
            rack_id: value.rack_id,
            client_id: value.client_id,
            client_host: value.client_host,
            rebalance_timeout_ms: value.rebalance_timeout_ms,
            topology_epoch: value.topology_epoch,
            process_id: value.process_id,
            endpoint: value.user_endpoint.map(|it| (it.host, it.port)),
            tags: value.client_tags.into_iter().map(|it| (it.key, it.value)).collect(),
        };
    }

    pub(super) fn load_target(&mut self, member_id: String, value: Option<TargetValue>) {
        let Some(member) = self.loaded_member(member_id, value.is_some()) else { return };
        let value = value.unwrap_or_default();
        let lists = Role::ALL.into_iter().zip([&value.active_tasks, &value.standby_tasks, &value.warmup_tasks]);
        let tasks = lists.flat_map(|(role, list)| {
            list.iter().flat_map(move |entry| listed(role, &entry.subtopology_id, &entry.partitions))
        });
        member.target = tasks.collect();
    }

    pub(super) fn load_progress(&mut self, member_id: String, value: Option<ProgressValue>) {
        let Some(member) = self.loaded_member(member_id, value.is_some()) else { return };
        let value = value.unwrap_or_default();
        let revoking: [&[HeldIds]; 3] = [
            &value.active_tasks_pending_revocation,
            &value.standby_tasks_pending_revocation,
            &value.warmup_tasks_pending_revocation,
        ];
        member.progress = Progress {
            epoch: value.member_epoch,
            previous_epoch: value.previous_member_epoch,
            state: match value.state {
                1 => MemberState::Stable,
                2 => MemberState::Revoking,
                // Also a state from a later Kafka: from here the next heartbeat works the true one out.
                _ => MemberState::Waiting,
            },
            assigned: holdings([&value.active_tasks, &value.standby_tasks, &value.warmup_tasks], value.member_epoch),
            revoking: holdings(revoking, value.member_epoch),
        };
    }

    fn loaded_member(&mut self, member_id: String, create: bool) -> Option<&mut Member> {
        if create { Some(self.members.entry(member_id).or_default()) } else { self.members.get_mut(&member_id) }
    }
}
