//! Turns one look at a cluster, and the plan made from it, into its status. Pure.
//!
//! Nothing here but a backup's times moves by itself, so the status of an idle cluster without one is never rewritten.

mod backup;
mod health;
mod pressure;
mod tiering;

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{
    Effective, KafkaCluster, KafkaClusterStatus, ListenerStatus, NodeState, NodeStatus, PartitionCounts, PoolStatus,
    QuorumStatus, RestoreStatus, RouteCounts, TOP_LEVEL_POOL, VolumeState, VolumeStatus,
};
use kraftd_wire::NodeId;

use crate::model::last_good;
use crate::model::layout::Layout;
use crate::names::{Names, label};
use crate::note::Note;
use crate::observe::routes::Obstacle;
use crate::observe::{Observed, Partition, Phase};
use crate::plan::{Action, Plan, REBALANCING, ROLLING, Request, Step, safety};
use crate::settings;
use crate::volume::{Order, State};

/// So many causes are spelled out in `Stalled`, and the rest counted.
const STALLS_SHOWN: usize = 3;

/// A condition's status, where `None` is Unknown, and its reason.
type Verdict = (Option<bool>, Note);

pub fn status(cluster: &KafkaCluster, observed: &Observed, plan: &Plan, now: Timestamp) -> KafkaClusterStatus {
    let names = Names::of(cluster);
    let before = cluster.status.clone().unwrap_or_default();
    let layout = plan.layout.as_ref();
    let brokers = || layout.into_iter().flat_map(Layout::brokers);
    let top_level = || layout.into_iter().flat_map(|layout| layout.brokers_of(TOP_LEVEL_POOL));
    let formed = layout.filter(|_| observed.volumes.values().any(|volume| volume.is_formed()));
    let partitions = |is: fn(&Partition) -> bool| count(observed.partitions().filter(|partition| is(partition)));
    let mut status = KafkaClusterStatus {
        observed_generation: cluster.metadata.generation.unwrap_or_default(),
        cluster_id: formed.map(|layout| layout.founding.cluster_id.clone()).or(before.cluster_id.clone()),
        listeners: layout.map(|layout| listeners(layout, observed, &before)).unwrap_or_default(),
        routes: layout.map_or(before.routes.clone(), |layout| routes(layout, observed)),
        brokers: Some(count(brokers())),
        ready_brokers: Some(serving(brokers(), observed)),
        pools: layout.map_or(before.pools.clone(), |layout| pools(cluster, layout, observed)),
        replicas: Some(count(top_level())),
        ready_replicas: Some(serving(top_level(), observed)),
        selector: Some(names.selector().with(label::POOL, TOP_LEVEL_POOL).query()),
        quorum: observed.quorum.as_ref().ok().map(|quorum| QuorumStatus {
            leader_id: quorum.leader.0,
            voters: quorum.voters.keys().map(|voter| voter.0).collect(),
        }),
        partitions: observed.metadata.is_ok().then(|| PartitionCounts {
            total: partitions(|_| true),
            under_replicated: partitions(Partition::is_under_replicated),
            under_min_isr: partitions(Partition::is_under_min_isr),
            offline: partitions(Partition::is_offline),
        }),
        nodes: layout.map(|layout| nodes(layout, observed, plan, &before)).unwrap_or_default(),
        effective: layout.map(|layout| effective(layout, observed, &before)).or(before.effective.clone()),
        certificate_authorities: before.certificate_authorities.clone(),
        backup: backup::times(cluster, layout, observed, &before),
        restore: layout.map_or(before.restore.clone(), restore),
        warnings: plan.warnings.clone(),
        conditions: Vec::new(),
    };

    let available = health::available(layout, observed, cluster.spec.stopped);
    let mut verdicts = progress(plan, &status, &available).to_vec();
    verdicts.extend([("Available", available), ("QuorumHealthy", health::quorum(observed))]);
    verdicts.extend(health::partitions(observed, &status.nodes, &before, now));
    verdicts.push((pressure::DISK_PRESSURE, pressure::verdict(layout, observed, &before)));
    verdicts.extend(tiering::verdict(cluster, layout, observed).map(|it| (tiering::TIERING_HEALTHY, it)));
    verdicts.extend(backup::verdict(cluster, layout, observed).map(|it| (backup::BACKUP_CURRENT, it)));
    status.conditions = verdicts.into_iter().map(|(kind, it)| condition(kind, it, cluster, &before, now)).collect();
    status
}

