//! What a pod template adds to the pods: containers, volumes and a service account.

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Machine, Namespace, apache_kafka_image, in_time, registry, text};
use kraftd_e2e::{attempt, run};
use serde_json::{Value, json};

use crate::kubernetes::{assert_unharmed, combined, steady_load};

const IDLE: &str = "trap exit TERM; sleep infinity & wait";

fn shell(name: &str, script: &str) -> Value {
    json!({"name": name, "image": format!("{}/kraftd-clients:dev", registry()), "command": ["sh", "-c", script]})
}

fn native(name: &str, script: &str) -> Value {
    let mut container = shell(name, script);
    container["restartPolicy"] = json!("Always");
    container
}

fn mounting(mut container: Value, volume: &str) -> Value {
    container["volumeMounts"] = json!([{"name": volume, "mountPath": format!("/mnt/{volume}")}]);
    container
}

fn single() -> Value {
    json!({"replicas": 1, "controllers": {"combined": true}})
}

fn uids(cluster: &KafkaCluster) -> Vec<String> {
    cluster.pods().iter().map(|pod| text(pod, "/metadata/uid").to_owned()).collect()
}

#[test]
fn beside_apache_kafka_additions_work_and_nothing_of_the_operators_own_can_be_named() {
    let namespace = Namespace::create();
    namespace.kubectl("create serviceaccount kafka");
    let mut spec = single();
    spec["engine"] = json!("ApacheKafka");
    spec["images"] = json!({"apacheKafka": apache_kafka_image()});
    spec["podTemplate"] = json!({
        "serviceAccountName": "kafka",
        "initContainers": [mounting(shell("my-fetch", "echo fetched >/mnt/my-files/note"), "my-files")],
        "containers": [mounting(shell("my-shipper", IDLE), "data")],
        "volumes": [{"name": "my-files", "emptyDir": {}}],
        "volumeMounts": [{"name": "my-files", "mountPath": "/mnt/my-files"}],
    });
    let cluster = KafkaCluster::create_in(namespace, &spec);
    cluster.wait_for("Ready", "True", "Ready");
    let inside = |container: &str, script: &str| {
        run(cluster.command(&format!("exec demo-broker-0 -c {container} -- sh -ec")).arg(script))
    };
    assert_eq!(inside("kafka", "read note </mnt/my-files/note; echo $note"), "fetched\n");
    assert!(inside("my-shipper", "ls /mnt/data/log").contains("meta.properties"));
    assert!(inside("my-shipper", "ls /var/run/secrets/kubernetes.io/serviceaccount").contains("token"));

    let refusal = |template: Value| {
        let manifest = KafkaCluster::manifest("other", &json!({"replicas": 1, "podTemplate": template}));
        attempt(&mut cluster.command("apply --dry-run=server -f -"), &manifest.to_string()).stderr
    };
    let pod = cluster.get("pod/demo-broker-0")["spec"].take();
    let own = |list: &Value| {
        let is_added = |item: &Value| ["my-", "kube-api"].iter().any(|it| text(item, "/name").starts_with(it));
        Vec::from_iter(list.as_array().unwrap().iter().filter(|item| !is_added(item)).cloned())
    };
    for container in [own(&pod["containers"]), own(&pod["initContainers"])].concat() {
        let refusal = refusal(json!({"initContainers": [shell(text(&container, "/name"), IDLE)]}));
        assert!(refusal.contains("are the operator's containers"), "{container}: {refusal}");
    }
    for volume in own(&pod["volumes"]).into_iter().chain([json!({"name": "data-more"})]) {
        assert!(refusal(json!({"volumes": [volume]})).contains("are the operator's volumes"), "{volume}");
    }
    let mounted = |path: &str| refusal(json!({"volumeMounts": [{"name": "mine", "mountPath": path}]}));
    for mount in own(&pod["containers"][0]["volumeMounts"]) {
        assert!(mounted(&format!("{}/below", text(&mount, "/mountPath"))).contains("the operator mounts"), "{mount}");
    }
    assert!(mounted("/var/lib").contains("would hide") && mounted("/mnt/../etc/kraftd").contains("absolute path"));
    assert_eq!(mounted("/opt/kafka/libs/plugin.jar"), "");
    let typo = refusal(json!({"containers": [{"name": "a", "image": "a", "comand": ["sh"]}]}));
    assert!(typo.contains("unknown field \"spec.podTemplate.containers[0].comand\""), "{typo}");
}

