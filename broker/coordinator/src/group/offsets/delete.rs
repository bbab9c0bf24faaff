//! The ways in which offsets go: OffsetDelete, the deletion of their topic, and age.

use std::collections::BTreeMap;

use kraftd_config::broker;
use kraftd_metadata::{Image, Topic};
use kraftd_protocol::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kraftd_protocol::{OffsetCommitValue, OffsetDeleteRequest, OffsetDeleteResponse};
use kraftd_wire::{ErrorCode, Now, TopicPartition};

use crate::group::membership::Membership;
use crate::group::step::Step;
use crate::group::{Group, GroupShard};

use super::commit::NO_EXPIRY;

/// From when `offsets.retention.minutes` counts.
#[derive(Debug, Clone, Copy)]
pub(in crate::group) enum Retention {
    SinceCommit,
    /// Since the group became empty, at this time.
    Since(i64),
    Forever,
}

impl Retention {
    fn has_passed(self, value: &OffsetCommitValue, retention_ms: i64, now: Now) -> bool {
        let start_ms = match self {
            Self::Forever => return false,
            _ if value.expire_timestamp != NO_EXPIRY => return now.unix_ms >= value.expire_timestamp,
            Self::SinceCommit => value.commit_timestamp,
            Self::Since(empty_since_ms) => empty_since_ms,
        };
        now.unix_ms.saturating_sub(start_ms) >= retention_ms
    }
}

impl GroupShard {
    /// OffsetDelete.
    pub fn delete_offsets(
        &mut self,
        request: &OffsetDeleteRequest,
        now: Now,
    ) -> Result<OffsetDeleteResponse, ErrorCode> {
        self.with_group(&request.group_id, now, |group, step| group.delete_offsets(request, step))
            .unwrap_or(Err(ErrorCode::GROUP_ID_NOT_FOUND))
    }

    pub(in crate::group) fn delete_offsets_of(&mut self, deleted: &[&Topic], now: Now) {
        let ids: BTreeMap<_, _> = deleted.iter().map(|topic| (&topic.name, topic.id)).collect();
        // An offset may belong to a new topic of the same name already.
        let is_deleted = |partition: &TopicPartition, value: &OffsetCommitValue| {
            ids.get(&partition.topic).is_some_and(|id| value.topic_id.known().is_none_or(|stored| stored == *id))
        };
        for group_id in self.group_ids() {
            self.with_group(&group_id, now, |group, step| group.offsets.delete_if(step, is_deleted));
        }
    }

    /// Deletes the offsets that have expired, and the groups that are left with neither offsets nor members.
    pub(in crate::group) fn enforce_retention(&mut self, now: Now) {
        for group_id in self.group_ids() {
            let is_unused = self.with_group(&group_id, now, |group, step| {
                group.expire_offsets(step);
                // A share group keeps its place in its topics until it is deleted.
                group.offsets.is_empty()
                    && group.membership.is_empty()
                    && !matches!(group.membership, Membership::Share(_))
            });
            if is_unused == Some(true) {
                self.remove_group(&group_id, now);
            }
        }
    }
}

impl Group {
    fn delete_offsets(
        &mut self,
        request: &OffsetDeleteRequest,
        step: &mut Step,
    ) -> Result<OffsetDeleteResponse, ErrorCode> {
        if matches!(self.membership, Membership::Share(_)) {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        }
        // What members other than consumers read is not known.
        if matches!(&self.membership, Membership::Classic(group) if !group.is_empty() && !group.has_consumers()) {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let subscribed = self.membership.subscribed();
        let image: &Image = &step.cluster.image;
        let mut delete = |topic: &str, partition_index| {
            let error_code = if image.partition(topic, partition_index).is_none() {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            } else if subscribed.may_include(topic) {
                ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
            } else {
                self.offsets.delete(&TopicPartition::new(topic, partition_index), step);
                ErrorCode::NONE
            };
            OffsetDeleteResponsePartition { partition_index, error_code, ..Default::default() }
        };
        let topics = request.topics.iter().map(|topic| OffsetDeleteResponseTopic {
            name: topic.name.clone(),
            partitions: topic.partitions.iter().map(|it| delete(&topic.name, it.partition_index)).collect(),
            ..Default::default()
        });
        Ok(OffsetDeleteResponse { topics: topics.collect(), ..Default::default() })
    }

    fn expire_offsets(&mut self, step: &mut Step) {
        let retention_ms = i64::from(step.cluster.config.get(broker::OFFSETS_RETENTION_MINUTES)) * 60_000;
        let retention = match &self.membership {
            Membership::Classic(group) => group.retention(),
            Membership::Consumer(_) | Membership::Streams(_) => Retention::SinceCommit,
            Membership::Share(_) => Retention::Forever,
        };
        let subscribed = self.membership.subscribed();
        let expired = self.offsets.committed.iter().filter(|(partition, stored)| {
            retention.has_passed(&stored.value, retention_ms, step.now)
                && !subscribed.may_include(&partition.topic)
                && !self.offsets.is_pending(partition)
        });
        for partition in expired.map(|(partition, _)| partition.clone()).collect::<Vec<_>>() {
            self.offsets.delete(&partition, step);
        }
    }
}
