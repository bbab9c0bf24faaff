//! The records of a consumer group, written and read.
//!
//! Apache Kafka refuses to load a log in which a member's tombstone comes before those of its assignments, or a
//! group's before those of its parts. The order of the writes here is therefore part of the format.

use std::collections::BTreeSet;

use kraftd_protocol::consumer_group_current_member_assignment_value::TopicPartitions;
use kraftd_protocol::consumer_group_member_metadata_value::{ClassicMemberMetadata, ClassicProtocol};
use kraftd_protocol::consumer_group_target_assignment_member_value::TopicPartition;
use kraftd_protocol::{
    ConsumerGroupCurrentMemberAssignmentKey as ProgressKey, ConsumerGroupCurrentMemberAssignmentValue as ProgressValue,
    ConsumerGroupMemberMetadataKey as ProfileKey, ConsumerGroupMemberMetadataValue as ProfileValue,
    ConsumerGroupMetadataKey as EpochKey, ConsumerGroupMetadataValue as EpochValue,
    ConsumerGroupPartitionMetadataKey as TopicListKey, ConsumerGroupRegularExpressionKey as RegexKey,
    ConsumerGroupRegularExpressionValue as RegexValue, ConsumerGroupTargetAssignmentMemberKey as TargetKey,
    ConsumerGroupTargetAssignmentMemberValue as TargetValue,
    ConsumerGroupTargetAssignmentMetadataKey as AssignmentEpochKey,
    ConsumerGroupTargetAssignmentMetadataValue as AssignmentEpochValue,
};
use kraftd_wire::Now;

use crate::group::assignor::{Partitions, by_topic};
use crate::group::embedded::Protocol;
use crate::group::step::Step;
use crate::group::tally::Topics;
use crate::runtime::{Record, key};

use super::ConsumerGroup;
use super::member::{ClassicProfile, Holdings, Member, MemberState, Profile, Progress};

pub(super) fn profile(group_id: &str, member_id: &str, profile: &Profile) -> Record {
    let protocol =
        |it: &Protocol| ClassicProtocol { name: it.name.clone(), metadata: it.metadata.clone(), ..Default::default() };
    let value = ProfileValue {
        instance_id: profile.instance_id.clone(),
        rack_id: profile.rack_id.clone(),
        client_id: profile.client_id.clone(),
        client_host: profile.client_host.clone(),
        subscribed_topic_names: profile.topics.iter().cloned().collect(),
        subscribed_topic_regex: Some(profile.regex.clone()),
        rebalance_timeout_ms: profile.rebalance_timeout_ms,
        server_assignor: profile.assignor.clone(),
        classic_member_metadata: profile.classic.as_ref().map(|classic| ClassicMemberMetadata {
            session_timeout_ms: classic.session_timeout_ms,
            supported_protocols: classic.protocols.iter().map(protocol).collect(),
            ..Default::default()
        }),
        ..Default::default()
    };
    Record::new(key!(ProfileKey { group_id, member_id }), &value, 0)
}

pub(super) fn target(group_id: &str, member_id: &str, target: &Partitions) -> Record {
    let topics =
        by_topic(target).map(|(topic_id, partitions)| TopicPartition { topic_id, partitions, ..Default::default() });
    let value = TargetValue { topic_partitions: topics.collect(), ..Default::default() };
    Record::new(key!(TargetKey { group_id, member_id }), &value, 0)
}

pub(super) fn progress(group_id: &str, member_id: &str, progress: &Progress) -> Record {
    let topics = |holdings: &Holdings| {
        let mut epochs = holdings.values().copied();
        let topics = by_topic(holdings.keys()).map(|(topic_id, partitions)| {
            let assignment_epochs = Some(epochs.by_ref().take(partitions.len()).collect());
            TopicPartitions { topic_id, partitions, assignment_epochs, ..Default::default() }
        });
        topics.collect()
    };
    let value = ProgressValue {
        member_epoch: progress.epoch,
        previous_member_epoch: progress.previous_epoch,
        state: progress.state as i8,
        assigned_partitions: topics(&progress.assigned),
        partitions_pending_revocation: topics(&progress.revoking),
        ..Default::default()
    };
    Record::new(key!(ProgressKey { group_id, member_id }), &value, 0)
}

/// The version, an offset in the metadata log, stays 0: Apache Kafka then matches the regex again when it takes over.
pub(super) fn regex(group_id: &str, regular_expression: &str, topics: &BTreeSet<String>, now: Now) -> Record {
    let value = RegexValue { topics: topics.iter().cloned().collect(), timestamp: now.unix_ms, ..Default::default() };
    Record::new(key!(RegexKey { group_id, regular_expression }), &value, 0)
}

