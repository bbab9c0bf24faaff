//! The image: all of the cluster's metadata at one point of the log.

use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use kraftd_protocol::{
    AccessControlEntryRecord, ClientQuotaRecord, DelegationTokenRecord, FeatureLevelRecord, MetadataRecord,
    ProducerIdsRecord, UserScramCredentialRecord,
};
use kraftd_wire::{NodeId, ProducerId, Uuid};

use crate::configs::NO_CONFIGS;
use crate::difference::differences;
use crate::feature::METADATA_VERSION;
use crate::{Broker, ConfigResource, Configs, ControllerNode, MetadataVersion, Partition, Topic, TopicChange};

/// A quota's entity, as sorted pairs of type and name, and its key.
pub(crate) type QuotaId = (Vec<(String, Option<String>)>, String);

/// The cluster's metadata. A clone costs a few reference counts, and replay copies only what it changes.
#[derive(Debug, Clone, Default)]
pub struct Image {
    pub(crate) features: OrdMap<String, FeatureLevelRecord>,
    pub(crate) brokers: OrdMap<NodeId, Arc<Broker>>,
    pub(crate) controllers: OrdMap<NodeId, Arc<ControllerNode>>,
    pub(crate) topics: OrdMap<Uuid, Arc<Topic>>,
    pub(crate) topic_ids: OrdMap<Arc<str>, Uuid>,
    pub(crate) configs: OrdMap<ConfigResource, Arc<Configs>>,
    pub(crate) producer_ids: Option<ProducerIdsRecord>,
    pub(crate) acls: OrdMap<Uuid, AccessControlEntryRecord>,
    pub(crate) scram_credentials: OrdMap<(String, i8), UserScramCredentialRecord>,
    pub(crate) quotas: OrdMap<QuotaId, ClientQuotaRecord>,
    pub(crate) delegation_tokens: OrdMap<String, DelegationTokenRecord>,
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.snapshot().eq(other.snapshot())
    }
}

impl Image {
    /// `None` until the bootstrap records have been replayed.
    pub fn metadata_version(&self) -> Option<MetadataVersion> {
        MetadataVersion::from_level(self.feature_level(METADATA_VERSION))
    }

    /// The finalized level of a feature other than `kraft.version`.
    pub fn feature_level(&self, name: &str) -> i16 {
        self.features.get(name).map_or(0, |record| record.feature_level)
    }

