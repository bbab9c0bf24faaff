//! A model of Kubernetes and of the agents in the pods, in which all that can come right does so at once.
//!
//! Its state is the observation itself, so whatever no step touches stays as it was seen.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use kraftd_api::ListenerType;
use kraftd_config::Properties;
use kraftd_wire::NodeId;

use super::admission::Class;
use super::kafka::Kafka;
use crate::model::layout::Layout;
use crate::model::objects;
use crate::model::routes::Standing;
use crate::observe::kubernetes::{digest_pod, properties};
use crate::observe::routes::{Answer, Route};
use crate::observe::{Exposure, Observed, Phase, Pod, Volume};
use crate::plan::{Action, Step, safety};
use crate::quantity::bytes;
use crate::volume::{DATA, Finding, Further, Holding, Logs, Member, Order, Reach, Record, Stamp, State};

/// Stands for a machine, an address or a rack that Kubernetes has yet to choose.
const UNKNOWN: &str = "unknown";
const FIRST_NODE_PORT: u16 = 30000;

pub struct Kubernetes {
    /// The nodes whose present pods get no further by themselves.
    pub sick: BTreeSet<NodeId>,
    /// What each node last started with.
    pub properties: BTreeMap<NodeId, Properties>,
    /// A node's next pod is taken to land where its last one did.
    addresses: BTreeMap<NodeId, String>,
    formatted: u64,
}

fn is_sick(node: NodeId, pod: &Pod, observed: &Observed) -> bool {
    match pod.phase {
        Phase::Failing(_) | Phase::Unscheduled(_) | Phase::Terminating { overdue: true } => true,
        Phase::Ready => {
            let lags = observed.metadata.is_ok() && safety::in_sync(node, observed).is_err();
            pod.has_unwell_sidecar() || pod.long_ready && lags
        }
        _ => pod.is_late || pod.machine_down,
    }
}

/// A restored claim whose disk no pod has reported on.
pub fn unread_claim(observed: &Observed) -> Option<String> {
    let is_unread = |(node, volume): &(&NodeId, &Volume)| {
        let is_awaited = observed.pods.get(node).is_some_and(|pod| pod.finding.is_none());
        volume.record.is_none() && is_awaited
    };
    observed.volumes.iter().find(is_unread).map(|(&node, _)| observed.names.claim(node))
}

fn claim<'a>(observed: &'a mut Observed, step: &Step) -> Option<&'a mut Volume> {
    match step.volume.as_str() {
        DATA => observed.volumes.get_mut(&step.node),
        name => observed.further.get_mut(&step.node)?.get_mut(name),
    }
}

impl Kubernetes {
    pub fn new(observed: &Observed, properties: BTreeMap<NodeId, Properties>) -> Self {
        let pods = || observed.pods.iter();
        Self {
            sick: pods().filter(|&(&node, pod)| is_sick(node, pod, observed)).map(|(&node, _)| node).collect(),
            properties,
            addresses: pods().filter_map(|(&node, pod)| Some((node, pod.host_address.clone()?))).collect(),
            formatted: 0,
        }
    }

    pub fn has_sick(&self) -> bool {
        !self.sick.is_empty()
    }

    pub fn cure(&mut self, observed: &mut Observed) {
        for node in std::mem::take(&mut self.sick) {
            let Some(pod) = observed.pods.get_mut(&node) else { continue };
            pod.phase = match pod.phase.clone() {
                Phase::Failing(_) => Phase::Starting,
                Phase::Terminating { .. } => Phase::Terminating { overdue: false },
                phase => phase,
            };
            pod.is_late = false;
            pod.machine_down = false;
            pod.out_of_memory = None;
            pod.sidecar = None;
        }
    }

    /// Ends the waits that only time ends.
    pub fn let_time_pass(&self, observed: &mut Observed) {
        observed.volumes.values_mut().for_each(|volume| volume.is_new = false);
        for (_, pod) in observed.pods.iter_mut().filter(|(node, _)| !self.sick.contains(node)) {
            pod.is_new = false;
            pod.is_late |= matches!(pod.phase, Phase::Unscheduled(_));
        }
    }

