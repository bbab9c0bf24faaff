//! ACLs, users, quotas, features and voters. One cluster of each program also serves the tests of transactions and of
//! reading in a group, since a JVM is slow to start.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Combined, Controller};
use kraftd_e2e::{Engine, Port, eventually, run, sasl};
use kraftd_wire::NodeId;
use serde_json::json;

use super::*;

const FIRST: NodeId = NodeId(1);

#[test]
fn no_java_is_needed_for_kraftd() {
    no_java_is_needed_for(Kraftd);
}

#[test]
fn no_java_is_needed_for_apache_kafka() {
    no_java_is_needed_for(ApacheKafka);
}

fn no_java_is_needed_for(engine: Engine) {
    let mut cluster = Cluster::of(1, engine, Combined)
        .nodes(1, Kraftd, Controller)
        .set("authorizer.class.name", sasl::AUTHORIZER)
        .set("super.users", "User:ANONYMOUS")
        .set("transaction.partition.verification.enable", false)
        // An assignment that is put off would wait for a heartbeat which no test sends.
        .set("group.consumer.assignment.interval.ms", 0)
        .prepare();
    let first = cluster.node(FIRST).controller_endpoint();
    let users = cluster.node_mut(FIRST).add_sasl_listener("SCRAM-SHA-256");
    cluster.node_mut(FIRST).set("controller.quorum.voters", format!("1@{first}"));
    cluster.node_mut(NodeId(2)).unset("controller.quorum.voters").set("controller.quorum.bootstrap.servers", first);
    cluster.start(FIRST);
    acls(&cluster);
    passwords(&cluster, &users);
    quotas(&cluster);
    transactions::are_listed_terminated_and_aborted(&cluster);
    in_a_group::reading_goes_on_where_it_stopped(&cluster);
    in_a_group::partitions_are_shared_with_other_clients(&cluster);
    in_a_group::a_group_of_the_consumer_protocol_is_joined_too(&cluster);
    features(&cluster);
    voters(&mut cluster);
}

