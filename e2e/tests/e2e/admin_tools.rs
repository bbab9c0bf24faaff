//! Kafka's administration tools against a cluster of kraftd nodes, each checked on what it prints.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::{Batch, Cluster, apache_kafka, attempt, eventually, groups, requests};
use kraftd_protocol::InitProducerIdRequest;
use kraftd_wire::NodeId;

/// Runs a tool, whose arguments have no spaces in them.
#[track_caller]
fn tool(cluster: &Cluster, command: &str) -> String {
    let words: Vec<_> = command.split(' ').collect();
    single_spaced(&cluster.tool(words[0], &words[1..]))
}

fn single_spaced(output: &str) -> String {
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Runs a tool that takes the address after its subcommand, or that is expected to fail. All that it printed.
fn outcome(cluster: &Cluster, command: &str) -> (bool, String) {
    let words: Vec<_> = command.split(' ').collect();
    let mut program = apache_kafka::tool(words[0]);
    let outcome = attempt(program.args(&words[1..]).args(["--bootstrap-server", &cluster.bootstrap()]), "");
    (outcome.status.success(), single_spaced(&(outcome.stdout + &outcome.stderr)))
}

#[track_caller]
fn assert_shows(output: &str, expected: &[&str]) {
    for text in expected {
        assert!(output.contains(text), "{text:?} is not in: {output}");
    }
}

#[test]
fn kafka_topics_creates_grows_describes_and_deletes() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).start();
    let created = tool(
        &cluster,
        "topics --create --topic orders --replica-assignment 1:2:3,2:3:1 --config min.insync.replicas=3",
    );
    assert_eq!(created, "Created topic orders.");
    let (succeeded, refusal) = outcome(&cluster, "topics --create --topic wide --replication-factor 4");
    assert!(!succeeded);
    assert_shows(&refusal, &["InvalidReplicationFactorException", "only 3 broker(s) are registered"]);
    tool(&cluster, "topics --alter --topic orders --partitions 3");

    cluster.stop(NodeId(3));
    cluster.wait_for_isr(&cluster.topic("orders"), 0, &[NodeId(1), NodeId(2)]);
    assert_shows(
        &tool(&cluster, "topics --describe"),
        &[
            "PartitionCount: 3 ReplicationFactor: 3 Configs: min.insync.replicas=3",
            "Partition: 0 Leader: 1 Replicas: 1,2,3 Isr: 1,2 Elr: 3 LastKnownElr:",
        ],
    );
    tool(&cluster, "topics --delete --topic orders");
    eventually("the topic is not listed", || tool(&cluster, "topics --list").is_empty());
}

#[test]
fn kafka_configs_alters_and_describes_topics_and_brokers() {
    let cluster = Cluster::of(2, Kraftd, Combined).start();
    cluster.create_topic("orders", 1, 2, &[]);
    tool(&cluster, "configs --alter --topic orders --add-config retention.ms=5000,cleanup.policy=[compact,delete]");
    tool(&cluster, "configs --alter --broker-defaults --add-config log.cleaner.threads=2");
    tool(&cluster, "configs --alter --broker 2 --add-config log.cleaner.threads=3");
    assert_shows(
        &tool(&cluster, "configs --describe --topic orders"),
        &[
            "retention.ms=5000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=5000}",
            "cleanup.policy=compact,delete",
        ],
    );
    let layers = "synonyms={DYNAMIC_BROKER_CONFIG:log.cleaner.threads=3, \
                  DYNAMIC_DEFAULT_BROKER_CONFIG:log.cleaner.threads=2, DEFAULT_CONFIG:log.cleaner.threads=1}";
    assert_shows(&tool(&cluster, "configs --describe --entity-type brokers"), &[layers]);
    let (succeeded, refusal) = outcome(&cluster, "configs --alter --topic orders --add-config retention.ms=soon");
    assert!(!succeeded);
    assert_shows(&refusal, &["InvalidConfigurationException", "retention.ms"]);
}

