//! Tiered storage, backups and restores, against SeaweedFS.

mod backups;
mod tiering;

use kraftd_e2e::kubernetes::{Bucket, KafkaCluster, Namespace};
use serde_json::json;

use crate::kubernetes::policies::deny_all;

/// A namespace with the bucket's keys, in which no pod but the clients' may reach anything unless the operator allows it.
fn confined(bucket: &Bucket) -> Namespace {
    let namespace = Namespace::create();
    bucket.give_keys(&namespace);
    namespace.apply(&deny_all());
    let others = json!({"matchExpressions": [{"key": "kraftd.io/cluster", "operator": "DoesNotExist"}]});
    let mut way_out = deny_all();
    way_out["metadata"]["name"] = json!("clients");
    way_out["spec"] = json!({"podSelector": others, "policyTypes": ["Egress"], "egress": [{}]});
    namespace.apply(&way_out);
    namespace
}

/// Runs the command in a message.
#[track_caller]
fn follow(cluster: &KafkaCluster, message: &str) {
    let command = message.split('`').nth(1).expect(message);
    match command.strip_prefix("kubectl kraftd ") {
        Some(line) => crate::kubernetes::tools::shown(cluster, &line.replace(&format!("-n {} ", cluster.name), "")),
        None => cluster.kubectl(command.strip_prefix("kubectl").expect(command)),
    };
}
