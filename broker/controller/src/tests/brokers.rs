//! Activation, registration, sessions, controlled shutdown and log directories.

use kraftd_protocol::assign_replicas_to_dirs_request as assign;
use kraftd_wire::ProducerId;

use super::*;

#[test]
fn bootstrap_cut_short_by_a_failover_is_aborted_and_written_again() {
    let first = Cluster::new(WITH_ELR, 0, &[]);
    let mut cluster = Cluster { log: Log::default(), ..Cluster::new(WITH_ELR, 0, &[]) };
    first.log.records[..2].iter().for_each(|record| cluster.log.follower.apply(record.clone()).unwrap());
    cluster.fail_over();
    assert!(matches!(
        MetadataRecord::decode(cluster.log.records[0].clone()),
        Ok((MetadataRecord::AbortTransaction(_), _))
    ));
    assert_eq!(cluster.log.records[1..], first.log.records);
}

#[test]
fn a_cluster_below_the_minimum_level_is_refused() {
    let old = FeatureLevelRecord { name: feature::METADATA_VERSION.into(), feature_level: 20, ..Default::default() };
    let bootstrap = [MetadataRecord::from(old).encode(0)];
    let activated = Controller::activate(settings(&[]), &Loader::default(), &bootstrap, 1, Instant::ZERO);
    assert_eq!(activated.unwrap_err(), ActivationError::TooOld(20));
}

fn before(epoch: BrokerEpoch) -> BrokerEpoch {
    BrokerEpoch(epoch.0 - 1)
}

#[test]
fn a_broker_is_unfenced_only_once_it_has_applied_its_own_registration() {
    let mut cluster = Cluster::new(WITH_ELR, 0, &[]);
    let registration = cluster.registration(1);
    let epoch = cluster.call(&registration).broker_epoch;
    assert_eq!(epoch.registration_offset(), cluster.log.log_end_offset() - 1);
    let behind = cluster.call(&BrokerHeartbeatRequest {
        current_metadata_offset: epoch.registration_offset() - 1,
        ..cluster.heartbeat(1)
    });
    assert!(behind.is_fenced && !behind.is_caught_up);
    cluster.unfence(1);
    let stale = cluster.call(&BrokerHeartbeatRequest { broker_epoch: before(epoch), ..cluster.heartbeat(1) });
    assert_eq!(stale.error_code, ErrorCode::STALE_BROKER_EPOCH);

    assert_eq!(cluster.call(&registration).broker_epoch, epoch, "a retry keeps the epoch");
    assert!(!cluster.is_fenced(1));
}

#[test]
fn a_bad_registration_gets_kafkas_error() {
    type Spoil = fn(&mut BrokerRegistrationRequest);
    let cases: [(Spoil, ErrorCode); 9] = [
        (|it| it.cluster_id = "other".into(), ErrorCode::INCONSISTENT_CLUSTER_ID),
        (|it| it.is_migrating_zk_broker = true, ErrorCode::BROKER_ID_NOT_REGISTERED),
        (|it| it.log_dirs.clear(), ErrorCode::INVALID_REGISTRATION),
        (|it| it.log_dirs.push(dir(2)), ErrorCode::INVALID_REGISTRATION),
        (|it| it.log_dirs.push(dir(1)), ErrorCode::INVALID_REGISTRATION),
        (|it| it.log_dirs.push(Uuid::DIRECTORY_LOST), ErrorCode::INVALID_REGISTRATION),
        (|it| it.features.clear(), ErrorCode::INVALID_REGISTRATION),
        (|it| it.features[0].max_supported_version = 30, ErrorCode::UNSUPPORTED_VERSION),
        (|it| it.features.retain(|range| range.name != feature::KRAFT_VERSION), ErrorCode::UNSUPPORTED_VERSION),
    ];
    let mut cluster = Cluster::new(WITH_ELR, 1, &[]);
    cluster.log.kraft_version = 1;
    for (spoil, expected) in cases {
        let mut registration = cluster.registration(2);
        spoil(&mut registration);
        assert_eq!(cluster.call(&registration).error_code, expected, "{registration:?}");
    }
    assert!(cluster.controller.image().broker(NodeId(2)).is_none());
}

