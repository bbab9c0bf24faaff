//! Metadata: the brokers, and who leads the partitions of some topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_auth::acl::{Operation, Resource};
use kraftd_config::broker::AUTO_CREATE_TOPICS_ENABLE;
use kraftd_metadata::{Image, Partition, Topic};
use kraftd_protocol::metadata_request::MetadataRequestTopic;
use kraftd_protocol::metadata_response::{MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic};
use kraftd_protocol::{MetadataRequest, MetadataResponse};
use kraftd_wire::{ErrorCode, NodeId, Uuid};

use super::authorized_operations::operations_if;
use super::topic_view::{Reachable, missing_topic_error};
use crate::auto_create::TopicCreator;
use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::internal_topics::is_internal;
use crate::security::Access;
use crate::shared::Shared;

/// Versions 10 and 11 have the field for an id, but Kafka never served it there.
const FIRST_WITH_TOPIC_IDS: i16 = 12;
const FIRST_WITH_LISTENER_NOT_FOUND: i16 = 6;

pub(super) async fn metadata(
    shared: &Shared,
    signals: &BrokerSignals,
    topic_creator: &Arc<TopicCreator>,
    call: &Call,
    request: MetadataRequest,
) -> MetadataResponse {
    let applied = signals.applied.get();
    let reachable = Reachable::through(&applied.image, &call.client.listener);
    let view = View { image: &applied.image, reachable: &reachable, access: &call.access, version: call.version() };
    let mut topics = match request.topics.as_deref() {
        None => view.all(),
        Some([]) if view.version == 0 => view.all(),
        Some(asked) if !is_well_formed(asked, view.version) => return malformed(asked, view.version),
        Some(asked) => view.some(asked),
    };
    if request.allow_auto_topic_creation && shared.config.settings.get(AUTO_CREATE_TOPICS_ENABLE) {
        for topic in topics.iter_mut().filter(|topic| topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
            if !call.access.allows_on_cluster(Operation::Create) {
                let checked =
                    call.access.check(Operation::Create, Resource::Topic, topic.name.as_deref().unwrap_or_default());
                topic.error_code = checked.err().unwrap_or(topic.error_code);
            }
        }
        let unknown = topics.iter().filter(|topic| topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        topic_creator.create_for(call, unknown.filter_map(|topic| topic.name.as_deref()));
    }
    for topic in topics.iter_mut().filter(|topic| topic.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED) {
        if let Some(name) = &topic.name {
            let operations = || call.access.operations(Resource::Topic, name);
            topic.topic_authorized_operations = operations_if(request.include_topic_authorized_operations, operations);
        }
    }
    let brokers = reachable.brokers().filter(|(broker, _)| !broker.is_fenced());
    let brokers = brokers.map(|(broker, endpoint)| MetadataResponseBroker {
        node_id: broker.id(),
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        rack: broker.rack().map(str::to_owned),
        ..Default::default()
    });
    MetadataResponse {
        brokers: brokers.collect(),
        cluster_id: Some(shared.cluster_id.clone()),
        controller_id: reachable.stand_in_for_controller(shared.id),
        topics,
        cluster_authorized_operations: operations_if(request.include_cluster_authorized_operations, || {
            call.access.cluster_operations()
        }),
        ..Default::default()
    }
}

fn is_well_formed(asked: &[MetadataRequestTopic], version: i16) -> bool {
    if asked.iter().any(|topic| topic.topic_id != Uuid::ZERO) {
        version >= FIRST_WITH_TOPIC_IDS
    } else {
        asked.iter().all(|topic| topic.name.is_some())
    }
}

/// Kafka checks only the versions without topic ids, and fails on the others.
fn malformed(asked: &[MetadataRequestTopic], version: i16) -> MetadataResponse {
    let error_code =
        if version < FIRST_WITH_TOPIC_IDS { ErrorCode::INVALID_REQUEST } else { ErrorCode::UNKNOWN_SERVER_ERROR };
    let topics = asked.iter().map(|topic| MetadataResponseTopic {
        error_code,
        name: Some(topic.name.clone().unwrap_or_default()),
        topic_id: topic.topic_id,
        ..Default::default()
    });
    MetadataResponse { topics: topics.collect(), error_code, ..Default::default() }
}

struct View<'a> {
    image: &'a Image,
    reachable: &'a Reachable<'a>,
    access: &'a Access,
    version: i16,
}

