//! The cluster comes to match its spec, or is stalled. `Ready` alone is not believed.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::Violation;
use crate::kubernetes::chaos::client::Placement;
use crate::kubernetes::chaos::objects::{
    CLUSTER, Objects, RESOURCES, TOPIC, condition, elements, is_broker, is_terminating, is_true,
};
use crate::kubernetes::text;

/// These show as the reason of `Reconciling` for three minutes, and then as that of `Stalled`.
const SLOW_STALLS: [&str; 7] = [
    "Unschedulable",
    "MachineDown",
    "OutOfMemory",
    "NoStorageClass",
    "WaitingForAddress",
    "SidecarFailing",
    "WaitingForGateway",
];
/// Why a KafkaTopic or KafkaUser may be unready with no need of a person.
const PASSING: [&str; 9] = [
    "Throttling",
    "NoAuthority",
    "Reassigning",
    "Growing",
    "Creating",
    "PartitionOffline",
    "Retrying",
    "ClusterNotFound",
    "ClusterUnreachable",
];

/// Longer than the operator's look for drift, a DNS entry's life, and the kubelet's first pauses between restarts.
pub const STANDSTILL: Duration = Duration::from_secs(90);
const SLOW_STANDSTILL: Duration = Duration::from_secs(220);
const WHOLE_WAIT: Duration = Duration::from_secs(400);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Matches,
    Stopped,
    Busy(String),
    /// It will be stalled, if this lasts.
    Stalling(Stall),
    Stalled(Stall),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    pub resource: &'static str,
    pub reason: String,
    pub message: String,
}

impl Stall {
    fn of(resource: &'static str, condition: &Value) -> Self {
        let reason = text(condition, "/reason").to_owned();
        Self { resource, reason, message: text(condition, "/message").to_owned() }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} says {}: {}", self.resource, self.reason, self.message)
    }
}

/// `placement` is what a client sees, if one can.
pub fn state(objects: &Objects, placement: Option<&Placement>) -> State {
    let cluster = objects.get(CLUSTER);
    if let Some(state) = outdated(CLUSTER, cluster) {
        return state;
    }
    let unready = Stall::of(CLUSTER, condition(cluster, "Ready"));
    if is_true(cluster, "Stalled") {
        State::Stalled(Stall::of(CLUSTER, condition(cluster, "Stalled")))
    } else if cluster["spec"]["stopped"] == true && objects.pods().next().is_none() {
        State::Stopped
    } else if SLOW_STALLS.contains(&unready.reason.as_str()) {
        State::Stalling(unready)
    } else if let Some(state) = RESOURCES.iter().find_map(|resource| unready_resource(resource, objects)) {
        state
    } else if is_true(cluster, "Rebalancing") {
        State::Busy(Stall::of(CLUSTER, condition(cluster, "Rebalancing")).to_string())
    } else {
        let mismatch = cluster_mismatch(objects).or_else(|| topic_mismatch(objects, placement?));
        mismatch.map_or(State::Matches, |mismatch| State::Busy(format!("everything is Ready, but {mismatch}")))
    }
}

fn outdated(resource: &str, object: &Value) -> Option<State> {
    if object.is_null() || is_terminating(object) {
        return Some(State::Busy(format!("{resource} is missing, or being deleted")));
    }
    let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
    (!is_current).then(|| State::Busy(format!("the status of {resource} is about an older spec")))
}

fn unready_resource(resource: &'static str, objects: &Objects) -> Option<State> {
    let object = objects.get(resource);
    let stall = Stall::of(resource, condition(object, "Ready"));
    match outdated(resource, object) {
        Some(state) => Some(state),
        None if is_true(object, "Ready") => None,
        None if resource == CLUSTER || PASSING.contains(&stall.reason.as_str()) => Some(State::Busy(stall.to_string())),
        None => Some(State::Stalled(stall)),
    }
}

fn differs(what: &str, wanted: &Value, found: usize) -> Option<String> {
    wanted.as_u64().filter(|&wanted| wanted != found as u64).map(|wanted| format!("{found} {what} are not {wanted}"))
}

fn cluster_mismatch(objects: &Objects) -> Option<String> {
    let cluster = objects.get(CLUSTER);
    let spec = &cluster["spec"];
    let voters: Vec<_> = elements(&cluster["status"]["quorum"]["voters"]).filter_map(Value::as_i64).collect();
    let combined = spec["controllers"]["combined"] == true;
    let misplaced = voters.iter().find(|&&voter| is_broker(voter) != combined);
    let podless = voters.iter().find(|&&voter| objects.pods().all(|(node, _)| node != voter));
    differs("brokers' pods", &brokers(spec), objects.pods().filter(|(node, _)| is_broker(*node)).count())
        .or_else(|| differs("voters", &spec["controllers"]["replicas"], voters.len()))
        .or_else(|| misplaced.map(|voter| format!("node {voter} votes")))
        .or_else(|| podless.map(|voter| format!("voter {voter} has no pod")))
        .or_else(|| objects.pods().find_map(|(node, pod)| pod_mismatch(node, pod, spec)))
}

