//! Reads a cluster's pods and claims. They are listed afresh each time: a cache could show a stopped node as serving.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::{KafkaCluster, ListenerType};
use kraftd_wire::NodeId;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};

pub use super::pod::{digest_pod, properties};
use super::pod::{flagged, is_pod_ready, is_ready, on_machine, parsed};
use super::{Exposure, METADATA_AGE, PATIENCE, Pod, Volume, reports, roster};
use crate::names::{NEVER_PRUNE, Names, annotation, label};
use crate::quantity::bytes;
use crate::volume::{DATA, Roster};

/// A kubelet that can grow a mounted file system does so at its next round, which is at most this far away.
const ONLINE_GROWTH_TIME: SignedDuration = SignedDuration::from_secs(100);

/// The objects as they were read. Writes name their UIDs and versions, and so miss anything that has changed since.
pub struct Objects {
    /// The nodes that they belong to.
    pub roster: Roster,
    pub names: Names,
    pub pods: BTreeMap<NodeId, core::Pod>,
    /// By node, and by the volume's name.
    pub claims: BTreeMap<(NodeId, String), PersistentVolumeClaim>,
    pub backup: Option<core::Pod>,
    services: Vec<core::Service>,
}

impl Objects {
    pub async fn list(client: &Client, cluster: &KafkaCluster) -> kube::Result<Self> {
        let names = Names::of(cluster);
        let labelled = ListParams::default().labels(&names.selector().query());
        let pods = Api::<core::Pod>::namespaced(client.clone(), &names.namespace).list(&labelled).await?;
        let services = match cluster.spec.listeners.iter().all(|listener| listener.kind == ListenerType::Internal) {
            true => Vec::new(),
            false => Api::namespaced(client.clone(), &names.namespace).list(&labelled).await?.items,
        };
        // Restored claims may have no labels, but while the cluster is Ready none is being looked for.
        let filter = if is_settled(cluster) { labelled } else { ListParams::default() };
        let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &names.namespace).list(&filter).await?;
        let roster = roster::find(
            &names.home(),
            &cluster.spec,
            &Vec::from_iter(claims.iter().map(|claim| &claim.metadata)),
            &Vec::from_iter(pods.iter().map(|pod| &pod.metadata)),
        );
        let mut objects =
            Self { names: names.with(&roster), roster, pods: [].into(), claims: [].into(), backup: None, services };
        let mut pods = BTreeMap::from_iter(pods.into_iter().map(|pod| (pod.name_any(), pod)));
        let mut claims = BTreeMap::from_iter(claims.into_iter().map(|claim| (claim.name_any(), claim)));
        objects.backup = pods.remove(&names.backup_pod());
        for &node in objects.roster.keys() {
            let member = objects.names.node(node);
            objects.pods.extend(pods.remove(&member.pod).map(|pod| (node, pod)));
            for (volume, mount) in member.volumes() {
                objects.claims.extend(claims.remove(&mount.claim).map(|claim| ((node, volume.to_owned()), claim)));
            }
        }
        Ok(objects)
    }

    /// Each node's first volume, and its others.
    pub async fn volumes(
        &self,
        client: &Client,
        now: Timestamp,
    ) -> (BTreeMap<NodeId, Volume>, BTreeMap<NodeId, BTreeMap<String, Volume>>) {
        let mut first = BTreeMap::new();
        let mut further = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut missing = BTreeMap::new();
        for ((node, name), claim) in &self.claims {
            let mut volume = digest_claim(claim, now);
            let has = |(key, value)| claim.labels().get(key) == Some(value);
            volume.unmarked = !self.names.claim_labels(*node, name).0.iter().all(has)
                || !NEVER_PRUNE.iter().all(|(key, _)| claim.annotations().contains_key(*key));
            if !volume.bound {
                if !missing.contains_key(&volume.class) {
                    missing.insert(volume.class.clone(), is_missing(client, volume.class.as_deref()).await);
                }
                volume.class_missing = missing[&volume.class];
            }
            match name.as_str() {
                DATA => first.insert(*node, volume),
                _ => further.entry(*node).or_default().insert(name.clone(), volume),
            };
        }
        (first, further)
    }

    fn claims_of(&self, node: NodeId) -> impl Iterator<Item = &PersistentVolumeClaim> {
        self.claims.range((node, String::new())..).take_while(move |((of, _), _)| *of == node).map(|(_, claim)| claim)
    }

    pub fn exposures(&self, now: Timestamp) -> BTreeMap<String, Exposure> {
        self.services.iter().map(|service| (service.name_any(), digest_service(service, now))).collect()
    }

    pub async fn pods(&self, client: &Client, cluster: &KafkaCluster, now: Timestamp) -> BTreeMap<NodeId, Pod> {
        let mut pods = BTreeMap::new();
        for (&node, object) in &self.pods {
            let mut pod = digest_with_reports(client, object, now).await;
            let may_hide_silence = !is_pod_ready(object) && !pod.machine_down;
            if let Some(host) = pod.host.as_ref().filter(|_| may_hide_silence)
                && let Ok(machine) = Api::<core::Node>::all(client.clone()).get(host).await
            {
                pod = on_machine(pod, &machine, now);
            }
            pod.growth_awaits_restart = self.claims_of(node).any(|claim| awaits_restart(claim, object, now));
            let untold = !self.names.is_broker(node) || !pod.is_released();
            if let (true, Some(rack), Some(host)) = (untold, &cluster.spec.rack, &pod.host) {
                pod.host_rack = Some(rack_of(client, host, &rack.topology_key).await);
            }
            if self.names.is_broker(node) && cluster.spec.listeners.iter().any(|it| it.kind == ListenerType::NodePort) {
                pod.host_address = host_address(client, object).await;
            }
            pods.insert(node, pod);
        }
        pods
    }
}