#[test]
fn during_a_session_only_the_same_disk_after_a_clean_stop_takes_the_id() {
    let mut cluster = Cluster::new(WITH_ELR, 1, &[]);
    let epoch = cluster.epoch(1);
    for (previous_broker_epoch, disk) in [(BrokerEpoch::NONE, dir(1)), (before(epoch), dir(1)), (epoch, dir(7))] {
        let other =
            BrokerRegistrationRequest { previous_broker_epoch, log_dirs: vec![disk], ..cluster.registration(1) };
        assert_eq!(cluster.call(&other).error_code, ErrorCode::DUPLICATE_BROKER_REGISTRATION);
    }
    cluster.start(1, epoch);
    assert!(cluster.epoch(1) > epoch);
}

#[test]
fn a_silent_broker_is_fenced_and_a_new_controller_gives_it_a_whole_session_first() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2, 3], &[]);
    cluster.pass(SESSION * 2 / 3, &[2, 3]);
    cluster.fail_over();
    cluster.pass(SESSION * 2 / 3, &[2, 3]);
    assert!(!cluster.is_fenced(1));
    cluster.pass(SESSION / 3, &[2, 3]);
    assert!(cluster.is_fenced(1));
    assert_eq!(cluster.state(), "leader 2 isr [2, 3]");
}

#[test]
fn a_broker_that_is_gone_is_fenced_at_that_epoch_and_keeps_its_session() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    assert!(cluster.controller.handle_absence(NodeId(1), before(cluster.epoch(1)), Absence::Gone).is_empty());
    let batches = cluster.controller.handle_absence(NodeId(1), cluster.epoch(1), Absence::Gone);
    cluster.append(batches);
    assert_eq!(cluster.state(), "leader 2 isr [2]");
    let restarted = cluster.registration(1);
    let impostor = BrokerRegistrationRequest { log_dirs: vec![Uuid(1 << 100)], ..restarted.clone() };
    assert_eq!(cluster.call(&impostor).error_code, ErrorCode::DUPLICATE_BROKER_REGISTRATION);
    cluster.unfence(1);
    assert_eq!(cluster.call(&restarted).error_code, ErrorCode::DUPLICATE_BROKER_REGISTRATION, "it was heard since");

    let batches = cluster.controller.handle_absence(NodeId(1), cluster.epoch(1), Absence::Gone);
    cluster.append(batches);
    assert_eq!(cluster.call(&restarted).error_code, ErrorCode::NONE);
}

impl Cluster {
    fn notice(&mut self, id: i32, absence: Absence) {
        let batches = self.controller.handle_absence(NodeId(id), self.epoch(id), absence);
        self.append(batches);
    }
}

#[test]
fn a_port_that_refuses_fences_nobody_but_lets_the_same_disk_register() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    cluster.notice(1, Absence::PortRefuses);
    assert_eq!(cluster.state(), "leader 1 isr [1, 2]");
    let restarted = cluster.registration(1);
    assert_eq!(cluster.call(&restarted).error_code, ErrorCode::NONE);
}

#[test]
fn a_heartbeat_from_before_a_fencing_does_not_undo_it() {
    let fencings: [fn(&mut Cluster); 3] = [
        |it| it.notice(1, Absence::Gone),
        |it| it.pass(SESSION, &[2, 3, 4]),
        |it| drop(it.call(&BrokerHeartbeatRequest { want_shut_down: true, ..it.heartbeat(1) })),
    ];
    for (fence, fails_over) in fencings.into_iter().flat_map(|fence| [(fence, false), (fence, true)]) {
        let mut cluster = Cluster::with_topic(WITH_ELR, &[2, 1], &[]);
        let late = cluster.heartbeat(1);
        fence(&mut cluster);
        if fails_over {
            cluster.fail_over();
        }
        assert!(cluster.call(&late).is_fenced && cluster.call(&late).is_fenced);
        // A broker that is always a record behind still gets back in.
        let fresh = cluster.heartbeat(1);
        cluster.create(topic_of("later", 1, 1));
        assert!(!cluster.call(&fresh).is_fenced);
    }
}

