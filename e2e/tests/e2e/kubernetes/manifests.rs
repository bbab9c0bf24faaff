//! What `kubectl apply` accepts and refuses.

use kraftd_e2e::kubernetes::{KafkaCluster, Namespace};
use kraftd_e2e::{attempt, e2e_dir, run};
use serde_json::{Value, json};

#[test]
fn an_invalid_manifest_is_refused_with_what_to_change() {
    let namespace = Namespace::create();
    let refused = |name: &str, spec: Value, advice: &str| {
        let outcome = namespace.try_apply(&KafkaCluster::manifest(name, &spec));
        assert!(!outcome.status.success() && outcome.stderr.contains(advice), "{spec}: {outcome:?}");
    };
    let with = |key: &str, value: Value| json!({"replicas": 3, key: value});
    refused("a", json!({}), "spec.replicas: Required value");
    refused("a", json!({"replicas": 0}), "set stopped: true");
    refused("a", with("replica", json!(1)), "unknown field \"spec.replica\"");
    refused("a", json!({"replicas": 0, "pools": [{"name": "b", "replicas": 0}]}), "counting those of all pools");
    refused("a", with("pools", json!([{"name": "controller", "replicas": 1}])), "other than broker, controller");
    refused("a", with("storage", json!({"volumes": [{"name": "data"}]})), "other than data");
    refused("a", with("controllers", json!({"replicas": 2})), "1, 3, 5 or 7");
    refused("a", with("controllers", json!({"replicas": 5, "combined": true})), "raise replicas");
    refused("a", with("controllers", json!({"combined": true, "storage": {"size": "1Gi"}})), "up to spec");
    refused("a", with("storage", json!({"size": "10GB"})), "such as 500Mi");
    refused("a", with("config", json!({"node.id": 1})), "remove node.id");
    refused("a", with("clusterId", json!("mine")), "random-uuid");
    refused("a", with("images", json!({"kraftd": ""})), "give an image");
    // With a Secret that is missing, no pod would call a cloud even if a rule failed.
    let store = json!({"url": "s3://b", "secretName": "absent"});
    for url in ["file:///var/lib", "s3://", "s3://bucket/../other", "s3://key:secret@bucket"] {
        refused(
            "a",
            with("tieredStorage", json!({"url": url, "secretName": "absent"})),
            "give a url such as s3://bucket/path",
        );
    }
    refused(
        "a",
        with("backup", json!({"url": "s3://b", "endpoint": "s3.invalid", "secretName": "absent"})),
        "give an endpoint",
    );
    refused("a", with("backup", json!({"url": "gs://b", "region": "north", "secretName": "absent"})), "remove region");
    refused("a", with("backup", json!({"url": "s3://b", "retention": "14", "secretName": "absent"})), "such as 14d");
    refused("a", with("restore", json!({"url": "s3://b", "time": "yesterday", "secretName": "absent"})), "date-time");
    refused("a", json!({"replicas": 3, "backup": store, "tieredStorage": store}), "a url each");
    refused("a", json!({"replicas": 3, "restore": store, "bootstrap": "Never"}), "Remove one of them");
    let listener = |more: Value| {
        let mut second = json!({"name": "second", "port": 9093});
        second.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        with("listeners", json!([{"name": "first", "port": 9092}, second]))
    };
    refused("a", listener(json!({"name": "first"})), "Duplicate value");
    refused("a", listener(json!({"name": "controller"})), "other than controller");
    refused("a", listener(json!({"port": 9092})), "a port of its own");
    refused("a", listener(json!({"port": 9091})), "other than 9090");
    refused("a", listener(json!({"authentication": {"type": "Tls"}})), "add tls: {}");
    refused("a", listener(json!({"sourceRanges": ["192.0.2.0/24"]})), "need type: LoadBalancer");
    refused("a", listener(json!({"advertisedHost": "a,B://c:1"})), "give a host name");
    refused("a", listener(json!({"advertisedHost": "kafka.example"})), "all brokers one address");
    refused("a", listener(json!({"firstNodePort": 30100})), "need type: NodePort");
    for kind in ["NodePort", "LoadBalancer"] {
        refused("a", listener(json!({"type": kind, "tls": {}})), "authentication: {type: None}");
        refused("a", listener(json!({"type": kind, "authentication": {"type": "Scram"}})), "allowPlaintext: true");
    }
    refused(
        "a",
        listener(json!({"authentication": {"type": "None", "allowPlaintext": true}})),
        "remove allowPlaintext",
    );
    let gateway = |field: &str, value: Value| {
        let mut fields = json!({
            "type": "Gateway", "parentRefs": [{"name": "public"}], "advertisedHost": "kafka-{id}.example",
            "tls": {}, "authentication": {"type": "None"},
        });
        fields[field] = value;
        listener(fields)
    };
    refused("a", gateway("type", json!("NodePort")), "need type: Gateway");
    refused("a", gateway("parentRefs", Value::Null), "name the gateway");
    refused("a", gateway("tls", Value::Null), "add tls: {}");
    refused("a", gateway("authentication", Value::Null), "authentication: {type: None}");
    refused("a", gateway("firstAdvertisedPort", json!(443)), "use advertisedPort");
    for host in [Value::Null, json!("kafka.example"), json!("{id}-.example")] {
        refused("a", gateway("advertisedHost", host), "a host name for each broker");
    }
    let mut twice = gateway("advertisedPort", json!(443));
    twice["listeners"][0] = gateway("port", json!(9092))["listeners"][1].take();
    twice["listeners"][0]["name"] = json!("first");
    refused("a", twice, "an advertisedHost of its own");
    refused("a", with("authorization", json!({"superUsers": ["User:a;User:b"]})), "should match");
    for name in ["3rd", "a.b", &"a".repeat(37)] {
        refused(name, json!({"replicas": 3}), "at most 36");
    }

    let mut spec = json!({"replicas": 3, "bootstrap": "Never", "clusterId": "jkUlhzQmQkic54LMxrB1oA"});
    namespace.apply(&KafkaCluster::manifest("a", &spec));
    spec["clusterId"] = json!("AkUlhzQmQkic54LMxrB1oA");
    namespace.apply(&KafkaCluster::manifest("a", &spec));

    let one_address = json!([{"name": "forwarded", "port": 9092, "advertisedHost": "localhost"}]);
    namespace
        .apply(&KafkaCluster::manifest("b", &json!({"replicas": 1, "bootstrap": "Never", "listeners": one_address})));
    let scaled = attempt(&mut namespace.command("scale kfc/b --replicas 2"), "");
    assert!(scaled.stderr.contains("all brokers one address"), "{scaled:?}");
}

#[test]
fn the_examples_and_the_definition_can_be_applied() {
    let namespace = Namespace::create();
    for folder in ["examples", "crds"] {
        run(namespace.command("apply --dry-run=server -f").arg(e2e_dir().with_file_name(folder)));
    }
}
