//! The conditions about the cluster's own health.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kraftd_api::{KafkaClusterStatus, NodeState, NodeStatus};
use kraftd_wire::NodeId;

use super::Verdict;
use crate::model::layout::Layout;
use crate::names::{first_few, numbered};
use crate::note::Note;
use crate::observe::removals::serves_clients;
use crate::observe::{CATCH_UP_TIME, Observed, Partition, Phase};
use crate::plan::MAKE_ROOM;
use crate::plan::safety::majority;
use crate::settings::{DEFAULT_FACTOR, MIN_ISR};

/// Whether the pod is ready and, as far as is known, its broker unfenced. Kubernetes is slower to notice a lost machine.
pub fn serves(node: NodeId, observed: &Observed) -> bool {
    let fenced = observed.metadata.as_ref().is_ok_and(|metadata| !metadata.unfenced.contains(&node));
    observed.is_ready(node) && !(observed.names.is_broker(node) && fenced)
}

/// Why the operator's own view says nothing of the cluster, if the nodes seem well from every other side.
fn cut_off(observed: &Observed) -> Option<Note> {
    let is_silent = |node: &NodeId| observed.is_ready(*node) && !observed.soundings.contains_key(node);
    let (silent, evidence, why): (Vec<_>, _, _) = match (&observed.quorum, &observed.metadata) {
        (Err(why), _) => {
            let voters = || observed.pods.iter().filter(|(_, pod)| pod.voter);
            let ready = voters().filter(|(_, pod)| pod.phase == Phase::Ready).count();
            let mut answers = voters().filter_map(|(voter, _)| observed.soundings.get(voter)).peekable();
            let seems_led = answers.peek().is_none() || answers.any(|answer| answer.knows_leader);
            let silent = voters().map(|(&voter, _)| voter).filter(is_silent);
            let is_plausible = seems_led && ready >= majority(voters().count());
            (silent.filter(|_| is_plausible).collect(), "Kubernetes finds each ready", why)
        }
        (Ok(quorum), Err(why)) => {
            let following = quorum.voters.iter().chain(&quorum.observers).filter(|(_, progress)| progress.caught_up);
            let brokers = following.map(|(&node, _)| node).filter(|&node| observed.names.is_broker(node));
            (brokers.filter(is_silent).collect(), "each is ready and follows the quorum", why)
        }
        (Ok(_), Ok(_)) => return None,
    };
    let message = format!(
        "The operator cannot reach {} although {evidence}, so the fault is likely on the operator's side: \
         its network, DNS or credentials. Clients may be unaffected. It finds that {why}",
        numbered("node", &silent)
    );
    (!silent.is_empty()).then(|| Note::new("OperatorCutOff", message))
}

/// Kafka places replicas on any registered broker, and the topic then needs its minimum ISR to be written.
fn too_few_brokers(layout: &Layout, observed: &Observed) -> Option<String> {
    let metadata = observed.metadata.as_ref().ok()?;
    let setting = |key: &str| layout.config.get(key)?.trim().parse::<usize>().ok();
    let factor = setting(DEFAULT_FACTOR)?;
    let (found, state, needed) = match metadata.registered.len() < factor {
        true => (metadata.registered.len(), "have joined", factor),
        false => (metadata.unfenced.len(), "run", setting(MIN_ISR)?.min(factor)),
    };
    (found < needed).then(|| format!("{found} brokers {state}, and a topic with the default settings needs {needed}"))
}

/// A full broker hands its partitions to replicas that have room. Those that it still leads take no writes.
fn led_from_full_disks(observed: &Observed) -> Option<String> {
    let full = BTreeSet::from_iter(observed.full_brokers());
    let refusing = || observed.partitions().filter(|it| it.leader.is_some_and(|leader| full.contains(&leader)));
    let leaders: BTreeSet<_> = refusing().filter_map(|partition| partition.leader).collect();
    (!leaders.is_empty()).then(|| {
        format!(
            "Full disks on {} refuse writes to {}. {MAKE_ROOM}",
            numbered("broker", &leaders),
            first_few(refusing().map(|partition| &partition.name))
        )
    })
}