/// Whether the cluster was last found Ready, with the spec that it has now.
pub fn is_settled(cluster: &KafkaCluster) -> bool {
    let ready = cluster.status.as_ref().and_then(|status| status.condition("Ready"));
    ready.is_some_and(|ready| ready.status == "True" && ready.observed_generation == cluster.metadata.generation)
}

/// The reports of a node that serves are history.
async fn digest_with_reports(client: &Client, pod: &core::Pod, now: Timestamp) -> Pod {
    if is_ready(pod) || pod.metadata.deletion_timestamp.is_some() {
        return digest_pod(pod, now);
    }
    match reports::completed(client, pod).await {
        Ok(whole) => digest_pod(&whole, now),
        Err(why) => Pod { report_lost: Some(why), ..digest_pod(pod, now) },
    }
}

/// Kubernetes gives a claim its default class, if it has one. A class that may not be read counts as there.
pub async fn is_missing(client: &Client, class: Option<&str>) -> bool {
    let Some(class) = class.filter(|class| !class.is_empty()) else { return class.is_none() };
    matches!(Api::<StorageClass>::all(client.clone()).get_metadata_opt(class).await, Ok(None))
}

fn claim_condition<'a>(
    claim: &'a PersistentVolumeClaim,
    kind: &str,
) -> Option<&'a core::PersistentVolumeClaimCondition> {
    claim.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == kind && it.status == "True")
}

/// A pod that is newer than the growth has had its chance, so one growth costs one restart.
fn awaits_restart(claim: &PersistentVolumeClaim, pod: &core::Pod, now: Timestamp) -> bool {
    let since = claim_condition(claim, "FileSystemResizePending").and_then(|it| it.last_transition_time.as_ref());
    since
        .zip(pod.creation_timestamp())
        .is_some_and(|(since, created)| created.0 <= since.0 && now.duration_since(since.0) > ONLINE_GROWTH_TIME)
}

