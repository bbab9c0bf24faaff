//! Listeners that were stored before admission refused their like, and node ports that stay.

use std::fs;
use std::process::Command;

use kraftd_e2e::kubernetes::{KafkaCluster, Namespace, Prober, helm, in_time};
use kraftd_e2e::{Scratch, attempt, e2e_dir, run};
use serde_json::{Value, json};

use super::chart::Reinstall;

fn with_listeners(listeners: &Value) -> Value {
    json!({"replicas": 1, "controllers": {"combined": true}, "listeners": listeners})
}

/// Installs a definition that admits any listener in a new cluster, until the result is dropped.
fn admit_any_listener() -> Reinstall {
    let reinstall = Reinstall;
    let scratch = Scratch::create();
    let chart = scratch.path().join("chart");
    run(Command::new("cp").arg("-r").arg(e2e_dir().with_file_name("charts/kraftd-operator")).arg(&chart));
    let definition = chart.join("files/kafkaclusters.yaml");
    let lenient = fs::read_to_string(&definition).unwrap().replace("oldSelf.hasValue()", "true || oldSelf.hasValue()");
    fs::write(&definition, lenient).unwrap();
    run(helm("upgrade").arg(chart).args(["--wait", "--reuse-values"]));
    reinstall
}

#[test]
fn a_stored_open_listener_goes_on_working_and_confirming_it_restarts_nothing() {
    let mut listeners = json!([
        {"name": "open", "port": 9092, "type": "NodePort"},
        {"name": "password", "port": 9093, "type": "NodePort", "authentication": {"type": "Scram"}},
    ]);
    let shared = json!([{"name": "shared", "port": 9092, "advertisedHost": "kafka.example"}]);
    let mut idle = json!({"replicas": 3, "bootstrap": "Never", "listeners": shared});
    let namespace = Namespace::create();
    let admits = |spec: &Value| {
        let manifest = KafkaCluster::manifest("new", spec).to_string();
        attempt(&mut namespace.command("apply --dry-run=server -f -"), &manifest).status.success()
    };
    let lenient = admit_any_listener();
    in_time("the listeners are admitted", || admits(&with_listeners(&listeners)));
    namespace.apply(&KafkaCluster::manifest("idle", &idle));
    let cluster = KafkaCluster::start(&with_listeners(&listeners));
    let before = cluster.processes();
    drop(lenient);
    in_time("they are refused in a new cluster", || !admits(&with_listeners(&listeners)));

    idle["replicas"] = json!(4);
    idle["listeners"].as_array_mut().unwrap().push(json!({"name": "plain", "port": 9093}));
    namespace.apply(&KafkaCluster::manifest("idle", &idle));

    cluster.edit(&json!({"bootstrap": "Never"}));
    cluster.wait_until_ready();
    Prober::start(&namespace).assert_reaches(&cluster.listener("open"));
    let warnings = || cluster.status()["warnings"].to_string();
    assert!(warnings().contains("open lets in anyone") && warnings().contains("without TLS"), "{}", warnings());

    listeners[0]["annotations"] = json!({"example.com/team": "a"});
    let changed = cluster.try_apply(&KafkaCluster::manifest("demo", &with_listeners(&listeners)));
    assert!(changed.stderr.contains("{type: None}") && !changed.stderr.contains("allowPlaintext"), "{changed:?}");
    listeners[0]["authentication"] = json!({"type": "None"});
    cluster.edit(&with_listeners(&listeners));
    listeners[1]["authentication"]["allowPlaintext"] = json!(true);
    cluster.edit(&with_listeners(&listeners));
    cluster.wait_until_ready();
    assert!(!warnings().contains("listener"), "{}", warnings());
    assert_eq!(cluster.processes(), before);
}

#[test]
fn node_ports_outlast_the_resource_unless_they_are_taken_and_can_be_pinned() {
    let mut listeners = json!([{"name": "out", "port": 9092, "type": "NodePort", "authentication": {"type": "None"}}]);
    let cluster = KafkaCluster::start(&with_listeners(&listeners));
    let manifest = KafkaCluster::manifest("demo", &with_listeners(&listeners));
    let port = |of: &str| cluster.get(&format!("service/demo-{of}-out"))["spec"]["ports"][0]["nodePort"].take();
    let ports = || [port("bootstrap"), port("broker-0")];
    let first = ports();
    let remove = || cluster.kubectl("delete kfc/demo --cascade=foreground");

    remove();
    cluster.apply(&manifest);
    cluster.wait_until_ready();
    assert_eq!(ports(), first);

    remove();
    cluster.kubectl("wait service/demo-broker-0-out --for delete");
    cluster.kubectl(&format!("create service nodeport squatter --tcp 80 --node-port {}", first[1]));
    cluster.apply(&manifest);
    cluster.wait_until_ready();
    assert!(port("bootstrap") == first[0] && port("broker-0") != first[1], "{:?} after {first:?}", ports());

    // Kubernetes chooses among the lowest ports last, so this one is free.
    listeners[0]["bootstrapNodePort"] = json!(30001);
    listeners[0]["firstNodePort"] = first[1].clone();
    cluster.edit(&with_listeners(&listeners));
    assert!(cluster.wait_for("Stalled", "True", "Refused").contains("already allocated"));
    cluster.kubectl("delete service squatter");
    cluster.wait_until_ready();
    assert_eq!(ports(), [json!(30001), first[1].clone()]);
    Prober::start(&cluster).assert_reaches(&cluster.listener("out"));
}
