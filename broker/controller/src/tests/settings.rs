//! Dynamic configs and feature levels.

use kraftd_protocol::update_features_request::FeatureUpdateKey;

use super::*;

const MIN_ISR: &str = "min.insync.replicas";
const UP: i8 = 1;
const DOWN: i8 = 2;

fn value<'a>(cluster: &'a Cluster, resource: &ConfigResource, key: &str) -> Option<&'a str> {
    cluster.controller.image().configs(resource).get(key)
}

fn update(cluster: &mut Cluster, updates: &[(&str, i16, i8)]) -> ErrorCode {
    let updates = updates.iter().map(|&(name, max_version_level, upgrade_type)| FeatureUpdateKey {
        feature: name.into(),
        max_version_level,
        upgrade_type,
        ..Default::default()
    });
    cluster.call(&UpdateFeaturesRequest { feature_updates: updates.collect(), ..Default::default() }).error_code
}

#[test]
fn a_list_is_edited_from_its_default_and_other_types_are_not() {
    let (mut cluster, topic) = (Cluster::with_topic(WITH_ELR, &[1], &[]), ConfigResource::topic("t"));
    cluster.edit(&topic, 2, "cleanup.policy", "compact,delete");
    assert_eq!(value(&cluster, &topic, "cleanup.policy"), Some("delete,compact"));
    cluster.edit(&topic, 3, "cleanup.policy", "delete");
    assert_eq!(value(&cluster, &topic, "cleanup.policy"), Some("compact"));
    assert_eq!(cluster.edit(&topic, 2, "retention.ms", "1"), ErrorCode::INVALID_CONFIG);
}

#[test]
fn changing_min_isr_clears_the_eligible_replicas() {
    for resource in [ConfigResource::topic("t"), ConfigResource::cluster()] {
        let mut cluster = Cluster::new(WITH_ELR, 2, &[(MIN_ISR, "2")]);
        cluster.create(topic_on("t", &[1, 2], &[]));
        cluster.fence(&[2]);
        assert_eq!(cluster.state(), "leader 1 isr [1] elr [2]");
        assert_eq!(cluster.edit(&resource, 0, MIN_ISR, "1"), ErrorCode::NONE);
        assert_eq!(cluster.state(), "leader 1 isr [1]");
    }
}

#[test]
fn with_elr_min_isr_is_cluster_wide_and_never_per_broker() {
    let mut cluster = Cluster::new(WITHOUT_ELR, 1, &[(MIN_ISR, "2")]);
    let (all, one) = (ConfigResource::cluster(), ConfigResource::broker(NodeId(1)));
    assert_eq!(cluster.edit(&one, 0, MIN_ISR, "3"), ErrorCode::NONE);
    assert_eq!(update(&mut cluster, &[(feature::ELR_VERSION, 1, UP)]), ErrorCode::NONE);
    assert_eq!((value(&cluster, &all, MIN_ISR), value(&cluster, &one, MIN_ISR)), (Some("2"), None));
    assert_eq!(cluster.edit(&one, 0, MIN_ISR, "3"), ErrorCode::INVALID_CONFIG);
    assert_eq!(cluster.edit(&all, 1, MIN_ISR, ""), ErrorCode::INVALID_CONFIG);
}

#[test]
fn features_change_together_or_not_at_all() {
    let mut cluster = Cluster::new("3.9", 1, &[]);
    let (elr, kraft) = ((feature::ELR_VERSION, 1, UP), (feature::KRAFT_VERSION, 1, UP));
    assert_eq!(update(&mut cluster, &[kraft, (feature::GROUP_VERSION, 1, UP), elr]), ErrorCode::INVALID_UPDATE_VERSION);
    assert_eq!((cluster.controller.image().features().count(), cluster.log.kraft_version), (1, 0));
    assert_eq!(update(&mut cluster, &[kraft, elr, (feature::METADATA_VERSION, 33, UP)]), ErrorCode::NONE);
    let finalized: Vec<_> = cluster.controller.image().features().collect();
    assert_eq!(
        (finalized, cluster.log.kraft_version),
        (vec![(feature::ELR_VERSION, 1), (feature::METADATA_VERSION, 33)], 1)
    );
}