async fn rack_of(client: &Client, host: &str, key: &str) -> Result<String, String> {
    match Api::<core::Node>::all(client.clone()).get_metadata(host).await {
        Ok(node) => node.labels().get(key).cloned().ok_or(format!("the Kubernetes node {host} has no label {key}")),
        Err(error) => Err(format!("cannot read the Kubernetes node {host}: {}", crate::api_server::explain(&error))),
    }
}

/// The external address of a pod's Kubernetes node if it has one and may be read, and otherwise its internal one.
async fn host_address(client: &Client, pod: &core::Pod) -> Option<String> {
    let external = match Api::<core::Node>::all(client.clone()).get(pod.spec.as_ref()?.node_name.as_ref()?).await {
        Ok(node) => node.status?.addresses?.into_iter().find(|address| address.type_ == "ExternalIP"),
        Err(kube::Error::Api(status)) if status.is_forbidden() => None,
        // A guess would look like a new address, and restart the broker.
        Err(_) => return None,
    };
    external.map(|external| external.address).or_else(|| pod.status.as_ref()?.host_ip.clone())
}

fn digest_service(service: &core::Service, now: Timestamp) -> Exposure {
    let port = service.spec.as_ref().and_then(|spec| spec.ports.as_ref()?.first()?.node_port);
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref()?.first());
    Exposure {
        node_port: port.and_then(|port| port.try_into().ok()),
        load_balancer: ingress.and_then(|ingress| ingress.hostname.clone().or(ingress.ip.clone())),
        is_old: service.creation_timestamp().is_some_and(|at| now.duration_since(at.0) > PATIENCE),
    }
}

fn digest_claim(claim: &PersistentVolumeClaim, now: Timestamp) -> Volume {
    let spec = claim.spec.as_ref();
    let size = spec.and_then(|spec| spec.resources.as_ref()?.requests.as_ref()?.get("storage"));
    let owner = claim.owner_references().iter().find(|owner| owner.controller == Some(true));
    Volume {
        uid: claim.uid().unwrap_or_default(),
        record: parsed(claim, annotation::RECORD),
        ledger: parsed(claim, annotation::LEDGER),
        recovery_asked: flagged(claim, annotation::RECOVER_QUORUM),
        replacement_asked: flagged(claim, annotation::REPLACE_DISK),
        owned: owner.is_some_and(|owner| owner.kind == KafkaCluster::kind(&())),
        bound: spec.is_some_and(|spec| spec.volume_name.is_some()),
        is_new: claim.creation_timestamp().is_some_and(|at| now.duration_since(at.0) < METADATA_AGE),
        terminating: claim.metadata.deletion_timestamp.is_some(),
        class: spec.and_then(|spec| spec.storage_class_name.clone()),
        class_missing: false,
        growth_error: ["ControllerResizeError", "NodeResizeError"]
            .into_iter()
            .find_map(|kind| claim_condition(claim, kind)?.message.clone()),
        unmarked: false,
        requested_bytes: size.and_then(|size| bytes(&size.0)),
        data_loss_accepted: flagged(claim, annotation::ACCEPT_DATA_LOSS),
        foreign_owner: owner
            .filter(|_| !claim.labels().contains_key(label::CLUSTER))
            .map(|owner| format!("{} {}", owner.kind, owner.name)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_growth_restarts_only_an_older_pod_and_only_once_the_kubelet_has_had_its_time() {
        let pending =
            json!({"type": "FileSystemResizePending", "status": "True", "lastTransitionTime": "1970-01-01T00:10:00Z"});
        let claim = serde_json::from_value(json!({"status": {"conditions": [pending]}})).unwrap();
        let awaits = |created: &str, second| {
            let pod = serde_json::from_value(json!({"metadata": {"creationTimestamp": created}})).unwrap();
            awaits_restart(&claim, &pod, Timestamp::from_second(second).unwrap())
        };
        assert!(!awaits("1970-01-01T00:00:00Z", 660));
        assert!(awaits("1970-01-01T00:00:00Z", 720));
        assert!(!awaits("1970-01-01T00:12:00Z", 9000));
    }
}
