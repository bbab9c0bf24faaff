//! The operator with one cluster, and many namespaces that use it.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use kraftd_e2e::kubernetes::{KafkaCluster, Machine, OPERATOR_NAMESPACE, active_operator, kubectl, text};
use kraftd_e2e::{Usage, attempt, run, within};
use serde_json::{Value, json};

use crate::table::{Figures, Measure};

const TOPICS: usize = 15;
const USERS: usize = 10;
const EDITS: u16 = 20;

fn team(cluster: &KafkaCluster, namespace: &str) -> Value {
    let resource = |kind: &str, index: usize, mut spec: Value| {
        spec["cluster"] = json!({"name": "demo", "namespace": cluster.name});
        let metadata = json!({"name": format!("n{index}"), "namespace": namespace});
        json!({"apiVersion": "kraftd.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let topic = |index| resource("KafkaTopic", index, json!({"partitions": 1, "config": {"retention.bytes": 1 << 20}}));
    let acls = ["Topic", "Group"].map(|kind| json!({"resource": {"type": kind, "name": "*"}, "operations": ["Read"]}));
    let user = |index| resource("KafkaUser", index, json!({"authentication": {"type": "Scram"}, "acls": acls}));
    let own =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": {"team": "true"}}});
    let items = [own].into_iter().chain((0..TOPICS).map(topic)).chain((0..USERS).map(user));
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

fn column(kinds: &str, path: &str) -> String {
    run(&mut kubectl(&format!("get {kinds} -A --no-headers -o custom-columns=:{path}")))
}

fn peak_memory() -> f64 {
    let operator = active_operator();
    Usage::memory_mib_in(&Machine::enter(text(&operator, "/spec/nodeName")).process_status(&operator), "VmHWM")
}

/// It includes two runs of kubectl.
fn edit(namespace: &str, round: u16) -> f64 {
    let (what, change) = match round % 2 {
        0 => ("kft/n0", json!({"config": {"retention.ms": 1_000_000 + u32::from(round)}})),
        _ => ("kfu/n0", json!({"authentication": {"rotatedAt": round.to_string()}})),
    };
    let began = Instant::now();
    run(kubectl(&format!("patch {what} -n {namespace} --type merge -p")).arg(json!({"spec": change}).to_string()));
    // It takes only a condition that is about the present spec.
    run(&mut kubectl(&format!("wait {what} -n {namespace} --for condition=Ready --timeout 60s")));
    began.elapsed().as_secs_f64()
}

pub fn measure(namespaces: u16) -> Figures {
    let mut figures = Figures::default();
    let cluster = KafkaCluster::start(&json!({
        "replicas": 1,
        "controllers": {"combined": true},
        "listeners": [{"name": "scram", "port": 9093, "tls": {}, "authentication": {"type": "Scram"}}],
        "authorization": {},
        "tenants": [{"namespaceSelector": {"matchLabels": {"team": "true"}}, "maxPartitions": 100, "maxBytes": "1Gi"}],
    }));
    for index in 0..namespaces {
        let created = attempt(
            &mut kubectl("create --validate=false -f -"),
            &team(&cluster, &format!("team-{index}")).to_string(),
        );
        assert!(created.status.success(), "{}", created.stderr);
    }
    let began = Instant::now();
    within(Duration::from_secs(900), "every resource is Ready", || {
        thread::sleep(Duration::from_secs(5));
        let ready = column("kft,kfu", ".status.conditions[*].status").matches("True").count();
        if ready == usize::from(namespaces) * (TOPICS + USERS) { Ok(()) } else { Err(ready) }
    });
    figures.add(Measure::TenantsReady, began.elapsed().as_secs_f64());
    let first_peak = peak_memory();

    // A new operator looks at everything, which is the most that an idle one does, and the edits come meanwhile.
    let replace_operator = || run(&mut kubectl(&format!("delete pods --all -n {OPERATOR_NAMESPACE}")));
    let versions =
        || BTreeSet::from_iter(column("kft,kfu,secrets", ".metadata.resourceVersion").lines().map(str::to_owned));
    replace_operator();
    edit("team-0", EDITS);
    for round in 0..EDITS {
        figures.add(Measure::TenantEdit, edit(&format!("team-{}", round * 7 % namespaces), round));
    }
    figures.add(Measure::TenantMemory, first_peak.max(peak_memory()));
    let before = versions();
    replace_operator();
    thread::sleep(Duration::from_secs(60));
    figures.add(Measure::IdleWrites, versions().difference(&before).count() as f64);
    figures
}
