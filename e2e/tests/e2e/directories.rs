//! Formatting, with either program for the other, and the directories on which a node refuses to start.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::{Cluster, Engine, Node, apache_kafka, attempt, kraftd, run};
use kraftd_wire::{NodeId, Uuid};

const FIRST: NodeId = NodeId(1);
const SECOND: NodeId = NodeId(2);

fn storage(node: &Node, arguments: &[&str]) -> Command {
    let mut command = kraftd();
    command.arg("storage").args(arguments).arg("-c").arg(node.config_file());
    command
}

/// Every file under `directory`, with its bytes.
fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() })
        .collect()
}

#[track_caller]
fn refuses_to_start(node: &mut Node, expected: &[&str]) {
    let before = files(&node.data_dir());
    node.spawn();
    assert_eq!(node.wait_for_exit().code(), Some(1));
    let log = node.log();
    let last = log.lines().last().unwrap();
    assert!(expected.iter().all(|part| last.contains(part)) && last.ends_with("Nothing was changed."), "{last}");
    assert!(files(&node.data_dir()) == before, "the directory was changed");
}

/// Starts `cluster`'s one node with `engine`, and checks that the format's release is in force and records are kept.
fn serves_with(mut cluster: Cluster, engine: Engine, kraft_version: i16) {
    cluster.node_mut(FIRST).set_engine(engine);
    cluster.start(FIRST);
    let topic = cluster.create_topic("kept", 1, 1, &[]);
    cluster.write(&topic, 0, &["a"]);
    assert_eq!(cluster.read(&topic, 0), ["a"]);
    let request = kraftd_protocol::ApiVersionsRequest {
        client_software_name: "test".into(),
        client_software_version: "1".into(),
        ..Default::default()
    };
    let features = cluster.client().call(&request).finalized_features;
    let level = |name| features.iter().find(|feature| feature.name == name).map_or(0, |it| it.max_version_level);
    assert_eq!(["metadata.version", "group.version", "kraft.version"].map(level), [27, 0, kraft_version]);
}

fn formatted_by(engine: Engine, is_dynamic: bool) -> Cluster {
    let flags = ["--release-version", "4.1", "--feature", "group.version=0"];
    let flags = flags.into_iter().chain(is_dynamic.then_some("--standalone"));
    let mut cluster = Cluster::of(1, engine, Combined).format_with(flags).prepare();
    let node = cluster.node_mut(FIRST);
    if is_dynamic {
        let server = node.controller_endpoint();
        node.unset("controller.quorum.voters").set("controller.quorum.bootstrap.servers", server);
    }
    node.format();
    cluster
}

#[test]
fn apache_kafka_starts_on_what_kraftd_formatted() {
    serves_with(formatted_by(Kraftd, false), ApacheKafka, 0);
    serves_with(formatted_by(Kraftd, true), ApacheKafka, 1);
}

#[test]
fn kraftd_starts_on_what_apache_kafka_formatted() {
    serves_with(formatted_by(ApacheKafka, false), Kraftd, 0);
    serves_with(formatted_by(ApacheKafka, true), Kraftd, 1);
}

#[test]
fn initial_controllers_found_one_quorum() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).prepare();
    let (id, ids) = (cluster.id().to_owned(), cluster.controllers());
    let endpoints: Vec<String> = ids.iter().map(|id| cluster.node(*id).controller_endpoint().to_string()).collect();
    let directory_id = |id: &NodeId| Uuid(1000 + id.0 as u128);
    let founders: Vec<_> =
        ids.iter().zip(&endpoints).map(|(id, at)| format!("{id}@{at}:{}", directory_id(id))).collect();
    for node in &ids {
        let node = cluster.node_mut(*node).unset("controller.quorum.voters");
        node.set("controller.quorum.bootstrap.servers", endpoints.join(","));
        run(&mut storage(node, &["format", "-t", &id, "--initial-controllers", &founders.join(",")]));
    }
    cluster.start_all();
    let voters = cluster.connect_controller(cluster.quorum_leader()).try_describe_quorum().unwrap().current_voters;
    let mut found: Vec<Uuid> = voters.iter().map(|voter| voter.replica_directory_id).collect();
    found.sort();
    assert_eq!(found, ids.iter().map(directory_id).collect::<Vec<_>>());
}

#[test]
fn info_prints_what_apache_kafkas_does() {
    let cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let node = cluster.node(FIRST);
    let missing = attempt(&mut storage(node, &["info"]), "");
    assert!(missing.status.code() == Some(1) && missing.stdout.contains("does not exist"), "{missing:?}");
    fs::create_dir_all(node.data_dir().join("lost+found")).unwrap();
    run(&mut storage(node, &["format", "-t", "-starts-with-a-dash"]));
    let theirs = run(apache_kafka::tool("storage").args(["info", "-c"]).arg(node.config_file()));
    assert_eq!(run(&mut storage(node, &["info"])), theirs);
}

#[test]
fn a_node_refuses_directories_that_are_not_its_own() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).start();
    cluster.write(&cluster.create_topic("orders", 1, 1, &[]), 0, &["a"]);
    cluster.stop(FIRST);
    let node = cluster.node_mut(FIRST);
    let voter = node.controller_endpoint();

    node.set("node.id", 5).set("controller.quorum.voters", format!("5@{voter}"));
    refuses_to_start(node, &["belongs to node 1, but node.id is 5", "Set node.id=1"]);

    node.set("node.id", 1).set("controller.quorum.voters", format!("1@{voter}"));
    let (identity, aside) = (node.data_dir().join("meta.properties"), node.data_dir().join("aside"));
    fs::rename(&identity, &aside).unwrap();
    refuses_to_start(node, &["holds logs", "no meta.properties", "Restore"]);
    let format = attempt(&mut storage(node, &["format", "-t", "any", "--ignore-formatted"]), "");
    assert!(format.status.code() == Some(1) && format.stderr.contains("holds logs"), "{format:?}");

    fs::rename(&aside, &identity).unwrap();
    cluster.start(FIRST);
    assert_eq!(cluster.read(&cluster.topic("orders"), 0), ["a"]);
}

#[test]
fn a_node_of_another_cluster_names_both_ids() {
    for (quorum, stranger) in [(Kraftd, Broker), (Kraftd, Controller), (ApacheKafka, Broker)] {
        let voters = if stranger == Controller { 2 } else { 1 };
        let mut cluster = Cluster::of(1, quorum, Controller)
            .nodes(1, Kraftd, stranger)
            .nodes(voters - 1, quorum, Controller)
            .prepare();
        for id in cluster.controllers().into_iter().filter(|id| *id != SECOND) {
            cluster.start(id);
        }
        cluster.quorum_leader();
        let id = cluster.id().to_owned();
        run(&mut storage(cluster.node(SECOND), &["format", "-t", "the-other-one"]));
        refuses_to_start(cluster.node_mut(SECOND), &["belongs to cluster the-other-one", &id]);
    }
}

#[test]
fn a_directory_that_either_program_holds_is_refused() {
    for holder in [Kraftd, ApacheKafka] {
        let cluster = Cluster::of(1, holder, Combined).start();
        let mut second = kraftd();
        second.arg("server").arg(cluster.node(FIRST).config_file());
        second.args(["--override", "listeners=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0"]);
        let refused = attempt(&mut second, "");
        assert!(
            refused.status.code() == Some(1) && refused.stderr.contains("in use by another process"),
            "{refused:?}"
        );
    }
}
