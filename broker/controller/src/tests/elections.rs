//! ISR changes, and who leads after a failure.

use kraftd_protocol::elect_leaders_request::TopicPartitions;
use kraftd_wire::LeaderEpoch;

use super::*;

const MIN_ISR_2: &[(&str, &str)] = &[("min.insync.replicas", "2")];

fn elect(cluster: &mut Cluster, election_type: i8) -> ErrorCode {
    let topic_partitions = Some(vec![TopicPartitions { topic: "t".into(), partitions: vec![0], ..Default::default() }]);
    let response = cluster.call(&ElectLeadersRequest { election_type, topic_partitions, ..Default::default() });
    response.replica_election_results[0].partition_result[0].error_code
}

#[test]
fn only_a_new_leader_bumps_the_leader_epoch() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2, 3], &[]);
    assert_eq!(cluster.set_isr(&[1, 2]), ErrorCode::NONE);
    assert_eq!((cluster.partition().leader_epoch, cluster.partition().partition_epoch), (LeaderEpoch(0), 1));
    cluster.fence(&[1]);
    assert_eq!((cluster.partition().leader_epoch, cluster.partition().partition_epoch), (LeaderEpoch(1), 2));
}

#[test]
fn a_bad_isr_change_gets_kafkas_error_and_changes_nothing() {
    type Spoil = fn(&mut PartitionData);
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2, 3], &[]);
    cluster.fence(&[1]);
    let before = cluster.partition().clone();
    let cases: [(i32, &[i32], Spoil, ErrorCode); 12] = [
        (2, &[2], |it| it.partition_index = 1, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (2, &[2], |it| it.leader_epoch.0 += 1, ErrorCode::NOT_CONTROLLER),
        (2, &[2], |it| it.partition_epoch += 1, ErrorCode::NOT_CONTROLLER),
        (2, &[2], |it| it.leader_epoch.0 -= 1, ErrorCode::FENCED_LEADER_EPOCH),
        (2, &[2], |it| it.partition_epoch -= 1, ErrorCode::INVALID_UPDATE_VERSION),
        (2, &[2], |it| it.leader_recovery_state = 1, ErrorCode::INVALID_REQUEST),
        (3, &[2, 3], |_| {}, ErrorCode::INVALID_REQUEST),
        (2, &[3], |_| {}, ErrorCode::INVALID_REQUEST),
        (2, &[2, 4], |_| {}, ErrorCode::INVALID_REQUEST),
        (2, &[2, 2], |_| {}, ErrorCode::INVALID_REQUEST),
        (2, &[2, 1], |_| {}, ErrorCode::INELIGIBLE_REPLICA),
        (2, &[2, 3], |it| it.new_isr_with_epochs[1].broker_epoch.0 -= 1, ErrorCode::INELIGIBLE_REPLICA),
    ];
    for (sender, isr, spoil, expected) in cases {
        let mut proposal = cluster.proposal(isr);
        spoil(&mut proposal);
        assert_eq!(cluster.propose(sender, proposal.clone()), expected, "{proposal:?}");
    }
    assert_eq!(cluster.partition(), &before);

    let mut unknown_epoch = cluster.proposal(&[2]);
    unknown_epoch.new_isr_with_epochs[0].broker_epoch = BrokerEpoch::NONE;
    assert_eq!(cluster.propose(2, unknown_epoch), ErrorCode::NONE);
}

#[test]
fn without_elr_the_last_member_stays_in_the_isr_and_alone_can_lead_again() {
    let mut cluster = Cluster::with_topic(WITHOUT_ELR, &[1, 2], MIN_ISR_2);
    cluster.fence(&[1, 2]);
    cluster.unfence(1);
    assert_eq!(cluster.state(), "leader -1 isr [2]");
    cluster.crash_and_start(2);
    assert_eq!(cluster.state(), "leader 2 isr [2]");
}

#[test]
fn replicas_that_leave_below_min_isr_stay_eligible_until_it_is_reached_again() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2, 3], MIN_ISR_2);
    cluster.fence(&[1, 2, 3]);
    cluster.unfence(1);
    assert_eq!(cluster.state(), "leader -1 elr [2, 3] last [3]");
    cluster.unfence(2);
    assert_eq!(cluster.state(), "leader 2 isr [2] elr [3]");
    cluster.set_isr(&[2, 1]);
    assert_eq!(cluster.state(), "leader 2 isr [2, 1]");
}

#[test]
fn a_crashed_broker_stops_being_eligible_and_a_cleanly_stopped_one_does_not() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], MIN_ISR_2);
    cluster.fence(&[1, 2]);
    cluster.crash_and_start(2);
    assert_eq!(cluster.state(), "leader -1 elr [1] last [2]");
    cluster.start(1, cluster.epoch(1));
    assert_eq!(cluster.state(), "leader 1 isr [1]");
}

