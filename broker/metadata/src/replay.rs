//! How each record changes the image.

use std::sync::Arc;

use kraftd_protocol::{
    BrokerRegistrationChangeRecord, ClientQuotaRecord, ConfigRecord, FeatureLevelRecord, MetadataRecord, TopicRecord,
};
use kraftd_wire::{BrokerEpoch, DecodeError, NodeId, Uuid};

use crate::feature::{KRAFT_VERSION, METADATA_VERSION};
use crate::{Broker, ConfigResource, ControllerNode, Image, MetadataVersion, Partition, ResourceKind, Topic};

/// A record that does not fit the metadata before it. The log is damaged or too new, so the node cannot go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    #[error("a metadata record cannot be read: {0}")]
    Malformed(#[from] DecodeError),
    #[error(
        "the cluster is at metadata.version level {0}, and this kraftd knows levels up to {latest}. Run a newer kraftd",
        latest = MetadataVersion::LATEST.level()
    )]
    UnknownMetadataVersion(i16),
    #[error("a metadata record names broker {id} at epoch {epoch}, which is not registered")]
    UnknownBroker { id: NodeId, epoch: BrokerEpoch },
    #[error("a metadata record names topic {0}, which does not exist")]
    UnknownTopic(String),
    #[error("a metadata record names partition {index} of topic {topic}, which does not exist")]
    UnknownPartition { topic: Uuid, index: i32 },
    #[error("a metadata record creates topic {name} with id {id}, but that name or that id is taken")]
    DuplicateTopic { name: String, id: Uuid },
    #[error("a metadata record gives a partition {replicas} replicas and {directories} directories")]
    DirectoryCount { replicas: usize, directories: usize },
    #[error("a metadata record has the unknown value {value} in its field {field}")]
    InvalidValue { field: &'static str, value: i8 },
    #[error("the metadata log has a {0} out of place: transactions begin, and then end or abort, one at a time")]
    MisplacedMarker(&'static str),
}

impl Image {
    /// Applies one record, or fails and changes nothing. Transaction markers are for [`crate::Loader`].
    pub fn replay(&mut self, record: &MetadataRecord) -> Result<(), ReplayError> {
        use MetadataRecord as R;
        match record {
            R::FeatureLevel(record) => self.set_feature(record)?,
            R::RegisterBroker(record) => _ = self.brokers.insert(record.broker_id, Broker(record.clone()).into()),
            R::BrokerRegistrationChange(change) => self.change_broker(change)?,
            R::FenceBroker(record) => self.change_broker(&fencing(record.id, record.epoch, 1))?,
            R::UnfenceBroker(record) => self.change_broker(&fencing(record.id, record.epoch, -1))?,
            R::UnregisterBroker(record) => {
                self.broker_at(record.broker_id, record.broker_epoch)?;
                self.brokers.remove(&record.broker_id);
            }
            R::RegisterController(record) => {
                self.controllers.insert(record.controller_id, ControllerNode(record.clone()).into());
            }
            R::UnregisterController(record) => _ = self.controllers.remove(&record.controller_id),
            R::Topic(record) => self.create_topic(record)?,
            R::RemoveTopic(record) => self.remove_topic(record.topic_id)?,
            R::Partition(record) => {
                let partition = Partition::from_record(record)?;
                self.topic_mut(record.topic_id)?.partitions.insert(record.partition_id, partition.into());
            }
            R::PartitionChange(change) => {
                let topic = change.topic_id;
                let index = change.partition_id;
                let partition = self.topic_mut(topic)?.partitions.get_mut(&index);
                let partition = partition.ok_or(ReplayError::UnknownPartition { topic, index })?;
                *partition = partition.changed(change)?.into();
            }
            R::ClearElr(record) => self.clear_elrs(&record.topic_name)?,
            R::Config(record) => self.set_config(record),
            R::ProducerIds(record) => self.producer_ids = Some(record.clone()),
            R::ClientQuota(record) => self.set_quota(record),
            R::AccessControlEntry(record) => _ = self.acls.insert(record.id, record.clone()),
            R::RemoveAccessControlEntry(record) => _ = self.acls.remove(&record.id),
            R::UserScramCredential(record) => {
                self.scram_credentials.insert((record.name.clone(), record.mechanism), record.clone());
            }
            R::RemoveUserScramCredential(record) => {
                self.scram_credentials.remove(&(record.name.clone(), record.mechanism));
            }
            R::DelegationToken(record) => _ = self.delegation_tokens.insert(record.token_id.clone(), record.clone()),
            R::RemoveDelegationToken(record) => _ = self.delegation_tokens.remove(&record.token_id),
            R::NoOp(_) | R::ZkMigrationState(_) => {}
            R::BeginTransaction(_) | R::EndTransaction(_) | R::AbortTransaction(_) => {}
        }
        Ok(())
    }

    fn set_feature(&mut self, record: &FeatureLevelRecord) -> Result<(), ReplayError> {
        let level = record.feature_level;
        if record.name == METADATA_VERSION && level > MetadataVersion::LATEST.level() {
            return Err(ReplayError::UnknownMetadataVersion(level));
        }
        if level == 0 || record.name == KRAFT_VERSION {
            self.features.remove(&record.name);
        } else {
            self.features.insert(record.name.clone(), record.clone());
        }
        Ok(())
    }

    fn broker_at(&self, id: NodeId, epoch: BrokerEpoch) -> Result<&Broker, ReplayError> {
        self.broker(id).filter(|broker| broker.epoch() == epoch).ok_or(ReplayError::UnknownBroker { id, epoch })
    }

    fn change_broker(&mut self, change: &BrokerRegistrationChangeRecord) -> Result<(), ReplayError> {
        let changed = self.broker_at(change.broker_id, change.broker_epoch)?.changed(change)?;
        self.brokers.insert(change.broker_id, changed.into());
        Ok(())
    }

    fn create_topic(&mut self, record: &TopicRecord) -> Result<(), ReplayError> {
        if self.topic(&record.name).or(self.topic_by_id(record.topic_id)).is_some() {
            return Err(ReplayError::DuplicateTopic { name: record.name.clone(), id: record.topic_id });
        }
        let topic = Topic::from_record(record);
        self.topic_ids.insert(topic.name.clone(), topic.id);
        self.topics.insert(topic.id, topic.into());
        Ok(())
    }

    fn remove_topic(&mut self, id: Uuid) -> Result<(), ReplayError> {
        let topic = self.topics.remove(&id).ok_or_else(|| ReplayError::UnknownTopic(id.to_string()))?;
        self.topic_ids.remove(&topic.name);
        self.configs.remove(&ConfigResource::topic(&topic.name));
        Ok(())
    }

    fn topic_mut(&mut self, id: Uuid) -> Result<&mut Topic, ReplayError> {
        self.topics.get_mut(&id).map(Arc::make_mut).ok_or_else(|| ReplayError::UnknownTopic(id.to_string()))
    }

    /// The empty name stands for every topic.
    fn clear_elrs(&mut self, name: &str) -> Result<(), ReplayError> {
        let ids = match name {
            "" => self.topics.keys().copied().collect(),
            _ => vec![self.topic(name).ok_or_else(|| ReplayError::UnknownTopic(name.to_owned()))?.id],
        };
        ids.into_iter().try_for_each(|id| self.topic_mut(id).map(Topic::clear_elrs))
    }

    fn set_config(&mut self, record: &ConfigRecord) {
        let resource = ConfigResource::new(ResourceKind(record.resource_type), &record.resource_name);
        let mut configs = self.configs.remove(&resource).unwrap_or_default();
        Arc::make_mut(&mut configs).replay(record);
        if !configs.is_empty() {
            self.configs.insert(resource, configs);
        }
    }

    fn set_quota(&mut self, record: &ClientQuotaRecord) {
        let mut entity: Vec<_> =
            record.entity.iter().map(|part| (part.entity_type.clone(), part.entity_name.clone())).collect();
        entity.sort();
        let id = (entity, record.key.clone());
        if record.remove {
            self.quotas.remove(&id);
        } else {
            self.quotas.insert(id, record.clone());
        }
    }
}

fn fencing(broker_id: NodeId, broker_epoch: BrokerEpoch, fenced: i8) -> BrokerRegistrationChangeRecord {
    BrokerRegistrationChangeRecord { broker_id, broker_epoch, fenced, ..Default::default() }
}
