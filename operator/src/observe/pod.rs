//! Cuts a pod down to the facts that a plan needs.

use k8s_openapi::api::core::v1::{self as core, ContainerStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::Engine;
use kraftd_config::Properties;
use kube::ResourceExt;
use serde::de::DeserializeOwned;

use super::{CATCH_UP_TIME, PATIENCE, Phase, Pod, Sidecar, sidecars};
use crate::names::{annotation, container, label};
use crate::revision::Revision;
use crate::settings::{BOOTSTRAP_SERVERS, anonymous_ports, is_permissive, log_dirs};
use crate::volume::{Finding, Further, Order, Reach};

/// How long after its grace period a terminating pod counts as stuck.
const OVERDUE: SignedDuration = SignedDuration::from_secs(30);
/// How long the kubelet may take to show a pod its new order.
const ORDER_TIME: SignedDuration = SignedDuration::from_secs(4);
/// How long pods that were made together may take to get their volumes.
const STARTING_TIME: SignedDuration = SignedDuration::from_mins(1);
/// How long a kill for memory is told of. It outlasts the kubelet's longest pause between restarts.
const REMEMBERED: SignedDuration = SignedDuration::from_mins(10);
/// The exit code for SIGKILL.
const KILLED: i32 = 137;

pub fn parsed<T: DeserializeOwned>(object: &impl ResourceExt, annotation: &str) -> Option<T> {
    serde_json::from_str(object.annotations().get(annotation)?).ok()
}

pub fn flagged(object: &impl ResourceExt, annotation: &str) -> bool {
    object.annotations().get(annotation).is_some_and(|value| value == "true")
}

pub fn digest_pod(pod: &core::Pod, now: Timestamp) -> Pod {
    let order = parsed(pod, annotation::ORDER);
    let phase = phase(pod, now);
    let ready_since = condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    let released_at = parsed::<Time>(pod, annotation::RELEASED_AT);
    let waits =
        container(pod, node_container(pod)).is_some_and(|main| main.restart_count == 0 && main.started != Some(true));
    let created = pod.creation_timestamp();
    let is_older = |since: Option<&Time>, limit| since.is_some_and(|since| now.duration_since(since.0) > limit);
    let properties = properties(pod);
    let reported_at = container(pod, container::VOLUME).and_then(last_end).and_then(|end| end.finished_at.as_ref());
    let is_late = !is_pod_ready(pod) && is_older(ready_since.or(created.as_ref()), PATIENCE);
    let node = container(pod, node_container(pod));
    let serving_since = if is_pod_ready(pod) { ready_since } else { node.and_then(running_since) };
    let sidecar = if node.is_some_and(is_running) { sidecars::unwell(pod, now) } else { sidecars::awaited(pod) };
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    Pod {
        uid: pod.uid().unwrap_or_default(),
        sidecar: sidecar.map(|it| Sidecar { name: it.name.clone(), failure: failure(it), is_late }),
        report_lost: None,
        reach: reach(pod, &phase),
        further: further(pod),
        log_dirs: log_dirs(&properties).map(str::to_owned).collect(),
        claims: volumes.filter_map(|it| Some(it.persistent_volume_claim.as_ref()?.claim_name.clone())).collect(),
        is_new: !is_older(reported_at, STARTING_TIME),
        is_late: is_late && !is_ready(pod),
        machine_down: is_machine_down(pod),
        out_of_memory: out_of_memory(pod, now),
        growth_awaits_restart: false,
        order_unheard: phase == Phase::Running
            && waits
            && released_at.is_some_and(|at| now.duration_since(at.0) > ORDER_TIME),
        finding: finding(pod, order.as_ref(), &phase),
        long_ready: phase == Phase::Ready && is_older(serving_since, CATCH_UP_TIME),
        phase,
        order,
        revision: parsed::<Revision>(pod, annotation::REVISION).unwrap_or_default().with_settings(&properties),
        engine: if node_container(pod) == container::KAFKA { Engine::ApacheKafka } else { Engine::Kraftd },
        version: version(pod),
        certificates_outdated: false,
        host: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        host_rack: None,
        host_address: None,
        voter: pod.labels().contains_key(label::VOTER),
        is_closed: flagged(pod, annotation::CLOSED),
        is_permissive: is_permissive(&properties),
        anonymous_ports: anonymous_ports(&properties),
        bootstrap_servers: properties.get(BOOTSTRAP_SERVERS).map(str::to_owned),
        new_disk_asked: flagged(pod, annotation::REPLACE_DISK),
        restart_forced: flagged(pod, annotation::FORCE_RESTART),
        orphaned: pod.owner_references().is_empty(),
    }
}

/// The name of the container that runs the node.
fn node_container(pod: &core::Pod) -> &'static str {
    let lends =
        pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten()).any(|it| it.name == container::LENDING);
    if lends { container::KAFKA } else { container::MAIN }
}

