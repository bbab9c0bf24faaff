//! The controller quorum: failing over, snapshots, and voters that change, alone and beside Apache Kafka.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::{Cluster, Engine, eventually, kraftd, run};
use kraftd_protocol::describe_quorum_response::PartitionData;
use kraftd_protocol::update_features_request::{FeatureUpdateKey, UpdateFeaturesRequest};
use kraftd_wire::{NodeId, Uuid};

/// Far beyond any test's patience.
const AN_HOUR_MS: i32 = 3_600_000;

fn describe(cluster: &Cluster) -> PartitionData {
    eventually("the leader describes the quorum", || {
        cluster.connect_controller(cluster.quorum_leader()).try_describe_quorum()
    })
}

/// Waits until exactly `ids` vote, and each has all that is committed.
pub fn wait_for_voters(cluster: &Cluster, ids: &[i32]) -> PartitionData {
    eventually(&format!("the voters are {ids:?}, all caught up"), || {
        let quorum = describe(cluster);
        let mut voters: Vec<_> = quorum.current_voters.iter().map(|voter| voter.replica_id.0).collect();
        voters.sort_unstable();
        let caught_up = quorum.current_voters.iter().all(|voter| voter.log_end_offset >= quorum.high_watermark);
        if voters == ids && caught_up && quorum.high_watermark.0 > 0 { Ok(quorum) } else { Err(quorum) }
    })
}

fn directory_of(quorum: &PartitionData, voter: NodeId) -> Uuid {
    quorum.current_voters.iter().find(|it| it.replica_id == voter).unwrap().replica_directory_id
}

pub fn upgrade_kraft_version(cluster: &Cluster) {
    let update = FeatureUpdateKey { feature: "kraft.version".into(), max_version_level: 1, ..Default::default() };
    let dry_run = UpdateFeaturesRequest { feature_updates: vec![update], validate_only: true, ..Default::default() };
    eventually("every voter has told the leader its directory", || {
        cluster.client().call(&dry_run).error_code.into_result()
    });
    let output = cluster.tool("features", &["upgrade", "--feature", "kraft.version=1"]);
    assert!(output.contains("kraft.version was upgraded to 1"), "{output}");
}

pub fn remove_controller(cluster: &Cluster, id: NodeId) {
    let directory = directory_of(&describe(cluster), id).to_string();
    let arguments = ["remove-controller", "--controller-id", &id.to_string(), "--controller-directory-id", &directory];
    let output = cluster.tool("metadata-quorum", &arguments);
    assert!(output.contains(&format!("Removed KRaft controller {id}")), "{output}");
}

pub fn add_controller(cluster: &Cluster, id: NodeId) {
    eventually("the newcomer has caught up", || {
        let quorum = describe(cluster);
        quorum.observers.iter().any(|it| it.replica_id == id && it.log_end_offset >= quorum.high_watermark)
    });
    let config = cluster.node(id).config_file();
    let output = cluster.tool("metadata-quorum", &["--command-config", config.to_str().unwrap(), "add-controller"]);
    assert!(output.contains(&format!("Added controller {id}")), "{output}");
}

/// Gives the stopped controller `id` an empty disk, formatted to join the quorum that exists.
fn replace_disk(cluster: &mut Cluster, id: NodeId) {
    let servers: Vec<_> =
        cluster.controllers().iter().map(|&id| cluster.node(id).controller_endpoint().to_string()).collect();
    let cluster_id = cluster.id().to_owned();
    let node = cluster.node_mut(id);
    fs::remove_dir_all(node.data_dir()).unwrap();
    node.unset("controller.quorum.voters").set("controller.quorum.bootstrap.servers", servers.join(","));
    run(kraftd()
        .args(["storage", "format", "--no-initial-controllers", "-t", &cluster_id, "-c"])
        .arg(node.config_file()));
}

#[test]
fn a_killed_node_is_replaced_and_comes_back_without_any_timeout_passing() {
    let patient = Cluster::of(3, Kraftd, Combined).set("controller.quorum.fetch.timeout.ms", AN_HOUR_MS);
    let mut cluster = patient.set("broker.session.timeout.ms", AN_HOUR_MS).start();
    let victim = cluster.quorum_leader();
    let replicas: Vec<i32> = (0..3).map(|step| (victim.0 - 1 + step) % 3 + 1).collect();
    let topic = cluster.create_topic_on("t", &[&replicas], &[]);
    cluster.write(&topic, 0, &["before"]);
    // Only a port that has been reached can be missed.
    for survivor in cluster.controllers().into_iter().filter(|id| *id != victim) {
        let watching = format!("Watching the port of broker {victim}");
        eventually(&watching, || cluster.node(survivor).log().contains(&watching));
    }

    cluster.kill(victim);
    cluster.write(&topic, 0, &["after"]);
    assert_eq!(cluster.read(&topic, 0), ["before", "after"]);
    cluster.start(victim);
    cluster.wait_until_in_sync(Duration::from_secs(60));
}