    /// `class` is that of a claim which the step creates.
    pub fn take(&mut self, step: &Step, class: Option<Class>, layout: Option<&Layout>, observed: &mut Observed) {
        let node = step.node;
        match (&step.action, layout) {
            (Action::CreateVolume(state), Some(layout)) => create_claim(step, state, class, layout, observed),
            (Action::CreatePod(order), Some(layout)) => {
                let object = objects::pod::pod(layout, node, order, &Default::default());
                self.properties.insert(node, properties(&object));
                self.sick.remove(&node);
                observed
                    .pods
                    .insert(node, Pod { phase: Phase::Starting, ..digest_pod(&object, Timestamp::UNIX_EPOCH) });
                observed.soundings.remove(&node);
                observed.stores.tiering.remove(&node);
            }
            _ => {}
        }
        if let Some(pod) = observed.pods.get_mut(&node) {
            match &step.action {
                Action::ReleasePod(order) => {
                    pod.order = Some(order.clone());
                    pod.order_unheard = false;
                    pod.finding = None;
                    self.sick.remove(&node);
                }
                Action::AdoptPod => pod.orphaned = false,
                Action::RepointPod => pod.bootstrap_servers = layout.map(|layout| layout.quorum_setting().1),
                Action::EvictPod | Action::DeletePod => {
                    pod.phase = Phase::Terminating { overdue: false };
                    if !pod.machine_down {
                        self.sick.remove(&node);
                    }
                }
                _ => {}
            }
        }
        let Some((volume, layout)) = claim(observed, step).zip(layout) else { return };
        match &step.action {
            Action::RecordVolume(state) => {
                volume.record = Some(Record { state: state.clone(), founding: layout.founding.clone() });
            }
            Action::RecordLedger(ledger) => {
                volume.recovery_asked &= ledger.recovery.is_none_or(|recovery| recovery.node_id != node.0);
                volume.ledger = Some((**ledger).clone());
            }
            Action::GrowVolume(size) => volume.requested_bytes = bytes(size),
            Action::MarkVolume => volume.unmarked = false,
            Action::OwnVolume(owned) => volume.owned = *owned,
            Action::DeleteVolume | Action::DiscardVolume => volume.terminating = true,
            _ => {}
        }
    }

    /// Removes the pods that were stopped, and the deleted claims that no pod holds.
    pub fn clear_away(&self, observed: &mut Observed, kafka: &mut Kafka) {
        let Observed { pods, volumes, further, roster, names, .. } = observed;
        pods.retain(|node, pod| !matches!(pod.phase, Phase::Terminating { .. }) || self.sick.contains(node));
        let mut stays = |node: NodeId, name: &str, volume: &Volume| {
            let is_held = |pod: &Pod| pod.host.is_some() && pod.claims.contains(&names.mount(node, name).claim);
            let stays = !volume.terminating || pods.get(&node).is_some_and(is_held);
            if !stays {
                kafka.lose_directory(node, &names.mount(node, name).directory());
            }
            stays
        };
        volumes.retain(|&node, volume| stays(node, DATA, volume));
        for (&node, volumes) in further.iter_mut() {
            volumes.retain(|name, volume| stays(node, name, volume));
        }
        further.retain(|_, volumes| !volumes.is_empty());
        roster.retain(|node, member| {
            member.further.retain(|name, _| further.get(node).is_some_and(|volumes| volumes.contains_key(name)));
            pods.contains_key(node) || volumes.contains_key(node) || further.contains_key(node)
        });
        *names = names.with(roster);
    }