#[test]
fn a_late_heartbeat_does_not_keep_a_dead_brokers_successor_out() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    let late = cluster.heartbeat(1);
    cluster.notice(1, Absence::Gone);
    cluster.call(&late);
    let restarted = cluster.registration(1);
    assert_eq!(cluster.call(&restarted).error_code, ErrorCode::NONE);
}

#[test]
fn an_unclean_election_waits_for_the_session_of_a_broker_that_is_presumed_dead() {
    for (release, returns) in [(WITH_ELR, true), (WITH_ELR, false), (WITHOUT_ELR, true), (WITHOUT_ELR, false)] {
        let mut cluster = Cluster::with_topic(release, &[1, 2], &[("unclean.leader.election.enable", "true")]);
        cluster.fence(&[2]);
        cluster.notice(1, Absence::Gone);
        cluster.unfence(2);
        assert_eq!(cluster.partition().leader, NodeId::NONE);
        if returns {
            cluster.unfence(1);
        } else {
            cluster.pass(SESSION, &[2, 3, 4]);
        }
        assert_eq!(cluster.partition().leader, NodeId(if returns { 1 } else { 2 }));
    }
}

#[test]
fn a_leader_may_stop_only_when_every_active_broker_has_applied_the_handover() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2, 3], &[]);
    let may_stop = |cluster: &mut Cluster, id| {
        cluster.call(&BrokerHeartbeatRequest { want_shut_down: true, ..cluster.heartbeat(id) }).should_shut_down
    };
    assert!(may_stop(&mut cluster, 4), "it leads nothing");
    assert!(!may_stop(&mut cluster, 1));
    assert_eq!(cluster.state(), "leader 2 isr [2, 3]");
    assert_eq!(cluster.set_isr(&[1, 2, 3]), ErrorCode::INELIGIBLE_REPLICA);
    cluster.unfence(2);
    assert!(!may_stop(&mut cluster, 1));
    cluster.fail_over();
    cluster.unfence(2);
    assert!(!may_stop(&mut cluster, 1) && !may_stop(&mut cluster, 1));
    cluster.unfence(3);
    assert!(may_stop(&mut cluster, 1) && cluster.is_fenced(1));
}

#[test]
fn fencing_a_broker_of_many_partitions_takes_several_batches_and_fences_it_last() {
    let mut cluster = Cluster::new(WITH_ELR, 2, &[]);
    for name in ["a", "b"] {
        assert_eq!(cluster.create(topic_of(name, 5001, 2)), ErrorCode::NONE);
    }
    let batches = cluster.controller.handle_absence(NodeId(1), cluster.epoch(1), Absence::Gone);
    assert_eq!(batches.iter().map(Vec::len).collect::<Vec<_>>(), [10_000, 3]);
    assert!(matches!(
        MetadataRecord::decode(batches[1][2].clone()),
        Ok((MetadataRecord::BrokerRegistrationChange(_), _))
    ));
}

#[test]
fn blocks_of_producer_ids_never_overlap_across_controllers() {
    let mut cluster = Cluster::new(WITH_ELR, 1, &[]);
    let request =
        AllocateProducerIdsRequest { broker_id: NodeId(1), broker_epoch: cluster.epoch(1), ..Default::default() };
    let first = cluster.call(&request);
    cluster.fail_over();
    assert_eq!(
        (first.producer_id_start, first.producer_id_len, cluster.call(&request).producer_id_start),
        (ProducerId(0), 1000, ProducerId(1000))
    );
    assert_eq!(
        cluster.call(&AllocateProducerIdsRequest { broker_epoch: BrokerEpoch(0), ..request }).error_code,
        ErrorCode::STALE_BROKER_EPOCH
    );
}

#[test]
fn whoever_takes_an_unregistered_id_is_neither_in_sync_nor_eligible() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[("min.insync.replicas", "2")]);
    let request = UnregisterBrokerRequest { broker_id: NodeId(1), ..Default::default() };
    assert_eq!(cluster.call(&request).error_code, ErrorCode::NONE);
    assert_eq!(cluster.call(&request).error_code, ErrorCode::BROKER_ID_NOT_REGISTERED);
    cluster.start(1, BrokerEpoch::NONE);
    assert_eq!(cluster.state(), "leader 2 isr [2]");
}

