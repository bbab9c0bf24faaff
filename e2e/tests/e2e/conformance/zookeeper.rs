//! A cluster born on ZooKeeper, through the steps of docs/migration.md.

use kraftd_e2e::Engine::{ApacheKafka39, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::numbered::Load;
use kraftd_e2e::{Cluster, Port, Process, apache_kafka, eventually, groups, kcat, run, sasl};
use kraftd_wire::NodeId;

use crate::migration::check;
use crate::quorum::{add_controller, remove_controller, upgrade_kraft_version, wait_for_voters};

const BROKER: NodeId = NodeId(1);
const CONTROLLER: NodeId = NodeId(2);
const MIGRATE: &str = "zookeeper.metadata.migration.enable";
const PROTOCOLS: &str = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT";

fn start_zookeeper(cluster: &Cluster, port: &Port) -> Process {
    let (data, port) = (cluster.directory().join("zookeeper"), port.number());
    let settings = format!(
        "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n",
        data.display()
    );
    let file = cluster.scratch().write("zookeeper.properties", &settings);
    Process::spawn(apache_kafka::tool_of_3_9("zookeeper").arg(file), &cluster.directory().join("zookeeper.log"))
}

/// The user logs in and writes, and finds what was written before.
fn use_it(cluster: &Cluster, users: &Port, written: &mut usize) {
    let load = Load::new(users.endpoint().to_string(), "t").records(10).set("security.protocol", "SASL_PLAINTEXT");
    let load =
        load.set("sasl.mechanism", "SCRAM-SHA-512").set("sasl.jaas.config", sasl::jaas("SCRAM-SHA-512", "ann", &[]));
    *written += 10;
    assert_eq!(load.start().finish().acknowledged.len(), 10);
    assert_eq!(kcat::read(&cluster.bootstrap(), "t").len(), *written);
}

#[test]
fn a_cluster_born_on_zookeeper_ends_as_one_combined_kraftd_node_with_its_users() {
    let zookeeper_port = Port::claim();
    let mut cluster = Cluster::of(1, ApacheKafka39, Broker)
        .nodes(1, ApacheKafka39, Controller)
        .set("zookeeper.connect", zookeeper_port.endpoint())
        .set("inter.broker.listener.name", "PLAINTEXT")
        .set("listener.security.protocol.map", PROTOCOLS)
        .set("broker.session.timeout.ms", 4000)
        .set("broker.heartbeat.interval.ms", 500)
        .prepare();
    let zookeeper = start_zookeeper(&cluster, &zookeeper_port);
    let voters = format!("{CONTROLLER}@{}", cluster.node(CONTROLLER).controller_endpoint());
    let broker = cluster.node_mut(BROKER);
    let users = broker.add_sasl_listener("SCRAM-SHA-512");
    for key in ["process.roles", "node.id", "controller.quorum.voters", "controller.listener.names"] {
        broker.unset(key);
    }
    broker.set("broker.id", BROKER).spawn();
    let metadata = eventually("the broker serves", || {
        let metadata = kraftd_e2e::Client::try_open(&cluster.node(BROKER).endpoint()).ok()?.try_metadata().ok()?;
        (!metadata.brokers.is_empty()).then_some(metadata)
    });
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.tool("configs", &["--alter", "--user", "ann", "--add-config", "SCRAM-SHA-512=[password=ann-secret]"]);
    let mut written = 0;
    use_it(&cluster, &users, &mut written);
    cluster.connect(groups::coordinator(&cluster, "readers")).call(&groups::commit("readers", &topic, 0, 7));

    // Apache Kafka 3.9's own migration.
    let controller = cluster.node_mut(CONTROLLER).set(MIGRATE, true);
    let format = ["format", "-t", metadata.cluster_id.as_deref().unwrap(), "-c"];
    run(apache_kafka::tool_of_3_9("storage").args(format).arg(controller.config_file()));
    cluster.start(CONTROLLER);
    cluster.stop(BROKER);
    let broker = cluster.node_mut(BROKER).set(MIGRATE, true).set("controller.quorum.voters", voters);
    broker.set("controller.listener.names", "CONTROLLER");
    cluster.start(BROKER);
    eventually("the metadata is copied", || cluster.node(CONTROLLER).log().contains("Completed migration of metadata"));
    cluster.stop(BROKER);
    cluster
        .node_mut(BROKER)
        .unset(MIGRATE)
        .unset("zookeeper.connect")
        .unset("broker.id")
        .set("node.id", BROKER)
        .set_roles(Broker);
    cluster.start(BROKER);
    for node in [BROKER, CONTROLLER] {
        let listed = check(&cluster, node);
        assert!(listed.stdout.contains("The migration from ZooKeeper has not ended"), "{listed:?}");
    }
    cluster.node_mut(CONTROLLER).unset(MIGRATE).unset("zookeeper.connect");
    cluster.restart(CONTROLLER);
    eventually("nothing stands in the way", || {
        [BROKER, CONTROLLER].iter().all(|&it| check(&cluster, it).status.success())
    });
    drop(zookeeper);

    for node in [BROKER, CONTROLLER] {
        cluster.stop(node);
        cluster.node_mut(node).set_engine(Kraftd);
        cluster.start(node);
        use_it(&cluster, &users, &mut written);
    }

    // The broker becomes a voter, and the dedicated controller leaves.
    upgrade_kraft_version(&cluster);
    let servers = [BROKER, CONTROLLER].map(|it| cluster.node(it).controller_endpoint().to_string());
    cluster.stop(BROKER);
    let broker = cluster.node_mut(BROKER).set_roles(Combined).unset("controller.quorum.voters");
    broker.set("controller.quorum.bootstrap.servers", servers.join(","));
    broker.set("listeners", format!("{},CONTROLLER://{}", broker.setting("listeners"), servers[0]));
    cluster.start(BROKER);
    add_controller(&cluster, BROKER);
    remove_controller(&cluster, CONTROLLER);
    wait_for_voters(&cluster, &[BROKER.0]);
    cluster.stop(CONTROLLER);
    cluster.node_mut(BROKER).set("controller.quorum.bootstrap.servers", &servers[0]);
    cluster.restart(BROKER);
    use_it(&cluster, &users, &mut written);
    assert_eq!(groups::committed(&cluster, "readers", &topic, 1), [7]);
}
