//! The records of a share group, written and read. As for a consumer group, the order of tombstones is part of the format.

use kraftd_protocol::share_group_current_member_assignment_value::TopicPartitions;
use kraftd_protocol::share_group_target_assignment_member_value::TopicPartition;
use kraftd_protocol::{
    ShareGroupCurrentMemberAssignmentKey as ProgressKey, ShareGroupCurrentMemberAssignmentValue as ProgressValue,
    ShareGroupMemberMetadataKey as ProfileKey, ShareGroupMemberMetadataValue as ProfileValue,
    ShareGroupMetadataKey as EpochKey, ShareGroupMetadataValue as EpochValue,
    ShareGroupStatePartitionMetadataKey as LedgerKey, ShareGroupTargetAssignmentMemberKey as TargetKey,
    ShareGroupTargetAssignmentMemberValue as TargetValue, ShareGroupTargetAssignmentMetadataKey as AssignmentEpochKey,
    ShareGroupTargetAssignmentMetadataValue as AssignmentEpochValue, StoredRecord,
};
use kraftd_wire::{DecodeError, Uuid};

use super::{Ledger, Member, Profile, Progress, ShareGroup};
use crate::group::assignor::{PartitionId, Partitions, by_topic};
use crate::group::step::Step;
use crate::group::tally::Topics;
use crate::runtime::{Record, key};

pub(super) fn profile(group_id: &str, member_id: &str, profile: &Profile) -> Record {
    let value = ProfileValue {
        rack_id: profile.rack_id.clone(),
        client_id: profile.client_id.clone(),
        client_host: profile.client_host.clone(),
        subscribed_topic_names: profile.topics.iter().cloned().collect(),
        ..Default::default()
    };
    Record::new(key!(ProfileKey { group_id, member_id }), &value, 0)
}

pub(super) fn target(group_id: &str, member_id: &str, target: &Partitions) -> Record {
    let topic = |(topic_id, partitions)| TopicPartition { topic_id, partitions, ..Default::default() };
    let value = TargetValue { topic_partitions: by_topic(target).map(topic).collect(), ..Default::default() };
    Record::new(key!(TargetKey { group_id, member_id }), &value, 0)
}

pub(super) fn progress(group_id: &str, member_id: &str, progress: &Progress) -> Record {
    let topic = |(topic_id, partitions)| TopicPartitions { topic_id, partitions, ..Default::default() };
    let value = ProgressValue {
        member_epoch: progress.epoch,
        previous_member_epoch: progress.previous_epoch,
        assigned_partitions: by_topic(&progress.assigned).map(topic).collect(),
        ..Default::default()
    };
    Record::new(key!(ProgressKey { group_id, member_id }), &value, 0)
}

pub(super) fn erase_member(member_id: &str, step: &mut Step) {
    let group_id = step.group_id;
    step.write(Record::tombstone(key!(ProgressKey { group_id, member_id })));
    step.write(Record::tombstone(key!(TargetKey { group_id, member_id })));
    step.write(Record::tombstone(key!(ProfileKey { group_id, member_id })));
}

fn each(topic_id: Uuid, indexes: Vec<i32>) -> impl Iterator<Item = PartitionId> {
    indexes.into_iter().map(move |index| (topic_id, index))
}

impl ShareGroup {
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

    pub fn erase(self, step: &mut Step) {
        let group_id = step.group_id;
        self.members.keys().for_each(|member_id| erase_member(member_id, step));
        step.write(Record::tombstone(key!(AssignmentEpochKey { group_id })));
        self.ledger.erase(step);
        step.write(Record::tombstone(key!(EpochKey { group_id })));
    }

    /// Applies any record of this group but the tombstone of the group itself.
    pub(super) fn load(&mut self, record: &Record) -> Result<(), DecodeError> {
        match record.record_type()? {
            EpochKey::TYPE => {
                let value: EpochValue = record.decode_value()?.unwrap_or_default();
                self.epoch = value.epoch;
                self.metadata_hash = value.metadata_hash;
            }
            AssignmentEpochKey::TYPE => {
                let value: Option<AssignmentEpochValue> = record.decode_value()?;
                self.assignment_epoch = value.as_ref().map_or(-1, |value| value.assignment_epoch);
                self.assignment_time_ms = value.map_or(0, |value| value.assignment_timestamp);
            }
            LedgerKey::TYPE => self.ledger = Ledger::load(record.decode_value()?.unwrap_or_default()),
            record_type => {
                // The keys of a member's records have the same fields.
                let ProfileKey { member_id, .. } = record.decode_key()?;
                if record.value.is_none() && record_type == ProfileKey::TYPE {
                    self.members.remove(&member_id);
                } else if record.value.is_some() || self.members.contains_key(&member_id) {
                    self.members.entry(member_id).or_default().load(record)?;
                }
            }
        }
        Ok(())
    }
}

impl Member {
    fn load(&mut self, record: &Record) -> Result<(), DecodeError> {
        match record.record_type()? {
            ProfileKey::TYPE => {
                let ProfileValue { rack_id, client_id, client_host, subscribed_topic_names: names, .. } =
                    record.decode_value()?.unwrap_or_default();
                self.profile =
                    Profile { rack_id, client_id, client_host, topics: Topics::new(names.into_iter().collect()) };
            }
            TargetKey::TYPE => {
                let value: TargetValue = record.decode_value()?.unwrap_or_default();
                self.target =
                    value.topic_partitions.into_iter().flat_map(|it| each(it.topic_id, it.partitions)).collect();
            }
            _ => {
                let value: ProgressValue = record.decode_value()?.unwrap_or_default();
                let assigned = value.assigned_partitions.into_iter().flat_map(|it| each(it.topic_id, it.partitions));
                self.progress = Progress {
                    epoch: value.member_epoch,
                    previous_epoch: value.previous_member_epoch,
                    assigned: assigned.collect(),
                };
            }
        }
        Ok(())
    }
}