pub fn available(layout: Option<&Layout>, observed: &Observed, stopped: bool) -> Verdict {
    let no = |reason, message: String| (Some(false), Note::new(reason, message));
    let those = |is: fn(&Partition) -> bool| first_few(observed.partitions().filter(|it| is(it)).map(|it| &it.name));
    match (&observed.quorum, &observed.metadata) {
        _ if stopped => no("Stopped", "stopped is true".to_owned()),
        _ if let Some(note) = cut_off(observed) => (None, note),
        (Err(why), _) => no("NoQuorum", why.clone()),
        (_, Err(why)) => no("NoBrokers", why.clone()),
        _ if observed.pods.values().any(|pod| pod.is_closed) && !serves_clients(&observed.names, &observed.pods) => no(
            "ClosedToClients",
            "The brokers have no listeners for clients until deleted users are removed".to_owned(),
        ),
        _ if observed.partitions().any(Partition::is_offline) => {
            no("PartitionsOffline", format!("No leader: {}", those(Partition::is_offline)))
        }
        _ if let Some(why) = led_from_full_disks(observed) => no("DiskFull", why),
        _ if observed.partitions().any(Partition::is_under_min_isr) => no(
            "PartitionsUnderMinIsr",
            format!("Writes at acks=all are refused: {}", those(Partition::is_under_min_isr)),
        ),
        _ if let Some(why) = layout.and_then(|layout| too_few_brokers(layout, observed)) => no("TooFewBrokers", why),
        _ => (Some(true), Note::new("Available", "Every partition can be read and written")),
    }
}

pub fn quorum(observed: &Observed) -> Verdict {
    let quorum = match &observed.quorum {
        Ok(quorum) => quorum,
        Err(_) if let Some(note) = cut_off(observed) => return (None, note),
        Err(why) => return (Some(false), Note::new("NoLeader", why)),
    };
    let behind = quorum.voters.iter().filter(|(_, progress)| !progress.caught_up);
    match Vec::from_iter(behind.map(|(voter, _)| voter)) {
        behind if behind.is_empty() => (Some(true), Note::new("CaughtUp", "Every voter is caught up")),
        behind => (Some(false), Note::new("VoterBehind", format!("Behind the leader: {}", numbered("voter", behind)))),
    }
}

/// The three conditions that count partitions.
pub fn partitions(
    observed: &Observed,
    nodes: &[NodeStatus],
    before: &KafkaClusterStatus,
    now: Timestamp,
) -> [(&'static str, Verdict); 3] {
    let judge = |kind: &'static str, adjective: &str, is: fn(&Partition) -> bool| {
        if let Err(why) = &observed.metadata {
            return (kind, (None, Note::new("ClusterUnreachable", why)));
        }
        let affected: Vec<_> = observed.partitions().filter(|partition| is(partition)).collect();
        if affected.is_empty() {
            return (kind, (Some(false), Note::new("None", "")));
        }
        let at_fault = |partition: &&Partition| match partition.leader {
            Some(_) => partition.out_of_sync().collect(),
            None => partition.replicas.clone(),
        };
        let brokers: BTreeSet<_> = affected.iter().flat_map(at_fault).collect();
        let since = before.condition(kind).filter(|it| it.status == "True").map(|it| it.last_transition_time.0);
        let lasting = since.is_some_and(|since| now.duration_since(since) > CATCH_UP_TIME);
        let message = format!(
            "{} {adjective}; at fault: {}; partitions: {}",
            affected.len(),
            numbered("broker", &brokers),
            first_few(affected.iter().map(|partition| &partition.name))
        );
        (kind, (Some(true), Note::new(cause(&brokers, observed, nodes, lasting), message)))
    };
    [
        judge("UnderReplicatedPartitions", "under-replicated", Partition::is_under_replicated),
        judge("UnderMinIsrPartitions", "under min ISR", Partition::is_under_min_isr),
        judge("OfflinePartitions", "offline", Partition::is_offline),
    ]
}

/// The gravest cause among the brokers at fault.
fn cause(brokers: &BTreeSet<NodeId>, observed: &Observed, nodes: &[NodeStatus], lasting: bool) -> &'static str {
    let restarting =
        |broker: &NodeId| nodes.iter().any(|node| node.id == broker.0 && node.state == NodeState::Restarting);
    let long_ready = |broker: &NodeId| observed.pods.get(broker).is_some_and(|pod| pod.long_ready);
    if brokers.iter().any(|broker| !restarting(broker) && !serves(*broker, observed)) {
        "BrokerDown"
    } else if brokers.iter().any(|broker| !restarting(broker) && observed.has_offline_directory(*broker)) {
        "VolumeOffline"
    } else if lasting && brokers.iter().any(long_ready) {
        "FollowerStuck"
    } else if brokers.iter().all(restarting) {
        "PlannedRestart"
    } else {
        "FollowerLagging"
    }
}
