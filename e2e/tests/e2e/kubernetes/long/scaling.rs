//! Brokers and voters that come and go under load.

use std::collections::BTreeMap;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, OPERATOR_NAMESPACE, active_operator, in_time, kubectl, text};
use kraftd_e2e::{Process, Scratch, run};
use serde_json::{Value, json};

use crate::kubernetes::{TOPIC, assert_unharmed, dedicated, rolled, steady_load};

/// Waits until the nodes match the spec and the partitions have been spread.
#[track_caller]
pub fn change(cluster: &KafkaCluster, edit: &Value) {
    cluster.edit(edit);
    cluster.wait_for("Ready", "True", "Ready");
    cluster.wait_for("Rebalancing", "False", "Idle");
}

/// How many replicas each broker has, and how many partitions it leads.
fn shares(cluster: &KafkaCluster) -> BTreeMap<i64, (usize, usize)> {
    let listing = cluster.kubectl(&format!("exec clients -- kcat -b {} -L -J -m 30", cluster.bootstrap()));
    let listing: Value = serde_json::from_str(&listing).unwrap();
    let all = |list: &Value| list.as_array().unwrap().clone();
    let mut shares: BTreeMap<_, _> =
        all(&listing["brokers"]).iter().map(|it| (it["id"].as_i64().unwrap(), (0, 0))).collect();
    for partition in all(&listing["topics"]).iter().flat_map(|topic| all(&topic["partitions"])) {
        for replica in all(&partition["replicas"]) {
            let share = shares.get_mut(&replica["id"].as_i64().unwrap()).expect("every replica is on a live broker");
            *share = (share.0 + 1, share.1 + usize::from(replica["id"] == partition["leader"]));
        }
    }
    shares
}

fn kill_operator() {
    let operator = active_operator();
    let name = text(&operator, "/metadata/name");
    run(&mut kubectl(&format!("delete pod {name} -n {OPERATOR_NAMESPACE} --grace-period 1 --wait=false")));
}

#[test]
fn brokers_scale_the_quorum_moves_and_every_pod_rolls_with_no_failed_write() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);
    clients.topics("--create --topic idle --partitions 14");
    let id = cluster.status()["clusterId"].take();
    let scratch = Scratch::create();
    let mut watch = cluster.command("get kfc/demo --watch -o");
    watch.arg("jsonpath={.status.partitions.underMinIsr} {.status.partitions.offline}{'\\n'}");
    let watch = Process::spawn(&mut watch, &scratch.path().join("watch.log"));

    change(&cluster, &json!({"replicas": 5}));
    assert_eq!(shares(&cluster), (0..5).map(|broker| (broker, (12, 4))).collect());
    change(&cluster, &json!({"replicas": 3}));
    assert_eq!(shares(&cluster).values().map(|share| share.0).collect::<Vec<_>>(), [20; 3]);
    assert_eq!(rolled(&cluster), [""; 0]);
    let settings = clients.tool("ConfigCommand", "--describe --entity-type brokers --entity-default");
    assert!(!(settings + &clients.topics("--describe")).contains("throttled"));

    for (combined, voters, pods) in [(true, [0, 1, 2], 3), (false, [9000, 9001, 9002], 6)] {
        change(&cluster, &json!({"controllers": {"combined": combined}}));
        assert_eq!((&cluster.status()["quorum"]["voters"], cluster.pods().len()), (&json!(voters), pods));
        in_time("only the claims in use are left", || cluster.list("pvc").len() == pods);
    }
    let before = cluster.processes();
    change(&cluster, &json!({"restartedAt": "now"}));
    assert!(cluster.processes().iter().all(|(pod, process)| before[pod] != *process));

    assert_eq!(cluster.status()["clusterId"], id);
    let seen = watch.output();
    assert!(seen.lines().count() > 20 && seen.lines().all(|line| ["0 0", ""].contains(&line.trim())), "{seen}");
    assert_unharmed(producer, &clients);
}

#[test]
fn controllers_go_from_one_to_three_five_and_three_while_the_operator_keeps_being_killed() {
    let cluster = KafkaCluster::start(&json!({"replicas": 3, "controllers": {"replicas": 1}}));
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);
    let voters = || cluster.status()["quorum"]["voters"].take();
    for count in [3, 5, 3] {
        let wanted = json!((9000..9000 + count).collect::<Vec<_>>());
        let mut seen = voters();
        cluster.edit(&json!({"controllers": {"replicas": count}}));
        kill_operator();
        while seen != wanted {
            seen = in_time("the voters change", || Some(voters()).filter(|now| now.is_array() && *now != seen));
            kill_operator();
        }
        cluster.wait_for("Ready", "True", "Ready");
    }
    assert_eq!((cluster.pods().len(), rolled(&cluster).len()), (6, 0));
    assert_unharmed(producer, &clients);
}

#[test]
fn a_drain_ends_although_its_broker_and_the_operator_are_killed_while_topics_are_created() {
    let cluster = KafkaCluster::start(&json!({"replicas": 4, "controllers": {"combined": true}}));
    let clients = Clients::start(&cluster);
    let mut producer = steady_load(&clients);
    producer.wait_for_more(2_000);
    let volume = text(&cluster.get("pvc/data-demo-broker-3"), "/spec/volumeName").to_owned();

    // Slower than the load, so that the moves cannot end.
    cluster.edit(&json!({"replicas": 3, "rebalance": {"bytesPerSecond": "1k"}}));
    in_time("partitions move", || cluster.events("Draining").iter().any(|message| message.starts_with("Moving")));
    cluster.kubectl("delete pod demo-broker-3 --grace-period 1");
    clients.topics("--create --topic first --partitions 8");
    kill_operator();
    clients.topics("--create --topic second --partitions 8");
    cluster.kubectl("wait pod/demo-broker-3 --for create --timeout 2m");
    cluster.kubectl("wait pod/demo-broker-3 --for condition=Ready --timeout 2m");
    in_time("status tells of the drain", || cluster.wait_for("Ready", "False", "Draining").contains(TOPIC));

    change(&cluster, &json!({"rebalance": null}));
    assert_eq!(shares(&cluster).values().map(|share| share.0).collect::<Vec<_>>(), [22; 3]);
    cluster.kubectl(&format!("wait pv/{volume} --for delete --timeout 2m"));
    assert!(!clients.tool("BrokerApiVersionsCommand", "").contains("id: 3 "));

    change(&cluster, &json!({"replicas": 4}));
    assert!((16..=17).contains(&shares(&cluster)[&3].0), "the id is used again, and is not cordoned");
    assert_unharmed(producer, &clients);
}