#[test]
fn kafka_reassign_partitions_generates_executes_verifies_and_cancels() {
    let cluster = Cluster::of(3, Kraftd, Combined).start();
    let topic = cluster.create_topic_on("orders", &[&[1]], &[]);
    let records = ["a", "b", "c", "d"].map(|letter| letter.repeat(900_000));
    for record in &records {
        cluster.write(&topic, 0, &[record]);
    }
    let (topics, plan) = (cluster.directory().join("topics.json"), cluster.directory().join("plan.json"));
    std::fs::write(&topics, r#"{"version":1,"topics":[{"topic":"orders"}]}"#).unwrap();
    let generated = tool(
        &cluster,
        &format!("reassign-partitions --generate --broker-list 3 --topics-to-move-json-file {}", topics.display()),
    );
    let (_, proposed) = generated.split_once("Proposed partition reassignment configuration ").unwrap();
    std::fs::write(&plan, proposed).unwrap();
    let with_plan = |action: &str| format!("reassign-partitions {action} --reassignment-json-file {}", plan.display());

    // At this rate the move would take hours.
    let started = tool(&cluster, &with_plan("--execute --throttle 100"));
    assert_shows(
        &started,
        &["throttle limit was set to 100 B/s", "Successfully started partition reassignment for orders-0"],
    );
    assert_shows(&tool(&cluster, "reassign-partitions --list"), &["orders-0: replicas: 3,1. adding: 3. removing: 1."]);
    assert_shows(
        &tool(&cluster, &with_plan("--cancel")),
        &["Successfully cancelled partition reassignment for: orders-0"],
    );
    eventually("the move is undone", || cluster.partition(&topic, 0).replica_nodes == [NodeId(1)]);

    tool(&cluster, &with_plan("--execute"));
    eventually("the move ends", || cluster.partition(&topic, 0).replica_nodes == [NodeId(3)]);
    assert_shows(
        &tool(&cluster, &with_plan("--verify")),
        &["Reassignment of partition orders-0 is completed.", "Clearing topic-level throttles on topic orders"],
    );
    assert!(cluster.read(&topic, 0) == records);
    eventually("the old replica is deleted", || !cluster.node(NodeId(1)).partition_dir("orders", 0).exists());
}

#[test]
fn kafka_leader_election_holds_preferred_and_unclean_elections() {
    let mut cluster = Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller).start();
    let topic = cluster.create_topic_on("orders", &[&[1, 2]], &[]);
    cluster.restart(NodeId(1));
    cluster.wait_for_isr(&topic, 0, &[NodeId(1), NodeId(2)]);
    assert_eq!(cluster.leader(&topic, 0), NodeId(2));
    let preferred = tool(&cluster, "leader-election --election-type preferred --all-topic-partitions");
    assert_eq!(preferred, "Successfully completed leader election (PREFERRED) for partitions orders-0");
    eventually("the preferred replica leads", || cluster.leader(&topic, 0) == NodeId(1));

    cluster.write(&topic, 0, &["on both"]);
    cluster.stop(NodeId(2));
    cluster.write(&topic, 0, &["on one"]);
    cluster.stop(NodeId(1));
    cluster.start(NodeId(2));
    assert_eq!(cluster.partition(&topic, 0).leader_id, NodeId::NONE);
    let unclean = tool(&cluster, "leader-election --election-type unclean --topic orders --partition 0");
    assert_eq!(unclean, "Successfully completed leader election (UNCLEAN) for partitions orders-0");
    cluster.write(&topic, 0, &["after"]);
    cluster.start(NodeId(1));
    cluster.wait_for_isr(&topic, 0, &[NodeId(1), NodeId(2)]);
    assert_eq!(cluster.read(&topic, 0), ["on both", "after"]);
}

#[test]
fn kafka_features_upgrades_a_cluster_and_refuses_a_lossy_downgrade() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).format_with(["--release-version", "3.9"]).start();
    let topic = cluster.create_topic("orders", 1, 1, &[]);
    cluster.write(&topic, 0, &["old"]);
    assert_shows(
        &tool(&cluster, "features describe"),
        &["SupportedMaxVersion: 4.4-IV2 FinalizedVersionLevel: 3.9-IV0"],
    );
    let upgraded =
        tool(&cluster, "features upgrade --feature metadata.version=33 --feature eligible.leader.replicas.version=1");
    assert_shows(
        &upgraded,
        &["metadata.version was upgraded to 33", "eligible.leader.replicas.version was upgraded to 1"],
    );
    cluster.restart(NodeId(1));
    assert_shows(
        &tool(&cluster, "features describe"),
        &["SupportedMaxVersion: 4.4-IV2 FinalizedVersionLevel: 4.4-IV2"],
    );
    assert_eq!(cluster.read(&topic, 0), ["old"]);

    let mut downgrade = apache_kafka::tool("features");
    let refused =
        attempt(downgrade.args(["--bootstrap-server", &cluster.bootstrap(), "downgrade", "--metadata", "4.0"]), "");
    assert!(!refused.status.success());
    assert_shows(&refused.stdout, &["Could not downgrade metadata.version to 25"]);
}

