//! A KafkaCluster and its pods. They are read as plain JSON, so that the plugin works with other releases' operators.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::kubectl::{Kubectl, list, text};

pub const RESOURCE: &str = "kafkaclusters.kraftd.io";

pub struct Cluster<'a> {
    pub kubectl: &'a Kubectl,
    pub object: Value,
}

/// Whether the condition of this type is true, in a pod's status or a cluster's.
pub fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    list(object, "/status/conditions").iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

impl<'a> Cluster<'a> {
    /// Those of the namespace.
    pub fn all(kubectl: &'a Kubectl) -> Result<Vec<Self>> {
        Ok(list(&kubectl.get(&[RESOURCE])?, "/items").iter().map(|it| Self { kubectl, object: it.clone() }).collect())
    }

    pub fn choose(mut all: Vec<Self>, name: Option<&str>) -> Result<Self> {
        let names = Vec::from_iter(all.iter().map(Self::name)).join(", ");
        match (name, all.iter().position(|cluster| Some(cluster.name()) == name)) {
            _ if all.is_empty() => {
                bail!("This namespace has no KafkaCluster. `kubectl get kfc -A` lists all; give -n.")
            }
            (_, Some(at)) => Ok(all.remove(at)),
            (None, _) if all.len() == 1 => Ok(all.remove(0)),
            (None, _) => bail!("Say which cluster, with --cluster: {names}."),
            (Some(name), _) => bail!("This namespace has no KafkaCluster {name:?}. It has: {names}."),
        }
    }

    pub fn name(&self) -> &str {
        text(&self.object, "/metadata/name")
    }

    pub fn again(&self) -> Result<Self> {
        Ok(Self { kubectl: self.kubectl, object: self.kubectl.get(&[RESOURCE, self.name()])? })
    }

    pub fn pods(&self) -> Result<Vec<Value>> {
        let selector = format!("--selector=kraftd.io/cluster={},kraftd.io/node-id", self.name());
        Ok(list(&self.kubectl.get(&["pods", &selector])?, "/items").to_vec())
    }

    pub fn pod(&self, node: i64) -> Result<Value> {
        let pods = self.pods()?;
        match pods.iter().find(|pod| node_id(pod) == node.to_string()) {
            Some(pod) => Ok(pod.clone()),
            None => {
                bail!("Node {node} has no pod. These have: {}.", Vec::from_iter(pods.iter().map(node_id)).join(", "))
            }
        }
    }

    /// Whether the status is about the present spec.
    pub fn is_current(&self) -> bool {
        self.object["status"]["observedGeneration"] == self.object["metadata"]["generation"]
    }

    /// Why the status cannot be trusted, if so. A user who may not list the operator's pods is not told of those.
    pub fn staleness(&self) -> Option<&'static str> {
        let operators =
            self.kubectl.get(&["pods", "--all-namespaces", "--selector=app.kubernetes.io/name=kraftd-operator"]);
        if operators.is_ok_and(|found| !list(&found, "/items").iter().any(|pod| holds(pod, "Ready"))) {
            return Some("No operator is running: the status is frozen, and a deleted pod will not come back.");
        }
        (!self.is_current()).then_some("The operator has not seen the present spec. If that lasts, read its log.")
    }
}

pub fn node_id(pod: &Value) -> &str {
    text(pod, "/metadata/labels/kraftd.io~1node-id")
}

/// What a pod is doing, in the word that `kubectl get pods` would use.
pub fn pod_state(pod: &Value) -> &str {
    let containers = list(pod, "/status/initContainerStatuses").iter().chain(list(pod, "/status/containerStatuses"));
    let waiting = containers.map(|container| text(container, "/state/waiting/reason")).find(|it| !it.is_empty());
    match text(pod, "/status/phase") {
        _ if !pod["metadata"]["deletionTimestamp"].is_null() => "Terminating",
        "Pending" if condition(pod, "PodScheduled")["status"] == "False" => "Unschedulable",
        "Running" if waiting.is_none() && !holds(pod, "Ready") => "NotReady",
        phase => waiting.unwrap_or(phase),
    }
}
