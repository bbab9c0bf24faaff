//! The conditions.

use k8s_openapi::jiff::SignedDuration;
use kraftd_wire::NodeId;
use serde_json::json;

use super::world::World;
use crate::plan::Action;

const UNDER_REPLICATED: &str = "UnderReplicatedPartitions";

#[test]
fn under_replication_names_its_cause() {
    let mut world = World::dedicated();
    world.crash(1);
    world.reconcile(usize::MAX);
    world.assert(UNDER_REPLICATED, "True BrokerDown", "1 under-replicated; at fault: broker 1; partitions: orders-0");
    world.assert("Ready", "False NodeDown", "demo-broker-1");
    world.assert("Available", "True Available", "");

    world.lagging.insert(NodeId(1));
    world.settle();
    world.assert(UNDER_REPLICATED, "True FollowerLagging", "");
    world.now += SignedDuration::from_hours(1);
    world.pod(1).long_ready = true;
    world.settle();
    world.assert(UNDER_REPLICATED, "True FollowerStuck", "");
}

#[test]
fn a_roll_is_not_ready_and_its_under_replication_is_planned_from_start_to_end() {
    let mut world = World::dedicated();
    world.edit(json!({"resources": {"requests": {"cpu": 1}}}));
    let mut causes = std::collections::BTreeSet::new();
    world.reconcile(usize::MAX);
    while world.condition("Ready").0 != "True Ready" {
        world.assert("Reconciling", "True Rolling", "");
        causes.insert(world.condition(UNDER_REPLICATED).0);
        world.tick();
        world.reconcile(usize::MAX);
    }
    assert_eq!(Vec::from_iter(causes), ["False None", "True PlannedRestart"]);
    world.assert(UNDER_REPLICATED, "False None", "");
    assert_eq!(world.history.len(), 6);
}

#[test]
fn a_partition_that_refuses_writes_makes_the_cluster_unavailable() {
    let mut world = World::dedicated();
    world.add_partition("lone", &[2], 1);
    world.lagging.extend([NodeId(0), NodeId(1)]);
    world.settle();
    world.assert("Available", "False PartitionsUnderMinIsr", "orders-0");
    world.crash(2);
    world.reconcile(usize::MAX);
    world.assert("Available", "False PartitionsOffline", "lone-0");
    world.assert("OfflinePartitions", "True BrokerDown", "2 offline");
}

#[test]
fn without_a_quorum_the_partitions_are_unknown() {
    let mut world = World::dedicated();
    world.crash(9001);
    world.reconcile(usize::MAX);
    world.assert("QuorumHealthy", "False VoterBehind", "9001");
    world.crash(9002);
    world.reconcile(usize::MAX);
    world.assert("QuorumHealthy", "False NoLeader", "");
    world.assert("Available", "False NoQuorum", "");
    world.assert(UNDER_REPLICATED, "Unknown ClusterUnreachable", "");
}

#[test]
fn a_full_disk_is_a_warning_and_under_a_leader_an_outage_that_holds_up_no_growth_and_no_roll() {
    let mut world = World::dedicated();
    world.kafka.full.insert(NodeId(2));
    world.settle();
    world.assert("Available", "True Available", "");
    let warnings = &world.cluster.status.as_ref().unwrap().warnings;
    assert!(warnings[0].contains("full: demo-broker-2. Raise storage.size"), "{warnings:?}");

    world.kafka.full.extend([NodeId(0), NodeId(1)]);
    world.settle();
    world.assert("Available", "False DiskFull", "Full disks on broker 0 refuse writes to orders-0. Raise");
    world.assert("Ready", "False DiskFull", "retention.ms");

    world.edit(json!({"storage": {"size": "20Gi"}, "restartedAt": "now"}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::GrowVolume("20Gi".to_owned())).len(), 3);
    assert_eq!(world.nodes_with(&Action::EvictPod).len(), 6);
    world.kafka.full.clear();
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_full_broker_that_has_left_its_isrs_is_restarted_if_only_that_grows_its_file_system() {
    let mut world = World::dedicated();
    world.lagging.insert(NodeId(2));
    world.tick();
    world.pod(2).growth_awaits_restart = true;
    world.settle();
    assert_eq!(world.history, []);

    world.kafka.full.insert(NodeId(2));
    world.crash(9000);
    world.reconcile(usize::MAX);
    assert_eq!(world.history, []);
    world.settle();
    assert_eq!(world.nodes_with(&Action::DeletePod), [2]);
}
