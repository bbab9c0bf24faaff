//! `kubectl kraftd backup`: runs `kraftd backup` in the backup's pod, which has the store's keys.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kraftd_api::ObjectStore;

use crate::cluster::Cluster;
use crate::pod;
use crate::tool::{self, CONTAINER};

/// These read the store. The others need only the cluster.
const READERS: [&str; 3] = ["list", "verify", "restore-topic"];

pub fn run(cluster: &Cluster, node: Option<i64>, words: Vec<String>) -> Result<ExitCode> {
    ensure!(words.get(1).is_none_or(|verb| verb != "run"), "Set spec.backup, and the operator runs the backup.");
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
