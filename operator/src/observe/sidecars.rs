//! The containers of a pod that are not the operator's: a pod template's, and those that a webhook has injected.

use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::names::container;

/// A sidecar with no probe is ready between its crashes, so one that has restarted must first run for this long.
const PROVING_TIME: SignedDuration = SignedDuration::from_secs(30);

pub fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|it| it.init_container_statuses.iter().chain(&it.container_statuses).flatten())
}

/// Whether an init container goes on running beside the others.
pub fn is_native(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

fn init_containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten())
}

fn status_of<'a>(pod: &'a Pod, container: &Container) -> Option<&'a ContainerStatus> {
    statuses(pod).find(|status| status.name == container.name)
}

/// Those that run beside the node, and so count in the pod's readiness.
pub fn running_beside(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let all = init_containers(pod).filter(|it| is_native(it)).chain(pod.spec.iter().flat_map(|spec| &spec.containers));
    all.filter(|it| !container::is_own(&it.name)).filter_map(|it| status_of(pod, it))
}

/// The first of those that is not ready, or has only just come back.
pub fn unwell(pod: &Pod, now: Timestamp) -> Option<&ContainerStatus> {
    let is_unproven = |status: &ContainerStatus| {
        let started = status.state.as_ref().and_then(|state| state.running.as_ref()?.started_at.as_ref());
        status.restart_count > 0 && started.is_some_and(|at| now.duration_since(at.0) < PROVING_TIME)
    };
    running_beside(pod).filter(|status| !status.ready || is_unproven(status)).min_by_key(|status| status.ready)
}

/// The init container that the pod is waiting for, unless that is one of the operator's.
pub fn awaited(pod: &Pod) -> Option<&ContainerStatus> {
    let is_passed = |container: &Container, status: &ContainerStatus| match is_native(container) {
        true => status.started == Some(true),
        false => status.state.as_ref().and_then(|state| state.terminated.as_ref()).is_some_and(|it| it.exit_code == 0),
    };
    let mut all = init_containers(pod).filter_map(|container| Some((container, status_of(pod, container)?)));
    let (_, status) = all.find(|(container, status)| !is_passed(container, status))?;
    Some(status).filter(|status| !container::is_own(&status.name))
}