    /// Gives the Services their addresses, and runs the pods as far as their orders allow.
    pub fn advance(&mut self, layout: &Layout, observed: &mut Observed, kafka: &Kafka) {
        expose(layout, observed);
        let is_on_its_way = |node: &NodeId, pod: &Pod| {
            !self.sick.contains(node) && matches!(pod.phase, Phase::Unscheduled(_) | Phase::Starting | Phase::Running)
        };
        let moving = observed.pods.iter().filter(|(node, pod)| is_on_its_way(node, pod));
        for (node, mut pod) in Vec::from_iter(moving.map(|(&node, pod)| (node, pod.clone()))) {
            if pod.host.is_some() || self.schedule(node, &mut pod, layout, observed, kafka) {
                self.run_agent(node, &mut pod, layout, observed, kafka);
            }
            observed.pods.insert(node, pod);
        }
    }

    fn schedule(&self, node: NodeId, pod: &mut Pod, layout: &Layout, observed: &mut Observed, kafka: &Kafka) -> bool {
        let is_mounted = |name: &str| pod.claims.contains(&layout.names.mount(node, name).claim);
        let first = observed.volumes.get_mut(&node).map(|volume| (DATA, volume));
        let further = observed.further.get_mut(&node).into_iter().flatten().map(|(name, it)| (name.as_str(), it));
        let mounted = Vec::from_iter(further.chain(first).filter(|(name, _)| is_mounted(name)));
        if mounted.iter().any(|(_, volume)| volume.class_missing) {
            pod.phase = Phase::Unscheduled("a claim has no disk".to_owned());
            return false;
        }
        mounted.into_iter().for_each(|(_, volume)| volume.bound = true);
        pod.host = Some(UNKNOWN.to_owned());
        pod.host_address = Some(self.addresses.get(&node).cloned().unwrap_or_else(|| format!("{UNKNOWN}-{node}")));
        pod.host_rack = layout.rack_key(node).map(|_| Ok(rack_for(node, observed, kafka)));
        true
    }

    fn run_agent(&mut self, node: NodeId, pod: &mut Pod, layout: &Layout, observed: &Observed, kafka: &Kafka) {
        pod.sidecar = None;
        let order = match pod.order.clone() {
            Some(Order::Serve { stamp, founding, ledger, .. }) => {
                pod.finding =
                    Some(Finding::Formatted { stamp, founding: Some(Box::new(founding)), ledger, reach: None });
                pod.reach = None;
                pod.phase = Phase::Ready;
                return;
            }
            Some(order)
                if pod.finding.is_none() && observed.volumes.get(&node).is_some_and(|it| it.record.is_some()) =>
            {
                order
            }
            _ if pod.finding.is_some() => return pod.phase = Phase::Running,
            _ => return,
        };
        let point = matches!(order, Order::Restore { .. }).then(|| UNKNOWN.to_owned());
        let mut further = Further { point, ..Further::default() };
        for (name, volume) in observed.volumes_of(node) {
            let mount = layout.names.mount(node, name);
            let directory = mount.directory();
            let stamp = self.stamp(node, volume, &directory, &order);
            if name == DATA {
                let end = kafka.log_end().0;
                let reach = stamp.as_ref().map(|_| Reach { epoch: 0, end, committed: Some(end), diverged: false });
                let formatted = |stamp| Finding::Formatted { stamp, founding: None, ledger: None, reach };
                pod.finding = Some(stamp.map_or(Finding::Empty, formatted));
                pod.reach = reach;
            } else if pod.claims.contains(&mount.claim) {
                let logs = if kafka.holds_replicas(node, &directory) { Logs::Replicas } else { Logs::None };
                further.holdings.insert(directory, stamp.map_or(Holding::Empty, |it| Holding::Formatted(it, logs)));
                further.served_with.extend(volume.is_formed().then(|| name.to_owned()));
            }
        }
        pod.further = further;
        pod.phase = Phase::Running;
    }