#[test]
fn any_registered_controller_but_the_active_one_can_be_unregistered() {
    for (release, expected) in [
        ("4.4", [ErrorCode::INVALID_REQUEST, ErrorCode::NONE, ErrorCode::CONTROLLER_ID_NOT_REGISTERED]),
        ("4.3", [ErrorCode::INVALID_REQUEST, ErrorCode::UNSUPPORTED_VERSION, ErrorCode::UNSUPPORTED_VERSION]),
    ] {
        let mut cluster = Cluster::new(release, 0, &[]);
        cluster.call(&ControllerRegistrationRequest { controller_id: NodeId(9001), ..Default::default() });
        let unregister = |id| {
            cluster.call(&UnregisterControllerRequest { controller_id: NodeId(id), ..Default::default() }).error_code
        };
        assert_eq!([9000, 9001, 9001].map(unregister), expected);
    }
}

fn assign_dir(cluster: &mut Cluster, broker: i32, id: Uuid) -> ErrorCode {
    let topic_id = cluster.controller.image().topic("t").unwrap().id;
    let topics = vec![assign::TopicData { topic_id, partitions: vec![Default::default()], ..Default::default() }];
    let directories = vec![assign::DirectoryData { id, topics, ..Default::default() }];
    let broker_id = NodeId(broker);
    let broker_epoch = cluster.epoch(broker);
    let response =
        cluster.call(&AssignReplicasToDirsRequest { broker_id, broker_epoch, directories, ..Default::default() });
    response.directories[0].topics[0].partitions[0].error_code
}