    /// The finalized features that are above level 0, by name.
    pub fn features(&self) -> impl Iterator<Item = (&str, i16)> {
        self.features.values().map(|record| (record.name.as_str(), record.feature_level))
    }

    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    /// All registered brokers, fenced or not, by id.
    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().map(Arc::as_ref)
    }

    pub fn controller(&self, id: NodeId) -> Option<&ControllerNode> {
        self.controllers.get(&id).map(Arc::as_ref)
    }

    /// By id.
    pub fn controllers(&self) -> impl Iterator<Item = &ControllerNode> {
        self.controllers.values().map(Arc::as_ref)
    }

    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topic_by_id(*self.topic_ids.get(name)?)
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<&Topic> {
        self.topics.get(&id).map(Arc::as_ref)
    }

    /// By name.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topic_ids.values().filter_map(|&id| self.topic_by_id(id))
    }

    pub fn partition(&self, topic: &str, index: i32) -> Option<&Partition> {
        self.topic(topic)?.partition(index)
    }

    /// What is set dynamically on `resource` itself.
    pub fn configs(&self, resource: &ConfigResource) -> &Configs {
        self.configs.get(resource).map_or(&NO_CONFIGS, Arc::as_ref)
    }

    /// The resources that have dynamic configs.
    pub fn config_resources(&self) -> impl Iterator<Item = &ConfigResource> {
        self.configs.keys()
    }

    /// The first producer id that no broker has been given.
    pub fn next_producer_id(&self) -> ProducerId {
        self.producer_ids.as_ref().map_or(ProducerId(0), |record| record.next_producer_id)
    }

    pub fn acls(&self) -> impl Iterator<Item = &AccessControlEntryRecord> {
        self.acls.values()
    }

    pub fn delegation_token(&self, id: &str) -> Option<&DelegationTokenRecord> {
        self.delegation_tokens.get(id)
    }

    /// By id, with those that have expired and have not been removed yet.
    pub fn delegation_tokens(&self) -> impl Iterator<Item = &DelegationTokenRecord> {
        self.delegation_tokens.values()
    }

    /// By entity.
    pub fn quotas(&self) -> impl Iterator<Item = &ClientQuotaRecord> {
        self.quotas.values()
    }

    /// True only if both images have the same ACLs and quotas. It compares no entries, so it can be wrongly false.
    pub fn shares_acls_and_quotas_with(&self, other: &Self) -> bool {
        (self.acls.ptr_eq(&other.acls) || self.acls.is_empty() && other.acls.is_empty())
            && (self.quotas.ptr_eq(&other.quotas) || self.quotas.is_empty() && other.quotas.is_empty())
    }

    /// The same for SCRAM credentials.
    pub fn shares_scram_credentials_with(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|image| &image.scram_credentials);
        own.ptr_eq(others) || own.is_empty() && others.is_empty()
    }

    /// The same for delegation tokens.
    pub fn shares_delegation_tokens_with(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|image| &image.delegation_tokens);
        own.ptr_eq(others) || own.is_empty() && others.is_empty()
    }

    pub fn scram_credential(&self, user: &str, mechanism: i8) -> Option<&UserScramCredentialRecord> {
        self.scram_credentials.get(&(user.to_owned(), mechanism))
    }

    /// By user.
    pub fn scram_credentials(&self) -> impl Iterator<Item = &UserScramCredentialRecord> {
        self.scram_credentials.values()
    }

    /// The topics that differ from those of `old`, which may be any other image.
    ///
    /// Deletions come first, because a new topic may have taken the name of a deleted one.
    pub fn topics_changed_since<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = TopicChange<'a>> {
        let mut changes: Vec<_> =
            differences(&old.topics, &self.topics).map(|(_, old, new)| TopicChange { old, new }).collect();
        changes.sort_by_key(|change| change.new.is_some());
        changes.into_iter()
    }

    /// The resources whose configs differ from those in `old`, which may be any other image.
    pub fn configs_changed_since<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = &'a ConfigResource> {
        differences(&old.configs, &self.configs).map(|(resource, ..)| resource)
    }

    /// The values of the records that rebuild this image.
    pub fn snapshot(&self) -> impl Iterator<Item = Bytes> {
        fn kept<K: Ord, R: Clone + Into<MetadataRecord>>(
            records: &OrdMap<K, R>,
        ) -> impl Iterator<Item = MetadataRecord> {
            records.values().map(|record| record.clone().into())
        }
        // Kafka's readers need the level before anything whose meaning depends on it.
        let mut features: Vec<_> = self.features.values().cloned().collect();
        features.sort_by_key(|record| record.name != METADATA_VERSION);
        let topics = self.topics().flat_map(|topic| {
            let partitions = topic.partitions().map(|(index, partition)| partition.to_record(topic.id, index).into());
            [topic.to_record().into()].into_iter().chain(partitions)
        });
        let configs = self.configs.iter().flat_map(|(resource, configs)| configs.to_records(resource));
        let version = self.metadata_version().unwrap_or(MetadataVersion::LATEST);
        (features.into_iter().map(MetadataRecord::from))
            .chain(self.brokers().map(|broker| broker.0.clone().into()))
            .chain(self.controllers().map(|controller| controller.0.clone().into()))
            .chain(topics)
            .chain(configs.map(MetadataRecord::from))
            .chain(kept(&self.quotas))
            .chain(self.producer_ids.clone().map(MetadataRecord::from))
            .chain(kept(&self.acls))
            .chain(kept(&self.scram_credentials))
            .chain(kept(&self.delegation_tokens))
            .map(move |record| version.encode(&record))
    }
}
