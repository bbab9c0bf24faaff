//! Replay, snapshots and differences, through the crate's public face.

use kraftd_protocol::client_quota_record::EntityData;
use kraftd_protocol::*;
use kraftd_wire::{BrokerEpoch, LeaderEpoch, NodeId, ProducerId, UnknownTag, Uuid};

use crate::*;

/// A record with the given fields, and defaults for the rest.
macro_rules! record {
    ($type:ident { $($field:ident: $value:expr),* }) => {
        MetadataRecord::from($type { $($field: $value,)* ..Default::default() })
    };
}

fn ids(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn topic(name: &str, id: u128, partitions: i32) -> Vec<MetadataRecord> {
    let partition = Partition { replicas: ids(&[1, 2]), isr: ids(&[1, 2]), leader: NodeId(1), ..Default::default() };
    let partitions = (0..partitions).map(|index| partition.to_record(Uuid(id), index).into());
    [record!(TopicRecord { name: name.into(), topic_id: Uuid(id) })].into_iter().chain(partitions).collect()
}

fn after(image: &Image, records: impl IntoIterator<Item = MetadataRecord>) -> Image {
    let mut image = image.clone();
    records.into_iter().for_each(|record| image.replay(&record).unwrap());
    image
}

fn orders() -> Image {
    after(&Image::default(), topic("orders", 100, 3))
}

fn load(loader: &mut Loader, record: MetadataRecord) -> Result<(), ReplayError> {
    loader.apply(MetadataVersion::LATEST.encode(&record))
}

#[test]
fn naming_the_leader_bumps_its_epoch_and_every_change_bumps_the_partitions() {
    let shrink = record!(PartitionChangeRecord { topic_id: Uuid(100), partition_id: 0, isr: Some(ids(&[1])) });
    let same_leader = record!(PartitionChangeRecord { topic_id: Uuid(100), partition_id: 0, leader: NodeId(1) });
    let image = after(&orders(), [shrink, same_leader]);
    let partition = image.partition("orders", 0).unwrap();
    assert_eq!((partition.leader_epoch, partition.partition_epoch, &partition.isr), (LeaderEpoch(1), 2, &ids(&[1])));
}

#[test]
fn clearing_elrs_touches_only_partitions_that_have_them() {
    let elr = record!(PartitionChangeRecord {
        topic_id: Uuid(100),
        partition_id: 1,
        eligible_leader_replicas: Some(ids(&[2]))
    });
    let image = after(&orders(), [elr, record!(ClearElrRecord {})]);
    let states: Vec<_> =
        image.topic("orders").unwrap().partitions().map(|(_, p)| (p.partition_epoch, p.elr.len())).collect();
    assert_eq!(states, [(0, 0), (2, 0), (0, 0)]);
}

#[test]
fn a_removed_topic_takes_its_configs_along() {
    let resource = ConfigResource::topic("orders");
    let configured = after(&orders(), [resource.record("retention.ms", Some("1")).into()]);
    let removed = after(&configured, [record!(RemoveTopicRecord { topic_id: Uuid(100) })]);
    assert_eq!(removed, Image::default());
    assert_eq!(removed.configs_changed_since(&configured).collect::<Vec<_>>(), [&resource]);
}

#[test]
fn differences_list_deletions_first_and_only_the_partitions_that_changed() {
    let old = after(&orders(), [topic("quiet", 101, 2), topic("reborn", 109, 1)].concat());
    let changes = vec![
        record!(PartitionChangeRecord { topic_id: Uuid(100), partition_id: 2, leader: NodeId(2) }),
        record!(RemoveTopicRecord { topic_id: Uuid(109) }),
    ];
    let new = after(&old, [changes, topic("reborn", 102, 1)].concat());
    let found: Vec<_> = new
        .topics_changed_since(&old)
        .flat_map(|topic| {
            topic.partitions().map(move |p| (topic.topic().id.0, p.index, p.old.is_some(), p.new.is_some()))
        })
        .collect();
    assert_eq!(found, [(109, 0, true, false), (100, 2, true, true), (102, 0, false, true)]);
    assert!(std::ptr::eq(old.topic("quiet").unwrap(), new.topic("quiet").unwrap()));
}

#[test]
fn a_record_that_does_not_fit_is_an_error_and_changes_nothing() {
    let image =
        after(&orders(), [record!(RegisterBrokerRecord { broker_id: NodeId(1), broker_epoch: BrokerEpoch(5) })]);
    for record in [
        record!(TopicRecord { name: "orders".into(), topic_id: Uuid(7) }),
        record!(TopicRecord { name: "other".into(), topic_id: Uuid(100) }),
        record!(RemoveTopicRecord { topic_id: Uuid(7) }),
        record!(PartitionRecord { topic_id: Uuid(7) }),
        record!(PartitionChangeRecord { topic_id: Uuid(100), partition_id: 3 }),
        record!(PartitionChangeRecord { topic_id: Uuid(100), partition_id: 0, directories: Some(vec![Uuid(500)]) }),
        record!(PartitionChangeRecord { topic_id: Uuid(100), partition_id: 0, leader_recovery_state: 2 }),
        record!(ClearElrRecord { topic_name: "other".into() }),
        record!(FenceBrokerRecord { id: NodeId(1), epoch: BrokerEpoch(4) }),
        record!(UnregisterBrokerRecord { broker_id: NodeId(2) }),
        record!(BrokerRegistrationChangeRecord { broker_id: NodeId(1), broker_epoch: BrokerEpoch(5), fenced: 9 }),
        record!(FeatureLevelRecord { name: feature::METADATA_VERSION.into(), feature_level: 34 }),
    ] {
        let mut replayed = image.clone();
        assert!(replayed.replay(&record).is_err(), "{record:?}");
        assert_eq!(replayed, image);
    }
}

#[test]
fn a_transaction_shows_nothing_until_it_ends() {
    for (marker, expected) in
        [(record!(EndTransactionRecord {}), orders()), (record!(AbortTransactionRecord {}), Image::default())]
    {
        let mut loader = Loader::default();
        load(&mut loader, record!(BeginTransactionRecord {})).unwrap();
        topic("orders", 100, 3).into_iter().for_each(|record| load(&mut loader, record).unwrap());
        assert!(loader.in_transaction() && loader.image().topic("orders").is_none());
        assert!(load(&mut loader, record!(BeginTransactionRecord {})).is_err());
        load(&mut loader, marker.clone()).unwrap();
        assert_eq!(loader.image(), &expected);
        assert!(load(&mut loader, marker).is_err());
    }
}

#[test]
fn a_snapshot_rebuilds_everything_even_what_kraftd_does_not_use() {
    let tags = || vec![UnknownTag { tag: 77, data: vec![1, 2] }];
    let user = vec![EntityData { entity_type: "user".into(), entity_name: None, ..Default::default() }];
    let records = [
        record!(FeatureLevelRecord { name: feature::METADATA_VERSION.into(), feature_level: 33 }),
        FeatureLevelRecord { name: feature::GROUP_VERSION.into(), feature_level: 1, unknown_tags: tags() }.into(),
        record!(RegisterBrokerRecord {
            log_dirs: vec![Uuid(500)],
            cordoned_log_dirs: Some(vec![Uuid(500)]),
            unknown_tags: tags()
        }),
        record!(RegisterControllerRecord { unknown_tags: tags() }),
        TopicRecord { name: "t".into(), topic_id: Uuid(100), unknown_tags: tags() }.into(),
        record!(PartitionRecord {
            topic_id: Uuid(100),
            partition_id: 0,
            last_known_elr: Some(ids(&[1])),
            unknown_tags: tags()
        }),
        record!(ConfigRecord { resource_type: 64, name: "k".into(), unknown_tags: tags() }),
        record!(ClientQuotaRecord { entity: user, key: "rate".into(), value: 1.5 }),
        record!(ProducerIdsRecord { next_producer_id: ProducerId(2000) }),
        record!(AccessControlEntryRecord { id: Uuid(600), principal: "User:a".into() }),
        record!(UserScramCredentialRecord { name: "a".into(), iterations: 4096 }),
        record!(DelegationTokenRecord { token_id: "token".into() }),
    ];
    let image = after(&Image::default(), records.clone());
    let written: Vec<_> = image.snapshot().map(|value| MetadataRecord::decode(value).unwrap().0).collect();
    assert_eq!(written, records);
}

#[test]
fn records_are_written_at_the_versions_of_the_clusters_level() {
    for (level, expected) in [(21, [0, 3, 0, 1]), (23, [0, 3, 0, 2]), (30, [0, 4, 0, 2])] {
        let feature = record!(FeatureLevelRecord { name: feature::METADATA_VERSION.into(), feature_level: level });
        let image =
            after(&Image::default(), [vec![feature, record!(RegisterBrokerRecord {})], topic("t", 100, 1)].concat());
        let versions: Vec<_> = image.snapshot().map(|value| MetadataRecord::decode(value).unwrap().1).collect();
        assert_eq!(versions, expected, "level {level}");
    }
}
