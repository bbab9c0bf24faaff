//! Streams groups among the other groups of a shard: finding one, founding one, and loading one.

use kraftd_protocol::streams_group_describe_response::DescribedGroup;
use kraftd_protocol::{
    StoredRecord, StreamsGroupCurrentMemberAssignmentKey, StreamsGroupMemberMetadataKey, StreamsGroupMetadataKey,
    StreamsGroupTargetAssignmentMemberKey, StreamsGroupTargetAssignmentMetadataKey, StreamsGroupTopologyKey,
};
use kraftd_wire::{ApiError, DecodeError, Now};

use crate::group::membership::Membership;
use crate::group::requests::{not_found, wrong_type};
use crate::group::{Caller, GroupShard};
use crate::runtime::Record;

use super::{STREAMS, StreamsAnswer, StreamsGroup, StreamsHeartbeat};

/// The states that a streams group can be in.
pub const STREAMS_STATES: [&str; 5] = ["Empty", "NotReady", "Assigning", "Reconciling", "Stable"];

/// What the metrics show of a streams group.
pub struct StreamsGauge {
    pub group_id: String,
    pub state: &'static str,
    pub epoch: i32,
}

impl GroupShard {
    /// StreamsGroupHeartbeat. A join takes over a classic group that has no members, with its offsets.
    pub fn streams_heartbeat(
        &mut self,
        beat: StreamsHeartbeat,
        caller: &Caller,
        now: Now,
    ) -> Result<StreamsAnswer, ApiError> {
        let group_id = beat.group_id().to_owned();
        let is_new = beat.is_joining() && self.ensure_group(&group_id);
        let outcome = self.with_group(&group_id, now, |group, step| match &mut group.membership {
            Membership::Streams(streams) => {
                streams.admit(&beat, caller, step)?;
                streams.heartbeat(beat, caller, step)
            }
            Membership::Classic(classic) if classic.is_empty() && beat.is_joining() => {
                let mut streams = Box::<StreamsGroup>::default();
                streams.admit(&beat, caller, step)?;
                if !is_new {
                    group.membership.erase(step);
                }
                let answer = streams.heartbeat(beat, caller, step);
                group.membership = Membership::Streams(streams);
                answer
            }
            _ => Err(wrong_type(&group_id, STREAMS)),
        });
        let outcome = outcome.unwrap_or_else(|| Err(not_found(&group_id)));
        if is_new && outcome.is_err() {
            self.groups.remove(&group_id);
        }
        outcome
    }

    /// One group of StreamsGroupDescribe.
    pub fn describe_streams(&self, group_id: &str) -> Result<DescribedGroup, ApiError> {
        match self.groups.get(group_id).map(|group| &group.membership) {
            Some(Membership::Streams(group)) => Ok(group.describe(group_id, &self.cluster.image)),
            Some(_) => Err(wrong_type(group_id, STREAMS)),
            None => Err(not_found(group_id)),
        }
    }

    pub fn streams_gauges(&self) -> Vec<StreamsGauge> {
        let gauges = self.groups.iter().filter_map(|(group_id, group)| {
            let Membership::Streams(group) = &group.membership else { return None };
            Some(StreamsGauge { group_id: group_id.clone(), state: group.state_name(), epoch: group.metadata.epoch })
        });
        gauges.collect()
    }

    /// Applies a record of one of the types from [`StreamsGroupMetadataKey`] to [`StreamsGroupTopologyKey`].
    pub(in crate::group) fn load_streams_record(&mut self, record: &Record) -> Result<(), DecodeError> {
        match record.record_type()? {
            StreamsGroupMetadataKey::TYPE => {
                let StreamsGroupMetadataKey { group_id, .. } = record.decode_key()?;
                match record.decode_value()? {
                    None => self.forget(&group_id, |membership| matches!(membership, Membership::Streams(_))),
                    value => self.change_streams(group_id, value, StreamsGroup::load_metadata),
                }
            }
            StreamsGroupTopologyKey::TYPE => {
                let StreamsGroupTopologyKey { group_id, .. } = record.decode_key()?;
                self.change_streams(group_id, record.decode_value()?, StreamsGroup::load_topology);
            }
            StreamsGroupTargetAssignmentMetadataKey::TYPE => {
                let StreamsGroupTargetAssignmentMetadataKey { group_id, .. } = record.decode_key()?;
                self.change_streams(group_id, record.decode_value()?, StreamsGroup::load_assignment_epoch);
            }
            StreamsGroupMemberMetadataKey::TYPE => {
                let StreamsGroupMemberMetadataKey { group_id, member_id, .. } = record.decode_key()?;
                self.change_streams(group_id, record.decode_value()?, |it, value| it.load_profile(member_id, value));
            }
            StreamsGroupTargetAssignmentMemberKey::TYPE => {
                let StreamsGroupTargetAssignmentMemberKey { group_id, member_id, .. } = record.decode_key()?;
                self.change_streams(group_id, record.decode_value()?, |it, value| it.load_target(member_id, value));
            }
            StreamsGroupCurrentMemberAssignmentKey::TYPE => {
                let StreamsGroupCurrentMemberAssignmentKey { group_id, member_id, .. } = record.decode_key()?;
                self.change_streams(group_id, record.decode_value()?, |it, value| it.load_progress(member_id, value));
            }
            // A list of topics, from before streams groups were released.
            _ => {}
        }
        Ok(())
    }

    /// Applies a value, or a tombstone, to a streams group.
    fn change_streams<V>(
        &mut self,
        group_id: String,
        value: Option<V>,
        apply: impl FnOnce(&mut StreamsGroup, Option<V>),
    ) {
        if value.is_some() {
            let membership = &mut self.groups.entry(group_id.clone()).or_default().membership;
            if !matches!(membership, Membership::Streams(_)) {
                *membership = Membership::Streams(Box::default());
            }
        }
        if let Some(Membership::Streams(group)) = self.groups.get_mut(&group_id).map(|group| &mut group.membership) {
            apply(group, value);
        }
    }
}