#[test]
fn a_broker_keeps_its_place_when_the_load_balancer_on_its_first_listener_stops() {
    let (controller, fronted, killed) = (NodeId(1), NodeId(2), NodeId(3));
    let builder = Cluster::of(1, Kraftd, Controller).nodes(2, Kraftd, Broker);
    let mut cluster = builder.set("broker.session.timeout.ms", AN_HOUR_MS).prepare();
    // The controller sends nothing, so a socket that forwards nothing will do.
    let balancer = TcpListener::bind("127.0.0.1:0").unwrap();
    let behind = kraftd_e2e::Port::claim();
    let node = cluster.node_mut(fronted);
    let internal = format!("INTERNAL://{}", node.endpoint());
    node.set("listeners", format!("OUTSIDE://{},{internal}", behind.endpoint()))
        .set("advertised.listeners", format!("OUTSIDE://{},{internal}", balancer.local_addr().unwrap()))
        .set("listener.security.protocol.map", "OUTSIDE:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT")
        .set("inter.broker.listener.name", "INTERNAL");
    cluster.start(controller);
    for broker in [fronted, killed] {
        cluster.node(broker).format();
        cluster.node_mut(broker).spawn();
    }
    let logs = |cluster: &Cluster, text: &str| cluster.node(controller).log().contains(text);
    for broker in [fronted, killed] {
        eventually("the port is watched", || logs(&cluster, &format!("Watching the port of broker {broker}")));
    }

    drop(balancer);
    // The controller sees a death that comes later, and so has seen the refusal.
    cluster.kill(killed);
    eventually("the dead broker is fenced", || logs(&cluster, &format!("its port refuses broker={killed}")));
    assert!(!logs(&cluster, &format!("its port refuses broker={fronted}")));
}

#[test]
fn a_lone_node_that_was_killed_does_not_wait_for_its_own_session() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).set("broker.session.timeout.ms", AN_HOUR_MS).start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["before"]);
    cluster.kill(NodeId(1));
    cluster.start(NodeId(1));
    assert_eq!(cluster.read(&topic, 0), ["before"]);
}

#[test]
fn a_voter_of_another_cluster_stops_and_the_quorum_carries_on() {
    let mut cluster = Cluster::of(3, Kraftd, Controller).nodes(1, Kraftd, Broker).start();
    let (stray, other_id) = (NodeId(3), Uuid(0x5eed << 64).to_string());
    cluster.stop(stray);
    let epoch = describe(&cluster).leader_epoch;
    let node = cluster.node_mut(stray);
    fs::remove_dir_all(node.data_dir()).unwrap();
    run(kraftd().args(["storage", "format", "-t", &other_id, "-c"]).arg(node.config_file()));
    node.spawn();

    assert!(!node.wait_for_exit().success());
    assert!(!node.partition_dir("__cluster_metadata", 0).exists());
    let log = node.log();
    assert!(log.lines().any(|line| line.contains(&other_id) && line.contains(cluster.id())), "{log}");
    cluster.create_topic("after", 1, 1, &[]);
    assert_eq!(describe(&cluster).leader_epoch, epoch);
}

fn a_new_broker_starts_from_the_controllers_snapshot(controller: Engine, broker: Engine) {
    let (source, helper, newcomer) = (NodeId(1), NodeId(2), NodeId(3));
    let mut cluster = (Cluster::of(1, controller, Controller).nodes(1, Kraftd, Broker).nodes(1, broker, Broker))
        .set_on(source, "metadata.log.max.record.bytes.between.snapshots", 4000)
        .set("controller.quorum.fetch.snapshot.max.bytes", 500)
        .prepare();
    cluster.start(source);
    cluster.start(helper);
    let covered = cluster.create_topic("covered", 50, 1, &[("retention.ms", "123456")]);
    eventually("the controller has a snapshot with the topic", || {
        let holds_topic = |path| fs::read(path).unwrap().windows(7).any(|bytes| bytes == b"covered");
        cluster.node(source).snapshots().iter().any(holds_topic)
    });
    let later = cluster.create_topic("later", 1, 1, &[]);

    cluster.start(newcomer);
    let fetched = cluster.node(newcomer).snapshots().pop().expect("the broker has fetched a snapshot");
    let original = cluster.node(source).partition_dir("__cluster_metadata", 0).join(fetched.file_name().unwrap());
    assert!(fs::read(&fetched).unwrap() == fs::read(original).unwrap(), "the copy differs");
    let metadata = cluster.connect(newcomer).try_metadata().unwrap();
    let mut topics: Vec<_> = metadata.topics.iter().map(|topic| (topic.partitions.len(), topic.topic_id)).collect();
    topics.sort_unstable();
    assert_eq!(topics, [(1, later.id), (50, covered.id)]);

    cluster.restart(source);
    cluster.create_topic("after-a-restart", 1, 2, &[]);
    assert_eq!(cluster.topic("covered"), covered);
}

