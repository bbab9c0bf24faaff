//! What `kubectl kraftd doctor` knows beyond Kafka's own view.

use kraftd_e2e::kubernetes::{KafkaCluster, in_time};
use serde_json::json;

use crate::kubernetes::tools::plugin;

#[test]
fn the_doctor_names_topics_and_users_that_are_not_ready_and_the_claim_of_a_lost_volume() {
    let storage = json!({"volumes": [{"name": "more"}]});
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}, "storage": storage}));
    let doctor = || plugin(&cluster, "doctor --disk-threshold 100", "");
    in_time("nothing is wrong", || doctor().status.success());

    for (kind, spec) in [
        ("KafkaTopic", json!({"cluster": {"name": "demo"}, "replicas": 3})),
        ("KafkaUser", json!({"cluster": {"name": "dmeo"}, "authentication": {"type": "Scram"}})),
    ] {
        cluster
            .apply(&json!({"apiVersion": "kraftd.io/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "spec": spec}));
    }
    in_time("both are named", || {
        let outcome = doctor();
        let causes = ["The KafkaTopic a is not Ready", "The KafkaUser a is not Ready. ClusterNotFound"];
        let are_named = causes.iter().all(|cause| outcome.stderr.contains(cause));
        if are_named && outcome.status.code() == Some(1) { Ok(()) } else { Err(outcome) }
    });

    cluster.on_claim("more-demo-broker-0", "echo nonsense >log/meta.properties");
    cluster.kubectl("delete pod demo-broker-0");
    let outcome = in_time("the volume is missed", || {
        let outcome = doctor();
        let is_missed = outcome.stdout.contains("DiskOffline") && outcome.stderr.contains("more-demo-broker-0");
        if is_missed { Ok(outcome) } else { Err(outcome) }
    });
    assert!(!format!("{outcome:?}").contains("/dev/null"), "{outcome:?}");
}
