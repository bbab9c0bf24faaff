//! What a shard is asked about its share groups.

use std::collections::BTreeMap;

use kraftd_metadata::Topic;
use kraftd_protocol::share_group_describe_response::DescribedGroup;
use kraftd_protocol::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse, ShareGroupMetadataKey, StoredRecord};
use kraftd_wire::{ApiError, DecodeError, ErrorCode, Now, Offset, Uuid};

use super::heartbeat::JOIN_EPOCH;
use super::{Initialization, SHARE, ShareGroup};
use crate::group::assignor::PartitionId;
use crate::group::membership::Membership;
use crate::group::requests::{not_found, wrong_type};
use crate::group::step::Step;
use crate::group::{Caller, Group, GroupShard};
use crate::runtime::Record;

impl GroupShard {
    /// For a request that has passed [`validate_share_heartbeat`](super::validate_share_heartbeat). The caller carries
    /// the initialization out, and then calls [`Self::on_share_state_initialized`].
    pub fn share_heartbeat(
        &mut self,
        request: &ShareGroupHeartbeatRequest,
        caller: &Caller,
        now: Now,
    ) -> Result<(ShareGroupHeartbeatResponse, Option<Initialization>), ApiError> {
        let names = request.subscribed_topic_names.iter().flatten();
        let texts = names.chain(&request.rack_id).chain([&request.group_id, &request.member_id, &caller.client_id]);
        if !self.cluster.fits(texts.map(|text| text.len() + 3).sum::<usize>() + RECORD_MARGIN) {
            let message = "The subscription is larger than max.message.bytes of __consumer_offsets.";
            return Err(ErrorCode::INVALID_REQUEST.with(message));
        }
        if request.member_epoch == JOIN_EPOCH {
            self.ensure_share_group(&request.group_id);
        }
        self.with_share_group(&request.group_id, now, |group, step| group.heartbeat(request, caller, step))
    }

    /// Takes whether each partition of an [`Initialization`] has got its state.
    pub fn on_share_state_initialized(
        &mut self,
        group_id: &str,
        epoch: i32,
        outcomes: &[(PartitionId, bool)],
        now: Now,
    ) {
        _ = self.with_share_group(group_id, now, |group, step| {
            group.settled_at = None;
            group.ledger.on_initialized(epoch, outcomes, step);
            Ok(())
        });
    }

    /// One group of ShareGroupDescribe.
    pub fn describe_share(&self, group_id: &str) -> Result<DescribedGroup, ApiError> {
        Ok(self.share_group(group_id)?.describe(group_id, &self.cluster.image))
    }

    /// The partitions that a group has state for. There are none unless it is a share group.
    pub fn share_partitions(&self, group_id: &str) -> Vec<PartitionId> {
        self.share_group(group_id).iter().flat_map(|group| group.ledger.initialized()).collect()
    }