#[test]
fn a_downgrade_must_be_asked_for_and_must_lose_no_metadata() {
    let mut cluster = Cluster::new("4.2", 1, &[]);
    cluster.log.kraft_version = 1;
    let metadata = feature::METADATA_VERSION;
    for refused in [
        (metadata, 27, UP),
        (metadata, 30, DOWN),
        (metadata, 22, DOWN),
        (metadata, 22, 3),
        (feature::KRAFT_VERSION, 0, DOWN),
    ] {
        assert_eq!(update(&mut cluster, &[refused]), ErrorCode::INVALID_UPDATE_VERSION, "{refused:?}");
    }
    assert_eq!(update(&mut cluster, &[(metadata, 27, DOWN), (feature::GROUP_VERSION, 0, DOWN)]), ErrorCode::NONE);
}

#[test]
fn an_upgrade_needs_the_support_of_every_broker_and_every_voter() {
    let mut cluster = Cluster::new("3.9", 0, &[]);
    let mut older = cluster.registration(1);
    older.features[0].max_supported_version = 25;
    cluster.call(&older);
    assert_eq!(update(&mut cluster, &[(feature::METADATA_VERSION, 26, UP)]), ErrorCode::INVALID_UPDATE_VERSION);
    cluster.log.voters = vec![CONTROLLER, NodeId(9001)];
    assert_eq!(update(&mut cluster, &[(feature::METADATA_VERSION, 25, UP)]), ErrorCode::INVALID_UPDATE_VERSION);
    cluster.log.voters = vec![CONTROLLER];
    assert_eq!(update(&mut cluster, &[(feature::METADATA_VERSION, 25, UP)]), ErrorCode::NONE);
}

#[test]
fn a_partition_without_a_leader_keeps_its_eligible_replicas_when_min_isr_changes() {
    for resource in [ConfigResource::topic("t"), ConfigResource::cluster()] {
        let mut cluster = Cluster::new(WITH_ELR, 3, &[(MIN_ISR, "2")]);
        cluster.create(topic_on("t", &[1, 2, 3], &[]));
        cluster.fence(&[1, 2, 3]);
        assert_eq!(cluster.edit(&resource, 0, MIN_ISR, "1"), ErrorCode::NONE);
        assert_eq!(cluster.state(), "leader -1 elr [2, 3] last [3]");
        cluster.unfence(2);
        assert_eq!(cluster.state(), "leader 2 isr [2]");
    }
}

#[test]
fn once_elr_is_off_a_replica_that_was_eligible_does_not_succeed_the_leader() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[(MIN_ISR, "2")]);
    cluster.set_isr(&[1]);
    assert_eq!(update(&mut cluster, &[(feature::ELR_VERSION, 0, DOWN)]), ErrorCode::NONE);
    assert_eq!(cluster.edit(&ConfigResource::topic("t"), 0, MIN_ISR, "1"), ErrorCode::NONE);
    cluster.fence(&[1]);
    assert_eq!(cluster.state(), "leader -1 isr [1]");
}

#[test]
fn a_padded_broker_id_names_no_resource() {
    let padded = ConfigResource { name: "0001".into(), ..ConfigResource::cluster() };
    assert_eq!(Cluster::new(WITH_ELR, 1, &[]).edit(&padded, 0, "num.io.threads", "2"), ErrorCode::INVALID_REQUEST);
}

#[test]
fn a_record_that_no_batch_can_hold_is_refused() {
    let upsertion = alter_user_scram_credentials_request::ScramCredentialUpsertion {
        name: "alice".into(),
        mechanism: 1,
        iterations: 4096,
        salt: vec![0; 8 << 20].into(),
        ..Default::default()
    };
    let request = AlterUserScramCredentialsRequest { upsertions: vec![upsertion], ..Default::default() };
    assert_eq!(Cluster::new(WITH_ELR, 0, &[]).call(&request).results[0].error_code, ErrorCode::POLICY_VIOLATION);
}