#[test]
fn apache_kafka_starts_from_a_snapshot_of_kraftds() {
    a_new_broker_starts_from_the_controllers_snapshot(Kraftd, ApacheKafka);
}

#[test]
fn kraftd_starts_from_a_snapshot_of_apache_kafkas() {
    a_new_broker_starts_from_the_controllers_snapshot(ApacheKafka, Kraftd);
}

#[test]
fn kafkas_tools_make_a_static_quorum_dynamic_and_replace_its_leaders_disk() {
    let mut cluster = Cluster::of(3, Kraftd, Controller).nodes(1, Kraftd, Broker).start();
    let topic = cluster.create_topic("kept", 1, 1, &[]);
    wait_for_voters(&cluster, &[1, 2, 3]);
    upgrade_kraft_version(&cluster);
    let before = wait_for_voters(&cluster, &[1, 2, 3]);
    let replaced = before.leader_id;
    let others: Vec<_> = (1..=3).filter(|id| *id != replaced.0).collect();

    remove_controller(&cluster, replaced);
    wait_for_voters(&cluster, &others);
    cluster.stop(replaced);
    replace_disk(&mut cluster, replaced);
    cluster.start(replaced);
    add_controller(&cluster, replaced);
    let after = wait_for_voters(&cluster, &[1, 2, 3]);
    assert_ne!(directory_of(&after, replaced), directory_of(&before, replaced));

    // The majority now needs the new disk.
    cluster.kill(after.leader_id);
    cluster.create_topic("new", 1, 1, &[]);
    assert_eq!(cluster.topic("kept"), topic);
}

#[test]
fn a_quorum_that_lost_its_majority_is_founded_anew_from_a_survivors_log() {
    let mut cluster = Cluster::of(3, Kraftd, Controller).nodes(1, Kraftd, Broker).start();
    let topic = cluster.create_topic("kept", 1, 1, &[]);
    cluster.write(&topic, 0, &["before"]);
    let (survivor, broker) = (cluster.quorum_leader(), NodeId(4));
    let recover = |cluster: &Cluster, id, flags: &[&str]| {
        let config = cluster.node(id).config_file();
        kraftd_e2e::attempt(kraftd().args(["storage", "recover-quorum", "-c"]).arg(config).args(flags), "")
    };
    assert!(recover(&cluster, broker, &["--dry-run"]).stdout.contains("The metadata log of node 4 ends in epoch"));
    assert!(recover(&cluster, broker, &[]).stderr.contains("Give this node the controller role"));
    assert!(recover(&cluster, survivor, &[]).stderr.contains("controller.quorum.voters is set"));

    let servers = cluster.node(survivor).controller_endpoint().to_string();
    for id in [broker, survivor] {
        cluster.node_mut(id).unset("controller.quorum.voters").set("controller.quorum.bootstrap.servers", &servers);
    }
    assert!(!recover(&cluster, survivor, &[]).status.success(), "the node is running");
    cluster.stop(broker);
    let lost: Vec<_> = cluster.controllers().into_iter().filter(|id| *id != survivor).collect();
    for &id in &lost {
        cluster.kill(id);
        replace_disk(&mut cluster, id);
    }
    cluster.kill(survivor);
    assert!(recover(&cluster, lost[0], &[]).stderr.contains("metadata log is empty"));
    let outcome = recover(&cluster, survivor, &[]);
    assert!(outcome.stdout.contains("is the only voter"), "{outcome:?}");

    [survivor, broker, lost[0]].into_iter().for_each(|id| cluster.start(id));
    wait_for_voters(&cluster, &[survivor.0]);
    cluster.write(&topic, 0, &["after"]);
    assert_eq!(cluster.read(&topic, 0), ["before", "after"]);
    eventually("a new disk follows the new quorum", || {
        let quorum = describe(&cluster);
        quorum.observers.iter().any(|it| it.replica_id == lost[0] && it.log_end_offset >= quorum.high_watermark)
    });
}