#[test]
fn with_nobody_eligible_the_last_leader_is_elected_and_must_recover() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], MIN_ISR_2);
    cluster.fence(&[1, 2]);
    cluster.crash_and_start(1);
    assert_eq!(cluster.state(), "leader -1 elr [2] last [2]");
    cluster.crash_and_start(2);
    assert_eq!(cluster.state(), "leader 2 isr [2] recovering");
    let growing = PartitionData { leader_recovery_state: 1, ..cluster.proposal(&[2, 1]) };
    assert_eq!(cluster.propose(2, growing), ErrorCode::INVALID_REQUEST);
    cluster.set_isr(&[2]);
    assert_eq!(cluster.state(), "leader 2 isr [2]");
}

#[test]
fn a_replica_that_fell_behind_leads_only_by_request_or_by_config() {
    let offline = || {
        let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
        assert_eq!(elect(&mut cluster, 1), ErrorCode::ELECTION_NOT_NEEDED);
        cluster.fence(&[2, 1]);
        assert_eq!(elect(&mut cluster, 1), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
        cluster.pass(SESSION * 100, &[2]);
        assert_eq!(cluster.state(), "leader -1 elr [1] last [1]");
        cluster
    };
    let mut by_request = offline();
    let mut by_config = offline();
    assert_eq!(elect(&mut by_request, 1), ErrorCode::NONE);
    by_config.edit(&ConfigResource::cluster(), 0, "unclean.leader.election.enable", "true");
    by_config.pass(Duration::ZERO, &[]);
    assert_eq!([by_request.state(), by_config.state()], ["leader 2 isr [2] recovering"; 2]);
}

#[test]
fn the_preferred_leader_returns_only_from_the_isr() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    assert_eq!(elect(&mut cluster, 0), ErrorCode::ELECTION_NOT_NEEDED);
    cluster.fence(&[1]);
    cluster.unfence(1);
    assert_eq!(elect(&mut cluster, 0), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    cluster.set_isr(&[2, 1]);
    assert_eq!(elect(&mut cluster, 0), ErrorCode::NONE);
    assert_eq!(cluster.state(), "leader 1 isr [2, 1]");
}

#[test]
fn leaders_are_balanced_at_the_interval_unless_that_is_turned_off() {
    for (enabled, leader) in [("true", 1), ("false", 2)] {
        let mut cluster = Cluster::new(WITH_ELR, 2, &[("auto.leader.rebalance.enable", enabled)]);
        cluster.create(topic_on("t", &[1, 2], &[]));
        cluster.fence(&[1]);
        cluster.pass(Duration::from_secs(299), &[1, 2]);
        cluster.set_isr(&[2, 1]);
        assert_eq!(cluster.partition().leader, NodeId(2));
        cluster.pass(Duration::from_secs(1), &[]);
        assert_eq!(cluster.partition().leader, NodeId(leader));
    }
}

/// The model: a record commits whenever there is a leader with the minimum ISR, and a crash loses a broker's log.
#[test]
fn whatever_fails_every_member_of_the_isr_and_the_elr_has_all_committed_records() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2, 3], MIN_ISR_2);
        let mut committed = 0;
        let mut logs = BTreeMap::<i32, u32>::from([(1, 0), (2, 0), (3, 0)]);
        for step in 0..60 {
            let broker = rng.i32(1..=3);
            let before = cluster.partition().clone();
            let mut isr: Vec<_> = before.isr.iter().map(|id| id.0).filter(|&id| id != broker).collect();
            match (rng.u8(..8), before.leader.known()) {
                (0, _) => cluster.fence(&[broker]),
                (1, _) => cluster.start(broker, cluster.epoch(broker)),
                (2, _) => {
                    logs.insert(broker, 0);
                    cluster.crash_and_start(broker);
                }
                (3, Some(_)) => drop(cluster.set_isr(&isr)),
                (4..=6, Some(leader)) => {
                    logs.insert(broker, logs[&leader.0]);
                    isr.push(broker);
                    cluster.set_isr(&isr);
                }
                _ => cluster.unfence(broker),
            }
            let Partition { leader, isr, elr, recovering, .. } = cluster.partition().clone();
            if recovering {
                // The controller has declared that records may be lost.
                committed = logs[&isr.first().or(elr.first()).map_or(broker, |id| id.0)].min(committed);
            }
            assert!(
                isr.iter().chain(&elr).all(|id| logs[&id.0] >= committed),
                "seed {seed}, step {step}: {}",
                cluster.state()
            );
            assert!(leader == NodeId::NONE || isr.contains(&leader) && !cluster.is_fenced(leader.0));
            if isr.len() >= 2 {
                committed += 1;
                logs.extend(isr.iter().map(|id| (id.0, committed)));
            }
        }
    }
}
