//! Reads a cluster's pods and claims. They are listed afresh each time: a cache could show a stopped node as serving.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, ContainerStatus, PersistentVolumeClaim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::{Engine, KafkaCluster, ListenerType};
use kraftd_config::Properties;
use kraftd_wire::NodeId;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{Exposure, Phase, Pod, Volume};
use crate::engine::pod::{KAFKA_CONTAINER, LENDING_CONTAINER};
use crate::layout::BOOTSTRAP_SERVERS;
use crate::names::{Names, Pool, annotation, label};
use crate::objects::pod::{MAIN_CONTAINER, VOLUME_CONTAINER};
use crate::volume::{Finding, Order};

/// How long after its grace period a terminating pod counts as stuck.
const OVERDUE: SignedDuration = SignedDuration::from_secs(30);
/// How long the kubelet may take to show a pod its new order.
const ORDER_TIME: SignedDuration = SignedDuration::from_secs(4);
/// A follower that is still behind after this long counts as stuck.
pub const CATCH_UP_TIME: SignedDuration = SignedDuration::from_mins(10);

/// The objects as they were read. Writes name their UIDs and versions, and so miss anything that has changed since.
pub struct Objects {
    pub pods: BTreeMap<NodeId, core::Pod>,
    pub claims: BTreeMap<NodeId, PersistentVolumeClaim>,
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
        let ready = cluster.status.as_ref().and_then(|status| status.condition("Ready"));
        let settled = ready
            .is_some_and(|ready| ready.status == "True" && ready.observed_generation == cluster.metadata.generation);
        let filter = if settled { labelled } else { ListParams::default() };
        let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &names.namespace).list(&filter).await?;
        Ok(Self {
            services,
            pods: pods.into_iter().filter_map(|pod| Some((names.node_of_pod(&pod.name_any())?, pod))).collect(),
            claims: claims.into_iter().filter_map(|it| Some((names.node_of_claim(&it.name_any())?, it))).collect(),
        })
    }

    pub fn volumes(&self) -> BTreeMap<NodeId, Volume> {
        self.claims.iter().map(|(&node, claim)| (node, digest_claim(claim))).collect()
    }

    pub fn exposures(&self) -> BTreeMap<String, Exposure> {
        self.services.iter().map(|service| (service.name_any(), digest_service(service))).collect()
    }

    pub async fn pods(&self, client: &Client, cluster: &KafkaCluster, now: Timestamp) -> BTreeMap<NodeId, Pod> {
        let mut pods = BTreeMap::new();
        for (&node, object) in &self.pods {
            let mut pod = digest_pod(object, now);
            let untold = Pool::of(node) == Pool::Controller || !matches!(pod.order, Some(Order::Serve { .. }));
            if let (true, Some(rack), Some(host)) = (untold, &cluster.spec.rack, &pod.host) {
                pod.host_rack = Some(rack_of(client, host, &rack.topology_key).await);
            }
            if Pool::of(node) == Pool::Broker
                && cluster.spec.listeners.iter().any(|it| it.kind == ListenerType::NodePort)
            {
                pod.host_address = host_address(client, object).await;
            }
            pods.insert(node, pod);
        }
        pods
    }
}