    /// AlterShareGroupOffsets, which also creates a group. The new epoch fences leaders that have the old state.
    pub fn reset_share_state(
        &mut self,
        group_id: &str,
        starts: BTreeMap<PartitionId, Offset>,
        now: Now,
    ) -> Result<Initialization, ApiError> {
        self.ensure_share_group(group_id);
        self.with_share_group(group_id, now, |group, step| {
            check_empty(group)?;
            if starts.keys().any(|(id, _)| group.ledger.is_being_deleted(*id, now.instant)) {
                return Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.with("The group's offsets are being deleted."));
            }
            group.raise_epoch(step);
            Ok(group.ledger.initialize(starts, group.epoch, step))
        })
    }

    /// Begins to delete the state of the topics that are `wanted`, and gives their partitions. The caller deletes it,
    /// and then calls [`Self::on_share_state_deleted`].
    pub fn doom_share_state(
        &mut self,
        group_id: &str,
        wanted: impl Fn(Uuid) -> bool,
        now: Now,
    ) -> Result<Vec<PartitionId>, ApiError> {
        self.with_share_group(group_id, now, |group, step| {
            check_empty(group)?;
            let image = &step.cluster.image;
            let ids = group.ledger.topic_ids().into_iter().filter(|id| wanted(*id));
            let topics = Vec::from_iter(ids.filter_map(|id| image.topic_by_id(id)));
            if !topics.is_empty() {
                group.ledger.doom(&topics, step);
            }
            Ok(topics.iter().flat_map(|topic| topic.partitions().map(|(index, _)| (topic.id, index))).collect())
        })
    }

    pub fn on_share_state_deleted(&mut self, group_id: &str, topic_ids: &[Uuid], now: Now) {
        _ = self.with_share_group(group_id, now, |group, step| {
            group.ledger.on_deleted(topic_ids, step);
            Ok(())
        });
    }

    /// DeleteGroups, for a group of any type. A share group stays while it has state: this gives the partitions that
    /// the caller must deal with, as for [`Self::doom_share_state`], before it calls again.
    pub fn delete_unless_state_remains(&mut self, group_id: &str, now: Now) -> Result<Vec<PartitionId>, ErrorCode> {
        match self.doom_share_state(group_id, |_| true, now) {
            Ok(doomed) if !doomed.is_empty() => Ok(doomed),
            _ => self.delete(group_id, now).map(|()| Vec::new()),
        }
    }

    pub(in crate::group) fn forget_share_state_of(&mut self, deleted: &[&Topic], now: Now) {
        for group_id in self.group_ids() {
            if self.share_group(&group_id).is_ok() {
                _ = self.with_share_group(&group_id, now, |group, step| {
                    group.ledger.forget(deleted, step);
                    Ok(())
                });
            }
        }
    }

    pub(in crate::group) fn load_share_record(&mut self, record: &Record) -> Result<(), DecodeError> {
        // Every key begins with the group.
        let ShareGroupMetadataKey { group_id, .. } = record.decode_key()?;
        if record.value.is_some() {
            let membership = &mut self.groups.entry(group_id.clone()).or_default().membership;
            if !matches!(membership, Membership::Share(_)) {
                *membership = Membership::Share(Box::default());
            }
        } else if record.record_type()? == ShareGroupMetadataKey::TYPE {
            self.forget(&group_id, |membership| matches!(membership, Membership::Share(_)));
        }
        match self.groups.get_mut(&group_id).map(|group| &mut group.membership) {
            Some(Membership::Share(group)) => group.load(record),
            _ => Ok(()),
        }
    }

    fn ensure_share_group(&mut self, group_id: &str) {
        let new = || Group { membership: Membership::Share(Box::default()), ..Group::default() };
        self.groups.entry(group_id.to_owned()).or_insert_with(new);
    }

    fn share_group(&self, group_id: &str) -> Result<&ShareGroup, ApiError> {
        match self.groups.get(group_id).map(|group| &group.membership) {
            Some(Membership::Share(group)) => Ok(group),
            Some(_) => Err(wrong_type(group_id, SHARE)),
            None => Err(not_found(group_id)),
        }
    }

    fn with_share_group<R>(
        &mut self,
        group_id: &str,
        now: Now,
        operation: impl FnOnce(&mut ShareGroup, &mut Step) -> Result<R, ApiError>,
    ) -> Result<R, ApiError> {
        self.with_group(group_id, now, |group, step| match &mut group.membership {
            Membership::Share(group) => operation(group, step),
            _ => Err(wrong_type(group_id, SHARE)),
        })
        .unwrap_or_else(|| Err(not_found(group_id)))
    }
}

/// More than a member's record needs besides the texts of its heartbeat.
const RECORD_MARGIN: usize = 128;

fn check_empty(group: &ShareGroup) -> Result<(), ApiError> {
    if group.is_empty() {
        Ok(())
    } else {
        Err(ErrorCode::NON_EMPTY_GROUP.with("The group has members. Stop them first."))
    }
}
