//! All that a cluster has comes back, whichever program it runs and whatever its shape.
//!
//! `e2e/stored/backups` has a backup in each version of the format. The first test leaves this build's in
//! `target/e2e/stored-backup`.

use std::fs;

use kraftd_e2e::Engine::ApacheKafka;
use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::{e2e_dir, sasl, target_dir};

use super::contents::{check, fill, strict};
use super::*;

fn copy(from: &std::path::Path, to: &std::path::Path) {
    fs::remove_dir_all(to).ok();
    run(Command::new("cp").arg("-R").args([from, to]));
}

fn backup_of(builder: kraftd_e2e::Builder, backup: &Backup) -> Cluster {
    let source = strict(builder).start();
    fill(&source);
    backup.once(&source);
    source
}

/// The restored topics have three partitions, and those must count.
fn one_node_with_other_shards(engine: kraftd_e2e::Engine) -> Cluster {
    let node = strict(Cluster::of(1, engine, Combined));
    node.set("offsets.topic.num.partitions", 7).set("share.coordinator.state.topic.num.partitions", 7).prepare()
}

#[track_caller]
fn assert_replicas_are_equal(cluster: &Cluster, topic: &str, partition: i32) {
    let replicas = cluster.partition(&cluster.topic(topic), partition).replica_nodes;
    let stored = |node: &NodeId| cluster.node(*node).stored_batches(topic, partition);
    assert!(replicas.len() > 1 && replicas.iter().all(|node| stored(node) == stored(&replicas[0])));
}

#[test]
fn three_brokers_come_back_as_one() {
    let backup = Backup::in_a_directory();
    let source = backup_of(Cluster::of(3, Kraftd, Combined), &backup);
    copy(&backup.scratch.path().join("backup"), &target_dir().join("e2e/stored-backup"));
    let restored = backup.restore(one_node_with_other_shards(Kraftd), "");
    let kept = source.topic("kept");
    assert_eq!(restored.topic("kept"), kept);
    assert_eq!(restored.node(NODE).stored_batches("kept", 0), source.node(NODE).stored_batches("kept", 0));
    assert_ne!(restored.client().try_metadata().unwrap().cluster_id.unwrap(), source.id());
    check(&restored);
}

#[test]
fn every_stored_sample_restores_to_racks_with_a_dedicated_controller_and_several_directories() {
    let samples = Vec::from_iter(e2e_dir().join("stored/backups").read_dir().unwrap().map(|it| it.unwrap().path()));
    assert!(!samples.is_empty());
    for sample in samples {
        let backup = Backup::in_a_directory();
        copy(&sample, &backup.scratch.path().join("backup"));
        let time = backup.json("list")["time"].as_str().unwrap().to_owned();
        let shape = Cluster::of(1, Kraftd, Controller).nodes(4, Kraftd, Broker).set("offsets.retention.minutes", 1);
        let mut cluster = strict(shape).prepare();
        for id in cluster.brokers() {
            let first = cluster.node(id).data_dir();
            cluster.node_mut(id).set("log.dirs", format!("{0},{0}-more", first.display()));
        }
        let flags = format!("--brokers 2:a,3:a,4:a,5:b --cluster-id {} --time {time}", cluster.id());
        let restored = backup.restore(cluster, &flags);
        assert!(restored.partition(&restored.topic("kept"), 0).replica_nodes.contains(&NodeId(5)));
        check(&restored);
        assert!(!restored.node(NODE).log().contains("may lack records"), "an election was unclean");
    }
}

#[test]
fn apache_kafka_starts_on_what_was_backed_up_from_apache_kafka() {
    let backup = Backup::in_a_directory();
    drop(backup_of(Cluster::of(1, ApacheKafka, Combined), &backup));
    check(&backup.restore(one_node_with_other_shards(ApacheKafka), ""));
}

#[test]
fn a_bucket_restores_to_a_dynamic_quorum_of_an_older_release_with_the_users_that_are_given() {
    let server = SeaweedFs::start();
    let backup = Backup::in_a_bucket(&server);
    let source = Cluster::of(2, Kraftd, Combined).start();
    source.write(&source.create_topic("orders", 1, 2, &[]), 0, &["one", "two"]);
    backup.once(&source);
    assert_eq!(backup.json("verify")["wholePoints"], 1);

    let mut cluster = Cluster::of(2, Kraftd, Combined).prepare();
    let nodes = cluster.brokers();
    let founder = |id: &NodeId| format!("{id}@{}:AAAAAAAAAAAAAAAAAAA{id}AA", cluster.node(*id).controller_endpoint());
    let founders = Vec::from_iter(nodes.iter().map(founder)).join(",");
    let first = cluster.node(NODE).controller_endpoint();
    for id in nodes {
        cluster.node_mut(id).unset("controller.quorum.voters").set("controller.quorum.bootstrap.servers", &first);
    }
    let users = cluster.node_mut(NODE).add_sasl_listener("SCRAM-SHA-256");
    let user = "SCRAM-SHA-256=[name=ann,password=ann-secret]";
    let restored = backup.restore(cluster, &format!("-I {founders} --release-version 3.9 --add-scram {user}"));
    restored.wait_until_in_sync(kraftd_e2e::PATIENCE);
    assert_eq!(restored.read(&restored.topic("orders"), 0), ["one", "two"]);
    assert_replicas_are_equal(&restored, "orders", 0);
    sasl::try_scram(&users.endpoint(), "ann", "ann-secret").unwrap();
}

mod long {
    use super::*;

    #[test]
    fn kraftds_backup_restores_to_three_nodes_of_apache_kafka_and_theirs_to_kraftd() {
        let backup = Backup::in_a_directory();
        drop(backup_of(Cluster::of(3, Kraftd, Combined), &backup));
        let restored = backup.restore(strict(Cluster::of(3, ApacheKafka, Combined)).prepare(), "");
        let second = Backup::in_a_directory();
        second.once(&restored);
        check(&restored);
        assert_replicas_are_equal(&restored, "kept", 1);
        assert!(restored.brokers().iter().all(|id| !restored.node(*id).log().contains("UNCLEAN")));
        drop(restored);
        check(&second.restore(strict(Cluster::of(3, Kraftd, Combined)).prepare(), ""));
    }
}