async fn rack_of(client: &Client, host: &str, key: &str) -> Result<String, String> {
    match Api::<core::Node>::all(client.clone()).get_metadata(host).await {
        Ok(node) => node.labels().get(key).cloned().ok_or(format!("the Kubernetes node {host} has no label {key}")),
        Err(error) => Err(format!("cannot read the Kubernetes node {host}: {}", crate::apply::explain(&error))),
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

fn digest_service(service: &core::Service) -> Exposure {
    let port = service.spec.as_ref().and_then(|spec| spec.ports.as_ref()?.first()?.node_port);
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref()?.first());
    Exposure {
        node_port: port.and_then(|port| port.try_into().ok()),
        load_balancer: ingress.and_then(|ingress| ingress.hostname.clone().or(ingress.ip.clone())),
    }
}

fn parsed<T: DeserializeOwned>(object: &impl ResourceExt, annotation: &str) -> Option<T> {
    serde_json::from_str(object.annotations().get(annotation)?).ok()
}

fn flagged(object: &impl ResourceExt, annotation: &str) -> bool {
    object.annotations().get(annotation).is_some_and(|value| value == "true")
}

fn digest_claim(claim: &PersistentVolumeClaim) -> Volume {
    let spec = claim.spec.as_ref();
    let size = spec.and_then(|spec| spec.resources.as_ref()?.requests.as_ref()?.get("storage"));
    let owner = claim.owner_references().iter().find(|owner| owner.controller == Some(true));
    Volume {
        record: parsed(claim, annotation::RECORD),
        ledger: parsed(claim, annotation::LEDGER),
        recovery_asked: flagged(claim, annotation::RECOVER_QUORUM),
        owned: owner.is_some_and(|owner| owner.kind == KafkaCluster::kind(&())),
        bound: spec.is_some_and(|spec| spec.volume_name.is_some()),
        terminating: claim.metadata.deletion_timestamp.is_some(),
        class: spec.and_then(|spec| spec.storage_class_name.clone()),
        requested_bytes: size.and_then(|size| bytes(&size.0)),
        data_loss_accepted: flagged(claim, annotation::ACCEPT_DATA_LOSS),
        foreign_owner: owner
            .filter(|_| !claim.labels().contains_key(label::CLUSTER))
            .map(|owner| format!("{} {}", owner.kind, owner.name)),
    }
}

/// The bytes of a Kubernetes quantity, rounded up.
pub fn bytes(quantity: &str) -> Option<u64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let (prefix, base) = match quantity[number.len()..].strip_suffix('i') {
        Some(prefix) => (prefix, 1024_f64),
        None => (&quantity[number.len()..], 1000_f64),
    };
    let power = match prefix {
        "m" => -1,
        "" => 0,
        "k" | "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        "P" => 5,
        "E" => 6,
        _ => return None,
    };
    // Rounding at a thousandth first keeps a float's error from becoming a whole byte.
    Some(((number.parse::<f64>().ok()? * base.powi(power) * 1000.0).round() / 1000.0).ceil() as u64)
}

fn digest_pod(pod: &core::Pod, now: Timestamp) -> Pod {
    let order = parsed(pod, annotation::ORDER);
    let phase = phase(pod, now);
    let ready_since = condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    let released_at = parsed::<Time>(pod, annotation::RELEASED_AT);
    let waits =
        container(pod, node_container(pod)).is_some_and(|main| main.restart_count == 0 && main.started != Some(true));
    Pod {
        order_unheard: phase == Phase::Running
            && waits
            && released_at.is_some_and(|at| now.duration_since(at.0) > ORDER_TIME),
        finding: finding(pod, order.as_ref(), &phase),
        long_ready: phase == Phase::Ready
            && ready_since.is_some_and(|since| now.duration_since(since.0) > CATCH_UP_TIME),
        phase,
        order,
        revision: parsed(pod, annotation::REVISION).unwrap_or_default(),
        engine: if node_container(pod) == KAFKA_CONTAINER { Engine::ApacheKafka } else { Engine::Kraftd },
        version: version(pod),
        certificates_outdated: false,
        host: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        host_rack: None,
        host_address: None,
        voter: pod.labels().contains_key(label::VOTER),
        bootstrap_servers: properties(pod).get(BOOTSTRAP_SERVERS).map(str::to_owned),
        new_disk_asked: flagged(pod, annotation::REPLACE_DISK),
        restart_forced: flagged(pod, annotation::FORCE_RESTART),
        orphaned: pod.owner_references().is_empty(),
    }
}

/// The name of the container that runs the node.
fn node_container(pod: &core::Pod) -> &'static str {
    let lends =
        pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten()).any(|it| it.name == LENDING_CONTAINER);
    if lends { KAFKA_CONTAINER } else { MAIN_CONTAINER }
}

fn version(pod: &core::Pod) -> Option<String> {
    let image = pod.spec.as_ref()?.containers.iter().find(|it| it.name == node_container(pod))?.image.as_ref()?;
    Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1.to_owned())
}

/// A pod's `server.properties`; empty if they cannot be read.
pub fn properties(pod: &core::Pod) -> Properties {
    let text = pod.annotations().get(annotation::PROPERTIES);
    text.and_then(|text| Properties::parse(text.as_bytes()).ok()).unwrap_or_default()
}

