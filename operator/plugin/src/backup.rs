//! `kubectl kraftd backup`: runs `kraftd backup` in the backup's pod, which has the store's keys.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kraftd_api::{KafkaTopic, ObjectStore};

use crate::cluster::Cluster;
use crate::pod;
use crate::tool::{self, CONTAINER};

/// These read the store. The others need only the cluster.
const READERS: [&str; 3] = ["list", "verify", "restore-topic"];

pub fn run(cluster: &Cluster, node: Option<i64>, mut words: Vec<String>) -> Result<ExitCode> {
    ensure!(words.get(1).is_none_or(|verb| verb != "run"), "Set spec.backup, and the operator runs the backup.");
    if words.iter().any(|word| word == "release-retention") {
        let scope = (!cluster.spec.tenants.is_empty()).then_some("--all-namespaces");
        let topics = cluster.kubectl.list(&Vec::from_iter(["kafkatopics.kraftd.io"].into_iter().chain(scope)))?;
        words.extend(left_to_the_operator(&topics, cluster.namespace(), cluster.name()));
    }
    if !words.iter().any(|word| READERS.contains(&word.as_str())) || words.iter().any(|word| word == "--help") {
        return tool::run(cluster, node, words);
    }
    ensure!(node.is_none(), "This runs in the backup's pod, and takes no --node.");
    let store =
        cluster.spec.backup.as_ref().context("This runs in the backup's pod, and the cluster has no spec.backup.")?;
    let selector = format!("--selector=kraftd.io/cluster={},app.kubernetes.io/component=backup", cluster.name());
    let pods: Vec<Pod> = cluster.kubectl.list(&["pods", &selector])?;
    let pod = pods.iter().find(|pod| pod::runs(pod, CONTAINER));
    let pod = pod.with_context(|| format!("The backup's pod does not run. {} says why.", cluster.status_command()))?;
    tool::run_in(cluster, pod, with_store(words, store)).map(ExitCode::from)
}

/// The backup's retention may be shorter than a KafkaTopic's, and would delete records before the operator had set that.
fn left_to_the_operator(topics: &[KafkaTopic], namespace: &str, cluster: &str) -> Vec<String> {
    let mut flags = Vec::new();
    for KafkaTopic { metadata, spec, status } in topics {
        let home = spec.cluster.namespace.as_ref().or(metadata.namespace.as_ref());
        let is_ours = spec.cluster.name == cluster && home.is_some_and(|home| home == namespace);
        let Some(name) = status.as_ref().and_then(|it| it.topic_name.as_ref()).filter(|_| is_ours) else { continue };
        let keys = ["retention.ms", "retention.bytes"].into_iter().filter(|key| spec.config.contains_key(*key));
        flags.extend(keys.map(|key| format!("--leave={name}:{key}")));
    }
    flags
}

/// Another `--url` is looked for on the same server, unless the words have options of their own.
fn with_store(mut words: Vec<String>, store: &ObjectStore) -> Vec<String> {
    let is_given = |flag: &String| words.iter().any(|word| word.split('=').next() == flag.split('=').next());
    let missing = Vec::from_iter(store.flags().into_iter().filter(|flag| !is_given(flag)));
    words.extend(missing);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_leaves_the_retention_that_a_kafka_topic_of_this_cluster_sets() {
        let topic = |namespace: &str, cluster: serde_json::Value, key: &str| {
            let topic = serde_json::json!({
                "metadata": {"namespace": namespace},
                "spec": {"cluster": cluster, "partitions": 1, "config": {key: -1}},
                "status": {"observedGeneration": 1, "topicName": format!("{namespace}.t"), "conditions": []},
            });
            serde_json::from_value(topic).unwrap()
        };
        let topics = [
            topic("kafka", serde_json::json!({"name": "demo"}), "retention.ms"),
            topic("team", serde_json::json!({"name": "demo", "namespace": "kafka"}), "retention.bytes"),
            topic("other", serde_json::json!({"name": "demo"}), "retention.ms"),
            topic("kafka", serde_json::json!({"name": "demo"}), "segment.ms"),
        ];
        let flags = left_to_the_operator(&topics, "kafka", "demo");
        assert_eq!(flags, ["--leave=kafka.t:retention.ms", "--leave=team.t:retention.bytes"]);
    }

    #[test]
    fn the_clusters_own_store_is_the_default() {
        let store = ObjectStore { url: "s3://b/own".into(), region: Some("north".into()), ..Default::default() };
        let completed = |line: &str| with_store(line.split(' ').map(Into::into).collect(), &store).join(" ");
        assert_eq!(completed("backup list"), "backup list --url=s3://b/own --store-option=region=north");
        assert_eq!(
            completed("backup list --url s3://b/old"),
            "backup list --url s3://b/old --store-option=region=north"
        );
    }
}