#[test]
fn a_replica_in_a_failed_directory_leaves_the_isr_and_cannot_lead() {
    let mut cluster = Cluster::new(WITHOUT_ELR, 2, &[]);
    let two_disks = BrokerRegistrationRequest { log_dirs: vec![dir(3), dir(4)], ..cluster.registration(3) };
    cluster.call(&two_disks);
    cluster.unfence(3);
    cluster.create(topic_on("t", &[3, 1], &[("unclean.leader.election.enable", "true")]));
    assert_eq!(cluster.partition().directories, [Uuid::DIRECTORY_UNASSIGNED, dir(1)]);
    assert_eq!(assign_dir(&mut cluster, 2, dir(2)), ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(assign_dir(&mut cluster, 3, dir(4)), ErrorCode::NONE);
    assert_eq!(cluster.state(), "leader 3 isr [3, 1]");

    cluster.call(&BrokerHeartbeatRequest { offline_log_dirs: vec![dir(4)], ..cluster.heartbeat(3) });
    assert_eq!(cluster.state(), "leader 1 isr [1]");
    assert_eq!(assign_dir(&mut cluster, 1, Uuid::DIRECTORY_LOST), ErrorCode::NONE);
    assert_eq!(cluster.state(), "leader -1 isr [1]");
}

#[test]
fn a_fully_cordoned_broker_gets_no_new_replicas() {
    let mut cluster = Cluster::new(WITH_ELR, 2, &[]);
    cluster.call(&BrokerHeartbeatRequest { cordoned_log_dirs: Some(vec![dir(1)]), ..cluster.heartbeat(1) });
    assert_eq!(cluster.create(topic_of("t", 1, 2)), ErrorCode::INVALID_REPLICATION_FACTOR);
    assert_eq!(cluster.create(topic_on("t", &[1], &[])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    cluster.call(&BrokerHeartbeatRequest { cordoned_log_dirs: Some(vec![]), ..cluster.heartbeat(1) });
    assert_eq!(cluster.create(topic_of("t", 1, 2)), ErrorCode::NONE);
}

#[test]
fn a_replica_that_starts_again_in_another_directory_is_no_longer_eligible() {
    let mut cluster = Cluster::new(WITH_ELR, 1, &[]);
    let two_disks = BrokerRegistrationRequest { log_dirs: vec![dir(2), dir(3)], ..cluster.registration(2) };
    cluster.call(&two_disks);
    cluster.unfence(2);
    cluster.create(topic_on("t", &[1, 2], &[("min.insync.replicas", "2")]));
    assign_dir(&mut cluster, 2, dir(3));
    cluster.fence(&[2, 1]);
    // After a clean stop, with the second disk taken out of log.dirs.
    cluster.start(2, cluster.epoch(2));
    assert_eq!(assign_dir(&mut cluster, 2, dir(2)), ErrorCode::NONE);
    assert_eq!(cluster.state(), "leader -1 elr [1] last [1]");
}

#[test]
fn a_replica_that_has_stepped_aside_stays_eligible() {
    let mut cluster = Cluster::new(WITH_ELR, 2, &[]);
    cluster.create(topic_on("t", &[1, 2], &[("min.insync.replicas", "2")]));
    assign_dir(&mut cluster, 1, Uuid::DIRECTORY_LOST);
    assign_dir(&mut cluster, 1, dir(1));
    assert_eq!(cluster.state(), "leader 2 isr [2] elr [1]");
}

#[test]
fn the_last_complete_replica_is_not_passed_over_for_stepping_aside() {
    for (release, returns) in [(WITH_ELR, true), (WITH_ELR, false), (WITHOUT_ELR, true), (WITHOUT_ELR, false)] {
        let mut cluster = Cluster::with_topic(release, &[1, 2, 3], &[("unclean.leader.election.enable", "true")]);
        cluster.pass(Duration::ZERO, &[]);
        cluster.set_isr(&[1, 2]);
        cluster.fence(&[2]);
        assign_dir(&mut cluster, 1, Uuid::DIRECTORY_LOST);
        assert_eq!(cluster.partition().leader, NodeId::NONE);
        if returns {
            assign_dir(&mut cluster, 1, dir(1));
            assert_eq!(cluster.state(), "leader 1 isr [1]");
        } else {
            cluster.pass(Duration::from_secs(300), &[1, 3, 4]);
            assert_eq!(cluster.state(), "leader 3 isr [3] recovering");
        }
    }
}

#[test]
fn an_unclean_election_that_was_held_back_waits_a_session_under_a_new_controller() {
    for (release, returns) in [(WITH_ELR, true), (WITH_ELR, false), (WITHOUT_ELR, true), (WITHOUT_ELR, false)] {
        let mut cluster = Cluster::with_topic(release, &[1, 2], &[("unclean.leader.election.enable", "true")]);
        cluster.set_isr(&[1]);
        cluster.notice(1, Absence::Gone);
        cluster.fail_over();
        cluster.pass(SESSION / 2, &[2, 3, 4]);
        assert_eq!(cluster.partition().leader, NodeId::NONE);
        if returns {
            let restarted = cluster.registration(1);
            assert_eq!(cluster.call(&restarted).error_code, ErrorCode::NONE);
        } else {
            cluster.pass(SESSION / 2, &[2, 3, 4]);
            assert_eq!(cluster.state(), "leader 2 isr [2] recovering");
        }
    }
}

#[test]
fn a_replica_that_is_recorded_as_lost_is_eligible_only_while_its_broker_has_every_directory() {
    for (fails, kept, is_eligible) in [(false, 2, true), (false, 1, false), (true, 1, false)] {
        let mut cluster = Cluster::new(WITH_ELR, 1, &[]);
        let disks = [dir(2), dir(3)];
        let first = BrokerRegistrationRequest { log_dirs: disks.to_vec(), ..cluster.registration(2) };
        let previous_broker_epoch = cluster.call(&first).broker_epoch;
        cluster.unfence(2);
        cluster.create(topic_on("t", &[1, 2], &[("min.insync.replicas", "2")]));
        assign_dir(&mut cluster, 2, Uuid::DIRECTORY_LOST);
        if fails {
            cluster.call(&BrokerHeartbeatRequest { offline_log_dirs: vec![dir(3)], ..cluster.heartbeat(2) });
        }
        let log_dirs = disks[..kept].to_vec();
        let second = BrokerRegistrationRequest { previous_broker_epoch, log_dirs, ..cluster.registration(2) };
        assert_eq!(cluster.call(&second).error_code, ErrorCode::NONE);
        assign_dir(&mut cluster, 2, dir(2));
        assert_eq!(cluster.partition().elr.contains(&NodeId(2)), is_eligible);
    }
}
