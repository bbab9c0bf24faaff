//! Reassignments.

use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_wire::LeaderEpoch;

use super::*;

fn request(replicas: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    let partitions = vec![ReassignablePartition { replicas: replicas.map(ids), ..Default::default() }];
    let topics = vec![ReassignableTopic { name: "t".into(), partitions, ..Default::default() }];
    AlterPartitionReassignmentsRequest { topics, ..Default::default() }
}

fn reassign(cluster: &mut Cluster, replicas: Option<&[i32]>) -> ErrorCode {
    cluster.call(&request(replicas)).responses[0].partitions[0].error_code
}

#[test]
fn old_replicas_go_only_once_all_new_ones_are_in_sync() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    reassign(&mut cluster, Some(&[4, 3]));
    cluster.set_isr(&[1, 2, 3]);
    assert_eq!(cluster.state(), "leader 1 isr [1, 2, 3] adding [3, 4] removing [1, 2]");
    let listed = cluster.call(&ListPartitionReassignmentsRequest::default());
    assert_eq!(listed.topics[0].partitions[0].replicas, ids(&[4, 3, 1, 2]));

    assert_eq!(cluster.set_isr(&[1, 2, 3, 4]), ErrorCode::NEW_LEADER_ELECTED);
    assert_eq!(cluster.state(), "leader 4 isr [3, 4]");
    assert_eq!(
        (&cluster.partition().replicas, &cluster.partition().directories),
        (&ids(&[4, 3]), &vec![dir(4), dir(3)])
    );
    assert!(cluster.call(&ListPartitionReassignmentsRequest::default()).topics.is_empty());
}

#[test]
fn fewer_replicas_wait_for_all_that_stay_and_then_bump_the_leader_epoch() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2, 3], &[]);
    cluster.set_isr(&[1, 3]);
    reassign(&mut cluster, Some(&[1, 2]));
    assert_eq!(cluster.state(), "leader 1 isr [1, 3] removing [3]");
    assert_eq!(cluster.set_isr(&[1, 3, 2]), ErrorCode::NONE);
    assert_eq!((cluster.state().as_str(), cluster.partition().leader_epoch), ("leader 1 isr [1, 2]", LeaderEpoch(1)));
}

#[test]
fn cancelling_restores_the_old_replicas() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    assert_eq!(reassign(&mut cluster, None), ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
    reassign(&mut cluster, Some(&[3, 4]));
    cluster.set_isr(&[1, 2, 3]);
    assert_eq!(reassign(&mut cluster, None), ErrorCode::NONE);
    assert_eq!((cluster.state().as_str(), &cluster.partition().replicas), ("leader 1 isr [1, 2]", &ids(&[1, 2])));
}

#[test]
fn cancelling_is_refused_while_only_new_replicas_have_the_records() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1], &[]);
    reassign(&mut cluster, Some(&[3, 4]));
    cluster.set_isr(&[1, 3]);
    cluster.fence(&[1]);
    cluster.unfence(1);
    assert_eq!(reassign(&mut cluster, None), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    cluster.edit(&ConfigResource::topic("t"), 0, "unclean.leader.election.enable", "true");
    assert_eq!(reassign(&mut cluster, None), ErrorCode::NONE);
    assert_eq!(cluster.state(), "leader 1 isr [1] recovering");
}

#[test]
fn a_second_target_still_waits_for_the_replicas_that_the_first_was_adding() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    reassign(&mut cluster, Some(&[1, 3]));
    reassign(&mut cluster, Some(&[3, 4]));
    cluster.set_isr(&[1, 2, 4]);
    assert_eq!(cluster.state(), "leader 1 isr [1, 2, 4] adding [3, 4] removing [1, 2]");
}

#[test]
fn a_bad_target_is_refused() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1, 2], &[]);
    for replicas in [&[][..], &[1, 1], &[1, 7], &[-1]] {
        assert_eq!(reassign(&mut cluster, Some(replicas)), ErrorCode::INVALID_REPLICA_ASSIGNMENT, "{replicas:?}");
    }
    let same_size =
        AlterPartitionReassignmentsRequest { allow_replication_factor_change: false, ..request(Some(&[1])) };
    assert_eq!(cluster.call(&same_size).responses[0].partitions[0].error_code, ErrorCode::INVALID_REPLICATION_FACTOR);
    assert_eq!(cluster.partition().partition_epoch, 0);
}