fn condition<'a>(pod: &'a core::Pod, kind: &str) -> Option<&'a core::PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn container<'a>(pod: &'a core::Pod, name: &str) -> Option<&'a ContainerStatus> {
    let status = pod.status.as_ref()?;
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten().find(|it| it.name == name)
}

fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

/// How a container that is not running last ended.
fn last_end(container: &ContainerStatus) -> Option<&core::ContainerStateTerminated> {
    let states = container.state.iter().chain(&container.last_state);
    states.filter_map(|state| state.terminated.as_ref()).next().filter(|_| !is_running(container))
}

fn finding(pod: &core::Pod, order: Option<&Order>, phase: &Phase) -> Option<Finding> {
    let reporter = match order? {
        Order::Serve { stamp, founding, ledger, .. } if *phase == Phase::Ready => {
            let (stamp, founding, ledger) = (stamp.clone(), Some(founding.clone()), ledger.clone());
            return Some(Finding::Formatted { stamp, founding, ledger });
        }
        Order::Serve { .. } => node_container(pod),
        Order::Inspect | Order::Format { .. } => VOLUME_CONTAINER,
    };
    serde_json::from_str(last_end(container(pod, reporter)?)?.message.as_ref()?).ok()
}

fn phase(pod: &core::Pod, now: Timestamp) -> Phase {
    if let Some(deadline) = &pod.metadata.deletion_timestamp {
        return Phase::Terminating { overdue: now.duration_since(deadline.0) > OVERDUE };
    }
    if matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Failed" | "Succeeded")) {
        return Phase::Ended;
    }
    if let Some(scheduled) = condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False") {
        return Phase::Unscheduled(scheduled.message.clone().unwrap_or_default());
    }
    if container(pod, node_container(pod)).is_some_and(is_running) {
        let ready = condition(pod, "Ready").is_some_and(|ready| ready.status == "True");
        return if ready { Phase::Ready } else { Phase::Running };
    }
    let mut containers =
        [VOLUME_CONTAINER, LENDING_CONTAINER, node_container(pod)].into_iter().filter_map(|name| container(pod, name));
    containers.find_map(failure).map_or(Phase::Starting, Phase::Failing)
}

fn failure(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
    match waiting.and_then(|waiting| waiting.reason.as_deref()) {
        Some("ContainerCreating" | "PodInitializing") => None,
        // The kubelet alternates between these two.
        Some("ErrImagePull" | "ImagePullBackOff") => Some(format!("the image {} cannot be pulled", container.image)),
        Some("CrashLoopBackOff") | None => {
            let end = last_end(container).filter(|end| end.exit_code != 0 && container.restart_count > 0)?;
            // The frames of a Java stack trace are indented.
            let says_why = |line: &&str| line.starts_with(|first: char| !first.is_whitespace());
            let last_line = end.message.as_deref().and_then(|message| message.lines().rfind(says_why));
            let detail = last_line.filter(|_| end.reason.as_deref() != Some("OOMKilled")).or(end.reason.as_deref());
            Some(format!("it ended with code {}: {}", end.exit_code, detail.unwrap_or_default()))
        }
        Some(reason) => Some(format!("{reason}: {}", waiting?.message.as_deref().unwrap_or_default())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn quantities_compare_across_units() {
        assert_eq!(bytes("1.5Gi"), bytes("1536Mi"));
        assert_eq!(bytes("1.1G"), Some(1_100_000_000));
        assert_eq!(bytes("1.1Gi"), bytes("1181116006400m"));
        assert_eq!(bytes("1e3"), Some(1000));
        assert_eq!(bytes("lots"), None);
    }

    fn phase_with(main: Value) -> Phase {
        let mut status = json!({"name": MAIN_CONTAINER, "image": "kraftd:9", "imageID": "", "ready": false});
        status.as_object_mut().unwrap().extend(main.as_object().unwrap().clone());
        let pod = serde_json::from_value(json!({"status": {"containerStatuses": [status]}})).unwrap();
        phase(&pod, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn one_crash_is_a_restart_and_a_second_is_a_failure() {
        let state = json!({"terminated": {"exitCode": 1, "message": "starting\nthe disk is full\n\t... 14 more\n"}});
        assert_eq!(phase_with(json!({"restartCount": 0, "state": state})), Phase::Starting);
        assert_eq!(
            phase_with(
                json!({"restartCount": 1, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": state})
            ),
            Phase::Failing("it ended with code 1: the disk is full".into())
        );
    }

    #[test]
    fn a_pod_is_overdue_only_well_after_its_grace_period() {
        let pod = serde_json::from_value(json!({"metadata": {"deletionTimestamp": "1970-01-01T00:01:00Z"}})).unwrap();
        let at = |second| phase(&pod, Timestamp::from_second(second).unwrap());
        assert_eq!(at(70), Phase::Terminating { overdue: false });
        assert_eq!(at(100), Phase::Terminating { overdue: true });
    }
}
