//! Ordinary mistakes and mishaps, and what status says of them.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::{BAD_CLASS, World};
use crate::observe::{Phase, Pod};
use crate::plan::{Action, Request};

#[test]
fn a_pod_that_would_be_refused_stops_no_pod_and_lost_ones_return_as_they_were() {
    for paused in [false, true] {
        let mut world = World::dedicated();
        world.edit(json!({"podTemplate": {"priorityClassName": BAD_CLASS}, "restartedAt": "now", "paused": paused}));
        world.settle();
        assert!(world.condition("Stalled").1.contains("spec.podTemplate, or the namespace's rule: no such Priority"));
        assert_eq!(world.history, []);

        world.pods.remove(&NodeId(1));
        world.settle();
        assert!(world.is_ready(NodeId(1)) && world.history.len() == 1, "{:?}", world.history);
        world.edit(json!({"podTemplate": null, "paused": false}));
        world.settle();
        world.assert("Ready", "True Ready", "");
    }
}

#[test]
fn a_setting_that_kraftd_ignores_restarts_only_apache_kafka() {
    let mut world = World::running(json!({"replicas": 3, "config": {"num.io.threads": 4}}));
    for config in [json!({"num.io.threads": 16, "num.network.threads": 4}), json!(null)] {
        world.edit(json!({"config": config}));
        world.settle();
        assert_eq!(world.history, []);
    }
    world.edit(json!({"nodes": [{"id": 1, "engine": "ApacheKafka"}]}));
    world.settle();
    world.edit(json!({"config": {"num.io.threads": 16}}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [1, 1]);
}

#[test]
fn a_lowered_size_is_named() {
    let mut world = World::dedicated();
    world.edit(json!({"storage": {"size": "1Gi"}}));
    world.settle();
    let warnings = &world.cluster.status.as_ref().unwrap().warnings;
    assert!(warnings[0].starts_with("storage.size is below the size of data-demo-broker-0,"), "{warnings:?}");
    assert_eq!(world.history, []);
}

#[test]
fn the_disks_of_two_pods_that_are_down_are_replaced_one_after_the_other() {
    let mut world = World::dedicated();
    for node in [1, 9001] {
        world.pod(node).phase = Phase::Failing("its disk is broken".to_owned());
        world.pod(node).new_disk_asked = true;
    }
    world.run_until(|world| world.nodes_with(&Action::DeleteVolume).len() == 2);
    assert!(world.partitions[0].isr.contains(&NodeId(1)) && world.is_ready(NodeId(1)));
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_disk_is_replaced_although_another_replica_waits_for_it_to_lead() {
    let mut world = World::dedicated();
    world.lagging.extend([NodeId(1), NodeId(2)]);
    world.tick();
    world.pod(0).phase = Phase::Failing("its disk is broken".to_owned());
    world.pod(0).new_disk_asked = true;
    world.volume(0).data_loss_accepted = true;
    world.lagging.clear();
    world.run_until(|world| world.nodes_with(&Action::DeleteVolume) == [0]);
}

#[test]
fn a_growth_that_is_refused_holds_up_no_roll_and_no_repair() {
    let mut world = World::dedicated();
    world.growth_refused = true;
    let larger = json!({"size": "20Gi"});
    world.edit(json!({"storage": larger, "controllers": {"storage": larger}, "restartedAt": "now"}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod).len(), 6);
    world.wipe_disk(9001);
    world.settle();
    assert!(matches!(world.history.last().unwrap().action, Action::Ask(Request::AddVoter(_))));
}

#[test]
fn a_file_system_that_grows_only_when_mounted_rolls_its_pod() {
    let mut world = World::dedicated();
    world.pod(2).growth_awaits_restart = true;
    world.settle();
    assert_eq!(world.told("Rolling"), ["Restarting demo-broker-2 (volume size changed); 0 more to go"]);
}

#[test]
fn a_machine_with_a_broker_and_a_controller_that_cannot_move_is_drained_and_no_second() {
    for [first, second] in [[0, 9000], [9000, 0]] {
        let mut world = World::dedicated();
        world.schedulable = false;
        for node in [first, second] {
            assert!(world.evict(NodeId(node)));
            world.settle();
        }
        assert!(!world.evict(NodeId(1)) && !world.evict(NodeId(9001)) && world.is_available());
    }
}

#[test]
fn an_operator_that_alone_is_cut_off_says_so_and_changes_nothing() {
    let mut world = World::dedicated();
    world.cut_off = true;
    world.edit(json!({"restartedAt": "now"}));
    world.settle();
    world.assert("Available", "Unknown OperatorCutOff", "the fault is likely on the operator's side");
    world.assert("QuorumHealthy", "Unknown OperatorCutOff", "");
    assert_eq!(world.history, []);
}

#[test]
fn a_cluster_with_too_few_brokers_for_a_default_topic_is_not_available() {
    let mut world = World::new(json!({"replicas": 3}));
    world.kafka.recovering.insert(NodeId(2));
    world.settle();
    world.assert("Available", "False TooFewBrokers", "2 brokers have joined");

    world.kafka.recovering.clear();
    world.settle();
    world.crash(1);
    world.reconcile(usize::MAX);
    world.assert("Available", "True Available", "");
    world.crash(2);
    world.reconcile(usize::MAX);
    world.assert("Available", "False TooFewBrokers", "1 brokers run");
}

#[test]
fn what_does_not_pass_in_time_stalls_with_its_cause_and_is_no_planned_restart() {
    type Mishap = fn(&mut Pod);
    let unscheduled: Mishap = |pod| pod.phase = Phase::Unscheduled("no room".to_owned());
    let mishaps: [(Mishap, _, _); 4] = [
        (unscheduled, "Unschedulable", "demo-broker-0 cannot be scheduled: no room"),
        (unscheduled, "NoStorageClass", "no default StorageClass"),
        (|pod| pod.machine_down = true, "MachineDown", "host-0 does not answer"),
        (|pod| pod.out_of_memory = Some(i32::from(pod.is_late) + 1), "OutOfMemory", "Raise resources.limits.memory"),
    ];
    for (mishap, reason, words) in mishaps {
        let mut world = World::dedicated();
        world.edit(json!({"resources": {"requests": {"cpu": 1}}}));
        world.run_until(|world| world.pods.get(&NodeId(0)).is_some_and(|pod| pod.phase == Phase::Starting));
        world.assert("UnderReplicatedPartitions", "True PlannedRestart", "");
        world.pod(0).phase = Phase::Running;
        world.volume(0).class_missing = reason == "NoStorageClass";
        for (is_late, kind) in [(false, "Reconciling"), (true, "Stalled")] {
            world.pod(0).is_late = is_late;
            mishap(world.pod(0));
            world.reconcile(usize::MAX);
            assert_eq!(world.condition("Stalled").0.starts_with("True"), is_late);
            world.assert(kind, &format!("True {reason}"), words);
            world.assert("UnderReplicatedPartitions", "True BrokerDown", "");
        }
    }
}

#[test]
fn a_cause_that_several_pods_share_is_named_once() {
    let mut world = World::dedicated();
    for node in [0, 9000] {
        let pod = world.pod(node);
        pod.phase = Phase::Running;
        pod.host = Some("rack-a".to_owned());
        pod.machine_down = true;
        pod.is_late = true;
    }
    world.reconcile(usize::MAX);
    assert_eq!(world.condition("Stalled").1.matches("rack-a").count(), 1);
}

#[test]
fn a_restored_claim_gets_its_marks_back_also_while_the_cluster_is_stopped() {
    let mut world = World::dedicated();
    world.edit(json!({"stopped": true}));
    world.settle();
    world.volume(1).unmarked = true;
    world.settle();
    assert!(!world.volume(1).unmarked);
}

#[test]
fn causes_that_are_not_spelled_out_are_counted() {
    let mut world = World::dedicated();
    world.pods.values_mut().for_each(|pod| pod.phase = Phase::Failing("no such image".to_owned()));
    world.reconcile(usize::MAX);
    world.assert("Stalled", "True PodFailing", "demo-broker-2 does not start: no such image. And 3 more");
}

#[test]
fn a_key_that_is_no_setting_restarts_only_apache_kafka() {
    let mut world = World::running(json!({"replicas": 3, "config": {"log.retention.hour": 72}}));
    let others = json!({"log.retention.hour": 1, "zookeeper.connect": "z", "listener.name.plain.nothing": 1});
    for config in [others, json!(null)] {
        world.edit(json!({"config": config}));
        world.settle();
        assert_eq!(world.history, []);
    }
    world.edit(json!({"nodes": [{"id": 1, "engine": "ApacheKafka"}]}));
    world.settle();
    world.edit(json!({"config": {"log.retention.hour": 72}}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [1, 1]);
}