#[test]
fn kafka_cluster_shows_the_id_and_the_endpoints_and_unregisters_a_broker() {
    let mut cluster =
        Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller).set_on(NodeId(2), "broker.rack", "b").start();
    assert_shows(&outcome(&cluster, "cluster cluster-id").1, &[&format!("Cluster ID: {}", cluster.id())]);
    let [first, second] = [1, 2].map(|id| cluster.node(NodeId(id)).endpoint().port);
    cluster.stop(NodeId(2));
    let endpoints = |cluster: &Cluster| outcome(cluster, "cluster list-endpoints --include-fenced-brokers").1;
    assert_shows(
        &endpoints(&cluster),
        &[&format!("{first} null unfenced broker"), &format!("{second} b fenced broker")],
    );
    assert_shows(&outcome(&cluster, "cluster unregister --id 2").1, &["Broker 2 is no longer registered."]);
    let remaining = endpoints(&cluster);
    assert!(remaining.contains(" unfenced broker") && !remaining.contains(" fenced broker"), "{remaining}");
}

#[test]
fn kafka_broker_api_versions_lists_what_is_served_and_what_is_not() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    assert_shows(
        &tool(&cluster, "broker-api-versions"),
        &["(id: 1 ", "Fetch(1): 4 to 18 [usable: 18]", "ShareFetch(78): 1 to 2 [usable: 2]"],
    );
}

#[test]
fn kafka_delete_records_moves_the_start_that_kafka_get_offsets_shows() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["a", "b", "c"]);
    let offsets = || ["earliest", "latest"].map(|time| tool(&cluster, &format!("get-offsets --topic t --time {time}")));
    assert_eq!(offsets(), ["t:0:0", "t:0:3"]);

    let file = cluster.directory().join("offsets.json");
    std::fs::write(&file, r#"{"version": 1, "partitions": [{"topic": "t", "partition": 0, "offset": 2}]}"#).unwrap();
    let deleted = tool(&cluster, &format!("delete-records --offset-json-file {}", file.display()));
    assert_shows(&deleted, &["partition: t-0 low_watermark: 2"]);
    assert_eq!(offsets(), ["t:0:2", "t:0:3"]);
}

#[test]
fn kafka_transactions_shows_an_open_transaction_and_terminates_it() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let (topic, mut client) = (cluster.create_topic("t", 1, 1, &[]), cluster.client());
    let transactional_id = Some("open".to_owned());
    let init = InitProducerIdRequest { transactional_id, transaction_timeout_ms: 600_000, ..Default::default() };
    let given = eventually("the transaction has a coordinator", || {
        client.call(&groups::find("open", 1));
        Some(client.call(&init)).filter(|answer| answer.error_code.is_ok())
    });
    let (id, epoch) = (given.producer_id, given.producer_epoch);
    let mut produce =
        requests::produce(&topic, 0, -1, Batch::of(["a"]).producer(id, epoch, 0).transactional().encode());
    produce.transactional_id = init.transactional_id;
    eventually("the write is taken", || client.call(&produce).responses[0].partition_responses[0].error_code.is_ok());

    assert_shows(&tool(&cluster, "transactions list"), &[&format!("open 1 {id} Ongoing")]);
    let described = tool(&cluster, "transactions describe --transactional-id open");
    assert_shows(&described, &[&format!("1 open {id} {epoch} Ongoing 600000"), "t-0"]);
    let producers = tool(&cluster, "transactions describe-producers --topic t --partition 0");
    assert!(producers.contains(&format!("Offset {id} {epoch} ")) && producers.ends_with(" 0"), "{producers}");

    tool(&cluster, "transactions forceTerminateTransaction --transactionalId open");
    eventually("the marker is written", || cluster.offset(&topic, 0, requests::LATEST).0 == 2);
    assert_shows(&tool(&cluster, "transactions list"), &[&format!("open 1 {id} Empty")]);
}
