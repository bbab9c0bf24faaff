//! The rules of real platforms, and the chart's values for them.

use kraftd_e2e::kubernetes::{
    KafkaCluster, Namespace, OPERATOR_NAMESPACE, Prober, active_operator, in_time, install_operator, kubectl, text,
};
use kraftd_e2e::{attempt, run};
use serde_json::{Value, json};

use super::chart::Reinstall;
use crate::kubernetes::policies::address;

const RACK: &str = "kraftd.io/test-rack";

/// Takes the racks off the machines when dropped.
struct Racks;

impl Drop for Racks {
    fn drop(&mut self) {
        attempt(&mut kubectl(&format!("label nodes --all {RACK}-")), "");
    }
}

#[test]
fn a_cluster_runs_under_a_quota_as_any_user_and_its_pods_return_after_a_rack_is_added() {
    let _racks = Racks;
    let machines = run(&mut kubectl("get nodes -l topology.kubernetes.io/zone -o name"));
    let machines: Vec<_> = machines.lines().collect();
    run(&mut kubectl(&format!("label {} {RACK}=old", machines[0])));
    let namespace = Namespace::create();
    namespace.kubectl("create quota requests --hard requests.cpu=4,requests.memory=8Gi");
    let range = json!({"limits": [{"type": "Container", "min": {"memory": "200Mi"}}]});
    namespace.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "least"}, "spec": range}));
    // As OpenShift's admission fills it in.
    let security = json!({
        "runAsNonRoot": true,
        "runAsUser": 1_000_650_000,
        "fsGroup": 1_000_650_000,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let spec = json!({
        "replicas": 2,
        "controllers": {"combined": true},
        "rack": {"topologyKey": RACK},
        "podTemplate": {"securityContext": security},
    });
    let cluster = KafkaCluster::create_in(namespace, &spec);
    cluster.wait_until_ready();
    let requests = cluster.get("pod/demo-broker-1")["spec"]["containers"][0]["resources"]["requests"].take();
    assert_eq!(requests, json!({"cpu": "50m", "memory": "200Mi"}));

    run(&mut kubectl(&format!("label {} {RACK}=new", machines[1])));
    cluster.kubectl("delete pod demo-broker-1");
    cluster.kubectl("wait pod/demo-broker-1 --for create --timeout 2m");
    cluster.kubectl("wait pod/demo-broker-1 --for condition=Ready --timeout 2m");
}

#[test]
fn the_chart_admits_prometheus_to_the_metrics_and_can_turn_the_policies_off() {
    let _restore = Reinstall;
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    let before = cluster.processes();
    let monitoring = Namespace::create();
    let prometheus = Prober::start(&monitoring);
    let broker = cluster.get("pod/demo-broker-0");
    let metrics = || [address(&broker, 9404), address(&active_operator(), 9404)];
    prometheus.assert_kept_from(&metrics());
    assert_eq!(cluster.kubectl("get networkpolicies -o name").lines().count(), 1, "nothing limits the nodes' egress");

    install_operator(&format!(
        "networkPolicy.metricsNamespaces={{{}}},istioAmbient=true,openShift=true",
        monitoring.name
    ));
    prometheus.assert_reaches(&address(&broker, 9404));
    prometheus.assert_reaches(&address(&active_operator(), 9404));
    prometheus.assert_kept_from(&[address(&broker, 9092)]);
    assert!(cluster.get("networkpolicy/demo").to_string().contains("15008"));
    let assigned = KafkaCluster::create_in(Namespace::create(), &json!({"replicas": 1}));
    assigned.kubectl("wait pod/demo-broker-0 --for create --timeout 2m");
    assert_eq!(assigned.get("pod/demo-broker-0")["spec"]["securityContext"]["runAsUser"], Value::Null);
    drop(assigned);

    install_operator("networkPolicy.operator=false,networkPolicy.clusters=false");
    prometheus.assert_reaches(&address(&broker, 9092));
    assert_eq!(run(&mut kubectl(&format!("get networkpolicies -n {OPERATOR_NAMESPACE} -o name"))), "");
    assert_eq!(cluster.processes(), before);
}

#[test]
fn the_chart_can_restrict_images() {
    let _restore = Reinstall;
    let namespace = Namespace::create();
    let manifest = |name: &str, mut spec: Value| {
        spec["replicas"] = json!(1);
        spec["bootstrap"] = json!("Never");
        KafkaCluster::manifest(name, &spec)
    };
    let is_refused = |name: &str, spec: Value| {
        let outcome = attempt(&mut namespace.command("apply --dry-run=server -f -"), &manifest(name, spec).to_string());
        assert!(outcome.status.success() || outcome.stderr.contains("allowedImages"), "{outcome:?}");
        !outcome.status.success()
    };
    let kraftd = |image: &str| json!({"images": {"kraftd": image}});
    namespace.apply(&manifest("old", kraftd("elsewhere.example/kraftd:1")));
    install_operator("allowedImages={ours.example/*,exact.example/kraftd:1}");
    in_time("the restriction holds", || is_refused("new", kraftd("elsewhere.example/kraftd:1")));

    for image in ["ours.example.evil/kraftd:1", "exact.example/kraftd:10"] {
        assert!(is_refused("new", kraftd(image)) && is_refused("old", kraftd(image)), "{image}");
    }
    let own = text(&active_operator(), "/spec/containers/0/image").to_owned();
    for image in ["ours.example/kraftd:2", "exact.example/kraftd:1", &own] {
        assert!(!is_refused("new", kraftd(image)), "{image}");
    }
    assert!(!is_refused("new", json!({})));
    assert!(!is_refused("old", json!({"images": {"kraftd": "elsewhere.example/kraftd:1"}, "paused": true})));
    assert!(is_refused("new", json!({"images": {"apacheKafka": "elsewhere.example/kafka:4"}})));
    assert!(is_refused("new", json!({"engine": "ApacheKafka"})));
    assert!(is_refused("new", json!({"nodes": [{"id": 0, "engine": "ApacheKafka"}]})));
    assert!(!is_refused("new", json!({"engine": "ApacheKafka", "images": {"apacheKafka": "ours.example/kafka:4"}})));

    for (image, is_foreign) in [("elsewhere.example/shipper:1", true), ("ours.example/shipper:1", false)] {
        let containers = json!([{"name": "shipper", "image": image}]);
        let volumes = json!([{"name": "tools", "image": {"reference": image}}]);
        for spec in [
            json!({"podTemplate": {"containers": containers}}),
            json!({"podTemplate": {"volumes": volumes}}),
            json!({"controllers": {"podTemplate": {"initContainers": containers}}}),
        ] {
            assert_eq!(is_refused("old", spec.clone()), is_foreign, "{spec}");
        }
    }
}

#[test]
fn viewers_can_read_the_resources_and_editors_can_change_all_but_their_status() {
    let namespace = Namespace::create();
    for role in ["view", "edit"] {
        namespace.kubectl(&format!("create rolebinding {role} --clusterrole {role} --user {role}"));
    }
    let may = |user: &str, what: &str| {
        attempt(&mut namespace.command(&format!("auth can-i {what} --as {user}")), "").status.success()
    };
    for kind in ["kafkaclusters", "kafkatopics", "kafkausers"] {
        in_time("the roles are aggregated", || {
            may("view", &format!("list {kind}")) && may("edit", &format!("create {kind}"))
        });
        assert!(!may("view", &format!("patch {kind}")));
        assert!(!may("edit", &format!("patch {kind} --subresource status")));
    }
    assert!(may("edit", "patch kafkaclusters --subresource scale"));
    assert!(may("edit", "create kafkapreviews") && may("edit", "get kafkapreviews"));
    assert!(!may("view", "get kafkapreviews") && !may("edit", "patch kafkapreviews --subresource status"));
}

#[test]
fn a_pod_template_lends_nothing_to_someone_who_may_not_create_pods() {
    let namespace = Namespace::create();
    namespace.kubectl("create role clusters --verb get,create,patch --resource kafkaclusters.kraftd.io");
    namespace.kubectl("create rolebinding clusters --role clusters --user ann");
    let manifest = |name: &str, mut spec: Value| {
        spec["replicas"] = json!(1);
        spec["stopped"] = json!(true);
        KafkaCluster::manifest(name, &spec)
    };
    let apply = |name: &str, spec: &Value| {
        attempt(
            &mut namespace.command("apply --dry-run=server --as ann -f -"),
            &manifest(name, spec.clone()).to_string(),
        )
    };
    let is_refused = |name: &str, spec: &Value| {
        let outcome = apply(name, spec);
        assert!(outcome.status.success() || outcome.stderr.contains("the right to create pods"), "{outcome:?}");
        !outcome.status.success()
    };
    let labelled = json!({"podTemplate": {"labels": {"team": "a"}}});
    in_time("the role holds", || apply("new", &labelled).status.success());

    let containers = json!([{"name": "shipper", "image": "shipper"}]);
    let account = json!({"serviceAccountName": "default"});
    let additions = [
        json!({"podTemplate": account}),
        json!({"podTemplate": {"containers": containers}}),
        json!({"podTemplate": {"volumes": [{"name": "extra", "emptyDir": {}}]}}),
        json!({"controllers": {"podTemplate": {"initContainers": containers}}}),
    ];
    assert!(additions.iter().all(|spec| is_refused("new", spec)));

    namespace.apply(&manifest("old", json!({"podTemplate": account})));
    assert!(!is_refused("old", &json!({"podTemplate": account, "restartedAt": "now"})));
    assert!(!is_refused("old", &labelled));
    assert!(is_refused("old", &json!({"podTemplate": account, "images": {"kraftd": "other"}})));
    assert!(is_refused("old", &json!({"podTemplate": {"serviceAccountName": "other"}})));

    namespace.kubectl("create role pods --verb create --resource pods");
    namespace.kubectl("create rolebinding pods --role pods --user ann");
    in_time("the right to create pods is enough", || !additions.iter().any(|spec| is_refused("new", spec)));
}