fn version(pod: &core::Pod) -> Option<String> {
    let image = pod.spec.as_ref()?.containers.iter().find(|it| it.name == node_container(pod))?.image.as_ref()?;
    Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1.to_owned())
}

/// A pod's `server.properties`; empty if they cannot be read.
pub fn properties(pod: &impl ResourceExt) -> Properties {
    let text = pod.annotations().get(annotation::PROPERTIES);
    text.and_then(|text| Properties::parse(text.as_bytes()).ok()).unwrap_or_default()
}

fn condition<'a>(pod: &'a core::Pod, kind: &str) -> Option<&'a core::PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn container<'a>(pod: &'a core::Pod, name: &str) -> Option<&'a ContainerStatus> {
    sidecars::statuses(pod).find(|it| it.name == name)
}

fn running_since(container: &ContainerStatus) -> Option<&Time> {
    container.state.as_ref()?.running.as_ref()?.started_at.as_ref()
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
            let founding = Some(Box::new(founding.clone()));
            return Some(Finding::Formatted { stamp: stamp.clone(), founding, ledger: ledger.clone(), reach: None });
        }
        Order::Serve { .. } => node_container(pod),
        Order::Inspect | Order::Format { .. } | Order::FormatSome { .. } | Order::Restore { .. } => container::VOLUME,
    };
    serde_json::from_str(last_end(container(pod, reporter)?)?.message.as_ref()?).ok()
}

/// The node's container reports only what has changed since the pod began, and then ends.
fn further(pod: &core::Pod) -> Further {
    let report = |name| serde_json::from_str(last_end(container(pod, name)?)?.message.as_ref()?).ok();
    report(node_container(pod)).or_else(|| report(container::VOLUME)).unwrap_or_default()
}

/// The node's container reports only when it finds that the quorum has less, and that holds while it restarts.
fn reach(pod: &core::Pod, phase: &Phase) -> Option<Reach> {
    let reported = |container: &ContainerStatus| {
        let end = container.state.iter().chain(&container.last_state).find_map(|state| state.terminated.as_ref())?;
        match serde_json::from_str(end.message.as_ref()?).ok()? {
            Finding::Formatted { reach, .. } => reach,
            Finding::Empty | Finding::Unusable { .. } => None,
        }
    };
    let node = container(pod, node_container(pod)).filter(|_| *phase != Phase::Ready)?;
    let started = running_since(node);
    let unready_since = condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    let has_served = node.restart_count > 0 || unready_since > started.or(unready_since) || is_ready(pod);
    let is_current = !has_served && *phase == Phase::Running;
    reported(node).or_else(|| reported(container(pod, container::VOLUME).filter(|_| is_current)?))
}

