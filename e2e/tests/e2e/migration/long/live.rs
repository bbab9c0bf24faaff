//! Moving a live Apache Kafka cluster to kraftd, and back, one node at a time.

use std::collections::HashSet;

use kraftd_e2e::Engine::{self, ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, Port, Process, Topic, apache_kafka, eventually, groups, kcat, numbered, run, sasl, share};
use kraftd_wire::NodeId;

use crate::migration::check;

const NODES: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
const PARTITIONS: i32 = 3;

/// Apache Kafka, formatted with its own defaults, with ACLs and a SCRAM listener beside the harness's plain one.
fn start() -> (Cluster, [Port; 3]) {
    let builder =
        Cluster::of(3, ApacheKafka, Combined).set("min.insync.replicas", 2).set("broker.session.timeout.ms", 6000);
    let mut cluster =
        builder.set("authorizer.class.name", sasl::AUTHORIZER).set("super.users", "User:ANONYMOUS").prepare();
    let id = cluster.id().to_owned();
    let ports = NODES.map(|node| {
        let node = cluster.node_mut(node);
        let port = node.add_sasl_listener("SCRAM-SHA-512");
        run(apache_kafka::tool("storage").args(["format", "-t", &id, "-c"]).arg(node.config_file()));
        port
    });
    cluster.start_all();
    (cluster, ports)
}

/// Every other node is killed, so that each program also takes over the other's unclean directory.
fn roll(cluster: &mut Cluster, engine: Engine, mut carry_on: impl FnMut(&Cluster)) {
    for node in NODES {
        if node.0 % 2 == 0 {
            cluster.kill(node)
        } else {
            cluster.stop(node)
        }
        cluster.node_mut(node).set_engine(engine);
        cluster.start(node);
        eventually("every replica is in sync", || {
            let topics = cluster.client().try_metadata().map(|it| it.topics).unwrap_or_default();
            !topics.is_empty()
                && topics.iter().flat_map(|it| &it.partitions).all(|it| it.isr_nodes.len() == it.replica_nodes.len())
        });
        carry_on(cluster);
    }
}

fn committed(cluster: &Cluster, source: &Topic) -> Vec<i64> {
    groups::committed(cluster, "copier", source, PARTITIONS)
}

#[test]
fn producers_transactions_groups_and_users_carry_on_there_and_back() {
    let (mut cluster, ports) = start();
    let [source, _] =
        ["source", "target"].map(|name| cluster.create_topic(name, PARTITIONS, 3, &[("segment.bytes", "1048576")]));
    cluster.tool("configs", &["--alter", "--user", "ann", "--add-config", "SCRAM-SHA-512=[password=ann-secret]"]);
    let rights = "--add --allow-principal User:ann --operation All --topic * --group copier --transactional-id copier";
    cluster.tool("acls", &rights.split(' ').collect::<Vec<_>>());
    let (servers, login) =
        (ports.each_ref().map(|port| port.endpoint().to_string()).join(","), sasl::jaas("SCRAM-SHA-512", "ann", &[]));
    let settings =
        [("security.protocol", "SASL_PLAINTEXT"), ("sasl.mechanism", "SCRAM-SHA-512"), ("sasl.jaas.config", &login)];
    let load = settings
        .iter()
        .fold(numbered::Load::new(&servers, "source").rate(200), |load, (key, value)| load.set(key, value));
    let mut producer = load.start();
    let file: String = settings
        .iter()
        .chain([&("bootstrap.servers", &*servers)])
        .map(|(key, value)| format!("{key}={value}\n"))
        .collect();
    let file = cluster.scratch().write("copier.properties", &file);
    let _copier = Process::spawn(
        apache_kafka::program("Copier").args([&file, "source", "target"]),
        &cluster.directory().join("copier.log"),
    );

    share::configure(&cluster, "workers", &[("share.auto.offset.reset", "earliest")]);
    let worker = Process::spawn_with_errors_apart(
        apache_kafka::program("ShareWorker").args([&cluster.bootstrap(), "workers", "source", "batch_optimized"]),
        &cluster.directory().join("worker.log"),
    );

    let mut seen = vec![0; PARTITIONS as usize];
    let mut carry_on = |cluster: &Cluster| {
        producer.wait_for_more(200);
        seen = eventually("the copier commits more", || {
            let now = committed(cluster, &source);
            assert!(
                now.iter().zip(&seen).all(|(now, seen)| now >= seen || *seen == 0),
                "{seen:?} went back to {now:?}"
            );
            now.iter().zip(&seen).all(|(now, seen)| now > seen).then_some(now)
        });
    };
    carry_on(&cluster);
    eventually("the share group has records", || !worker.output().is_empty());
    for listed in NODES.map(|node| check(&cluster, node)) {
        assert!(listed.status.success(), "{listed:?}");
    }
    roll(&mut cluster, Kraftd, &mut carry_on);
    roll(&mut cluster, ApacheKafka, &mut carry_on);

    let report = producer.finish();
    assert_eq!(report.failed, []);
    report.check(&kcat::read(&cluster.bootstrap(), "source"));
    eventually("the copier is done", || {
        committed(&cluster, &source).iter().sum::<i64>() == report.acknowledged.len() as i64
    });
    let [written, copied] = ["source", "target"].map(|topic| {
        let text =
            run(std::process::Command::new("kcat").args(["-b", &cluster.bootstrap(), "-C", "-e", "-q", "-t", topic]));
        let mut values: Vec<_> = text.lines().map(str::to_owned).collect();
        values.sort();
        values
    });
    assert!(written == copied, "{} records were written, and {} copied", written.len(), copied.len());
    eventually("the share group has accepted every record", || {
        let output = worker.output();
        let accepted = output.lines().filter_map(|line| line.split_once("ACCEPT ")?.1.rsplit_once(' '));
        let accepted = HashSet::<&str>::from_iter(accepted.map(|(value, _deliveries)| value));
        written.iter().all(|value| accepted.contains(value.as_str()))
    });
    eventually("no record is left to it", || {
        Vec::from_iter(share::standing(&cluster, "workers").into_iter().map(|(_, lag)| lag)) == [0; PARTITIONS as usize]
    });
}
