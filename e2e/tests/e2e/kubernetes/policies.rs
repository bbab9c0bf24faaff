//! The operator and a cluster in namespaces that deny all traffic.

use kraftd_e2e::kubernetes::{KafkaCluster, Namespace, OPERATOR_NAMESPACE, Prober, active_operator, kubectl, text};
use kraftd_e2e::{attempt, run};
use serde_json::{Value, json};

use super::combined;

fn policy(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec})
}

pub fn deny_all() -> Value {
    policy("deny-all", &json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}))
}

pub fn address(pod: &Value, port: u16) -> String {
    format!("{}:{port}", text(pod, "/status/podIP"))
}

/// Denies all in the operator's namespace, until it is dropped.
struct ConfinedOperator;

impl ConfinedOperator {
    fn start() -> Self {
        let applied = attempt(&mut kubectl(&format!("apply -n {OPERATOR_NAMESPACE} -f -")), &deny_all().to_string());
        assert!(applied.status.success(), "{applied:?}");
        let confined = Self;
        // A connection that is open already would outlast the policy.
        run(&mut kubectl(&format!("delete pods --all -n {OPERATOR_NAMESPACE}")));
        confined
    }
}

impl Drop for ConfinedOperator {
    fn drop(&mut self) {
        attempt(&mut kubectl(&format!("delete networkpolicy deny-all -n {OPERATOR_NAMESPACE}")), "");
    }
}

#[test]
fn a_cluster_serves_where_all_is_denied_and_keeps_a_stranger_out() {
    let _operator = ConfinedOperator::start();
    let namespace = Namespace::create();
    namespace.apply(&deny_all());
    let cluster = KafkaCluster::create_in(namespace, &combined());
    let elsewhere = Namespace::create();
    let stranger = Prober::start(&elsewhere);
    let neighbour = Prober::start(&cluster);
    cluster.wait_until_ready();
    let broker = cluster.get("pod/demo-broker-0");

    // The neighbour's own way out is for its owner to open.
    neighbour.assert_kept_from(&[address(&broker, 9092)]);
    let way_out = json!({"podSelector": {"matchLabels": {"run": "prober"}}, "policyTypes": ["Egress"], "egress": [{}]});
    cluster.apply(&policy("prober", &way_out));
    neighbour.assert_reaches(&cluster.bootstrap());
    let write = format!("exec -i prober -- kcat -b {} -t greetings -P -X acks=all", cluster.bootstrap());
    let written = attempt(&mut cluster.command(&write), "hello\n");
    assert!(written.status.success(), "{written:?}");
    neighbour.assert_kept_from(&[9090, 9091, 9404].map(|port| address(&broker, port)));

    let mut closed = [9090, 9091, 9092, 9404].map(|port| address(&broker, port)).to_vec();
    closed.extend([cluster.bootstrap(), address(&active_operator(), 9404)]);
    stranger.assert_kept_from(&closed);

    let before = cluster.processes();
    let peer = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": elsewhere.name}}});
    cluster.edit(&json!({"listeners": [{"name": "plain", "port": 9092, "networkPolicyPeers": [peer]}]}));
    stranger.assert_reaches(&cluster.bootstrap());
    cluster.wait_until_ready();
    assert_eq!(cluster.processes(), before);
}
