//! Pools of brokers.

use kraftd_e2e::kubernetes::{Clients, KafkaCluster};
use serde_json::json;

use super::scaling::change;
use crate::kubernetes::{assert_unharmed, combined, steady_load};

#[test]
fn a_new_pool_takes_the_partitions_and_the_votes_of_another_with_no_failed_write() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);

    let pool = json!({"name": "small", "replicas": 3, "storage": {"size": "1Gi"}, "config": {"log.retention.ms": 700_000_000}});
    change(&cluster, &json!({"replicas": 0, "pools": [pool]}));
    assert!(cluster.processes().keys().eq(["demo-small-3", "demo-small-4", "demo-small-5"]));
    assert_eq!(cluster.status()["quorum"]["voters"], json!([3, 4, 5]));
    assert_eq!(cluster.get("pvc/data-demo-small-4")["spec"]["resources"]["requests"]["storage"], "1Gi");
    let settings = clients.tool("ConfigCommand", "--describe --entity-type brokers --entity-name 4");
    assert!(settings.contains("log.retention.ms=700000000"), "{settings}");

    cluster.kubectl("scale kfc/demo --replicas 1");
    cluster.wait_until_settled();
    let status = cluster.status();
    assert_eq!([&status["replicas"], &status["readyBrokers"], &status["pools"][0]["replicas"]], [1, 4, 3]);
    assert_unharmed(producer, &clients);
}
