//! From a manifest to records.

use std::collections::BTreeSet;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, kubectl, text};
use kraftd_e2e::{eventually, run};
use serde_json::json;

use super::{TOPIC, combined, dedicated, write};

#[test]
fn a_dedicated_cluster_keeps_the_java_producers_records_for_kcat() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start(&cluster);
    write(&clients, 100_000).check(&clients.read(TOPIC));

    assert_quorum_is_shown(&cluster, &clients, &[9000, 9001, 9002], &[0, 1, 2]);
    for pool in [[0, 1, 2], [9000, 9001, 9002]] {
        assert_eq!(BTreeSet::from(pool.map(|node| cluster.host(node))).len(), 3, "{pool:?} are spread");
    }
    let connection = json!({"bootstrap.servers": cluster.bootstrap(), "cluster.id": cluster.status()["clusterId"]});
    assert_eq!(cluster.get("configmap/demo-connection")["data"], connection);
    let leader = cluster.quorum_leader().to_string();
    // The operator counts the new topic's partitions at its next look.
    eventually("the columns show the cluster", || {
        let row = cluster.kubectl("get kfc --no-headers");
        let columns: Vec<_> = row.split_whitespace().take(10).collect();
        let is_current = columns == ["demo", "True", "True", "3", "3", &leader, "6", "0", "0", "Ready"];
        if is_current { Ok(()) } else { Err(row) }
    });
    assert_nothing_is_written(&cluster);
}

#[test]
fn a_combined_cluster_keeps_the_java_producers_records_for_kcat() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    write(&clients, 100_000).check(&clients.read(TOPIC));

    assert_quorum_is_shown(&cluster, &clients, &[0, 1, 2], &[]);
    assert_eq!(cluster.pods().len(), 3);
}

/// `kafka-metadata-quorum` and the resource's status tell the same story.
fn assert_quorum_is_shown(cluster: &KafkaCluster, clients: &Clients, voters: &[i64], observers: &[i64]) {
    let (status, leader) = (cluster.status(), cluster.quorum_leader());
    assert_eq!(status["quorum"]["voters"], json!(voters));
    let summary = clients.tool("MetadataQuorumCommand", "describe --status");
    let field = |name: &str| summary.lines().find_map(|line| line.strip_prefix(name)).expect(&summary).trim();
    assert_eq!((field("ClusterId:"), field("LeaderId:")), (text(&status, "/clusterId"), &*leader.to_string()));

    let table = clients.tool("MetadataQuorumCommand", "describe --replication");
    let rows = table.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
    let shown: BTreeSet<(i64, _)> = rows.map(|row| (row[0].parse().unwrap(), row[row.len() - 1])).collect();
    let voters = voters.iter().map(|&voter| (voter, if voter == leader { "Leader" } else { "Follower" }));
    assert_eq!(shown, voters.chain(observers.iter().map(|&observer| (observer, "Observer"))).collect());
}

/// A write that changes nothing leaves no trace on its object, so the API server's own counters are read too.
fn assert_nothing_is_written(cluster: &KafkaCluster) {
    let requests = |verb: &str, resource: &str| -> u64 {
        let metrics = run(&mut kubectl("get --raw /metrics"));
        let labels = [format!("verb=\"{verb}\""), format!("resource=\"{resource}\"")];
        let counters = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
        let counters = counters.filter(|line| labels.iter().all(|label| line.contains(label)));
        counters.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    let traces = || {
        let objects = cluster.list("kfc,pods,pvc,services,configmaps,pdb,secrets,networkpolicies");
        let versions: Vec<_> = objects.iter().map(|it| text(it, "/metadata/resourceVersion").to_owned()).collect();
        let writes = [
            ("PUT", "kafkaclusters"),
            ("PUT", "secrets"),
            ("PATCH", "services"),
            ("PATCH", "networkpolicies"),
            ("PATCH", "poddisruptionbudgets"),
        ];
        (versions, writes.map(|(verb, resource)| requests(verb, resource)))
    };
    cluster.wait_until_settled();
    let before = traces();
    let reconciles = requests("LIST", "poddisruptionbudgets");
    eventually("the operator has looked twice more", || requests("LIST", "poddisruptionbudgets") >= reconciles + 2);
    assert_eq!(traces(), before);
}
