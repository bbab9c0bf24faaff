//! KafkaTopics and KafkaUsers.

use std::time::Duration;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, text};
use kraftd_e2e::{Outcome, attempt, eventually, run, within};
use serde_json::{Value, json};

fn resource(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["cluster"] = json!({"name": "demo"});
    json!({"apiVersion": "kraftd.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Waits until the Ready condition about the current spec has this reason, and gives the status.
#[track_caller]
pub fn wait_for(namespace: &Namespace, what: &str, reason: &str) -> Value {
    within(Duration::from_secs(90), &format!("{what} is {reason}"), || {
        let mut object = namespace.get(what);
        let condition = &object["status"]["conditions"][0];
        let holds =
            condition["reason"] == reason && condition["observedGeneration"] == object["metadata"]["generation"];
        if holds { Ok(object["status"].take()) } else { Err(object["status"].to_string()) }
    })
}

#[track_caller]
pub fn apply(namespace: &Namespace, kind: &str, name: &str, spec: Value, reason: &str) -> Value {
    namespace.apply(&resource(kind, name, spec));
    wait_for(namespace, &format!("{kind}/{name}"), reason)
}

/// Any change of a resource ends the operator's wait for its next look.
pub fn look_again(namespace: &Namespace, kind: &str) {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos();
    namespace.kubectl(&format!("annotate {kind} --all --overwrite look={now}"));
}

/// The messages of the Events about a topic or a user that have this reason.
pub fn events(namespace: &Namespace, name: &str, reason: &str) -> Vec<String> {
    let events = namespace.list(&format!("events --field-selector involvedObject.name={name},reason={reason}"));
    events.iter().map(|event| text(event, "/message").to_owned()).collect()
}

fn topic_names(cluster: &KafkaCluster) -> Vec<String> {
    let listing = cluster.kubectl(&format!("exec clients -- kcat -b {} -L -J", cluster.bootstrap()));
    let listing: Value = serde_json::from_str(&listing).unwrap();
    let mut names: Vec<_> =
        listing["topics"].as_array().unwrap().iter().map(|it| text(it, "/topic").to_owned()).collect();
    names.sort();
    names
}

#[test]
fn topics_are_created_adopted_mended_and_deleted_only_where_the_spec_says_so() {
    let cluster = KafkaCluster::start(&super::combined());
    let clients = Clients::start(&cluster);
    let topic = |name, spec, reason| apply(&cluster, "KafkaTopic", name, spec, reason);

    clients.topics("--create --topic Old_One --partitions 2 --replication-factor 1 --config retention.ms=-1");
    let old = |more: Value| {
        let mut spec = json!({"topicName": "Old_One", "partitions": 3, "replicas": 3});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        spec
    };
    let status =
        topic("old", old(json!({"config": {"segment.ms": 3_600_000, "cleanup.policy": "compact, delete"}})), "Ready");
    assert_eq!((&status["partitions"], &status["replicas"]), (&json!(3), &json!(3)));
    topic("old", old(json!({"partitions": 2})), "FewerPartitions");
    topic("old", old(json!({"replicas": 4})), "TooFewBrokers");
    topic("old", old(json!({"config": {"retention.hours": 1}})), "Refused");
    topic("old", old(json!({"replicas": 2, "config": {"segment.ms": 7_200_000}})), "Ready");
    clients.tool("ConfigCommand", "--alter --topic Old_One --add-config segment.ms=1000");
    topic("rival", json!({"topicName": "Old_One", "whenDeleted": "Delete"}), "Conflict");
    eventually("the drift is mended", || {
        let described = clients.topics("--describe --topic Old_One");
        let holds =
            ["ReplicationFactor: 2", "segment.ms=7200000", "retention.ms=-1"].iter().all(|it| described.contains(it));
        if holds && !described.contains("cleanup.policy") { Ok(()) } else { Err(described) }
    });

    topic("brief", json!({"partitions": 1, "whenDeleted": "Delete"}), "Ready");
    assert_eq!(topic_names(&cluster), ["Old_One", "brief"]);
    cluster.kubectl("delete kft rival brief old --timeout 60s");
    eventually("only the topic whose spec said so is deleted", || topic_names(&cluster) == ["Old_One"]);

    topic("orphan", json!({"whenDeleted": "Delete"}), "Ready");
    let misnamed = json!({"authentication": {"type": "Scram"}, "secretName": "Not Valid"});
    assert!(cluster.try_apply(&resource("KafkaUser", "misnamed", misnamed)).stderr.contains("spec.secretName"));
    let renamed = cluster.try_apply(&resource("KafkaTopic", "orphan", json!({"topicName": "other"})));
    assert!(renamed.stderr.contains("cannot rename"), "{renamed:?}");
    cluster.kubectl("delete kfc demo");
    cluster.kubectl("delete kft orphan --timeout 60s");
}

/// The plain listener's anonymous clients are super users, so that the test can look on.
pub fn guarded() -> Value {
    json!({
        "replicas": 1,
        "controllers": {"combined": true},
        "listeners": [
            {"name": "plain", "port": 9092},
            {"name": "scram", "port": 9093, "tls": {}, "authentication": {"type": "Scram"}},
            {"name": "mutual", "port": 9094, "tls": {}, "authentication": {"type": "Tls"}},
        ],
        "authorization": {"superUsers": ["User:ANONYMOUS"]},
    })
}

fn secret(cluster: &KafkaCluster, name: &str, key: &str) -> String {
    run(cluster
        .command(&format!("get secret {name} -o"))
        .arg(format!("go-template={{{{index .data \"{key}\" | base64decode}}}}")))
}

/// Describes the topic `orders` with nothing but a user's `client.properties`.
fn describe_with(cluster: &KafkaCluster, properties: &str) -> Outcome {
    let servers =
        properties.lines().find_map(|line| line.strip_prefix("bootstrap.servers=")).unwrap().replace('\\', "");
    let java = "java -Xmx256m -XX:TieredStopAtLevel=1 -cp /kafka/* org.apache.kafka.tools.TopicCommand";
    let arguments = format!("--bootstrap-server {servers} --command-config /dev/stdin --describe --topic orders");
    attempt(&mut cluster.command(&format!("exec -i clients -- {java} {arguments}")), properties)
}

#[test]
fn users_get_working_secrets_and_their_rights_and_lose_both_with_their_resource() {
    let cluster = KafkaCluster::start(&guarded());
    let clients = Clients::start(&cluster);
    let user = |name, spec, reason| apply(&cluster, "KafkaUser", name, spec, reason);
    let spec = |authentication: Value| {
        let acls = json!([{"resource": {"type": "Topic", "name": "ord", "prefix": true}, "operations": ["Write", "DescribeConfigs"]}]);
        json!({"authentication": authentication, "acls": acls, "quotas": {"producerByteRate": 1_000_000}})
    };
    let works = |properties: &str| {
        let outcome = describe_with(&cluster, properties);
        assert!(outcome.stdout.contains("PartitionCount: 1"), "{outcome:?}");
    };
    let fails = |properties: &str| {
        let outcome = describe_with(&cluster, properties);
        assert!(outcome.stderr.contains("SaslAuthenticationException"), "{outcome:?}");
    };
    apply(&cluster, "KafkaTopic", "orders", json!({"partitions": 1}), "Ready");

    user("bob", spec(json!({"type": "Tls"})), "Ready");
    works(&secret(&cluster, "bob", "client.properties"));
    user("ann", spec(json!({"type": "Scram"})), "Ready");
    let first = secret(&cluster, "ann", "client.properties");
    user("ann", spec(json!({"type": "Scram", "rotatedAt": "now"})), "Ready");
    fails(&first);

    let given = spec(json!({"type": "Scram", "passwordSecret": {"name": "given"}}));
    user("ann", given.clone(), "PasswordMissing");
    let password = "a\" b;\\c";
    run(cluster.command("create secret generic given").arg(format!("--from-literal=password={password}")));
    cluster.kubectl("label secret given kraftd.io/password-for=ann");
    user("given", json!({"authentication": {"type": "Scram"}}), "NameTaken");
    wait_for(&cluster, "kfu/ann", "Ready");
    let last = secret(&cluster, "ann", "client.properties");
    assert_eq!(secret(&cluster, "ann", "password"), password);
    works(&last);
    assert!(!cluster.kubectl("get kfu,kfc,events,configmaps -o json").contains("b;"), "the password has leaked");
    assert!(clients.tool("ConfigCommand", "--describe --user ann").contains("producer_byte_rate=1000000"));

    cluster.kubectl("delete kfu ann --timeout 60s");
    fails(&last);
    let acls = clients.tool("AclCommand", "--list");
    assert!(acls.contains("bob") && !acls.contains("User:ann"), "{acls}");

    // The cluster is applied again, and its users keep their passwords.
    user("eve", spec(json!({"type": "Scram"})), "Ready");
    let before = secret(&cluster, "eve", "client.properties");
    cluster.kubectl("delete kfc demo --cascade=foreground");
    cluster.apply(&KafkaCluster::manifest("demo", &guarded()));
    cluster.wait_until_ready();
    wait_for(&cluster, "kfu/eve", "Ready");
    assert_eq!(secret(&cluster, "eve", "client.properties"), before);
    works(&before);

    // One user is deleted while the cluster is gone. The others vanish, as in a restore of the disks alone.
    user("joe", spec(json!({"type": "Scram"})), "Ready");
    let deleted = secret(&cluster, "joe", "client.properties");
    let kept = secret(&cluster, "bob", "client.properties");
    cluster.kubectl("delete kfc demo --cascade=foreground");
    cluster.kubectl("delete kfu joe --timeout 60s");
    let removals = cluster.kubectl("get secret demo-removed-users -o json");
    cluster.kubectl("delete kfu,kft --all --timeout 60s");
    assert!(attempt(&mut cluster.command("replace --force -f -"), &removals).status.success());
    cluster.apply(&KafkaCluster::manifest("demo", &guarded()));
    cluster.wait_until_ready();
    cluster.kubectl("wait secret/demo-removed-users --for delete --timeout 90s");
    fails(&deleted);
    assert!(!clients.tool("AclCommand", "--list").contains("User:joe"));
    user("ida", spec(json!({"type": "Scram"})), "Ready");
    works(&kept);
    works(&before);
}

mod long {
    use super::*;

    #[test]
    fn a_thousand_topics_applied_at_once_all_turn_ready() {
        let cluster = KafkaCluster::start(&super::super::combined());
        let topics = (0..1000).map(|n| {
            resource("KafkaTopic", &format!("topic-{n}"), json!({"partitions": 1, "config": {"retention.ms": n + 1}}))
        });
        let list = json!({"apiVersion": "v1", "kind": "List", "items": topics.collect::<Vec<_>>()});
        let created = attempt(&mut cluster.command("create -f -"), &list.to_string());
        assert!(created.status.success(), "{}", created.stderr);
        within(Duration::from_secs(240), "all are Ready", || {
            let ready =
                cluster.kubectl("get kft -o jsonpath={.items[*].status.conditions[*].status}").matches("True").count();
            if ready == 1000 { Ok(()) } else { Err(ready) }
        });
        eventually("the cluster has them all", || cluster.status()["partitions"]["total"] == 1000);
        cluster.kubectl("delete kfc demo");
    }
}