#[test]
fn additions_that_cannot_run_stop_no_pod_and_those_that_fail_are_named_and_cost_no_write() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);
    let before = uids(&cluster);
    let set = |template: Value| {
        let patch = json!([{"op": "add", "path": "/spec/podTemplate", "value": template}]);
        run(cluster.command("patch kfc/demo --type json --patch").arg(patch.to_string()));
    };

    let mut exporter = shell("exporter", IDLE);
    exporter["ports"] = json!([{"containerPort": 9404}]);
    for (template, cause) in [
        (json!({"serviceAccountName": "absent"}), "serviceaccount \"absent\" not found"),
        (json!({"volumeMounts": [{"name": "absent", "mountPath": "/mnt/a"}]}), "Not found: \"absent\""),
        (json!({"volumes": [{"name": "a", "configMap": {"name": "absent"}}]}), "the ConfigMap absent"),
        (json!({"volumes": [{"name": "a", "secret": {"secretName": "absent"}}]}), "the Secret absent"),
        (json!({"containers": [exporter]}), "exporter has the port 9404"),
    ] {
        set(template);
        let message = cluster.wait_for("Stalled", "True", "InvalidPod");
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(uids(&cluster), before);

    set(json!({"initContainers": [shell("fetch", "echo no such bucket; exit 3")]}));
    let message = cluster.wait_for("Stalled", "True", "PodFailing");
    assert!(message.contains("init container fetch fails: it ended with code 3: no such bucket"), "{message}");

    let mut shipper = shell("shipper", "echo no token; exit 4");
    shipper["readinessProbe"] = json!({"tcpSocket": {"port": 7000}});
    set(json!({"containers": [shipper]}));
    in_time("status has the sidecar's last words", || {
        cluster.wait_for("Stalled", "True", "SidecarFailing").contains("fails: it ended with code 4: no token")
    });
    in_time("every broker serves", || cluster.status()["readyReplicas"] == 3);
    assert_eq!(uids(&cluster).iter().filter(|uid| before.contains(uid)).count(), 2);
    assert_eq!(cluster.get("pdb/demo")["spec"]["unhealthyPodEvictionPolicy"], "IfHealthyBudget");

    set(json!({"initContainers": [native("proxy", IDLE)], "containers": [shell("shipper", IDLE)]}));
    cluster.wait_for("Ready", "True", "Ready");
    assert!(cluster.pods().iter().all(|pod| pod["spec"]["initContainers"][0]["name"] == "proxy"));
    assert_unharmed(producer, &clients);
}

#[test]
fn a_report_that_the_kubelet_cuts_short_among_many_containers_is_read_from_the_log() {
    let cluster = KafkaCluster::start(&single());
    let many =
        |kind: &str, script: &str| Vec::from_iter((0..16).map(|index| shell(&format!("{kind}-{index}"), script)));
    cluster
        .edit(&json!({"podTemplate": {"initContainers": many("init", "exit"), "containers": many("sidecar", IDLE)}}));
    cluster.wait_for("Ready", "True", "Ready");
    let report = cluster.get("pod/demo-broker-0")["status"]["initContainerStatuses"][16]["state"]["terminated"].take();
    assert_eq!(text(&report, "/message").len(), (12 << 10) / 34, "{report}");
}

#[test]
fn a_machine_that_falls_silent_under_an_unready_sidecar_is_named_in_its_place() {
    let mut shipper = shell("shipper", IDLE);
    shipper["readinessProbe"] = json!({"tcpSocket": {"port": 7000}});
    let mut spec = single();
    spec["podTemplate"] = json!({"containers": [shipper]});
    let cluster = KafkaCluster::create_in(Namespace::create(), &spec);
    cluster.wait_for("Reconciling", "True", "SidecarFailing");

    let mut machine = Machine::enter(&cluster.host(0));
    machine.cut_off();
    cluster.wait_for("Reconciling", "True", "MachineDown");
    let conditions = cluster.status()["conditions"].to_string();
    assert!(!conditions.contains("shipper"), "{conditions}");
    machine.heal();
    cluster.wait_for("Ready", "False", "SidecarFailing");
}