pub(super) fn regex_tombstone(group_id: &str, regular_expression: &str) -> Record {
    Record::tombstone(key!(RegexKey { group_id, regular_expression }))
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

impl ConsumerGroup {
    pub(super) fn epoch_record(&self, group_id: &str) -> Record {
        let value = EpochValue { epoch: self.epoch, metadata_hash: self.metadata_hash, ..Default::default() };
        Record::new(key!(EpochKey { group_id }), &value, 0)
    }

    pub(super) fn assignment_epoch_record(&self, group_id: &str) -> Record {
        let value = AssignmentEpochValue {
            assignment_epoch: self.assignment_epoch,
            assignment_timestamp: self.assignment_time_ms,
            ..Default::default()
        };
        Record::new(key!(AssignmentEpochKey { group_id }), &value, 0)
    }

    /// Writes a group that is new, and so has no regexes yet.
    pub fn store(&self, step: &mut Step) {
        step.write(self.epoch_record(step.group_id));
        self.members.iter().for_each(|(member_id, member)| store_member(member_id, member, step));
        step.write(self.assignment_epoch_record(step.group_id));
    }

    pub fn erase(self, step: &mut Step) {
        let group_id = step.group_id;
        self.members.keys().for_each(|member_id| erase_member(member_id, step));
        step.write(Record::tombstone(key!(AssignmentEpochKey { group_id })));
        self.regexes.keys().for_each(|regex| step.write(regex_tombstone(group_id, regex)));
        // Kafka 4.0 wrote this one.
        step.write(Record::tombstone(key!(TopicListKey { group_id })));
        step.write(Record::tombstone(key!(EpochKey { group_id })));
    }

    pub fn load_epoch(&mut self, value: Option<EpochValue>) {
        if let Some(value) = value {
            (self.epoch, self.metadata_hash) = (value.epoch, value.metadata_hash);
        }
    }

    pub fn load_assignment_epoch(&mut self, value: Option<AssignmentEpochValue>) {
        (self.assignment_epoch, self.assignment_time_ms) =
            value.map_or((-1, 0), |value| (value.assignment_epoch, value.assignment_timestamp));
    }

    pub fn load_regex(&mut self, regex: String, value: Option<RegexValue>) {
        match value {
            Some(value) => self.regexes.insert(regex, value.topics.into_iter().collect()),
            None => self.regexes.remove(&regex),
        };
    }

    pub fn load_profile(&mut self, member_id: String, value: Option<ProfileValue>) {
        let Some(value) = value else {
            return self.members.remove(&member_id).iter().for_each(|member| self.census.remove(&member.profile));
        };
        // An absent tag reads as a structure with no protocols, which no classic member can be.
        let classic = value.classic_member_metadata.filter(|classic| !classic.supported_protocols.is_empty());
        let protocol = |it: ClassicProtocol| Protocol { name: it.name, metadata: it.metadata };
        let profile = Profile {
            instance_id: value.instance_id,
            rack_id: value.rack_id,
            client_id: value.client_id,
            client_host: value.client_host,
            topics: Topics::new(value.subscribed_topic_names.into_iter().collect()),
            regex: value.subscribed_topic_regex.unwrap_or_default(),
            rebalance_timeout_ms: value.rebalance_timeout_ms,
            assignor: value.server_assignor,
            classic: classic.map(|classic| ClassicProfile {
                session_timeout_ms: classic.session_timeout_ms,
                protocols: classic.supported_protocols.into_iter().map(protocol).collect(),
            }),
        };
        self.census.replace(&mut self.members.entry(member_id).or_default().profile, profile);
    }

    pub fn load_target(&mut self, member_id: String, value: Option<TargetValue>) {
        let Some(member) = self.loaded_member(member_id, value.is_some()) else { return };
        let topics = value.iter().flat_map(|value| &value.topic_partitions);
        member.target = topics.flat_map(|it| it.partitions.iter().map(|index| (it.topic_id, *index))).collect();
    }

    pub fn load_progress(&mut self, member_id: String, value: Option<ProgressValue>) {
        let Some(member) = self.loaded_member(member_id, value.is_some()) else { return };
        let value = value.unwrap_or_default();
        member.progress = Progress {
            epoch: value.member_epoch,
            previous_epoch: value.previous_member_epoch,
            state: match value.state {
                0 => MemberState::Stable,
                1 => MemberState::Revoking,
                // Also a state from a later Kafka: from here the next heartbeat works the true one out.
                _ => MemberState::Waiting,
            },
            assigned: holdings(&value.assigned_partitions, value.member_epoch),
            revoking: holdings(&value.partitions_pending_revocation, value.member_epoch),
        };
    }

    fn loaded_member(&mut self, member_id: String, create: bool) -> Option<&mut Member> {
        if create { Some(self.members.entry(member_id).or_default()) } else { self.members.get_mut(&member_id) }
    }
}

/// Records from before KIP-1251 have no epochs for their partitions; the member's stands in.
fn holdings(topics: &[TopicPartitions], member_epoch: i32) -> Holdings {
    let holdings = topics.iter().flat_map(|topic| {
        let epochs = topic.assignment_epochs.iter().flatten().copied().chain(std::iter::repeat(member_epoch.max(0)));
        topic.partitions.iter().map(|index| (topic.topic_id, *index)).zip(epochs)
    });
    holdings.collect()
}
