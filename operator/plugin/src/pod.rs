//! What the plugin reads from a pod.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};

pub fn name(pod: &Pod) -> &str {
    pod.metadata.name.as_deref().unwrap_or_default()
}

pub fn node_id(pod: &Pod) -> &str {
    label(pod, "kraftd.io/node-id")
}

pub fn is_broker(pod: &Pod) -> bool {
    label(pod, "app.kubernetes.io/component") == "broker"
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// The Kubernetes node that it is bound to.
pub fn host(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// Of its main containers.
pub fn restarts(pod: &Pod) -> i64 {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.map(|container| i64::from(container.restart_count)).sum()
}

/// Whether a command can be run in this container.
pub fn runs(pod: &Pod, container: &str) -> bool {
    let is_running = |it: &ContainerStatus| it.state.as_ref().is_some_and(|state| state.running.is_some());
    pod.metadata.deletion_timestamp.is_none() && containers(pod).any(|it| it.name == container && is_running(it))
}

/// What a pod is doing, in the word that `kubectl get pods` would use.
pub fn state(pod: &Pod) -> &str {
    let waiting = containers(pod).find_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
    match pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default() {
        _ if pod.metadata.deletion_timestamp.is_some() => "Terminating",
        "Pending" if condition(pod, "PodScheduled").is_some_and(|it| it.status == "False") => "Unschedulable",
        "Running" if waiting.is_none() && !is_ready(pod) => "NotReady",
        phase => waiting.unwrap_or(phase),
    }
}

fn label<'a>(pod: &'a Pod, key: &str) -> &'a str {
    pod.metadata.labels.as_ref().and_then(|labels| labels.get(key)).map_or("", String::as_str)
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|it| it.init_container_statuses.iter().chain(&it.container_statuses).flatten())
}