pub fn is_pod_ready(pod: &core::Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// Whether its init container is at work on the volumes.
pub fn is_preparing(pod: &core::Pod) -> bool {
    container(pod, container::VOLUME).is_some_and(is_running)
}

/// Whether the node serves. The pod's own condition also knows of a silent machine, so it counts unless a sidecar
/// explains it.
pub fn is_ready(pod: &core::Pod) -> bool {
    let is_up = |name| container(pod, name).is_some_and(|it| it.ready);
    let own_are_ready = is_up(container::MAIN) && is_up(node_container(pod));
    is_pod_ready(pod) || own_are_ready && sidecars::running_beside(pod).any(|sidecar| !sidecar.ready)
}

/// For a node that is silent, Kubernetes turns its pods' `Ready` false, and leaves what only the kubelet sets.
fn is_machine_down(pod: &core::Pod) -> bool {
    let is = |kind, status| condition(pod, kind).is_some_and(|condition| condition.status == status);
    let has_gates = pod.spec.as_ref().is_some_and(|spec| spec.readiness_gates.is_some());
    is("Ready", "False") && is("ContainersReady", "True") && !has_gates
}

/// Corrects the digest of a pod by its machine. A pod that was unready already, as for a sidecar, keeps the kubelet's
/// last words when that falls silent, and shows nothing of it.
pub fn on_machine(pod: Pod, machine: &core::Node, now: Timestamp) -> Pod {
    let mut conditions = machine.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let Some(silence) = conditions.find(|it| it.type_ == "Ready" && it.status == "Unknown") else { return pod };
    let has_lasted = silence.last_transition_time.as_ref().is_some_and(|since| now.duration_since(since.0) > PATIENCE);
    let pod = Pod { machine_down: true, is_late: pod.is_late || has_lasted, ..pod };
    match pod.phase {
        Phase::Ready => Pod { phase: Phase::Running, finding: None, long_ready: false, ..pod },
        _ => pod,
    }
}

fn out_of_memory(pod: &core::Pod, now: Timestamp) -> Option<i32> {
    [container::VOLUME, node_container(pod)].into_iter().filter_map(|name| container(pod, name)).find_map(|container| {
        let end = container.state.iter().chain(&container.last_state).find_map(|state| state.terminated.as_ref())?;
        let is_recent = end.finished_at.as_ref().is_some_and(|at| now.duration_since(at.0) < REMEMBERED);
        // A runtime can miss the kernel's notice, and then shows only the signal.
        let keeps_being_killed = end.exit_code == KILLED && container.restart_count > 0 && !is_running(container);
        let is_killed = end.reason.as_deref() == Some("OOMKilled") || keeps_being_killed && has_memory_limit(pod);
        (is_killed && is_recent).then_some(container.restart_count)
    })
}

fn has_memory_limit(pod: &core::Pod) -> bool {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).filter(|it| container::is_own(&it.name));
    containers.filter_map(|it| it.resources.as_ref()?.limits.as_ref()).any(|limits| limits.contains_key("memory"))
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
        return if is_ready(pod) { Phase::Ready } else { Phase::Running };
    }
    if let Some(awaited) = sidecars::awaited(pod) {
        let failing = |why| Phase::Failing(format!("its init container {} fails: {why}", awaited.name));
        return failure(awaited).map_or(Phase::Starting, failing);
    }
    let mut containers = [container::VOLUME, container::LENDING, node_container(pod)]
        .into_iter()
        .filter_map(|name| container(pod, name));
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

    fn digested(status: Value, second: i64) -> Pod {
        let pod = json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}, "status": status});
        digest_pod(&serde_json::from_value(pod).unwrap(), Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_pod_that_is_unready_while_its_containers_are_ready_is_on_a_silent_machine_and_in_time_late() {
        let status = |containers| {
            let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": "1970-01-01T01:00:00Z"});
            json!({"conditions": [unready, {"type": "ContainersReady", "status": containers}]})
        };
        assert!(digested(status("True"), 3600).machine_down && !digested(status("False"), 3600).machine_down);
        assert!(!digested(status("True"), 3700).is_late && digested(status("True"), 3800).is_late);
    }

    #[test]
    fn a_pod_that_has_served_is_not_late_while_it_stops_and_its_first_report_no_longer_counts() {
        let finding = json!({
            "found": "Formatted",
            "stamp": {"clusterId": "A", "nodeId": 0, "directoryId": "D"},
            "reach": {"epoch": 1, "end": 5, "diverged": false},
        });
        let container = |name, state| json!({"name": name, "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let with = |ready, since| {
            let reported = json!({"terminated": {"exitCode": 0, "message": finding.to_string()}});
            let status = json!({
                "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}],
                "initContainerStatuses": [container(container::VOLUME, reported)],
                "containerStatuses": [container(container::MAIN, json!({"running": {"startedAt": "1970-01-01T00:00:05Z"}}))],
            });
            digested(status, 9000)
        };
        assert!(with("False", "1970-01-01T00:00:00Z").reach.is_some());
        assert!(with("False", "1970-01-01T01:00:00Z").reach.is_none());
        assert!(!with("True", "1970-01-01T00:00:09Z").is_late);
    }

    #[test]
    fn a_kill_for_memory_is_told_of_for_a_while_although_the_process_runs_again() {
        let killed = json!({"exitCode": 137, "reason": "OOMKilled", "finishedAt": "1970-01-01T01:00:00Z"});
        let status = json!({"containerStatuses": [{
            "name": container::MAIN, "image": "", "imageID": "", "ready": true, "restartCount": 2,
            "state": {"running": {}}, "lastState": {"terminated": killed},
        }]});
        assert_eq!([3700, 9000].map(|second| digested(status.clone(), second).out_of_memory), [Some(2), None]);
    }

    /// A pod that has been unready from the start, with one container beside the node's.
    fn beside(list: &str, policy: Option<&str>, node: &Value, mut other: Value) -> Pod {
        other["name"] = json!("other");
        let mut spec = json!({"containers": [{"name": container::MAIN}], "initContainers": []});
        let mut status = json!({"containerStatuses": [node], "initContainerStatuses": []});
        status["conditions"] =
            json!([{"type": "Ready", "status": "False", "lastTransitionTime": "1970-01-01T00:00:00Z"}]);
        spec[format!("{list}s")].as_array_mut().unwrap().push(json!({"name": "other", "restartPolicy": policy}));
        status[format!("{list}Statuses")].as_array_mut().unwrap().push(other);
        let pod = serde_json::from_value(json!({"spec": spec, "status": status})).unwrap();
        digest_pod(&pod, Timestamp::from_second(1000).unwrap())
    }

    fn crashing() -> Value {
        let ended = json!({"terminated": {"exitCode": 3, "message": "no token"}});
        json!({"restartCount": 2, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended})
    }

    #[test]
    fn a_node_serves_or_not_by_its_own_container_while_a_sidecar_of_either_kind_crashes() {
        let node = |ready| json!({"name": container::MAIN, "ready": ready, "state": {"running": {}}});
        for (list, policy) in [("container", None), ("initContainer", Some("Always"))] {
            let pod = beside(list, policy, &node(true), crashing());
            assert!(pod.phase == Phase::Ready && !pod.is_late);
            assert_eq!(pod.sidecar.unwrap().failure.unwrap(), "it ended with code 3: no token");
            assert_eq!(beside(list, policy, &node(false), crashing()).phase, Phase::Running);
        }
        let done = json!({"state": {"terminated": {"exitCode": 0}}});
        let on_a_silent_machine = beside("initContainer", None, &node(true), done);
        assert!(on_a_silent_machine.phase == Phase::Running && on_a_silent_machine.sidecar.is_none());
    }

    #[test]
    fn a_silent_machine_is_not_taken_for_a_sidecar_that_was_failing_before() {
        let node = json!({"name": container::MAIN, "ready": true, "state": {"running": {}}});
        let on = |status: &str, second| {
            let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": "1970-01-01T01:00:00Z"});
            let machine = serde_json::from_value(json!({"status": {"conditions": [ready]}})).unwrap();
            on_machine(beside("container", None, &node, crashing()), &machine, Timestamp::from_second(second).unwrap())
        };
        assert!(on("True", 3700).has_unwell_sidecar() && !on("True", 3700).machine_down);
        let silent = on("Unknown", 3700);
        assert!(silent.machine_down && silent.phase == Phase::Running && !silent.has_unwell_sidecar());
        assert!(!silent.is_late && on("Unknown", 3800).is_late);
    }

    #[test]
    fn a_sidecar_that_has_restarted_is_well_only_after_it_has_run_for_a_while() {
        let node = json!({"name": container::MAIN, "ready": true, "state": {"running": {}}});
        let since = |time: &str| json!({"ready": true, "restartCount": 1, "state": {"running": {"startedAt": time}}});
        assert!(beside("container", None, &node, since("1970-01-01T00:16:30Z")).sidecar.is_some());
        assert!(beside("container", None, &node, since("1970-01-01T00:10:00Z")).sidecar.is_none());
    }

    #[test]
    fn an_init_container_that_fails_is_named() {
        let node = json!({"name": container::MAIN, "state": {"waiting": {"reason": "PodInitializing"}}});
        for policy in [None, Some("Always")] {
            let why = "its init container other fails: it ended with code 3: no token";
            assert_eq!(beside("initContainer", policy, &node, crashing()).phase, Phase::Failing(why.to_owned()));
        }
    }

    fn phase_with(main: Value) -> Phase {
        let mut status = json!({"name": container::MAIN, "image": "kraftd:9", "imageID": "", "ready": false});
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