impl View<'_> {
    fn all(&self) -> Vec<MetadataResponseTopic> {
        let visible =
            self.image.topics().filter(|topic| self.access.allows(Operation::Describe, Resource::Topic, &topic.name));
        visible.map(|topic| self.topic(topic)).collect()
    }

    /// Each topic once. If any is given by its id, the names are ignored, as in Kafka.
    fn some(&self, asked: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
        let ids: BTreeSet<_> = asked.iter().filter_map(|topic| topic.topic_id.known()).collect();
        if !ids.is_empty() {
            return ids.into_iter().map(|id| self.by_id(id)).collect();
        }
        let mut seen = BTreeSet::new();
        let names = asked.iter().filter_map(|topic| topic.name.as_deref());
        names.filter(|name| seen.insert(*name)).map(|name| self.by_name(name)).collect()
    }

    fn by_id(&self, topic_id: Uuid) -> MetadataResponseTopic {
        let topic = self.image.topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID);
        match topic.and_then(|it| self.access.check(Operation::Describe, Resource::Topic, &it.name).map(|()| it)) {
            Ok(topic) => self.topic(topic),
            Err(error_code) => MetadataResponseTopic { error_code, name: None, topic_id, ..Default::default() },
        }
    }

    fn by_name(&self, name: &str) -> MetadataResponseTopic {
        if let Err(error_code) = self.access.check(Operation::Describe, Resource::Topic, name) {
            return MetadataResponseTopic { error_code, name: Some(name.to_owned()), ..Default::default() };
        }
        match self.image.topic(name) {
            Some(topic) => self.topic(topic),
            None => MetadataResponseTopic {
                error_code: missing_topic_error(name),
                name: Some(name.to_owned()),
                is_internal: is_internal(name),
                ..Default::default()
            },
        }
    }

    fn topic(&self, topic: &Topic) -> MetadataResponseTopic {
        MetadataResponseTopic {
            name: Some(topic.name.to_string()),
            topic_id: topic.id,
            is_internal: is_internal(&topic.name),
            partitions: topic.partitions().map(|(index, partition)| self.partition(index, partition)).collect(),
            ..Default::default()
        }
    }

    fn partition(&self, partition_index: i32, partition: &Partition) -> MetadataResponsePartition {
        // Clients of version 0 fail on a replica that is not among the brokers.
        let shown = |ids: &[NodeId]| {
            ids.iter().copied().filter(|&id| self.version > 0 || self.reachable.is_alive(id)).collect()
        };
        let replica_nodes: Vec<_> = shown(&partition.replicas);
        let leader_id = self.reachable.leader(partition);
        let lacks_listener = || self.image.broker(partition.leader).is_some();
        let error_code = match leader_id {
            NodeId::NONE if self.version >= FIRST_WITH_LISTENER_NOT_FOUND && lacks_listener() => {
                ErrorCode::LISTENER_NOT_FOUND
            }
            NodeId::NONE => ErrorCode::LEADER_NOT_AVAILABLE,
            _ if replica_nodes.len() < partition.replicas.len() => ErrorCode::REPLICA_NOT_AVAILABLE,
            _ => ErrorCode::NONE,
        };
        MetadataResponsePartition {
            error_code,
            partition_index,
            leader_id,
            leader_epoch: partition.leader_epoch,
            replica_nodes,
            isr_nodes: shown(&partition.isr),
            offline_replicas: self.reachable.offline_replicas(partition),
            ..Default::default()
        }
    }
}