fn restore(layout: &Layout) -> Option<RestoreStatus> {
    let restore = layout.founding.restore.as_ref()?;
    Some(RestoreStatus { url: restore.store.url.clone(), time: restore.cut.as_ref()?.time.clone() })
}

fn count(items: impl Iterator) -> i32 {
    items.count().try_into().unwrap_or(i32::MAX)
}

fn serving(brokers: impl Iterator<Item = NodeId>, observed: &Observed) -> i32 {
    count(brokers.filter(|&broker| health::serves(broker, observed)))
}

fn pools(cluster: &KafkaCluster, layout: &Layout, observed: &Observed) -> Vec<PoolStatus> {
    let stated = cluster.spec.pools.iter().map(|pool| pool.name.as_str());
    let mut names = BTreeSet::from_iter(layout.brokers().map(|broker| layout.names.pool(broker)).chain(stated));
    names.remove(TOP_LEVEL_POOL);
    let describe = |name: &str| PoolStatus {
        name: name.to_owned(),
        replicas: count(layout.brokers_of(name)),
        ready_replicas: serving(layout.brokers_of(name), observed),
        config: layout.pool_configs.get(name).cloned(),
    };
    names.into_iter().map(describe).collect()
}

/// Those of a broker that has several, or is to.
fn volumes(node: NodeId, layout: &Layout, observed: &Observed) -> Vec<VolumeStatus> {
    let mut member = layout.names.node(node).into_owned();
    let stated = layout.stated_volumes(node).iter().filter(|_| !layout.is_leaving(node));
    stated.for_each(|volume| member.add_volume(&volume.name));
    let describe = |name: &str| {
        let mount = layout.names.mount(node, name);
        let directory = mount.directory();
        let is_named = observed.pods.get(&node).is_some_and(|pod| pod.log_dirs.contains(&directory));
        let state = match observed.volume(node, name).and_then(|volume| volume.state()) {
            _ if is_named && observed.is_offline(node, &directory) => VolumeState::Offline,
            Some(State::Empty { .. }) => VolumeState::Offline,
            _ if !layout.wants_volume(node, name) => VolumeState::Leaving,
            Some(State::Formed { .. }) => VolumeState::InUse,
            _ => VolumeState::Pending,
        };
        VolumeStatus { name: name.to_owned(), claim: mount.claim, state }
    };
    member.volumes().filter(|_| !member.further.is_empty()).map(|(name, _)| describe(name)).collect()
}

fn listeners(layout: &Layout, observed: &Observed, before: &KafkaClusterStatus) -> Vec<ListenerStatus> {
    let describe = |listener: &kraftd_api::Listener| {
        Some(ListenerStatus {
            name: listener.name.clone(),
            bootstrap_servers: layout.bootstrap_servers(listener, observed)?,
        })
    };
    let routes = layout.routes(observed);
    // An address that has been given out stays, since users' Secrets would lose it too.
    let is_given = |listener: &ListenerStatus| {
        before.listeners.contains(listener)
            || routes.iter().all(|it| it.listener.name != listener.name || it.is_accepted())
    };
    layout.spec.listeners.iter().filter_map(describe).filter(is_given).collect()
}

/// They stay for as long as a removed listener may have left a route, since only then are routes looked for.
fn routes(layout: &Layout, observed: &Observed) -> Option<RouteCounts> {
    let wanted = layout.routes(observed);
    let may_remain = match observed.routes.obstacle {
        None => observed.routes.own.values().any(|route| route.is_owned),
        Some(Obstacle::NotInstalled) => false,
        Some(Obstacle::Forbidden(_) | Obstacle::Passing(_)) => observed.routes.are_announced,
    };
    let accepted = count(wanted.iter().filter(|route| route.is_accepted()));
    (!wanted.is_empty() || may_remain).then(|| RouteCounts { total: count(wanted.iter()), accepted })
}

