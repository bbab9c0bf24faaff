//! Leaders that die or stop while the Java producer writes.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::numbered::{Load, Producer};
use kraftd_e2e::{Cluster, Topic, eventually, kcat};
use kraftd_wire::NodeId;

const PARTITIONS: i32 = 3;

fn under_load(cluster: &Cluster) -> (Topic, Producer) {
    let topic = cluster.create_topic("numbers", PARTITIONS, 3, &[("min.insync.replicas", "2")]);
    let mut producer = Load::new(cluster.bootstrap(), &topic.name).rate(3000).start();
    producer.wait_for_more(3000);
    (topic, producer)
}

fn wait_until_in_sync(cluster: &Cluster, topic: &Topic) {
    for partition in 0..PARTITIONS {
        cluster.wait_for_isr(topic, partition, &cluster.brokers());
    }
}

/// Writes must go on while `victim` is dead, and it must catch up afterwards.
fn kill_and_bring_back(cluster: &mut Cluster, victim: NodeId, topic: &Topic, producer: &mut Producer) {
    cluster.kill(victim);
    for partition in 0..PARTITIONS {
        cluster.leader(topic, partition);
    }
    cluster.quorum_leader();
    producer.wait_for_more(3000);
    cluster.start(victim);
    wait_until_in_sync(cluster, topic);
}

fn assert_nothing_lost(cluster: &Cluster, topic: &Topic, producer: Producer) {
    let report = producer.finish();
    assert_eq!(report.failed, []);
    report.check(&kcat::read(&cluster.bootstrap(), &topic.name));
    for partition in 0..PARTITIONS {
        eventually(&format!("the replicas of partition {partition} are identical"), || {
            let logs: Vec<_> =
                cluster.brokers().iter().map(|&id| cluster.node(id).stored_batches(&topic.name, partition)).collect();
            logs.iter().all(|log| !log.is_empty() && *log == logs[0])
        });
    }
}

fn survives_the_death_of_both_leaders(mut cluster: Cluster) {
    let (topic, mut producer) = under_load(&cluster);
    let partition_leader = cluster.leader(&topic, 0);
    kill_and_bring_back(&mut cluster, partition_leader, &topic, &mut producer);
    let quorum_leader = cluster.quorum_leader();
    kill_and_bring_back(&mut cluster, quorum_leader, &topic, &mut producer);
    assert_nothing_lost(&cluster, &topic, producer);
}

#[test]
fn combined_nodes_lose_nothing_when_a_partition_leader_and_the_quorum_leader_are_killed() {
    survives_the_death_of_both_leaders(Cluster::of(3, Kraftd, Combined).start());
}

#[test]
fn dedicated_nodes_lose_nothing_when_a_partition_leader_and_the_quorum_leader_are_killed() {
    survives_the_death_of_both_leaders(Cluster::of(3, Kraftd, Broker).nodes(3, Kraftd, Controller).start());
}

#[test]
fn a_rolling_restart_fails_no_write() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).start();
    let (topic, mut producer) = under_load(&cluster);
    for node in cluster.brokers() {
        cluster.restart(node);
        wait_until_in_sync(&cluster, &topic);
        producer.wait_for_more(1000);
    }
    assert_nothing_lost(&cluster, &topic, producer);
}

mod long {
    use super::*;

    #[test]
    fn a_leader_that_falls_silent_and_wakes_up_loses_nothing() {
        let mut cluster = Cluster::of(3, Kraftd, Combined).start();
        let (topic, mut producer) = under_load(&cluster);
        let sleeper = cluster.quorum_leader();
        cluster.pause(sleeper);
        for partition in 0..PARTITIONS {
            cluster.leader(&topic, partition);
        }
        cluster.resume(sleeper);
        producer.wait_for_more(3000);
        wait_until_in_sync(&cluster, &topic);
        assert_nothing_lost(&cluster, &topic, producer);
    }

    #[test]
    fn killing_every_node_at_once_loses_nothing() {
        let mut cluster = Cluster::of(3, Kraftd, Combined).start();
        let (topic, mut producer) = under_load(&cluster);
        for node in cluster.brokers() {
            cluster.kill(node);
        }
        cluster.start_all();
        producer.wait_for_more(3000);
        wait_until_in_sync(&cluster, &topic);
        assert_nothing_lost(&cluster, &topic, producer);
    }
}
