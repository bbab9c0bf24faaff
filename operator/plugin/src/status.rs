//! `kubectl kraftd status`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use k8s_openapi::api::core::v1::Pod;
use kraftd_api::{KafkaClusterStatus, PartitionCounts, VolumeState};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::pod;

/// The conditions that are good news when they are true.
const GOOD: [&str; 5] = ["Ready", "Available", "QuorumHealthy", "TieringHealthy", "BackupCurrent"];

#[derive(Args)]
pub struct Flags {
    /// The KafkaCluster
    pub name: Option<String>,
    /// How it is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Table,
    Json,
}

impl Flags {
    pub fn run(&self, cluster: &Cluster) -> Result<ExitCode> {
        let pods = cluster.pods()?;
        let staleness = cluster.staleness();
        let report = match self.output {
            Output::Table => screen(cluster, &pods, staleness),
            Output::Json => {
                let pods = Value::from_iter(pods.iter().map(|pod| (pod::name(pod), pod::state(pod))));
                let status = &cluster.written_status;
                format!("{:#}", json!({"name": cluster.name(), "status": status, "pods": pods, "stale": staleness}))
            }
        };
        writeln!(std::io::stdout(), "{report}")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// What a person must act on that only Kubernetes knows.
pub fn troubles(cluster: &Cluster, pods: &[Pod]) -> Vec<String> {
    let strays = crate::strays::warning(&cluster.status);
    let pressure =
        cluster.holds("DiskPressure").then(|| format!("Volumes lack room. {}.", cluster.describe("DiskPressure")));
    cluster
        .staleness()
        .map(str::to_owned)
        .into_iter()
        .chain(cause(cluster, pods))
        .chain(strays)
        .chain(pressure)
        .chain(["TieringHealthy", "BackupCurrent"].into_iter().filter_map(|kind| failing(cluster, kind)))
        .chain(crate::resources::troubles(cluster))
        .collect()
}

fn failing(cluster: &Cluster, kind: &str) -> Option<String> {
    let condition = cluster.status.condition(kind).filter(|it| it.status == "False" && !cluster.holds("Stalled"))?;
    Some(format!("{} is False. {}.", condition.type_, cluster.describe(kind)))
}

/// The operator's own account, which has the cause, and then the unwell pods that it does not name.
fn cause(cluster: &Cluster, pods: &[Pod]) -> Vec<String> {
    let unwell = Vec::from_iter(pods.iter().filter(|pod| pod::state(pod) != "Running"));
    let account = if cluster.holds("Stalled") {
        Some(format!("The operator needs a person. {}", cluster.describe("Stalled")))
    } else {
        let lacks_routes = cluster.status.routes.as_ref().is_some_and(|routes| routes.accepted < routes.total);
        let waits = cluster.holds("Reconciling") && (lacks_routes || !unwell.is_empty());
        waits.then(|| format!("The operator is at work. {}", cluster.describe("Reconciling")))
    };
    let words = Vec::from_iter(account.iter().flat_map(|it| it.split([' ', ',', '.', ':'])));
    let others = unwell.iter().map(|pod| (pod::name(pod), pod::state(pod)));
    let others = others.filter(|(name, _)| !words.contains(name));
    let describe = format!("kubectl -n {} describe pod", cluster.namespace());
    let others = others.map(|(name, state)| format!("The pod {name} is {state}. See `{describe} {name}`."));
    account.clone().into_iter().chain(others).collect()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn screen(cluster: &Cluster, pods: &[Pod], staleness: Option<&str>) -> String {
    let status = &cluster.status;
    let name = format!("{}/{}", cluster.namespace(), cluster.name());
    let id = or_dash(status.cluster_id.as_ref());
    let yes = |kind| format!("{}{kind}", if cluster.holds(kind) { "" } else { "NOT " });
    let mut lines = Vec::from_iter(staleness.map(|why| ("WARNING", why.to_owned())));
    lines.extend([
        ("Cluster", format!("{name} ({id}): {}, {}", yes("Available"), yes("Ready"))),
        ("Brokers", brokers(cluster)),
        ("Quorum", quorum(status)),
        ("Partitions", partitions(status)),
    ]);
    lines.extend(status.listeners.iter().map(|it| ("Listener", format!("{} at {}", it.name, it.bootstrap_servers))));
    lines.extend(status.routes.iter().map(|it| ("Routes", format!("{} of {} accepted", it.accepted, it.total))));
    lines.extend(volumes(status).map(|volume| ("Volume", volume)));
    lines.extend(stores(status));
    let mut busy = ["Stalled", "Reconciling"].into_iter().filter(|kind| cluster.holds(kind)).peekable();
    if busy.peek().is_none() {
        lines.push(("Operator", "waits for nothing".to_owned()));
    }
    lines.extend(busy.map(|kind| ("Operator", format!("{kind}. {}", cluster.describe(kind)))));
    for condition in &status.conditions {
        let kind = condition.type_.as_str();
        let usual = if GOOD.contains(&kind) { "True" } else { "False" };
        if condition.status != usual && !["Ready", "Stalled", "Reconciling"].contains(&kind) {
            lines.push(("Condition", format!("{kind} is {}. {}", condition.status, cluster.describe(kind))));
        }
    }
    let balanced = status.condition("Rebalancing").filter(|it| it.status == "False" && !it.message.is_empty());
    lines.extend(balanced.map(|it| ("Traffic", it.message.clone())));
    lines.extend(status.warnings.iter().map(|warning| ("Warning", warning.clone())));
    let lines = Vec::from_iter(lines.iter().map(|(label, text)| format!("{label:12}{text}")));
    format!("{}\n\n{}", lines.join("\n"), nodes(status, pods))
}

fn brokers(cluster: &Cluster) -> String {
    let Cluster { spec, status, .. } = cluster;
    let top_level = format!("{} of {} serve", or_dash(status.ready_replicas), spec.replicas);
    let pools = status.pools.iter().map(|pool| {
        let wanted = spec.pools.iter().find(|it| it.name == pool.name).map_or(0, |it| it.replicas);
        format!("{} of {wanted} in the pool {}", pool.ready_replicas, pool.name)
    });
    let is_unused = spec.replicas == 0 && status.replicas == Some(0) && !status.pools.is_empty();
    Vec::from_iter([top_level].into_iter().filter(|_| !is_unused).chain(pools)).join(", and ")
}

/// What is wrong with one is among the conditions.
fn stores(status: &KafkaClusterStatus) -> impl Iterator<Item = (&'static str, String)> {
    let healthy = status.condition("TieringHealthy").filter(|it| it.status == "True");
    let tiering = healthy.map(|it| ("Tiering", it.message.clone()));
    let backup =
        status.backup.as_ref().map(|it| ("Backup", format!("{} restores {} to {}", it.url, it.earliest, it.latest)));
    let restore = status.restore.as_ref().map(|it| ("Origin", format!("{} as of {}", it.url, it.time)));
    [tiering, backup, restore].into_iter().flatten()
}

/// A line for each volume that is not simply in use.
fn volumes(status: &KafkaClusterStatus) -> impl Iterator<Item = String> {
    let unusual = status.nodes.iter().flat_map(|node| &node.volumes).filter(|it| it.state != VolumeState::InUse);
    unusual.map(|volume| format!("{} is {:?}", volume.claim, volume.state))
}

fn quorum(status: &KafkaClusterStatus) -> String {
    let Some(quorum) = &status.quorum else { return "no leader".to_owned() };
    let voters = Vec::from_iter(quorum.voters.iter().map(i32::to_string));
    format!("{} leads the voters {}", quorum.leader_id, voters.join(","))
}

fn partitions(status: &KafkaClusterStatus) -> String {
    let Some(PartitionCounts { total, under_replicated, under_min_isr, offline }) = &status.partitions else {
        return "unknown".to_owned();
    };
    format!("{total}: {under_replicated} under-replicated, {under_min_isr} under min ISR, {offline} offline")
}

fn nodes(status: &KafkaClusterStatus, pods: &[Pod]) -> String {
    let mut rows = vec![["NODE", "ROLES", "STATE", "POD", "POD-STATE", "RESTARTS", "RACK", "HOST"].map(str::to_owned)];
    for node in &status.nodes {
        let pod = pods.iter().find(|pod| pod::name(pod) == node.pod);
        let leads = status.quorum.as_ref().is_some_and(|quorum| quorum.leader_id == node.id);
        rows.push([
            node.id.to_string(),
            node.roles.join(",") + if leads { " (leader)" } else { "" },
            format!("{:?}", node.state),
            node.pod.clone(),
            pod.map_or("Missing", pod::state).to_owned(),
            pod.map_or(0, pod::restarts).to_string(),
            or_dash(node.rack.as_ref()),
            or_dash(pod.and_then(pod::host)),
        ]);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0) + 2;
    let line = |row: &[String; 8]| String::from_iter((0..8).map(|at| format!("{:1$}", row[at], width(at))));
    Vec::from_iter(rows.iter().map(|row| line(row).trim_end().to_owned())).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubectl::Kubectl;

    fn with_status(kubectl: &Kubectl, status: Value) -> Result<Cluster<'_>> {
        let spec = json!({"replicas": 2, "engine": "Unheard"});
        let listed = json!({"metadata": {"namespace": "n", "name": "demo"}, "spec": spec, "status": status});
        Cluster::read(kubectl, serde_json::from_value(listed).unwrap())
    }

    fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
        let since = "1970-01-01T00:00:00Z";
        json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
    }

    fn running(name: &str, containers: Value) -> Pod {
        let status = json!({"phase": "Running", "containerStatuses": containers});
        serde_json::from_value(json!({"metadata": {"name": name}, "status": status})).unwrap()
    }

    #[test]
    fn a_status_may_be_missing_or_have_new_fields_and_one_that_cannot_be_read_names_the_way_out() {
        let kubectl = &Kubectl::default();
        assert!(!with_status(kubectl, Value::Null).unwrap().holds("Ready"));
        assert_eq!(with_status(kubectl, json!({"newer": 1})).unwrap().written_status["newer"], 1);
        let unheard = json!({"nodes": [{"id": 0, "roles": [], "pod": "p0", "state": "Unheard"}]});
        assert!(with_status(kubectl, unheard).err().unwrap().to_string().contains("Install the plugin"));
    }

    #[test]
    fn the_doctor_names_a_pods_cause_once() {
        let status = json!({"conditions": [condition("Stalled", "True", "OutOfMemory", "p1 was killed")]});
        let pods = ["p1", "p10"].map(|name| running(name, json!([])));
        assert_eq!(
            cause(&with_status(&Kubectl::default(), status).unwrap(), &pods),
            [
                "The operator needs a person. OutOfMemory: p1 was killed",
                "The pod p10 is NotReady. See `kubectl -n n describe pod p10`."
            ]
        );
    }

    #[test]
    fn routes_that_wait_for_their_gateway_show_although_every_pod_is_well() {
        let waiting = condition("Reconciling", "True", "WaitingForGateway", "m");
        let kubectl = Kubectl::default();
        let cluster =
            with_status(&kubectl, json!({"routes": {"total": 3, "accepted": 1}, "conditions": [waiting]})).unwrap();
        assert_eq!(cause(&cluster, &[]), ["The operator is at work. WaitingForGateway: m"]);
        assert!(screen(&cluster, &[], None).contains("Routes      1 of 3 accepted"));
    }

    #[test]
    fn pools_are_counted_apart_and_a_volume_that_is_not_in_use_shows() {
        let volumes = [("data", "InUse"), ("more", "Offline")]
            .map(|(it, state)| json!({"name": it, "claim": it, "state": state}));
        let status = json!({
            "readyReplicas": 2,
            "pools": [{"name": "old", "replicas": 1, "readyReplicas": 1}],
            "nodes": [{"id": 0, "roles": ["broker"], "state": "CatchingUp", "pod": "p0", "volumes": volumes}],
        });
        let screen = screen(&with_status(&Kubectl::default(), status).unwrap(), &[], None);
        assert!(screen.contains("Brokers     2 of 2 serve, and 1 of 0 in the pool old\n"), "{screen}");
        assert!(screen.contains("Volume      more is Offline\n") && !screen.contains("data is"), "{screen}");
    }

    #[test]
    fn a_cluster_in_trouble_shows_why_and_what_the_operator_waits_for() {
        let status = json!({
            "clusterId": "ID",
            "readyReplicas": 0,
            "nodes": [
                {"id": 0, "roles": ["broker"], "state": "Down", "pod": "p0"},
                {"id": 1, "roles": ["broker"], "state": "Down", "pod": "p1"},
            ],
            "conditions": [
                condition("Available", "False", "NoQuorum", "m"),
                condition("Stalled", "True", "PodFailing", "m"),
                condition("Rebalancing", "False", "TrafficUneven", "t-0 is hot"),
            ],
        });
        let pod = running("p0", json!([{"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]));
        let expected = "\
Cluster     n/demo (ID): NOT Available, NOT Ready
Brokers     0 of 2 serve
Quorum      no leader
Partitions  unknown
Operator    Stalled. PodFailing: m
Condition   Available is False. NoQuorum: m
Traffic     t-0 is hot

NODE  ROLES   STATE  POD  POD-STATE         RESTARTS  RACK  HOST
0     broker  Down   p0   CrashLoopBackOff  4         -     -
1     broker  Down   p1   Missing           0         -     -";
        assert_eq!(screen(&with_status(&Kubectl::default(), status).unwrap(), &[pod], None), expected);
    }
}
