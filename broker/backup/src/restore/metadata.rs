//! The metadata that a restored cluster starts with.
//!
//! It is that of a cluster whose brokers have all stopped cleanly. So whichever replica starts first can lead, and no
//! election is unclean.

use kraftd_metadata::{ConfigResource, ResourceKind};
use kraftd_protocol::client_quota_record::EntityData;
use kraftd_protocol::{
    AccessControlEntryRecord, ClientQuotaRecord, MetadataRecord, PartitionRecord, ProducerIdsRecord,
    RegisterBrokerRecord, TopicRecord,
};
use kraftd_wire::{BrokerEpoch, NodeId, ProducerId, Uuid};

use super::plan::{Placed, Plan};
use crate::format::{Acl, Quota, Settings};

/// In the brokers' registrations, and in their directories' marks of a clean stop.
pub const BROKER_EPOCH: BrokerEpoch = BrokerEpoch(0);
/// Producers that outlive the old cluster may have ids that are in no saved batch.
const PRODUCER_ID_MARGIN: i64 = 1_000_000;

/// `has_elr` says whether the cluster keeps eligible leader replicas (KIP-966).
pub fn records(plan: &Plan, has_elr: bool) -> Vec<MetadataRecord> {
    let catalog = &plan.point.catalog;
    let mut rng = fastrand::Rng::with_seed(plan.derived_id.0 as u64);
    let mut records = Vec::from_iter(plan.brokers.iter().map(|broker| {
        MetadataRecord::from(RegisterBrokerRecord {
            broker_id: broker.id,
            broker_epoch: BROKER_EPOCH,
            incarnation_id: Uuid::random(&mut rng),
            rack: broker.rack.clone(),
            ..Default::default()
        })
    }));
    records.extend(settings(ConfigResource::cluster(), &plan.broker_defaults));
    for (name, topic) in &plan.topics {
        records.push(TopicRecord { name: name.clone(), topic_id: topic.id, ..Default::default() }.into());
        records.extend(settings(ConfigResource::topic(name), &topic.settings));
        records.extend(partitions(plan, topic, has_elr));
    }
    for (group, own) in &catalog.group_settings {
        records.extend(settings(ConfigResource::new(ResourceKind::GROUP, group), own));
    }
    records.extend(catalog.acls.iter().map(|it| acl(it.clone(), Uuid::random(&mut rng))));
    records.extend(catalog.quotas.iter().flat_map(quotas));
    let producer_ids = ProducerIdsRecord {
        broker_id: plan.brokers[0].id,
        broker_epoch: BROKER_EPOCH,
        next_producer_id: ProducerId(plan.point.history.producer_id) + PRODUCER_ID_MARGIN,
        ..Default::default()
    };
    records.push(producer_ids.into());
    records
}

fn settings(resource: ConfigResource, settings: &Settings) -> impl Iterator<Item = MetadataRecord> {
    settings.iter().map(move |(key, value)| resource.record(key, Some(value)).into())
}

fn partitions(plan: &Plan, topic: &Placed, has_elr: bool) -> impl Iterator<Item = MetadataRecord> {
    (0..).zip(&topic.replicas).map(move |(partition_id, replicas)| {
        MetadataRecord::from(PartitionRecord {
            partition_id,
            topic_id: topic.id,
            replicas: replicas.clone(),
            // Without ELR, a stopped partition has one replica in its ISR.
            isr: if has_elr { Vec::new() } else { replicas[..1].to_vec() },
            eligible_leader_replicas: has_elr.then(|| replicas.clone()),
            leader: NodeId::NONE,
            leader_epoch: plan.own_epoch().next(),
            partition_epoch: 0,
            // Each broker tells the controller where it has found the log.
            directories: vec![Uuid::DIRECTORY_MIGRATING; replicas.len()],
            ..Default::default()
        })
    })
}

fn acl(acl: Acl, id: Uuid) -> MetadataRecord {
    MetadataRecord::from(AccessControlEntryRecord {
        id,
        resource_type: acl.resource_type,
        resource_name: acl.resource_name,
        pattern_type: acl.pattern_type,
        principal: acl.principal,
        host: acl.host,
        operation: acl.operation,
        permission_type: acl.permission_type,
        ..Default::default()
    })
}

fn quotas(quota: &Quota) -> impl Iterator<Item = MetadataRecord> {
    let entity = Vec::from_iter(quota.entity.iter().map(|(kind, name)| EntityData {
        entity_type: kind.clone(),
        entity_name: name.clone(),
        ..Default::default()
    }));
    quota.rates.iter().filter_map(move |(key, rate)| {
        let value = rate.parse().ok()?;
        Some(ClientQuotaRecord { entity: entity.clone(), key: key.clone(), value, ..Default::default() }.into())
    })
}