fn effective(layout: &Layout, observed: &Observed, before: &KafkaClusterStatus) -> Effective {
    let version = observed.metadata.as_ref().ok().map(|metadata| settings::name_of(metadata.version));
    let voters = || layout.ledger.voters.iter().map(|seat| NodeId(seat.node_id));
    let is_up_to_date = |&node: &NodeId| {
        let is_held = layout.wishes(node).is_some_and(|wishes| wishes.hold);
        observed.pods.get(&node).is_some_and(|pod| is_held || pod.revision.changes(layout, node).is_empty())
    };
    Effective {
        controllers: count(voters()),
        combined: voters().all(|voter| layout.names.is_broker(voter)),
        metadata_version: version.or_else(|| before.effective.as_ref()?.metadata_version.clone()),
        features: match &observed.metadata {
            Ok(metadata) => metadata.features.iter().map(|(name, &level)| (name.clone(), level.into())).collect(),
            Err(_) => before.effective.as_ref().map(|it| it.features.clone()).unwrap_or_default(),
        },
        image: layout.image().to_owned(),
        apache_kafka_image: layout.apache_kafka_image().to_owned(),
        config: layout.config.clone(),
        pods: match observed.refusal.is_none() && layout.nodes.iter().all(is_up_to_date) {
            true => Some(last_good::parts_of(&layout.spec)),
            false => before.effective.as_ref().and_then(|it| last_good::refreshed(it.pods.as_ref()?, &layout.spec)),
        },
    }
}

fn nodes(layout: &Layout, observed: &Observed, plan: &Plan, before: &KafkaClusterStatus) -> Vec<NodeStatus> {
    let describe = |&node: &NodeId| {
        let was = before.nodes.iter().find(|it| it.id == node.0).map(|it| it.state);
        NodeStatus {
            id: node.0,
            roles: layout.roles(node).iter().map(|&role| role.to_owned()).collect(),
            pod: layout.names.pod(node),
            pool: Some(layout.names.pool(node).to_owned()),
            host: Some(layout.names.node(node).host.clone()),
            volumes: volumes(node, layout, observed),
            rack: match observed.pods.get(&node).and_then(|pod| pod.order.as_ref()) {
                Some(Order::Serve { rack, .. }) => rack.clone(),
                _ => None,
            },
            engine: observed.pods.get(&node).map(|pod| pod.engine),
            version: observed.pods.get(&node).and_then(|pod| pod.version.clone()),
            state: match node_state(node, was, observed, plan) {
                _ if layout.spec.stopped => NodeState::Stopped,
                _ if layout.ledger.retiring.contains(&node) => NodeState::Leaving,
                NodeState::Ready if layout.ledger.draining.contains(&node) && layout.is_leaving(node) => {
                    NodeState::Leaving
                }
                state => state,
            },
        }
    };
    layout.nodes.iter().map(describe).collect()
}

fn node_state(node: NodeId, was: Option<NodeState>, observed: &Observed, plan: &Plan) -> NodeState {
    let phase = observed.pods.get(&node).map(|pod| &pod.phase);
    let stopped_now =
        plan.steps.iter().any(|it| it.node == node && matches!(it.action, Action::EvictPod | Action::DeletePod));
    let elected_now = |it: &Step| it.node == node && matches!(it.action, Action::Ask(Request::ElectPreferred(_)));
    match (phase, safety::in_sync(node, observed)) {
        (Some(Phase::Ready), _) if stopped_now => NodeState::Restarting,
        (_, Ok(())) if was == Some(NodeState::Restarting) && plan.steps.iter().any(elected_now) => {
            NodeState::Restarting
        }
        (_, Ok(())) => NodeState::Ready,
        (Some(Phase::Failing(_) | Phase::Terminating { overdue: true }), _) => NodeState::Down,
        (Some(Phase::Unscheduled(_)), _) => NodeState::Pending,
        // A planned restart lasts until the node is back in every ISR, and leads again.
        _ if was == Some(NodeState::Restarting) && goes_as_planned(node, observed, plan) => NodeState::Restarting,
        _ if health::serves(node, observed) => NodeState::CatchingUp,
        _ if was.is_some_and(|was| !matches!(was, NodeState::Pending | NodeState::Starting | NodeState::Stopped)) => {
            NodeState::Down
        }
        (None, _) => NodeState::Pending,
        (Some(_), _) => NodeState::Starting,
    }
}

