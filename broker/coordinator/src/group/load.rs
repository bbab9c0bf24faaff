//! Rebuilds a shard from its log.
//!
//! Compaction keeps only the last record of each key, so a record may come without those that first went before it.
//! A value therefore creates whatever it belongs to, and a tombstone for something unknown means nothing.

use kraftd_protocol::{
    ConsumerGroupCurrentMemberAssignmentKey, ConsumerGroupMemberMetadataKey, ConsumerGroupMetadataKey,
    ConsumerGroupRegularExpressionKey, ConsumerGroupTargetAssignmentMemberKey,
    ConsumerGroupTargetAssignmentMetadataKey, GroupMetadataKey, LegacyOffsetCommitKey, OffsetCommitKey,
    ShareGroupMemberMetadataKey, ShareGroupStatePartitionMetadataKey, StoredRecord, StreamsGroupMetadataKey,
    StreamsGroupTopologyKey,
};
use kraftd_wire::{DecodeError, ProducerId, TopicPartition};

use crate::runtime::{Entry, Record, Round};

use super::GroupShard;
use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::membership::Membership;

impl GroupShard {
    pub(super) fn load(&mut self, entry: Entry, round: Round) -> Result<(), DecodeError> {
        match entry {
            Entry::Record(record) => self.load_record(&record, None, round),
            Entry::Transactional { producer_id, record } => self.load_record(&record, Some(producer_id), round),
            Entry::Marker { producer_id, commit } => {
                for group_id in self.open_transactions.remove(&producer_id).unwrap_or_default() {
                    if let Some(group) = self.groups.get_mut(&group_id) {
                        group.offsets.end_transaction(producer_id, commit);
                    }
                }
                Ok(())
            }
        }
    }

    fn load_record(
        &mut self,
        record: &Record,
        producer_id: Option<ProducerId>,
        round: Round,
    ) -> Result<(), DecodeError> {
        match record.record_type()? {
            // The two keys have the same fields, and their values share one series of versions.
            LegacyOffsetCommitKey::TYPE | OffsetCommitKey::TYPE => self.load_offset(record, producer_id),
            GroupMetadataKey::TYPE => {
                let GroupMetadataKey { group, .. } = record.decode_key()?;
                match record.decode_value()? {
                    Some(value) => {
                        let classic = ClassicGroup::from_record(value, round);
                        self.groups.entry(group).or_default().membership = Membership::Classic(classic);
                    }
                    None => self.forget(&group, |membership| matches!(membership, Membership::Classic(_))),
                }
                Ok(())
            }
            StreamsGroupMetadataKey::TYPE..=StreamsGroupTopologyKey::TYPE => self.load_streams_record(record),
            ShareGroupMemberMetadataKey::TYPE..=ShareGroupStatePartitionMetadataKey::TYPE => {
                self.load_share_record(record)
            }
            _ => self.load_consumer_record(record),
        }
    }

    fn load_offset(&mut self, record: &Record, producer_id: Option<ProducerId>) -> Result<(), DecodeError> {
        let OffsetCommitKey { group, topic, partition, .. } = record.decode_key()?;
        let partition = TopicPartition::new(topic, partition);
        match record.decode_value()? {
            Some(value) => {
                if let Some(producer_id) = producer_id {
                    self.open_transactions.entry(producer_id).or_default().insert(group.clone());
                }
                self.groups.entry(group).or_default().offsets.insert(partition, value, producer_id);
            }
            None => {
                if let Some(group) = self.groups.get_mut(&group) {
                    group.offsets.remove(&partition);
                }
            }
        }
        Ok(())
    }

    fn load_consumer_record(&mut self, record: &Record) -> Result<(), DecodeError> {
        match record.record_type()? {
            ConsumerGroupMetadataKey::TYPE => {
                let ConsumerGroupMetadataKey { group_id, .. } = record.decode_key()?;
                match record.decode_value()? {
                    None => self.forget(&group_id, |membership| matches!(membership, Membership::Consumer(_))),
                    value => self.change(group_id, value, ConsumerGroup::load_epoch),
                }
            }
            ConsumerGroupTargetAssignmentMetadataKey::TYPE => {
                let ConsumerGroupTargetAssignmentMetadataKey { group_id, .. } = record.decode_key()?;
                self.change(group_id, record.decode_value()?, ConsumerGroup::load_assignment_epoch);
            }
            ConsumerGroupMemberMetadataKey::TYPE => {
                let ConsumerGroupMemberMetadataKey { group_id, member_id, .. } = record.decode_key()?;
                self.change(group_id, record.decode_value()?, |group, value| group.load_profile(member_id, value));
            }
            ConsumerGroupTargetAssignmentMemberKey::TYPE => {
                let ConsumerGroupTargetAssignmentMemberKey { group_id, member_id, .. } = record.decode_key()?;
                self.change(group_id, record.decode_value()?, |group, value| group.load_target(member_id, value));
            }
            ConsumerGroupCurrentMemberAssignmentKey::TYPE => {
                let ConsumerGroupCurrentMemberAssignmentKey { group_id, member_id, .. } = record.decode_key()?;
                self.change(group_id, record.decode_value()?, |group, value| group.load_progress(member_id, value));
            }
            ConsumerGroupRegularExpressionKey::TYPE => {
                let ConsumerGroupRegularExpressionKey { group_id, regular_expression, .. } = record.decode_key()?;
                self.change(group_id, record.decode_value()?, |group, value| {
                    group.load_regex(regular_expression, value)
                });
            }
            // The topic list that the metadata hash has replaced.
            _ => {}
        }
        Ok(())
    }

    /// Applies a value, or a tombstone, to a consumer group.
    fn change<V>(&mut self, group_id: String, value: Option<V>, apply: impl FnOnce(&mut ConsumerGroup, Option<V>)) {
        if value.is_some() {
            let membership = &mut self.groups.entry(group_id.clone()).or_default().membership;
            if let Membership::Classic(_) = membership {
                *membership = Membership::Consumer(ConsumerGroup::default());
            }
        }
        if let Some(Membership::Consumer(group)) = self.groups.get_mut(&group_id).map(|group| &mut group.membership) {
            apply(group, value);
        }
    }

    /// Applies the tombstone of a membership. The offsets stay when the group only changes its protocol.
    pub(super) fn forget(&mut self, group_id: &str, is_meant: impl FnOnce(&Membership) -> bool) {
        let Some(group) = self.groups.get_mut(group_id).filter(|group| is_meant(&group.membership)) else { return };
        group.membership = Membership::default();
        if group.offsets.is_empty() {
            self.groups.remove(group_id);
        }
    }
}
