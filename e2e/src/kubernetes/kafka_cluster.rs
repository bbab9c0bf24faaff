//! A KafkaCluster named `demo`, in a namespace of its own.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::{Value, json};

use super::{Namespace, in_time, text};
use crate::run;

/// A KafkaCluster named `demo`. It dereferences to its namespace.
#[derive(Debug)]
pub struct KafkaCluster(Namespace);

impl Deref for KafkaCluster {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.0
    }
}

impl KafkaCluster {
    pub fn manifest(name: &str, spec: &Value) -> Value {
        json!({"apiVersion": "kraftd.io/v1alpha1", "kind": "KafkaCluster", "metadata": {"name": name}, "spec": spec})
    }

    /// Applies it, and does not wait.
    pub fn create_in(namespace: Namespace, spec: &Value) -> Self {
        namespace.apply(&Self::manifest("demo", spec));
        Self(namespace)
    }

    /// One that has been applied already.
    pub fn adopt(namespace: Namespace) -> Self {
        Self(namespace)
    }

    /// Applies it in a new namespace, and waits until it is Ready.
    #[track_caller]
    pub fn start(spec: &Value) -> Self {
        let cluster = Self::create_in(Namespace::create(), spec);
        cluster.wait_until_ready();
        cluster
    }

    /// Merges `changes` into the spec.
    #[track_caller]
    pub fn edit(&self, changes: &Value) {
        run(self.command("patch kfc/demo --type merge --patch").arg(json!({"spec": changes}).to_string()));
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.kubectl("wait kfc/demo --for condition=Ready --timeout 170s");
    }

    /// Waits until every node is in sync, and each disruption budget lets one go.
    #[track_caller]
    pub fn wait_until_settled(&self) {
        self.wait_until_ready();
        self.kubectl("wait pdb -l kraftd.io/cluster=demo --for jsonpath={.status.disruptionsAllowed}=1 --timeout 120s");
    }

    pub fn status(&self) -> Value {
        self.get("kfc/demo")["status"].take()
    }

    /// Waits until a condition about the current spec has this status and reason, and returns its message.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, status: &str, reason: &str) -> String {
        in_time(&format!("{kind} is {status} for {reason}"), || {
            let object = self.get("kfc/demo");
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            let condition = conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default();
            let current = condition["observedGeneration"] == object["metadata"]["generation"];
            match current && condition["status"] == status && condition["reason"] == reason {
                true => Ok(text(&condition, "/message").to_owned()),
                false => Err(condition.to_string()),
            }
        })
    }

    /// The `bootstrap.servers` of the listener with this name.
    #[track_caller]
    pub fn listener(&self, name: &str) -> String {
        let status = self.status();
        let listener = status["listeners"].as_array().into_iter().flatten().find(|it| it["name"] == name);
        text(listener.expect("status has the listener"), "/bootstrapServers").to_owned()
    }

    /// Those of the first listener.
    pub fn bootstrap(&self) -> String {
        text(&self.status(), "/listeners/0/bootstrapServers").to_owned()
    }

    /// The name of the pod of a controller, or of a broker of the top level.
    pub fn pod(&self, node: i64) -> String {
        format!("demo-{}-{node}", if node < 9000 { "broker" } else { "controller" })
    }

    /// The same in any pool, for as long as the status lists the node.
    pub fn listed_pod(&self, node: i64) -> String {
        let path = format!("{{.status.nodes[?(@.id=={node})].pod}}");
        let listed = self.kubectl(&format!("get kfc/demo --ignore-not-found -o jsonpath={path}"));
        if listed.trim().is_empty() { self.pod(node) } else { listed.trim().to_owned() }
    }

    pub fn pods(&self) -> Vec<Value> {
        self.list("pods -l kraftd.io/cluster=demo")
    }

    /// For each pod, what tells one of its processes from the next: its UID and its count of restarts.
    pub fn processes(&self) -> BTreeMap<String, String> {
        let process = |pod: &Value| {
            let restarts = &pod["status"]["containerStatuses"][0]["restartCount"];
            (text(pod, "/metadata/name").to_owned(), format!("{} {restarts}", text(pod, "/metadata/uid")))
        };
        self.pods().iter().map(process).collect()
    }

    /// The Kubernetes node of a node's pod.
    pub fn host(&self, node: i64) -> String {
        text(&self.get(&format!("pod/{}", self.pod(node))), "/spec/nodeName").to_owned()
    }

    #[track_caller]
    pub fn quorum_leader(&self) -> i64 {
        in_time("the quorum has a leader", || self.status()["quorum"]["leaderId"].as_i64())
    }

    /// The messages of the operator's Events that have this reason, oldest first.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let mut events =
            self.list(&format!("events --field-selector involvedObject.kind=KafkaCluster,reason={reason}"));
        events.sort_by_key(|event| text(event, "/eventTime").to_owned());
        events.iter().map(|event| text(event, "/message").to_owned()).collect()
    }

    /// One entry of a Secret.
    pub fn secret(&self, name: &str, key: &str) -> String {
        let template = format!("go-template={{{{index .data {key:?} | base64decode}}}}");
        run(self.command(&format!("get secret {name} -o")).arg(template))
    }

    /// Stands in for a cloud: gives every load balancer an address, which kube-proxy then serves.
    pub fn assign_load_balancers(&self, expected: usize) {
        let services = in_time("the load balancers are asked for", || {
            Some(self.list("services --field-selector spec.type=LoadBalancer")).filter(|all| all.len() == expected)
        });
        for (index, service) in services.iter().enumerate() {
            let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": format!("10.96.255.{}", index + 1)}]}}});
            let name = text(service, "/metadata/name");
            self.kubectl(&format!("patch service {name} --subresource status --type merge --patch {status}"));
        }
    }

    /// Runs a shell script in the root of a node's volume, beside its pod if that is running.
    pub fn on_volume(&self, node: i64, script: &str) -> String {
        self.on_claim(&format!("data-{}", self.pod(node)), script)
    }

    /// The same for any claim.
    pub fn on_claim(&self, claim: &str, script: &str) -> String {
        let name = format!("volume-{:04x}", crate::rng().u16(..));
        let claim = json!({"claimName": claim});
        let spec = json!({"securityContext": {"fsGroup": 1000}, "volumes": [{"name": "data", "persistentVolumeClaim": claim}]});
        let mount = json!({"name": "data", "mountPath": "/data"});
        self.start_tools(
            &name,
            spec,
            super::clients::restricted(json!({"workingDir": "/data", "volumeMounts": [mount]})),
        );
        let output = run(self.command(&format!("exec {name} -- sh -ec")).arg(script));
        self.kubectl(&format!("delete pod {name}"));
        output
    }
}
