//! Edits that give pods which the API server refuses, and machines that take a broker and a voter at once.

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Machine, in_time, kubectl};
use kraftd_e2e::run;
use serde_json::json;

use super::rolls::Cordon;
use crate::kubernetes::{assert_unharmed, combined, dedicated, steady_load};

#[test]
fn a_pod_that_would_be_refused_stops_no_pod_and_a_lost_one_returns() {
    let memory = |request: &str, limit: &str| json!({"requests": {"memory": request}, "limits": {"memory": limit}});
    let mut spec = combined();
    spec["resources"] = memory("128Mi", "256Mi");
    let cluster = KafkaCluster::start(&spec);
    let mut before = cluster.processes();
    cluster.kubectl("label pod/demo-broker-0 pdb/demo service/demo-bootstrap kraftd.io/cluster-");
    in_time("what lost its label has it again", || cluster.list("pods,pdb,services -l !kraftd.io/cluster").is_empty());
    cluster.wait_until_settled();

    spec["resources"] = memory("128Mi", "8GB");
    assert!(cluster.try_apply(&KafkaCluster::manifest("demo", &spec)).stderr.contains("spec.resources.limits.memory"));
    cluster.edit(&json!({"resources": memory("1Gi", "256Mi")}));
    assert!(cluster.wait_for("Stalled", "True", "InvalidPod").contains("must be less than or equal to memory limit"));
    cluster.kubectl("create quota full --hard limits.memory=768Mi");
    cluster.kubectl(r"wait quota/full --for jsonpath={.status.used.limits\.memory}=768Mi");
    cluster.edit(&json!({"resources": memory("128Mi", "512Mi")}));
    assert!(cluster.wait_for("Stalled", "True", "InvalidPod").contains("exceeded quota: full"));
    assert_eq!(cluster.processes(), before);

    cluster.edit(&json!({"paused": true}));
    cluster.kubectl("delete pod demo-broker-1");
    cluster.kubectl("wait pod/demo-broker-1 --for create --timeout 1m");
    cluster.kubectl("wait pod/demo-broker-1 --for condition=Ready --timeout 2m");
    let mut after = cluster.processes();
    assert_ne!(after.remove("demo-broker-1"), before.remove("demo-broker-1"));
    assert_eq!(after, before);

    // A quota that is used up has room for a roll that asks for no more.
    cluster.edit(&json!({"resources": memory("100Mi", "256Mi"), "paused": false}));
    cluster.wait_until_settled();
    assert_eq!(cluster.events("Rolling").len(), 3);
}

#[test]
fn a_broker_that_is_killed_for_its_memory_is_named_with_that_cause() {
    let cluster = KafkaCluster::start(&combined());
    cluster.edit(&json!({"resources": {"limits": {"memory": "6Mi"}}}));
    assert!(cluster.wait_for("Stalled", "True", "OutOfMemory").contains("Raise resources.limits.memory"));
    cluster.edit(&json!({"resources": null}));
    cluster.wait_until_settled();
}

#[test]
fn a_machine_with_a_broker_and_a_controller_is_drained_and_one_that_dies_is_named() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start_on(&cluster, &cluster.host(1));
    let producer = steady_load(&clients);
    cluster.wait_until_settled();

    let cordon = Cordon(cluster.host(0));
    let drained =
        run(&mut kubectl(&format!("drain {} --pod-selector kraftd.io/cluster=demo --timeout 120s", cordon.0)));
    assert!(drained.contains("demo-broker-0 evicted") && drained.contains("pod/demo-controller-900"), "{drained}");
    drop(cordon);
    cluster.wait_until_settled();

    let mut machine = Machine::enter(&cluster.host(0));
    machine.cut_off();
    let cause = format!("The Kubernetes node {} does not answer", cluster.host(0));
    in_time("status names the machine", || cluster.status()["conditions"].to_string().contains(&cause));
    machine.heal();
    cluster.wait_until_settled();
    assert_unharmed(producer, &clients);
}