/// The rows of a table, each with one blank between its cells.
fn rows(table: &str) -> Vec<String> {
    table.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

/// Apache Kafka's brokers show a change a little after they have answered.
#[track_caller]
fn assert_shows(cluster: &Cluster, line: &str, expected: &[&str]) {
    eventually(line, || {
        let shown = rows(&text(cluster, line));
        (shown == expected).then_some(()).ok_or(shown)
    });
}

fn acls(cluster: &Cluster) {
    let consumer = "--allow-principal User:ann --consumer --topic a. --group g --resource-pattern-type prefixed";
    let ann = [
        "User:ann Allow Read Topic a. Prefixed *",
        "User:ann Allow Describe Topic a. Prefixed *",
        "User:ann Allow Read Group g Prefixed *",
    ];
    assert_eq!(rows(&text(cluster, &format!("acls --add {consumer}"))), ann);
    text(cluster, "acls add --deny-principal User:bob --deny-host 10.0.0.1 --operation write --topic a.b");
    text(cluster, "acls add --allow-principal User:cy --cluster");
    let bob = "User:bob Deny Write Topic a.b Literal 10.0.0.1";
    let cy = "User:cy Allow All Cluster kafka-cluster Literal *";
    assert_shows(cluster, "acls list", &[ann[0], ann[1], ann[2], bob, cy]);
    assert_shows(cluster, "acls list --topic a.b", &[bob]);
    assert_shows(cluster, "acls list --topic a.b --resource-pattern-type match --principal User:ann", &ann[..2]);

    refused(cluster, "acls add --allow-principal User:ann --group g --operation Write", "has no operation Write");
    refused(cluster, "acls add --deny-principal User:bob --deny-host laptop --cluster", "would match no client");
    refused(cluster, "acls add --allow-principal user:ann --topic t", "Write User:ann");
    refused(cluster, "acls add --allow-principal User:ann --topic job*", "--resource-pattern-type prefixed");
    refused(cluster, "acls remove --topic a.b --operation Read", "Give --allow-principal");
    refused(cluster, "acls remove --force", "Name a resource");
    refused(cluster, "acls remove --topic a.b", "--force removes the 1 ACL");
    assert_eq!(rows(&text(cluster, "acls remove --topic a.b --force")), [bob]);
    assert_eq!(rows(&text(cluster, &format!("acls remove {consumer}"))), ann);
    assert_shows(cluster, "acls list", &[cy]);
}

fn passwords(cluster: &Cluster, users: &Port) {
    fed(cluster, "users set --user dee", "first secret\n");
    let both = ["dee SCRAM-SHA-256 4096", "dee SCRAM-SHA-512 4096"];
    assert_shows(cluster, "users list", &both);
    eventually("dee logs in", || sasl::try_scram(&users.endpoint(), "dee", "first secret"));

    let file = cluster.scratch().write("password", "second\r\n");
    text(cluster, &format!("users set --user dee --mechanism SCRAM-SHA-256 --iterations 5000 --password-file {file}"));
    assert_shows(cluster, "users list --user dee", &["dee SCRAM-SHA-256 5000", both[1]]);
    eventually("dee logs in anew", || sasl::try_scram(&users.endpoint(), "dee", "second"));

    refused(cluster, "users set --user dee", "The password is empty");
    text(cluster, "users delete --user dee --mechanism SCRAM-SHA-256");
    assert_eq!(json(cluster, "users delete --user dee")["mechanisms"], json!(["SCRAM-SHA-512"]));
    refused(cluster, "users set --user User:dee", "without User:");
    refused(cluster, "users delete --user dee", "has no such password");
    assert_shows(cluster, "users list", &[]);
}

fn quotas(cluster: &Cluster) {
    text(cluster, "quotas alter --user ann --add-config producer_byte_rate=1000,request_percentage=12.5");
    text(cluster, "quotas alter --user-defaults --client app --add-config consumer_byte_rate=2000");
    text(cluster, "quotas alter --user ann --delete-config producer_byte_rate");
    let app = "<default> app - consumer_byte_rate 2000";
    let ann = "ann - - request_percentage 12.5";
    assert_shows(cluster, "quotas describe", &[app, ann]);
    assert_shows(cluster, "quotas describe --user-defaults", &[app]);
    assert_shows(cluster, "quotas describe --user ann", &[ann]);
    refused(cluster, "quotas alter --ip 10.0.0.1 --add-config producer_byte_rate=1", "It has connection_creation_rate");
    refused(cluster, "quotas alter --user ann --add-config producer_byte_rate=-1", "INVALID_REQUEST");
}

fn features(cluster: &Cluster) {
    let is_at = |name: &str, level: i16| {
        let all = json(cluster, "features describe");
        all.as_array().unwrap().iter().any(|it| it["feature"] == name && it["level"] == level)
    };
    assert!(text(cluster, "features describe").contains(" 4.4-IV2 "));
    text(cluster, "features disable --feature group.version --dry-run");
    assert_eq!(rows(&text(cluster, "features downgrade --feature transaction.version=1")), ["transaction.version 2 1"]);
    eventually("the level is lowered", || is_at("transaction.version", 1));
    assert!(is_at("group.version", 1), "a dry run changes nothing");
    refused(cluster, "features upgrade --feature transaction.version=0", "INVALID_UPDATE_VERSION");
    refused(cluster, "features downgrade --feature metadata.version=3.9", "INVALID_UPDATE_VERSION");
    text(cluster, "features upgrade --release-version 4.4");
    eventually("the level is raised", || is_at("transaction.version", 2));
    assert!(is_at("kraft.version", 0), "a release does not make the quorum dynamic");
}

fn voters(cluster: &mut Cluster) {
    let first = cluster.node(FIRST).controller_endpoint().to_string();
    let directly = |line: &str| run(kraftd().args(line.split(' ')).args(["--bootstrap-controller", &first]));
    refused(cluster, "quorum remove-controller -i 1", "The quorum is static");
    directly("features upgrade --feature kraft.version=1");

    let second = cluster.node(NodeId(2));
    let file = second.config_file().display().to_string();
    let by_flags =
        format!("quorum add-controller -i 2 --controller-endpoint CONTROLLER://{}", second.controller_endpoint());
    let fails_with = |line: &str, words: &str| attempt(&mut at(&running(cluster), line), "").stderr.contains(words);
    eventually("the quorum is dynamic", || fails_with(&by_flags, "does not follow the quorum"));
    run(kraftd().args(["storage", "format", "--no-initial-controllers", "-t", cluster.id(), "-c", &file]));
    cluster.node_mut(NodeId(2)).spawn();

    let voters = || column(&json(cluster, "quorum describe")["currentVoters"], "id");
    let succeeds = |line: &str| {
        let outcome = attempt(&mut at(&running(cluster), line), "");
        outcome.status.success().then_some(()).ok_or(outcome)
    };
    eventually("the controller follows", || succeeds(&format!("{by_flags} --dry-run")));
    assert_eq!(voters(), json!([1]));
    eventually("it has caught up", || succeeds(&format!("quorum add-controller --command-config {file}")));
    assert_eq!(voters(), json!([1, 2]));
    refused(cluster, &by_flags, "is a voter already");
    directly("quorum remove-controller --controller-id 2");
    assert_eq!(voters(), json!([1]));
    refused(cluster, "quorum remove-controller --controller-id 2", "no such voter");
}