    /// A disk is taken to hold what its claim's record says.
    fn stamp(&mut self, node: NodeId, volume: &Volume, directory: &str, order: &Order) -> Option<Stamp> {
        let record = volume.record.as_ref()?;
        let formats = match order {
            Order::Format { .. } => true,
            Order::Restore { founding } => founding.restore.as_ref().is_some_and(|restore| restore.cut.is_some()),
            Order::FormatSome { directories, .. } => directories.iter().any(|it| it == directory),
            Order::Inspect | Order::Serve { .. } => false,
        };
        self.formatted += u64::from(formats);
        let directory_id = match &record.state {
            State::Formed { directory_id } | State::Retired { directory_id } => directory_id.clone(),
            State::Granted | State::Empty { .. } => formats.then(|| format!("new-{}", self.formatted))?,
        };
        Some(Stamp { cluster_id: record.founding.cluster_id.clone(), node_id: node.0, directory_id })
    }
}

fn create_claim(step: &Step, state: &State, class: Option<Class>, layout: &Layout, observed: &mut Observed) {
    let node = step.node;
    let volume = Volume {
        uid: layout.names.mount(node, &step.volume).claim,
        record: Some(Record { state: state.clone(), founding: layout.founding.clone() }),
        ledger: (step.volume == DATA).then(|| layout.ledger.clone()),
        is_new: true,
        class_missing: class.as_ref().is_some_and(|class| class.is_missing),
        class: class.and_then(|class| class.name),
        requested_bytes: bytes(&layout.volume_size(node, &step.volume)),
        ..Volume::default()
    };
    match step.volume.as_str() {
        DATA => observed.volumes.insert(node, volume),
        name => observed.further.entry(node).or_default().insert(name.to_owned(), volume),
    };
    observed.roster.entry(node).or_insert_with(|| Member::standard(layout.names.pool(node))).add_volume(&step.volume);
}

/// A broker stays in its rack, and a new one goes to the rack that has fewest of its pool.
fn rack_for(node: NodeId, observed: &Observed, kafka: &Kafka) -> String {
    let registered = &kafka.metadata.registered;
    let mut crowding = BTreeMap::from_iter(registered.values().flatten().map(|rack| (rack, 0)));
    for (other, pod) in observed.pods.iter().filter(|(it, _)| observed.names.pool(**it) == observed.names.pool(node)) {
        let rack = pod.host_rack.as_ref().and_then(|rack| rack.as_ref().ok());
        if let Some(count) = rack.or(registered.get(other).and_then(Option::as_ref)).and_then(|it| crowding.get_mut(it))
        {
            *count += 1;
        }
    }
    let emptiest = crowding.into_iter().min_by_key(|(_, count)| *count).map(|(rack, _)| rack);
    registered.get(&node).and_then(Option::as_ref).or(emptiest).map_or(UNKNOWN, String::as_str).to_owned()
}

/// Load balancers get their addresses, and gateways accept their routes.
fn expose(layout: &Layout, observed: &mut Observed) {
    for listener in layout.spec.listeners.iter().filter(|listener| listener.kind != ListenerType::Internal) {
        for (broker, port) in layout.brokers().map(Some).chain([None]).zip(FIRST_NODE_PORT..u16::MAX) {
            let name = layout.names.outside_service(broker, listener);
            let address = observed.exposures.get(&name).and_then(|exposure| exposure.load_balancer.clone());
            let exposure = Exposure {
                node_port: layout.node_port(broker, listener, observed).or(Some(port)),
                load_balancer: address.or_else(|| Some(name.clone())),
                is_old: false,
            };
            observed.exposures.insert(name, exposure);
        }
    }
    let unwritten = layout.routes(observed).into_iter().filter(|route| {
        matches!(route.standing, Standing::Unwritten | Standing::Written(Answer::Silent { is_late: false, .. }))
    });
    let accepted = Vec::from_iter(unwritten.map(|route| Route {
        title: route.name,
        is_owned: true,
        hosts: vec![route.host],
        parents: route.parents,
        answer: Answer::Accepted,
    }));
    if observed.routes.obstacle.is_none() {
        observed.routes.own.extend(accepted.into_iter().map(|route| (route.title.clone(), route)));
    }
}