#[test]
fn a_broker_keeps_metadata_that_the_quorum_lost_until_the_loss_is_accepted() {
    let mut cluster = Cluster::of(1, Kraftd, Controller).nodes(1, Kraftd, Broker).start();
    let (controller, broker) = (NodeId(1), NodeId(2));
    let topic = cluster.create_topic("forgotten", 1, 1, &[]);
    cluster.write(&topic, 0, &["kept"]);
    cluster.kill(broker);
    cluster.kill(controller);
    let cluster_id = cluster.id().to_owned();
    let node = cluster.node(controller);
    let refused =
        kraftd_e2e::attempt(kraftd().args(["storage", "accept-metadata-loss", "-c"]).arg(node.config_file()), "");
    assert!(refused.stderr.contains("is the only voter"), "{refused:?}");
    fs::remove_dir_all(node.data_dir()).unwrap();
    run(kraftd().args(["storage", "format", "-t", &cluster_id, "-c"]).arg(node.config_file()));
    cluster.start(controller);

    let node = cluster.node_mut(broker);
    let copy = node.stored_batches("__cluster_metadata", 0);
    let records = node.stored_batches("forgotten", 0);
    for message in ["although this node knows", "as an earlier start of this node found"] {
        node.spawn();
        assert!(!node.wait_for_exit().success());
        assert!(node.log().contains(message), "{}", node.log());
        assert!(node.stored_batches("__cluster_metadata", 0) == copy);
        assert!(!records.is_empty() && node.stored_batches("forgotten", 0) == records);
    }

    run(kraftd().args(["storage", "accept-metadata-loss", "-c"]).arg(node.config_file()));
    cluster.start(broker);
    let topic = cluster.create_topic("new", 1, 1, &[]);
    cluster.write(&topic, 0, &["after"]);
}

mod long {
    use super::*;

    const KAFKA: NodeId = NodeId(1);

    /// Voters 1 to 3, of which Apache Kafka is the first, with `leader` leading.
    fn mixed_quorum_led_by(leader: NodeId) -> Cluster {
        let voters = Cluster::of(1, ApacheKafka, Controller).nodes(2, Kraftd, Controller);
        let mut cluster = voters.nodes(1, Kraftd, Broker).start();
        let former = wait_for_voters(&cluster, &[1, 2, 3]).leader_id;
        if former != leader {
            // With the leader gone and the third voter behind, only one log can win.
            let third = NodeId(6 - former.0 - leader.0);
            cluster.stop(third);
            cluster.create_topic("ahead", 1, 1, &[]);
            cluster.stop(former);
            cluster.start(third);
            eventually("the chosen voter leads", || cluster.quorum_leader() == leader);
            cluster.start(former);
        }
        assert_eq!(wait_for_voters(&cluster, &[1, 2, 3]).leader_id, leader);
        cluster
    }

    /// Upgrades the quorum, and has the follower `joiner` take the place of its old disk by itself.
    fn upgrade_and_rejoin(leader: NodeId, joiner: NodeId) {
        let mut cluster = mixed_quorum_led_by(leader);
        upgrade_kraft_version(&cluster);
        let old_disk = directory_of(&wait_for_voters(&cluster, &[1, 2, 3]), joiner);

        cluster.stop(joiner);
        replace_disk(&mut cluster, joiner);
        cluster.node_mut(joiner).set("controller.quorum.auto.join.enable", true);
        cluster.start(joiner);
        eventually("the new disk votes", || directory_of(&wait_for_voters(&cluster, &[1, 2, 3]), joiner) != old_disk);

        cluster.stop(leader);
        remove_controller(&cluster, leader);
        cluster.create_topic("with-both-engines-needed", 1, 1, &[]);
        cluster.start(leader);
        add_controller(&cluster, leader);
        wait_for_voters(&cluster, &[1, 2, 3]);
    }

    #[test]
    fn kraftd_upgrades_and_changes_a_quorum_with_an_apache_kafka_voter() {
        upgrade_and_rejoin(NodeId(2), KAFKA);
    }

    #[test]
    fn apache_kafka_upgrades_and_changes_a_quorum_with_kraftd_voters() {
        upgrade_and_rejoin(KAFKA, NodeId(2));
    }
}
