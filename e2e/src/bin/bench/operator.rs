//! The operator on Kubernetes, beside what bare pods need there.

use std::fs;
use std::time::{Instant, SystemTime};

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Machine, Namespace, active_operator, in_time, text};
use kraftd_e2e::{Usage, run, target_dir};
use serde_json::{Value, json};

use crate::table::{Figures, Measure};

const NODES: i64 = 3;

pub fn measure(clusters: usize, repeats: u64) -> Figures {
    let mut figures = Figures::default();
    let image = fs::metadata(target_dir().join("kraftd-image.tar")).expect("`make image` has run");
    figures.add(Measure::ImageSize, image.len() as f64 / 1e6);
    for _ in 0..repeats {
        let namespace = Namespace::create();
        let began = Instant::now();
        let cluster =
            KafkaCluster::create_in(namespace, &json!({"replicas": NODES, "controllers": {"combined": true}}));
        cluster.wait_until_ready();
        figures.add(Measure::Ready, began.elapsed().as_secs_f64());

        Clients::start(&cluster).create_topic("t");
        cluster.wait_until_settled();
        figures.add(Measure::PodRoll, seconds(|| roll(&cluster)));
        cluster.wait_until_settled();
        bare_pods(&cluster, &mut figures);
        figures.add(Measure::StatusDelay, status_delay(&cluster));
        cluster.kubectl(&format!("delete namespace {}", cluster.name));
    }
    figures.add(Measure::OperatorMemory, memory_with(clusters));
    figures
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn roll(cluster: &KafkaCluster) {
    let before = cluster.processes();
    cluster.edit(&json!({"restartedAt": "2026-01-01T00:00:00Z"}));
    cluster.kubectl("wait kfc/demo --for condition=Reconciling --timeout 60s");
    cluster.wait_until_ready();
    let after = cluster.processes();
    assert!(before.iter().all(|(pod, process)| after[pod] != *process), "{before:?} became {after:?}");
}

/// Pods of the same image, each with a volume and a probe, that no controller looks after.
fn bare_pods(cluster: &KafkaCluster, figures: &mut Figures) {
    let model = cluster.get(&format!("pod/{}", cluster.pod(0)));
    let (spec, container) = (&model["spec"], &model["spec"]["containers"][0]);
    let pod = |index| {
        let container = json!({
            "name": "bare", "image": container["image"], "securityContext": container["securityContext"],
            "command": ["kraftd", "dev"], "env": [{"name": "TMPDIR", "value": "/data"}],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "readinessProbe": {"exec": {"command": ["kraftd", "--version"]}, "periodSeconds": 1},
        });
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("bare-{index}")}}]);
        let spec = json!({"containers": [container], "volumes": volumes, "securityContext": spec["securityContext"]});
        object("Pod", index, &spec)
    };
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let all: Vec<_> =
        (0..NODES).flat_map(|index| [object("PersistentVolumeClaim", index, &claim), pod(index)]).collect();
    let await_ready = |pods: &str| cluster.kubectl(&format!("wait pods {pods} --for condition=Ready --timeout 2m"));
    let start = || {
        cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": all}));
        await_ready("-l bare");
    };
    figures.add(Measure::BareReady, seconds(start));
    let replace = |index| {
        cluster.kubectl(&format!("delete pod bare-{index}"));
        cluster.apply(&pod(index));
        await_ready(&format!("bare-{index}"));
    };
    figures.add(Measure::BareRoll, seconds(|| (0..NODES).for_each(replace)));
    cluster.kubectl("delete pods -l bare");
}

fn object(kind: &str, index: i64, spec: &Value) -> Value {
    let metadata = json!({"name": format!("bare-{index}"), "labels": {"bare": "true"}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
}

/// A paused process, since Kubernetes would tell the operator of one that died.
fn status_delay(cluster: &KafkaCluster) -> f64 {
    let leader = cluster.quorum_leader();
    let victim = (leader + 1) % NODES;
    let (machine, pod) = (Machine::enter(&cluster.host(victim)), cluster.get(&format!("pod/{}", cluster.pod(victim))));
    machine.signal(&pod, "STOP");
    cluster.kubectl("wait kfc/demo --for condition=UnderReplicatedPartitions --timeout 60s");
    let shown = jiff::Timestamp::try_from(SystemTime::now()).expect("the clock is sane");
    machine.signal(&pod, "CONT");
    let log = cluster.kubectl(&format!("logs --timestamps {}", cluster.pod(leader)));
    let fenced = log.lines().rfind(|line| line.contains("Fenced a broker")).and_then(|line| line.split(' ').next());
    let fenced: jiff::Timestamp = fenced.and_then(|time| time.parse().ok()).expect("the leader logs the fencing");
    shown.duration_since(fenced).as_secs_f64()
}

fn memory_with(clusters: usize) -> f64 {
    let namespace = Namespace::create();
    for index in 0..clusters {
        namespace.apply(&KafkaCluster::manifest(&format!("demo{index}"), &json!({"replicas": 1})));
    }
    in_time("every cluster is ready", || {
        run(&mut namespace.command("get kfc --no-headers -o custom-columns=:.status.readyReplicas"))
            .matches('1')
            .count()
            == clusters
    });
    namespace.kubectl("wait kfc --all --for condition=Ready --timeout 170s");
    let operator = active_operator();
    Usage::memory_mib_in(&Machine::enter(text(&operator, "/spec/nodeName")).process_status(&operator), "VmHWM")
}
