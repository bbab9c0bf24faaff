//! A KafkaCluster and its pods.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kraftd_api::{KafkaClusterStatus, ObjectStore};
use serde::Deserialize;
use serde_json::Value;

use crate::kubectl::Kubectl;
use crate::pod;

pub const RESOURCE: &str = "kafkaclusters.kraftd.io";

/// A KafkaCluster as it is listed. One that the plugin cannot read in full must not hide the others.
#[derive(Deserialize)]
pub struct Listed {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Value,
}

/// All that the plugin needs of the spec, so that it can also tell of one that the operator finds invalid.
#[derive(Deserialize)]
pub struct Spec {
    pub replicas: i32,
    #[serde(default)]
    pub pools: Vec<PoolSize>,
    #[serde(default)]
    pub stopped: bool,
    pub backup: Option<ObjectStore>,
    #[serde(default)]
    pub tenants: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
pub struct PoolSize {
    pub name: String,
    pub replicas: i32,
}

pub struct Cluster<'a> {
    pub kubectl: &'a Kubectl,
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: KafkaClusterStatus,
    /// As the operator wrote it, with any fields of a newer release.
    pub written_status: Value,
}

impl Listed {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}

impl<'a> Cluster<'a> {
    pub fn read(kubectl: &'a Kubectl, listed: Listed) -> Result<Self> {
        let status = Option::<KafkaClusterStatus>::deserialize(&listed.status).with_context(|| {
            format!("The status of {} cannot be read. Install the plugin of the operator's release", listed.name())
        })?;
        let Listed { metadata, spec, status: written_status } = listed;
        Ok(Self { kubectl, metadata, spec, status: status.unwrap_or_default(), written_status })
    }

    /// `all` are those of the namespace.
    pub fn choose(kubectl: &'a Kubectl, mut all: Vec<Listed>, name: Option<&str>) -> Result<Self> {
        let names = Vec::from_iter(all.iter().map(Listed::name)).join(", ");
        let at = match (name, all.iter().position(|cluster| Some(cluster.name()) == name)) {
            _ if all.is_empty() => {
                bail!("This namespace has no KafkaCluster. `kubectl get kfc -A` lists all; give -n.")
            }
            (_, Some(at)) => at,
            (None, _) if all.len() == 1 => 0,
            (None, _) => bail!("Say which cluster, with --cluster: {names}."),
            (Some(name), _) => bail!("This namespace has no KafkaCluster {name:?}. It has: {names}."),
        };
        Self::read(kubectl, all.remove(at))
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The command that shows its status, for a message.
    pub fn status_command(&self) -> String {
        format!("`kubectl kraftd status {} -n {}`", self.name(), self.namespace())
    }

    pub fn again(&self) -> Result<Self> {
        Self::read(self.kubectl, self.kubectl.get(&[RESOURCE, self.name()])?)
    }

    pub fn pods(&self) -> Result<Vec<Pod>> {
        let selector = format!("--selector=kraftd.io/cluster={},kraftd.io/node-id", self.name());
        self.kubectl.list(&["pods", &selector])
    }

    pub fn pod(&self, node: i64) -> Result<Pod> {
        let pods = self.pods()?;
        let found = pods.iter().find(|pod| pod::node_id(pod) == node.to_string()).cloned();
        found.with_context(|| {
            format!("Node {node} has no pod. These have: {}.", Vec::from_iter(pods.iter().map(pod::node_id)).join(", "))
        })
    }

    /// Whether the condition of this type is true.
    pub fn holds(&self, kind: &str) -> bool {
        self.status.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    /// The reason and the message of the condition of this type.
    pub fn describe(&self, kind: &str) -> String {
        self.status.condition(kind).map(|it| format!("{}: {}", it.reason, it.message)).unwrap_or_default()
    }

    /// Whether the status is about the present spec.
    pub fn is_current(&self) -> bool {
        Some(self.status.observed_generation) == self.metadata.generation
    }

    /// Why the status cannot be trusted, if so. A user who may not list the operator's pods is not told of those.
    pub fn staleness(&self) -> Option<&'static str> {
        let operators = self.kubectl.list::<Pod>(&[
            "pods",
            "--all-namespaces",
            "--selector=app.kubernetes.io/name=kraftd-operator",
        ]);
        if operators.is_ok_and(|found| !found.iter().any(pod::is_ready)) {
            return Some("No operator is running: the status is frozen, and a deleted pod will not come back.");
        }
        (!self.is_current()).then_some("The operator has not seen the present spec. If that lasts, read its log.")
    }
}