fn pod_mismatch(node: i64, pod: &Value, spec: &Value) -> Option<String> {
    if is_terminating(pod) || !is_true(pod, "Ready") {
        return Some(format!("the pod of node {node} does not serve"));
    }
    if elements(&spec["nodes"]).any(|wishes| wishes["id"] == node && wishes["hold"] == true) {
        return None;
    }
    let pool = if is_broker(node) { spec } else { &spec["controllers"] };
    let resources = &pod["spec"]["containers"][0]["resources"];
    let maps = [
        (&pool["podTemplate"]["labels"], &pod["metadata"]["labels"]),
        (&pool["podTemplate"]["annotations"], &pod["metadata"]["annotations"]),
        (&pool["podTemplate"]["nodeSelector"], &pod["spec"]["nodeSelector"]),
        (&pool["resources"]["limits"], &resources["limits"]),
        (&pool["resources"]["requests"], &resources["requests"]),
    ];
    // Only keys are compared: the operator's own labels win, and the API server rewrites quantities.
    let missing = maps.into_iter().find_map(|(wanted, found)| {
        wanted.as_object()?.keys().find(|key| !key.starts_with("kraftd.io/") && found[key].is_null())
    });
    missing.map(|key| format!("the pod of node {node} lacks {key}"))
}

fn topic_mismatch(objects: &Objects, placement: &Placement) -> Option<String> {
    let spec = &objects.get(TOPIC)["spec"];
    let mut partitions = placement.partitions.values();
    let lagging = partitions.clone().any(|partition| partition.in_sync < partition.replicas.len());
    differs("listed brokers", &brokers(&objects.get(CLUSTER)["spec"]), placement.brokers.len())
        .or_else(|| differs("partitions", &spec["partitions"], placement.partitions.len()))
        .or_else(|| partitions.find_map(|partition| differs("replicas", &spec["replicas"], partition.replicas.len())))
        .or_else(|| lagging.then(|| "a replica is out of sync".to_owned()))
}

/// Whether to go on waiting for a state that has been the same for `unchanged`.
pub fn check(state: &State, unchanged: Duration, waited: Duration) -> Result<(), Violation> {
    let (limit, what) = match state {
        State::Matches | State::Stopped => return Ok(()),
        State::Busy(what) => (STANDSTILL, format!("neither settled nor stalled: {what}")),
        State::Stalling(stall) => (SLOW_STANDSTILL, format!("never stalled: {stall}")),
        State::Stalled(stall) => (STANDSTILL, format!("no way out is left: {stall}")),
    };
    match unchanged < limit && waited < WHOLE_WAIT {
        true => Ok(()),
        false => Err(Violation::Progress(format!("after {waited:.0?}, {what}"))),
    }
}

/// In all pools of a KafkaCluster's spec.
fn brokers(spec: &Value) -> Value {
    elements(&spec["pools"]).chain([spec]).filter_map(|pool| pool["replicas"].as_u64()).sum::<u64>().into()
}

#[cfg(test)]
mod tests {
    use kraftd_wire::Endpoint;
    use serde_json::json;

    use super::*;
    use crate::kubernetes::chaos::client::Partition;
    use crate::kubernetes::chaos::objects::WRITER;

    const POD: &str = "pods/demo-broker-0";

    /// The state of a settled cluster of one node, after one change of one object.
    fn after(name: &str, change: impl FnOnce(&mut Value)) -> State {
        let ready = json!({
            "metadata": {"generation": 2},
            "spec": {"replicas": 1, "partitions": 1, "controllers": {"combined": true}},
            "status": {"observedGeneration": 2, "quorum": {"voters": [0]}, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let objects = RESOURCES.iter().chain(&[POD]).fold(Objects::default(), |all, it| all.with(it, ready.clone()));
        let mut changed = ready;
        change(&mut changed);
        let partitions = [(0, Partition { leader: 0, replicas: vec![0], in_sync: 1 })].into();
        state(
            &objects.with(name, changed),
            Some(&Placement { brokers: [(0, Endpoint::new("b", 1))].into(), partitions }),
        )
    }

    fn says(kind: &str, status: &str, reason: &str) -> impl FnOnce(&mut Value) {
        let condition = json!({"type": kind, "status": status, "reason": reason});
        |object| object["status"]["conditions"][0] = condition
    }

    #[test]
    fn ready_is_not_believed_while_anything_differs_from_the_spec() {
        assert_eq!(after(CLUSTER, |_| ()), State::Matches);
        let states = [
            after(CLUSTER, |it| it["metadata"]["generation"] = json!(3)),
            after(CLUSTER, |it| it["spec"]["replicas"] = json!(2)),
            after(CLUSTER, |it| it["spec"]["controllers"]["replicas"] = json!(3)),
            after(CLUSTER, |it| it["spec"]["controllers"]["combined"] = json!(false)),
            after(CLUSTER, |it| it["spec"]["resources"]["limits"]["memory"] = json!("1Gi")),
            after(TOPIC, |it| it["spec"]["partitions"] = json!(2)),
            after(TOPIC, |it| it["spec"]["replicas"] = json!(2)),
            after(POD, says("Ready", "False", "")),
        ];
        assert!(states.iter().all(|state| matches!(state, State::Busy(_))), "{states:?}");
    }

    #[test]
    fn only_a_lasting_reason_is_a_stall() {
        assert!(matches!(after(CLUSTER, says("Stalled", "True", "DataLoss")), State::Stalled(_)));
        assert!(matches!(after(CLUSTER, says("Ready", "False", "Unschedulable")), State::Stalling(_)));
        assert!(matches!(after(CLUSTER, says("Ready", "False", "Rolling")), State::Busy(_)));
        assert!(matches!(after(WRITER, says("Ready", "False", "NameTaken")), State::Stalled(_)));
        assert!(matches!(after(TOPIC, says("Ready", "False", "Retrying")), State::Busy(_)));
    }

    #[test]
    fn a_standstill_fails_and_so_does_endless_motion() {
        let busy = State::Busy("rolling".to_owned());
        assert_eq!(check(&busy, STANDSTILL / 2, STANDSTILL * 2), Ok(()));
        assert!(check(&busy, STANDSTILL, STANDSTILL).is_err());
        assert!(check(&busy, Duration::ZERO, WHOLE_WAIT).is_err());
    }
}