fn goes_as_planned(node: NodeId, observed: &Observed, plan: &Plan) -> bool {
    match observed.pods.get(&node) {
        Some(pod) => !(pod.is_late || pod.long_ready || pod.machine_down || pod.out_of_memory.is_some()),
        None => plan.stalls.is_empty() || plan.steps.iter().any(|step| step.node == node),
    }
}

/// The conditions about the operator's own work.
fn progress(plan: &Plan, status: &KafkaClusterStatus, available: &Verdict) -> [(&'static str, Verdict); 4] {
    let with_state = |state| status.nodes.iter().find(|node| node.state == state);
    let restarting = with_state(NodeState::Restarting);
    let restarting = restarting.map(|node| Note::new(ROLLING, format!("Waiting for {} to be back in sync", node.pod)));
    let (chores, steps): (Vec<_>, Vec<_>) = plan.steps.iter().partition(|step| step.action.is_bookkeeping());
    let notes = steps.iter().map(|step| &step.why).chain(&plan.waits).chain(&restarting);
    let mut work = notes.chain(chores.iter().map(|step| &step.why)).find(|note| note.reason != REBALANCING).cloned();
    // A request that failed says more than the progress does.
    let rebalancing = plan.waits.iter().find(|note| note.reason == REBALANCING).or(plan.rebalancing.as_ref()).cloned();
    // One word for a whole roll, and for a fault, reads better in a watch than each of their steps.
    if let Some(work) = &mut work {
        if restarting.is_some() {
            work.reason = ROLLING;
        } else if with_state(NodeState::Down).is_some() && work.reason == "Starting" {
            work.reason = "NodeDown";
        }
    }
    let stall = plan.stalls.first().map(|first| {
        let mut messages: Vec<_> = plan.stalls.iter().take(STALLS_SHOWN).map(|stall| stall.message.clone()).collect();
        let more = plan.stalls.len() - messages.len();
        messages.extend((more > 0).then(|| format!("And {more} more")));
        Note::new(first.reason, messages.join(". "))
    });
    let unavailable = (available.0 != Some(true)).then(|| available.1.clone());
    let down = with_state(NodeState::Down).map(|node| Note::new("NodeDown", format!("{} is down", node.pod)));

    let flag = |note: Option<Note>, otherwise| (Some(note.is_some()), note.unwrap_or(Note::new(otherwise, "")));
    let ready = match stall.clone().or(work.clone()).or(unavailable).or(down) {
        Some(note) => (Some(false), note),
        None => (Some(true), Note::new("Ready", "The nodes match the spec")),
    };
    // Tools that follow kstatus look at whichever of the two is true, so both must never be.
    let work = work.filter(|_| stall.is_none());
    let idle = Note::new("Idle", "");
    [
        ("Ready", ready),
        ("Reconciling", flag(work, "Idle")),
        ("Stalled", flag(stall, "NotStalled")),
        ("Rebalancing", (Some(rebalancing.is_some()), rebalancing.or(plan.balanced.clone()).unwrap_or(idle))),
    ]
}

fn condition(
    kind: &str,
    verdict: Verdict,
    cluster: &KafkaCluster,
    before: &KafkaClusterStatus,
    now: Timestamp,
) -> Condition {
    let status = match verdict.0 {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let unchanged = before.condition(kind).filter(|before| before.status == status);
    Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: verdict.1.reason.to_owned(),
        message: verdict.1.message,
        observed_generation: cluster.metadata.generation,
        last_transition_time: unchanged.map_or(Time(now), |before| before.last_transition_time.clone()),
    }
}
