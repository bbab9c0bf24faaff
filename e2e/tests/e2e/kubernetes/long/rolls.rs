//! Bad edits, evictions and drains.

use std::thread;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, OPERATOR_NAMESPACE, active_operator, kubectl};
use kraftd_e2e::{Outcome, attempt, eventually, run};
use serde_json::json;

use crate::kubernetes::{assert_unharmed, combined, dedicated, steady_load};

fn evict(cluster: &KafkaCluster, pod: &str) -> Outcome {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", cluster.name);
    attempt(&mut kubectl(&format!("create --raw {path} -f -")), &eviction.to_string())
}

#[test]
fn a_bad_image_takes_one_pod_however_often_the_operator_restarts_and_reverting_heals_it() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);
    let before = cluster.processes();
    let untouched = || cluster.processes().into_iter().filter(|(pod, it)| before[pod] == *it).map(|(pod, _)| pod);

    cluster.edit(&json!({"images": {"kraftd": "localhost/kraftd:absent"}}));
    assert!(cluster.wait_for("Stalled", "True", "PodFailing").contains("localhost/kraftd:absent cannot be pulled"));
    for round in 0..2 {
        run(&mut kubectl(&format!("delete pods --all -n {OPERATOR_NAMESPACE}")));
        active_operator();
        // An edit that restarts nothing, to know when the new operator has looked.
        cluster.edit(&json!({"bootstrap": (["Never", "IfEmpty"][round])}));
        cluster.wait_for("Stalled", "True", "PodFailing");
    }
    let serving: Vec<_> = untouched().collect();
    assert_eq!(serving.len(), 2);
    assert!(evict(&cluster, &serving[0]).stderr.contains("disruption budget"));

    cluster.edit(&json!({"images": null}));
    cluster.wait_until_settled();
    assert_eq!(untouched().collect::<Vec<_>>(), serving);
    assert_unharmed(producer, &clients);
}

/// Lets pods onto a Kubernetes node again when dropped.
pub struct Cordon(pub String);

impl Drop for Cordon {
    fn drop(&mut self) {
        attempt(&mut kubectl(&format!("uncordon {}", self.0)), "");
    }
}

#[test]
fn two_drains_at_once_during_a_roll_take_one_node_at_a_time() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start_on(&cluster, &cluster.host(2));
    let producer = steady_load(&clients);
    cluster.wait_until_settled();

    let hosts = [cluster.host(0), cluster.host(1)];
    cluster.edit(&json!({"restartedAt": "now"}));
    thread::scope(|scope| {
        for host in &hosts {
            scope.spawn(|| {
                // The volumes are local, so an evicted pod can come back only once its machine is uncordoned.
                let cordon = Cordon(host.clone());
                let ours = "kraftd.io/cluster=demo";
                run(&mut kubectl(&format!("drain {} --pod-selector {ours} --timeout 170s", cordon.0)));
            });
        }
    });
    cluster.wait_until_settled();
    assert_eq!(cluster.events("UnderMinIsrPartitions"), [""; 0]);
    assert_eq!(cluster.events("NoQuorum"), [""; 0]);
    assert_unharmed(producer, &clients);
}

#[test]
fn with_the_operator_down_only_one_broker_and_one_voter_are_evicted() {
    let cluster = KafkaCluster::start(&dedicated());
    cluster.wait_until_settled();
    let _restore = super::chart::Reinstall;
    kraftd_e2e::kubernetes::install_operator("replicas=0");
    eventually("the operator is gone", || {
        run(&mut kubectl(&format!("get pods -o name -n {OPERATOR_NAMESPACE}"))).is_empty()
    });

    let holder = run(&mut kubectl(&format!("get leases -n {OPERATOR_NAMESPACE} -o jsonpath={{..holderIdentity}}")));
    assert_eq!(holder, "", "an operator that is asked to stop gives up its lease");

    for [first, second] in [["demo-broker-0", "demo-broker-1"], ["demo-controller-9000", "demo-controller-9001"]] {
        assert!(evict(&cluster, first).status.success());
        assert!(evict(&cluster, second).stderr.contains("disruption budget"));
    }
}

#[test]
fn a_roll_waits_for_a_node_that_is_down_unless_a_person_forces_it() {
    let cluster = KafkaCluster::start(&combined());
    let before = cluster.processes();
    let cordon = Cordon(cluster.host(0));
    run(&mut kubectl(&format!("cordon {}", cordon.0)));
    cluster.kubectl("delete pod demo-broker-0");
    cluster.wait_for("Reconciling", "True", "Unschedulable");

    cluster.edit(&json!({"restartedAt": "now"}));
    assert!(cluster.wait_for("Reconciling", "True", "Unschedulable").starts_with("demo-broker-0"));
    assert_eq!(cluster.processes()["demo-broker-1"], before["demo-broker-1"]);
    cluster.kubectl("annotate pod demo-broker-1 kraftd.io/force-restart=true");
    eventually("it restarts", || {
        cluster.processes().get("demo-broker-1").is_some_and(|it| *it != before["demo-broker-1"])
    });
    assert_eq!(cluster.processes()["demo-broker-2"], before["demo-broker-2"]);

    drop(cordon);
    cluster.wait_until_settled();
    assert_ne!(cluster.processes()["demo-broker-2"], before["demo-broker-2"]);
}
